"""Averaging the numbers in the `info` dictionaries between two reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..batch import Array

MAX_KEYS = 100
SUCCESS = "is_success"
_SUCCESS_NAME = f"info/{SUCCESS}"
Sums = dict[str, list[float]]  # a total and a count, by key
_FLOATS = frozenset([float, np.float32, np.float64])
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def add(sums: Sums, info: Mapping[Any, Any], prefix: str = "info") -> None:
    """Add a step's numbers, except `is_success`, which counts only at an episode's end."""
    for key, value in info.items():
        if type(value) not in _FLOATS:
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if isinstance(value, dict) and prefix == "info":
                add(sums, value, f"{prefix}/{key}")
            if not (isinstance(value, _NUMBERS) and -1e38 < value < 1e38):
                continue
        number, name = float(value), f"{prefix}/{key}"
        if -1e38 < number < 1e38 and name != _SUCCESS_NAME:  # which also rejects NaN
            if entry := sums.get(name):
                entry[0] += number
                entry[1] += 1
            elif len(sums) < MAX_KEYS:
                sums[name] = [number, 1]


def add_all(sums: Sums, name: str, values: Array) -> None:
    """As `add`, for many copies' values of one key."""
    values = values.astype(np.float64)
    values = values[np.abs(values) < 1e38]
    if len(values) and (name in sums or len(sums) < MAX_KEYS) and name != _SUCCESS_NAME:
        total, count = sums.get(name, (0.0, 0))
        sums[name] = [total + float(values.sum()), count + len(values)]


def add_success(sums: Sums, info: object) -> bool | None:
    """Add and return the `is_success` of an episode's last `info`, or None if it has none."""
    value = info.get(SUCCESS) if isinstance(info, dict) else None
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, _NUMBERS):
        return None
    success = bool(abs(float(value)) > 0)  # which NaN is not
    total, count = sums.get(_SUCCESS_NAME, (0.0, 0))
    sums[_SUCCESS_NAME] = [total + success, count + 1]
    return success


def success_column(endings: Sequence[bool | None], rows: int) -> Array | None:
    """Build `Step.successes` from each ending's result of `add_success`."""
    if all(success is None for success in endings):
        return None
    return np.array([*endings, *[False] * (rows - len(endings))], bool)


def cost(info: Mapping[Any, Any]) -> float:
    """Read a step's cost as Safety-Gymnasium reports it. Anything but a finite number is 0."""
    if (value := info.get("cost")) is None:
        return 0.0
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return float(value) if isinstance(value, _NUMBERS) and -1e30 < value < 1e30 else 0.0


def means(copies: Iterable[Sums]) -> dict[str, float]:
    merged: Sums = {}
    for sums in copies:
        for name, (total, count) in sums.items():
            if count:
                old_total, old_count = merged.get(name, (0, 0))
                merged[name] = [old_total + total, old_count + count]
    return {name: total / count for name, (total, count) in merged.items()}
