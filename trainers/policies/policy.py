"""The policy: all that testing, filming and shipping need of a trained brain."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..batches import Inputs
from ..contract import Sensor, Spec, UserError
from ..networks.distributions.base import Distribution, columns
from ..networks.distributions.head import Head
from ..networks.network import Network
from ..networks.normalizer import Normalizer
from ..networks.recurrent import Recurrent
from ..settings import NetworkSettings, fields
from . import spaces


class Policy(nn.Module):
    """Raw observations in, actions in the environment's units out.

    In between are *choices*: draws from the distribution, which are what algorithms learn from.
    A continuous choice is brought into [-1, 1] and stretched to its bounds to become an action.
    """

    is_random = True  # whether `choose` heeds its noise

    def __init__(self, spec: Spec, design: NetworkSettings, generator: torch.Generator) -> None:
        super().__init__()
        self.spec, self.head = spec, Head(spec, design)
        # Without the algorithm's own settings, whose class may need a user's code to unpickle.
        self.settings = NetworkSettings(
            **{name: getattr(design, name) for name in fields(NetworkSettings)}
        )
        self.normalizer = Normalizer(spec.width, design.observation_clip)
        self.network = self._network(design, generator)
        log_std = torch.full((spec.continuous,), float(design.log_std))
        self.log_std = nn.Parameter(log_std, self.head.learns_log_std)
        self._memory: Tensor | None = None  # of `act`

    @property
    def device(self) -> torch.device:
        return self.log_std.device

    @property
    def carried(self) -> int:
        """Numbers that each agent keeps through an episode of training."""
        return self.settings.memory_width

    def forward(
        self,
        observations: Mapping[str, Tensor],
        masks: Tensor | None,
        noise: Tensor,
        memory: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Choices and actions for a batch. Zero `noise` gives the most typical.

        With a `memory`, the choices end with the new one.
        """
        choices, actions = self.choose(self.inputs(observations, memory), masks, noise)
        if not (n := self.spec.continuous):
            return choices, actions
        middle, reach, low, high = (it[:n] for it in self.action_range())
        values, indices = columns(actions, [n, len(self.spec.branches)])
        values = middle + reach * values
        if len({*self.spec.low}) == len({*self.spec.high}) == 1:  # exports as one Clip
            values = values.clamp(low[0].item(), high[0].item())
        else:
            values = values.maximum(low).minimum(high)
        return choices, torch.cat([values, indices], 1) if self.spec.branches else values

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        """As `forward`, but with the actions not yet stretched to their bounds."""
        if not isinstance(self.network, Recurrent):
            choices = self.distribution(inputs, masks).sample(noise)
            return choices, self.head.actions(choices)
        outputs, memory = self.network.remember(inputs)
        choices = self.head.distribution(outputs, self.log_std, masks).sample(noise)
        return torch.cat([choices, memory], 1), self.head.actions(choices)

    def act(self, observation: Any, masks: Any = None) -> Any:
        """The most typical action for one observation, or for a batch of them.

        Both are spelt as the environment spells them. Several sensors come as a dict or a tuple.
        `masks` has a flag for every discrete choice, true where it is allowed.
        A policy with a memory keeps one for each row from call to call, until `reset`.
        """
        batch, single = spaces.observations(observation, self.spec)
        rows, width = len(next(iter(batch.values()))), self.settings.memory_width
        allowed = None if masks is None else torch.tensor(np.asarray(masks, bool)).reshape(rows, -1)
        if width and self._memory is None:
            self._memory = torch.zeros(rows, width)
        if self._memory is not None and len(self._memory) != rows:
            raise UserError(
                f"The policy remembers {len(self._memory)} agents, not {rows}. Call reset()."
            )
        with torch.no_grad():
            noise = torch.zeros(rows, self.head.widths.noise)
            choices, actions = self(batch, allowed, noise, self._memory)
        self._memory = choices[:, -width:] if width else None
        return spaces.actions(actions.numpy(), self.spec, single)

    def reset(self, rows: Any = None) -> None:
        """At an episode's end, make `act` forget: everything, or only these rows of its batch."""
        if rows is None or self._memory is None:
            self._memory = None
        else:
            self._memory.numpy()[rows] = 0

    def vector(self, observations: Mapping[str, Tensor]) -> Tensor:
        """The flat sensors, side by side and not yet standardized: [B, width]."""
        sensors = zip(self.spec.observations.values(), observations.values(), strict=True)
        parts = [_flattened(sensor, values) for sensor, values in sensors if sensor.width]
        rows = len(next(iter(observations.values())))
        return torch.cat(parts, 1) if parts else torch.empty(rows, 0, device=self.device)

    def inputs(
        self,
        observations: Mapping[str, Tensor],
        memory: Tensor | None = None,
        follows: Tensor | None = None,
    ) -> Inputs:
        vector = self.vector(observations)
        if self.normalizer.count:
            vector = self.normalizer(vector)
        sensors = zip(self.spec.observations.values(), observations.values(), strict=True)
        others = [values for sensor, values in sensors if not sensor.is_flat]
        remembered: Any = () if memory is None else (memory, follows)
        return vector, *others, *remembered

    def observe(self, observations: Mapping[str, Tensor]) -> None:
        """Move the running moments that observations are standardized by."""
        if self.settings.normalize_at == "after":
            self.network.observe(self.inputs(observations))
        elif self.settings.normalize:
            self.normalizer.observe(self.vector(observations))

    def fix_spread(self) -> None:
        """A fixed spread is a setting, so it overrules the one that came with stored weights."""
        if self.settings.spread == "fixed" and self.settings.distribution != "beta":
            self.log_std.fill_(self.settings.log_std)

    def is_newborn(self) -> bool:
        """Whether those moments have yet to see anything."""
        return not any(it.count for it in self.modules() if isinstance(it, Normalizer))

    def distribution(self, inputs: Inputs, masks: Tensor | None) -> Distribution:
        return self.head.distribution(self.network(inputs), self.log_std, masks)

    def action_range(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each action's middle, reach, low and high. Indices and unbounded ones keep their size."""
        free = [torch.inf] * len(self.spec.branches)
        low = torch.tensor([*self.spec.low, *(-bound for bound in free)])
        high = torch.tensor([*self.spec.high, *free])
        # Many environments spell "unbounded" as the largest float.
        bounded = (low > -1e30) & (high < 1e30)
        middle, reach = (low + high) / 2, (high - low) / 2
        return middle.where(bounded, 0), reach.where(bounded, 1), low, high

    def _network(self, design: NetworkSettings, generator: torch.Generator) -> Network | Recurrent:
        # Tiny last weights make the first policy the same everywhere (Andrychowicz et al. 2020).
        kind = Recurrent if design.rnn else Network
        return kind(self.spec, design, self.head.widths.outputs, 0.01, generator)


def on_cpu(policy: Policy) -> Policy:
    """The policy itself, or a copy if it is on a GPU."""
    return policy if policy.log_std.is_cpu else copy.deepcopy(policy).cpu()


def _flattened(sensor: Sensor, values: Tensor) -> Tensor:
    if sensor.categories:
        categories = torch.arange(*sensor.categories, device=values.device)
        values = (values.reshape(-1, 1) == categories).float()
    return values.reshape(-1, sensor.width)
