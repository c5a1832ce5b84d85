"""history.dat: a run's metrics, in an append-only file that only troupe writes.

A line is the CRC-32 of an entry in hex, a space, and the entry: a kind and a value, in JSON.

    ["version", 2]                an older file gains this when it is first added to
    ["row", {"behavior": "agent", "frames": "64", ...}]
    ["replace", [9, {...}]]       row 9, counting from 0, has gained an evaluation
    ["checkpoint", 12]            a checkpoint with 12 updates, over all behaviors, may exist
    ["keep", 10]                  a resume discarded the rows after the first 10
    ["statistics", ["info/x"]]    these environment statistics are logged from here on
    ["wrote", "9f86d0..."]        a CSV or workbook with this SHA-256 has not been edited
"""

import json
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ..contract import UserError
from ..files import AppendOnlyFile, atomic_writer
from . import COUNTERS, Cells

VERSION = 2
_MAX_ROWS_BACK = 1000  # that are searched for a behavior's latest row
Entry = tuple[str, Any]


class History:
    """Opening a history validates every entry. The rows themselves stay on the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.statistics: set[str] = set()
        self.digests: set[str] = set()
        self._offsets: list[int] = []  # of the rows that no resume has discarded
        self._first_rows = dict.fromkeys([*COUNTERS, "return_mean", "length_mean"], -1)  # by column
        self._updates = self._size = self._version = 0
        self._journal: AppendOnlyFile | None = None
        with self._open() as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):  # a kill cut it short, or a trainer is writing it
                    break
                try:
                    self._apply(_decode(line), len(line))
                except (ValueError, TypeError):
                    raise self._damaged(f"is damaged at line {number}") from None
        if not self._size:
            raise self._damaged("is damaged at line 1")

    @staticmethod
    def create(path: Path, entries: Iterable[Entry]) -> None:
        with atomic_writer(path) as file:
            file.write(_encode(("version", VERSION)))
            file.writelines(map(_encode, entries))

    def __len__(self) -> int:
        return len(self._offsets)

    @property
    def columns(self) -> list[str]:
        return [*self._first_rows]

    def rows(self, first: int = 0) -> Iterator[Cells]:
        return self._rows_at(self._offsets[first:])

    def latest(self, behaviors: Collection[str]) -> dict[int, Cells]:
        """The latest row of each of these behaviors, by its index."""
        found: dict[int, Cells] = {}
        missing = {*behaviors}
        for back, row in enumerate(self._rows_at(reversed(self._offsets[-_MAX_ROWS_BACK:])), 1):
            if row["behavior"] in missing:
                missing.remove(row["behavior"])
                found[len(self) - back] = row
            if not missing:
                break
        return found

    def require(self, updates: Mapping[str, int]) -> None:
        """Refuse a file that ends before the checkpoint, as an interrupted copy may."""
        if self._updates < sum(updates.values()):
            raise self._damaged("ends before the checkpoint")

    def rewind(self, updates: Mapping[str, int]) -> None:
        """Discard the rows after a checkpoint, since the resumed run will log them again."""
        count = len(self)
        for row in self._rows_at(reversed(self._offsets)):
            if is_within(row, updates):
                break
            count -= 1
        self.add(("checkpoint", sum(updates.values())), ("keep", count))

    def add(self, *entries: Entry) -> None:
        if not self._journal:
            self._journal = AppendOnlyFile(self.path)
            self._journal.truncate(self._size)  # to drop an entry that was cut short
            if self._version < VERSION:
                entries = ("version", VERSION), *entries
        for entry in entries:
            self._journal.add(line := _encode(entry))
            self._apply(entry, len(line))

    def mark_unedited(self, digest: str) -> None:
        if digest not in self.digests:
            self.add(("wrote", digest))

    def sync(self) -> None:
        if self._journal:
            self._journal.sync()

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _apply(self, entry: Entry, length: int) -> None:
        match entry:
            case "version", version:
                if version not in range(1, VERSION + 1):
                    raise UserError(
                        f"{self.path} has format {version}, and this troupe reads up to {VERSION}. "
                        "Upgrade troupe."
                    )
                self._version = version
            case "replace", [int(index), dict(cells)] if 0 <= index < len(self):
                for name in cells:
                    self._first_rows.setdefault(name, index)
                self._offsets[index] = self._size
            case "row", dict(cells):
                if not cells.keys() <= self._first_rows.keys():
                    for name in cells:
                        self._first_rows.setdefault(name, len(self))
                self._offsets.append(self._size)
            case "checkpoint", int(updates):
                self._updates = updates
            case "keep", int(count):
                del self._offsets[count:]
                first_rows = self._first_rows.items()
                self._first_rows = {name: row for name, row in first_rows if row < count}
            case "statistics", list(names):
                self.statistics.update(names)
            case "wrote", str(digest):
                self.digests.add(digest)
            case _:
                raise ValueError
        self._size += length

    def _rows_at(self, offsets: Iterable[int]) -> Iterator[Cells]:
        with self._open() as file:
            for offset in offsets:
                file.seek(offset)
                try:
                    kind, value = _decode(file.readline())
                    yield value[1] if kind == "replace" else value
                except ValueError:
                    raise self._damaged("was changed while it was in use") from None

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _damaged(self, problem: str) -> UserError:
        return UserError(
            f"{self.path} {problem}. Put back a whole copy, or move it away to have the rows "
            "taken from progress.csv."
        )


def is_within(row: Cells, updates: Mapping[str, int]) -> bool:
    """Whether the row was logged by the time of a checkpoint with each behavior's `updates`."""
    return int(row["updates"]) <= updates.get(row["behavior"], 0)


def _encode(entry: Entry) -> bytes:
    text = json.dumps(entry, separators=(",", ":")).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def _decode(line: bytes) -> Entry:
    text = line[9:].rstrip()
    if int(line[:8], 16) != zlib.crc32(text):
        raise ValueError
    kind, value = json.loads(text.decode())
    return kind, value
