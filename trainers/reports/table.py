"""progress.csv: the history for other programs to read, which people may also edit."""

import contextlib
import csv
import hashlib
import io
import itertools
import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..contract import UserError
from ..files import Journal, WriteError, digest, is_plain, keep_edits, whole, writing
from . import Cells
from .history import History

_FORMULA = ("=", "+", "-", "@")
_SECONDS_BEHIND = 180.0


class Table:
    """A row is appended as it comes. New columns wait, since they mean writing it all again."""

    def __init__(self, path: Path, history: History) -> None:
        self._path, self._history = path, history
        self._journal: Journal | None = None  # None while the file cannot be written
        self._columns: list[str] = []
        self._hash, self._size = hashlib.sha256(), 0  # of what has been written
        self._due_rows, self._due_time = 0, 0.0
        self._warned = False
        with contextlib.suppress(WriteError):  # `refresh` tries again
            self._keep_edits()  # now, while the history has the rows that a resume retires

    def add(self, row: Cells) -> None:
        """`row` is the history's newest."""
        if self._journal and not self._is_size_right():
            self._due_rows = 0
            self._let_go()
        if self._journal:
            try:
                self._journal.add(line := _lines(self._columns, [row]))
                self._count(line)
            except WriteError:
                self._let_go()
        is_due = len(self._history) >= self._due_rows or time.monotonic() >= self._due_time
        if is_due and self._is_behind():
            self.refresh()

    def refresh(self) -> None:
        """Write it all, if that can be done now. On Windows, Excel locks a file that it shows."""
        try:
            self._rewrite()
        except UserError as error:
            if not self._warned:
                logging.getLogger("troupe").warning("%s It will be tried again.", str(error))
            self._warned = True
        self._due_rows, self._due_time = 2 * len(self._history), time.monotonic() + _SECONDS_BEHIND

    def finish(self) -> None:
        with writing(self._path):
            is_intact = is_plain(self._path) and digest(self._path) == self._hash.hexdigest()
        if self._is_behind() or not is_intact:
            self._rewrite()

    def close(self) -> None:
        self._let_go()

    def _is_behind(self) -> bool:
        return not self._journal or self._columns != self._history.columns

    def _is_size_right(self) -> bool:
        try:
            return self._path.lstat().st_size == self._size
        except OSError:
            return False

    def _let_go(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.close()
            self._history.vouch_for(self._hash.hexdigest())

    def _rewrite(self) -> None:
        self._let_go()
        if is_plain(self._path):
            with writing(self._path):  # to hear of a lock before all the work
                self._path.open("r+b").close()
        self._columns, self._hash, self._size = self._history.columns, hashlib.sha256(), 0
        with whole(self._path) as file:
            for chunk in _chunks(self._columns, self._history.rows()):
                file.write(chunk)
                self._count(chunk)
            self._keep_edits()  # last, or one that is saved meanwhile would be lost
        self._journal = Journal(self._path)

    def _count(self, content: bytes) -> None:
        self._hash.update(content)
        self._size += len(content)

    def _keep_edits(self) -> None:
        with writing(self._path):
            if is_plain(self._path):
                found = digest(self._path)
                if found in self._history.digests or self._is_start_of_history():
                    self._history.vouch_for(found)
                    return
            if os.path.lexists(self._path):
                keep_edits(self._path)

    def _is_start_of_history(self) -> bool:
        """So it is after a kill, which may have left it short of some rows and columns."""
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
    """The rows of a table that has no history beside it. None is passed over in silence.

    Of the `needed` columns, the first holds names and the rest numbers or blanks.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = csv.reader(file)
            header = [*map(_from_text, next(lines, []))]
            if not {*needed} <= {*header}:
                raise unreadable(path, f"has no columns {', '.join(needed)}")
            numbered = ((lines.line_num, cells) for cells in lines if any(cells))
            for (line, cells), later in itertools.pairwise(itertools.chain(numbered, [(0, [])])):
                if not later[0] and len(cells) < len(header) and _lacks_last_newline(path):
                    return  # a kill cut it short
                row = dict(zip(header, cells, strict=False))
                if any(cells[len(header) :]) or not _has_numbers(row, needed):
                    raise unreadable(path, f"has a row at line {line} that cannot be read")
                yield row | {"behavior": _from_text(row["behavior"])}
    except (csv.Error, UnicodeDecodeError):
        raise unreadable(path, "is not a CSV in UTF-8") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def unreadable(path: Path, problem: str) -> UserError:
    return UserError(
        f"{path} {problem}, and the run has no history.dat. Save it, or progress.xlsx, as a CSV "
        "in UTF-8, with commas between the cells, points in the numbers and the rows in their "
        "order. Or move it away, to resume without those rows: TensorBoard has their curves."
    )


def number(cell: str) -> float:
    """NaN, if the cell holds none."""
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _has_numbers(row: Cells, needed: Sequence[str]) -> bool:
    try:
        return row.keys() >= {*needed} and bool([float(row[it] or 0) for it in needed[1:]])
    except ValueError:
        return False


def _lacks_last_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() not in b"\r\n"


def _chunks(columns: Sequence[str], rows: Iterator[Cells]) -> Iterator[bytes]:
    yield _lines(columns, [{name: _as_text(name) for name in columns}])
    while some := [*itertools.islice(rows, 1000)]:
        yield _lines(columns, some)


def _lines(columns: Sequence[str], rows: Iterable[Cells]) -> bytes:
    text, others = io.StringIO(), columns[1:]
    csv.writer(text).writerows([_as_text(it["behavior"]), *map(it.get, others)] for it in rows)
    return text.getvalue().encode(errors="replace")


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(_FORMULA) else name


def _from_text(cell: str) -> str:
    return cell[1:] if _as_text(cell[1:]) == cell else cell
