"""Stopping troupe by the same rule as the peers."""

from benchmarks.race.target import EPISODES, is_reached
from trainers.callbacks.base import Callback, TrainingRun
from trainers.reports import Row
from trainers.training.scores.episodes import EpisodeResult


class AtTarget(Callback):
    def on_update(self, run: TrainingRun, metrics: Row) -> None:
        ended = run.trainer.learners["agent"].recent.ended[-EPISODES:]
        if is_reached(run.trainer.config.run.env, [EpisodeResult(*row[1:]).total for row in ended]):
            run.stop()
