"""Compare the scores of float32 and bf16 over several seeds. The runs share one device.

Usage:
  precision [--device D] [--seeds N] [--jobs N] [ROW...]

A ROW is the start of a name: ppo-cheetah, ppo-pictures or sac-pendulum.

Options:
  --device D  [default: cuda]
  --seeds N   [default: 5]
  --jobs N    Runs at a time. [default: 10]
"""

import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

from docopt import docopt

from .comparison import choose
from .rows import FIRST_SEED
from .speed import ON_PICTURES
from .trial import settings

PRECISIONS = ("float32", "bf16")
ROWS: dict[str, dict[str, Any]] = {
    "ppo-cheetah": {"env": "HalfCheetah-v5", "frames": 200_000, "hidden": [512] * 3, "lr": 1e-4},
    "ppo-pictures": settings(ON_PICTURES) | {"env": ON_PICTURES.env, "updates": 80},
    "sac-pendulum": {"env": "Pendulum-v1", "algorithm": "sac", "frames": 5000, "hidden": [256] * 2},
}


def score(row: dict[str, Any], precision: str, seed: int) -> float:
    import trainers

    row = row | {"precision": precision, "seed": seed, "eval_episodes": 32, "eval_frequency": 10**9}
    result = trainers.train(progress=False, threads=1, **row)
    assert result.scores
    return result.scores.return_mean


def main() -> None:
    flags = docopt(__doc__)
    seeds = range(FIRST_SEED, FIRST_SEED + int(flags["--seeds"]))
    print("| Run | Precision | Mean return | Each seed's |\n|---|---|---|---|")
    with ProcessPoolExecutor(int(flags["--jobs"]), get_context("spawn")) as pool:
        for name in choose(ROWS, flags["ROW"]):
            row = ROWS[name] | {"device": flags["--device"]}
            runs = {each: pool.map(partial(score, row, each), seeds) for each in PRECISIONS}
            for precision, results in runs.items():
                scores = [*results]
                cells = f"{statistics.mean(scores):.4g} | {', '.join(f'{x:.4g}' for x in scores)}"
                print(f"| {name} | {precision} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
