"""A search's folder: its record of the trials, and a run folder for each of them."""

import contextlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..contract import UserError, warn
from ..files import is_inside, write_atomic

VERSION = 1
RUNNING, COMPLETE, PRUNED, FAILED = STATES = ("running", "complete", "pruned", "failed")
_SECONDS_TO_SAVE = 120.0  # that a run gets, after its search was killed


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]  # that were drawn. Trial 0, the defaults, has none.
    state: str = RUNNING
    steps: list[tuple[int, float]] = field(default_factory=list)  # the scores that pruning compares
    score: float | None = None  # the final one
    error: str | None = None
    confirmed: dict[str, float | None] = field(default_factory=dict)  # by seed; None is a failure

    @property
    def name(self) -> str:
        return f"trial-{self.number}"


@dataclass
class SearchRecord:
    total: int  # of trials
    config: dict[str, Any]  # that all trials share, as it was when the first began
    space: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    winner: int | None = None  # of the last confirmation that ended
    best_digest: str | None = None  # of best.yaml as it was written, to tell a user's edits

    def drawn(self) -> list[tuple[str, Any]]:
        return [pair for trial in self.trials for pair in trial.settings.items()]


@dataclass(frozen=True)
class SearchFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "search.json"

    @property
    def best(self) -> Path:
        return self.path / "best.yaml"

    def exists(self) -> bool:
        return os.path.isfile(self.record)  # noqa: PTH113 (must not raise)

    def trial(self, number: int) -> RunFolder:
        return RunFolder(self.path / f"trial-{number}")

    def confirmation(self, number: int) -> RunFolder:
        """The seed group in which a trial's settings are trained again."""
        return RunFolder(self.path / f"confirm-{number}")

    def write(self, record: SearchRecord) -> None:
        content = json.dumps({"version": VERSION, **asdict(record)}, indent=1)
        write_atomic(self.record, f"{content}\n".encode())
        with contextlib.suppress(OSError):  # a plain --resume takes the run with the newest config
            os.utime(RunFolder(self.path).config)

    def read(self) -> SearchRecord:
        try:
            data = json.loads(self.record.read_bytes())
            if (version := data.pop("version")) != VERSION:
                problem = f"has format {version}, and this troupe reads up to {VERSION}"
                raise UserError(f"{self.record} {problem}. Upgrade troupe.")
            return _checked(SearchRecord(**data))
        except OSError as error:
            raise UserError(f"Cannot read {self.record}: {error.strerror}.") from None
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise self.damaged() from None

    def damaged(self) -> UserError:
        return UserError(f"{self.record} is damaged. Put back a copy of it, or start a new search.")

    def wait_for_runs(self) -> None:
        """The runs of a search that was killed take a moment to save, and hold their locks."""
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        for run in self._runs():
            if not is_inside(run.path, self.path):
                fix = "Put what it stands for in its place."
                raise UserError(f"{run.path} is a link out of the search. {fix}")
            if _is_locked(run):
                warn("Waiting for %s to stop.", run.path)
                while _is_locked(run) and time.monotonic() < deadline:
                    time.sleep(0.2)
            with run.locked():  # which explains what is wrong, if anything still is
                pass

    def _runs(self) -> Iterator[RunFolder]:
        for pattern in ("trial-*", "confirm-*", "confirm-*/seed-*", "check"):
            yield from (RunFolder(path) for path in self.path.glob(pattern) if path.is_dir())


def confirmed_groups(store: Path, name: str) -> list[str]:
    """If `name` is a search, return the names of its winner's seed group and of the defaults'."""
    if not (folder := _named(store, name)).exists():
        return []
    if (winner := folder.read().winner) is None:
        raise UserError(
            f"{folder.path} is a search with no winner yet. Finish it with --resume, or name one "
            f"of its runs, as in --plot {name}/trial-0."
        )
    groups = (folder.confirmation(number).path.name for number in dict.fromkeys([winner, 0]))
    return [Path(name, group).as_posix() for group in groups]


def winning_run(store: Path, name: str) -> str | None:
    """If `name` is a search, return the name of its winner's run with the best score."""
    if not (groups := confirmed_groups(store, name)):
        return None
    record = _named(store, name).read()
    scores = record.trials[record.winner or 0].confirmed
    seed = max(scores, key=lambda seed: -math.inf if (score := scores[seed]) is None else score)
    return f"{groups[0]}/seed-{seed}"


def _named(store: Path, name: str) -> SearchFolder:
    return SearchFolder(store / name if os.path.isdir(store / name) else Path(name))  # noqa: PTH112


def remove_checkpoints(run: RunFolder) -> None:
    """Leave a run only its settings and its metrics."""
    shutil.rmtree(run.checkpoint().parent, ignore_errors=True)
    _remove(*run.path.glob("*.onnx"))


def remove_experience(run: RunFolder) -> None:
    """Leave a run its last and best policies, without a replay buffer of gigabytes."""
    _remove(*run.numbered(), *run.checkpoint().parent.glob("*.experience"))


def _remove(*paths: Path) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


def _is_locked(run: RunFolder) -> bool:
    try:
        with run.locked():
            return False
    except UserError as error:
        return "Another trainer" in str(error)


def _checked(record: SearchRecord) -> SearchRecord:
    """Give the trials their types. This raises a plain error for a record that is not whole."""
    entries: list[Any] = record.trials
    record.trials = [Trial(**entry) for entry in entries]
    record.total, record.config, record.space = (
        int(record.total),
        {**record.config},
        {**record.space},
    )
    for number, trial in enumerate(record.trials):
        trial.steps = [(int(step), float(score)) for step, score in trial.steps]
        trial.score = float(str(trial.score)) if trial.state == COMPLETE else None
        trial.confirmed = {
            seed: None if score is None else float(score) for seed, score in trial.confirmed.items()
        }
        drawn = record.space.keys() if number else set()
        if (trial.number, trial.settings.keys()) != (number, drawn) or trial.state not in STATES:
            raise ValueError
    if record.winner not in (None, *range(len(record.trials))):
        raise ValueError
    return record
