"""Finding the checkpoints in a folder that `mlagents-learn` wrote. This does not load torch."""

import contextlib
import re
from pathlib import Path

LAST = "checkpoint.pt"
NUMBERED = re.compile(r"(.+)-([0-9]+)\.pt")


def checkpoints(folder: Path) -> dict[str, Path]:
    """Each behavior's latest, in a run's folder or in one behavior's. Any other folder has none."""
    with contextlib.suppress(OSError, ValueError):
        own = _latest(folder)
        found = [own] if own else filter(None, map(_latest, sorted(folder.iterdir())))
        return {behavior_of(path): path for path in found}
    return {}


def behavior_of(checkpoint: Path) -> str:
    """The file does not hold its behavior's name, so that comes from its own or its folder's."""
    numbered = NUMBERED.fullmatch(checkpoint.name)
    return numbered[1] if numbered else checkpoint.resolve().parent.name or "agent"


def _latest(folder: Path) -> Path | None:
    if (last := folder / LAST).is_file():
        return last
    matches = (NUMBERED.fullmatch(path.name) for path in folder.glob("*.pt"))
    steps = {int(m[2]): m[0] for m in matches if m and m[1] == folder.resolve().name}
    return folder / steps[max(steps)] if steps else None
