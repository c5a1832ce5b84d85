"""The best trials are partly the luckiest, so the winner is chosen on seeds that none has seen."""

import hashlib
import os
import statistics
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ..checkpoint.run_folder import RunFolder
from ..cluster.launcher import Job, Outcome
from ..contract import UserError, warn
from ..files import back_up_edits, digest, is_regular_file, write_atomic
from . import configs
from .folder import COMPLETE, Trial, remove_experience
from .search import Search, describe

FINALISTS = 3  # besides the defaults
_SEARCH_ONLY = ("seed:", "models:", "workers:")  # the lines of a config that best.yaml leaves out


class Finalist(NamedTuple):
    trial: Trial
    scores: list[float | None]  # on each fresh seed; None for a run that failed

    @property
    def mean(self) -> float | None:
        """A finalist that fails on any seed has none, and cannot win."""
        scores = [score for score in self.scores if score is not None]
        return statistics.fmean(scores) if scores == self.scores else None

    @property
    def std(self) -> float | None:
        scores = [score for score in self.scores if score is not None]
        return statistics.stdev(scores) if scores == self.scores and len(scores) > 1 else None

    def __str__(self) -> str:
        if self.mean is None:
            return f"failed on {self.scores.count(None)} of {len(self.scores)} seeds"
        return f"{self.mean:,.2f}" + ("" if self.std is None else f" +- {self.std:,.2f}")


def fresh_seeds(search: Search) -> list[int]:
    """Those that follow the trials' own seed."""
    run = search.config.run
    return [*range(run.seed + 1, run.seed + 1 + run.models)]


def confirm(search: Search) -> list[Finalist]:
    """Train the finalists again, and write best.yaml. Return them best first."""
    trials, seeds = _finalists(search), fresh_seeds(search)
    runs = {
        search.folder.confirmation(trial.number).seed(seed): (trial, seed)
        for trial in trials
        for seed in seeds
        if str(seed) not in trial.confirmed
    }
    if runs:
        names = ", ".join(trial.name for trial in trials)
        warn("Confirming %s on %d fresh seeds each.", names, len(seeds))
    search.launcher.run(_jobs(search, runs), partial(_on_end, search, runs), search.show)
    finalists = [
        Finalist(trial, [trial.confirmed[str(seed)] for seed in seeds]) for trial in trials
    ]
    # The sort is stable, so the defaults win a tie.
    finalists.sort(key=lambda each: (each.mean is None, -(each.mean or 0)))
    if finalists[0].mean is None:
        raise UserError(
            "Every finalist failed on a fresh seed, so there is no best.yaml to write. "
            "Search further, with --resume and a larger --tune."
        )
    _write_best(search, finalists)
    return finalists


def _finalists(search: Search) -> list[Trial]:
    """The defaults, and then the best trials that differ from them and from each other."""
    first, *others = search.record.trials
    complete = [trial for trial in others if trial.state == COMPLETE]
    chosen, seen = [first], [search.config]
    for trial in sorted(complete, key=lambda trial: -(trial.score or 0)):
        config = configs.with_settings(search.config, trial.settings)
        if len(chosen) <= FINALISTS and config not in seen:
            chosen.append(trial)
            seen.append(config)
    return chosen


def _jobs(
    search: Search, runs: dict[RunFolder, tuple[Trial, int]]
) -> Iterator[tuple[RunFolder, Job]]:
    for run, (trial, seed) in runs.items():
        config, seeds = configs.with_settings(search.config, trial.settings), fresh_seeds(search)
        group = search.folder.confirmation(trial.number)
        group.write_config(configs.for_run(config, seeds[0], len(seeds)).as_yaml())
        group.mark_as_group()
        yield run, search.job(configs.for_run(config, seed))


def _on_end(
    search: Search, runs: dict[RunFolder, tuple[Trial, int]], run: RunFolder, outcome: Outcome
) -> None:
    trial, seed = runs[run]
    if (result := search.score_of(outcome, is_defaults=not trial.number)) is None:
        return
    trial.confirmed[str(seed)] = None if isinstance(result, str) else result
    search.save()
    remove_experience(run)
    ending = f"failed. {result}" if isinstance(result, str) else f"score {result:,.2f}"
    warn("%s on seed %d: %s", trial.name, seed, ending)


def _write_best(search: Search, finalists: list[Finalist]) -> None:
    winner, record, path = finalists[0], search.record, search.folder.best
    defaults = next(each for each in finalists if not each.trial.number)
    seeds = ", ".join(map(str, fresh_seeds(search)))
    comments = [
        f"The best of {len(record.trials)} trials, for --config-file: {describe(winner.trial)}.",
        f"It scored {winner} on the seeds {seeds}, which no trial had used.",
        "No trial beat it there." if winner is defaults else f"The defaults, there: {defaults}.",
    ]
    config = configs.with_settings(search.config, winner.trial.settings)
    lines = [f"# {' '.join(comment.split())}\n" for comment in comments]
    lines += [
        line for line in config.as_yaml().splitlines(True) if not line.startswith(_SEARCH_ONLY)
    ]
    content = "".join(lines).encode()
    ours = (record.best_digest, hashlib.sha256(content).hexdigest())
    if os.path.lexists(path) and not (is_regular_file(path) and digest(path) in ours):
        back_up_edits(path)
    write_atomic(path, content)
    record.winner, record.best_digest = winner.trial.number, ours[1]
    search.save()
