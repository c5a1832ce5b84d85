"""Compare scores for each frame when learning in turn and in the background, over several seeds.

The results depend on no timing, so the machine need not be quiet.

Usage:
  overlap [TASK...] [--seeds N]

Options:
  --seeds N  Seeds for each task, counted from 0. [default: 10]
"""

import statistics
import sys
from typing import Any

from docopt import docopt

import trainers
from trainers import presets

[_PRESET] = presets.matching("unity", "Build")
# What PPO has in a Unity scene by default.
UNITY = {"presets": False, "hidden": _PRESET["hidden"], **_PRESET["on_policy"], **_PRESET["ppo"]}
TASKS: dict[str, dict[str, Any]] = {
    "ppo-cartpole": {"algorithm": "ppo", "env": "CartPole-v1", "frames": 60_000},
    "ppo-reacher": {**UNITY, "algorithm": "ppo", "env": "Reacher-v5", "frames": 120_000},
    "ppo-hopper": {**UNITY, "algorithm": "ppo", "env": "Hopper-v5", "frames": 150_000},
    "ppo-cheetah": {**UNITY, "algorithm": "ppo", "env": "HalfCheetah-v5", "frames": 400_000},
    "trpo-cartpole": {"algorithm": "trpo", "env": "CartPole-v1", "frames": 60_000},
    "a2c-cartpole": {"algorithm": "a2c", "env": "CartPole-v1", "frames": 60_000},
    "dqn-cartpole": {"algorithm": "dqn", "env": "CartPole-v1", "frames": 40_000},
    "sac-pendulum": {"algorithm": "sac", "env": "Pendulum-v1", "frames": 8000, "hidden": [64, 64]},
}


def scores(task: str, seed: int, overlap: bool) -> tuple[float, float]:
    """The mean of the training score over the run, and the final evaluation."""
    result = trainers.train(**TASKS[task], seed=seed, overlap=overlap, progress=False)
    curve = [row["return_mean"] for row in result.history if row["return_mean"] is not None]
    mean, final = statistics.fmean(curve), result.return_mean
    print(f"{task}, seed {seed}, overlap {overlap}: {mean:,.1f}, {final:,.1f}", file=sys.stderr)
    return mean, final


def summary(values: list[float]) -> str:
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.fmean(values):,.1f} ± {error:,.1f}"


def main() -> None:
    flags = docopt(__doc__)
    print("Means over seeds, with their standard errors.\n")
    print("| Task | Curve, in turn | With the lag | Final, in turn | With the lag |")
    print("|---|---|---|---|---|")
    for task in flags["TASK"] or TASKS:
        seeds = range(int(flags["--seeds"]))
        runs = [(scores(task, seed, False), scores(task, seed, True)) for seed in seeds]
        cells = [summary([run[lag][kind] for run in runs]) for kind in (0, 1) for lag in (0, 1)]
        print("|", " | ".join([task, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
