"""A run's checkpoint files: the last, the best, a few numbered ones, and their experience."""

import contextlib
import dataclasses
import logging
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from .. import plugins
from ..errors import UserError
from ..files import write_whole
from . import state
from .checkpoint import Checkpoint, Damaged, read_data, write_data
from .folder import RunFolder, Store
from .training import Training

INLINE_BYTES = 2**20  # experience beyond this is stored once, in a file of its own


class Saves:
    def __init__(self, folder: RunFolder, training: Training) -> None:
        self._folder, self._training = folder, training
        self._best: Checkpoint | None = None  # not yet written
        with contextlib.suppress(UserError):  # it may be newer than the checkpoint that we resume
            stored = Checkpoint.read(folder.checkpoint("best")).run["best_score"]
            scores = [it for it in (training.best_score, stored) if it is not None]
            training.best_score = max(scores, default=None)

    def begin(self) -> None:
        """Write what a resume needs."""
        write_whole(self._folder.config, self._training.config.as_yaml().encode())
        self._write(self._folder.checkpoint())

    def note_best(self) -> None:
        """Until the score has settled the latest counts as best, so that early luck cannot win."""
        training, score = self._training, self._training.score()
        best = training.best_score
        if best is None or (score is not None and training.settled() and score > best):
            training.best_score = score if training.settled() else None
            self._best = training.checkpoint(whole=False)

    def save_best(self) -> None:
        best, self._best = self._best, None
        if best and not state.not_finite(best.behaviors):
            best.write(self._folder.checkpoint("best"))

    def save(self) -> None:
        folder, moment = self._folder, self._training.moment()
        self.save_best()
        self._write(folder.checkpoint(), folder.checkpoint(moment))
        if keep := self._training.config.run.keep_checkpoints:
            _remove([it for it in folder.numbered() if int(it.stem) <= moment][:-keep])

    def _write(self, last: Path, *copies: Path) -> None:
        """Each step leaves `last` whole, beside the experience that it names."""
        training, checkpoint = self._training, self._training.checkpoint()
        for behavior, learner in training.learners.items():
            learner.require_finite(checkpoint.behaviors[behavior]["state"], learner.updates)
        apart = last.with_name(f"{training.total('frames')}.experience")
        tensors = [it for _, it in state.leaves(checkpoint.underway) if isinstance(it, Tensor)]
        if sum(it.nbytes for it in tensors) > INLINE_BYTES:
            write_data(apart, {"underway": checkpoint.underway})
            checkpoint = dataclasses.replace(checkpoint, underway=apart.name)
        checkpoint.write(last, *copies)
        _remove([it for it in last.parent.glob("*.experience") if it.name != checkpoint.underway])


def read(path: Path, resume: bool = False) -> Checkpoint:
    """To `resume`, with its experience. If it is damaged, the error offers another."""
    try:
        checkpoint = Checkpoint.read(path)
    except Damaged as error:
        problem = str(error) if path.exists() else f"{path} is missing."
        raise Damaged(f"{problem} {_offer(path, resume)}") from None
    if not (resume and isinstance(checkpoint.underway, str)):
        return checkpoint
    apart = path.with_name(Path(checkpoint.underway).name)
    try:
        return dataclasses.replace(checkpoint, underway=read_data(apart)["underway"])
    except Damaged:
        fate = "damaged" if apart.exists() else "gone"
        logging.getLogger("troupe").warning(f"{apart} is {fate}, so experience is gathered anew.")
        return checkpoint


def trusted(
    checkpoint: Checkpoint, path: Path, store: Store, named: Mapping[str, str]
) -> Checkpoint:
    """It, ready to give its policies, with the users' modules that are `named` in place."""
    if not (checkpoint.written_here or store.holds(path)):
        require_named(checkpoint.config, path, [*named, "algorithm"])  # which no policy needs
    return checkpoint.with_code(named)


def require_named(settings: Mapping[str, Any], path: Path, named: Collection[str]) -> None:
    """What was written elsewhere must not choose code for us to run."""
    for setting, name in plugins.named_in(settings).items():
        if setting not in named:
            raise UserError(
                f"{path} was written elsewhere, and its {setting} {name!r} is a program. "
                f"If you trust it, name it yourself: --set {setting}={plugins.short(name)}"
            )


def is_whole(path: Path) -> bool:
    try:
        Checkpoint.read(path)
    except Damaged:
        return False
    return True


def _offer(damaged: Path, resume: bool) -> str:
    folder = RunFolder(damaged.parent.parent)
    earlier = folder.numbered() if damaged.parent == folder.checkpoint().parent else []
    if damaged in earlier:
        earlier = earlier[: earlier.index(damaged)]
    if other := next(filter(is_whole, reversed(earlier)), None):
        flags = ["--resume", "-n"] if resume else ["--load"]
        return f"The one before it is whole: give {shlex.join([*flags, other.as_posix()])}"
    if resume and is_whole(best := folder.checkpoint("best")):
        return f"A new run can start from its best: give {shlex.join(['--load', best.as_posix()])}"
    return "No other of the run's is whole. Start a new run." if resume else "Give --load another."


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # on Windows, one that is being read
            path.unlink()
