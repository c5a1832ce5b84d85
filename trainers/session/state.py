"""One routine that saves whatever can change during training, and one that puts it back.

An object's state is its attributes without a leading underscore. A type that is not known here
raises, so a new algorithm cannot leave something out unnoticed. Attribute names are therefore
part of the checkpoint format.
"""

import copy
import dataclasses
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

T = TypeVar("T")
_PLAIN = (bool, int, float, str, type(None))
_TRAINERS = __name__.removesuffix("session.state")


class Parts(dict[str, T]):
    """Objects that a resume may turn on or off. Those that were not saved start afresh."""


def capture(thing: Any) -> Any:
    """A copy of the state of `thing`, as plain data and tensors on the CPU."""
    match thing:
        case _ if type(thing) in _PLAIN:
            return thing
        case Tensor():
            return thing.detach().to("cpu", copy=True)
        case np.generic():
            return thing.item()
        case nn.Module() | Optimizer():
            return capture(thing.state_dict())
        case torch.Generator():
            return thing.get_state()
        case np.random.Generator():
            return copy.deepcopy(thing.bit_generator.state)
        case np.ndarray():
            return torch.from_numpy(thing.copy())
        case deque() | list() | tuple():
            return [capture(item) for item in thing]
        case dict():
            return {name: capture(value) for name, value in thing.items()}
    return capture(_attributes(thing))


def restore(thing: Any, state: Any) -> Any:
    """Give `thing` a captured state, in place where it can be. Returns what now holds it."""
    match thing:
        case _ if type(thing) in _PLAIN:
            return state
        case np.generic():
            return type(thing)(state)
        case Tensor():
            thing.detach().copy_(state)
        case nn.Module():
            thing.load_state_dict(state)
        case torch.Generator():
            thing.set_state(state)
        case np.random.Generator():
            thing.bit_generator.state = state
        case np.ndarray():
            return state.numpy().copy()
        case deque():
            return deque(state, thing.maxlen)
        case Optimizer():
            thing.load_state_dict(state)
        case list() | tuple() if len(thing) == len(state):
            return type(thing)(restore(*pair) for pair in zip(thing, state, strict=True))
        case list() | tuple():
            return type(thing)(state)
        case Parts():
            for name in thing.keys() & state.keys():
                restore(thing[name], state[name])
        case dict():
            return {key: restore(thing.get(key), it) for key, it in state.items()}
        case _:
            for name, value in _attributes(thing).items():
                if name in state:  # or else a later format added it
                    setattr(thing, name, restore(value, state[name]))
            for name in state.keys() - vars(thing).keys():  # first set in an update
                setattr(thing, name, state[name])
    return thing


def as_arrays(state: Any) -> Any:
    """Captured arrays and plain data, as they were."""
    match state:
        case Tensor():
            return state.numpy()
        case list():
            return [as_arrays(item) for item in state]
        case dict():
            return {name: as_arrays(value) for name, value in state.items()}
    return state


def leaves(state: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor and plain value of a captured state, with its dotted name."""
    if isinstance(state, list | dict):
        for name, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves(value, f"{path}.{name}" if path else str(name))
    else:
        yield path, state


def not_finite(state: Any) -> str | None:
    """The name of the first part of a captured state that holds NaN or infinity."""
    for name, value in leaves(state):
        if isinstance(value, float) and not math.isfinite(value):
            return name
        if isinstance(value, Tensor) and value.is_floating_point() and not value.isfinite().all():
            return name
    return None


def restore_networks(thing: Any, state: dict[str, Any]) -> None:
    """Restore only the weights and normalizers that `thing` and `state` have under one name."""
    for name, value in (thing if isinstance(thing, Parts) else _attributes(thing)).items():
        if name in state and isinstance(value, nn.Module):
            value.load_state_dict(state[name])
        elif name in state and is_ours(value):
            restore_networks(value, state[name])


def is_ours(thing: object) -> bool:
    return any(kind.__module__.startswith(_TRAINERS) for kind in type(thing).__mro__)


def _attributes(thing: object) -> dict[str, Any]:
    if not is_ours(thing):
        raise TypeError(f"Cannot save a {type(thing).__name__}. Teach {__name__} how.")
    attributes: Any = thing.__getstate__() or {}
    return {
        name: value
        for name, value in attributes.items()
        if not name.startswith("_") and not _is_frozen(value)
    }


def _is_frozen(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and vars(type(value))["__dataclass_params__"].frozen
