"""Time one optimizer step in each engine that could run it, and what compiling adds to a run.

Usage:
  engines [steps | start-up]

The step is that of two hidden layers with a squared loss, gradient clipping and Adam, in CPU time
on one thread. Each engine has a process of its own, and its first start-up includes its import.
"""

import os
import statistics
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
from docopt import docopt

from .comparison import trainer_processes
from .off_policy import DQN, SAC
from .speed import HOPPER
from .workload import Trial

SIZES = (256, 17, 64, "tanh"), (512, 212, 128, "tanh"), (256, 23, 256, "relu")
CHECKED_STEPS = 20
TOLERANCE = 0.01  # of the distance that the weights move in those steps
# XLA sizes its thread pools by NPROC.
ONE_THREAD = {"NPROC": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"}


def time_engine(name: str) -> list[tuple[float, float, np.ndarray]]:
    """For each size: seconds a step, seconds to start, and the change in the weights."""
    os.environ.update(ONE_THREAD)
    import torch

    from .engine_steps import ENGINES, Problem

    torch.set_num_threads(1)
    results = []
    for size in SIZES:
        problem, start = Problem(*size), time.process_time()
        run, weights = ENGINES[name](problem, CHECKED_STEPS)
        run()
        first = time.process_time() - start
        change = weights() - problem.vector()
        seconds = statistics.median(
            timeit.repeat(run, timer=time.process_time, number=1, repeat=15)
        )
        results.append((seconds / CHECKED_STEPS, first - seconds, change))
    return results


def compare_steps() -> None:
    from .engine_steps import ENGINES

    sizes = " | ".join("{}, {}, {} {}".format(*size) for size in SIZES)
    print("Microseconds a step (seconds to start), by minibatch, inputs and hidden layers\n")
    print(f"| Engine | {sizes} | Difference |\n" + "|---" * (len(SIZES) + 2) + "|")
    expected: list[np.ndarray] = []  # the first engine's, which is plain torch
    for name in ENGINES:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results = process.submit(time_engine, name).result()
        expected = expected or [change for *_, change in results]
        difference = max(
            float(np.linalg.norm(change - wanted) / np.linalg.norm(wanted))
            for (*_, change), wanted in zip(results, expected, strict=True)
        )
        cells = " | ".join(f"{1e6 * step:,.0f} ({start:.2f})" for step, start, _ in results)
        print(f"| {name} | {cells} | {difference:.0e} |", flush=True)
        if not difference < TOLERANCE:
            sys.exit(f"{name} does not compute the same step as torch.")


def time_start_up() -> None:
    """In a new process, the first updates take this much longer than as many later ones."""
    print("\n| Algorithm | Seconds that the first updates add |\n|---|---|")
    for work in (HOPPER, SAC, DQN):
        with trainer_processes() as timer:
            metrics = timer(Trial("troupe", replace(work, updates=work.warm_up)))
        print(f"| `{work.algorithm}` | {metrics['warm_up'] - metrics['seconds']:.2f} |", flush=True)


def main() -> None:
    flags = docopt(__doc__)
    if not flags["start-up"]:
        compare_steps()
    if not flags["steps"]:
        time_start_up()


if __name__ == "__main__":
    main()
