"""Time PPO to a score, beside Stable-Baselines3 and SBX. Use a quiet Linux machine.

Usage:
  race [--seed N] [--seeds N] [--store-dir DIR] [TASK...]

Options:
  --seed N         The first seed. Those below 10 are for tuning. [default: 1000]
  --seeds N        For each task. [default: 3]
  --store-dir DIR  Where the timings are kept. [default: save_model/race]

On each seed, a peer runs with troupe's settings and then with RL Zoo's, and its better time counts.
So the second run is stopped once it has taken longer than the first. Stop the race at any time: the
same command goes on from the runs that had finished.
"""

import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from docopt import docopt

from trainers.config.merge import Layer, merge

from ..comparison import choose, fastest_variant, require_peers, trainer_processes
from ..rows import python, stored
from ..speed import HOPPER
from ..workload import Trial
from .target import FRAMES, TARGETS

PEERS = {"sb3": "Stable-Baselines3", "sbx": "SBX"}


class Timing(NamedTuple):
    seconds: float  # of the whole process, from its start to its end
    frames: int
    reached: bool
    note: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s{self.note}" if self.reached else "never"

    @property
    def to_target(self) -> float:
        return self.seconds if self.reached else math.inf


def troupe(task: str, seed: int) -> Timing:
    flags = "-e", task, "--seed", seed, "--train-frame", FRAMES, "--json"
    settings = "callbacks=benchmarks/race/stop.py:AtTarget", "eval_episodes=0", "video_seconds=0"
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        end = python("run.py", *flags, "--store-dir", store, *(f"--set={x}" for x in settings))
        return Timing(time.perf_counter() - start, end["frames"], end["frames"] < FRAMES)


def peer(library: str, task: str, seed: int, store: Path, has_ours: bool, seconds: float) -> Timing:
    # RL Zoo's settings have one copy, and minibatches too small for a second thread.
    setup: Sequence[object] = 1, "envpool" if library == "sbx" else "dummy"
    if has_ours:
        config = merge(task, "mujoco", [Layer({"frames": FRAMES})])
        ours = asdict(config.settings) | {"copies": config.run.copies}
        setup = *stored(store / f"{library}.json", partial(_fastest, library)), json.dumps(ours)
    start, deadline = time.perf_counter(), time.time() + seconds
    end = python("-m", "benchmarks.race.peer", library, task, seed, deadline, *setup)
    note = "" if has_ours else " (Zoo)"
    return Timing(time.perf_counter() - start, end["frames"], end["reached"], note)


def _fastest(library: str) -> tuple[int, str]:
    """Its best thread count and vector environment, in short trials on Hopper."""
    with trainer_processes() as timer:
        best = fastest_variant(Trial(library, replace(HOPPER, updates=24)), timer)
    return best.threads, best.vector


def one_seed(task: str, seed: int, store: Path) -> list[Timing]:
    """troupe's time, and each peer's better one."""

    def timed(name: str, run: Callable[[], Timing]) -> Timing:
        return Timing(*stored(store / f"{name}-{task}-{seed}.json", run))

    timings = [timed("troupe", partial(troupe, task, seed))]
    for library in PEERS:
        run = partial(peer, library, task, seed, store)
        first = timed(f"{library}-ours", partial(run, True, math.inf))
        second = timed(f"{library}-zoo", partial(run, False, first.to_target))
        timings.append(min(first, second, key=lambda timing: timing.to_target))
    return timings


def line(task: str, seeds: Sequence[Sequence[Timing]]) -> str:
    """A seed that never reached the target counts in the median, as the slowest."""
    libraries = [*zip(*seeds, strict=True)]
    ours, *theirs = (statistics.median(run.to_target for run in runs) for runs in libraries)
    ratios = [other / ours for other in theirs]
    gains = " / ".join(f"{ratio:.1f}x" if 0 < ratio < math.inf else "undefined" for ratio in ratios)
    cells = ["; ".join(map(str, runs)) for runs in libraries]
    return f"| {' | '.join([task, f'{TARGETS[task]:,}', *cells, gains])} |"


def main() -> None:
    flags = docopt(__doc__)
    require_peers("sb3_contrib", "sbx", "envpool")
    (store := Path(flags["--store-dir"])).mkdir(parents=True, exist_ok=True)
    seeds = range(first := int(flags["--seed"]), first + int(flags["--seeds"]))
    print(f"| Task | Target | troupe | {' | '.join(PEERS.values())} | Ratio of the medians |")
    print("|---" * 6 + "|")
    for task in choose(TARGETS, flags["TASK"]):
        print(line(task, [one_seed(task, seed, store) for seed in seeds]), flush=True)


if __name__ == "__main__":
    main()
