"""Converting from an environment's observation space and to its action space, for `Policy.act`."""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import unity
from ..contract import ActionPart, Spec, UserError, warn

MASK_KEY = "action_mask"


def to_batch(observation: Any, spec: Spec) -> tuple[dict[str, Tensor], bool]:
    """A batch for each sensor, and whether it was only one observation."""
    given = _leaves(observation, spec)
    sensors = zip(given, spec.observations.values(), strict=True)
    ranks = {leaf.ndim - len(sensor.shape) for leaf, sensor in sensors}
    single = 0 in ranks
    if unity.order_is_unknown(spec):
        raise UserError(
            "The policy does not say which com.unity.ml-agents it learned on, and the axis order "
            "of its images depends on that. Train it once more on its player, with --resume."
        )
    for name, sensor in spec.observations.items():
        if sensor.misread == unity.UNKNOWN and sensor.shape[2] % 3:
            _warn_about_grid(name)
    batch = [leaf[None] if single else leaf for leaf in given]
    if len(sizes := {len(leaf) for leaf in batch}) > 1 or 0 in sizes or len(ranks) > 1:
        raise UserError("Give every sensor one observation, or a batch of the same size, from 1.")
    learned = unity.misread(spec, dict(zip(spec.observations, batch, strict=True)))
    return {name: torch.tensor(values) for name, values in learned.items()}, single


def completed(batch: dict[str, Tensor], spec: Spec) -> dict[str, Tensor]:
    """With zeros for the sensors that it lacks, which the policy does not read."""
    rows = len(next(iter(batch.values())))
    return {
        name: batch[name]
        if name in batch
        else torch.from_numpy(np.zeros((rows, *sensor.shape), sensor.dtype))
        for name, sensor in spec.observations.items()
    }


def given_masks(observation: Any, spec: Spec) -> Any:
    """The masks that come inside an observation, if there are any."""
    if spec.branches and isinstance(observation, Mapping) and MASK_KEY in observation:
        masks = observation[MASK_KEY]
        if MASK_KEY not in spec.observations or mask_sensor(spec) is not None:
            return masks
        return np.take(masks, -1, axis=-len(spec.observations[MASK_KEY].shape))  # of a stack
    if spec.is_masked:
        _warn_of_no_masks()
    return None


def mask_sensor(spec: Spec) -> int | None:
    """The index of a sensor that is also the action mask."""
    sensor, choices = spec.observations.get(MASK_KEY), sum(spec.branches)
    is_mask = sensor and choices and math.prod(sensor.shape) == choices
    return [*spec.observations].index(MASK_KEY) if is_mask else None


@functools.cache  # so that it warns once
def _warn_of_no_masks() -> None:
    warn("The policy learned with action masks, and may choose a forbidden action. Give act masks.")


def to_masks(masks: Any, rows: int, spec: Spec) -> Tensor:
    """Bool [rows, choices], from an array, or from one for each branch as Gymnasium gives them."""
    choices = sum(spec.branches)
    with contextlib.suppress(TypeError, ValueError):
        flags = np.concatenate(masks, -1) if _is_by_branch(masks, spec) else np.asarray(masks)
        if flags.dtype.kind in "biuf" and flags.ndim and flags.size == rows * choices:
            return torch.tensor(flags.astype(bool)).reshape(rows, choices)
    raise UserError(
        f"masks needs a flag for each of {choices} discrete choices in each of {rows} rows, "
        f"not {masks!r:.60}."
    )


def _is_by_branch(masks: Any, spec: Spec) -> bool:
    if not isinstance(masks, tuple):
        return False
    return [np.shape(part)[-1:] for part in masks] == [(size,) for size in spec.branches]


def to_rows(rows: Any) -> np.ndarray | slice:
    """An index of a batch's rows."""
    if isinstance(rows, slice):
        return rows
    with contextlib.suppress(TypeError, ValueError):
        indices = np.asarray(rows)
        if indices.ndim < 2 and (indices.dtype.kind in "biu" or not indices.size):
            return indices if indices.size else np.zeros(0, int)
    raise UserError(f"rows takes indices, or a flag for each row, not {rows!r:.60}.")


@functools.cache  # so that it warns once
def _warn_about_grid(sensor: str) -> None:
    warn(
        f"Assuming that {sensor} is not a grid sensor with one tag. If it is one, train the policy "
        "once more on its player, with --resume."
    )


def to_action_space(rows: np.ndarray, spec: Spec, single: bool) -> Any:
    if spec.parts:
        return _nested([(part.path, _part(rows, spec, part, single)) for part in spec.parts])
    if spec.whole_numbers or not spec.continuous:
        rows = rows.round().astype(np.int64) + spec.first_choice
    rows = _in_dtype(rows, spec.action_dtype, spec, slice(None))
    if spec.action_shape is not None:
        rows = rows.reshape(len(rows), *spec.action_shape)
    return rows[0] if single else rows


def _part(rows: np.ndarray, spec: Spec, part: ActionPart, single: bool) -> Any:
    values = rows[:, columns := slice(part.column, part.column + len(part.firsts))]
    if part.whole:
        values = values.round().astype(np.int64) + np.array(part.firsts, np.int64)
    values = _in_dtype(values, part.dtype, spec, columns).reshape(len(rows), *part.shape)
    return values[0] if single else values


def _in_dtype(values: np.ndarray, dtype: str | None, spec: Spec, columns: slice) -> np.ndarray:
    if dtype == "float64":  # a bound rounded to float32 may lie outside the space
        return values.astype(dtype).clip(spec.low[columns], spec.high[columns])
    return values.astype(dtype) if dtype else values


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
            leaf = leaf.detach().cpu() if isinstance(leaf, Tensor) else leaf
            if leaf is None:  # which numpy would read as NaN
                raise TypeError
            given = np.asarray(leaf)
            leaf = np.asarray(leaf, sensor.dtype)
        except (LookupError, OverflowError, TypeError, ValueError):
            raise UserError(f"The observation has no numbers for the sensor '{name}'.") from None
        if sensor.shape not in (leaf.shape, leaf.shape[1:]):
            raise UserError(
                f"The sensor '{name}' takes shape {sensor.shape}, or a batch of those, "
                f"not {leaf.shape}."
            )
        is_cut = sensor.dtype == "uint8" and given.dtype.kind == "f" and given.size
        if is_cut and given.max() <= 1 and (given != leaf).any():
            raise UserError(f"The sensor '{name}' takes bytes, not fractions. Do not scale them.")
        leaves.append(leaf)
    return leaves
