"""Time PPO with its copies on a local Ray cluster, beside the same run without Ray.

Usage:
  cluster [--rounds N] [--updates N]

Options:
  --rounds N   Timings of each, taken in turn. The median counts. [default: 3]
  --updates N  Updates in a timing. [default: 12]
"""

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from docopt import docopt

from .workload import WARM_UP

# Without Ray, the first steps in worker processes and the others on threads.
TASKS = ("gymnasium:Hopper-v5", "Hopper-v5", "walker")
MODES = {"local": [], "ray": ["--ray", "local"]}


def measure(task: str, flags: list[str], updates: int) -> tuple[float, float]:
    """Frames a second, and the seconds spent on starting and stopping."""
    command = [sys.executable, str(Path(__file__).parents[1] / "run.py"), "-e", task, *flags]
    command += ["-n", "a", "-t", str(WARM_UP + updates), "--set", "video_seconds=0"]
    command += ["--set", "eval_episodes=0"]
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        total = time.perf_counter() - start
        if result.returncode:
            sys.exit(f"{task} failed:\n{result.stderr}")
        with Path(scratch, "save_model/a/progress.csv").open() as file:
            first, *_, last = [*csv.DictReader(file)][WARM_UP - 1 :]
    frames, seconds = (
        float(last[column]) - float(first[column]) for column in ("frames", "seconds")
    )
    return frames / seconds, total - float(last["seconds"])


def main() -> None:
    flags = docopt(__doc__)
    print("| Task | Without Ray | `--ray local` | Speed kept | Start and stop |")
    print("|---" * 5 + "|")
    for task in TASKS:
        rounds = [
            [measure(task, mode, int(flags["--updates"])) for mode in MODES.values()]
            for _ in range(int(flags["--rounds"]))
        ]
        cells, medians, starts = [], [], []
        for timings in zip(*rounds, strict=True):
            rates, overheads = zip(*timings, strict=True)
            medians.append(statistics.median(rates))
            cells.append(f"{medians[-1]:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})")
            starts.append(f"{statistics.median(overheads):.0f} s")
        ratio = f"{medians[1] / medians[0]:.0%}"
        print(f"| {task} | {' | '.join(cells)} | {ratio} | {' and '.join(starts)} |", flush=True)


if __name__ == "__main__":
    main()
