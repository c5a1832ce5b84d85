"""Users' own classes, named as `file.py:Class`.

A file is imported under a name that spells its path, so its objects unpickle in any process.
"""

import contextlib
import importlib
import importlib.util
import sys
import traceback
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path, PureWindowsPath
from typing import Any

from .errors import UserError, unknown

SETTINGS = ("algorithm", "encoder", "network")  # those that can name one
__path__: list[str] = []  # the files count as this module's submodules


def names_code(name: object) -> bool:
    return isinstance(name, str) and (".py:" in name or name.endswith(".py"))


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
        raise UserError(f"There is no file {place}. Check the path.")
    with explaining(name, "on import"):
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
def explaining(name: str, doing: str) -> Iterator[None]:
    """Turn an error in the user's file into one message, with its line."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        place = name.rpartition(":")[0]
        lines = [
            it.lineno for it in traceback.extract_tb(error.__traceback__) if it.filename == place
        ]
        what = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(
            f"{name} failed {doing}{f', at line {lines[-1]}' if lines else ''}. {what}"
        ) from error


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(prefix := f"{__name__}._"):
            return None
        path = Path(bytes.fromhex(name.removeprefix(prefix)).decode())
        if str(path.parent) not in sys.path:  # for its neighbours; last, so that they hide nothing
            sys.path.append(str(path.parent))
        if __package__ == "trainers":  # under run.py, `troupe.trainers` must mean this copy too
            sys.modules.setdefault("troupe", types.ModuleType("troupe"))
            vars(sys.modules["troupe"])["trainers"] = sys.modules["trainers"]
            sys.modules["troupe.trainers"] = sys.modules["trainers"]
        return importlib.util.spec_from_file_location(name, path)


sys.meta_path.insert(0, _Finder)
