"""Learn from experts with all five algorithms, one run on each core, and compare them.

Usage:
  imitation [--seed N] [--seeds N] [--store-dir DIR] [--plot FILE] PILLBOX [ROW...]

Options:
  --seed N         The first seed. Those below 10 are for tuning. [default: 1004]
  --seeds N        For each row. [default: 2]
  --store-dir DIR  Where the runs and imitation.npz are kept. [default: save_model/imitation]
  --plot FILE      Where the comparison is drawn. [default: docs/results/imitation.png]

PILLBOX is the folder `experts` of github.com/gkswamy98/pillbox. A ROW is a pattern such as
"bc/*" or "*/CartPole-v1/3". Stop it at any time: the same command resumes from there.
"""

import shlex
import statistics
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from docopt import docopt
from matplotlib.figure import Figure

import envs
from trainers.demonstrations import reading
from trainers.reports import plot
from trainers.training.scores.episodes import EpisodeTracker

from .results import number
from .rows import ROOT, Row, attempts, finish_all

ALGORITHMS = ("bc", "gail", "sqil", "adril", "advil")


class Task(NamedTuple):
    env: str
    expert: str  # a folder of pillbox's, or a pretrained policy
    episodes: int
    frames: dict[str, float]  # the budget of each online algorithm that is run

    @property
    def is_from_pillbox(self) -> bool:
        return "-v" in self.expert


_CART = {"gail": 2e5, "sqil": 4e4, "adril": 4e4}
TASKS = [
    *(Task("CartPole-v1", "CartPole-v1", count, _CART) for count in (1, 3, 10)),
    Task("Pendulum-v1", "Pendulum-v0", 25, {"gail": 3e5, "sqil": 3e4, "adril": 3e4}),
    Task("Acrobot-v1", "acrobot", 25, {"gail": 2e5, "sqil": 4e4, "adril": 4e4}),
    Task("LunarLander-v3", "lunarlander", 25, {"gail": 5e5, "sqil": 6e4, "adril": 6e4}),
    Task("HalfCheetahBulletEnv-v0", "HalfCheetahBulletEnv-v0", 25, {"adril": 1e5}),
]


def demos_of(task: Task, pillbox: Path, store: Path) -> tuple[Path, float]:
    """The file, and its episodes' mean return."""
    if task.is_from_pillbox:
        with np.load(path := pillbox / task.expert / "demos.npz") as entries:
            return path, float(entries["mean_reward"])
    if not (path := store / f"{task.expert}.npz").exists():
        flags = ["--load", task.expert, "--record", str(path), "--iter", str(task.episodes)]
        command = [sys.executable, "run.py", *flags, "--seed", "0"]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    episodes = reading.read(str(path)).episodes
    return path, statistics.fmean(
        episode.rewards.sum() for episode in episodes if episode.rewards is not None
    )


def random_return(name: str, episodes: int = 100) -> float:
    random, tracker, totals = np.random.default_rng(0), EpisodeTracker(), list[float]()
    with envs.make(name, 1) as env:
        [(behavior, spec)], steps = env.specs.items(), env.reset()
        while len(totals) < episodes:
            totals += [episode.total for episode in tracker.add(steps[behavior])]
            action = [*random.uniform(spec.low, spec.high), *map(random.integers, spec.branches)]
            steps = env.step({behavior: np.array([action], np.float32)})
    return statistics.fmean(totals)


def row_of(algorithm: str, task: Task, demos: Path, seeds: int) -> Row | None:
    flags = ["--demos", str(demos), "--set", f"demo_episodes={task.episodes}"]
    if algorithm in task.frames:
        flags += ["--train-frame", str(task.frames[algorithm])]
    elif algorithm not in ("bc", "advil"):
        return None
    return Row(f"{algorithm}/{task.env}/{task.episodes}", seeds, flags=shlex.join(flags))


def draw(means: np.ndarray, stds: np.ndarray, scale: np.ndarray, path: Path) -> None:
    """`scale` has each task's random and expert return."""
    figure = Figure(figsize=(11, 4), dpi=130, layout="constrained")
    axes, (low, high), width = figure.subplots(), scale.T, 1 / (len(ALGORITHMS) + 1)
    for column, name in enumerate(ALGORITHMS):
        positions = np.arange(len(TASKS)) + width * (column - len(ALGORITHMS) // 2)
        fractions, std = (means[:, column] - low) / (high - low), stds[:, column] / (high - low)
        axes.bar(positions, 100 * fractions, width, yerr=100 * std, label=name)
    axes.axhline(90, color="grey", linestyle="--", linewidth=1)
    labels = [
        f"{task.env.partition('-')[0].removesuffix('Env')}\n{task.episodes} shown" for task in TASKS
    ]
    axes.set_xticks(range(len(TASKS)), labels)
    axes.set_ylabel("% of the way from random to the expert")
    figure.legend(ncols=len(ALGORITHMS), loc="outside upper center", frameon=False)
    plot.write(figure, path)


def main() -> None:
    flags = docopt(__doc__)
    store, pillbox = Path(flags["--store-dir"]).absolute(), Path(flags["PILLBOX"]).absolute()
    if not (pillbox / "CartPole-v1/demos.npz").exists():
        sys.exit(f"{pillbox} has no CartPole-v1/demos.npz. Give pillbox's folder `experts`.")
    files, experts = zip(*(demos_of(task, pillbox, store) for task in TASKS), strict=True)
    runs = {
        (line, column): attempts(row, store, int(flags["--seed"]))
        for line, task in enumerate(TASKS)
        for column, algorithm in enumerate(ALGORITHMS)
        if (row := row_of(algorithm, task, files[line], int(flags["--seeds"])))
        and any(fnmatchcase(row.name.lower(), pattern.lower()) for pattern in flags["ROW"] or "*")
    }
    finish_all([attempt for seeds in runs.values() for attempt in seeds])

    means, stds = np.full((2, len(TASKS), len(ALGORITHMS)), np.nan)
    for cell, seeds in runs.items():
        scores = [attempt.score for attempt in seeds]
        means[cell], stds[cell] = np.mean(scores), np.std(scores, ddof=len(scores) > 1)
    lines = sorted({line for line, _ in runs})
    randoms = {name: random_return(name) for name in {TASKS[line].env for line in lines}}
    scale = np.array([[randoms.get(task.env, np.nan) for task in TASKS], experts]).T
    np.savez(
        store / "imitation.npz",
        algorithms=ALGORITHMS, tasks=[task.env for task in TASKS], means=means, spreads=stds,
        episodes=[task.episodes for task in TASKS], random=scale[:, 0], expert=scale[:, 1],
    )  # fmt: skip
    draw(means, stds, scale, Path(flags["--plot"]))
    header = ["Task", "Shown", "Random", "Expert", *(f"`{name}`" for name in ALGORITHMS)]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for line in lines:
        cells = [
            "" if np.isnan(mean) else f"{number(mean)} ± {number(std)}"
            for mean, std in zip(means[line], stds[line], strict=True)
        ]
        first = TASKS[line].env, str(TASKS[line].episodes), *map(number, scale[line])
        print(f"| {' | '.join([*first, *cells])} |")


if __name__ == "__main__":
    main()
