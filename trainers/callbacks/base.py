"""The hooks of a callback, the view of the run that they are given, and the order of the calls."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoint.format import Checkpoint
from ..checkpoint.provenance import Provenance
from ..checkpoint.run_folder import RunFolder
from ..config.run_settings import UNITY
from ..contract import Env, UserError
from ..files import DeferredErrors, writing
from ..policies.policy import Policy
from ..reports import Row
from ..training.collector import EnvInfo
from ..training.scores.summary import Scores
from ..training.trainer import Trainer


class Callback:
    """Subclass this to follow a run or to stop it. Checkpoints do not store its attributes."""

    def on_start(self, run: "TrainingRun") -> None:
        """Called before the first environment step, and again at the start of each resume."""

    def on_update(self, run: "TrainingRun", metrics: Row) -> None:
        """Called with each row of progress.csv, as a dictionary. An empty cell may be None."""

    def on_evaluation(self, run: "TrainingRun", scores: Scores) -> None:
        """Called with each evaluation's scores, or with the training scores that stand in."""

    def on_end(self, run: "TrainingRun") -> None:
        """Called after the last checkpoint and video, unless an error or Ctrl-C ended the run."""


class BuiltinCallback(Callback):
    """Adds the hooks that only troupe's own callbacks need."""

    watches_scores = False  # whether it may act on an evaluation, and so wants them more often

    def on_tick(self, run: "TrainingRun", rows: list[Row]) -> None:
        """Called after every tick, with the rows of its updates. Most ticks have none."""
        for row in rows:
            self.on_update(run, run.with_statistics(row))

    def on_finish(self, run: "TrainingRun") -> None:
        """Called before any `on_exit`, unless an error or Ctrl-C ended the run."""

    def before_checkpoint(self, run: "TrainingRun") -> None:
        """Called to put on the disk whatever the next checkpoint counts."""

    def after_checkpoint(self, run: "TrainingRun") -> None:
        """Called once that checkpoint is written."""

    def on_exit(self, run: "TrainingRun") -> None:
        """Called however training ends, in reverse order, if this one's `on_start` succeeded."""


class FolderCallback(BuiltinCallback):
    """A callback that writes in the run's folder."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder


class TrainingRun:
    """A run in progress. Users' callbacks rely on `stop`, `folder` and the properties."""

    def __init__(
        self, trainer: Trainer, folder: Path | None, callbacks: Sequence[BuiltinCallback]
    ) -> None:
        self.trainer, self.folder, self.callbacks = trainer, folder, callbacks
        self.env, self.is_unity = trainer.collector.env, trainer.collector.env.kind in UNITY
        self.stop_request = trainer.collector.stop_request()
        self.failures = DeferredErrors()  # of the files that training can continue without
        self.resources = contextlib.ExitStack()  # released last, even after `on_end`
        self.rows: list[Row] = []  # of the latest tick
        self.video: Path | None = None  # the final one
        self._provenance: dict[str, Provenance] = {}  # by behavior

    def stop(self) -> None:
        """End the run after this tick, as a spent budget would. It can be resumed."""
        self.trainer.should_stop = True

    @property
    def frames(self) -> int:
        return int(self.trainer.total("frames"))

    @property
    def updates(self) -> int:
        return int(self.trainer.total("updates"))

    @property
    def episodes(self) -> int:
        return int(self.trainer.total("episodes"))

    @property
    def policies(self) -> dict[str, Policy]:
        """Each behavior's policy, on the CPU. Copy one to keep it, as training may change it."""
        for behavior, learner in self.trainer.learners.items():
            if behavior not in self._provenance:
                provenance = Provenance(behavior, self.trainer.config.as_data(), self._checkpoint)
                learner.policy.provenance = self._provenance[behavior] = provenance
        return self.trainer.policies()

    @property
    def side_channels(self) -> Sequence[Any]:
        """The user's side channels that serve the training players of this process."""
        return self.env.side_channels()

    def final_policies(self) -> dict[str, Policy]:
        """As `policies`, which then hold a checkpoint, and not the trainer with its buffers."""
        policies, checkpoint = self.policies, self._checkpoint()
        for provenance in self._provenance.values():
            provenance.source = checkpoint
        return policies

    def with_statistics(self, row: Row) -> Row:
        """A copy of the row as progress.csv has it. Unity's statistics go only to the charts."""
        return {**row} if self.is_unity else {**row, **self.trainer.statistics, **row}

    def save_logs(self, env: EnvInfo | Env) -> None:
        if self.folder:
            with self.failures.deferred("a player's log"), writing(self.folder / "player-*.log"):
                env.save_logs(self.folder)

    def train(self) -> None:
        """Train to the end, and call the callbacks in their order."""
        with self.resources, contextlib.ExitStack() as exits:
            for callback in self.callbacks:
                callback.on_start(self)
                exits.callback(callback.on_exit, self)
            # Signals are deferred until every `on_exit` has run, so none interrupts a save.
            with self.stop_request.listening(), exits.pop_all():
                for rows in self.trainer.ticks(self.stop_request):
                    self.rows = rows
                    for callback in self.callbacks:
                        callback.on_tick(self, rows)
                for callback in self.callbacks:
                    callback.on_finish(self)
            for callback in self.callbacks:
                callback.on_end(self)
        self.failures.check()

    def _checkpoint(self) -> Checkpoint | None:
        try:
            return self.trainer.checkpoint(resumable=False)
        except UserError:  # a user's algorithm holds what cannot be stored, unlike its policy
            return None
