"""A run's metrics: the history, and the CSV and the workbook that are written from it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..files import DeferredErrors, back_up_edits, digest, is_regular_file
from . import COUNTERS, Cells, Row, migrations, progress_csv
from .history import History
from .progress_csv import ProgressCsv
from .workbook import is_unedited, write_workbook

HISTORY, CSV, WORKBOOK = "history.dat", "progress.csv", "progress.xlsx"


class MetricsLog:
    def __init__(self, folder: Path, updates: Mapping[str, int]) -> None:
        """Discard the rows after each behavior's `updates`: a resumed run logs them again."""
        self._folder, path = folder, folder / HISTORY
        if not path.exists():
            _create_history(folder, updates)
        self._history = History(path)
        self._history.require(updates)
        self._csv = ProgressCsv(folder / CSV, self._history)
        self._history.rewind(updates)
        self._csv.refresh()

    def add(self, row: Row) -> None:
        self._history.add(("row", cells := _as_cells(row)))
        self._csv.add(cells)

    def amend(self, changes: Mapping[str, Row]) -> None:
        """Add columns to the latest row of each of these behaviors."""
        if rows := self._history.latest(changes):
            with self._csv.replacing_from(min(rows)):
                for index, row in rows.items():
                    self._history.add(
                        ("replace", [index, row | _as_cells(changes[row["behavior"]])])
                    )

    def limit_statistics(self, statistics: Mapping[str, float], limit: int) -> dict[str, float]:
        """The statistics whose names are among the first `limit` of the whole run."""
        known = self._history.statistics
        if new := [name for name in statistics if name not in known][: max(limit - len(known), 0)]:
            self._history.add(("statistics", new))
        return {name: value for name, value in statistics.items() if name in known}

    def sync(self, updates: int) -> None:
        """Call this before writing a checkpoint with this many updates."""
        self._history.add(("checkpoint", updates))
        self._history.sync()

    def finish(self, failures: DeferredErrors) -> None:
        with failures.deferred(CSV):
            self._csv.finish()
        with failures.deferred(WORKBOOK):
            write_workbook(self._folder / WORKBOOK, self._history)

    def close(self) -> None:
        try:
            self._csv.close()
        finally:
            self._history.close()


def _as_cells(row: Row) -> Cells:
    return {
        name: f"{value:.8g}" if isinstance(value, float) else str(value)
        for name, value in row.items()
        if value is not None
    }


def _create_history(folder: Path, updates: Mapping[str, int]) -> None:
    """Start an empty history, or one with the rows of the folder's CSV."""
    csv, workbook, path = folder / CSV, folder / WORKBOOK, folder / HISTORY
    if not csv.exists():
        History.create(path, [("checkpoint", sum(updates.values()))])
        return
    History.create(path, migrations.upgraded(progress_csv.read_in_order(csv), updates))
    with contextlib.closing(History(path)) as history:
        if is_regular_file(workbook) and is_unedited(workbook, history):
            history.mark_unedited(digest(workbook))
    # The CSV matches the new history, so it will be rewritten without the later rows.
    if migrations.loses_notes(progress_csv.read_in_order(csv), updates):
        back_up_edits(csv)


def has_rows(folder: Path) -> bool:
    return (folder / HISTORY).is_file() or (folder / CSV).is_file()


def read(folder: Path, needed: Sequence[str]) -> Iterator[Cells]:
    """A run's rows, from its history or else from its CSV, which must have the `needed` columns."""
    if (folder / HISTORY).exists():
        return History(folder / HISTORY).rows()
    return progress_csv.read(folder / CSV, needed)


def read_values(folder: Path) -> Iterator[Row]:
    """As `read`, but with numbers in place of their text."""
    types = {"behavior": str, "frames": int, "updates": int, "episodes": int}
    for row in read(folder, COUNTERS):
        numbers = {name: progress_csv.number(cell) for name, cell in row.items() if cell}
        yield numbers | {name: types[name](row[name]) for name in types if row.get(name)}
