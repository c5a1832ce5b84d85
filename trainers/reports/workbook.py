"""progress.xlsx: the table, for spreadsheets whose language would misread a CSV's numbers."""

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
        header, rows = table.read(csv)
        with whole(path) as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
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
    except (UserError, XlsxWriterException) as error:
        logging.getLogger("troupe").warning("No %s. %s", path.name, error)
