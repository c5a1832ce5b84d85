"""Running a search's trials: drawing each, pruning it, and recording how it ended."""

import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from time import monotonic as clock

from ..checkpoint.run_folder import RunFolder
from ..cluster.launcher import Job, Launcher, Outcome, print_line
from ..config.schema import Config
from ..contract import UserError, warn
from ..files import WriteError
from ..training.scores.summary import may_be_too_high
from . import configs, study
from .evaluation import STEPS, score_in
from .folder import (
    COMPLETE,
    FAILED,
    PRUNED,
    RUNNING,
    SearchFolder,
    SearchRecord,
    Trial,
    remove_checkpoints,
)
from .space import Space

_SAME_ERRORS = 3  # trials in a row, after which the defaults are checked again
_SECONDS_PER_LINE = 10.0  # of progress
_MAX_SEEN_LINES = 10_000


@dataclass
class Search:
    folder: SearchFolder
    record: SearchRecord
    space: Space
    config: Config  # the defaults, with the user's settings
    launcher: Launcher
    job: Callable[[Config], Job]  # makes the training of one run
    debug: bool = False  # whether to print the tracebacks of runs that fail
    _seen: set[str] = field(default_factory=set)
    _last_line: float = field(default_factory=clock)
    _errors: list[str] = field(default_factory=list)  # of the latest trials, if they all failed

    def save(self) -> None:
        self.folder.write(self.record)

    def run_trials(self) -> None:
        for trial in self.record.trials:
            if trial.state != RUNNING:  # a kill may have come between the record and this
                remove_checkpoints(self.folder.trial(trial.number))
        self.launcher.run(self._jobs(), self._on_end, self._on_line)
        if not any(trial.state == COMPLETE for trial in self.record.trials):
            raise UserError(f"Every trial has failed. The last: {self.record.trials[-1].error}")

    def show(self, folder: RunFolder, line: str) -> None:
        """Print a run's line, unless another run has printed the same."""
        if score := score_in(line):
            if clock() - self._last_line < _SECONDS_PER_LINE:
                return
            line = f"{score[0] / STEPS:.0%}, score {score[1]:,.2f}"
        elif not line or (shared := line.replace(str(folder.path), "")) in self._seen:
            return
        elif len(self._seen) < _MAX_SEEN_LINES:
            self._seen.add(shared)
        self._last_line = clock()
        print_line(folder, line, folder.path.relative_to(self.folder.path).as_posix())

    def score_of(self, outcome: Outcome, is_defaults: bool) -> float | str | None:
        """Return a run's score, or why it has none, or None if the run is to be resumed.

        An error that is no fault of the run's settings is raised.
        """
        if isinstance(outcome, dict):
            score = outcome["return_mean"]
            is_scored = score is not None and math.isfinite(score)
            if is_scored and not may_be_too_high(score, outcome["incomplete"]):
                return float(score)
            problem = "Too many episodes were cut short" if is_scored else "No episode ended"
            outcome = UserError(f"{problem}. Start anew, with a larger budget or --max-step.")
        if self.launcher.signal.requested:  # the same signal may have reached its process
            return None
        if not isinstance(outcome, Exception) or isinstance(outcome, WriteError):
            raise outcome
        if is_defaults and not _has_diverged(_message(outcome)):
            self._forget_failures(_message(outcome))
            raise outcome
        for note in getattr(outcome, "__notes__", ()) if self.debug else ():
            warn("%s", note)
        return _message(outcome)

    def _jobs(self) -> Iterator[tuple[RunFolder, Job]]:
        record = self.record
        for trial in [trial for trial in record.trials if trial.state == RUNNING]:
            yield from self._start(trial)
        while len(record.trials) < record.total:
            latest = self._errors[-_SAME_ERRORS:]
            if latest and latest.count(latest[0]) == _SAME_ERRORS and not _has_diverged(latest[0]):
                yield from self._check_defaults()
                continue
            trial = Trial(len(record.trials), {})
            if trial.number:
                defaults, seed = configs.defaults(self.config), self.config.run.seed
                trial.settings = study.draw(self.space, record.trials, defaults, seed)
            record.trials.append(trial)
            yield from self._start(trial)

    def _start(self, trial: Trial) -> Iterator[tuple[RunFolder, Job]]:
        run = self.folder.trial(trial.number)
        try:
            config = configs.with_settings(self.config, trial.settings)
        except UserError as error:
            self._end(trial, FAILED, error=str(error))
            return
        if twin := self._twin(trial):  # all trials have one seed, so it would score the same
            trial.steps, trial.score = [*twin.steps], twin.score
            self._end(trial, twin.state, twin.error)
            return
        if not run.checkpoint().exists():
            shutil.rmtree(run.path, ignore_errors=True)
            trial.steps = []
        self.save()
        yield run, self.job(configs.for_run(config, config.run.seed))

    def _twin(self, trial: Trial) -> Trial | None:
        ended = (other for other in self.record.trials if other.state in (COMPLETE, PRUNED))
        return next((other for other in ended if other.settings == trial.settings), None)

    def _check_defaults(self) -> Iterator[tuple[RunFolder, Job]]:
        """One update tells whether the settings are at fault or, say, the simulator has gone."""
        self._errors.clear()
        run, config = RunFolder(self.folder.path / "check"), self.config
        if run not in self.launcher.running:
            shutil.rmtree(run.path, ignore_errors=True)
            config = replace(config, run=replace(config.run, updates=1, wandb=False))
            yield run, self.job(configs.for_run(config, config.run.seed))

    def _trial_in(self, folder: RunFolder) -> Trial | None:
        number = folder.path.name.removeprefix("trial-")
        return self.record.trials[int(number)] if number.isdecimal() else None

    def _on_line(self, folder: RunFolder, line: str) -> None:
        trial, score = self._trial_in(folder), score_in(line)
        if not trial or trial.state != RUNNING:
            return
        self.show(folder, line)
        if score and all(step < score[0] for step, _ in trial.steps):
            trial.steps.append(score)
            # The defaults always finish, since the others are measured against them.
            if trial.number and study.should_prune(trial, self.record.trials):
                if folder in self.launcher.running:
                    self.launcher.running[folder].stop()
                self._end(trial, PRUNED)
            else:
                self.save()

    def _on_end(self, folder: RunFolder, outcome: Outcome) -> None:
        if not (trial := self._trial_in(folder)):
            if isinstance(outcome, BaseException):
                self.score_of(outcome, is_defaults=True)
            shutil.rmtree(folder.path, ignore_errors=True)
            return
        if trial.state == RUNNING:
            if (result := self.score_of(outcome, is_defaults=not trial.number)) is None:
                return
            if isinstance(result, str):
                self._errors.append(result)
                self._end(trial, FAILED, error=result)
            else:
                trial.score = result
                self._end(trial, COMPLETE)
        remove_checkpoints(folder)

    def _end(self, trial: Trial, state: str, error: str | None = None) -> None:
        trial.state, trial.error = state, error
        if state != FAILED:
            self._errors.clear()
        self.save()
        self._last_line = clock()
        ended = sum(other.state != RUNNING for other in self.record.trials)
        count = f"{ended}/{max(self.record.total, len(self.record.trials))}"
        warn("[%s] %s (%s): %s", count, trial.name, describe(trial), _ending(trial))

    def _forget_failures(self, message: str) -> None:
        """Trials that ended as the defaults did say nothing of their settings. They run again."""
        for trial in self.record.trials:
            if trial.error == message:
                trial.state, trial.error = RUNNING, None
        self.save()


def describe(trial: Trial) -> str:
    """Its settings, as --set takes them."""
    values = {name: str(value).replace(" ", "") for name, value in trial.settings.items()}
    return " ".join(f"{name}={value}" for name, value in values.items()) or "the defaults"


def _ending(trial: Trial) -> str:
    if trial.state == PRUNED:
        step, score = trial.steps[-1]
        return f"pruned at {step / STEPS:.0%}, on {score:,.2f}"
    return f"failed. {trial.error}" if trial.state == FAILED else f"score {trial.score:,.2f}"


def _message(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def _has_diverged(message: str) -> bool:
    return "Learning diverged" in message
