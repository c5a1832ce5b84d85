"""Time on-policy training beside other libraries, on identical work. Use a quiet Linux machine.

Usage:
  speed [--rounds N] [--quiet-only] [ROW...]

A ROW is the start of a name: ppo-hopper, ppo-cheetah, trpo-hopper, trpo-cheetah, gymnasium,
pictures, lstm, or long-run, which has only the peak memory.

The networks have the same layers and numbers of weights, except that with an LSTM the peer's critic
does not read the actor's state. That leaves the peer less to compute. The peer has more in that it
runs a minibatch's sequences padded to one length, which it cannot be told not to do.

Options:
  --rounds N    Timings of each trainer, taken in turn. The median counts. [default: 3]
  --quiet-only  Leave out the timings beside a busy process.
"""

import statistics
from dataclasses import replace

from docopt import docopt

from .comparison import choose, compare, trainer_processes
from .workload import PICTURES, Trial, Workload

HOPPER, CHEETAH = Workload("ppo", "Hopper-v5", 12), Workload("ppo", "HalfCheetah-v5", 16)
ON_PICTURES = Workload("ppo", PICTURES, 2, warm_up=1, rollout=32, hidden=(512,), epochs=4)
ROWS = {
    "ppo-hopper": (HOPPER, ["sb3", "sbx", "physics"]),
    "ppo-cheetah": (CHEETAH, ["sb3", "sbx", "physics"]),
    "trpo-hopper": (replace(HOPPER, algorithm="trpo"), ["sb3"]),
    "trpo-cheetah": (replace(CHEETAH, algorithm="trpo"), ["sb3"]),
    "gymnasium": (Workload("ppo", "gymnasium:Hopper-v5", 6), ["sb3"]),
    "pictures": (ON_PICTURES, ["sb3"]),
    # Episodes are long, so that the peer seldom pads a sequence or leaves torch's fused LSTM.
    "lstm": (Workload("ppo", "Pendulum-v1", 20, rollout=32, lstm=True), ["sb3"]),
}


def main() -> None:
    flags = docopt(__doc__)
    names = choose({**ROWS, "long-run": None}, flags["ROW"])
    rows = {name: ROWS[name] for name in names if name in ROWS}
    gains = compare(rows, int(flags["--rounds"]), busy=not flags["--quiet-only"])
    print()
    for algorithm, peer in (("ppo", "sb3"), ("ppo", "sbx"), ("trpo", "sb3")):
        pair = [gains.get((f"{algorithm}-{task}", peer), 0) for task in ("hopper", "cheetah")]
        if all(pair):
            print(f"Geometric mean over {peer} {algorithm}: {statistics.geometric_mean(pair):.2f}x")
    if "long-run" in names:
        with trainer_processes() as timer:
            metrics = timer(Trial("troupe", replace(CHEETAH, updates=10 * CHEETAH.updates)))
        print(f"Peak MB of ppo-cheetah in a run 10 times as long: {metrics['megabytes']:.0f}")


if __name__ == "__main__":
    main()
