"""Train on sparse goal tasks, with hindsight experience replay and without.

Usage:
  hindsight [--seed N] [--seeds N] [--store-dir DIR] [TASK...]

Options:
  --seed N         The first seed. Those below 10 are for tuning. [default: 1000]
  --seeds N        For each cell. [default: 3]
  --store-dir DIR  Where the runs are kept. [default: save_model/hindsight]

A TASK is bits or FetchReach-v4. Stop it at any time: the same command resumes from there.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from docopt import docopt

from .rows import Row, attempts

EPISODES = 100


class GoalTask(NamedTuple):
    env: str
    algorithm: str
    frames: int


TASKS = {
    "bits": GoalTask("benchmarks/bits.py:Bits", "dqn", 50_000),
    "FetchReach-v4": GoalTask("FetchReach-v4", "sac", 2500),
}


def success_rates(name: str, her: bool, store: Path, seed: int, seeds: int) -> str:
    env, algorithm, frames = TASKS[name]
    flags = f"-e {env} --train-frame {frames} --set her={her}"
    row = Row(f"{algorithm}/{name}/{'her' if her else 'plain'}", seeds, EPISODES, flags)
    runs = attempts(row, store, seed)
    for run in runs:
        run.finish()
    return "; ".join(f"{(run.metrics() or {})['is_success']:.0%}" for run in runs)


def main() -> None:
    flags = docopt(__doc__)
    if unknown := {*flags["TASK"]} - TASKS.keys():
        sys.exit(f"There is no task {min(unknown)}. Choose from {', '.join(TASKS)}.")
    # Gymnasium-Robotics 1.4.2 has an assertion that MuJoCo 4.2 always fails.
    os.environ["PYTHONOPTIMIZE"] = "1"
    runs = Path(flags["--store-dir"]), int(flags["--seed"]), int(flags["--seeds"])
    print(f"| Task | Trainer | Frames | With `her` | Without |\n{'|---' * 5}|")
    for name in flags["TASK"] or TASKS:
        rates = [success_rates(name, her, *runs) for her in (True, False)]
        task = name, f"`{TASKS[name].algorithm}`", f"{TASKS[name].frames:,}"
        print(f"| {' | '.join([*task, *rates])} |", flush=True)


if __name__ == "__main__":
    main()
