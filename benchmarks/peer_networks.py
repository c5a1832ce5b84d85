"""troupe's architectures for pictures and for an LSTM, in the peers' own classes."""

from typing import Any

import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN, create_mlp
from torch import Tensor, nn

from .workload import MEMORY_SIZE


class Convolutions(NatureCNN):  # type: ignore[misc]
    """Without the dense layer, whose place the workload's hidden layers take."""

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self.linear: Any
        self._features_dim, self.linear = self.linear[0].in_features, nn.Identity()


class LstmPolicy(RecurrentActorCriticPolicy):  # type: ignore[misc]
    """Hidden layers, an LSTM, and an output layer that reads both. The critic has no LSTM.

    troupe's critic also reads the actor's state, which sb3-contrib cannot give to this one. So its
    first layer is narrower, and the peer has less to compute.
    """

    def __init__(self, space: Any, *arguments: Any, net_arch: list[int], **options: Any) -> None:
        options |= {"lstm_hidden_size": MEMORY_SIZE, "enable_critic_lstm": False}
        super().__init__(space, *arguments, net_arch=[], **options)
        [inputs], [actions] = space.shape, self.action_space.shape
        self.body = nn.Sequential(*create_mlp(inputs, 0, [*net_arch, MEMORY_SIZE], nn.Tanh))
        self.lstm_actor = nn.LSTM(MEMORY_SIZE, MEMORY_SIZE)
        self.action_net = nn.Linear(2 * MEMORY_SIZE, actions)
        self.critic = nn.Sequential(*create_mlp(inputs, 0, net_arch, nn.Tanh))
        self.value_net = nn.Linear(net_arch[-1], 1)
        self.optimizer = self.optimizer_class(self.parameters(), **self.optimizer_kwargs)

    def _process_sequence(self, observations: Tensor, *arguments: Any) -> tuple[Tensor, Any]:
        features = self.body(observations)
        hidden, state = super()._process_sequence(features, *arguments)
        return torch.cat([features, hidden], 1), state
