"""Converting from an environment's observation space and to its action space, for `Policy.act`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import unity
from ..contract import ActionPart, Spec, UserError, warn


def to_batch(observation: Any, spec: Spec) -> tuple[dict[str, Tensor], bool]:
    """A batch for each sensor, and whether it was only one observation."""
    given = _leaves(observation, spec)
    single = given[0].ndim == len(next(iter(spec.observations.values())).shape)
    if unity.order_is_unknown(spec):
        raise UserError(
            "The policy does not say which com.unity.ml-agents it learned on, and the axis order "
            "of its images depends on that. Train it once more on its player, with --resume."
        )
    for name, sensor in spec.observations.items():
        if sensor.misread == unity.UNKNOWN and sensor.shape[2] % 3:
            _warn_about_grid(name)
    batch = [leaf[None] if single else leaf for leaf in given]
    learned = unity.misread(spec, dict(zip(spec.observations, batch, strict=True)))
    return {name: torch.tensor(values) for name, values in learned.items()}, single


@functools.cache  # so that it warns once
def _warn_about_grid(sensor: str) -> None:
    warn(
        f"Assuming that {sensor} is not a grid sensor with one tag. If it is one, train the policy "
        "once more on its player, with --resume."
    )


def to_action_space(rows: np.ndarray, spec: Spec, single: bool) -> Any:
    if spec.parts:
        return _nested([(part.path, _part(rows, part, single)) for part in spec.parts])
    if spec.whole_numbers or not spec.continuous:
        rows = rows.round().astype(np.int64) + spec.first_choice
    if spec.action_shape is not None:
        rows = rows.reshape(len(rows), *spec.action_shape)
    return rows[0] if single else rows


def _part(rows: np.ndarray, part: ActionPart, single: bool) -> Any:
    values = rows[:, part.column : part.column + len(part.firsts)]
    if part.whole:
        values = values.round().astype(np.int64) + np.array(part.firsts, np.int64)
    values = values.reshape(len(rows), *part.shape)
    return values[0] if single else values


def _nested(leaves: Sequence[tuple[Sequence[str | int], Any]]) -> Any:
    if not leaves[0][0]:
        return leaves[0][1]
    keys = dict.fromkeys(path[0] for path, _ in leaves)
    inner = {key: _nested([(p[1:], leaf) for p, leaf in leaves if p[0] == key]) for key in keys}
    return tuple(inner.values()) if [*keys] == [*range(len(keys))] else inner


def _leaves(observation: Any, spec: Spec) -> list[np.ndarray]:
    """One array for each sensor. A nested sensor's name is its path, joined with dots."""
    leaves = []
    for name, sensor in spec.observations.items():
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
