"""Learn PettingZoo's board games by self-play, and play the policies against scripted opponents.

Usage:
  board_games [--store-dir DIR] [--seed N] [--games N] [GAME...]

Options:
  --store-dir DIR  Where the runs are kept. [default: save_model/results]
  --seed N         Those below 10 are for tuning. [default: 100]
  --games N        On each side. [default: 500]

A GAME is tictactoe_v3 or connect_four_v3. By default, both are learned.
"""

import importlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from docopt import docopt

import trainers

from .rows import Attempt, Row

# From PettingZoo's observation: a board [rows, columns, own and other pieces], and a mask.
Player = Callable[[dict[str, np.ndarray]], int]
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def random_move(random: np.random.Generator, seen: dict[str, np.ndarray]) -> int:
    return int(random.choice(np.flatnonzero(seen["action_mask"])))


def win_or_block(random: np.random.Generator, seen: dict[str, np.ndarray]) -> int:
    """In Connect Four, win if one move does it, or else block such a win, or else play any."""
    board = seen["observation"]
    for side in (0, 1):
        for column in np.flatnonzero(seen["action_mask"]):
            row = len(board) - 1 - int(board[:, column].sum())
            if completes_line(board[..., side], row, int(column), 4):
                return int(column)
    return random_move(random, seen)


def completes_line(pieces: np.ndarray, row: int, column: int, length: int) -> bool:
    taken = {*zip(*pieces.nonzero(), strict=True), (row, column)}
    return any(
        all((row + down * step, column + right * step) in taken for step in range(-i, length - i))
        for down, right in _DIRECTIONS
        for i in range(length)
    )


def match(env: Any, players: tuple[Player, Player], side: int, games: int) -> Counter[float]:
    """How often the player on that side ended on each reward."""
    results = Counter[float]()
    for game in range(games):
        env.reset(seed=game)
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            seat = env.possible_agents.index(agent)
            if (is_over := terminated or truncated) and seat == side:
                results[reward] += 1
            env.step(None if is_over else players[seat](seen))
    return results


def chance_of_losing(player: Player, board: np.ndarray, moves_next: bool) -> float:
    """Exactly, over every game of tic-tac-toe that a random opponent can play from `board`."""
    if not (free := board.sum(2).ravel() == 0).any():
        return 0.0
    seen = {"observation": board, "action_mask": free}
    chances = []
    for move in [player(seen)] if moves_next else np.flatnonzero(free).tolist():
        (row, column), side, after = divmod(move, 3), int(not moves_next), board.copy()
        after[row, column, side] = 1
        wins = completes_line(board[..., side], row, column, 3)
        chances.append(side if wins else chance_of_losing(player, after, not moves_next))
    return float(np.mean(chances))


def likeliest_move(policy: trainers.Policy, seen: dict[str, np.ndarray]) -> int:
    return int(policy.act(seen["observation"], seen["action_mask"]))


def main() -> None:
    flags = docopt(__doc__)
    opponents = {"tictactoe_v3": random_move, "connect_four_v3": win_or_block}
    games, notes = int(flags["--games"]), []
    print("| Game | Frames | Opponent | Side | Won | Drawn | Lost |\n|---|---|---|---|---|---|---|")
    for game in flags["GAME"] or opponents:
        row = Row(f"ppo/{game}", flags=f"-e pettingzoo.classic.{game}:raw_env")
        attempt = Attempt(row, int(flags["--seed"]), Path(flags["--store-dir"]))
        attempt.finish()
        frames = (attempt.metrics() or {})["frames"]
        own = partial(likeliest_move, trainers.load(attempt.folder))
        other = partial(opponents[game], np.random.default_rng(0))
        env = importlib.import_module(f"pettingzoo.classic.{game}").env()
        for side, label in enumerate(("first", "second")):
            results = match(env, (other, own) if side else (own, other), side, games)
            shares = " | ".join(f"{results[reward] / games:.1%}" for reward in (1, 0, -1))
            print(f"| {game} | {frames:,} | {opponents[game].__name__} | {label} | {shares} |")
            if game == "tictactoe_v3":
                chance = chance_of_losing(own, np.zeros((3, 3, 2), np.int8), not side)
                notes.append(f"The exact chance of losing {game} as the {label} is {chance:.3%}.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
