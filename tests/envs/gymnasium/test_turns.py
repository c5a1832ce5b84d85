"""Turn-based games, on PettingZoo's AEC API."""

import importlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import envs
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.seeds import copy_seeds
from tests.envs.gymnasium.test_multi_agent import play, rows
from tests.envs.gymnasium.turn_toys import Gifts

TOYS = Path(__file__).with_name("turn_toys.py")
FIRST, SECOND = "player", "player?team=1"
A, B, C = "a", "b?team=1", "c?team=2"


def toy(name, max_steps=None, **arguments):
    return envs.make(f"{TOYS}:{name}", 1, max_steps=max_steps, env_kwargs=arguments)


def move(env, action):
    return env.step(dict.fromkeys(env.specs, np.array([[action]], np.float32)))


def first_game(env, moves):
    """Each behavior's observations and rewards in its first episode, and how that ended."""
    steps, seen = env.reset(), defaultdict(list)
    for action in [*moves, None]:
        for name, step in steps.items():
            if not (seen[name] and seen[name][-1][2]):
                [observation] = step.observations.values()
                row = observation[0].tolist(), step.rewards[0].item(), step.terminated.tolist()
                seen[name].append(row)
        steps = steps if action is None else move(env, action)
    return [seen[name] for name in env.specs]


def by_pettingzoos_loop(game, choose, seed=0):
    """The moves of one game, and what `first_game` must give for them."""
    game.reset(seed=seed)
    moves, seen, early = [], defaultdict(list), {}
    for agent in game.agent_iter():
        observation, reward, terminated, truncated, _ = game.last()
        ending = [bool(terminated)] if terminated or truncated else []
        if not seen[agent]:  # a reward before the first move comes with the second report
            early[agent], reward = reward, 0
        else:
            reward += early.pop(agent, 0)
        numbers = observation["observation"] if isinstance(observation, dict) else observation
        seen[agent].append((np.asarray(numbers, np.float32).tolist(), reward, ending))
        moves += [] if ending else [choose(observation)]
        game.step(None if ending else moves[-1])
    return moves, [seen[agent] for agent in game.possible_agents]


def test_one_player_is_asked_at_a_time_and_both_learn_how_the_game_ended():
    with toy("Nim", stones=5) as env:
        assert rows(env.reset()) == {FIRST: ([0], [5], [0], [])}
        assert rows(move(env, 0)) == {SECOND: ([0], [4], [0], [])}
        assert (steps := move(env, 1))[FIRST].masks.tolist() == [[True, True, False]]
        assert rows(steps) == {FIRST: ([0], [2], [0], [])}
        assert rows(move(env, 1)) == {
            FIRST: ([0, 0], [0, 5], [1, 0], [True]),
            SECOND: ([0], [0], [-1], [True]),
        }


@pytest.mark.parametrize(
    ("arguments", "teams", "takes_turns"),
    [
        ({}, [0, 1], True),
        ({"teams": {"player_0": 3, "player_1": 1}}, [3, 1], True),
        ({"teams": {"player_0": 0, "player_1": 0}}, [0], False),
        ({"parallelizable": True}, [0], False),
    ],
)
def test_players_are_opponents_unless_the_game_says_otherwise(arguments, teams, takes_turns):
    with toy("Nim", **arguments) as env:
        assert [spec.team for spec in env.specs.values()] == teams
        assert {spec.takes_turns for spec in env.specs.values()} == {takes_turns}


@pytest.mark.parametrize("habit", [None, "never resets its sum", "never accumulates"])
def test_each_agent_earns_what_pettingzoos_own_loop_pays_it_in_a_tidy_game(habit):
    random = np.random.default_rng(0)
    with toy("Gifts", habit=habit) as env:
        for _ in range(30):
            moves, expected = by_pettingzoos_loop(Gifts(), lambda _: int(random.integers(4)))
            assert first_game(env, moves) == expected


@pytest.mark.parametrize(
    ("habit", "endings"),
    [
        (None, {B: []}),  # until its turn comes, it may still be paid
        ("removes at once", {A: [True], B: []}),
        ("ends all", {A: [True], B: [True], C: [True]}),
    ],
)
def test_an_ending_counts_however_it_is_spelt(habit, endings):
    with toy("Gifts", habit=habit) as env:
        env.reset()
        *_, steps = [move(env, action) for action in (1, 1, 2, 0)]
    assert {name: step.terminated.tolist() for name, step in steps.items()} == endings
    assert steps[B].rewards.tolist() == [1 + 2]


def test_max_steps_counts_moves_and_loses_no_reward():
    with toy("Gifts", max_steps=3) as env:
        endings = [episode[-1][1:] for episode in first_game(env, [1, 2, 3])]
    assert endings == [(5, [False]), (4, [False]), (3, [False])]


@pytest.mark.parametrize(
    ("habit", "message"),
    [
        ("never retires", r"'a' has ended, so step\(None\) must remove it.*_was_dead_step"),
        ("pays only through last", r"last\(\) gives 'c' the reward 1, but .* add up to 0"),
    ],
)
def test_a_game_that_cannot_be_read_is_refused(habit, message):
    with toy("Gifts", habit=habit) as env, pytest.raises(UserError, match=message):
        first_game(env, [0, 1, 1])


def test_workers_give_the_same_bits_as_one_process_and_take_over_its_snapshots():
    factory = EnvFactory(f"{TOYS}:Gifts")
    with VectorEnv(factory, 3, processes=1) as one, VectorEnv(factory, 3, processes=2) as two:
        steps, seen = play(one, one.reset(), 40, seed=0)
        assert play(two, two.reset(), 40, seed=0)[1] == seen
        two.reseed(5)
        assert two.rewind(one.snapshot())
        assert play(one, steps, 30, seed=2)[1] == play(two, steps, 30, seed=2)[1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("maker", ["env", "raw_env"])
@pytest.mark.parametrize("game", ["tictactoe_v3", "connect_four_v3"])
def test_pettingzoos_board_games_are_played_as_its_own_loop_plays_them(game, maker):
    pytest.importorskip("pettingzoo")
    original = getattr(importlib.import_module(f"pettingzoo.classic.{game}"), maker)()
    random = np.random.default_rng(0)
    with envs.make(f"pettingzoo.classic.{game}:{maker}", 1) as env:
        for _ in range(5):
            moves, expected = by_pettingzoos_loop(
                original, lambda seen: random.choice(np.flatnonzero(seen["action_mask"]))
            )
            assert first_game(env, moves) == expected
        assert env.render().shape[2] == 3


def test_a_parallel_task_in_turns_is_the_same_task():
    module = pytest.importorskip("mpe2.simple_speaker_listener_v4")
    moves, expected = by_pettingzoos_loop(module.env(), lambda _: 1, copy_seeds(0, 1)[0])
    with envs.make(f"{module.__name__}:env", 1) as env:
        assert [*env.specs] == ["speaker", "listener"]
        for own, theirs in zip(first_game(env, moves), expected, strict=True):
            assert own == [(seen, pytest.approx(reward), ending) for seen, reward, ending in theirs]
