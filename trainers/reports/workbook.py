"""progress.xlsx: the metrics as a workbook, since some locales misread a CSV's numbers."""

import hashlib
import io
import itertools
import math
import os
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import XlsxWriterException

from ..contract import warn
from ..files import WriteError, digest, is_regular_file, names_beside, write_atomic, writing
from .history import History
from .progress_csv import number

SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header


def write_workbook(path: Path, history: History) -> None:
    content = _workbook(path, history)
    history.mark_unedited(hashlib.sha256(content).hexdigest())
    history.sync()
    write_beside_edits(path, content, history.digests)


def write_beside_edits(path: Path, content: bytes, digests: Collection[str]) -> None:
    """Replace only a file with one of the `digests`. An edited one stays: others may link to it."""
    names = itertools.chain([path], names_beside(path, "new"))
    free = next(name for name in names if _is_replaceable(name, digests))
    write_atomic(free, content)
    if free != path:
        warn(
            f"{path} is open, or is not as troupe would write it, so it stays. "
            f"The new one is {free.name}."
        )


def is_unedited(path: Path, history: History) -> bool:
    """Compare a workbook whose digest is unknown with one that is built from the history."""
    try:
        with path.open("rb") as file:
            return _parts(file) == _parts(io.BytesIO(_workbook(path, history)))
    except (OSError, zipfile.BadZipFile, WriteError):
        return False


def _parts(file: BinaryIO) -> dict[str, tuple[int, int]]:
    with zipfile.ZipFile(file) as archive:
        parts = {part.filename: (part.file_size, part.CRC) for part in archive.infolist()}
    return parts | {"docProps/core.xml": (0, 0)}  # which holds a timestamp


def _is_replaceable(path: Path, digests: Collection[str]) -> bool:
    if not is_regular_file(path):
        return not os.path.lexists(path)
    try:
        path.open("r+b").close()  # on Windows, Excel locks a file that it has open
        return digest(path) in digests
    except OSError:
        return False


def _workbook(path: Path, history: History) -> bytes:
    """Build it in memory: after a failed write, xlsxwriter's open file prints a traceback."""
    archive, rows = io.BytesIO(), history.rows()
    columns = {name: column for column, name in enumerate(history.columns)}
    try:
        with writing(path), xlsxwriter.Workbook(archive, {"constant_memory": True}) as book:
            bold = book.add_format({"bold": True})
            for page in range(1, max(math.ceil(len(history) / SHEET_ROWS), 1) + 1):
                sheet = book.add_worksheet("progress" if page == 1 else f"progress {page}")
                sheet.freeze_panes(1, 0)
                for name, column in columns.items():
                    sheet.set_column(column, column, max(len(name) + 2, 12))
                    sheet.write_string(0, column, name, bold)
                for line, row in enumerate(itertools.islice(rows, SHEET_ROWS), 1):
                    for name, cell in row.items():
                        if name != "behavior" and math.isfinite(value := number(cell)):
                            sheet.write_number(line, columns[name], value)
                        elif cell:
                            sheet.write_string(line, columns[name], cell)
    except XlsxWriterException as error:
        raise WriteError(f"Cannot write {path}: {error}. Check the disk.") from None
    return archive.getvalue()
