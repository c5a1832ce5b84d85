"""progress.xlsx: the table, for spreadsheets whose language would misread a CSV's numbers."""

import io
import logging
import math
from pathlib import Path

import xlsxwriter
from xlsxwriter.exceptions import XlsxWriterException

from ..errors import UserError
from ..files import whole
from . import table

SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header


def write_workbook(csv: Path) -> None:
    """Write it beside `csv`. That has the same figures, so a failure is only a notice."""
    path = csv.with_suffix(".xlsx")
    try:
        with whole(path) as file:
            file.write(_workbook(csv))
    except (UserError, XlsxWriterException) as error:
        logging.getLogger("troupe").warning("No %s. %s", path.name, str(error))


def _workbook(csv: Path) -> bytes:
    """In memory: an archive that fails on a file is left open, and later prints a traceback."""
    header, rows = table.read(csv)
    archive = io.BytesIO()
    with xlsxwriter.Workbook(archive, {"constant_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for page, first in enumerate(range(0, len(rows) or 1, SHEET_ROWS), 1):
            sheet = book.add_worksheet("progress" if page == 1 else f"progress {page}")
            sheet.freeze_panes(1, 0)
            for column, name in enumerate(header):
                sheet.set_column(column, column, max(len(name) + 2, 12))
                sheet.write_string(0, column, name, bold)
            for line, row in enumerate(rows[first : first + SHEET_ROWS], 1):
                for column, name in enumerate(header):
                    if name == "behavior":
                        sheet.write_string(line, column, table.behavior_of(row))
                    elif math.isfinite(number := table.number(row[name])):
                        sheet.write_number(line, column, number)
                    elif row[name]:
                        sheet.write_string(line, column, row[name])
    return archive.getvalue()
