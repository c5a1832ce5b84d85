"""The running means of a task's named values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...batch import Array
from ..task import MujocoTask
from . import checks

_MAX_DEFERRED = 256


class Means:
    """Sums what one method of a task returns. It takes few numpy calls, as it runs every step."""

    def __init__(self, task: MujocoTask, method: str, copies: int) -> None:
        self._task, self._method, self._copies = task, method, copies
        self._shape = (copies,)
        self._totals: dict[str, tuple[float, int]] = {}  # sums and counts
        self._sums: Array
        self._use(())

    def table(self, values: Mapping[str, Any]) -> Array:
        """Return the values as [names, copies]. The next call overwrites it."""
        if (names := tuple(values)) != self._names:
            self._flush()
            self._use(names)
        rows, shape = self._rows, self._shape
        for name, value in values.items():
            if getattr(value, "shape", None) != shape and type(value) is not float:
                value = checks.per_copy(self._task, self._method, name, value, self._copies)
            rows[name][...] = value
        return self._table

    def add(self, ids: Array | None = None) -> None:
        """Count the last table, or only its columns `ids`."""
        if self._deferred:
            self._add_deferred()
        if ids is None:
            self._sums += self._table
        else:
            self._sums[:, ids] += self._table[:, ids]
        self._count += self._copies if ids is None else len(ids)

    def defer(self, values: Mapping[str, Array]) -> None:
        """Count arrays that are never written to, and always have the same names, later in bulk."""
        if not self._deferred:
            self.table(values)
        self._deferred += values.values()
        if len(self._deferred) >= _MAX_DEFERRED:
            self._add_deferred()

    def take(self) -> dict[str, float]:
        """Return the means since the last call."""
        self._flush()
        totals, self._totals = self._totals, {}
        return {name: total / count for name, (total, count) in totals.items()}

    def snapshot(self) -> dict[str, Any]:
        self._add_deferred()
        current = {"names": [*self._names], "sums": self._sums.copy(), "count": self._count}
        return {"totals": dict(self._totals), **current}

    def rewind(self, snapshot: Mapping[str, Any]) -> None:
        self._use(tuple(snapshot["names"]))
        self._totals = dict(snapshot["totals"])
        self._sums[:], self._count = snapshot["sums"], snapshot["count"]

    def _use(self, names: tuple[str, ...]) -> None:
        self._names, self._count = names, 0
        self._deferred: list[Array] = []
        self._table, self._sums = np.zeros((2, len(names), self._copies))
        self._rows = dict(zip(names, self._table, strict=True))

    def _add_deferred(self) -> None:
        if self._deferred:
            rows = np.concatenate([self._sums.ravel(), *self._deferred])
            tables, self._deferred = rows.reshape(-1, *self._sums.shape), []
            self._sums[:] = tables.cumsum(0)[-1]  # in order, so it is the same whenever it is done
            self._count += self._copies * (len(tables) - 1)

    def _flush(self) -> None:
        self._add_deferred()
        for name, more in zip(self._names, self._sums.sum(1).tolist(), strict=True):
            if self._count:
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = total + more, count + self._count
        self._sums[:], self._count = 0.0, 0
