"""The columns of a pickled record, identified by their keys or by their positions."""

import itertools
import operator
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .episodes import FORMATS_PAGE, InvalidFile, as_flags, no_actions, require_size

_ALIASES = {
    "observations": r"obs|observations?|states?",
    "actions": r"acts?|actions?",
    "next_observations": r"next_?(obs|observations?|states?)",
    "action_masks": r"action_?masks?",
    "terminated": r"(is_)?(terminals?|terminateds?|terminations?|terms?)",
    "truncated": r"(is_)?(truncateds?|truncations?|truncs?|time_?outs?)",
    "done": r"(is_)?dones?",
    "first": r"episode_starts",
}
_FLAGS = ("terminated", "truncated", "done", "first")
_LENGTHS, _EPISODE_IDS = r"(.*_)?lengths?", r"(ep(isode)?|traj(ectory)?)_ids?"
_COPY_IDS = r"(env|agent|worker)_ids?"
# Keys that no algorithm learns from, though some of them mark where episodes end.
_UNUSED = (
    r"(.*_)?(rew(ard)?|return|score|success|info|log_?prob|value|seed|length|id|env)s?([_/].*)?"
)
_REWARDS = r"rew(ard)?s?"
_BY_POSITION = {2: (), 3: (), 4: ("done",), 5: ("terminated", "truncated")}  # after the rewards
_MAX_DEPTH, _MAX_KEY_LENGTH = 6, 60
_ITEM_BYTES = 40  # numpy's temporary memory for each item of a list that it converts


class ArrayBuilder:
    """Builds arrays within a size limit, since a small pickle can refer to one list many times."""

    def __init__(self) -> None:
        self._bytes = 0
        self._sizes: dict[tuple[int, int], int] = {}  # by a list's identity and depth

    def count(self, size: int) -> None:
        self._bytes += size
        require_size(self._bytes)

    def make(self, column: Any, name: str) -> np.ndarray:
        self.count(self._size(column, name, 0))
        try:
            values = np.asarray(column)
        except ValueError:
            raise InvalidFile(f"has {name} of uneven shapes") from None
        if values.dtype.kind not in "biuf":
            raise InvalidFile(f"has {name} that are not plain numbers")
        return values

    def _size(self, item: Any, name: str, depth: int) -> int:
        if depth > _MAX_DEPTH:
            raise InvalidFile(f"has lists that are nested over {_MAX_DEPTH} deep")
        if isinstance(item, list):
            if (key := (id(item), depth)) not in self._sizes:
                sizes = (self._size(child, name, depth + 1) for child in item)
                self._sizes[key] = sum(sizes) + _ITEM_BYTES * len(item)
            return self._sizes[key]
        if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
            return max(item.nbytes, len(item) if item.ndim else 0)
        if isinstance(item, int | float):
            return 0
        raise InvalidFile(f"has {name} that are not plain numbers")


def is_record(data: Any) -> bool:
    """Whether `data` has the form of an episode, or of several concatenated ones."""
    if isinstance(data, list) and len(data) in _BY_POSITION:
        columns = data[:1] if data[1] is None else data[:2]
        return all(isinstance(column, list | np.ndarray) for column in columns)
    return isinstance(data, dict) and any(map(name_of, data))


def columns_of(record: Any, arrays: ArrayBuilder) -> dict[str, np.ndarray]:
    """Each column has its name in `_ALIASES`, and a row per step, or one more observation."""
    named = _by_name(record) if isinstance(record, dict) else _by_position(record, arrays)
    columns = {name: arrays.make(column, name) for name, column in named.items()}
    for name in ("observations", "actions"):
        if name not in columns or not columns[name].ndim:
            raise InvalidFile(f"has no list of {name}")
    count, observations = len(columns["actions"]), columns["observations"]
    unit = "actions" if columns["actions"].shape[1:] != (0,) else "steps"
    for name, values in columns.items():
        if name in _FLAGS:
            flags = as_flags(values, name)
            if not flags.ndim:  # a single flag belongs to the last step
                flags = (np.arange(count) == count - 1) & flags
            columns[name] = values = flags.ravel()
        rows = len(np.atleast_1d(values))
        if rows != count and not (values is observations and rows == count + 1):
            label = f"{name} flags" if name in _FLAGS else name
            raise InvalidFile(f"has {rows} {label} for {count} {unit}")
    if columns.get("next_observations", observations).shape[1:] != observations.shape[1:]:
        raise InvalidFile("has next_observations that are not shaped as its observations are")
    return {name: np.atleast_1d(values) for name, values in columns.items()}


def name_of(key: Any) -> str | None:
    text = str(key)[:_MAX_KEY_LENGTH].lower()
    return next((name for name, aliases in _ALIASES.items() if re.fullmatch(aliases, text)), None)


def _by_name(record: dict[Any, Any]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for key in record:
        name, text = name_of(key), str(key)[:_MAX_KEY_LENGTH]
        if name in keys:
            raise InvalidFile(f"has both {keys[name]!r} and {key!r} for its {name}")
        if name:
            keys[name] = key
        elif not re.fullmatch(_UNUSED, text.lower()):
            raise InvalidFile(f"has a key {text!r}, which {FORMATS_PAGE} does not list,")
    named = {name: record[key] for name, key in keys.items()}
    if named.get("actions") is None:
        named["actions"] = no_actions(_steps(record, _length(named.get("observations"))))
    implied: dict[str, Any] = {}
    for name, flags in _implied_flags(record, _length(named["actions"])):
        implied[name] = np.logical_or(implied.get(name, False), flags)
    return implied | named


def _steps(record: dict[Any, Any], observations: int) -> int:
    """Without actions, the last observation is final, unless a column has a step for that too."""
    counts, lengths = set[int](), {}
    for key, column in record.items():
        text = str(key)[:_MAX_KEY_LENGTH].lower()
        if re.fullmatch(_LENGTHS, text) and len(items := _items(column)) > 1:
            if all(isinstance(item, int) for item in items) and len(items) < observations - 1:
                lengths[key] = sum(items)
        elif re.fullmatch(f"{_REWARDS}|infos?|{_EPISODE_IDS}|{_COPY_IDS}", text) or (
            name_of(key) not in (None, "observations", "action_masks")
        ):
            counts.add(_length(column))
    steps = observations if observations in {*counts, *lengths.values()} else observations - 1
    for key, total in lengths.items():
        if total != steps:  # its episodes would be read as one
            raise InvalidFile(f"has {observations} observations, but {key!r} adds up to {total},")
    return max(steps, 0)


def _length(column: Any) -> int:
    is_list = isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim)
    return len(column) if is_list else 0


def _implied_flags(record: dict[Any, Any], count: int) -> Iterator[tuple[str, list[bool]]]:
    """The episode boundaries that infos, lengths and ids imply."""
    for key, column in record.items():
        text = str(key)[:_MAX_KEY_LENGTH].lower()
        items = [] if name_of(key) else _items(column)
        if len(items) == count and text in ("info", "infos"):
            infos = [info if isinstance(info, dict) else {} for info in items]
            if any(flags := [info.get("TimeLimit.truncated") is True for info in infos]):
                yield "truncated", flags
        if len(items) < 2 or not all(isinstance(item, int | float | str) for item in items):
            continue
        if re.fullmatch(_LENGTHS, text) and all(isinstance(item, int) for item in items):
            if sum(items) == count:
                starts = {0, *itertools.accumulate(items)}
                yield "first", [row in starts for row in range(count)]
        elif len(items) == count and re.fullmatch(f"{_EPISODE_IDS}|{_COPY_IDS}", text):
            firsts = [True, *itertools.starmap(operator.ne, itertools.pairwise(items))]
            if sum(firsts) > len({*items}):
                raise InvalidFile(f"has the steps of episodes interleaved, going by {key!r},")
            if any(firsts[1:]):
                yield "first", firsts


def _items(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return list(column.tolist())
    return column if isinstance(column, list) else []


def _by_position(record: list[Any], arrays: ArrayBuilder) -> dict[str, Any]:
    observations, actions, *rest = record
    if rest and _is_boolean(rest[0]):
        raise InvalidFile("has flags as the third item, where rewards should come before them,")
    if rest[1:] and arrays.make(rest[0], "rewards").squeeze().ndim > 1:
        raise InvalidFile("has something other than rewards as the third item")
    flags = dict(zip(_BY_POSITION[len(record)], rest[1:], strict=True))
    if actions is None:
        actions = no_actions(_steps({"rewards": rest and rest[0], **flags}, _length(observations)))
    return {"observations": observations, "actions": actions, **flags}


def _is_boolean(column: Any) -> bool:
    first = column[0] if isinstance(column, list) and column else column
    return isinstance(first, bool) or (isinstance(first, np.ndarray) and first.dtype == bool)
