"""Learn light cycles by self-play, and match the final policy against earlier checkpoints.

Usage:
  self_play [--store-dir DIR] [--seed N] [--games N]

Options:
  --store-dir DIR  Where the run is kept. [default: save_model/results]
  --seed N         Those below 10 are for tuning. [default: 100]
  --games N        Against each opponent, taking turns at the two sides. [default: 1000]
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from docopt import docopt

import trainers
from trainers.checkpoint.format import Checkpoint
from trainers.checkpoint.run_folder import RunFolder

from .duel import Duel
from .rows import Attempt, Row

Player = Callable[[Any], Any]
_FLAGS = "-e benchmarks/duel.py:Duel --set self_play=true --set rollout=128 --set epochs=4"
_FLAGS += " --set lr=1e-3 --set entropy=0.01 -t 200 -s 40 --set keep_checkpoints=null"


def match(own: Player, other: Player, games: int) -> Counter[float]:
    """How often `own` ended on each reward."""
    duel, results = Duel(), Counter[float]()
    for game in range(games):
        first, second = duel.possible_agents[:: 1 if game % 2 else -1]
        observations, _ = duel.reset(seed=game // 2)
        while duel.agents:
            observations, rewards, *_ = duel.step(
                {first: own(observations[first]), second: other(observations[second])}
            )
        results[rewards[first]] += 1
    return results


def main() -> None:
    flags = docopt(__doc__)
    attempt = Attempt(
        Row("ppo/duel", flags=_FLAGS), int(flags["--seed"]), Path(flags["--store-dir"])
    )
    attempt.finish()
    *earlier, last = RunFolder(attempt.folder).numbered()
    random, games = np.random.default_rng(0), int(flags["--games"])

    def elo(path: Path) -> str:
        [pool] = Checkpoint.read(path).run["opponent_pool"]["pools"].values()
        return f"{pool['elo']:,.0f}"

    others: dict[str, Player] = {"A random player | ": lambda _: random.integers(3)}
    others |= {
        f"Itself at {int(path.stem) / 1e6:.2f}M | {elo(path)}": trainers.load(path).act
        for path in earlier
    }
    print(f"The final policy has played {int(last.stem):,} frames, and its Elo is {elo(last)}.\n")
    print("| Opponent | Its Elo | Won | Drawn | Lost |\n|---|---|---|---|---|")
    for name, other in others.items():
        results = match(trainers.load(last).act, other, games)
        print(
            f"| {name} | {' | '.join(f'{results[reward] / games:.0%}' for reward in (1, 0, -1))} |"
        )


if __name__ == "__main__":
    main()
