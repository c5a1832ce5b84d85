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
from trainers.callbacks.base import Callback, TrainingRun
from trainers.reports import Row
from trainers.training.scores.episodes import EpisodeResult

from .rows import FIRST_SEED, ROOT

TARGETS = {"Hopper-v5": 2000, "HalfCheetah-v5": 3000}
FRAMES = 1_000_000  # the budget of both
_TRIAL_SECONDS = 12.0  # seconds, for each of the peer's thread counts


class Timing(NamedTuple):
    seconds: float  # of the whole process, from its start to its end
    frames: int
    score: float
    reached: bool

    def __str__(self) -> str:
        short = "" if self.reached else f" and a score of {self.score:,.0f}"
        return (
            f"{'' if self.reached else 'over '}{self.seconds:.0f} s ({self.frames:,} frames{short})"
        )


class StopAtTarget(Callback):
    """Stops by the peer's rule: the plain mean return of the last 100 training episodes."""

    def on_update(self, run: TrainingRun, metrics: Row) -> None:
        ended = run.trainer.learners["agent"].recent.ended[-100:]
        returns = [EpisodeResult(*row[1:]).total for row in ended]
        if len(returns) == 100 and sum(returns) / 100 >= TARGETS[run.trainer.config.run.env]:
            run.stop()


def timed_run(task: str, *arguments: Any) -> Timing:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{task} failed:\n{done.stderr}")
    end = json.loads(done.stdout.splitlines()[-1])
    reached = (
        end["frames"] < FRAMES if "run.py" in arguments else end["return_mean"] >= TARGETS[task]
    )
    result = Timing(seconds, end["frames"], end["return_mean"], reached)
    print(task, arguments[0], result, file=sys.stderr)
    return result


def troupe(task: str, seed: int) -> Timing:
    stops: tuple[object, ...] = (
        "--set",
        f"callbacks={__file__}:StopAtTarget",
        "--train-frame",
        FRAMES,
    )
    stops += "--set", "eval_episodes=0"
    with tempfile.TemporaryDirectory() as store:
        output = "--store-dir", store, "--set", "video_seconds=0", "--json"
        return timed_run(task, "run.py", "-e", task, "--seed", seed, *stops, *output)


def peer(task: str, seed: int, threads: int, seconds: float) -> Timing:
    limits = TARGETS[task], FRAMES, time.time() + seconds
    return timed_run(task, "-m", "benchmarks.zoo", task, seed, threads, *limits)


def main() -> None:
    flags = docopt(__doc__)
    if not importlib.util.find_spec("stable_baselines3"):
        sys.exit("The peer is missing. Run: pip install -r benchmarks/requirements.txt")
    seeds = range(FIRST_SEED, FIRST_SEED + int(flags["--seeds"]))
    print("| Task | Score | troupe | Stable-Baselines3 | Sooner by |\n" + "|---" * 5 + "|")
    for task, target in TARGETS.items():
        ours = [troupe(task, seed) for seed in seeds]
        if not (own := _median(ours)).reached:
            sys.exit(f"troupe did not reach {target:,} on {task}.")
        threads = max({1, cores()}, key=lambda count: peer(task, 0, count, _TRIAL_SECONDS).frames)
        time_limit = float(flags["--cut-off"]) * own.seconds
        theirs: list[Timing] = []
        for seed in seeds:
            if (
                sum(not timing.reached for timing in theirs) <= len(seeds) // 2
            ):  # or the median is settled
                theirs.append(peer(task, seed, threads, time_limit))
        other = _median(theirs)
        gain = f"{'' if other.reached else 'over '}{other.seconds / own.seconds:.1f}x"
        timings = ["; ".join(map(str, timings)) for timings in (ours, theirs)]
        print(f"| {task} | {target:,} | {timings[0]} | {timings[1]}; threads: {threads} | {gain} |")


def _median(timings: list[Timing]) -> Timing:
    """A run that never reached the score counts as the slowest."""
    return sorted(timings, key=lambda timing: (not timing.reached, timing.seconds))[
        len(timings) // 2
    ]


if __name__ == "__main__":
    main()
