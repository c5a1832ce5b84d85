"""The reward of generative adversarial imitation (Ho and Ermon 2016, arXiv 1606.03476).

The discriminator reads (s, a). If the demonstrations have no actions, it reads (s, s') instead
(GAIfO, Torabi et al. 2018, arXiv 1807.06158).
"""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..batches import Inputs, Rollout, horizon, minibatches, one_hot_actions
from ..contract import Spec
from ..experience.expert import ExpertBuffer
from ..networks.discriminator import Discriminator
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..settings import OffPolicy, OnPolicy
from ..state_keys import state_keys
from .models import SignalInputs, inline_epochs, network_settings
from .vail import VariationalDiscriminator

MAX_LOGIT = 10.0
Samples = tuple[Inputs, Tensor]  # what the discriminator reads, and each row's weight


class GAILReward:
    """The discriminator's logit, log D - log(1 - D), which has either sign.

    A terminal transition is marked as one, and weighs as much as a whole `horizon` of others.
    """

    STATE = state_keys("generator", "discriminator", "optimizer")

    def __init__(
        self,
        policy: Policy,
        settings: OnPolicy | OffPolicy,
        generator: torch.Generator,
        expert: ExpertBuffer,
    ) -> None:
        assert expert
        self.settings, self.generator = settings, generator
        self._spec, self._to_actions, self._expert = policy.spec, policy.to_actions, expert
        self._reads_next = settings.gail_actions and not expert.has_actions
        spec, width = policy.spec, policy.spec.one_hot_width + 1
        if self._reads_next:
            spec, width = _with_next_sensors(spec), 1
        kind = VariationalDiscriminator if settings.gail_vail else Discriminator
        self.discriminator = kind(spec, network_settings(settings, "gail"), width, generator)
        self.discriminator.inputs = self._read = SignalInputs(policy, settings.gail_normalize)
        loss = self.variational_loss if settings.gail_vail else self.loss
        self.optimizer = Adam(self.discriminator, loss, settings)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        self._read.update(rollout.inputs)
        pairs, weights = self._own_samples(rollout)
        for _ in range(inline_epochs(self.settings)):
            self._epoch((pairs, weights), metrics)
        with torch.no_grad():
            logits = self.discriminator(pairs).clamp(-MAX_LOGIT, MAX_LOGIT)
        metrics["gail_logit"] = logits.mean().item()
        return rollout.with_bonus("gail", self.settings.gail_weight * logits * weights)

    def learn(self, rollout: Rollout, metrics: dict[str, float]) -> None:
        self._epoch(self._own_samples(rollout), metrics)

    @compilable
    def loss(self, expert: Samples, own: Samples, noise: Tensor | None = None) -> Tensor:
        """Equation 17, with a gradient penalty (Mescheder et al. 2018, arXiv 1801.04406).

        Any `noise` [2, B] is added to the logits.
        """
        total = own[1].new_zeros(())
        for index, (pairs, weight) in enumerate((expert, own)):
            logits, penalties = self.discriminator.with_gradient_penalty(pairs)
            logits = logits if noise is None else logits + noise[index]
            losses = softplus((2 * index - 1) * logits) + self.settings.gail_penalty * penalties
            total = total + (weight * losses).sum() / weight.sum()
        return total

    @compilable
    def variational_loss(
        self, expert: Samples, own: Samples, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """VAIL's Lagrangian, from standard normal `noise`, and the codes' mean information."""
        vail = cast(VariationalDiscriminator, self.discriminator)
        information = (vail.information(expert[0]) + vail.information(own[0])).mean() / 2
        loss = self.loss(expert, own, noise * vail.score_std())
        return loss + vail.multiplier * information, information

    def _epoch(self, samples: Samples, metrics: dict[str, float]) -> None:
        settings = self.settings
        for own in minibatches(samples, settings.batch_size, self.generator):
            demos = self._expert.sample(len(own[1]))
            effects = demos.next_inputs if self._reads_next else demos.choices
            expert = self._samples(demos.inputs, effects, demos.discounts == 0)
            if settings.gail_vail:
                self._variational_step(expert, own, metrics)
            else:
                self.optimizer.step((expert, own), settings.gail_lr)
        metrics["gail_loss"] = self.optimizer.metrics("loss")["loss"].item()

    def _variational_step(self, expert: Samples, own: Samples, metrics: dict[str, float]) -> None:
        vail = cast(VariationalDiscriminator, self.discriminator)
        noise = torch.randn(2, len(own[1]), generator=self.generator).to(own[1].device)
        information = self.optimizer.step((expert, own, noise), self.settings.gail_lr)
        vail.update_multiplier(information)
        metrics |= {"gail_kl": information.item(), "gail_beta": vail.multiplier.item()}

    def _own_samples(self, rollout: Rollout) -> Samples:
        effects = rollout.next_inputs if self._reads_next else self._to_actions(rollout.choices)
        return self._samples(rollout.inputs, effects, rollout.terminal)

    def _samples(self, inputs: Inputs, effects: Inputs | Tensor, terminal: Tensor) -> Samples:
        """`effects` are the next observations, or else the actions."""
        settings, now = self.settings, self._read(inputs)
        if isinstance(effects, Inputs):
            later = self._read(effects)
            if not self._expert.has_terminal_observations:  # or that alone would mark the learner
                later = _where(terminal, now, later)
            pairs = Inputs(now.vector, now.sensors + later.sensors).extended(later.vector)
        else:
            pairs = now.extended(one_hot_actions(effects, self._spec) * settings.gail_actions)
        gamma = next(
            (h.gamma for h in settings.signal_heads() if h.signal == "gail"), settings.gamma
        )
        ends = terminal.float()
        return pairs.extended(ends[:, None]), 1 + (horizon(gamma) - 1) * ends


def _with_next_sensors(spec: Spec) -> Spec:
    sensors = spec.observations.items()
    both = {f"{when} {name}": sensor for when in ("this", "next") for name, sensor in sensors}
    return replace(spec, observations=both)


def _where(rows: Tensor, chosen: Inputs, others: Inputs) -> Inputs:
    """The observations of `chosen` in those `rows` [N], and of `others` in the rest."""
    pairs = zip((chosen.vector, *chosen.sensors), (others.vector, *others.sensors), strict=True)
    vector, *sensors = (a.where(rows.view(-1, *[1] * (a.dim() - 1)), b) for a, b in pairs)
    return Inputs(vector, tuple(sensors))
