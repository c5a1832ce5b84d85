"""Privileged observations: the sensors that `critic_only` names (Pinto et al. 2018, 1710.06542).

Batches hold every sensor. A network that is built with the setting picks the others from its
inputs, and critics are built without it.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from .batches import Inputs
from .contract import Spec, UserError
from .errors import unknown


class SensorView:
    """Some of a spec's sensors. Called on the inputs of all, it gives the inputs of those."""

    def __init__(self, spec: Spec, kept: Sequence[bool]) -> None:
        self.kept, sensors = tuple(kept), spec.observations.values()
        self._encoded = [keep for keep, each in zip(kept, sensors, strict=True) if not each.is_flat]
        self.columns = [k for k, each in zip(kept, sensors, strict=True) for _ in range(each.width)]
        runs = [(keep, len([*run])) for keep, run in itertools.groupby(self.columns)]
        spans = itertools.pairwise([0, *itertools.accumulate(length for _, length in runs)])
        self._spans = [*itertools.compress(spans, (keep for keep, _ in runs))] or [(0, 0)]

    def __call__(self, inputs: Inputs) -> Inputs:
        sensors = tuple(itertools.compress(inputs.sensors, self._encoded))
        return inputs._replace(vector=self.select(inputs.vector), sensors=sensors)

    def select(self, table: Tensor) -> Tensor:
        """The columns of its flat sensors, from [B, width]."""
        parts = [table[:, start:stop] for start, stop in self._spans]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def narrowed(self, spec: Spec) -> Spec:
        """Sensors go by their order, since a stored policy takes the names of its environment."""
        kept = itertools.compress(spec.observations.items(), self.kept)
        return replace(spec, observations=dict(kept))


def policy_view(spec: Spec, critic_only: Sequence[str]) -> SensorView | None:
    """The sensors that a policy reads, or None if it reads all."""
    hidden = {name for key in critic_only for name in _named(spec, key)}
    return SensorView(spec, [name not in hidden for name in spec.observations]) if hidden else None


def policy_spec(spec: Spec, critic_only: Sequence[str]) -> Spec:
    view = policy_view(spec, critic_only)
    return view.narrowed(spec) if view else spec


def require_usable(critic_only: Sequence[str], behavior: str, spec: Spec) -> None:
    labels = {name: sensor.label for name, sensor in spec.observations.items()}
    keys = ", ".join(f"{name} ({label})" if label else name for name, label in labels.items())
    for key in critic_only:
        if not _named(spec, key):
            hint = f"The observations of '{behavior}' are: {keys}."
            raise unknown("observation in critic_only:", key, [*labels, *labels.values()], hint)
    if not any(math.prod(s.shape) for s in policy_spec(spec, critic_only).observations.values()):
        raise UserError(
            f"critic_only hides every observation of '{behavior}' from its policy: {keys}. "
            "Leave at least one out of it."
        )


def _named(spec: Spec, key: str) -> list[str]:
    """A key covers its nested leaves, whose names are their paths joined with dots."""
    return [
        name
        for name, sensor in spec.observations.items()
        if key in (name, sensor.label or name) or name.startswith(f"{key}.")
    ]
