"""Importing users' Python files, and pickling what they define for other processes."""

import functools
import importlib
import importlib.util
import io
import sys
import traceback
import zlib
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

IN_CHECKOUT = __name__.startswith("envs.")  # once installed, the package is `troupe.envs`
_paths: dict[str, Path] = {}  # the loaded files, by module name
_END_FRAMES = 4  # that are listed from each end of a long stack


def load_file(path: Path) -> ModuleType:
    """Import the file at an absolute path, once. It may import its neighbours and its package."""
    if IN_CHECKOUT and _TroupeAlias not in sys.meta_path:
        sys.meta_path.insert(0, _TroupeAlias)
    add_to_path(path.parent)
    add_to_path(Path.cwd())
    module = _import_file(path)
    _paths[module.__name__] = path
    return module


def defines(cls: type) -> bool:
    """Return whether a file that `load_file` has imported defines this class."""
    return cls.__module__ in _paths


def list_calls(frames: list[traceback.FrameSummary]) -> str:
    """Format the user's own frames to end a message, if there are more than the one it names."""
    if len(frames) < 2:
        return ""
    shown = frames[:_END_FRAMES] + frames[_END_FRAMES:][-_END_FRAMES:]
    lines = [(frame.filename, frame.lineno or 0, frame.name, frame.line) for frame in shown]
    return "\n" + "".join(traceback.format_list(lines)).rstrip()


def add_to_path(folder: Path) -> None:
    """Let imports find `folder`. It goes last, so that it cannot shadow a package we need."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a loaded file's classes and functions by path, so any process can unpickle them.

    Those of a script, a notebook or a function go by value.
    """

    def reducer_override(self, value: object) -> Any:
        by_path = _reduce(value)
        return super().reducer_override(value) if by_path is NotImplemented else by_path


def _reduce(value: object) -> Any:
    """Return how to pickle a loaded file's class or function, or else NotImplemented."""
    if not isinstance(value, type | FunctionType) or value.__module__ not in _paths:
        return NotImplemented
    if "<" in value.__qualname__:  # a lambda or a local class, which has no name to import
        return NotImplemented
    return _load_attribute, (str(_paths[value.__module__]), value.__qualname__)


def dumps(value: object) -> bytes:
    """Like `pickle.dumps`, with `Pickler`. Plain `pickle.loads` reads the result."""
    Pickler(content := io.BytesIO()).dump(value)
    return content.getvalue()


def _load_attribute(path: str, qualified_name: str) -> object:
    return functools.reduce(getattr, qualified_name.split("."), load_file(Path(path)))


def _import_file(path: Path) -> ModuleType:
    package = path
    while (package.parent / "__init__.py").is_file() and package.parent.name.isidentifier():
        package = package.parent
    if package == path or not path.stem.isidentifier():
        return _import_as(_unique_name(path), path)
    add_to_path(package.parent)
    found = importlib.util.find_spec(top := package.name)
    if not (found and found.origin and Path(found.origin).resolve().parent == package):
        top = _unique_name(package)  # another package has its name
        _import_as(top, package / "__init__.py")
    parts = path.relative_to(package).with_suffix("").parts
    return importlib.import_module(".".join([top, *parts]).removesuffix(".__init__"))


def _unique_name(path: Path) -> str:
    """The file's own name might be taken, and two folders may each have an env.py."""
    return f"_{path.stem.replace('.', '_')}_{zlib.crc32(bytes(path)):08x}"


def _import_as(name: str, path: Path) -> ModuleType:
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)  # dataclasses look it up
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class _TroupeAlias(Loader):
    """In a checkout, makes `troupe.X` the running module `X` and not a second copy of it.

    Entries in `sys.modules` would not be enough, since a user may import a submodule that has
    not been loaded yet.
    """

    @classmethod
    def find_spec(cls, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_troupe = name.partition(".")[0] == "troupe"
        return ModuleSpec(name, cls(), is_package=True) if is_troupe else None

    def exec_module(self, module: ModuleType) -> None:
        if name := module.__name__.partition(".")[2]:
            sys.modules[module.__name__] = importlib.import_module(name)
