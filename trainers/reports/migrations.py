"""Building a history from progress.csv, which is all that runs of formats 1 to 4 have."""

import math
from collections.abc import Iterable, Iterator, Mapping

from . import Cells
from .history import Entry, is_within
from .progress_csv import number


def upgraded(rows: Iterable[Cells], updates: Mapping[str, int]) -> Iterator[Entry]:
    """The history's entries, for a run that resumes from each behavior's `updates`."""
    later: list[Entry] = []  # these go last, however the CSV is sorted, so a rewind discards them
    for index, row in enumerate(rows):
        if index == 0:  # the first row keeps its empty cells, to give the order of the columns
            yield "statistics", [name for name in row if name.startswith("info/")]
        entry = "row", {name: cell for name, cell in row.items() if cell or index == 0}
        if is_within(row, updates):
            yield entry
        else:
            later.append(entry)
    yield from later
    yield "checkpoint", sum(updates.values())


def loses_notes(rows: Iterable[Cells], updates: Mapping[str, int]) -> bool:
    """Whether a user has written text into a row that the resume will discard."""
    later = (row for row in rows if not is_within(row, updates))
    cells = (cell for row in later for name, cell in row.items() if cell and name != "behavior")
    return any(math.isnan(number(cell)) for cell in cells)
