"""Train and test the rows of docs/algorithms.md, one run on each core.

Usage:
  learning [--seed N] [ROW...]

Options:
  --seed N  The first seed. Settings were chosen on those below 10. [default: 100]

A ROW is any part of a row's name, such as vmpo or maze. By default, all are run.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from docopt import docopt

from envs.system import cores

ROOT = Path(__file__).parents[1]
MAZE = "-e benchmarks/maze.py:Maze --train-frame 2e5 --set normalize=false --set epochs=4"
ROWS = {  # flags, and the number of seeds
    "a2c, CartPole": ("-a a2c -e CartPole-v1 --train-frame 3e5", 2),
    "vmpo, CartPole": ("-a vmpo -e CartPole-v1 --train-frame 3e5", 2),
    "a2c, HalfCheetah": ("-a a2c -e HalfCheetah-v5 --train-frame 2e6", 2),
    "vmpo, HalfCheetah": ("-a vmpo -e HalfCheetah-v5 --train-frame 2e6", 2),
    "maze, with curiosity": (f"{MAZE} --set entropy=0.01 --set curiosity=0.01", 5),
    "maze, without": (f"{MAZE} --set entropy=0.01", 5),
}


def score(flags: str, seed: int) -> float:
    """The final policy's mean return over 32 fresh episodes, with its most typical actions."""
    with tempfile.TemporaryDirectory() as store:
        train = [*flags.split(), "--seed", str(seed), "--set", "video_seconds=0"]
        for job in (train, ["-i", "--iter", "32"]):
            command = [sys.executable, "run.py", *job, "-n", "a", "--store-dir", store, "--json"]
            environ = {**os.environ, "LOKY_MAX_CPU_COUNT": "1"}
            done = subprocess.run(command, cwd=ROOT, env=environ, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{flags} failed:\n{done.stderr}")
    return float(json.loads(done.stdout.splitlines()[-1])["return_mean"])


def main() -> None:
    given = docopt(__doc__)
    first, wanted = int(given["--seed"]), given["ROW"] or [""]
    with ThreadPoolExecutor(cores()) as pool:
        runs = {
            name: [pool.submit(score, flags, seed) for seed in range(first, first + seeds)]
            for name, (flags, seeds) in ROWS.items()
            if any(part.lower() in name.lower() for part in wanted)
        }
        for name, scores in runs.items():
            print(f"| {name} | {', '.join(f'{it.result():,.0f}' for it in scores)} |", flush=True)


if __name__ == "__main__":
    main()
