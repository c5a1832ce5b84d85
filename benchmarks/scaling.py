"""Time troupe's PPO and SAC on 1, 2, 4, 8 and 16 cores. Use a quiet Linux machine.

Usage:
  scaling [--rounds N]

Options:
  --rounds N  Timings of each workload. The median counts. [default: 3]
"""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from docopt import docopt

from envs.runtime.system import cores

from .comparison import trainer_processes
from .off_policy import SAC
from .speed import CHEETAH, HOPPER
from .workload import Trial

ROWS = {"ppo-hopper": HOPPER, "ppo-cheetah": CHEETAH, "sac": SAC}
CORES = (1, 2, 4, 8, 16)


@contextmanager
def only_cores(count: int) -> Iterator[None]:
    """Processes that start meanwhile inherit the affinity, and choose their threads by it."""
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:count])
    try:
        yield
    finally:
        process.cpu_affinity(allowed)


def main() -> None:
    rounds = range(int(docopt(__doc__)["--rounds"]))
    print(f"| Frames/s on so many cores | {' | '.join(ROWS)} |\n" + "|---" * (1 + len(ROWS)) + "|")
    first: list[float] = []
    for count in [count for count in CORES if count <= cores()]:
        with only_cores(count), trainer_processes() as timer:
            rates = [
                statistics.median(timer(Trial("troupe", work))["rate"] for _ in rounds)
                for work in ROWS.values()
            ]
        first = first or rates
        cells = [f"{rate:,.0f} ({rate / one:.1f}x)" for rate, one in zip(rates, first, strict=True)]
        print(f"| {count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
