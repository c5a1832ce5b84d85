"""PPO on CartPole-v1: the plain task, Gymnasium's batched one, and EnvPool's.

Usage:
  vector [--frames N] [--repeats N] [COPIES...]

Options:
  --frames N   Frames in each run [default: 65536].
  --repeats N  Runs of each, which take turns and have different seeds [default: 3].

COPIES are the numbers of copies to try: by default 16 and 256. Each update has 2,048 frames.
"""

import statistics
import time
from collections import defaultdict
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from docopt import docopt

import envs
import trainers

TASK, UPDATE_FRAMES, TICKS = "CartPole-v1", 2048, 300


def sources(copies: int) -> dict[str, Any]:
    batched = partial(gymnasium.make_vec, TASK, copies)
    return {f"`{TASK}`": TASK, "`make_vec`": batched, f"`envpool:{TASK}`": f"envpool:{TASK}"}


def stepping_rate(env: envs.Env) -> float:
    """Frames a second under random actions, with no policy."""
    random, step, frames = np.random.default_rng(0), env.reset()["agent"], 0
    start = time.perf_counter()
    for _ in range(TICKS):
        frames += (waiting := len(step.slots) - len(step.terminated))
        step = env.step({"agent": random.random((waiting, 1), np.float32).round()})["agent"]
    return frames / (time.perf_counter() - start)


def measure(source: Any, copies: int, frames: int, seed: int) -> tuple[float, float, float]:
    """Frames a second when stepping and when training, and the return on the plain task."""
    settings: dict[str, Any] = {"buffer_size": UPDATE_FRAMES, "eval_episodes": 0, "seed": seed}
    with envs.make(source, copies, seed) as env:
        stepping, start = stepping_rate(env), time.perf_counter()
        result = trainers.train(env, "ppo", frames=frames, progress=False, **settings)
        training = result.frames / (time.perf_counter() - start)
    return stepping, training, trainers.evaluate(result.policy, TASK, episodes=10).return_mean


def main() -> None:
    flags = docopt(__doc__)
    measure(TASK, 16, UPDATE_FRAMES, 0)  # so that no timing includes torch's first use
    print("| Environment | Copies | Stepping | PPO | Return |\n|---|---|---|---|---|")
    for copies in map(int, flags["COPIES"] or (16, 256)):
        results = defaultdict(list)
        for seed in range(int(flags["--repeats"])):
            for label, source in sources(copies).items():
                results[label].append(measure(source, copies, int(flags["--frames"]), seed))
        for label, runs in results.items():
            cells = (f"{statistics.median(column):,.0f}" for column in zip(*runs, strict=True))
            print(f"| {label} | {copies} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
