"""Users' own classes, named as `file.py:Class`.

A file is imported under a name that spells its path, so its objects unpickle in any process.
"""

import contextlib
import importlib
import importlib.util
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path, PureWindowsPath
from typing import Any

from .contract import UserError
from .errors import unknown

MODULES = ("encoder", "network")
SETTINGS = ("algorithm", *MODULES)  # those that can name one
__path__: list[str] = []  # the files count as this module's submodules
in_users_code = ContextVar("in_users_code", default=False)  # `explaining` is around every call


def names_code(name: object) -> bool:
    return isinstance(name, str) and (".py:" in name or name.endswith(".py"))


def is_users(cls: type) -> bool:
    """Whether the class comes from a file that `load` has imported."""
    return cls.__module__.startswith(__name__)


def named_in(values: object) -> dict[str, str]:
    """The settings that name a user's file, however they are spelt and in whichever section."""
    found = {}
    for key, value in values.items() if isinstance(values, Mapping) else ():
        if (setting := str(key).strip().lower()) in SETTINGS and names_code(value):
            found[setting] = value
        found |= named_in(value)
    return found


def canonical(name: str) -> str:
    """`name`, meaning the same from any folder. Nothing is imported."""
    place, _, wanted = name.strip().rpartition(":")
    if not (place.endswith(".py") and wanted.isidentifier()):
        raise UserError(f"Name your own class as file.py:Class, not as {name[:80]!r}.")
    return f"{Path(place).expanduser().resolve()}:{wanted}"


def short(name: str) -> str:
    """`name` without its folder, which may change."""
    return PureWindowsPath(name).name if names_code(name) else name


def load(name: str) -> Any:
    place, _, wanted = canonical(name).rpartition(":")
    if not Path(place).is_file():
        raise UserError(f"There is no file {place}. If it has moved, name it again: -a, or --set.")
    with explaining("on import", name):
        module = importlib.import_module(f"{__name__}._{place.encode().hex()}")
    if not hasattr(module, wanted):
        own = [
            key
            for key, it in vars(module).items()
            if getattr(it, "__module__", "") == module.__name__
        ]
        raise unknown(f"class in {place}:", wanted, own)
    return getattr(module, wanted)


@contextlib.contextmanager
def explaining(doing: str, *names: str | None) -> Iterator[None]:
    """Turn an error into one message, if any of `names` is a user's class. Ours are bugs."""
    suspects = [name for name in names if name and names_code(name)]
    before = in_users_code.set(bool(suspects) or in_users_code.get())
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        if not suspects:
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            (name, f", at line {frame.lineno}")
            for frame in frames
            for name in suspects
            if frame.filename == name.rpartition(":")[0]
        ]
        name, line = lines[-1] if lines else (" or ".join(suspects), "")
        what = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(f"{name} failed {doing}{line}. {what}") from error
    finally:
        in_users_code.reset(before)


class _Finder:
    aliasing = False

    @classmethod
    def find_spec(cls, name: str, *_: object) -> ModuleSpec | None:
        if cls.aliasing and name.partition(".")[0] == "troupe":
            return ModuleSpec(name, _Alias(), is_package=True)
        if not name.startswith(prefix := f"{__name__}._"):
            return None
        path = Path(bytes.fromhex(name.removeprefix(prefix)).decode())
        if str(path.parent) not in sys.path:  # for its neighbours; last, so that they hide nothing
            sys.path.append(str(path.parent))
        cls.aliasing = __package__ == "trainers"
        return importlib.util.spec_from_file_location(name, path)


class _Alias(Loader):
    """Under run.py, `troupe.trainers` must mean the running `trainers`, and not a second copy."""

    def exec_module(self, module: types.ModuleType) -> None:
        if own := module.__name__.partition(".")[2]:
            sys.modules[module.__name__] = importlib.import_module(own)


sys.meta_path.insert(0, _Finder)
