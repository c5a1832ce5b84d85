"""The rows of docs/results/algorithms.md: training one seed of a row, and scoring it."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from envs.mujoco.builtin.tasks import TASKS
from envs.runtime.system import cores

ROOT = Path(__file__).parents[1]
FIRST_SEED = 1000  # those below 10 are for tuning


@dataclass(frozen=True)
class Row:
    name: str  # algorithm/task, and perhaps /note
    seeds: int = 1
    episodes: int = 32
    flags: str = ""
    test_flags: str = ""
    published: Sequence[float] = ()
    skipped_seeds: int = 0  # the first ones, if settings were chosen from their results

    @property
    def algorithm(self) -> str:
        return self.name.split("/")[0]

    @property
    def task(self) -> str:
        return self.name.split("/")[1]

    def arguments(self, seed: int) -> list[str]:
        """The arguments of the command that trains this seed."""
        flags = shlex.split(self.flags)
        task = [] if "-e" in flags else ["-e", self.task]
        return ["-a", self.algorithm, *task, *flags, "--seed", str(seed)]


@dataclass(frozen=True)
class Attempt:
    """One seed of a row. Its folder is an ordinary run, with a score once that has finished."""

    row: Row
    seed: int
    store: Path

    @property
    def folder(self) -> Path:
        return self.store / f"{self.row.name.replace('/', '-').replace(' ', '-')}-{self.seed}"

    def metrics(self) -> dict[str, float] | None:
        path = self.folder / "score.json"
        return json.loads(path.read_text()) if path.exists() else None

    @property
    def score(self) -> float:
        return (self.metrics() or {})["score"]

    def finish(self) -> None:
        """Train on one core from any checkpoint, and then test."""
        if self.metrics():
            return
        start = [*self.row.arguments(self.seed), "--set", "video_seconds=0"]
        trained = self._troupe(["--resume"] if self.folder.exists() else start)
        plain = ["-e", f"gymnasium:{self.row.task}"] if self.row.task in TASKS else []
        own = ["-i", "--iter", str(self.row.episodes), *shlex.split(self.row.test_flags)]
        tested = self._troupe([*own, *plain])
        metrics = {**tested["info"], "score": tested["return_mean"], "frames": trained["frames"]}
        partial = self.folder / "score.partial"
        partial.write_text(json.dumps({**metrics, "seconds": trained["seconds"]}))
        partial.replace(self.folder / "score.json")

    def _troupe(self, arguments: list[str]) -> Any:
        place = ["-n", self.folder.name, "--store-dir", str(self.store.absolute()), "--json"]
        return python("run.py", *arguments, *place, one_core=True)


def python(*arguments: object, one_core: bool = False) -> Any:
    """Run Python in the checkout, and return the last JSON object that it prints."""
    command = [sys.executable, *map(str, arguments)]
    environ = {**os.environ, "LOKY_MAX_CPU_COUNT": "1"} if one_core else None
    done = subprocess.run(command, cwd=ROOT, env=environ, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    return json.loads([line for line in done.stdout.splitlines() if line.startswith("{")][-1])


def stored(path: Path, run: Callable[[], object]) -> Any:
    """The result of `run`, which is kept there as JSON so that it runs only once."""
    if not path.exists():
        path.write_text(json.dumps(run()))
    return json.loads(path.read_text())


@contextmanager
def one_on_each_core() -> Iterator[ThreadPoolExecutor]:
    """After an error or Ctrl-C, it starts no further job."""
    pool = ThreadPoolExecutor(cores())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def finish_all(runs: Sequence[Attempt]) -> None:
    with one_on_each_core() as pool:
        for job in [pool.submit(run.finish) for run in runs]:
            job.result()


def matching(patterns: Sequence[str] = ()) -> list[Row]:
    """The rows whose names match any of the patterns, in any letter case, or else all."""
    table = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (names := {name for name in table if fnmatchcase(name.lower(), pattern.lower())}):
            sys.exit(f"No row matches {pattern!r}. The rows are:\n" + "\n".join(table))
        chosen |= names
    return [Row(name, **values) for name, values in table.items() if name in chosen]


def attempts(row: Row, store: Path, first_seed: int = FIRST_SEED) -> list[Attempt]:
    first_seed += row.skipped_seeds
    return [Attempt(row, first_seed + number, store) for number in range(row.seeds)]
