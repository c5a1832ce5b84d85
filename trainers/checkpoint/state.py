"""One routine that saves whatever can change during training, and one that puts it back.

A built-in class declares its stored keys in `STATE`. A user's class stores every attribute without
a leading underscore. Restoring refuses a missing or unknown key, so a change needs a migration.
"""

import copy
import dataclasses
import math
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .. import plugins
from ..contract import UserError
from ..state_keys import declared_keys
from .storage import LARGE_BYTES, LazyTensor

T = TypeVar("T")
ARRAY = "numpy.ndarray"  # the key that marks a tensor as having been one
_PLAIN = (bool, int, float, str, type(None))
_TRAINERS = __name__.removesuffix("checkpoint.state")


class OptionalParts(dict[str, T]):
    """Objects that a resume may turn on or off. Those that were not saved start afresh."""

    def __init__(self, *names: str) -> None:
        """All that it may hold, so that a part that is off is told from one that was renamed."""
        self.names = names


def capture(thing: Any, copied: bool = True) -> Any:
    """The state of `thing`, as plain data and tensors on the CPU.

    Unless it is `copied`, it shares large arrays with `thing`, and must be written at once.
    """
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
            shared = not copied and thing.nbytes > LARGE_BYTES and thing.flags.carray
            return {ARRAY: torch.from_numpy(thing if shared else thing.copy())}
        case deque() | list() | tuple():
            return [capture(item, copied) for item in thing]
        case dict():
            return {name: capture(value, copied) for name, value in thing.items()}
    state = {}
    for name, value in _attributes(thing).items():
        try:
            state[name] = capture(value, copied)
        except TypeError as error:
            if not _is_users(thing):
                raise
            raise UserError(
                f"{type(thing).__name__}.{name} holds a {type(value).__name__}, which cannot be "
                f"saved. If it never changes, call it _{name}."
            ) from error
    return state


def restore(thing: Any, state: Any, path: str = "", rows: int = 0) -> Any:
    """Give `thing` a captured state, in place where it can be. Returns what now holds it.

    `path` names it in errors. Its arrays are padded to `rows`, as `as_arrays` does it.
    """
    match thing:
        case _ if type(thing) in _PLAIN or type(state) in _PLAIN or isinstance(thing, np.ndarray):
            return as_arrays(state, rows)
        case Tensor():
            state = as_arrays(state)
            if (thing.shape, thing.dtype) != (state.shape, state.dtype):
                return state
            thing.detach().copy_(state)
        case nn.Module():
            _load_weights(thing, state, path)
        case _ if hasattr(thing, "load_state_dict"):
            thing.load_state_dict(as_arrays(state))
        case torch.Generator():
            thing.set_state(state)
        case np.random.Generator():
            thing.bit_generator.state = state
        case deque():
            return deque(as_arrays(state), thing.maxlen)
        case list() | tuple() if len(thing) == len(state):
            pairs = enumerate(zip(thing, state, strict=True))
            return type(thing)(restore(*pair, _inside(path, index), rows) for index, pair in pairs)
        case list() | tuple() if any(map(_is_object, thing)):
            raise mismatch(path, f"it has {len(state)} items, and not {len(thing)}")
        case list() | tuple():
            return type(thing)(as_arrays(state))
        case OptionalParts():
            require_keys([*state, *thing], (), path, allowed=thing.names)
            for name in thing.keys() & state.keys():
                restore(thing[name], state[name], _inside(path, name))
        case dict():
            require_keys(state, [key for key in thing if _is_object(thing[key])], path)
            restored = {
                key: restore(thing.get(key), value, _inside(path, key))
                for key, value in state.items()
            }
            thing.clear()
            for key, value in restored.items():
                thing[key] = value
        case _:
            _restore_attributes(thing, state, path)
    return thing


def _restore_attributes(thing: Any, state: dict[str, Any], path: str) -> None:
    """An object's `reserved_rows` says which of its arrays will grow, and how far."""
    attributes, rows = _attributes(thing), getattr(thing, "reserved_rows", {})
    names = declared_keys(type(thing))
    # A user's class may set an attribute only once it learns.
    require_keys(state, attributes, path, allowed=None if _is_users(thing) else attributes)
    for key, value in state.items():
        name = names.get(key, key)
        current = vars(thing).get(name)
        setattr(thing, name, restore(current, value, _inside(path, key), rows.get(name, 0)))


def _load_weights(module: nn.Module, state: dict[str, Any], path: str) -> None:
    try:
        module.load_state_dict(as_arrays(state))
    except RuntimeError as error:  # which lists the keys and shapes that differ
        problems = str(error).splitlines()
        raise mismatch(path, problems[min(1, len(problems) - 1)].strip(" \t.")[:300]) from None


def require_keys(
    state: Collection[Any],
    needed: Collection[Any],
    path: str,
    allowed: Collection[Any] | None = None,
) -> None:
    missing = [key for key in needed if key not in state]
    unknown = [] if allowed is None else [key for key in state if key not in allowed]
    found = {"lacks": missing, "has the unknown": unknown}.items()
    if problems := [f"{verb} {', '.join(map(repr, keys[:5]))}" for verb, keys in found if keys]:
        raise mismatch(path, f"it {' and '.join(problems)}")


def mismatch(path: str, problem: str) -> UserError:
    return UserError(
        f"The checkpoint does not fit the code: under '{path or 'state'}', {problem}. If you have "
        "edited a class since, undo that. Otherwise use the troupe that wrote it."
    )


def as_arrays(state: Any, rows: int = 0) -> Any:
    """A captured state, with its numpy arrays as they were.

    Those that come straight from a file are padded with zeros to `rows`, to grow without a copy.
    """
    match state:
        case list():
            return [as_arrays(item, rows) for item in state]
        case dict() if ARRAY in state:
            stored = state[ARRAY]
            return stored.numpy(rows) if isinstance(stored, LazyTensor) else stored.numpy().copy()
        case dict():
            return {name: as_arrays(value, rows) for name, value in state.items()}
        case LazyTensor():
            return torch.from_numpy(state.numpy())
    return state


def size_of(state: Any) -> int:
    """The bytes in a captured state's tensors."""
    return sum(value.nbytes for _, value in leaves(state) if isinstance(value, Tensor | LazyTensor))


def leaves(state: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor and plain value of a captured state, with its dotted name."""
    if isinstance(state, list | dict):
        for name, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves(value, _inside(path, name))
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


def restore_networks(thing: Any, state: dict[str, Any], path: str = "") -> list[str]:
    """Restore only weights and normalizers. Gives those not stored, apart from `OptionalParts`."""
    held = thing if isinstance(thing, OptionalParts) else _attributes(thing)
    if isinstance(thing, OptionalParts):
        require_keys([*state, *thing], (), path, allowed=thing.names)
    fresh = []
    for name, value in held.items():
        if name in state and isinstance(value, nn.Module):
            _load_weights(value, state[name], _inside(path, name))
        elif name in state and _has_networks(value):
            fresh += restore_networks(value, state[name], _inside(path, name))
        elif (
            _has_networks(value)
            and not isinstance(thing, OptionalParts)
            and not isinstance(value, OptionalParts)
        ):
            fresh.append(name)
    return fresh


def is_stateful(thing: object) -> bool:
    bases = type(thing).__mro__
    return any(base.__module__.startswith(_TRAINERS) or plugins.is_users(base) for base in bases)


def _is_users(thing: object) -> bool:
    """Whether its class is a user's, which may extend a built-in one."""
    return plugins.is_users(type(thing)) or not type(thing).__module__.startswith(_TRAINERS)


def _is_object(thing: object) -> bool:
    """Whether it can only be restored in place, and not made anew from its state."""
    return hasattr(thing, "load_state_dict") or is_stateful(thing)


def _has_networks(thing: object) -> bool:
    if isinstance(thing, nn.Module) or not is_stateful(thing):
        return isinstance(thing, nn.Module)
    parts = thing if isinstance(thing, OptionalParts) else _attributes(thing)
    return any(map(_has_networks, parts.values()))


def _inside(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _attributes(thing: object) -> dict[str, Any]:
    if not is_stateful(thing):
        raise TypeError(f"Cannot save a {type(thing).__name__}. Teach {__name__} how.")
    attributes: Any = thing.__getstate__() or {}
    keys = declared_keys(type(thing))
    if _is_users(thing):
        declared = {*keys.values()}
        keys |= {name: name for name in public_attributes(thing) if name not in declared}
        keys = {key: name for key, name in keys.items() if name in attributes}
    return {key: attributes[name] for key, name in keys.items()}


def public_attributes(thing: object) -> list[str]:
    """The attributes that can change: no leading underscore, and not a frozen dataclass."""
    return [
        name
        for name, value in vars(thing).items()
        if not name.startswith("_") and not _is_frozen(value)
    ]


def _is_frozen(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and vars(type(value))["__dataclass_params__"].frozen
