"""Train `gail` on experts' episodes, with their actions and without.

Usage:
  no_actions [--seeds N] [--store-dir DIR] PILLBOX [TASK...]

Options:
  --seeds N        For each cell, counting from 100. [default: 3]
  --store-dir DIR  Where the recordings and runs are kept. [default: save_model/no_actions]

PILLBOX is the folder `experts` of github.com/gkswamy98/pillbox.
Stop it at any time: the same command resumes from there.
"""

import shlex
import sys
from pathlib import Path

import numpy as np
from docopt import docopt

from trainers.demonstrations import reading

from .imitation import Task, demos_of
from .results import number
from .rows import Row, attempts

TASKS = {
    "CartPole-v1": Task("CartPole-v1", "cartpole", 10, {"gail": 2e5}),
    "Pendulum-v1": Task("Pendulum-v1", "Pendulum-v0", 25, {"gail": 3e5}),
}


def without_actions(path: Path, store: Path, name: str) -> Path:
    if not (other := store / f"{name}-no-actions.npz").exists():
        episodes = reading.read(str(path)).episodes
        store.mkdir(parents=True, exist_ok=True)
        np.savez(
            other,
            version=2,
            lengths=[len(episode.actions) for episode in episodes],
            terminated=[episode.terminated for episode in episodes],
            observations_0=np.concatenate([episode.observations[0] for episode in episodes]),
        )
    return other


def scores(task: Task, demos: Path, store: Path, seeds: int) -> str:
    flags = shlex.join(["--demos", str(demos), "--train-frame", str(task.frames["gail"])])
    runs = attempts(Row(f"gail/{task.env}/{demos.stem}", seeds, flags=flags), store, 100)
    for run in runs:
        run.finish()
    return "; ".join(number(run.score) for run in runs)


def main() -> None:
    flags = docopt(__doc__)
    if unknown := {*flags["TASK"]} - TASKS.keys():
        sys.exit(f"There is no task {min(unknown)}. Choose from {', '.join(TASKS)}.")
    store, seeds = Path(flags["--store-dir"]).absolute(), int(flags["--seeds"])
    print(f"| Task | Demonstrations | Frames | Expert | With actions | Without |\n{'|---' * 6}|")
    for task in map(TASKS.__getitem__, flags["TASK"] or TASKS):
        path, expert = demos_of(task, Path(flags["PILLBOX"]).absolute(), store)
        files = path, without_actions(path, store, task.expert)
        cells = [scores(task, demos, store, seeds) for demos in files]
        frames = f"{task.frames['gail'] / 1e6:g}M"
        print(
            f"| {' | '.join([task.env, str(task.episodes), frames, number(expert), *cells])} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
