"""The reward of generative adversarial imitation (Ho and Ermon 2016, arXiv 1606.03476)."""

import dataclasses

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..batches import Inputs, Rollout, horizon, minibatches, one_hot_actions
from ..experience.expert import ExpertBuffer
from ..networks.discriminator import Discriminator
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..settings import OnPolicy
from ..state_keys import state_keys

EPOCHS = 2
MAX_LOGIT = 10.0


class GAILReward:
    """The discriminator's logit, log D - log(1 - D), which has either sign.

    A terminal transition is marked as one, and weighs as much as a whole `horizon` of others.
    """

    STATE = state_keys("generator", "discriminator", "optimizer")

    def __init__(
        self, policy: Policy, settings: OnPolicy, generator: torch.Generator, expert: ExpertBuffer
    ) -> None:
        assert expert
        self.settings, self.generator = settings, generator
        self._spec, self._to_actions, self._expert = policy.spec, policy.to_actions, expert
        width = policy.spec.one_hot_width + 1
        self.discriminator = Discriminator(policy.spec, settings, width, generator)
        self.optimizer = Adam(self.discriminator, self.loss, settings)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        settings, actions = self.settings, self._to_actions(rollout.choices)
        pairs, weights = self._weighted_pairs(rollout.inputs, actions, rollout.terminal)
        for _ in range(EPOCHS):
            for batch in minibatches((pairs, weights), settings.batch_size, self.generator):
                demos = self._expert.sample(len(batch[1]))
                expert = self._weighted_pairs(demos.inputs, demos.choices, demos.discounts == 0)
                loss = self.optimizer.step((*expert, *batch), settings.gail_lr)
        with torch.no_grad():
            logits = self.discriminator(pairs).clamp(-MAX_LOGIT, MAX_LOGIT)
        metrics |= {"gail_logit": logits.mean().item(), "gail_loss": loss.item()}
        bonuses = settings.gail_weight * logits * weights
        return dataclasses.replace(rollout, rewards=rollout.rewards + bonuses)

    @compilable
    def loss(self, expert: Inputs, expert_weights: Tensor, own: Inputs, weights: Tensor) -> Tensor:
        """Equation 17, with a gradient penalty (Mescheder et al. 2018, arXiv 1801.04406)."""
        total = weights.new_zeros(())
        for pairs, weight, sign in ((expert, expert_weights, -1), (own, weights, 1)):
            logits, penalties = self.discriminator.with_gradient_penalty(pairs)
            losses = softplus(sign * logits) + self.settings.gail_penalty * penalties
            total = total + (weight * losses).sum() / weight.sum()
        return total

    def _weighted_pairs(
        self, inputs: Inputs, actions: Tensor, terminal: Tensor
    ) -> tuple[Inputs, Tensor]:
        actions = one_hot_actions(actions, self._spec) * self.settings.gail_actions
        terminal = terminal.float()
        pairs = inputs.extended(torch.cat([actions, terminal[:, None]], 1))
        return pairs, 1 + (horizon(self.settings.gamma) - 1) * terminal
