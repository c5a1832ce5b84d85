"""The share of a default run's time that evaluation takes, with making its environment.

Usage:
  evaluation [RUN...]

A RUN is an algorithm and an environment, as in ppo/Hopper-v5, or with a budget of frames, as in
sac/Hopper-v5/30000.
"""

import tempfile
import time
from typing import Any
from unittest import mock

from docopt import docopt

import trainers
from trainers.callbacks.evaluation import Evaluator

RUNS = [
    "ppo/CartPole-v1",
    "dqn/CartPole-v1",
    "ppo/Acrobot-v1",
    "ppo/Hopper-v5",
    "ppo/HalfCheetah-v5",
    "ppo/walker",
    "sac/Pendulum-v1/50000",
]


def measure(algorithm: str, env: str, frames: str | None = None) -> str:
    evaluate, durations = Evaluator._evaluate, list[float]()

    def timed(evaluator: Evaluator) -> None:
        start = time.perf_counter()
        evaluate(evaluator)
        durations.append(time.perf_counter() - start)

    budget: dict[str, Any] = {"frames": frames} if frames else {}
    with tempfile.TemporaryDirectory() as store, mock.patch.object(Evaluator, "_evaluate", timed):
        start = time.perf_counter()
        result = trainers.train(env, algorithm, name="a", store_dir=store, progress=False, **budget)
        seconds = time.perf_counter() - start
    cells = (
        f"{result.frames:,}",
        f"{seconds:.0f} s",
        len(durations),
        f"{sum(durations) / seconds:.1%}",
    )
    return f"| `{algorithm}`, {env} | {' | '.join(map(str, cells))} |"


def main() -> None:
    runs = docopt(__doc__)["RUN"] or RUNS
    print("| Run | Frames | Time | Evaluations | Their share |\n|---|---|---|---|---|")
    for run in runs:
        print(measure(*run.split("/")), flush=True)


if __name__ == "__main__":
    main()
