"""Saving and restoring what a task keeps in its attributes, and in the objects that those hold.

The arrays and objects that exist after `setup` are known by their paths, such as ".clock.phase".
They are restored in place, so views of them and other names for them stay valid. Any other value
is stored whole, as a list that begins with its kind.
"""

import inspect
import pickle
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...errors import warn
from ..simulation import Simulation
from ..task import MujocoTask

_PLAIN = (bool, int, float, str, type(None))
_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_TROUPE = __name__.partition(".")[0]


class Attributes:
    """Make it right after `setup`. That is the state that `restore` starts from."""

    def __init__(self, task: MujocoTask) -> None:
        self._task = task
        self._objects: dict[str, Any] = {}  # by path
        self._paths: dict[Hashable, str] = {}  # by identity
        self._first: dict[str, dict[Any, Any]] = {}  # the contents, by path
        self._classes: dict[str, type] = {}
        self._unsaved: list[str] = []
        self._has_warned = False
        self._register("", task)

    def add_later_ones(self) -> None:
        """Take in the attributes that a first episode has added, and the classes of all values."""
        for path, holder in [*self._objects.items()]:
            for key, value in _members(holder) if _is_record(holder) else ():
                if key not in self._first[path]:
                    self._register(f"{path}.{key}", value)
                    self._first[path][key] = self._encoded(value, path)
                self._encoded(value, path, learn=True)

    def changes(self) -> dict[str, Any]:
        """Return what differs from the first state. A resumed run takes the rest from the code."""
        self._unsaved, changes = [], {}
        for path, value in self._objects.items():
            first, now = self._first[path], self._contents(value, path)
            if new := {key: own for key, own in now.items() if _differs(own, first.get(key, ()))}:
                changes[path] = new
                self._unsaved += [path] if "checksum" in new and not _is_record(value) else []
        if self._unsaved and not self._has_warned:
            self._has_warned = True
            warn(
                f"{type(self._task).__name__}{self._unsaved[0]} changes in a way that cannot be "
                "saved, so a resumed run may differ. Keep such state in arrays or numbers."
            )
        return changes

    def restore(self, changes: Mapping[str, Any]) -> bool:
        """Return False, with the first state in place, if the changes are of other code."""
        try:
            for path in {**self._objects, **changes}:
                self._fill(self._objects[path], self._first[path] | changes.get(path, {}))
        except (LookupError, ValueError, TypeError):
            if not changes:
                raise
            self.restore({})
            return False
        return True

    def _register(self, path: str, value: Any) -> None:
        if _is_scalar(value) or _identity(value) in self._paths:
            return
        if not _is_tuple(value):
            self._objects[path], self._paths[_identity(value)] = value, path
        self._classes[type(value).__qualname__] = type(value)
        for key, member in _members(value):
            self._register(f"{path}.{key}" if _is_record(value) else f"{path}[{key!r}]", member)
        if not _is_tuple(value):
            self._first[path] = self._contents(value, path)

    def _contents(self, value: Any, path: str, learn: bool = False) -> dict[Any, Any]:
        if _is_array(value):
            return {"array": _packed(value)} if value.flags.writeable else {}
        if isinstance(value, np.random.Generator):
            return {"random": value.bit_generator.state}
        if _is_record(value):
            return {key: self._encoded(own, f"{path}.{key}", learn) for key, own in _members(value)}
        if _is_container(value):
            pairs = _members(value)
            return {"items": [[key, self._encoded(own, path, learn)] for key, own in pairs]}
        return {"checksum": _checksum(value)}

    def _encoded(self, value: Any, path: str, learn: bool = False) -> Any:
        if type(value) in _PLAIN:
            return value
        if (known := self._paths.get(_identity(value))) is not None:
            return ["known", known]
        if _is_array(value) or isinstance(value, np.generic):
            return ["array" if _is_array(value) else "number", _packed(np.asarray(value))]
        name = type(value).__qualname__
        if learn:
            self._classes[name] = type(value)
        is_open = _is_container(value) or (_is_record(value) and name in self._classes)
        if is_open and path.count(".") < 20:  # or it may hold itself
            return ["new", name, getattr(value, "maxlen", None), self._contents(value, path, learn)]
        self._unsaved.append(path)
        return ["unsaved"]

    def _decoded(self, data: Any) -> Any:
        match data:
            case ["known", path]:
                return self._objects[path]
            case ["array", packed]:
                return _unpacked(packed).copy()
            case ["number", packed]:
                return _unpacked(packed)[()]
            case ["new", name, limit, contents]:
                kind: Any = {"list": list, "dict": dict, "tuple": tuple, "deque": deque}.get(name)
                kind = kind or self._classes[name]
                if issubclass(kind, tuple):
                    return tuple.__new__(kind, [self._decoded(own) for _, own in contents["items"]])
                value = deque(maxlen=limit) if kind is deque else kind.__new__(kind)
                self._fill(value, contents)
                return value
            case ["unsaved"]:
                return None
        return data

    def _fill(self, value: Any, contents: Mapping[Any, Any]) -> None:
        if _is_record(value):
            for key in dict(_members(value)).keys() - contents.keys():
                del vars(value)[key]
            saved = {key: own for key, own in contents.items() if own != ["unsaved"]}
            vars(value).update({key: self._decoded(own) for key, own in saved.items()})
        elif "array" in contents:
            value[...] = _unpacked(contents["array"]).reshape(value.shape)
        elif "random" in contents:
            value.bit_generator.state = contents["random"]
        elif "items" in contents:
            items = {key: self._decoded(own) for key, own in contents["items"]}
            value.clear()
            value.update(items) if isinstance(value, dict) else value.extend(items.values())


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    if _is_record(value):
        return iter([*vars(value).items()])
    if not _is_container(value):
        return iter(())
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)


def _is_scalar(value: Any) -> bool:
    return type(value) in _PLAIN or isinstance(value, np.generic)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OV"


def _is_container(value: Any) -> bool:
    if isinstance(value, dict):
        return type(value) is dict and all(type(key) in _PLAIN for key in value)
    return type(value) in (list, deque) or _is_tuple(value)


def _is_tuple(value: Any) -> bool:
    return type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields"))


def _is_record(value: Any) -> bool:
    """Whether its attributes are all of its state. That is not assumed of a library's classes."""
    if isinstance(value, MujocoTask | SimpleNamespace):
        return True
    if isinstance(value, tuple | list | dict) or _is_constant(value):
        return False
    return hasattr(value, "__dict__") and all(map(_is_own, type(value).__mro__[:-1]))


def _is_own(cls: type) -> bool:
    package = cls.__module__.partition(".")[0]
    if package in sys.stdlib_module_names:
        return package in ("abc", "typing")
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return package == _TROUPE or not file.startswith(_LIBRARIES)


def _is_constant(value: Any) -> bool:
    """Code, the simulation and its views, and MuJoCo's own objects, such as a scratch MjData."""
    module = type(value).__module__
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return is_code or module == Simulation.__module__ or module.partition(".")[0] == "mujoco"


def _identity(value: Any) -> Hashable:
    """Views of the same memory count as one array."""
    if isinstance(value, np.ndarray):
        return value.ctypes.data, value.shape, value.strides, value.dtype
    return id(value)


def _checksum(value: Any) -> int:
    try:
        return 0 if _is_constant(value) else zlib.crc32(pickle.dumps(value))
    except Exception:  # pickle raises many types
        return 0


def _differs(one: Any, other: Any) -> bool:
    return pickle.dumps(one) != pickle.dumps(other)


def _packed(array: Any) -> list[Any]:
    """As bytes, since a checkpoint holds only some of numpy's types."""
    return [array.dtype.str, [*array.shape], np.frombuffer(array.tobytes(), np.uint8).copy()]


def _unpacked(packed: list[Any]) -> Any:
    dtype, shape, content = packed
    return np.frombuffer(content.tobytes(), dtype).reshape(shape)
