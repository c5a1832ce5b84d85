"""Evaluating the frozen policy during a run and at its end, and stopping at a target score."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import torch

from ..contract import Env, warn
from ..reports import Row
from ..training.evaluation import Evaluation
from ..training.playing import action_random, samples
from ..training.scores.gap import warn_of_gap
from ..training.scores.recent import MIN_WINDOW
from ..training.scores.summary import MAX_INCOMPLETE, MIN_EPISODES, TRUSTED_EPISODES, Scores
from .base import BuiltinCallback, TrainingRun

SEED_OFFSET = 2**28  # so that an evaluation plays other episodes than training and tests do
# The default schedule counts frames, since one that followed the clock would not resume exactly.
# Between two evaluations, training does so many times the work of one.
SPACING, SPACING_WHEN_WATCHED = 25, 5
_FIXED_COST = 500  # frames
_UPDATE_COST = 10  # frames of an environment that is known to be quick
_STAND_IN_SPACING = 1.05  # the growth of a run between two readings of the training score
_MIN_STEP_LIMIT = 2000  # at which an open episode is cut
_MOSTLY_OPEN = 0.25  # the fraction of incomplete episodes at which a training score says little


class Evaluator(BuiltinCallback):
    """Every evaluation starts from the same seed, so that their scores differ by the policy alone.

    If there can be no second environment, the training score stands in.
    """

    _env: Env | None = None  # made on first use

    def on_start(self, run: TrainingRun) -> None:
        self._run, self._trainer, self._settings = run, run.trainer, run.trainer.config.run
        settings = self._settings
        seed = settings.seed if settings.env_seed is None else settings.env_seed
        self._seed = (seed + SEED_OFFSET) % 2**31
        self._make_env = None
        # A self-play policy would only meet itself. Its Elo rating comes from training.
        if settings.eval_episodes and not run.trainer.opponent_pool:
            copies = min(settings.eval_episodes, settings.copies)
            self._make_env = run.env.eval_env_factory(self._seed, copies)
            if (idle := run.trainer.collector.idle_env) and (run.is_unity or not self._make_env):
                self._env, self._make_env = idle, lambda: idle
        run.trainer.row_requests.append(self._is_due_by_frequency)
        if run.trainer.evaluation.is_pending:
            self._evaluate()

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if rows and not self._trainer.finished():
            if not self._make_env:
                self._check_training_target()
            if self._is_due():
                self._evaluate()

    def on_finish(self, run: TrainingRun) -> None:
        if self._trainer.evaluation.step == self._trainer.step():
            return
        if not self._make_env and self._must_play_on():
            self._env = env = self._trainer.collector.local_env
            assert env
            self._make_env = lambda: env
        self._evaluate()

    def on_end(self, run: TrainingRun) -> None:
        final, training = self._trainer.evaluation.scores, self._trainer.training_scores()
        if final and training and not samples(run.env.kind, self._settings.sample):
            warn_of_gap(Scores.from_data(final), training, run.policies)

    def before_checkpoint(self, run: TrainingRun) -> None:
        record, trainer = run.trainer.evaluation, run.trainer
        if trainer.has_started:
            is_due = trainer.finished() or (bool(run.rows) and self._is_due())
            record.is_pending = is_due and record.step != trainer.step()

    def _is_due(self) -> bool:
        record = self._trainer.evaluation
        if self._settings.eval_frequency:
            return self._is_due_by_frequency()
        if not self._make_env:
            return self._work() >= _STAND_IN_SPACING * record.work
        is_watched = any(callback.watches_scores for callback in self._run.callbacks)
        is_watched |= self._settings.target_score is not None
        spacing = SPACING_WHEN_WATCHED if is_watched else SPACING
        return self._work() >= record.work + spacing * (record.cost + _FIXED_COST)

    def _is_due_by_frequency(self) -> bool:
        period, before = self._settings.eval_frequency, self._trainer.evaluation.step or 0
        return period is not None and self._trainer.step() // period > before // period

    def _work(self) -> int:
        """Updates count only beside quick environments. Any other may take nearly all the time."""
        if not self._run.env.is_builtin:
            return self._trainer.step()
        return self._run.frames + _UPDATE_COST * self._run.updates

    def _evaluate(self) -> None:
        trainer, record = self._trainer, self._trainer.evaluation
        is_scheduled, self._cost = self._is_due(), 0
        scores = self._frozen_scores() or trainer.training_scores()
        if is_scheduled:  # a final one must not shift the schedule of a run that goes on later
            record.work, record.cost = self._work(), self._cost
        record.step, record.is_pending = trainer.step(), False
        record.scores = asdict(scores) if scores else None
        if scores:
            for callback in self._run.callbacks:
                callback.on_evaluation(self._run, scores)

    def _frozen_scores(self) -> Scores | None:
        """No failure here ends a run, since the second environment may be the only cause."""
        if not self._make_env:
            return None
        stop = self._run.stop_request
        self._trainer.overlap.require_success()
        try:
            with stop:
                stop.check(updated=True)
                if not self._env:
                    with _own_global_generators(self._seed):
                        self._env = self._run.resources.enter_context(self._make_env())
                    self._run.save_logs(self._env)
                with _own_global_generators(self._seed):
                    return self._play(self._env)
        except Exception as error:
            self._make_env = None
            warn("The training score stands in, since an evaluation failed: %s", error)
            return None

    def _play(self, env: Env) -> Scores:
        trainer, target = self._trainer, self._target()
        env.reseed(self._seed)
        trainer.curriculum.send(env)
        policies = {behavior: learner.policy for behavior, learner in trainer.learners.items()}
        sampler = action_random(env.kind, self._settings.sample, self._seed)
        evaluation = Evaluation(policies, env, sampler)
        longest = 2 * trainer.learners.longest_episode()
        max_steps = max(longest, self._settings.max_steps or 0, _MIN_STEP_LIMIT)
        stop = self._run.stop_request
        while True:  # a score that reaches the target gets more episodes, until luck is ruled out
            problem = evaluation.play(
                self._settings.eval_episodes, max_steps, on_tick=lambda: stop.check(updated=True)
            )
            scores = evaluation.return_scores()
            if target is None or scores.return_mean < target or scores.may_be_too_high:
                break
            if scores.confirms(target):
                trainer.evaluation.confirmed = scores.return_mean
                break
            if problem and not scores.incomplete:  # a behavior is missing
                break
        self._cost = evaluation.frames
        return evaluation.scores()

    def _target(self) -> float | None:
        """It is a score in the task itself, and so no earlier lesson can meet it."""
        return self._settings.target_score if self._trainer.curriculum.is_complete() else None

    def _check_training_target(self) -> None:
        target, scores = self._target(), self._trainer.training_scores
        if target is None or not (current := scores()) or current.return_mean < target:
            return
        for longer in filter(None, map(scores, (MIN_EPISODES, TRUSTED_EPISODES))):
            if longer.incomplete <= MAX_INCOMPLETE and longer.confirms(target):
                self._trainer.evaluation.confirmed = current.return_mean

    def _must_play_on(self) -> bool:
        """Whether the policy has just learned to outlast every episode that it has finished.

        Training cannot tell that policy's score yet, so the one environment must play it out.
        That abandons the open episodes, so it is only for those that a resume would lose anyway.
        """
        trainer, scores = self._trainer, self._trainer.training_scores()
        if not (scores and self._settings.eval_episodes) or trainer.opponent_pool:
            return False
        is_open = scores.episodes >= MIN_WINDOW and scores.incomplete > _MOSTLY_OPEN
        collector = trainer.collector
        return bool(
            is_open and trainer.finished() and collector.local_env and not collector.state()
        )


@contextlib.contextmanager
def _own_global_generators(seed: int) -> Iterator[None]:
    """An environment may draw from these, and training's draws must not depend on evaluations."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
