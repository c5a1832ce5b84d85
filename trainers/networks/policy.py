"""The policy: all that testing, filming and shipping need of a trained brain."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import UserError
from ..layout import Input, Layout
from .distributions import Categorical, Distribution, Joint, Normal, columns
from .network import Inputs, Network
from .normalizer import Normalizer

INPUT_LIMIT = 10.0  # standardized observations are cut to this size


class Policy(nn.Module):
    """Raw observations in, actions in the environment's units out.

    In between are *choices*: draws from the distribution, which are what algorithms learn from.
    A continuous choice is cut to [-1, 1] and stretched to its bounds to become an action.
    """

    def __init__(
        self, layout: Layout, hidden: Sequence[int], log_std: float, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.layout = layout
        self.outputs = layout.continuous + sum(layout.branches)
        self.normalizer = Normalizer(layout.width)
        # Tiny last weights make the first policy the same everywhere (Andrychowicz et al. 2020).
        self.network = Network(layout, hidden, self.outputs, 0.01, generator)
        self.log_std = nn.Parameter(torch.full((layout.continuous,), float(log_std)))

    @property
    def device(self) -> torch.device:
        return self.log_std.device

    def forward(
        self, observations: Mapping[str, Tensor], masks: Tensor | None, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Choices and actions for a batch. Zero `noise` [B, outputs] gives the likeliest."""
        choices = self.distribution(self.inputs(observations), masks).sample(noise)
        if not (n := self.layout.continuous):
            return choices, choices
        middle, reach, low, high = (it[:n] for it in self.action_range())
        values, indices = columns(choices, [n, len(self.layout.branches)])
        values = middle + reach * values
        if len({*self.layout.low}) == len({*self.layout.high}) == 1:  # exports as one Clip
            values = values.clamp(low[0].item(), high[0].item())
        else:
            values = values.maximum(low).minimum(high)
        return choices, torch.cat([values, indices], 1) if self.layout.branches else values

    def act(self, observation: Any, masks: Any = None) -> Any:
        """The likeliest action for one observation, or for a batch of them.

        Both are spelt as the environment spells them. Several sensors come as a dict or a tuple.
        `masks` has a flag for every discrete choice, true where it is allowed.
        """
        layout, given = self.layout, _leaves(observation, self.layout)
        single = given[0].ndim == len(next(iter(layout.observations.values())).shape)
        batch = [torch.tensor(leaf[None] if single else leaf) for leaf in given]
        rows = len(batch[0])
        allowed = None if masks is None else torch.tensor(np.asarray(masks, bool)).reshape(rows, -1)
        with torch.no_grad():
            named = dict(zip(layout.observations, batch, strict=True))
            actions = self(named, allowed, torch.zeros(rows, self.outputs))[1].numpy()
        if layout.whole_numbers or not layout.continuous:
            actions = actions.round().astype(np.int64) + layout.first_choice
        if layout.action_shape is not None:
            actions = actions.reshape(rows, *layout.action_shape)
        return actions[0] if single else actions

    def vector(self, observations: Mapping[str, Tensor]) -> Tensor:
        """The flat sensors, side by side and not yet standardized: [B, width]."""
        sensors = zip(self.layout.observations.values(), observations.values(), strict=True)
        parts = [_flattened(sensor, values) for sensor, values in sensors if sensor.width]
        rows = len(next(iter(observations.values())))
        return torch.cat(parts, 1) if parts else torch.empty(rows, 0, device=self.device)

    def inputs(self, observations: Mapping[str, Tensor]) -> Inputs:
        vector = self.vector(observations)
        if self.normalizer.count:
            vector = self.normalizer(vector).clamp_(-INPUT_LIMIT, INPUT_LIMIT)
        sensors = zip(self.layout.observations.values(), observations.values(), strict=True)
        return vector, *(values for sensor, values in sensors if not sensor.is_flat)

    def distribution(self, inputs: Inputs, masks: Tensor | None) -> Distribution:
        outputs, layout = self.network(inputs), self.layout
        if not layout.branches:
            return Normal(outputs, self.log_std)
        mean, *logits = columns(outputs, [layout.continuous, *layout.branches])
        allowed = [None] * len(logits) if masks is None else columns(masks, layout.branches)
        parts: list[Distribution] = [Normal(mean, self.log_std)] if layout.continuous else []
        parts += map(Categorical, logits, allowed)
        return Joint(parts) if len(parts) > 1 else parts[0]

    def action_range(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each action's middle, reach, low and high. Indices and unbounded ones keep their size."""
        free = [torch.inf] * len(self.layout.branches)
        low = torch.tensor([*self.layout.low, *(-bound for bound in free)])
        high = torch.tensor([*self.layout.high, *free])
        # Many environments spell "unbounded" as the largest float.
        bounded = (low > -1e30) & (high < 1e30)
        middle, reach = (low + high) / 2, (high - low) / 2
        return middle.where(bounded, 0), reach.where(bounded, 1), low, high


def on_cpu(policy: Policy) -> Policy:
    """The policy itself, or a copy if it is on a GPU."""
    return policy if policy.log_std.is_cpu else copy.deepcopy(policy).cpu()


def _flattened(sensor: Input, values: Tensor) -> Tensor:
    if sensor.categories:
        categories = torch.arange(*sensor.categories, device=values.device)
        values = (values.reshape(-1, 1) == categories).float()
    return values.reshape(-1, sensor.width)


def _leaves(observation: Any, layout: Layout) -> list[np.ndarray]:
    """One array a sensor. A nested sensor's name is its path, joined with dots."""
    leaves = []
    for name, sensor in layout.observations.items():
        leaf = observation
        try:
            if isinstance(leaf, Mapping) and name in leaf:
                leaf = leaf[name]
            elif name != "observation" and isinstance(leaf, Mapping | tuple):
                for key in name.split("."):
                    leaf = leaf[key] if isinstance(leaf, Mapping) else leaf[int(key)]
            leaf = np.asarray(leaf, sensor.dtype)
        except (LookupError, TypeError, ValueError):
            raise UserError(f"The observation has no numbers for the sensor '{name}'.") from None
        if sensor.shape not in (leaf.shape, leaf.shape[1:]):
            raise UserError(
                f"The sensor '{name}' takes shape {sensor.shape}, or a batch of those, "
                f"not {leaf.shape}."
            )
        leaves.append(leaf)
    return leaves
