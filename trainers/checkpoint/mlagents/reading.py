"""Reading the files of `mlagents-learn` into a `Checkpoint`, without running any code of theirs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...config.run_settings import UnitySettings
from ...contract import UserError
from .. import state, storage
from ..format import Checkpoint
from . import folders, status
from .conversion import CRITICS, ORIGIN, convert


def is_theirs(path: Path) -> bool:
    """Whether it is a checkpoint of `mlagents-learn`, a behavior's folder, or a run's."""
    if not path.is_file():
        return bool(folders.checkpoints(path))
    try:
        return _has_actor(storage.read(path))
    except storage.CorruptCheckpoint:
        return False


def read(path: Path, continues: bool = False) -> Checkpoint:
    """Every behavior that `path` has. With `continues`, a run from it goes on where it was."""
    start = read_each(folders.checkpoints(path) or {folders.behavior_of(path): path}, continues)
    return replace(start, run=start.run | status.read(path) | {"continues": continues})


def read_each(files: Mapping[str, Path], continues: bool = False) -> Checkpoint:
    """As `read`, from a file for each behavior."""
    sections, behaviors = {}, {}
    for behavior, path in files.items():
        sections[behavior], behaviors[behavior] = _converted(path)
        behaviors[behavior][ORIGIN] |= {"file": str(path), "continues": continues}
    config = {"env": "unity", "time_scale": UnitySettings.time_scale, "algorithm": "ppo"}
    return Checkpoint(config | {"behaviors": sections}, behaviors, {"lessons": None})


def _has_actor(modules: object) -> bool:
    return isinstance(modules, dict) and {"Policy", "global_step"} <= modules.keys()


def _converted(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with storage.reading(path):
            modules = storage.read(path)
            networks = [modules["Policy"], *(modules.get(name, {}) for name in CRITICS)]
            tensors = (tensor for network in networks for tensor in network.values())
            if any(each.nbytes > each.untyped_storage().nbytes() for each in tensors):
                raise ValueError  # it claims more numbers than the file holds
            settings, entry = convert(modules)
    except storage.CorruptCheckpoint:
        raise UserError(
            f"{path} is damaged, or is not a PPO, SAC or POCA checkpoint of mlagents-learn 1.x. "
            "Give another, such as a numbered one beside it."
        ) from None
    if state.not_finite(entry["state"]):
        raise UserError(f"{path} has weights that are NaN or infinite. Give an earlier checkpoint.")
    return settings, entry
