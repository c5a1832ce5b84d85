"""A run's checkpoints (the last, the best and a few numbered ones) and its ONNX exports."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from ..checkpoint import state
from ..checkpoint.run_folder import RunFolder
from ..export import target_version
from ..files import write_atomic
from ..reports import Row
from ..training.scores.summary import Scores
from ..training.trainer import Trainer
from .base import FolderCallback, TrainingRun
from .best import BestCheckpoint
from .timer import Timer

INLINE_BYTES = 2**20  # experience beyond this size is stored once, in a file of its own


class CheckpointWriter(FolderCallback):
    def on_start(self, run: TrainingRun) -> None:
        self._timer = Timer(run, run.trainer.config.run.save_frequency, seconds=180)
        self._best = BestCheckpoint(self._folder, run.trainer)
        self._folder.remove_partial_files()
        write_initial(run.trainer, self._folder)

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if rows and self._timer.is_due():
            self._save(run)

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        with run.failures.deferred("best.pt"):
            self._best.offer(scores)

    def on_exit(self, run: TrainingRun) -> None:
        if run.trainer.can_save:
            self._save(run)
        else:
            with run.failures.deferred("best.pt"):
                self._best.write()

    def _save(self, run: TrainingRun) -> None:
        folder, step = self._folder, run.trainer.step()
        for callback in run.callbacks:
            callback.before_checkpoint(run)
        with run.failures.deferred("best.pt"):  # first, since a resume repeats no evaluation
            self._best.write(or_latest=True)
        _write(run.trainer, folder.checkpoint(), folder.checkpoint(step))
        if keep := run.trainer.config.run.keep_checkpoints:
            _remove([path for path in folder.numbered() if int(path.stem) <= step][:-keep])
        for callback in run.callbacks:
            callback.after_checkpoint(run)


class OnnxExporter(FolderCallback):
    """Exports each policy of a Unity run whenever a checkpoint is written."""

    def after_checkpoint(self, run: TrainingRun) -> None:
        if not run.is_unity:
            return
        from ..export.unity_model import to_onnx

        for behavior, policy in run.policies.items():
            # A stored policy's layout may be unknown until its behavior appears.
            if not target_version.needs_player(policy.spec):
                write_atomic(self._folder.exported_model(behavior), to_onnx(policy))


def write_initial(trainer: Trainer, folder: RunFolder) -> None:
    """Write the config and the checkpoint that a resume needs."""
    folder.write_config(trainer.config.as_yaml())
    _write(trainer, folder.checkpoint())


def _write(trainer: Trainer, last: Path, *copies: Path) -> None:
    """A kill at any point leaves `last` intact, beside the experience file that it names."""
    checkpoint = trainer.checkpoint()
    for behavior, learner in trainer.learners.items():
        learner.require_finite(checkpoint.behaviors[behavior]["state"], learner.updates)
    if state.size_of(checkpoint.in_flight) > INLINE_BYTES:
        experience = last.with_name(f"{trainer.total('frames')}.experience")
        checkpoint = checkpoint.with_experience_in(experience)
    checkpoint.write(last)
    trainer.saved_at = trainer.step()
    checkpoint.write(*copies)
    ours = [path for path in last.parent.glob("*.experience") if path.stem.isdecimal()]
    _remove(path for path in ours if path.name != checkpoint.in_flight)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # Windows cannot remove a file that is being read
            path.unlink()
