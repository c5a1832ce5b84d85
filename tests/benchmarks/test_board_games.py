"""The opponents and the measures of the board games' benchmark."""

from functools import partial

import numpy as np
import pytest

from benchmarks.board_games import chance_of_losing, match, random_move, win_or_block


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        (["x.o....", "x.o....", "x.o...."], 0),  # a win comes before a block
        (["oo.o.xx"], 2),
        (["..o....", ".ox....", "oxxx..."], 4),
        (["..ox...", ".oxo...", "oxoxo.x"], 3),
    ],
)
def test_the_scripted_player_wins_or_else_blocks(rows, column):
    cells = np.array([[*row] for row in ["." * 7] * (6 - len(rows)) + rows])
    seen = {"observation": np.dstack([cells == "x", cells == "o"]), "action_mask": np.ones(7)}
    assert {win_or_block(np.random.default_rng(seed), seen) for seed in range(5)} == {column}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("side", [0, 1])
def test_the_exact_chance_of_losing_is_the_one_in_pettingzoos_game(side):
    env = pytest.importorskip("pettingzoo.classic.tictactoe_v3").raw_env()
    players = [partial(random_move, np.random.default_rng(0))] * 2
    players[side] = lambda seen: int(seen["action_mask"].argmax())
    exact = chance_of_losing(players[side], np.zeros((3, 3, 2), np.int8), not side)
    assert match(env, players, side, 1000)[-1] / 1000 == pytest.approx(exact, abs=0.04)
