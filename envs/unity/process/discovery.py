"""Finding the Unity build that a name or a path refers to."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import UserError
from ...runtime import system
from ...typos import intended

FOLDER = "unity_builds"
# Where a folder holds a game for several systems, the one that runs here comes first.
SUFFIXES = tuple(dict.fromkeys([system.build_suffix(), ".x86_64", ".exe", ".app"]))

_PYTHON_OBJECT = re.compile(r"..+:[A-Za-z_][\w.-]*")  # file.py:Class, module:function
_PATH_START = re.compile(rf"([A-Za-z]:|\.\.?|~|{FOLDER})?[/\\]")


def find_build(name: str) -> Path | None:
    """Return the absolute path of the build called `name`, or None if it names no build.

    A name that can only be the path of a build, but leads to none, is a UserError.
    """
    if not name or _PYTHON_OBJECT.fullmatch(name):
        return None
    for candidate in _candidates(name):
        if _is_build(candidate):
            return candidate.absolute()
    path = Path(name)
    if path.suffix == ".py":  # it could also be a user's Python environment
        if path.parts[0] != FOLDER or path.exists():
            return None
    elif path.suffix not in SUFFIXES and not _PATH_START.match(name):
        return None
    raise UserError(f"There is no Unity build at {name}. {_advice(path)}")


def build_names() -> list[str]:
    """List the builds under `unity_builds/`, by the short names that `find_build` takes."""
    entries = [entry for folder in _folders() for entry in folder.glob("*")]
    return sorted({entry.stem for entry in entries if any(map(_is_build, _variants(entry)))})


def _folders() -> list[Path]:
    return [Path.cwd() / FOLDER, Path(__file__).resolve().parents[3] / FOLDER]


def _candidates(name: str) -> Iterator[Path]:
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    # A bare word leaves out its suffix only under unity_builds/, so that a file that happens to
    # lie in the working directory does not take over the name of another environment.
    yield from [path] if path.name == name else _variants(path)
    short = path.relative_to(FOLDER) if path.is_relative_to(FOLDER) else path
    for folder in _folders():
        yield from _variants(folder / short)


def _variants(path: Path) -> Iterator[Path]:
    """`Roller` may be that file, `Roller.x86_64`, `Roller/Roller.x86_64`, and so on."""
    for suffix in ("", *SUFFIXES, ".py"):
        yield path.parent / (path.name + suffix)
        yield path.parent / path.stem / (path.name + suffix)


def _is_build(path: Path) -> bool:
    try:
        if path.suffix == ".py":
            return b"--mlagents-port" in path.read_bytes()
        if path.suffix == ".app":
            return path.is_dir()
        if path.suffix in SUFFIXES:
            return path.is_file()
        # Archives and Windows disks set the run bit on all the files beside a game.
        return path.suffix not in (".so", ".md", ".txt") and system.is_program(path)
    except OSError:
        return False


def _builds_in(folder: Path) -> list[Path]:
    try:
        return [entry for suffix in SUFFIXES for entry in folder.glob(f"*{suffix}")]
    except OSError:  # such as a name that is too long
        return []


def _advice(path: Path) -> str:
    beside, inside = _builds_in(path.parent), [*map(str, _builds_in(path))]
    known = {name: name for name in build_names()} | {entry.stem: str(entry) for entry in beside}
    meant = intended(path.stem, known)
    if choices := inside or ([known[meant]] if meant else []):
        return f"Did you mean {choices[0]}?"
    names = ", ".join(build_names())
    return f"Give the path of its executable, or a name under {FOLDER}/: {names}."
