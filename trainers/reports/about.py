"""about.yaml: the command, the machine and the package versions of each start of a run."""

import contextlib
import datetime
import importlib.metadata
import os
import platform
import shlex
import sys
import textwrap
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ..files import back_up_edits, is_regular_file, write_atomic, writing

VERSION = 1
_PACKAGES = ("torch", "numpy", "gymnasium", "mujoco", "mlagents_envs", "ray", "wandb")


def add_start(
    folder: Path, command: Sequence[str], info: str | None, frames: int, device: str, threads: int
) -> None:
    path = folder / "about.yaml"
    used = [name for name in _PACKAGES if name in sys.modules]
    start = {
        "time": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": shlex.join(command),
        "info": info,
        "frames": frames,
        "device": device,
        "threads": threads,
        "system": platform.platform(),
        "packages": {
            "python": platform.python_version(),
            "troupe": troupe_version(),
            **{name: _version(name) for name in used},
        },
    }
    with writing(path):
        text = _with_start(path.read_bytes(), start) if is_regular_file(path) else None
    if text is None and os.path.lexists(path):
        back_up_edits(path)
    write_atomic(path, (text or _as_yaml({"version": VERSION, "starts": [start]})).encode())


def _with_start(content: bytes, start: dict[str, Any]) -> str | None:
    """Insert the entry into the text itself, so that a user's comments and keys are kept."""
    with contextlib.suppress(yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError):
        text = content.decode("utf-8-sig").rstrip("\n") + "\n"
        root = yaml.compose(text, yaml.SafeLoader) or yaml.MappingNode("", [])
        starts = {key.value: value for key, value in root.value}["starts"]
        end = starts.end_mark.index - starts.end_mark.column
        entry = textwrap.indent(_as_yaml([start]), " " * starts.start_mark.column)
        if yaml.safe_load(text := text[:end] + entry + text[end:])["starts"][-1] == start:
            return text
    return None


def _as_yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=10**6)


def troupe_version() -> str:
    checkout = Path(__file__).parents[2] / "pyproject.toml"
    if checkout.exists():
        return str(tomllib.loads(checkout.read_text("utf-8"))["project"]["version"])
    return _version("troupe")


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # it is not installed
        return "unknown"
