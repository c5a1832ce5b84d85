"""Checkpoint files: tensors and plain data, which load without running any code."""

import hashlib
import io
import platform
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import torch

from ..errors import UserError, unknown
from ..files import whole
from ..layout import Layout
from ..networks.policy import Policy
from .config import listed

VERSION = 2
T = TypeVar("T")


class Damaged(UserError):
    """A file is not as it was written."""


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    behaviors: dict[str, dict[str, Any]]  # each has a "layout" and a learner's "state"
    run: dict[str, Any]  # the loop's own state
    # Experience and open episodes, or the name of the file beside this one that has them.
    underway: dict[str, Any] | str | None = None
    written_here: bool = False  # whether it was read from the machine and folder that wrote it

    def write(self, *paths: Path) -> None:
        data = {name: getattr(self, name) for name in ("config", "behaviors", "run", "underway")}
        for path in paths:
            write_data(path, {"origin": _place(path), **data})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        data = read_data(path)
        try:
            if data["version"] == 1:
                data |= {"underway": None, "run": {**data["run"], "hardware": None}}
            parts = dict(data["config"]), data["behaviors"], data["run"], data["underway"]
            checkpoint = cls(*parts, written_here=data["origin"] == _place(path))
            checkpoint.policies()  # a file that cannot give these is not whole
        except Exception:
            raise _damaged(path) from None
        return checkpoint

    def settings(self, behavior: str) -> dict[str, Any]:
        """Those that one of its behaviors was trained with."""
        return {**self.config, **(listed(self.config.get("behaviors", {}), behavior) or {})}

    def policies(self) -> dict[str, Policy]:
        policies = {}
        for name, saved in self.behaviors.items():
            layout = Layout.from_data(saved["layout"])
            policies[name] = Policy(layout, self.settings(name)["hidden"], 0, torch.Generator())
            policies[name].load_state_dict(saved["state"]["algorithm"]["policy"])
        return policies


def for_behavior(brains: Mapping[str, T], behavior: str) -> T:
    """The brain of that name. A lone brain serves under any name, as sources name them freely."""
    if behavior in brains:
        return brains[behavior]
    if len(brains) == 1:
        return next(iter(brains.values()))
    raise unknown("behavior", behavior, brains, f"There are brains for {', '.join(brains)}.")


def require_fit(brain: Layout, behavior: str, layout: Layout) -> None:
    if differences := brain.differences(layout):
        raise UserError(
            f"The brain does not fit '{behavior}': {'; '.join(differences)}. "
            "Choose an environment with the same sizes, or train a new brain."
        )


def require_same(setting: str, value: object, stored: Mapping[str, Any]) -> None:
    value = list(value) if isinstance(value, tuple) else value
    if value != stored[setting]:
        fix = "" if setting == "hidden" else ", or train a new run from it with --load"
        raise UserError(
            f"The checkpoint has {setting} {stored[setting]}, not {value}. "
            f"Leave {setting} unset{fix}."
        )


def write_data(path: Path, data: Mapping[str, Any]) -> None:
    with whole(path) as file:
        try:
            torch.save({"version": VERSION, **data}, file)
        except RuntimeError as error:  # torch, in closing, hides the file's own error
            raise error.__context__ or error from None


def read_data(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            _require_checksums(file)
            file.seek(0)
            data: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        if (version := data["version"]) in range(1, VERSION + 1):
            return data
    except PermissionError:
        raise UserError(f"Cannot read {path}: permission denied.") from None
    except Exception:  # torch raises all sorts on a file that is not its own
        raise _damaged(path) from None
    raise UserError(
        f"{path} has format {version}, and this troupe reads up to {VERSION}. Upgrade troupe."
    )


def _require_checksums(file: BinaryIO) -> None:
    """torch writes them and never reads them. Nor does it compress, so nothing may inflate."""
    size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if sum(it.file_size for it in archive.infolist()) > size or archive.testzip():
            raise zipfile.BadZipFile


def _damaged(path: Path) -> Damaged:
    return Damaged(f"{path} is damaged, or is not a troupe checkpoint.")


def _place(path: Path) -> str:
    """A fingerprint, so that a shared file does not tell where it came from."""
    return hashlib.sha256(ascii((platform.node(), str(path.resolve().parent))).encode()).hexdigest()
