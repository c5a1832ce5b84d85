"""troupe's own format, which docs/reference/formats.md lays out, and pillbox's `demos.npz`."""

import dataclasses
import itertools
import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ..files import whole
from ..layout import Layout
from . import lists, pickles
from .episodes import Demonstrations, Episode, Flaw, require_size

VERSION = 1
_MOST_WIDTH = 2**20


def write(path: Path, shown: Demonstrations) -> None:
    assert shown.layout
    observations, actions, terminated, masks, rewards = zip(*shown.episodes, strict=True)
    about = {"behavior": shown.behavior, "task": shown.task}
    arrays: dict[str, Any] = {
        "version": VERSION,
        "about": json.dumps({**about, "layout": dataclasses.asdict(shown.layout)}),
        "lengths": [len(it) for it in actions],
        "terminated": terminated,
        "actions": np.concatenate(actions),
        "rewards": np.concatenate(rewards),
    }
    for number, sensor in enumerate(zip(*observations, strict=True)):
        arrays[f"observations_{number}"] = np.concatenate(sensor)
    if shown.layout.branches:
        arrays["masks"] = np.concatenate(masks)
    require_size(sum(np.asarray(it).nbytes for it in arrays.values()))
    with whole(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read(path: Path) -> Demonstrations:
    try:
        with zipfile.ZipFile(path) as archive:
            require_size(sum(it.file_size for it in archive.infolist()))
            entries = {
                it.filename.removesuffix(".npy"): _entry(archive.open(it), it.file_size)
                for it in archive.infolist()
                if it.filename.endswith(".npy")
            }
    except (Flaw, PermissionError):
        raise
    except Exception:  # zipfile, zlib and numpy raise all sorts
        raise Flaw("is cut short or damaged") from None
    if "version" not in entries and "num_trajs" not in entries:
        raise Flaw("has no entry 'version', so it is not a file of demonstrations")
    try:
        return (_ours if "version" in entries else _pillbox)(str(path), entries)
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
    episodes = lists.episodes_of([entries[str(it)] for it in range(int(entries["num_trajs"]))])
    task = {"env": str(entries["env"][()])} if "env" in entries else {}
    return Demonstrations(source, episodes, task=task)


def _ours(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    if (version := int(entries["version"])) != VERSION:
        raise Flaw(f"has format {version}, and this troupe reads up to {VERSION}")
    lengths, terminated = entries["lengths"], entries["terminated"]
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
    layout = _layout(about["layout"]) if "layout" in about else None
    behavior = str(about["behavior"]) if about.get("behavior") else None
    return Demonstrations(source, episodes, layout, behavior, dict(about.get("task", {})))


def _layout(data: Any) -> Layout:
    """With no environment running, networks are built from it, so it must make sense."""
    layout = Layout.from_data(_with_tuples(data))
    sensors = layout.observations.values()
    sizes = [*layout.branches, *(size for it in sensors for size in it.shape), layout.width]
    if not (
        all(type(it) is int and 0 <= it <= _MOST_WIDTH for it in sizes)
        and all(it.dtype in ("float32", "uint8", "int64") for it in sensors)
        and all(low <= high for low, high in zip(layout.low, layout.high, strict=True))
        and 0 <= layout.switches <= len(layout.branches)
    ):
        raise ValueError
    return layout


def _with_tuples(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _with_tuples(it) for name, it in data.items()}
    return tuple(map(_with_tuples, data)) if isinstance(data, list) else data
