"""Soft actor-critic as first published (Haarnoja et al. 2018, arXiv 1801.01290)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..batches import Transitions
from ..contract import Spec
from ..critics.action_value import td_loss
from ..networks.network import hidden_layers
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..optim.target import TargetNetwork
from ..state_keys import state_keys
from .sac import SAC


class SACV(SAC):
    """The original soft actor-critic, with a state-value network (Haarnoja et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(SAC.Settings):
        tune_alpha: bool = False

    STATE = state_keys("value")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        senses = self.critics.encoder
        self.value = nn.Sequential(senses, hidden_layers(settings, senses.width, 1, 1.0, generator))
        self.target = TargetNetwork(self.value)
        both = nn.ModuleList([self.critics, self.value])
        self.critic_optimizer = Adam(both, self.critic_loss, settings)

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 7 and 5."""
        with torch.no_grad():
            future = self.target.module(batch.next_inputs).squeeze(1)
            draw = self.policy.sample(batch.inputs, batch.masks, noise)
            soft_value = self.soft_value(self.critics, batch.inputs, draw)
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        loss, errors = td_loss(values, batch.rewards + batch.discounts * future, batch)
        gap = self.value(batch.inputs).squeeze(1) - soft_value
        return loss + batch.mean(gap.square()), errors
