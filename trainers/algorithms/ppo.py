"""Proximal policy optimization (Schulman et al. 2017, arXiv 1707.06347)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..contract import Spec, UserError
from ..critics.value import Critic
from ..experience.rollout import RolloutBuffer
from ..networks.augment import shifted
from ..networks.distributions.base import Distribution
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from ..state_keys import state_keys
from .base import Algorithm


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float, rollback: float = 0) -> Tensor:
    """The pessimistic objective per sample, [B] (eq. 7).

    The smaller of r A and clip(r) A is A times r held on one side only: below 1 + clip where A is
    positive, and above 1 - clip where it is negative. With `rollback`, what lies past that is not
    only unpaid but charged for (Wang et al. 2019, arXiv 1903.07940).
    """
    gain = ratio * advantage
    held = gain.clamp_max(torch.add(advantage, advantage.abs(), alpha=clip))
    return held - rollback * (gain - held) if rollback else held


class PPO(Algorithm):
    """Policy gradient with a clipped surrogate objective (Schulman et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        clip: float = setting(0.2, "How far a probability ratio may gainfully leave 1", TINY, 1000)
        entropy: float = setting(0.0, "Weight of the entropy bonus")
        adapt_kl: float | None = setting(None, "Steer lr so that an update has this KL", TINY)
        kl_stop: float | None = setting(None, "Skip the epochs after the KL passes this", TINY)
        recompute_advantages: bool = setting(False, "Ask the critic again in each epoch")
        rollback: float = setting(0.0, "Slope that pulls a ratio back inside the clip")
        augment: float = setting(0.0, "Weight of the KL between a picture and a shifted copy")
        augment_shift: int = setting(4, "The most pixels that such a copy moves", 1, 256)
        ALIASES: ClassVar = {
            "epsilon": "clip",
            "lambda_": "gae_lambda",
            "beta": "entropy",
            "hidden_units": "hidden",
        }

    Buffer = RolloutBuffer
    Critic: Any = Critic
    STATE = state_keys("generator", "policy", "critic", "optimizer", "lr_factor")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if settings.augment and not any(sensor.is_picture for sensor in spec.encoded):
            raise UserError("augment is for pictures, and the task has none. Leave it out.")
        self.settings, self.generator = settings, generator
        self.policy = Policy(spec, settings, generator)
        self.critic = self.Critic(spec, settings, generator)
        self.optimizer = Adam(self.policy, self.loss, settings)
        self.lr_factor = 1.0

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, annealing = self.settings, self.settings.annealing(progress)
        lr = settings.lr * (self.lr_factor if settings.adapt_kl else annealing)
        metrics = {"lr": lr}

        def now() -> Distribution:
            with torch.no_grad():
                return self.policy.distribution(rollout.inputs, rollout.masks).detach()

        def too_far() -> bool:
            return bool(settings.kl_stop and old.kl(now()).mean() > settings.kl_stop)

        old = now()
        old_log_probs = old.log_prob(rollout.choices)
        epochs = 1 if settings.recompute_advantages else settings.epochs  # for each estimate
        for _ in range(settings.epochs // epochs):
            with self.critic.learning(rollout, progress, metrics, epochs) as advantages:
                for _ in range(epochs):
                    if too_far():
                        break
                    self._epoch(rollout, old_log_probs, advantages, lr)
        new = now()
        kl = old.kl(new).mean().item()
        if settings.adapt_kl:
            nudge = (settings.adapt_kl * annealing / max(kl, TINY)) ** 0.25
            self.lr_factor = min(self.lr_factor * min(max(nudge, 0.67), 1.5), 30.0)
        return {**metrics, "kl": kl, "entropy": new.entropy().mean().item()}

    @compilable
    def loss(
        self,
        inputs: Inputs,
        masks: Tensor | None,
        choices: Tensor,
        old_log_probs: Tensor,
        advantages: Tensor,
        augmented: Inputs | None = None,
    ) -> Tensor:
        settings, distribution = self.settings, self.policy.distribution(inputs, masks)
        ratio = (distribution.log_prob(choices) - old_log_probs).exp()
        objective = clipped_surrogate(ratio, advantages, settings.clip, settings.rollback)
        if settings.entropy:
            objective = objective + settings.entropy * distribution.entropy()
        if augmented:  # Raileanu et al. 2021, arXiv 2006.12862
            kl = distribution.detach().kl(self.policy.distribution(augmented, masks))
            objective = objective - settings.augment * kl
        return -objective.mean()

    def _epoch(self, rollout: Rollout, log_probs: Tensor, advantages: Tensor, lr: float) -> None:
        settings, inputs, augmented = self.settings, rollout.inputs, None
        if settings.augment:
            augmented = shifted(inputs, self.policy.spec, settings.augment_shift, self.generator)
        columns = augmented, inputs, rollout.masks, rollout.choices, log_probs, advantages
        for copies, *batch in rollout.minibatches(columns, settings.batch_size, self.generator):
            self.optimizer.step((*batch, copies), lr)
