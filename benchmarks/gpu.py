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

from .comparison import compare
from .speed import CHEETAH, HOPPER


def main() -> None:
    flags = docopt(__doc__)
    device, updates = flags["--device"], int(flags["--updates"])
    large = [replace(work, hidden=(512,) * 3) for work in (HOPPER, CHEETAH)]
    rows = {work.env: (replace(work, device=device, updates=updates), ["sb3"]) for work in large}
    compare(rows, int(flags["--rounds"]))


if __name__ == "__main__":
    main()
