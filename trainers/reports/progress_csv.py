"""progress.csv: a copy of the history that other programs read, and that users may edit."""

import contextlib
import csv
import hashlib
import io
import itertools
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..contract import UserError, warn
from ..files import (
    AppendOnlyFile,
    WriteError,
    atomic_writer,
    back_up_edits,
    digest,
    is_regular_file,
    writing,
)
from . import Cells
from .history import History

_FORMULA_STARTS = ("=", "+", "-", "@")
_MAX_LAG_SECONDS = 180.0
_MAX_MARKS = 1000  # rows that can be replaced without rewriting the file


class ProgressCsv:
    """Rows are appended at once. New columns are delayed, since they mean rewriting the file."""

    def __init__(self, path: Path, history: History) -> None:
        self._path, self._history = path, history
        self._journal: AppendOnlyFile | None = None  # None while the file cannot be written
        self._columns: list[str] = []
        self._hash, self._size = hashlib.sha256(), 0  # of what has been written
        self._marks: deque[tuple[Any, int]] = deque(
            maxlen=_MAX_MARKS
        )  # those, before each last row
        self._due_rows, self._due_time = 0, 0.0
        self._warned = False
        with contextlib.suppress(WriteError):  # `refresh` tries again
            self._keep_edits()  # before the history is rewound, so that its rows still match

    def add(self, row: Cells) -> None:
        """Append the history's newest row."""
        if self._journal and not self._has_expected_size():
            self._due_rows = 0
            self.close()
        self._append(row)
        is_due = len(self._history) >= self._due_rows or time.monotonic() >= self._due_time
        if is_due and self._is_behind():
            self.refresh()

    @contextlib.contextmanager
    def replacing_from(self, index: int) -> Iterator[None]:
        """Cut the rows that the history is about to change, so that a kill leaves no stale one."""
        count = len(self._history) - index
        if self._journal and count <= len(self._marks) and self._has_expected_size():
            try:
                self._journal.truncate(self._marks[-count][1])
                for _ in range(count):
                    self._hash, self._size = self._marks.pop()
            except WriteError:
                self.close()
        else:
            self.close()
        yield
        if self._is_behind():
            self.refresh()
        else:
            for row in self._history.rows(index):
                self._append(row)

    def refresh(self) -> None:
        """Rewrite the file, if possible. On Windows, Excel locks a file that it has open."""
        try:
            self._rewrite()
        except UserError as error:
            if not self._warned:
                warn("%s It will be tried again.", str(error))
            self._warned = True
        self._due_rows, self._due_time = 2 * len(self._history), time.monotonic() + _MAX_LAG_SECONDS

    def finish(self) -> None:
        with writing(self._path):
            is_intact = is_regular_file(self._path) and digest(self._path) == self._hash.hexdigest()
        if self._is_behind() or not is_intact:
            self._rewrite()

    def close(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.close()
            self._history.mark_unedited(self._hash.hexdigest())

    def _append(self, row: Cells) -> None:
        if self._journal:
            try:
                self._journal.add(line := _lines(self._columns, [row]))
            except WriteError:
                self.close()
            else:
                self._marks.append((self._hash.copy(), self._size))
                self._count(line)

    def _is_behind(self) -> bool:
        return not self._journal or self._columns != self._history.columns

    def _has_expected_size(self) -> bool:
        try:
            return self._path.lstat().st_size == self._size
        except OSError:
            return False

    def _rewrite(self) -> None:
        self.close()
        self._marks.clear()
        if is_regular_file(self._path):
            with writing(self._path):  # to fail on a lock before doing the work
                self._path.open("r+b").close()
        self._columns, self._hash, self._size = self._history.columns, hashlib.sha256(), 0
        with atomic_writer(self._path) as file:
            for chunk in _chunks(self._columns, self._history.rows()):
                file.write(chunk)
                self._count(chunk)
            self._keep_edits()  # last, so that edits saved during the rewrite are kept
        self._journal = AppendOnlyFile(self._path)

    def _count(self, content: bytes) -> None:
        self._hash.update(content)
        self._size += len(content)

    def _keep_edits(self) -> None:
        with writing(self._path):
            if is_regular_file(self._path):
                found = digest(self._path)
                if found in self._history.digests or self._is_prefix_of_history():
                    self._history.mark_unedited(found)
                    return
            if os.path.lexists(self._path):
                back_up_edits(self._path)

    def _is_prefix_of_history(self) -> bool:
        """Whether the file only lacks the last rows and columns, as it may after a kill."""
        columns = self._history.columns
        with self._path.open("rb") as file:
            unquoted = b"".join(file.readline().split(b'"')[::2])
            count = unquoted.count(b",") + 1
            file.seek(0)
            for chunk in _chunks(columns[:count], self._history.rows()):
                if (found := file.read(len(chunk))) != chunk:
                    return chunk.startswith(found)
            return not file.read(1)


def read(path: Path, needed: Sequence[str]) -> Iterator[Cells]:
    """The rows of a CSV that has no history beside it. An unreadable row is an error.

    Of the `needed` columns, the first holds names and the rest numbers or blanks.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = csv.reader(file)
            header = [*map(_unescaped, next(lines, []))]
            if not {*needed} <= {*header}:
                raise _unreadable(path, f"has no columns {', '.join(needed)}")
            numbered = ((lines.line_num, cells) for cells in lines if any(cells))
            for (line, cells), after in itertools.pairwise(itertools.chain(numbered, [(0, [])])):
                if not after[0] and len(cells) < len(header) and _lacks_last_newline(path):
                    return  # a kill cut it short
                row = dict(zip(header, cells, strict=False))
                if any(cells[len(header) :]) or not _has_numbers(row, needed):
                    raise _unreadable(path, f"has a row at line {line} that cannot be read")
                yield row | {"behavior": _unescaped(row["behavior"])}
    except (csv.Error, UnicodeDecodeError):
        raise _unreadable(path, "is not a CSV in UTF-8") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_in_order(path: Path) -> Iterator[Cells]:
    """As `read`, but each behavior's updates must increase, and counters become integers."""
    reached: dict[str, float] = {}
    for row in read(path, ("behavior", "frames", "updates", "return_mean")):
        behavior, updates = row["behavior"], number(row["updates"])
        if not (updates.is_integer() and updates > reached.get(behavior, 0)):
            raise _unreadable(path, f"has a row out of order, at update '{row['updates']}'")
        reached[behavior] = updates
        for name in ("frames", "updates", "episodes"):  # a spreadsheet may write 1.0 for 1
            if (count := number(row.get(name, ""))).is_integer():
                row[name] = str(int(count))
        yield row


def _unreadable(path: Path, problem: str) -> UserError:
    return UserError(
        f"{path} {problem}, and the run has no history.dat. Save it, or progress.xlsx, as a CSV "
        "in UTF-8, with commas between the cells, points in the numbers and the rows in their "
        "order. Or move it away, to resume without those rows: TensorBoard has their curves."
    )


def number(cell: str) -> float:
    """The cell's value, or NaN if it is not a number."""
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _has_numbers(row: Cells, needed: Sequence[str]) -> bool:
    try:
        return row.keys() >= {*needed} and bool([float(row[name] or 0) for name in needed[1:]])
    except ValueError:
        return False


def _lacks_last_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() not in b"\r\n"


def _chunks(columns: Sequence[str], rows: Iterator[Cells]) -> Iterator[bytes]:
    yield _lines(columns, [{name: _escaped(name) for name in columns}])
    while chunk := [*itertools.islice(rows, 1000)]:
        yield _lines(columns, chunk)


def _lines(columns: Sequence[str], rows: Iterable[Cells]) -> bytes:
    text, others = io.StringIO(), columns[1:]
    csv.writer(text).writerows([_escaped(row["behavior"]), *map(row.get, others)] for row in rows)
    return text.getvalue().encode(errors="replace")


def _escaped(name: str) -> str:
    """Escape a name that a spreadsheet would run as a formula."""
    return f"'{name}" if name.lstrip().startswith(_FORMULA_STARTS) else name


def _unescaped(cell: str) -> str:
    return cell[1:] if _escaped(cell[1:]) == cell else cell
