"""Checkpoint files: tensors and plain data, which load without running any code."""

import hashlib
import io
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from ..errors import UserError, unknown
from ..layout import Layout
from ..networks.policy import Policy
from .config import listed
from .folder import write_whole

VERSION = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    behaviors: dict[str, dict[str, Any]]  # each has a "layout" and a learner's "state"
    run: dict[str, Any]  # the loop's own state
    written_here: bool = False  # whether it was read from the machine and folder that wrote it

    def write(self, *paths: Path) -> None:
        data = {"config": self.config, "behaviors": self.behaviors, "run": self.run}
        content = io.BytesIO()
        torch.save({"version": VERSION, "origin": _place(paths[0]), **data}, content)
        for path in paths:
            write_whole(path, content.getvalue())

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            data = torch.load(path, map_location="cpu", weights_only=True)
            if (version := data["version"]) == VERSION:
                here = data["origin"] == _place(path)
                checkpoint = cls(dict(data["config"]), data["behaviors"], data["run"], here)
                checkpoint.policies()  # a file that cannot give these is not whole
                return checkpoint
        except PermissionError:
            raise UserError(f"Cannot read {path}: permission denied.") from None
        except Exception:  # torch raises all sorts on a file that is not its own
            raise UserError(
                f"{path} is damaged, or is not a troupe checkpoint. Give --load another file."
            ) from None
        raise UserError(
            f"{path} has format {version}, and this troupe reads {VERSION}. Upgrade troupe."
        )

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
    if not brain.fits(layout):
        raise UserError(
            f"The brain was made for {brain}, but '{behavior}' has {layout}. "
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


def _place(path: Path) -> str:
    """A fingerprint, so that a shared file does not tell where it came from."""
    return hashlib.sha256(ascii((platform.node(), str(path.resolve().parent))).encode()).hexdigest()
