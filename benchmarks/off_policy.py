"""Time off-policy training beside Stable-Baselines3, on identical work. Use a quiet Linux machine.

Usage:
  off_policy [--rounds N] [--quiet-only] [ROW...]

A ROW is the start of a name: sac, td3, dqn-4 or dqn-16. The number is that of the copies.

Options:
  --rounds N    Timings of each trainer, taken in turn. The median counts. [default: 3]
  --quiet-only  Leave out the timings beside a busy process.
"""

from dataclasses import replace

from docopt import docopt

from .comparison import choose, compare
from .workload import Workload

SAC = Workload(
    "sac", "Hopper-v5", 100, warm_up=16, copies=4, rollout=1, hidden=(256, 256), updates_per_frame=1
)
DQN = Workload("dqn", "CartPole-v1", 500, warm_up=100, copies=4, rollout=4, hidden=(128, 128))
DQN = replace(DQN, batch_size=128, updates_per_frame=0.25)
ROWS = {
    "sac": SAC,
    "td3": replace(SAC, algorithm="td3", updates=140),
    "dqn-4": DQN,
    "dqn-16": replace(DQN, copies=16, updates=150, warm_up=25),  # the default number of copies
}


def main() -> None:
    flags = docopt(__doc__)
    rows = {name: (ROWS[name], ["sb3"]) for name in choose(ROWS, flags["ROW"])}
    compare(rows, int(flags["--rounds"]), busy=not flags["--quiet-only"])


if __name__ == "__main__":
    main()
