"""Saving and restoring the data that a task keeps in its attributes."""

import pickle
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..task import MujocoTask

_PLAIN = (bool, int, float, str, type(None))


def capture(task: MujocoTask) -> dict[str, Any]:
    """Leave out the settings, read-only arrays and other objects, which are taken as constants."""
    own = {name: value for name, value in vars(task).items() if name not in vars(MujocoTask)}
    return {name: _copied(value) for name, value in own.items() if _is_data(value)}


def changed(task: MujocoTask, first: Mapping[str, Any]) -> dict[str, Any]:
    """Capture what differs from an earlier capture. A resumed run takes the rest from the code."""
    return {
        name: value
        for name, value in capture(task).items()
        if name not in first or pickle.dumps(value) != pickle.dumps(first[name])
    }


def restore(task: MujocoTask, saved: Mapping[str, Any]) -> None:
    for name, value in saved.items():
        vars(task)[name] = _restored(vars(task).get(name), value)


def _is_data(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.flags.writeable) and value.dtype.kind in "fbiu"
    if type(value) is dict:
        return all(type(key) in _PLAIN and _is_data(item) for key, item in value.items())
    if type(value) in (list, tuple, deque):
        return all(map(_is_data, value))
    return type(value) in _PLAIN or isinstance(value, np.number | np.bool_ | np.random.Generator)


def _copied(value: Any) -> Any:
    match value:
        case np.ndarray():
            return value.copy()
        case np.generic():
            return value.item()
        case np.random.Generator():
            return value.bit_generator.state
        case dict():
            return {key: _copied(item) for key, item in value.items()}
        case list() | tuple() | deque():
            return [*map(_copied, value)]
    return value


def _restored(present: Any, saved: Any) -> Any:
    """Write arrays in place where they fit, since other attributes may be views of them."""
    match present, saved:
        case np.ndarray(), np.ndarray() if _fits(present, saved):
            present[...] = saved
            return present
        case np.random.Generator(), dict():
            present.bit_generator.state = saved
            return present
        case np.generic(), bool() | int() | float():
            return type(present)(saved)
        case dict(), dict():
            return {key: _restored(present.get(key), item) for key, item in saved.items()}
        case deque(), list():
            return deque(map(_copied, saved), present.maxlen)
        case list() | tuple(), list() if len(present) == len(saved):
            return type(present)(map(_restored, present, saved))
    return _copied(saved)


def _fits(present: Any, saved: Any) -> bool:
    is_alike = present.shape == saved.shape and present.dtype == saved.dtype
    return bool(is_alike and present.flags.writeable)
