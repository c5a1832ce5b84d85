"""Whether --tune beats the defaults on a task with no preset, on seeds that it never used.

Usage:
  tune [--env ID] [--frames N] [--trials N] [--store-dir DIR]

Options:
  --env ID         The task. [default: Acrobot-v1]
  --frames N       The budget of every run. [default: 40960]
  --trials N       Trials of the search. [default: 24]
  --store-dir DIR  Where the runs are kept, so that they can resume. [default: save_model/results]
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from docopt import docopt

from envs import locate
from trainers import presets

RUN = Path(__file__).parents[1] / "run.py"
TEST_SEEDS = ["--seed", "100", "-m", "10"]  # the search has seed 0, and confirms on 1 to 3


def troupe(folder: Path, *arguments: str) -> Any:
    place = ["-n", folder.name, "--store-dir", str(folder.parent), "--json"]
    command = [sys.executable, str(RUN), *(["--resume"] if folder.exists() else arguments), *place]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    *table, summary = done.stdout.splitlines()
    print(*table, sep="\n", file=sys.stderr)
    return json.loads(summary)


def spread(scores: list[float]) -> str:
    return f"{statistics.fmean(scores):.0f} ± {statistics.stdev(scores):.0f}"


def main() -> None:
    flags = docopt(__doc__)
    env, frames, trials = locate(flags["--env"]), flags["--frames"], flags["--trials"]
    if presets.matching(env.kind, env.name):
        sys.exit(f"{env.name} has a preset. Choose a task without one.")
    store = Path(flags["--store-dir"], f"tune-{env.name}-{frames}-{trials}")
    task = ["-e", env.name, "--train-frame", frames]
    found = troupe(store / "search", *task, "--tune", trials)
    print(f"Trial {found['trial']} won, with {found['settings']}.\n")
    print(
        "| Settings | Evaluation | Its median | Worst seed | Training score |\n" + "|---" * 5 + "|"
    )
    for name, start in {"defaults": task, "best.yaml": ["--config-file", found["best"]]}.items():
        group = troupe(store / Path(name).stem, *start, *TEST_SEEDS, "--set", "video_seconds=0")
        scores = [seed["return_mean"] for seed in group["seeds"].values()]
        training = [seed["train_return_mean"] for seed in group["seeds"].values()]
        middle = f"{statistics.median(scores):.0f} | {min(scores):.0f}"
        print(f"| {name} | {spread(scores)} | {middle} | {spread(training)} |")


if __name__ == "__main__":
    main()
