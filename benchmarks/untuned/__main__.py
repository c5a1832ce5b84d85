"""Compare troupe's defaults with Stable-Baselines3's, at equal frames and at equal time.

Usage:
  untuned [--tuning] [--seed N] [--seeds N] [--store-dir DIR] [ALGORITHM...]

Options:
  --tuning         Run the six tasks that the defaults were tuned on, and not the other six.
  --seed N         The first seed. Those below 10 are for tuning. [default: 1000]
  --seeds N        For each task. [default: 3]
  --store-dir DIR  Where the scores are kept. [default: save_model/untuned]

An ALGORITHM is ppo, sac or dqn. One run trains on each core, so use a quiet machine. Stop it at any
time: the same command goes on from the runs that had finished.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from docopt import docopt

from ..results import number
from ..rows import one_on_each_core, python, stored
from .aggregate import normalized, stratified_iqm
from .tasks import FRAMES, HELD_OUT, TASKS, TUNING


class Run(NamedTuple):
    score: float
    seconds: float


class Seed(NamedTuple):
    """One seed of one algorithm on one task."""

    algorithm: str
    task: str
    seed: int
    store: Path

    def run(self, library: str, frames: int, seconds: float | None = None) -> Run:
        limit = [] if seconds is None else [f"{seconds:.1f}"]
        arguments = [library, self.algorithm, self.task, str(self.seed), str(frames), *limit]
        path = self.store / f"{'-'.join(arguments)}.json"
        command = "-m", "benchmarks.untuned.libraries", *arguments
        return Run(**stored(path, lambda: python(*command, one_core=True)))

    def compare(self) -> list[Run]:
        """troupe's and the peer's runs at equal frames, the two at equal time, and a random one.

        For equal time, the slower library trains afresh in the time that the faster one took.
        """
        frames = TASKS[self.task].frames(self.algorithm)
        ours, theirs = self.run("troupe", frames), self.run("peer", frames)
        if ours.seconds < theirs.seconds:  # the peer's schedules can only count frames
            timed = ours, self.run("peer", round(frames * ours.seconds / theirs.seconds))
        else:
            timed = self.run("troupe", frames, theirs.seconds), theirs
        return [ours, theirs, *timed, self.run("random", 0)]


def report(results: dict[tuple[str, str], np.ndarray]) -> None:
    """Each result is [seeds, the five runs of `Seed.compare`, the fields of `Run`]."""
    sides = "troupe | Stable-Baselines3"
    print(f"| Trainer | Task | Frames | Random | {sides} | Seconds | At equal time |")
    print("|---" * 8 + "|")
    for (algorithm, task), runs in results.items():
        scores, seconds = runs.mean(0).T
        ours, theirs, *timed, random = map(number, scores)
        times = f"{seconds[0]:.0f} / {seconds[1]:.0f}"
        first = f"`{algorithm}`", task, f"{TASKS[task].frames(algorithm):,}"
        print(f"| {' | '.join([*first, random, ours, theirs, times, ' / '.join(timed)])} |")
    print(f"\n| IQM | Equal frames: {sides} | Equal time: {sides} |\n{'|---' * 5}|")
    for name in dict.fromkeys(algorithm for algorithm, _ in results):
        tasks = np.stack([runs[..., 0] for key, runs in results.items() if key[0] == name])
        shares = normalized(tasks[..., :-1], tasks[..., -1].mean(1))
        estimates = map(stratified_iqm, np.moveaxis(shares, -1, 0))
        cells = [f"{value:.2f} ({low:.2f} to {high:.2f})" for value, low, high in estimates]
        print(f"| `{name}` | {' | '.join(cells)} |")


def main() -> None:
    flags = docopt(__doc__)
    if unknown := {*flags["ALGORITHM"]} - FRAMES.keys():
        sys.exit(f"{min(unknown)} is not compared. Choose from {', '.join(FRAMES)}.")
    (store := Path(flags["--store-dir"])).mkdir(parents=True, exist_ok=True)
    seeds = range(first := int(flags["--seed"]), first + int(flags["--seeds"]))
    with one_on_each_core() as pool:
        jobs = {
            (algorithm, name): [pool.submit(Seed(algorithm, name, n, store).compare) for n in seeds]
            for algorithm in flags["ALGORITHM"] or FRAMES
            for name, task in (TUNING if flags["--tuning"] else HELD_OUT).items()
            if algorithm in task.algorithms
        }
        report({key: np.array([job.result() for job in row]) for key, row in jobs.items()})


if __name__ == "__main__":
    main()
