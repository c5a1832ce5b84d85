"""A dataset's folder, as demonstrations."""

import hashlib
import importlib.util
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from ... import files
from ...batches import Episode
from ...contract import UserError
from ..episodes import EPISODE_BYTES, Demonstrations, InvalidFile, as_flags, require_size
from . import metadata
from .columns import Column
from .metadata import Leaf, Metadata

Columns = Callable[[int, Leaf], Column]  # from an episode's number
HDF5_FILE = "main_data.hdf5"
_TERMINATIONS = Leaf(("terminations",))


def read(path: Path) -> Demonstrations:
    """`path` is a dataset's folder, or the `data` folder in that."""
    folder = path / "data" if (path / "data").is_dir() else path
    if not (folder / "metadata.json").is_file():
        raise InvalidFile("is a folder without data/metadata.json, so it is no Minari dataset")
    about = metadata.read(folder / "metadata.json")
    parts, storage = _storage(folder, about.format)
    require_size(max(sum(part.stat().st_size for part in parts), about.episodes * EPISODE_BYTES))
    try:
        with storage as columns:
            _require_unpacked_size(columns, about)
            episodes = [_episode(columns, about, number) for number in range(about.episodes)]
    except (InvalidFile, MemoryError, PermissionError):
        raise
    except Exception:  # h5py, pyarrow and Pillow raise many types
        raise InvalidFile("is cut short or damaged") from None
    return Demonstrations(
        str(path),
        [episode for episode in episodes if len(episode.actions)],
        task=about.task,
        digest=hashlib.sha256("".join(map(files.digest, parts)).encode()).hexdigest(),
        sensors=tuple(leaf.name for leaf in about.observations),
    )


def _storage(folder: Path, kind: str) -> tuple[list[Path], AbstractContextManager[Columns]]:
    """The files that hold the episodes, and what opens them."""
    if kind not in ("hdf5", "arrow", "parquet"):
        raise InvalidFile(f"is stored as {kind[:60]!r}, and troupe reads hdf5, arrow and parquet")
    package = "h5py" if kind == "hdf5" else "pyarrow"
    if not importlib.util.find_spec(package):
        raise UserError(f"A Minari dataset in {kind} needs a package. Run: pip install {package}")
    pattern = HDF5_FILE if kind == "hdf5" else f"*/part-0.{kind}"
    if not (parts := sorted(part for part in folder.glob(pattern) if part.is_file())):
        raise InvalidFile(f"has no {pattern}")
    if kind == "hdf5":
        from . import hdf5

        return parts, hdf5.opened(*parts)
    from . import arrow

    return parts, arrow.opened(folder, kind)


def _require_unpacked_size(columns: Columns, about: Metadata) -> None:
    size, leaves = 0, [*about.observations, *about.actions, _TERMINATIONS]
    for number in range(about.episodes):
        size += EPISODE_BYTES + sum(columns(number, leaf).size for leaf in leaves)
    require_size(size)


def _episode(columns: Columns, about: Metadata, number: int) -> Episode:
    flags = as_flags(columns(number, _TERMINATIONS).read(), "terminations").ravel()
    observations, actions = (
        [columns(number, leaf).read() for leaf in leaves]
        for leaves in (about.observations, about.actions)
    )
    for name, parts, rows in ("observations", observations, 1), ("actions", actions, 0):
        if wrong := {*map(len, parts)} - {len(flags) + rows}:
            raise InvalidFile(f"has {min(wrong)} {name} for {len(flags)} steps in episode {number}")
    row = np.hstack([part.reshape(len(flags), part[:1].size) for part in actions])
    return Episode(observations, row, bool(flags[-1:].any()), in_space_order=True)
