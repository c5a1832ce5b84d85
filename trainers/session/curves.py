"""Learning curves: a CSV row and TensorBoard points for every update."""

import csv
import io
import logging
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from .folder import write_whole
from .training import Row

_COUNTERS = ["behavior", "frames", "updates", "episodes", "seconds"]


class Curves:
    def __init__(self, folder: Path, updates: dict[str, int], frames: int) -> None:
        """Rows after each behavior's `updates`, and points after `frames`, are dropped.

        A run that was killed wrote them after its last checkpoint, and will write them again.
        """
        self._path = folder / "progress.csv"
        rows: list[Row] = []
        self._columns = [*_COUNTERS, "return_mean", "length_mean"]
        if self._path.exists():
            with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                reader = csv.DictReader(file)
                done = {_as_text(behavior): count for behavior, count in updates.items()}
                rows = [row for row in reader if _is_before(row, done)]
                header = list(reader.fieldnames or [])
            if {"behavior", "updates"} <= {*header}:
                self._widen(header)
            else:  # as when a spreadsheet has saved it with semicolons
                aside = self._path.replace(folder / f"progress-{time.time_ns()}.csv")
                logging.getLogger("troupe").warning(
                    "Cannot add to %s in its present form, so it is now %s.", self._path, aside.name
                )
        self._rewrite(rows)
        self._board = SummaryWriter(
            str(folder / "logs"),
            purge_step=frames + 1 if frames else None,
            flush_secs=10,
            filename_suffix=f".{frames}",
        )

    def add(self, row: Row, frames: int) -> None:
        """`frames` counts over all behaviors, which share TensorBoard's axis."""
        if self._widen(list(row)):
            with self._path.open(encoding="utf-8", newline="") as file:
                self._rewrite(list(csv.DictReader(file)))
        cells = {name: f"{it:.8g}" if isinstance(it, float) else it for name, it in row.items()}
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns).writerow(
                {**cells, "behavior": _as_text(row["behavior"])}
            )
        for name, value in row.items():
            if name not in _COUNTERS and value is not None:
                self._board.add_scalar(f"{row['behavior']}/{name}", value, frames)

    def add_points(self, points: Mapping[str, float], frames: int) -> None:
        """Figures that belong to no behavior go to TensorBoard alone."""
        for name, value in points.items():
            self._board.add_scalar(name, value, frames)

    def close(self) -> None:
        self._board.close()

    def _widen(self, names: list[str]) -> bool:
        new = [name for name in names if name not in self._columns]
        self._columns += new
        return bool(new)

    def _rewrite(self, rows: list[Row]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
        write_whole(self._path, text.getvalue().encode())


def _is_before(row: Row, updates: dict[str, int]) -> bool:
    count = row.get("updates") or ""
    whole = None not in row.values() and count.isdecimal()
    return whole and int(count) <= updates.get(row.get("behavior", ""), 0)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
