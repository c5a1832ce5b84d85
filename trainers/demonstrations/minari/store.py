"""Finding a dataset in Minari's local store."""

import os
import re
from pathlib import Path

_ID = re.compile(r"([\w-]+/)*[\w-]+-v\d+")


def folder() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def resolve(name: str) -> str:
    """Where the store keeps the dataset with this id, unless `name` is no id, or is a path too."""
    return str(folder() / name) if is_id(name) and not os.path.lexists(name) else name


def id_of(path: Path) -> str | None:
    """The id that a path in the store stands for."""
    store = folder().absolute()
    name = path.relative_to(store).as_posix() if path.is_relative_to(store) else ""
    return name if is_id(name) else None
