"""Time PPO beside Stable-Baselines3 on large networks and on pictures, both on one GPU.

Usage:
  gpu [--device D] [--precision P] [--rounds N] [ROW...]

A ROW is the start of a name: 3x512-hopper, 3x512-cheetah or pictures.

Options:
  --device D     [default: cuda]
  --precision P  troupe's: float32, as the peer has, or bf16. [default: float32]
  --rounds N     Timings of each trainer, taken in turn. The median counts. [default: 3]
"""

from dataclasses import replace

from docopt import docopt

from .comparison import choose, compare
from .speed import CHEETAH, HOPPER, ON_PICTURES

ROWS = {
    "3x512-hopper": replace(HOPPER, hidden=(512,) * 3, updates=6),
    "3x512-cheetah": replace(CHEETAH, hidden=(512,) * 3, updates=6),
    "pictures": replace(ON_PICTURES, updates=24, warm_up=4),
}


def main() -> None:
    flags = docopt(__doc__)
    hardware = {"device": flags["--device"], "precision": flags["--precision"]}
    rows = {name: (replace(ROWS[name], **hardware), ["sb3"]) for name in choose(ROWS, flags["ROW"])}
    compare(rows, int(flags["--rounds"]))


if __name__ == "__main__":
    main()
