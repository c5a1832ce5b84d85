"""The running means of a task's named values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...batch import Array
from ..task import MujocoTask
from . import checks


class Means:
    """Sums what one method of a task returns. It takes few numpy calls, as it runs every step."""

    def __init__(self, task: MujocoTask, method: str, copies: int) -> None:
        self._task, self._method, self._copies = task, method, copies
        self._totals: dict[str, tuple[float, int]] = {}  # sums and counts
        self._use(())

    def table(self, values: Mapping[str, Any]) -> Array:
        """Return the values as [names, copies]. The next call overwrites it."""
        if (names := tuple(values)) != self._names:
            self._flush()
            self._use(names)
        shape = (self._copies,)
        for row, name, value in zip(self._rows, names, values.values(), strict=True):
            if getattr(value, "shape", None) != shape:
                value = checks.per_copy(self._task, self._method, name, value, self._copies)
            row[...] = value
        return self._table

    def add(self, ids: Array | None = None) -> None:
        """Count the last table, or only its columns `ids`."""
        if ids is None:
            self._sums += self._table
        else:
            self._sums[:, ids] += self._table[:, ids]
        self._count += self._copies if ids is None else len(ids)

    def take(self) -> dict[str, float]:
        """Return the means since the last call."""
        self._flush()
        totals, self._totals = self._totals, {}
        return {name: total / count for name, (total, count) in totals.items()}

    def snapshot(self) -> dict[str, Any]:
        current = {"names": [*self._names], "sums": self._sums.copy(), "count": self._count}
        return {"totals": dict(self._totals), **current}

    def rewind(self, snapshot: Mapping[str, Any]) -> None:
        self._use(tuple(snapshot["names"]))
        self._totals = dict(snapshot["totals"])
        self._sums[:], self._count = snapshot["sums"], snapshot["count"]

    def _use(self, names: tuple[str, ...]) -> None:
        self._names, self._count = names, 0
        self._table, self._sums = np.zeros((2, len(names), self._copies))
        self._rows = [*self._table]

    def _flush(self) -> None:
        for name, more in zip(self._names, self._sums.sum(1).tolist(), strict=True):
            if self._count:
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = total + more, count + self._count
        self._sums[:], self._count = 0.0, 0
