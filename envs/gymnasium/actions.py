"""Converting a Gymnasium action space to a Spec, and rows of actions to that space's values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..batch import ActionPart, Array, Spec
from .nesting import leaves, shape_of, unsupported

_UNBOUNDED = 1e30  # some environments use the largest float for infinity
# A row holds the leaves of these types in this order.
_SUPPORTED = (spaces.Box, spaces.Discrete | spaces.MultiDiscrete, spaces.MultiBinary)

Converter = Callable[[Array], Sequence[Any]]  # its values share no memory with the rows


def translate(name: str, space: object) -> tuple[Spec, Converter]:
    """Return a Spec with the space's actions and no observations, and the space's converter."""
    all_leaves = [*leaves(space)]
    for _, leaf in all_leaves:
        if not isinstance(leaf, _SUPPORTED):
            raise unsupported(f"{name} acts in", leaf, "drive")
    spec, parts = Spec({}), {}
    for kind in _SUPPORTED:
        for path, leaf in all_leaves:
            if isinstance(leaf, kind):
                spec, parts[path] = _add_leaf(spec, path, leaf)
    if [*parts] == [()] and len({*parts[()].firsts}) <= 1:
        part = parts[()]
        shape = None if len(part.shape) == 1 else part.shape
        spec = replace(spec, action_shape=shape, first_choice=max(part.firsts, default=0))
        spec = replace(spec, whole_numbers=part.whole and bool(spec.low), action_dtype=part.dtype)
    else:
        spec = replace(spec, parts=tuple(parts[path] for path, _ in all_leaves))
    return spec, _converter(space, (), parts)


def _add_leaf(spec: Spec, path: tuple[Any, ...], space: Any) -> tuple[Spec, ActionPart]:
    shape, column = shape_of(space), spec.action_width
    count, whole = int(np.prod(shape)), not np.issubdtype(space.dtype, np.floating)
    firsts = tuple(np.broadcast_to(getattr(space, "start", 0), shape).ravel().tolist())
    match space:
        case spaces.Box():
            low, high = spec.low + _bounds(space.low), spec.high + _bounds(space.high)
            spec = replace(spec, low=low, high=high)
        case spaces.MultiBinary():
            spec = replace(spec, branches=spec.branches + (2,) * count)
            spec = replace(spec, switches=spec.switches + count)
        case _:
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            spec = replace(spec, branches=(*spec.branches, *sizes.tolist()))
    keys = tuple(key if isinstance(key, int) else str(key) for key in path)
    dtype = None if space.dtype in (np.int64, np.float32) else space.dtype.name
    return spec, ActionPart(keys, column, shape, firsts, whole, dtype)


def _converter(space: Any, path: tuple[Any, ...], parts: dict[Any, ActionPart]) -> Converter:
    if isinstance(space, spaces.Tuple):
        items = [_converter(child, (*path, index), parts) for index, child in enumerate(space)]
        return lambda rows: [*zip(*(convert(rows) for convert in items), strict=True)]
    if isinstance(space, spaces.Dict):
        items = [_converter(child, (*path, key), parts) for key, child in space.items()]
        return lambda rows: [
            dict(zip(space.keys(), values, strict=True))
            for values in zip(*(convert(rows) for convert in items), strict=True)
        ]
    part = parts[path]
    if isinstance(space, spaces.Discrete):
        return lambda rows: [*(rows[:, part.column].astype(space.dtype) + space.start)]
    columns = slice(part.column, part.column + len(part.firsts))
    if not part.shape:  # such a space samples arrays with no axes, and not scalars
        return lambda rows: [*map(np.array, _to_array(space, rows[:, part.column]))]
    return lambda rows: _to_array(space, rows[:, columns].reshape(len(rows), *part.shape))


def _to_array(space: Any, actions: Array) -> Any:
    if isinstance(space, spaces.MultiDiscrete):
        return actions.astype(space.dtype) + space.start
    if isinstance(space, spaces.Box) and space.dtype != np.float32:
        # A bound rounded to float32 may lie outside the space.
        actions = actions if np.issubdtype(space.dtype, np.floating) else actions.round()
        actions = actions.clip(space.low, space.high)
    return actions.astype(space.dtype)


def _bounds(bounds: Array) -> tuple[float, ...]:
    flat = bounds.astype(np.float64).ravel()
    return tuple(np.where(np.abs(flat) < _UNBOUNDED, flat, np.copysign(np.inf, flat)).tolist())
