"""Users' own classes, named in settings as `file.py:Class`, or given to the library themselves."""

import contextlib
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path, PureWindowsPath
from typing import Any

from .contract import UserError, user_code
from .errors import unknown

MODULES = ("encoder", "network")
CLASSES = (*MODULES, "reward_bonus")
LISTS = ("callbacks", "side_channels")
SETTINGS = ("algorithm", *CLASSES, *LISTS)  # the settings that can name a user's class
# True inside `explaining`, which surrounds every call into a user's class.
in_users_code = ContextVar("in_users_code", default=False)
_loaded: list[object] = []  # a named file may have imported its class from a neighbour
_NO_FILE = "class:"  # begins the name of a class from a script, a notebook or a function
_given: dict[str, type] = {}  # the latest class of each name that the library was given
_given_modules: set[str] = set()


class ClassName(str):
    """The name that a config stores for a class. It holds the class, as names need not differ."""

    cls: type


def name_of(cls: type) -> ClassName:
    """Name a class by its file, if importing that would give it. A script is never imported."""
    module = sys.modules.get(cls.__module__)
    file = getattr(getattr(module, "__spec__", None), "origin", None) or ""
    is_importable = cls.__module__ != "__main__" and getattr(module, cls.__name__, None) is cls
    prefix = f"{Path(file).resolve()}:" if is_importable and file.endswith(".py") else _NO_FILE
    name = ClassName(f"{prefix}{cls.__name__}")
    name.cls = _given[str(name)] = cls
    return name


def adopt(cls: type) -> None:
    """Store the attributes of a class that has proved valid, and of those in the same module."""
    if cls not in _loaded:
        _loaded.append(cls)
        if cls.__module__ != "builtins":  # where `exec` puts the classes of its code
            _given_modules.add(cls.__module__)


def as_text(data: Any) -> Any:
    """A config's data with plain text for each `ClassName`, as files need it."""
    if isinstance(data, dict):
        return {key: as_text(value) for key, value in data.items()}
    if isinstance(data, list):
        return [*map(as_text, data)]
    return str(data) if isinstance(data, ClassName) else data


def names_code(name: object) -> bool:
    return has_no_file(name) or (isinstance(name, str) and (".py:" in name or name.endswith(".py")))


def has_no_file(name: object) -> bool:
    return isinstance(name, str) and name.startswith(_NO_FILE)


def is_from_python(name: str) -> bool:
    """Whether it stands for a class that the library was given, or must be given again."""
    return name in _given or has_no_file(name)


def is_users(cls: type) -> bool:
    """Return whether the class comes from a user's file, or from beside one that they gave."""
    return user_code.defines(cls) or cls in _loaded or cls.__module__ in _given_modules


def named_in(values: object) -> dict[str, str]:
    """Find the settings that name a user's file, in any spelling and in any section.

    A setting that holds a list is reported with the first such name in the list.
    """
    found = {}
    for key, value in values.items() if isinstance(values, Mapping) else ():
        setting = str(key).strip().lower().replace("-", "_")
        if setting in SETTINGS and (names := _code_names(value)):
            found[setting] = names[0]
        found |= named_in(value)
    return found


def _code_names(value: object) -> list[str]:
    if isinstance(value, str):
        return [value] if names_code(value) else []
    items = value if isinstance(value, Collection) else ()
    return [name for item in items for name in _code_names(item)]


def canonical(name: str) -> str:
    """Return `name` with an absolute path. Nothing is imported."""
    if isinstance(name, ClassName) or has_no_file(name):
        return name
    path, _, attribute = name.strip().rpartition(":")
    if not (path.endswith(".py") and attribute.isidentifier()):
        raise UserError(f"Name your own class as file.py:Class, not as {name[:80]!r}.")
    return f"{Path(path).expanduser().resolve()}:{attribute}"


def short(name: str) -> str:
    """Return `name` without its folder, which may change between runs."""
    return PureWindowsPath(name).name if names_code(name) else name


def is_same(first: object, second: object) -> bool:
    """Whether two values of a setting agree. A file may have moved, or a class into a file."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return first == second
    if names_code(first) and names_code(second) and (has_no_file(first) or has_no_file(second)):
        return first.rpartition(":")[2] == second.rpartition(":")[2]
    return short(first) == short(second)


def load(name: str) -> Any:
    if isinstance(name, ClassName):
        return name.cls
    if name in _given:
        return _given[name]
    if has_no_file(name):
        cls = name.removeprefix(_NO_FILE)
        raise UserError(
            f"The run was given the class {cls}, and stores only its name. Give the class again, "
            f"or put it in a file and name it as file.py:{cls}."
        )
    path, _, attribute = canonical(name).rpartition(":")
    if not Path(path).is_file():
        raise UserError(f"There is no file {path}. If it has moved, name it again: -a, or --set.")
    with explaining("on import", name):
        module = user_code.load_file(Path(path))
    if not hasattr(module, attribute):
        owners = {key: getattr(value, "__module__", "") for key, value in vars(module).items()}
        defined = [key for key, owner in owners.items() if owner == module.__name__]
        raise unknown(f"class in {path}:", attribute, defined)
    if (found := getattr(module, attribute)) not in _loaded:
        _loaded.append(found)
    return found


def explaining(activity: str, *names: str | None) -> contextlib.AbstractContextManager[None]:
    """Turn an error into a UserError if any of `names` is a user's class. Otherwise it is a bug."""
    suspects = [name for name in names if name and names_code(name)]
    return _explaining(activity, suspects) if suspects else contextlib.nullcontext()


@contextlib.contextmanager
def _explaining(activity: str, suspects: list[str]) -> Iterator[None]:
    token = in_users_code.set(True)
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            (name, f", at line {frame.lineno}")
            for frame in frames
            for name in suspects
            if frame.filename == name.rpartition(":")[0]
        ]
        name, line = lines[-1] if lines else (" or ".join(suspects), "")
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        folder = Path(name.rpartition(":")[0]).parent
        calls = user_code.list_calls(
            [f for f in frames if lines and _is_beside(f.filename, folder)]
        )
        raise UserError(f"{name} failed {activity}{line}. {cause}{calls}") from error
    finally:
        in_users_code.reset(token)


def _is_beside(file: str, folder: Path) -> bool:
    return file.endswith(".py") and Path(file).parent == folder
