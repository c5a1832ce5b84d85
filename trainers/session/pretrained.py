"""The trained brains that come with troupe."""

import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "save_model" / "pretrained"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.pt"))


def name_for(task: str) -> str:
    """So `Hopper-v5` and `Hopper` both stand for `hopper`."""
    return re.sub(r"-v\d+$", "", task.lower())


def find(name: str) -> Path | None:
    return FOLDER / f"{name_for(name)}.pt" if name_for(name) in names() else None


def holds(path: Path) -> bool:
    return path.resolve().parent == FOLDER.resolve()
