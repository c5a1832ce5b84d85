"""Proximal policy optimization (Schulman et al. 2017, arXiv 1707.06347)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..contract import UserError
from ..networks.augment import random_shift
from ..networks.distributions.base import Distribution
from ..optim.adam import as_floats
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from .base import Adam, OnPolicyAlgorithm, Spec, compilable, state_keys

USUAL_FRAMES = 1e6  # the budget that the default `lr` suits
FADING = 0.03  # the last part of the budget, in which `std_end` takes effect


def clipped_surrogate(
    ratio: Tensor, advantage: Tensor, clip: float | Tensor, rollback: float = 0
) -> Tensor:
    """min(r A, clip(r, 1 - clip, 1 + clip) A) per sample, [B] (eq. 7).

    That equals min(r A, A + clip |A|). With `rollback`, the objective falls beyond the clip range
    instead of staying flat (Wang et al. 2019, arXiv 1903.07940).
    """
    surrogate = ratio * advantage
    clipped = surrogate.clamp_max(advantage + clip * advantage.abs())
    return clipped - rollback * (surrogate - clipped) if rollback else clipped


def clip_metrics(ratio: Tensor, advantage: Tensor, clip: float) -> dict[str, Tensor]:
    """Over a whole rollout, since the loss of one minibatch is mostly its mean advantage."""
    return {
        "policy_loss": -clipped_surrogate(ratio, advantage, clip).mean(),
        "clip_fraction": ((ratio - 1).abs() > clip).float().mean(),
    }


class PPO(OnPolicyAlgorithm):
    """Policy gradient with a clipped surrogate objective (Schulman et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        clip: float = setting(0.2, "PPO's clip range", TINY, 1000)
        clip_end: float | None = setting(None, "Value of clip at the budget's end", TINY, 1000)
        clip_each: bool = setting(False, "Clip each action's ratio instead of their product")
        entropy: float = setting(0.0, "Weight of the entropy bonus")
        entropy_end: float | None = setting(None, "Value of entropy at the budget's end")
        std_end: float | None = setting(None, "Share of the std left at the budget's end", TINY, 1)
        adapt_kl: float | None = setting(None, "Adapt lr toward this KL per update", TINY)
        kl_stop: float | None = setting(None, "End an update once its KL exceeds this", TINY)
        recompute_advantages: bool = setting(False, "Recompute advantages before each epoch")
        rollback: float = setting(0.0, "Slope of the rollback penalty outside the clip range")
        augment: float = setting(0.0, "Weight of the policy's KL on randomly shifted images")
        augment_shift: int = setting(4, "Largest random shift of an image, in pixels", 1, 256)
        ALIASES: ClassVar = {
            "epsilon": "clip",
            "lambda_": "gae_lambda",
            "beta": "entropy",
            "hidden_units": "hidden",
        }

        def constant_settings(self) -> set[str]:
            adapts = self.adapt_kl or "adapt_kl" in self.automatic
            return super().constant_settings() | ({"adapt_kl", "lr"} if adapts else set())

        def for_budget(self, frames: float) -> dict[str, float]:
            """A short run has few updates, so it takes longer steps. They would harm a long one."""
            if "lr" in self.constant_settings() or self.imitates:
                return {}
            factor = min(max(math.sqrt(USUAL_FRAMES / frames), 1), 3)
            return {"lr": round(self.lr * factor, 6)}

    settings: Settings
    STATE = state_keys("generator", "optimizer", "lr_factor")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if settings.augment and not any(sensor.is_picture for sensor in spec.encoded):
            raise UserError("augment needs image observations, and there are none. Leave it out.")
        super().__init__(spec, settings, generator)
        self.generator, self.optimizer = generator, Adam(self.policy, self.loss, settings)
        self.lr_factor = 1.0  # which `adapt_kl` adjusts
        # Tensors, so that they can change between calls of a compiled loss.
        self._clip, self._entropy = torch.tensor(settings.clip), torch.tensor(settings.entropy)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, annealing = self.settings, self.settings.annealing(progress)
        lr = settings.lr * (self.lr_factor if settings.adapt_kl else annealing)
        metrics, stop = {"lr": lr}, settings.kl_stop
        clip = _interpolated(settings.clip, settings.clip_end, progress)
        self._clip.fill_(clip)
        self._entropy.fill_(_interpolated(settings.entropy, settings.entropy_end, progress))
        old = self.distribution(rollout)
        old_log_probs = self._log_probs(old, rollout.choices)
        epochs = 1 if settings.recompute_advantages else settings.epochs  # per advantage estimate
        for _ in range(settings.epochs // epochs):
            # The critic estimates the advantages, and fits the returns while the block runs.
            with self.critic.learning(rollout, progress, metrics, epochs) as estimates:
                advantages = rollout.corrected(estimates, _by_action(old_log_probs).sum(1))
                for _ in range(epochs):
                    if stop and old.kl(self.distribution(rollout)).mean() > stop:
                        break
                    self._epoch(rollout, old_log_probs, advantages, lr)
        new = self.distribution(rollout)
        kl = old.kl(new).mean().item()
        fading = _interpolated(1.0, settings.std_end, max(1 - (1 - progress) / FADING, 0))
        if settings.adapt_kl:
            correction = (settings.adapt_kl * annealing * fading**2 / max(kl, TINY)) ** 0.25
            low, high = rollout.reward_range()
            most = 1.5 if low < high else 1.0  # rewards that are all alike justify no longer steps
            self.lr_factor = min(self.lr_factor * min(max(correction, 0.67), most), 30.0)
        ratio = _by_action(self._log_probs(new, rollout.choices) - old_log_probs).exp()
        self._limit_std(fading)
        losses = self.optimizer.metrics() | clip_metrics(ratio, advantages[:, None], clip)
        return {**metrics, "kl": kl, "entropy": new.entropy().mean().item(), **as_floats(losses)}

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
        ratio = _by_action(self._log_probs(distribution, choices) - old_log_probs).exp()
        terms = clipped_surrogate(ratio, advantages[:, None], self._clip, settings.rollback)
        objective = terms.sum(1)
        if settings.entropy or settings.entropy_end:
            objective = objective + self._entropy * distribution.entropy()
        if augmented:  # Raileanu et al. 2021, arXiv 2006.12862
            kl = distribution.detach().kl(self.policy.distribution(augmented, masks))
            objective = objective - settings.augment * kl
        return -objective.mean()

    def _limit_std(self, share: float) -> None:
        """Noise fades only at the end, or the policy would learn to use up the margin it leaves."""
        settings, log_std = self.settings, self.policy.log_std
        if share < 1 and log_std.requires_grad and self.critic.rewards.has_varied:
            log_std.detach().clamp_(max=settings.log_std + math.log(share))

    def _log_probs(self, distribution: Distribution, choices: Tensor) -> Tensor:
        """[B], or with `clip_each`, [B, actions]."""
        if self.settings.clip_each:
            return distribution.log_prob_terms(choices)
        return distribution.log_prob(choices)

    def _epoch(self, rollout: Rollout, log_probs: Tensor, advantages: Tensor, lr: float) -> None:
        settings, inputs, augmented = self.settings, rollout.inputs, None
        if settings.augment:
            spec, shift = self.policy.spec, settings.augment_shift
            augmented = random_shift(inputs, spec, shift, self.generator)
        columns = augmented, inputs, rollout.masks, rollout.choices, log_probs, advantages
        batches = rollout.minibatches(columns, settings.batch_size, self.generator)
        self.optimizer.step_on_each(((*batch, copies) for copies, *batch in batches), lr)


def _by_action(log_probs: Tensor) -> Tensor:
    """[B, n], with a column for each ratio that is clipped."""
    return log_probs if log_probs.ndim == 2 else log_probs[:, None]


def _interpolated(start: float, end: float | None, progress: float) -> float:
    return start if end is None else start + progress * (end - start)
