"""Time PPO to a score, beside Stable-Baselines3 with RL Zoo's settings. Use a quiet machine.

Usage:
  race [--seeds N] [--cut-off X]

Options:
  --seeds N    Counting from 100. The median counts. [default: 3]
  --cut-off X  Stop a peer's run once it has had X times troupe's median time. [default: 10]
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

from docopt import docopt

from envs.runtime.system import cores

from .rows import FIRST_SEED, ROOT

TARGETS = {"Hopper-v5": 2000, "HalfCheetah-v5": 3000}
FRAMES = 1_000_000  # the budget of both
_TRY = 12.0  # seconds, for each of the peer's thread counts


class Lap(NamedTuple):
    seconds: float  # of the whole process, from its start to its end
    frames: int
    score: float
    arrived: bool

    def __str__(self) -> str:
        short = f" and a score of {self.score:,.0f}" * (not self.arrived)
        return f"{'over ' * (not self.arrived)}{self.seconds:.0f} s ({self.frames:,} frames{short})"


def lap(task: str, *arguments: Any) -> Lap:
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{task} failed:\n{done.stderr}")
    end = json.loads(done.stdout.splitlines()[-1])
    result = Lap(seconds, end["frames"], end["return_mean"], end["return_mean"] >= TARGETS[task])
    print(task, arguments[0], result, file=sys.stderr)
    return result


def troupe(task: str, seed: int) -> Lap:
    stops = "--target-score", TARGETS[task], "--train-frame", FRAMES
    with tempfile.TemporaryDirectory() as store:
        output = "--store-dir", store, "--set", "video_seconds=0", "--json"
        return lap(task, "run.py", "-e", task, "--seed", seed, *stops, *output)


def peer(task: str, seed: int, threads: int, seconds: float) -> Lap:
    limits = TARGETS[task], FRAMES, time.time() + seconds
    return lap(task, "-m", "benchmarks.zoo", task, seed, threads, *limits)


def main() -> None:
    flags = docopt(__doc__)
    if not importlib.util.find_spec("stable_baselines3"):
        sys.exit("The peer is missing. Run: pip install -r benchmarks/requirements.txt")
    seeds = range(FIRST_SEED, FIRST_SEED + int(flags["--seeds"]))
    print("| Task | Score | troupe | Stable-Baselines3 | Sooner by |\n" + "|---" * 5 + "|")
    for task, target in TARGETS.items():
        ours = [troupe(task, seed) for seed in seeds]
        if not (own := _median(ours)).arrived:
            sys.exit(f"troupe did not reach {target:,} on {task}.")
        threads = max({1, cores()}, key=lambda count: peer(task, 0, count, _TRY).frames)
        patience = float(flags["--cut-off"]) * own.seconds
        theirs: list[Lap] = []
        for seed in seeds:
            if sum(not it.arrived for it in theirs) <= len(seeds) // 2:  # or the median is settled
                theirs.append(peer(task, seed, threads, patience))
        other = _median(theirs)
        gain = f"{'over ' * (not other.arrived)}{other.seconds / own.seconds:.1f}x"
        laps = ["; ".join(map(str, it)) for it in (ours, theirs)]
        print(f"| {task} | {target:,} | {laps[0]} | {laps[1]}; threads: {threads} | {gain} |")


def _median(laps: list[Lap]) -> Lap:
    """One that never arrived counts as the slowest."""
    return sorted(laps, key=lambda it: (not it.arrived, it.seconds))[len(laps) // 2]


if __name__ == "__main__":
    main()
