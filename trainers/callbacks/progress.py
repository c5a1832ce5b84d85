"""The progress display: a bar in a terminal, and plain lines anywhere else."""

import contextlib
import sys
from collections import deque
from time import monotonic as clock

from tqdm import tqdm

from ..reports import Row
from ..training.scores.summary import EVALUATION, MAX_INCOMPLETE, Scores
from .base import BuiltinCallback, TrainingRun

_RATE_WINDOW = 120.0  # seconds; the rate is a recent one, since a prefill or rendering changes it


class ProgressDisplay(BuiltinCallback):
    def on_start(self, run: TrainingRun) -> None:
        self._trainer, spent = run.trainer, run.trainer.budget_spent()
        self._samples = deque([(clock(), run.trainer.step(), spent or 0)])
        self._bar = None
        self._next_time, self._shown_step = clock(), -1
        if sys.stderr.isatty():
            layout = "{desc}" if spent is None else "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=1.0, bar_format=layout, dynamic_ncols=True)

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if (rows or self._bar is not None) and (now := clock()) >= self._next_time:
            self._next_time = now + (10.0 if self._bar is None else 0.5)
            self._show()

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        if scores.source == EVALUATION:
            self._shown_step = -1  # so that the last line has the final evaluation

    def on_exit(self, run: TrainingRun) -> None:
        if self._shown_step != self._trainer.step():
            self._show()
        if self._bar is not None:
            self._bar.close()

    def _recent(self, step: int, spent: float) -> tuple[float, int, float]:
        """The seconds, steps and fraction of the budget that have passed within the window."""
        now, samples = clock(), self._samples
        if step > samples[-1][1]:  # so that a long update is measured as a whole
            samples.append((now, step, spent))
        while len(samples) > 2 and now - samples[1][0] >= _RATE_WINDOW:
            samples.popleft()
        first_time, first_step, first_spent = samples[0]
        return max(now - first_time, 1e-9), step - first_step, spent - first_spent

    def _show(self) -> None:
        step, unit = self._trainer.step(), self._trainer.unit
        self._shown_step, budget_spent = step, self._trainer.budget_spent()
        spent = min(budget_spent or 0, 1.0)
        seconds, steps, gained = self._recent(step, spent)
        line = f"{step:,} {unit}"
        if (latest := self._trainer.evaluation.scores) and latest["source"] == EVALUATION:
            line += f", return {latest['return_mean']:,.1f}"
        if unit == "frames":
            scores = self._trainer.training_scores()
            line += f", training return {f'{scores.return_mean:,.1f}' if scores else '-'}"
            if scores and scores.incomplete > MAX_INCOMPLETE:
                line += " so far"
            if scores and scores.elo is not None:
                line += f", Elo {scores.elo:,.0f}"
        line += f", {steps / seconds:,.0f} {unit}/s"
        if gained > 0:
            line += f", {tqdm.format_interval(seconds * (1 - spent) / gained)} left"
        if self._bar is None:
            line = line if budget_spent is None else f"{spent:4.0%} {line}"
            with contextlib.suppress(OSError):  # Ctrl-C also ends a `tee` that was reading
                print(line, file=sys.stderr, flush=True)
        else:
            self._bar.n = spent
            self._bar.set_description_str(line)
