"""progress.csv: a row for every update."""

import csv
import io
import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

from ..errors import UserError
from ..files import Journal, write_whole, writing
from . import Row

_COUNTERS = ["behavior", "frames", "updates", "episodes", "seconds"]
_FORMULA = ("=", "+", "-", "@")


class Table:
    def __init__(self, path: Path, updates: Mapping[str, int]) -> None:
        """Rows after each behavior's `updates` are dropped.

        A run that was killed wrote them after its last checkpoint, and will write them again.
        """
        self._path = path
        self._columns = [*_COUNTERS, "return_mean", "length_mean"]
        header, rows = read(path) if path.exists() else (self._columns, [])
        if {"behavior", "updates"} <= {*header}:
            self._widen(header)
        else:  # as when a spreadsheet has saved it with semicolons
            with writing(path):
                aside = path.replace(path.with_stem(f"{path.stem}-{time.time_ns()}"))
            logging.getLogger("troupe").warning(
                "Cannot add to %s in its present form, so it is now %s.", path, aside.name
            )
        done = {_as_text(behavior): count for behavior, count in updates.items()}
        self._journal = self._rewrite([row for row in rows if _is_before(row, done)])

    def add(self, row: Row) -> None:
        if self._widen(list(row)):
            self._journal.close()
            self._journal = self._rewrite(read(self._path)[1])
        cells = {name: f"{it:.8g}" if isinstance(it, float) else it for name, it in row.items()}
        self._journal.add(self._lines([{**cells, "behavior": _as_text(row["behavior"])}]))

    def sync(self) -> None:
        self._journal.sync()

    def close(self) -> None:
        self._journal.close()

    @staticmethod
    def figures(row: Row) -> dict[str, float]:
        """Those of a row that are worth a curve, under their behavior's name."""
        return {
            f"{row['behavior']}/{name}": value
            for name, value in row.items()
            if name not in _COUNTERS and value is not None
        }

    def _widen(self, names: list[str]) -> bool:
        new = [name for name in names if name not in self._columns]
        self._columns += new
        return bool(new)

    def _rewrite(self, rows: list[Row]) -> Journal:
        write_whole(self._path, self._lines([{name: name for name in self._columns}, *rows]))
        return Journal(self._path)

    def _lines(self, rows: list[Row]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, extrasaction="ignore").writerows(rows)
        return text.getvalue().encode()


def read(path: Path) -> tuple[list[str], list[Row]]:
    """The header, and the rows that are whole, as text. What is no CSV has neither."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = filter(None, csv.reader(file))
            header = next(lines, [])
            whole = (cells for cells in lines if len(cells) >= len(header))
            return header, [dict(zip(header, cells, strict=False)) for cells in whole]
    except csv.Error:
        return [], []
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def number(cell: str) -> float:
    """NaN, if the cell holds none."""
    try:
        return float(cell)
    except ValueError:
        return math.nan


def behavior_of(row: Row) -> str:
    """The name as it was before it was made safe."""
    name: str = row["behavior"]
    return name[1:] if _as_text(name[1:]) == name else name


def _is_before(row: Row, updates: Mapping[str, int]) -> bool:
    count = row.get("updates", "")
    return bool(count.isdecimal()) and int(count) <= updates.get(row.get("behavior", ""), 0)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(_FORMULA) else name
