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

from .. import plugins
from ..errors import UserError

T = TypeVar("T")
_ARRAY = "numpy.ndarray"  # the key that marks a tensor as having been one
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
        case _ if hasattr(thing, "load_state_dict"):  # a module, an optimizer or a scheduler
            return capture(thing.state_dict())
        case torch.Generator():
            return thing.get_state()
        case np.random.Generator():
            return copy.deepcopy(thing.bit_generator.state)
        case np.ndarray():
            return {_ARRAY: torch.from_numpy(thing.copy())}
        case deque() | list() | tuple():
            return [capture(item) for item in thing]
        case dict():
            return {name: capture(value) for name, value in thing.items()}
    state = {}
    for name, value in _attributes(thing).items():
        try:
            state[name] = capture(value)
        except TypeError as error:
            if not type(thing).__module__.startswith(plugins.__name__):
                raise
            raise UserError(
                f"{type(thing).__name__}.{name} holds a {type(value).__name__}, which cannot be "
                f"saved. If it never changes, call it _{name}."
            ) from error
    return state


def restore(thing: Any, state: Any) -> Any:
    """Give `thing` a captured state, in place where it can be. Returns what now holds it."""
    match thing:
        case _ if type(thing) in _PLAIN or type(state) in _PLAIN or isinstance(thing, np.ndarray):
            return as_arrays(state)
        case Tensor() if (thing.shape, thing.dtype) != (state.shape, state.dtype):
            return state
        case Tensor():
            thing.detach().copy_(state)
        case _ if hasattr(thing, "load_state_dict"):
            thing.load_state_dict(as_arrays(state))
        case torch.Generator():
            thing.set_state(state)
        case np.random.Generator():
            thing.bit_generator.state = state
        case deque():
            return deque(as_arrays(state), thing.maxlen)
        case list() | tuple() if len(thing) == len(state):
            return type(thing)(restore(*pair) for pair in zip(thing, state, strict=True))
        case list() | tuple():
            return type(thing)(as_arrays(state))
        case Parts():
            for name in thing.keys() & state.keys():
                restore(thing[name], state[name])
        case dict():
            restored = {key: restore(thing.get(key), it) for key, it in state.items()}
            thing.clear()
            for key, value in restored.items():
                thing[key] = value
        case _:
            for name in state:  # one that a later format added keeps its first value
                setattr(thing, name, restore(vars(thing).get(name), state[name]))
    return thing


def as_arrays(state: Any) -> Any:
    """A captured state, with its numpy arrays as they were."""
    match state:
        case list():
            return [as_arrays(item) for item in state]
        case dict() if _ARRAY in state:
            return state[_ARRAY].numpy().copy()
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
    """The name of the first part of a captured state that holds NaN or infinity.

    A plain number may be infinite, since that is how a running best starts.
    """
    for name, value in leaves(state):
        if isinstance(value, float) and math.isnan(value):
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
