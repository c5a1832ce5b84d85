"""Telling an expert's decisions from a learner's, and paying the learner for passing as one."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..batches import Inputs, Rollout, horizon, minibatches
from ..contract import Sensor, Spec
from ..experience.expert import ExpertBuffer
from ..networks.distributions.action_likelihood import one_hot_actions
from ..networks.network import Network
from ..optim.adam import Adam
from ..policies.policy import Policy
from ..settings import NetworkSettings, OnPolicy
from ..state_keys import state_keys

PASSES = 2
LIMIT = 10.0  # on the size of a logit that is paid


class Discriminator(nn.Module):
    """One score for what an agent senses, with `extra` numbers about what it did. No memory."""

    def __init__(
        self, spec: Spec, design: NetworkSettings, extra: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        sensors = {**spec.observations, "": Sensor((extra,))}
        plain = NetworkSettings(design.hidden or NetworkSettings.hidden, encoder=design.encoder)
        self.network = Network(
            dataclasses.replace(spec, observations=sensors), plain, 1, 1.0, generator
        )
        self._encoded = len(spec.encoded)

    def joined(self, inputs: Inputs, extra: Tensor) -> Inputs:
        return torch.cat([inputs[0], extra], 1), *inputs[1 : 1 + self._encoded]

    def forward(self, joined: Inputs) -> Tensor:
        return Tensor.squeeze(self.network(joined), 1)

    def with_slopes(self, joined: Inputs) -> tuple[Tensor, Tensor]:
        """Scores, and the squared length of their gradients in the vector, each [B]."""
        vector = joined[0].detach().requires_grad_()
        scores = self((vector, *joined[1:]))
        [slopes] = torch.autograd.grad(scores.sum(), vector, create_graph=True)
        return scores, slopes.square().sum(1)


class GAILReward:
    """Pays its logit, log D - log(1 - D), which has either sign (Ho and Ermon 2016, 1606.03476).

    A decision that ends its episode is marked so, and counts for a whole `horizon` of them.
    """

    STATE = state_keys("generator", "judge", "optimizer")

    def __init__(
        self, policy: Policy, settings: OnPolicy, expert: ExpertBuffer, generator: torch.Generator
    ) -> None:
        self.settings, self.generator = settings, generator
        self._spec, self._head, self._expert = policy.spec, policy.head, expert
        actions = policy.spec.one_hot_width
        self.judge = Discriminator(policy.spec, settings, actions + 1, generator)
        self.optimizer = Adam(self.judge, self.loss, settings)

    def reward(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        settings = self.settings
        own = self._decisions(rollout.inputs, self._head.actions(rollout.choices), rollout.terminal)
        for _ in range(PASSES):
            for batch in minibatches(own, settings.batch_size, self.generator):
                shown = self._expert.draw(len(batch[1]))
                theirs = self._decisions(shown.inputs, shown.choices, shown.discounts == 0)
                loss = self.optimizer.step((*theirs, *batch), settings.gail_lr)
        with torch.no_grad():
            logits = self.judge(own[0]).clamp(-LIMIT, LIMIT)
        metrics |= {"gail_logit": logits.mean().item(), "gail_loss": loss.item()}
        paid = settings.gail_weight * logits * own[1]
        return dataclasses.replace(rollout, rewards=rollout.rewards + paid)

    def loss(self, shown: Inputs, shown_counts: Tensor, own: Inputs, own_counts: Tensor) -> Tensor:
        """Equation 17, with a penalty on slopes (Mescheder et al. 2018, arXiv 1801.04406)."""
        total = own_counts.new_zeros(())
        for joined, counts, sign in ((shown, shown_counts, -1), (own, own_counts, 1)):
            logits, slopes = self.judge.with_slopes(joined)
            losses = softplus(sign * logits) + self.settings.gail_penalty * slopes
            total = total + (counts * losses).sum() / counts.sum()
        return total

    def _decisions(self, inputs: Inputs, actions: Tensor, ends: Tensor) -> tuple[Inputs, Tensor]:
        """What the judge reads, and how many each counts for."""
        did = one_hot_actions(actions, self._spec) * self.settings.gail_actions
        ends = ends.float()
        joined = self.judge.joined(inputs, torch.cat([did, ends[:, None]], 1))
        return joined, 1 + (horizon(self.settings.gamma) - 1) * ends
