"""ACER's critic, and the targets that it learns."""

import torch
from torch import Tensor, nn

from ...critics.action_value import CriticEncoder
from ...networks.network import hidden_layers
from ...policies.actor_critic import Action
from ...policies.exploration import ExplorationPolicy
from ...settings import OffPolicy


class DuelingCritic(nn.Module):
    """Q(s, a) = V(s) + A(s, a) - E A(s, u), for u from the policy (section 5.1)."""

    def __init__(
        self, policy: ExplorationPolicy, settings: OffPolicy, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.encoder, own = CriticEncoder(policy, settings, generator), settings.for_critics()
        self.value_layers = hidden_layers(own, self.encoder.width, 1, 1.0, generator)
        sizes = self.encoder.width + policy.spec.continuous, 1 + policy.branches.width
        self.advantage_layers = hidden_layers(own, *sizes, 1.0, generator)

    def value(self, states: Tensor) -> Tensor:
        """[B], from the encoder's outputs."""
        values: Tensor = self.value_layers(states)
        return values[:, 0]

    def advantages(self, states: Tensor, actions: list[Action]) -> Tensor:
        """A, [n, B], before its mean is subtracted. It is linear in the choices' probabilities."""
        x = torch.cat([torch.cat([states, action.values], 1) for action in actions])
        probs = torch.cat([action.probs.flatten(1) for action in actions])
        outputs: Tensor = self.advantage_layers(x)
        return (outputs[:, 0] + (outputs[:, 1:] * probs).sum(1)).view(len(actions), -1)


def retrace(one_step: Tensor, q: Tensor, traces: Tensor, discounts: Tensor) -> Tensor:
    """Q_ret,t = r + gamma V(s_t+1) + gamma c_t+1 (Q_ret,t+1 - Q_t+1) (eq. 5). All are [L, S].

    `one_step` is its first two terms, and the `traces` c are 0 where a sequence has ended.
    """
    targets = [one_step[-1]]
    for t in reversed(range(len(q) - 1)):
        targets.append(one_step[t] + discounts[t] * traces[t + 1] * (targets[-1] - q[t + 1]))
    return torch.stack(targets[::-1])
