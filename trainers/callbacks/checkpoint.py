"""A run's checkpoint files: the last, the best, a few numbered ones, and their experience."""

import contextlib
from pathlib import Path

from .. import plugins
from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..checkpoint.policies import require_rebuildable
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.storage import CorruptCheckpoint
from ..training.trainer import Trainer

INLINE_BYTES = 2**20  # experience beyond this is stored once, in a file of its own


class CheckpointWriter:
    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        self._folder, self._trainer = folder, trainer
        self._best: Checkpoint | None = None  # not yet written
        with contextlib.suppress(
            CorruptCheckpoint
        ):  # it may be newer than the checkpoint that we resume
            stored = Checkpoint.read(folder.checkpoint("best")).run["best_score"]
            scores = [it for it in (trainer.best_score, stored) if it is not None]
            trainer.best_score = max(scores, default=None)

    def begin(self) -> None:
        """Write what a resume needs."""
        self._folder.write_config(self._trainer.config.as_yaml())
        self._write(self._folder.checkpoint())

    def create(self) -> None:
        """As `begin`, for a new run, which is refused if it could not be read back."""
        for behavior, learner in self._trainer.learners.items():
            config = self._trainer.config.behavior(behavior)
            if plugins.names_code(config.algorithm):
                require_rebuildable(learner.policy, config.as_data())
        self.begin()

    def note_best(self) -> None:
        """Until the score has settled the latest counts as best, so that early luck cannot win."""
        trainer, score = self._trainer, self._trainer.score()
        best = trainer.best_score
        if best is None or (score is not None and trainer.settled() and score > best):
            trainer.best_score = score if trainer.settled() else None
            self._best = trainer.checkpoint(whole=False)

    def save_best(self) -> None:
        """Call this before `save`, whose checkpoint has the best score."""
        if self._best and not state.not_finite(self._best.behaviors):
            self._best.write(self._folder.checkpoint("best"))
        self._best = None

    def save(self) -> None:
        folder, step = self._folder, self._trainer.step()
        self._write(folder.checkpoint(), folder.checkpoint(step))
        if keep := self._trainer.config.run.keep_checkpoints:
            _remove([it for it in folder.numbered() if int(it.stem) <= step][:-keep])

    def _write(self, last: Path, *copies: Path) -> None:
        """Each step leaves `last` whole, beside the experience that it names."""
        trainer, checkpoint = self._trainer, self._trainer.checkpoint()
        for behavior, learner in trainer.learners.items():
            learner.require_finite(checkpoint.behaviors[behavior]["state"], learner.updates)
        if state.size_of(checkpoint.in_flight) > INLINE_BYTES:
            apart = last.with_name(f"{trainer.total('frames')}.experience")
            checkpoint = checkpoint.with_experience_in(apart)
        checkpoint.write(last)
        trainer.saved_at = trainer.step()
        checkpoint.write(*copies)
        ours = [it for it in last.parent.glob("*.experience") if it.stem.isdecimal()]
        _remove([it for it in ours if it.name != checkpoint.in_flight])


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # on Windows, one that is being read
            path.unlink()
