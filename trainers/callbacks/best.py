"""best.pt: the policy with the best score, among scores that can be compared."""

import contextlib
import os
from dataclasses import replace
from typing import Any

from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.storage import CorruptCheckpoint
from ..contract import warn
from ..files import names_beside, writing
from ..training.scores.recent import MIN_WINDOW
from ..training.scores.record import task_of
from ..training.scores.summary import TRAINING, Scores
from ..training.trainer import Trainer


class BestCheckpoint:
    """The file holds its own score, since it may be newer than what a run resumes from."""

    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        self._path, self._trainer = folder.checkpoint("best"), trainer
        self._unwritten: Checkpoint | None = None
        self._best: dict[str, Any] | None = None  # its score, step and task, if it has a score
        with contextlib.suppress(CorruptCheckpoint):
            self._best = Checkpoint.read(self._path).run.get("best")

    def offer(self, scores: Scores) -> None:
        """Take the current policies, if their `scores` are the best. Of equals, the later wins."""
        trainer = self._trainer
        if scores.source == TRAINING and (scores.episodes < MIN_WINDOW or scores.may_be_too_high):
            return
        # Against opponents that learn too, only the rating shows progress.
        score = scores.return_mean if scores.elo is None else scores.elo
        # Episodes that were cut have not paid all their costs, so they rank below whole ones, and
        # among themselves by the step.
        if is_cut := scores.may_be_too_high:
            score /= max(scores.length_mean, 1)
        config, lessons = trainer.config, trainer.curriculum.lessons()
        task = [task_of(config.as_data()), lessons, scores.source, config.run.sample]
        if self._best and self._best["task"] != task:
            self._set_aside(self._best["step"])
        offered = {"score": score, "step": trainer.step(), "task": task, "is_cut": is_cut}
        if not self._best or _rank(offered) >= _rank(self._best):
            self._best = offered
            checkpoint = trainer.checkpoint(resumable=False)
            self._unwritten = replace(checkpoint, run=checkpoint.run | {"best": self._best})

    def write(self, or_latest: bool = False) -> None:
        """With `or_latest`, the current policies stand in until some have a score."""
        if or_latest and not self._best:
            self._unwritten = self._trainer.checkpoint(resumable=False)
        if self._unwritten and not state.not_finite(self._unwritten.behaviors):
            self._unwritten.write(self._path)
        self._unwritten = None

    def _set_aside(self, step: int) -> None:
        self.write()
        kept = next(
            name for name in names_beside(self._path, str(step)) if not os.path.lexists(name)
        )
        with writing(kept), contextlib.suppress(FileNotFoundError):
            self._path.rename(kept)
            warn("Earlier scores cannot be compared with the new ones. Their best is in %s.", kept)
        self._best = None


def _rank(best: dict[str, Any]) -> tuple[bool, float, int]:
    return not best.get("is_cut"), best["score"], best["step"]
