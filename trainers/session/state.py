"""One routine that saves whatever can change during training, and one that puts it back.

An object's state is its attributes without a leading underscore. A type that is not known here
raises, so a new algorithm cannot leave something out unnoticed. Attribute names are therefore
part of the checkpoint format.
"""

import copy
import dataclasses
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_PLAIN = (bool, int, float, str, type(None))
_TRAINERS = __name__.removesuffix("session.state")


def capture(thing: Any) -> Any:
    """A copy of the state of `thing`, as tensors and plain data."""
    match thing:
        case _ if type(thing) in _PLAIN:
            return thing
        case Tensor():
            return thing.detach().clone()
        case nn.Module():
            return {name: capture(value) for name, value in thing.state_dict().items()}
        case torch.Generator():
            return thing.get_state()
        case np.random.Generator():
            return copy.deepcopy(thing.bit_generator.state)
        case deque():
            return [capture(item) for item in thing]
    return {name: capture(value) for name, value in _attributes(thing).items()}


def restore(thing: Any, state: Any) -> Any:
    """Give `thing` a captured state, in place where it can be. Returns what now holds it."""
    match thing:
        case _ if type(thing) in _PLAIN:
            return state
        case Tensor():
            thing.copy_(state)
        case nn.Module():
            thing.load_state_dict(state)
        case torch.Generator():
            thing.set_state(state)
        case np.random.Generator():
            thing.bit_generator.state = state
        case deque():
            return deque(state, thing.maxlen)
        case _:
            for name, value in _attributes(thing).items():
                setattr(thing, name, restore(value, state[name]))
    return thing


def restore_networks(thing: Any, state: dict[str, Any]) -> None:
    """Restore only the weights and normalizers that `thing` and `state` have under one name."""
    for name, value in _attributes(thing).items():
        if name in state and isinstance(value, nn.Module):
            value.load_state_dict(state[name])
        elif name in state and _is_ours(value):
            restore_networks(value, state[name])


def _is_ours(thing: object) -> bool:
    return any(kind.__module__.startswith(_TRAINERS) for kind in type(thing).__mro__)


def _attributes(thing: object) -> dict[str, Any]:
    if not _is_ours(thing):
        raise TypeError(f"Cannot save a {type(thing).__name__}. Teach {__name__} how.")
    return {
        name: value
        for name, value in vars(thing).items()
        if not name.startswith("_") and not _is_frozen(value)
    }


def _is_frozen(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and vars(type(value))["__dataclass_params__"].frozen
