"""Whether experience fits in memory."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..contract import UserError

_MOST_ROWS = 2**31 - 1
_SHARE = 0.8  # of memory; the rest is for networks, the environment and the system
SEEDS_AT_ONCE = "TROUPE_SEEDS_AT_ONCE"  # the variable by which a group tells each of its seeds
# Where a container shows its limit, under cgroups 2 and 1. psutil gives the host's memory.
LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Footprint(NamedTuple):
    """The memory that one behavior's experience takes when it is full."""

    rows: int
    row_bytes: int
    batch_bytes: int = 0  # that an update takes besides, where that grows with a team


def require_memory(footprints: Collection[Footprint]) -> None:
    """All behaviors' experience together. They update one at a time."""
    memory, holder = _limit()
    seeds = int(os.environ.get(SEEDS_AT_ONCE, 1))
    room = _SHARE * memory / seeds
    held = sum(each.rows * each.row_bytes for each in footprints)
    batch = max((each.batch_bytes for each in footprints), default=0)
    longest = max((each.rows for each in footprints), default=0)
    if held + batch <= room and longest <= _MOST_ROWS:
        return
    shared = f", among {seeds} seeds" * (seeds > 1)
    has = f"and may take {_SHARE:.0%} of this {holder}'s {_size(memory)}{shared}"
    if batch > room / 2:
        raise UserError(
            f"A minibatch with all of its teammates takes about {_size(batch)}, {has}. "
            "Lower batch_size."
        )
    most = (room - batch) // sum(each.row_bytes for each in footprints)
    whose = f" for each of {len(footprints)} behaviors" * (len(footprints) > 1)
    raise UserError(
        f"Experience of up to {longest:,} rows{whose} takes {_size(held + batch)}, {has}. "
        f"Set buffer_size below {int(min(most, _MOST_ROWS)):,}."
    )


def require_free(size: int, what: str) -> None:
    """Before loading, since a system that runs out of memory kills without a word."""
    unused = _limit()[0] - psutil.Process().memory_info().rss
    if size > (free := min(psutil.virtual_memory().available, unused)):
        raise UserError(
            f"{what} takes {_size(size)} of memory, and {_size(free)} is free. "
            "Free some, and try again."
        )


def _limit() -> tuple[int, str]:
    memory, holder = psutil.virtual_memory().total, "machine"
    for path in LIMITS:
        with suppress(OSError, ValueError):  # no container, or "max"
            if (limit := int(path.read_bytes())) < memory:
                memory, holder = limit, "container"
    return memory, holder


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count, 0) / 1e6:.0f} MB"
