"""about.yaml: how, where and with which packages a run was started, each time."""

import datetime
import importlib.metadata
import platform
import shlex
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

import yaml

from ..files import write_whole, writing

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
        before = path.read_bytes() if path.exists() else b"version: %d\nstarts:" % VERSION
    entry = yaml.safe_dump([start], sort_keys=False, allow_unicode=True, width=10**6)
    write_whole(path, before.rstrip() + b"\n" + entry.encode())


def troupe_version() -> str:
    checkout = Path(__file__).parents[2] / "pyproject.toml"
    if checkout.exists():
        return str(tomllib.loads(checkout.read_text("utf-8"))["project"]["version"])
    return _version("troupe")


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # it runs from a folder
        return "unknown"
