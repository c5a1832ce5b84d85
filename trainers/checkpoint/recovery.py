"""Reading a run's checkpoint, and suggesting an earlier one if it is damaged."""

import shlex
from pathlib import Path

from .format import Checkpoint
from .mlagents import reading as mlagents
from .run_folder import RunFolder
from .storage import CorruptCheckpoint


def read(path: Path, resume: bool = False) -> Checkpoint:
    """`resume` also reads the experience. If the file is damaged, the error suggests another.

    A new run or a test may also read a checkpoint or a folder of `mlagents-learn`.
    """
    if not resume and path.is_dir() and mlagents.is_theirs(path):
        return mlagents.read(path)
    try:
        return Checkpoint.read(path, experience=resume)
    except CorruptCheckpoint as error:
        if not resume and mlagents.is_theirs(path):
            return mlagents.read(path)
        raise CorruptCheckpoint(f"{error} {_suggestion(path, resume)}") from None


def is_intact(path: Path) -> bool:
    try:
        Checkpoint.read(path)
    except CorruptCheckpoint:
        return False
    return True


def _suggestion(damaged: Path, resume: bool) -> str:
    folder = RunFolder(damaged.parent.parent)
    earlier = folder.numbered() if damaged.parent == folder.checkpoint().parent else []
    if damaged in earlier:
        earlier = earlier[: earlier.index(damaged)]
    if other := next(filter(is_intact, reversed(earlier)), None):
        flags = ["--resume", "-n"] if resume else ["--load"]
        return f"The one before it is whole: give {shlex.join([*flags, other.as_posix()])}"
    if resume and is_intact(best := folder.checkpoint("best")):
        return f"A new run can start from its best: give {shlex.join(['--load', best.as_posix()])}"
    return "No other of the run's is whole. Start a new run." if resume else "Give --load another."
