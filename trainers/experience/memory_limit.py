"""Whether experience fits in memory."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..contract import UserError

_MAX_ROWS = 2**31 - 1
_MAX_FRACTION = 0.8  # of memory; the rest is for networks, the environment and the system
SEEDS_AT_ONCE = "TROUPE_SEEDS_AT_ONCE"  # an environment variable: the runs that share the memory
# Where a container shows its limit, under cgroups 2 and 1. psutil gives the host's memory.
LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Footprint(NamedTuple):
    """The memory that one behavior's experience takes when it is full."""

    rows: int
    row_bytes: int
    batch_bytes: int = 0  # that an update takes in addition, if that grows with a team's size


def require_memory(footprints: Collection[Footprint]) -> None:
    """Check all behaviors' experience together, with one batch: they update one at a time."""
    memory, host = _limit()
    seeds = int(os.environ.get(SEEDS_AT_ONCE, 1))
    budget = _MAX_FRACTION * memory / seeds
    held = sum(each.rows * each.row_bytes for each in footprints)
    batch = max((each.batch_bytes for each in footprints), default=0)
    longest = max((each.rows for each in footprints), default=0)
    if held + batch <= budget and longest <= _MAX_ROWS:
        return
    shared = f", among {seeds} seeds" if seeds > 1 else ""
    allowed = f"and may take {_MAX_FRACTION:.0%} of this {host}'s {_size(memory)}{shared}"
    if batch > budget / 2:
        raise UserError(
            f"A minibatch with all of its teammates takes about {_size(batch)}, {allowed}. "
            "Lower batch_size."
        )
    max_rows = (budget - batch) // sum(each.row_bytes for each in footprints)
    whose = f" for each of {len(footprints)} behaviors" if len(footprints) > 1 else ""
    raise UserError(
        f"Experience of up to {longest:,} rows{whose} takes {_size(held + batch)}, {allowed}. "
        f"Set buffer_size below {int(min(max_rows, _MAX_ROWS)):,}."
    )


def require_free(size: int, what: str) -> None:
    """Check before loading, since a system that runs out of memory kills the process silently."""
    unused = _limit()[0] - psutil.Process().memory_info().rss
    if size > (free := min(psutil.virtual_memory().available, unused)):
        raise UserError(
            f"{what} takes {_size(size)} of memory, and {_size(free)} is free. "
            "Free some, and try again."
        )


def _limit() -> tuple[int, str]:
    memory, host = psutil.virtual_memory().total, "machine"
    for path in LIMITS:
        with suppress(OSError, ValueError):  # no container, or "max"
            if (limit := int(path.read_bytes())) < memory:
                memory, host = limit, "container"
    return memory, host


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count, 0) / 1e6:.0f} MB"
