"""Time PPO with 3x512 networks beside Stable-Baselines3, both learning on one device.

Usage:
  gpu [--device D] [--rounds N] [--updates N]

Options:
  --device D   [default: cuda]
  --rounds N   Timings of each trainer, taken in turn. The median counts. [default: 3]
  --updates N  Updates in a timing. [default: 12]
"""

from dataclasses import replace

from docopt import docopt

from .speed import TASKS, Timings, fastest_variant, measure, report
from .workload import Trial


def main() -> None:
    flags = docopt(__doc__)
    timings: Timings = {}
    for env in TASKS:
        ours = Trial("troupe", "ppo", env, int(flags["--updates"]))
        ours = replace(ours, hidden=(512,) * 3, device=flags["--device"])
        timings[ours] = []
        timings[fastest_variant(replace(ours, trainer="sb3"), ["dummy", "subproc"])] = []
    for _ in range(int(flags["--rounds"])):
        for trial, runs in timings.items():
            runs.append(measure(trial))
    report(timings)


if __name__ == "__main__":
    main()
