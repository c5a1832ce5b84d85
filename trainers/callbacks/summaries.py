"""A Unity run's TensorBoard summaries, with ML-Agents' tags, meanings, steps and folders."""

import math
from collections import defaultdict
from collections.abc import Mapping

import yaml

from .. import plugins
from ..checkpoint.run_folder import RunFolder
from ..contract import HISTOGRAM, Statistic
from ..reports import Row
from ..reports import mlagents_tags as tags
from ..reports.tensorboard import TensorBoardLogger
from ..settings import OnPolicy
from ..training.trainer import Trainer
from .base import FolderCallback, TrainingRun
from .logging import MAX_UNITY_STATISTICS

_NAME = "the summaries for TensorBoard"
_NORMAL_ENTROPY = 0.5 * math.log(math.tau * math.e)  # at a standard deviation of 1
_ACTION_SCALE = 3  # ML-Agents' on-policy trainers divide a sample by this to get the action


class SummaryWriter(FolderCallback):
    """It only reads from the trainer and asks for no row, so it changes no result."""

    def on_start(self, run: TrainingRun) -> None:
        self._is_on = run.is_unity and not run.trainer.config.is_offline
        self._behaviors: dict[str, _Summaries] = {}
        self.on_tick(run, [])

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if not self._is_on:
            return
        if len(self._behaviors) < len(run.trainer.learners):
            self._add_behaviors(run)
        for row in rows:
            self._behaviors[row["behavior"]].add_update(row)
        for own in self._behaviors.values():
            own.add_episodes()
            if own.is_due():
                self._share_statistics(run)
                with run.failures.deferred(_NAME):
                    own.write()

    def before_checkpoint(self, run: TrainingRun) -> None:
        self.on_tick(run, [])  # a signal may have cut the last tick short
        for own in self._behaviors.values():
            with run.failures.deferred(_NAME):
                own.sync()

    def _add_behaviors(self, run: TrainingRun) -> None:
        self._share_statistics(run)  # a behavior gets none from before it appeared
        for behavior in run.trainer.learners.keys() - self._behaviors.keys():
            own = self._behaviors[behavior] = _Summaries(run.trainer, behavior, self._folder)
            run.resources.callback(own.close)
            with run.failures.deferred(_NAME):
                own.rewind()

    def _share_statistics(self, run: TrainingRun) -> None:
        """As in ML-Agents, every behavior gets all of the game's statistics."""
        if self._behaviors:
            recorded = run.env.recorded_statistics()
            for own in self._behaviors.values():
                own.add_statistics(recorded)


class _Summaries:
    """One behavior's values since its last summary, and its event file."""

    def __init__(self, trainer: Trainer, behavior: str, folder: RunFolder) -> None:
        self._trainer, self._behavior, self._folder = trainer, behavior, folder
        self._learner = learner = trainer.learners[behavior]
        self._period: int = trainer.config.output(behavior, "summary_freq")
        self._written = learner.frames  # no summary up to here is still to come
        self._values: dict[str, Statistic] = defaultdict(Statistic)
        self._logger: TensorBoardLogger | None = None  # opened on first use
        self._episodes, self._groups = learner.recent.watch(), learner.recent_groups.watch()

    def rewind(self) -> None:
        """Drop the summaries that came after the checkpoint that the run resumes from."""
        if self._folder.of_behavior(self._behavior).is_dir():
            self._open()

    def add_statistics(self, recorded: Mapping[str, Statistic]) -> None:
        for name, statistic in recorded.items():
            if name in self._values or len(self._values) < 2 * MAX_UNITY_STATISTICS:
                self._values[name].merge(statistic)

    def add_episodes(self) -> None:
        values, settings = self._values, self._learner.settings
        for episode in self._episodes:
            own = episode.total - episode.group_total
            values[tags.REWARD].add(own, HISTOGRAM)
            values[tags.LENGTH].add(episode.length - 1)  # ML-Agents leaves out the last step
            if settings.reward_scale:
                learned = own + settings.group_reward * episode.group_total
                values[tags.EXTRINSIC_REWARD].add(settings.reward_scale * learned)
            pools = self._trainer.opponent_pool
            if pools and episode.terminated and (pool := pools.pools.get(self._behavior)):
                values[tags.ELO].add(pool.elo)
        for episode in self._groups:
            values[tags.GROUP_REWARD].add(episode.total, HISTOGRAM)
        self._episodes.clear()
        self._groups.clear()

    def add_update(self, row: Row) -> None:
        values = tags.tagged(row, tags.COLUMNS)
        if length := row.get("length_mean"):
            values |= {
                tag: mean * length for tag, mean in tags.tagged(row, tags.PER_EPISODE).items()
            }
        if row.get("entropy") is not None:
            values[tags.ENTROPY] = self._entropy(row["entropy"])
        if row.get("alpha") is not None:
            kinds = self._learner.policy.spec.action_kinds
            values |= {tags.TEMPERATURE.format(kind.title()): row["alpha"] for kind in kinds}
        if row.get("clip_fraction") is not None and tags.POLICY_LOSS in values:
            values[tags.POLICY_LOSS] = abs(values[tags.POLICY_LOSS])
        for name, tag in tags.SETTINGS.items():
            if isinstance(getattr(self._learner.settings, name, None), int | float):
                values[tag] = self._scheduled(name, row)
        for tag, value in values.items():
            self._values[tag].add(value)

    def is_due(self) -> bool:
        return self._learner.frames // self._period > self._written // self._period

    def write(self) -> None:
        values, self._values = self._values, defaultdict(Statistic)
        scalars = {tag: statistic.value for tag, statistic in values.items()}
        lessons = (
            dict.fromkeys(self._trainer.config.parameters, 0) | self._trainer.curriculum.lessons()
        )
        scalars |= {tags.LESSON.format(name): lesson for name, lesson in lessons.items()}
        histograms = {f"{tag}_hist": own.samples for tag, own in values.items() if own.samples}
        try:
            step = self._learner.frames // self._period * self._period
            self._open().add_verbatim(scalars, histograms, step)
        finally:
            self._written = self._learner.frames

    def sync(self) -> None:
        if self._logger:
            self._logger.sync()

    def close(self) -> None:
        if self._logger:
            self._logger.close()

    def _open(self) -> TensorBoardLogger:
        if not self._logger:
            self._logger = TensorBoardLogger(
                self._folder.of_behavior(self._behavior), self._written
            )
            settings = plugins.as_text(self._trainer.config.behavior(self._behavior).as_data())
            self._logger.add_text("Hyperparameters", yaml.safe_dump(settings), self._written)
        return self._logger

    def _entropy(self, total: float) -> float:
        """ML-Agents sums over branches, but averages over continuous actions, before it scales."""
        policy = self._learner.policy
        if not (count := policy.spec.continuous):
            return total
        if policy.head.is_plain and self._learner.settings.FAMILY == OnPolicy.FAMILY:
            continuous = policy.log_std.sum().item() + count * _NORMAL_ENTROPY
            return total - continuous + continuous / count + math.log(_ACTION_SCALE)
        return total / count

    def _scheduled(self, name: str, row: Row) -> float:
        """A setting's value in the update of that row, which may have begun a while ago."""
        settings, frames = self._learner.settings, self._learner.frames
        start, end = getattr(settings, name), getattr(settings, f"{name}_end", None)
        progress = self._trainer.progress(self._behavior) * row["frames"] / frames
        return float(start if end is None else start + progress * (end - start))
