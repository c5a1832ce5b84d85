"""troupe's own format, which docs/reference/formats.md describes, and others' `.npz` files."""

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

from ..batches import Episode
from ..contract import Spec
from ..errors import is_read_failure
from ..files import atomic_writer
from . import pickles, records
from .columns import name_of
from .episodes import FORMATS_PAGE, Demonstrations, InvalidFile, as_flags, no_actions, require_size
from .migrations import VERSION, upgraded

_MAX_WIDTH = 2**20  # for inputs that take no space in the file, such as a one-hot category
_MAX_STORED_WIDTH = 2**24
_ENTRY_NAMES = r"version|about|lengths|terminated|actions|rewards|masks|observations_\d+"
_END_SIGNATURE = b"PK\x05\x06"  # begins an archive's last 22 bytes, before any comment


def write(path: Path, demos: Demonstrations) -> None:
    assert demos.spec
    if not demos.episodes:
        raise InvalidFile("has no episode with a decision")
    observations, actions, terminated, masks, rewards, *_ = zip(*demos.episodes, strict=True)
    about = {"behavior": demos.behavior, "task": demos.task}
    arrays: dict[str, Any] = {
        "version": VERSION,
        "about": json.dumps({**about, "layout": dataclasses.asdict(demos.spec)}),
        "lengths": [*map(len, actions)],
        "terminated": terminated,
        "actions": np.concatenate(actions),
        "rewards": np.concatenate(rewards),
    }
    for number, sensor in enumerate(zip(*observations, strict=True)):
        arrays[f"observations_{number}"] = np.concatenate(sensor)
    if demos.spec.branches:
        arrays["masks"] = np.concatenate(masks)
    arrays = {name: np.asarray(values) for name, values in arrays.items()}
    # Allow for headers and incompressible data, so that `read` accepts whatever is written.
    require_size(sum(1.001 * values.nbytes + 1000 for values in arrays.values()))
    _parse(str(path), arrays).fitted(demos.behavior or "agent", demos.spec)
    with atomic_writer(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read(path: Path) -> Demonstrations:
    try:
        with zipfile.ZipFile(path) as archive:
            require_size(sum(member.file_size for member in archive.infolist()))
            _require_one_archive(path, archive)
            entries = {
                member.filename.removesuffix(".npy"): _entry(archive.open(member), member.file_size)
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
    except Exception as error:  # zipfile, zlib and numpy raise many types
        if isinstance(error, InvalidFile | MemoryError) or is_read_failure(error):
            raise
        raise InvalidFile("is cut short or damaged") from None
    return upgraded(_parse(str(path), entries))


def _require_one_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """zipfile ignores duplicate names, and any data around the last complete archive."""
    with path.open("rb") as file:
        file.seek(-22 - len(archive.comment), os.SEEK_END)
        if file.read(len(_END_SIGNATURE)) != _END_SIGNATURE:
            raise EOFError
    start = min((member.header_offset for member in archive.infolist()), default=0)
    if start or len({*archive.namelist()}) < len(archive.infolist()):
        raise InvalidFile("was saved to more than once, and each part needs a file of its own")


def _parse(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    if "version" not in entries and "num_trajs" not in entries:
        if keys := [key for key in entries if name_of(key) == "observations"]:
            return _parse_columns(source, entries, entries[keys[0]])
        raise InvalidFile("has no entry 'version', so it is not a file of demonstrations")
    try:
        return (_parse_native if "version" in entries else _parse_pillbox)(source, entries)
    except KeyError as error:
        raise InvalidFile(f"has no entry {error}") from None
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError):
        raise InvalidFile(f"has an entry that is not as {FORMATS_PAGE} describes it") from None


def _entry(file: IO[bytes], size: int) -> Any:
    with file:
        is_short = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            return pickles.loads(file.read())
        if math.prod(shape) * dtype.itemsize > size:
            raise EOFError
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _parse_columns(source: str, entries: Mapping[str, Any], observations: Any) -> Demonstrations:
    """Concatenated episodes, as Stable Baselines' `generate_expert_traj` saves them."""
    if isinstance(observations, np.ndarray) and observations.dtype.kind in "SU":
        raise InvalidFile(
            "has the names of image files as its observations, and troupe opens no file that "
            "another names. Save the images themselves in their place"
        )
    return Demonstrations(source, records.episodes_of(dict(entries)))


def _parse_pillbox(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    pickled = {str(index): entries[str(index)] for index in range(int(entries["num_trajs"]))}
    _require_known(entries.keys() - pickled.keys(), "env|num_trajs|mean_reward|std_reward")
    episodes = records.episodes_of([*pickled.values()])
    task = {"env": str(entries["env"][()])} if "env" in entries else {}
    return Demonstrations(source, episodes, task=task)


def _parse_native(source: str, entries: Mapping[str, Any]) -> Demonstrations:
    if not 1 <= (version := int(entries["version"])) <= VERSION:
        raise InvalidFile(f"has format {version}, and this troupe reads up to {VERSION}")
    _require_known(entries, _ENTRY_NAMES)
    lengths, terminated = entries["lengths"], as_flags(entries["terminated"], "terminated")
    if len(lengths) and (lengths.dtype.kind not in "iu" or lengths.ndim != 1 or lengths.min() < 1):
        raise InvalidFile("has lengths that are not whole numbers from 1")
    if terminated.shape != lengths.shape:
        raise InvalidFile(f"has {len(lengths)} lengths, and {terminated.size} flags in terminated")

    def split(name: str, extra: int) -> list[np.ndarray]:
        edges = [0, *itertools.accumulate(length + extra for length in lengths.tolist())]
        if entries[name].dtype.kind not in "biuf":
            raise InvalidFile(f"has something other than numbers in '{name}'")
        if len(entries[name]) != edges[-1]:
            raise InvalidFile(f"has {len(entries[name])} rows in '{name}', and needs {edges[-1]}")
        return [entries[name][start:end] for start, end in itertools.pairwise(edges)]

    count = max(sum(name.startswith("observations_") for name in entries), 1)
    sensors = zip(*(split(f"observations_{number}", 1) for number in range(count)), strict=True)
    optional: list[Any] = [
        split(name, extra) if name in entries else itertools.repeat(None)
        for name, extra in (("masks", 1), ("rewards", 0))
    ]
    actions = map(no_actions, lengths) if entries.get("actions") is None else split("actions", 0)
    fields = map(list, sensors), actions, map(bool, terminated), *optional
    episodes = [*map(Episode, *fields)]
    about = json.loads(entries["about"].item()) if "about" in entries else {}
    spec = _spec(about["layout"], entries) if "layout" in about else None
    behavior = str(about["behavior"]) if about.get("behavior") else None
    return Demonstrations(source, episodes, spec, behavior, dict(about.get("task", {})))


def _require_known(names: Iterable[str], pattern: str) -> None:
    if unknown := [name for name in names if not re.fullmatch(pattern, name)]:
        raise InvalidFile(f"has an entry {min(unknown)[:60]!r}, which its format has no place for")


def _spec(data: Any, entries: Mapping[str, Any]) -> Spec:
    """Validate the stored spec, since offline training builds its networks from it."""
    spec = Spec.from_data(_with_tuples(data))
    sensors = spec.observations.values()
    images = [sensor for sensor in sensors if sensor.axes]
    sizes = [*spec.branches, *(size for sensor in sensors for size in sensor.shape), spec.width]
    inputs = [values for name, values in entries.items() if name.startswith(("obs", "masks"))]
    stored = sum(np.size(values[:1]) for values in inputs)
    max_size = min(_MAX_WIDTH + stored, _MAX_STORED_WIDTH)
    if not (
        all(type(size) is int and 0 <= size <= max_size for size in sizes)
        and all(sensor.dtype in ("float32", "uint8", "int64") for sensor in sensors)
        and all(sensor.full_scale > 0 and sensor.brightest is None for sensor in sensors)
        and all(math.prod(each.image_shape) == math.prod(each.shape) for each in images)
        and all(low <= high for low, high in zip(spec.low, spec.high, strict=True))
        and 0 <= spec.switches <= len(spec.branches)
    ):
        raise ValueError
    return spec


def _with_tuples(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _with_tuples(value) for name, value in data.items()}
    return tuple(map(_with_tuples, data)) if isinstance(data, list) else data
