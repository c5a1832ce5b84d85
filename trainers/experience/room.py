"""Whether a replay fits in memory."""

from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import UserError

_MOST_ROWS = 2**31 - 1
# Where a container shows its limit, under cgroups 2 and 1. psutil gives the host's memory.
LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def require_room(capacity: int, row_bytes: int) -> None:
    """A checkpoint is made from a copy, so the replay may take only half of the memory."""
    memory, holder = psutil.virtual_memory().total, "machine"
    for path in LIMITS:
        with suppress(OSError, ValueError):  # no container, or "max"
            if (limit := int(path.read_bytes())) < memory:
                memory, holder = limit, "container"
    if capacity > (most := min(memory // 2 // row_bytes, _MOST_ROWS)):
        raise UserError(
            f"A replay of {capacity:,} rows takes {capacity * row_bytes / 1e9:,.1f} GB, and as "
            f"much again while it is saved. This {holder} has {memory / 1e9:,.1f} GB. "
            f"Set buffer_size below {most:,}."
        )
