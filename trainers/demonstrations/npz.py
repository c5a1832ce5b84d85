"""troupe's own format, which docs/reference/formats.md lays out, and pillbox's `demos.npz`."""

import dataclasses
import itertools
import json
import math
import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ..contract import Spec
from ..errors import is_read_failure
from ..files import whole
from . import lists, pickles
from .episodes import Demonstrations, Episode, Flaw, as_flags, require_size

VERSION = 2  # which adds to 1 the version of Unity's package, in the layout
_MOST_WIDTH = 2**20  # of what takes no room in the file, such as a one-hot category
_MOST_STORED_WIDTH = 2**24
_OURS = r"version|about|lengths|terminated|actions|rewards|masks|observations_\d+"
_END = b"PK\x05\x06"  # begins an archive's last 22 bytes, before any comment


def write(path: Path, shown: Demonstrations) -> None:
    assert shown.spec
    if not shown.episodes:
        raise Flaw("has no episode with a decision")
    observations, actions, terminated, masks, rewards, *_ = zip(*shown.episodes, strict=True)
    about = {"behavior": shown.behavior, "task": shown.task}
    arrays: dict[str, Any] = {
        "version": VERSION,
        "about": json.dumps({**about, "layout": dataclasses.asdict(shown.spec)}),
        "lengths": [len(it) for it in actions],
        "terminated": terminated,
        "actions": np.concatenate(actions),
        "rewards": np.concatenate(rewards),
    }
    for number, sensor in enumerate(zip(*observations, strict=True)):
        arrays[f"observations_{number}"] = np.concatenate(sensor)
    if shown.spec.branches:
        arrays["masks"] = np.concatenate(masks)
    arrays = {name: np.asarray(it) for name, it in arrays.items()}
    # Headers, and packing what does not shrink, must not take it past what `read` accepts.
    require_size(sum(1.001 * it.nbytes + 1000 for it in arrays.values()))
    _parsed(str(path), arrays).fitted(shown.behavior or "agent", shown.spec)
    with whole(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read(path: Path) -> Demonstrations:
    try:
        with zipfile.ZipFile(path) as archive:
            require_size(sum(it.file_size for it in archive.infolist()))
            _require_one_archive(path, archive)
            entries = {
                it.filename.removesuffix(".npy"): _entry(archive.open(it), it.file_size)
                for it in archive.infolist()
                if it.filename.endswith(".npy")
            }
    except Exception as error:  # zipfile, zlib and numpy raise all sorts
        if isinstance(error, Flaw | MemoryError) or is_read_failure(error):
            raise
        raise Flaw("is cut short or damaged") from None
    return _parsed(str(path), entries)


def _require_one_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """zipfile passes over what comes before and after the last whole one, and over namesakes."""
    with path.open("rb") as file:
        file.seek(-22 - len(archive.comment), os.SEEK_END)
        if file.read(len(_END)) != _END:
            raise EOFError
    names = archive.namelist()
    if len({*names}) < len(names) or min(
        (it.header_offset for it in archive.infolist()), default=0
    ):
        raise Flaw("was saved to more than once, and each part needs a file of its own")


def _parsed(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    if "version" not in entries and "num_trajs" not in entries:
        raise Flaw("has no entry 'version', so it is not a file of demonstrations")
    try:
        return (_ours if "version" in entries else _pillbox)(source, entries)
    except KeyError as error:
        raise Flaw(f"has no entry {error}") from None
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError):
        raise Flaw("has an entry that is not as docs/reference/formats.md describes it") from None


def _entry(file: IO[bytes], size: int) -> Any:
    with file:
        is_short = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(
            file
        )
        if dtype.hasobject:
            return pickles.loads(file.read())
        if math.prod(shape) * dtype.itemsize > size:
            raise EOFError
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _pillbox(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    records = {str(it): entries[str(it)] for it in range(int(entries["num_trajs"]))}
    _require_known(entries.keys() - records.keys(), "env|num_trajs|mean_reward|std_reward")
    episodes = lists.episodes_of([*records.values()])
    task = {"env": str(entries["env"][()])} if "env" in entries else {}
    return Demonstrations(source, episodes, task=task)


def _ours(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    if (version := int(entries["version"])) not in range(1, VERSION + 1):
        raise Flaw(f"has format {version}, and this troupe reads up to {VERSION}")
    _require_known(entries, _OURS)
    lengths, terminated = entries["lengths"], as_flags(entries["terminated"], "terminated")
    if len(lengths) and (lengths.dtype.kind not in "iu" or lengths.ndim != 1 or lengths.min() < 1):
        raise Flaw("has lengths that are not whole numbers from 1")
    if terminated.shape != lengths.shape:
        raise Flaw(f"has {len(lengths)} lengths, and {terminated.size} flags in 'terminated'")

    def cut(name: str, extra: int) -> list[np.ndarray]:
        edges = [*itertools.accumulate((it + extra for it in lengths.tolist()), initial=0)]
        if entries[name].dtype.kind not in "biuf":
            raise Flaw(f"has something other than numbers in '{name}'")
        if len(entries[name]) != edges[-1]:
            raise Flaw(f"has {len(entries[name])} rows in '{name}', and needs {edges[-1]}")
        return [entries[name][start:end] for start, end in itertools.pairwise(edges)]

    count = max(sum(name.startswith("observations_") for name in entries), 1)
    sensors = zip(*(cut(f"observations_{number}", 1) for number in range(count)), strict=True)
    optional: list[Any] = [
        cut(name, extra) if name in entries else itertools.repeat(None)
        for name, extra in (("masks", 1), ("rewards", 0))
    ]
    episodes = [
        *map(Episode, map(list, sensors), cut("actions", 0), map(bool, terminated), *optional)
    ]
    about = json.loads(entries["about"].item()) if "about" in entries else {}
    spec = _spec(about["layout"], entries) if "layout" in about else None
    behavior = str(about["behavior"]) if about.get("behavior") else None
    return Demonstrations(source, episodes, spec, behavior, dict(about.get("task", {})))


def _require_known(names: Iterable[str], pattern: str) -> None:
    if unknown := [name for name in names if not re.fullmatch(pattern, name)]:
        raise Flaw(f"has an entry {min(unknown)[:60]!r}, which its format has no place for")


def _spec(data: Any, entries: Mapping[str, Any]) -> Spec:
    """With no environment running, networks are built from it, so it must make sense."""
    spec = Spec.from_data(_with_tuples(data))
    sensors = spec.observations.values()
    sizes = [*spec.branches, *(size for it in sensors for size in it.shape), spec.width]
    stored = sum(
        np.size(it[:1]) for name, it in entries.items() if name.startswith(("obs", "masks"))
    )
    most = min(_MOST_WIDTH + stored, _MOST_STORED_WIDTH)
    if not (
        all(type(it) is int and 0 <= it <= most for it in sizes)
        and all(it.dtype in ("float32", "uint8", "int64") for it in sensors)
        and all(low <= high for low, high in zip(spec.low, spec.high, strict=True))
        and 0 <= spec.switches <= len(spec.branches)
    ):
        raise ValueError
    return spec


def _with_tuples(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _with_tuples(it) for name, it in data.items()}
    return tuple(map(_with_tuples, data)) if isinstance(data, list) else data
