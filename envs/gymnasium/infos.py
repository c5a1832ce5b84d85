"""Averaging the numbers in the `info` dictionaries between two reports."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

MAX_KEYS = 100
Sums = dict[str, list[float]]  # a total and a count, by key
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def add(sums: Sums, info: Mapping[Any, Any], prefix: str = "info") -> None:
    for key, value in info.items():
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, _NUMBERS) and -1e38 < value < 1e38:  # which also rejects NaN
            name = f"{prefix}/{key}"
            if name in sums or len(sums) < MAX_KEYS:
                entry = sums.setdefault(name, [0.0, 0])
                entry[0] += float(value)
                entry[1] += 1
        elif isinstance(value, dict) and prefix == "info":
            add(sums, value, f"{prefix}/{key}")


def cost(info: Mapping[Any, Any]) -> float:
    """Read a step's cost as Safety-Gymnasium reports it. Anything but a finite number is 0."""
    value = info.get("cost")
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
