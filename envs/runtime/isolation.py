"""Keeping what users' environments do to a process away from the trainer, and the reverse.

Each copy has its own global generators and working directory. All environments share the other
settings, as they would in plain Python, since a library may change one only when it is imported.
"""

import contextlib
import os
import sys
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import process_state

_VARIABLE = "$"  # begins the name of a setting that is an environment variable


class _Change(NamedTuple):
    before: Any  # once the caller has another value than this, the change is forgotten
    value: Any


class _Scope:
    """Sets the caller's state aside, and puts the environments' settings in its place."""

    def __init__(self) -> None:
        self.copy: CopyState | None = None  # whose state is in place
        self._put_back_numpy = process_state.take_numpy_generator()
        self.generators = process_state.generators()
        self._settings = {name: each.read() for name, each in process_state.settings().items()}
        self._states = {name: each.read() for name, each in self.generators.items()}
        self._environ = process_state.environ()
        for name, change in [*_changes.items()]:
            if (setting := _setting(name)).read() == change.before:
                setting.write(change.value)
            else:
                del _changes[name]
        moved = _changes.get("directory")
        self.inherited_directory = moved.value if moved else self._settings["directory"]
        self.directory = self.inherited_directory

    def add_torch(self) -> None:
        """An environment has been the first to import it."""
        self.generators = process_state.generators()
        settings = process_state.settings()
        self._settings = {name: each.read() for name, each in settings.items()} | self._settings
        self._states = {name: each.read() for name, each in self.generators.items()} | self._states

    def change_directory(self, path: str | None) -> None:
        if path != self.directory:
            process_state.change_directory(path)
            self.directory = path

    def close(self) -> None:
        if self.copy:
            self.copy.save(self)
        self.change_directory(self.inherited_directory)
        for name, state in self._states.items():
            self.generators[name].write(state)
        self._put_back_numpy()
        _changes.clear()
        settings = process_state.settings()
        changed = {key: old for key, old in self._settings.items() if settings[key].read() != old}
        for name, before in (changed | self._changed_variables()).items():
            _changes[name] = _Change(before, _setting(name).read())
            _setting(name).write(before)

    def _changed_variables(self) -> dict[str, str | None]:
        """Return the caller's values of them."""
        if (now := process_state.environ()) == self._environ:
            return {}
        before = {key: self._environ.get(key) for key, _ in now.items() ^ self._environ.items()}
        return {
            _VARIABLE + os.fsdecode(key): None if value is None else os.fsdecode(value)
            for key, value in before.items()
        }


class _Thread(threading.local):
    scope: _Scope | None = None


_changes: dict[str, _Change] = {}  # that environments have made to settings
_after_import: dict[str, dict[str, Any]] = {}  # the generators that a source seeded or drew from
_thread = _Thread()
_lock = threading.Lock()


class CopyState:
    """One copy's global generators and working directory, which are in effect in `Isolated`."""

    def __init__(self, seed: int, purpose: str = "constructor") -> None:
        self.directory: str | None = None  # until it has changed directory
        self._seed = f"{purpose} {seed}"
        self._states: dict[str, Any] = {}  # of the generators that have been loaded
        self._stored: Mapping[str, Any] = {}  # for the others; the rest are seeded

    def activate(self) -> None:
        """Put its state in place of the last copy's."""
        if (scope := _thread.scope) and scope.copy is not self:
            if scope.copy:
                scope.copy.save(scope)
            self.load(scope)

    def seed(self, seed: int, stored: Mapping[str, Any] = {}) -> None:
        """Seed its generators for episodes. Those in `stored`, from `as_data`, are restored."""
        self.mark()
        self._seed, self._states, self._stored = f"episodes {seed}", {}, stored
        if scope := _thread.scope:
            self.load(scope)

    def mark(self) -> Mapping[str, Any]:
        """Activate it, and return its generators' states for `as_data`."""
        if scope := _thread.scope:
            if scope.copy:
                scope.copy.save(scope)
            self.load(scope)  # which drops numpy's spare normal number, as a replay will
        return self._states

    def as_data(self, mark: Mapping[str, Any]) -> dict[str, Any]:
        """Return the states in `mark` as arrays, without those that are as they were seeded."""
        data = {name: stored for name, stored in self._stored.items() if name not in mark}
        with Isolated(self.spare()) if mark else contextlib.nullcontext():
            for name, state in mark.items() if _thread.scope else ():
                generator = process_state.generators()[name]
                generator.seed(self._seed_of(name))
                seeded = generator.as_data()
                generator.write(state)
                if not np.array_equal(own := generator.as_data(), seeded):
                    data[name] = own
        return data

    def spare(self) -> "CopyState":
        """Return a state in the same directory, for a call that must not affect its episodes."""
        other = CopyState(self._seed_of("spare"))
        other.directory = self.directory
        return other

    def save(self, scope: _Scope) -> None:
        self._states = {name: generator.read() for name, generator in scope.generators.items()}
        if (now := process_state.directory()) != scope.directory:
            self.directory = scope.directory = now

    def load(self, scope: _Scope) -> None:
        scope.copy = self
        for name, generator in scope.generators.items():
            if name in self._states:
                generator.write(self._states[name])
            else:
                self.start_generator(name)
        scope.change_directory(self.directory or scope.inherited_directory)

    def start_generator(self, name: str) -> None:
        generator = process_state.generators()[name]
        if name in self._stored:
            generator.restore(self._stored[name])
        else:
            generator.seed(self._seed_of(name))

    def _seed_of(self, generator: str) -> int:
        """With one seed, numpy and torch would make their numbers from the same bits."""
        return zlib.crc32(f"{self._seed} {generator}".encode())


class Isolated:
    """Call environments in this block, with `copy` active until another is activated."""

    def __init__(self, copy: CopyState) -> None:
        self._copy = copy
        self._outer: CopyState | None = None  # if this is inside another such block
        self._has_lock = False

    def __enter__(self) -> None:
        try:
            if scope := _thread.scope:
                self._outer = scope.copy
            # Waiting for another thread's environment could deadlock, if the two play one game.
            elif _lock.acquire(blocking=False):
                self._has_lock = True
                if not process_state.has_torch() and _TORCH_HOOK not in sys.meta_path:
                    sys.meta_path.insert(0, _TORCH_HOOK)
                _thread.scope = _Scope()
            self._copy.activate()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        if self._outer:
            self._outer.activate()
        elif self._has_lock:
            try:
                if _thread.scope:
                    _thread.scope.close()
            finally:
                _thread.scope = None
                _lock.release()


@contextlib.contextmanager
def importing(source: str) -> Iterator[None]:
    """An import's random draws are part of the task, so every run and process gets the same."""
    modules = len(sys.modules)
    with Isolated(state := CopyState(0, "import")):
        yield
        if len(sys.modules) > modules:
            _after_import.setdefault(source, {}).update(state.as_data(state.mark()))
            _share_directory()


@contextlib.contextmanager
def constructing(source: str | None) -> Iterator[None]:
    """With a `source`, it draws on from where importing that left off, as in plain Python."""
    modules = len(sys.modules)
    for name, data in _after_import.get(source or "", {}).items() if _thread.scope else ():
        process_state.generators()[name].restore(data)
    yield
    if len(sys.modules) > modules:  # an import happens once, so no later copy would repeat it
        _share_directory()


def _share_directory() -> None:
    if (scope := _thread.scope) and scope.copy:
        scope.copy.mark()
        scope.inherited_directory = scope.copy.directory or scope.inherited_directory


@contextlib.contextmanager
def torch_defaults() -> Iterator[None]:
    """Give a trainer torch's own defaults, while environments keep those of the calling script."""
    settings, defaults = process_state.settings(), process_state.torch_defaults()
    callers = {name: own for name in defaults if (own := settings[name].read()) != defaults[name]}
    try:
        for name, value in callers.items():
            settings[name].write(defaults[name])
            _changes[name] = _Change(defaults[name], value)
        yield
    finally:
        for name, value in callers.items():
            settings[name].write(value)
            _changes.pop(name, None)


def _setting(name: str) -> process_state.ProcessSetting:
    return process_state.settings().get(name) or process_state.variable(name[len(_VARIABLE) :])


def _on_torch_import() -> None:
    if (scope := _thread.scope) and scope.copy:
        scope.add_torch()
        scope.copy.start_generator("torch")


_TORCH_HOOK = process_state.TorchImportHook(_on_torch_import)
