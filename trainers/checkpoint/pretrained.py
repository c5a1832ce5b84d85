"""The pretrained policies that come with troupe."""

from pathlib import Path

FOLDER = Path(__file__).parents[2] / "save_model" / "pretrained"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.pt"))


def find(name: str) -> Path | None:
    return FOLDER / f"{name.lower()}.pt" if name.lower() in names() else None
