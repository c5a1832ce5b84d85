"""Capturing all that can change during training as plain data, and restoring it.

A built-in class declares its stored keys in `STATE`. A user's class stores every attribute without
a leading underscore. Restoring refuses a missing or unknown key, so a change needs a migration.
"""

import copy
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
Keys = Collection[Any]
ARRAY = "numpy.ndarray"  # the key that marks a tensor as having been one
_PLAIN = frozenset([bool, int, float, str, type(None)])
_TRAINERS = __name__.removesuffix("checkpoint.state")


class OptionalParts(dict[str, T]):
    """Objects that a resume may turn on or off. Those that were not saved start afresh."""

    def __init__(self, *names: str) -> None:
        """`names` are all that it may hold, so that an unknown key is still refused."""
        self.names = names


def capture(value: Any, copied: bool = True) -> Any:
    """The state of `value`, as plain data and tensors on the CPU.

    Unless it is `copied`, it shares large arrays with `value`, and must be written at once.
    """
    match value:
        case _ if type(value) in _PLAIN:
            return value
        case tuple() if _PLAIN.issuperset(map(type, value)):  # such as each recent episode
            return tuple(value)
        case Tensor():
            return value.detach().to("cpu", copy=True)
        case np.generic():
            return value.item()
        case _ if hasattr(value, "load_state_dict"):  # a module, an optimizer or a scheduler
            return capture(value.state_dict())
        case torch.Generator():
            return value.get_state()
        case np.random.Generator():
            return copy.deepcopy(value.bit_generator.state)
        case np.ndarray():
            shared = not copied and value.nbytes > LARGE_BYTES and value.flags.carray
            return {ARRAY: torch.from_numpy(value if shared else value.copy())}
        case tuple() if _is_key(value):  # so that it stays equal to itself, inside a list too
            return _as_key(value)
        case deque() | list() | tuple():
            return [capture(item, copied) for item in value]
        case dict():
            return {_as_key(key): capture(member, copied) for key, member in value.items()}
    state = {}
    for name, member in _attributes(value).items():
        try:
            state[name] = capture(member, copied)
        except TypeError as error:
            if not _is_users(value):
                raise
            raise UserError(
                f"{type(value).__name__}.{name} holds {error}, which cannot be saved. Use numbers, "
                f"text, tuples, lists or arrays. If it never changes, call it _{name}."
            ) from error
    return state


def _is_key(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_key, value))
    return type(value) in (*_PLAIN, bytes) or isinstance(value, np.number | np.bool_ | np.str_)


def _as_key(key: Any) -> Any:
    """An equal key without numpy's types, which a checkpoint could be written with but not read."""
    if not _is_key(key):
        raise TypeError(f"a key of type {type(key).__name__}")
    if isinstance(key, tuple):
        return tuple(map(_as_key, key))
    return key.item() if isinstance(key, np.generic) else key


def restore(value: Any, state: Any, path: str = "", rows: int = 0) -> Any:
    """Give `value` a captured state, in place where it can be. Returns what now holds it.

    `path` names it in errors. Its arrays are padded to `rows`, as `as_arrays` does it.
    """
    match value:
        case _ if type(value) in _PLAIN or _is_key(state) or isinstance(value, np.ndarray):
            return as_arrays(state, rows)
        case _ if rows and isinstance(state, dict) and ARRAY in state:
            return as_arrays(state, rows)  # a column that was stored as an array stays one
        case Tensor():
            state = as_arrays(state)
            if (value.shape, value.dtype) != (state.shape, state.dtype):
                return state
            value.detach().copy_(state)
        case nn.Module():
            _load_weights(value, state, path)
        case _ if hasattr(value, "load_state_dict"):
            value.load_state_dict(as_arrays(state))
        case torch.Generator():
            value.set_state(state)
        case np.random.Generator():
            value.bit_generator.state = state
        case deque():
            return deque(as_arrays(state), value.maxlen)
        case list() | tuple() if len(value) == len(state):
            pairs = enumerate(zip(value, state, strict=True))
            return type(value)(restore(*pair, _inside(path, index), rows) for index, pair in pairs)
        case list() | tuple() if any(map(_is_object, value)):
            raise mismatch(path, f"it has {len(state)} items, and not {len(value)}")
        case list() | tuple():
            return type(value)(as_arrays(state))
        case OptionalParts():
            require_keys([*state, *value], (), path, allowed=value.names)
            for name in value.keys() & state.keys():
                restore(value[name], state[name], _inside(path, name))
        case dict():
            require_keys(state, [key for key in value if _is_object(value[key])], path)
            restored = {
                key: restore(value.get(key), member, _inside(path, key))
                for key, member in state.items()
            }
            value.clear()
            for key, member in restored.items():
                value[key] = member
        case _:
            _restore_attributes(value, state, path)
    return value


def _restore_attributes(value: Any, state: dict[str, Any], path: str) -> None:
    """An object's `reserved_rows` says which of its arrays will grow, and how far."""
    attributes, rows = _attributes(value), getattr(value, "reserved_rows", {})
    names = declared_keys(type(value))
    # A user's class may set an attribute only once it learns.
    require_keys(state, attributes, path, allowed=None if _is_users(value) else attributes)
    for key, member in state.items():
        name = names.get(key, key)
        current = vars(value).get(name)
        setattr(value, name, restore(current, member, _inside(path, key), rows.get(name, 0)))


def _load_weights(module: nn.Module, state: dict[str, Any], path: str) -> None:
    try:
        module.load_state_dict(as_arrays(state))
    except RuntimeError as error:  # which lists the keys and shapes that differ
        problems = str(error).splitlines()
        raise mismatch(path, problems[min(1, len(problems) - 1)].strip(" \t.")[:300]) from None


def require_keys(state: Keys, needed: Keys, path: str, allowed: Keys | None = None) -> None:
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
            return {name: as_arrays(member, rows) for name, member in state.items()}
        case LazyTensor():
            return torch.from_numpy(state.numpy())
    return state


def size_of(state: Any) -> int:
    """The bytes in a captured state's tensors."""
    return sum(leaf.nbytes for _, leaf in leaves(state) if isinstance(leaf, Tensor | LazyTensor))


def leaves(state: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor and plain value of a captured state, with its dotted name."""
    if isinstance(state, list | tuple | dict):
        for name, member in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves(member, _inside(path, name))
    else:
        yield path, state


def not_finite(state: Any) -> str | None:
    """The name of the first part of a captured state that holds NaN or infinity.

    A plain number may be infinite, since that is how a running best starts.
    """
    for name, leaf in leaves(state):
        if isinstance(leaf, float) and math.isnan(leaf):
            return name
        if isinstance(leaf, Tensor) and leaf.is_floating_point() and not leaf.isfinite().all():
            return name
    return None


def restore_networks(value: Any, state: dict[str, Any], path: str = "") -> list[str]:
    """Restore only weights and normalizers. Returns the required ones that `state` lacks."""
    is_optional = isinstance(value, OptionalParts)
    if is_optional:
        require_keys([*state, *value], (), path, allowed=value.names)
    fresh = []
    for name, member in (value if is_optional else _attributes(value)).items():
        if name in state and isinstance(member, nn.Module):
            _load_weights(member, state[name], _inside(path, name))
        elif name in state and _has_networks(member):
            fresh += restore_networks(member, state[name], _inside(path, name))
        elif _has_networks(member) and not (is_optional or isinstance(member, OptionalParts)):
            fresh.append(name)
    return fresh


def is_stateful(value: object) -> bool:
    """Whether its attributes are stored: its class is troupe's or a user's, or extends one."""
    bases = type(value).__mro__
    return any(base.__module__.startswith(_TRAINERS) or plugins.is_users(base) for base in bases)


def _is_users(value: object) -> bool:
    """Whether its class is a user's, which may extend a built-in one."""
    return plugins.is_users(type(value)) or not type(value).__module__.startswith(_TRAINERS)


def _is_object(value: object) -> bool:
    """Whether it can only be restored in place, and not made anew from its state."""
    return hasattr(value, "load_state_dict") or is_stateful(value)


def _has_networks(value: object) -> bool:
    if isinstance(value, nn.Module) or not is_stateful(value):
        return isinstance(value, nn.Module)
    parts = value if isinstance(value, OptionalParts) else _attributes(value)
    return any(map(_has_networks, parts.values()))


def _inside(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _attributes(value: object) -> dict[str, Any]:
    if not is_stateful(value):
        raise TypeError(f"an object of type {type(value).__name__}")
    attributes: Any = value.__getstate__() or {}
    keys = declared_keys(type(value))
    if _is_users(value):
        declared = {*keys.values()}
        keys |= {name: name for name in public_attributes(value) if name not in declared}
        keys = {key: name for key, name in keys.items() if name in attributes}
    return {key: attributes[name] for key, name in keys.items()}


def public_attributes(value: object) -> list[str]:
    """The attributes that can change: no leading underscore, and not a frozen dataclass."""
    members = vars(value).items()
    return [name for name, member in members if not name.startswith("_") and not _is_frozen(member)]


def _is_frozen(value: object) -> bool:
    return getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
