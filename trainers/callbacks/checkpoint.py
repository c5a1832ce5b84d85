"""A run's checkpoints (the last, the best and a few numbered ones) and its ONNX exports."""

from pathlib import Path

from ..checkpoint import state
from ..checkpoint.run_folder import RunFolder
from ..export import target_version
from ..files import WriteError, write_atomic
from ..policies.policy import Policy
from ..reports import Row
from ..training.scores.summary import Scores
from ..training.trainer import Trainer
from .base import FolderCallback, TrainingRun
from .best import BestCheckpoint
from .numbered import NumberedCheckpoints, own_steps, remove
from .timer import Timer

INLINE_BYTES = 2**20  # experience beyond this size is stored once, in a file of its own


class CheckpointWriter(FolderCallback):
    def on_start(self, run: TrainingRun) -> None:
        self._timer = Timer(run, run.trainer.config.run.save_frequency, seconds=180)
        self._best = BestCheckpoint(self._folder, run.trainer)
        self._numbered = NumberedCheckpoints(self._folder, run.trainer)
        run.trainer.row_requests.append(self._numbered.is_due)
        self._folder.remove_partial_files()
        write_initial(run.trainer, self._folder)

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if not rows or run.trainer.finished():  # the end of the run saves
            return
        is_timed, numbered = self._timer.is_due(), self._numbered
        if numbered.is_due():
            self._save(run)
        elif is_timed:  # the clock's checkpoints must not displace those of an interval
            self._save(run, bool(run.trainer.config.run.save_frequency or not numbered.intervals()))

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        with run.failures.deferred("best.pt"):
            self._best.offer(scores)

    def on_exit(self, run: TrainingRun) -> None:
        if run.trainer.can_save:
            self._save(run)
        else:
            with run.failures.deferred("best.pt"):
                self._best.write()

    def _save(self, run: TrainingRun, is_numbered: bool = True) -> None:
        folder, step = self._folder, run.trainer.step()
        for callback in run.callbacks:
            callback.before_checkpoint(run)
        with run.failures.deferred("best.pt"):  # first, since a resume repeats no evaluation
            self._best.write(or_latest=True)
        if is_numbered:
            _write(run.trainer, folder.checkpoint(), folder.checkpoint(step))
            self._numbered.add(folder.checkpoint(step))
        else:
            _write(run.trainer, folder.checkpoint())
        for callback in run.callbacks:
            callback.after_checkpoint(run)


class OnnxExporter(FolderCallback):
    """Exports each policy of a Unity run whenever a checkpoint is written."""

    def on_start(self, run: TrainingRun) -> None:
        """A trainer may have been killed between its last checkpoint and the models."""
        if run.is_unity and self._is_numbered(run):
            with run.failures.deferred("an .onnx model"):
                pairs = own_steps(run.trainer).items()
                if not all(self._folder.numbered_model(*pair).exists() for pair in pairs):
                    self.after_checkpoint(run)

    def after_checkpoint(self, run: TrainingRun) -> None:
        if not run.is_unity:
            return
        folder, steps = self._folder, own_steps(run.trainer)
        for behavior, policy in run.policies.items():
            # A stored policy's layout may be unknown until its behavior appears.
            if not target_version.needs_player(policy.spec):
                with run.failures.deferred(f"the .onnx model of {behavior}"):
                    model = _exported(behavior, policy)
                    write_atomic(folder.exported_model(behavior), model)
                    if self._is_numbered(run):
                        write_atomic(folder.numbered_model(behavior, steps[behavior]), model)

    def _is_numbered(self, run: TrainingRun) -> bool:
        return self._folder.checkpoint(run.trainer.step()).exists()


def _exported(behavior: str, policy: Policy) -> bytes:
    try:
        from ..export.unity_model import to_onnx

        return to_onnx(policy)
    except Exception as error:  # whatever the cause, the policy can be exported later
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise WriteError(
            f"Cannot export {behavior}: {cause}. Its checkpoints are saved all the same, and "
            "--export tries one again."
        ) from error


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
    remove(path for path in ours if path.name != checkpoint.in_flight)
