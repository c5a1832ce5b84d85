"""The brains that a --load names: one .onnx file, or a folder with one for each behavior."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..checkpoint.format import Checkpoint
from ..checkpoint.store import Store
from ..contract import UserError
from ..policies.policy import Policy


@dataclass(frozen=True)
class Brains(Checkpoint):
    """Stands in for the checkpoint of a run in the Unity editor, of which nothing else is known."""

    files: dict[str, Path] = field(default_factory=dict)  # by behavior

    def policies(self) -> dict[str, Policy]:
        from . import brain, brain_file  # which load onnx

        return {name: brain.OnnxBrain(brain_file.read(path)) for name, path in self.files.items()}


def find_brains(store: Store, name: str) -> Brains | None:
    """None if it names anything else, such as a run, which has brains beside its checkpoints."""
    for path in (store.path / name, Path(name)):
        with contextlib.suppress(OSError):
            if path.is_file() and path.suffix.lower() in (".nn", ".sentis"):
                raise UserError(f"Only Unity reads {path}. Give the .onnx file that it came from.")
            if path.is_file():
                return _brains([path])
            if path.is_dir():
                has_checkpoint = any(path.glob("*.pt")) or any(path.glob("*/*.pt"))
                return None if has_checkpoint else _brains(_in_folder(path))
    if Path(name).suffix.lower() == ".onnx":
        raise UserError(f"There is no file {name}. Check the name and its folder.")
    return None


def refuse_brains(store: Store, name: str) -> None:
    if find_brains(store, name):
        raise UserError(
            f"{name} is a brain, which -i --load can test, but it cannot be trained or exported. "
            "Load its run's checkpoint instead. Or clone it: test it with --record brain.npz, and "
            "then train with -a bc --demos brain.npz."
        )


def _in_folder(folder: Path) -> list[Path]:
    """A run's folder for one behavior has a brain for each kept checkpoint. The latest plays."""
    paths = sorted(folder.glob("[!.]*"))
    numbered = re.compile(rf"{re.escape(folder.resolve().name)}-([0-9]+)\.onnx")
    steps = {int(match[1]): path for path in paths if (match := numbered.fullmatch(path.name))}
    return [steps[max(steps)]] if steps else paths


def _brains(paths: list[Path]) -> Brains | None:
    files = {
        re.sub(r"-team(-?\d+)$", r"?team=\1", path.stem): path  # as a run names them
        for path in paths
        if path.suffix.lower() == ".onnx"
    }
    config = {"env": "unity", "algorithm": "ppo"}
    return Brains(config, {}, {"lessons": None}, files=files) if files else None
