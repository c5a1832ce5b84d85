"""The critics of the actor-critic algorithms that learn from replay."""

import dataclasses

import torch
from torch import Tensor, nn

from ..batches import Inputs, Transitions
from ..networks.network import Network, hidden_layers
from ..networks.recurrent import Recurrent
from ..policies.actor_critic import Action
from ..policies.exploration import ExplorationPolicy
from ..policies.q_policy import with_features
from ..settings import OffPolicy

FEATURES = 64


def body_of(network: Network | Recurrent) -> Network:
    return network.body if isinstance(network, Recurrent) else network


class CriticEncoder(nn.Module):
    """What critics make of a state: the plain vector, or features if there is more to it.

    The encoders are the policy's, and only the critics train them (Yarats et al. 2021, arXiv
    1910.01741). The memory is their own, and its burn-in starts from the policy's stored one.
    """

    def __init__(
        self, policy: ExplorationPolicy, settings: OffPolicy, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.network, self.width = None, policy.spec.width
        if policy.spec.encoded or settings.rnn:
            design = dataclasses.replace(settings, network=None)
            self.network = with_features(policy.spec, design, (FEATURES,), generator)
            body_of(self.network).encoders = body_of(policy.network).encoders
            self.width = FEATURES + self.width * (not settings.rnn)

    def features(self, inputs: Inputs) -> Tensor:
        assert self.network
        return nn.functional.layer_norm(self.network(inputs), (FEATURES,))

    def forward(self, inputs: Inputs) -> Tensor:
        if not self.network:
            return inputs[0]
        features = self.features(inputs).tanh()
        remembers = isinstance(self.network, Recurrent)  # its inputs have more rows than it gives
        return features if remembers else torch.cat([inputs[0], features], 1)


class ActionCritics(nn.Module):
    """So many separate estimates of Q(s, a), over the same senses."""

    def __init__(
        self,
        policy: ExplorationPolicy,
        settings: OffPolicy,
        generator: torch.Generator,
        count: int,
        senses: CriticEncoder | None = None,
    ) -> None:
        super().__init__()
        self.senses = senses or CriticEncoder(policy, settings, generator)
        sizes = self.senses.width + policy.spec.continuous, 1 + policy.branches.width
        self.each = nn.ModuleList(
            hidden_layers(settings, *sizes, 1.0, generator) for _ in range(count)
        )

    def forward(self, inputs: Inputs, action: Action, count: int | None = None) -> Tensor:
        """[critics, B], from all of them or the first `count`."""
        x = torch.cat([self.senses(inputs), action.values], 1)
        outputs = torch.stack([critic(x) for critic in [*self.each][:count]])
        if outputs.shape[2] == 1:
            return outputs.squeeze(2)
        return outputs[:, :, 0] + (outputs[:, :, 1:] * action.shares.flatten(1)).sum(2)


def squared_errors(values: Tensor, wanted: Tensor, batch: Transitions) -> tuple[Tensor, Tensor]:
    """The loss of values [critics, B], and each row's error."""
    errors = values - wanted
    return batch.mean(errors.square().sum(0)), errors.detach().abs().mean(0)
