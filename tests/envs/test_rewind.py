"""An environment that is rewound to a snapshot goes on, bit for bit, as the one that took it."""

from pathlib import Path

import numpy as np
import pytest

import envs
from envs.gymnasium import shard
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.mujoco.builtin.tasks import TASKS

TOYS = Path(__file__).with_name("gymnasium") / "toys.py"


def play(env, ticks, seed):
    random, ((behavior, spec),) = np.random.default_rng(seed), env.specs.items()
    rows = []
    for _ in range(ticks):
        moves = random.uniform(spec.low, spec.high, (3, len(spec.low)))
        choices = random.integers(spec.branches, size=(3, len(spec.branches)))
        step = env.step({behavior: np.hstack([moves, choices], dtype=np.float32)})[behavior]
        columns = step.slots, step.rewards, step.terminated, step.shaping
        rows.append(
            [np.asarray(array).tolist() for array in (*columns, *step.observations.values())]
        )
    return rows


@pytest.mark.parametrize("ticks", [0, 7, 30, 47])
@pytest.mark.parametrize(
    "name",
    [
        *TASKS,
        *("walker", "walker-curved", "CartPole-v1", "Blackjack-v1", "gymnasium:Hopper-v5"),
        *(f"{TOYS}:{toy}" for toy in ("Dice", "OwnGenerators")),
    ],
    ids=lambda name: name.rpartition(":")[2],
)
def test_a_rewound_environment_repeats_the_original(name, ticks):
    with envs.make(name, 3, 1, max_steps=30) as one, envs.make(name, 3, 2, max_steps=30) as two:
        one.reset()
        play(one, ticks, seed=0)
        assert two.rewind(one.snapshot())
        assert play(one, 40, seed=1) == play(two, 40, seed=1)


def test_snapshots_pass_between_any_numbers_of_processes_and_can_be_taken_again():
    pools = [
        VectorEnv(EnvFactory("CartPole-v1"), 3, seed, processes=n)
        for seed, n in enumerate((1, 2, 1))
    ]
    with pools[0] as one, pools[1] as two, pools[2] as three:
        one.reset()
        play(one, 35, seed=0)
        assert two.rewind(one.snapshot())
        assert play(one, 2, seed=1) == play(two, 2, seed=1)
        assert three.rewind(two.snapshot())
        assert play(one, 40, seed=2) == play(three, 40, seed=2)


@pytest.mark.parametrize("toy", ["Entropy", "Stateful"])
def test_an_episode_that_does_not_repeat_is_detected(toy):
    with (
        VectorEnv(EnvFactory(f"{TOYS}:{toy}", max_steps=5), 3) as one,
        VectorEnv(EnvFactory(f"{TOYS}:{toy}"), 3) as two,
    ):
        one.reset()
        play(one, 23, seed=0)
        assert not two.rewind(one.snapshot())
        assert len(two.reset()["agent"].slots) == 3


def test_only_the_actions_of_open_episodes_are_kept_and_only_so_many(monkeypatch):
    monkeypatch.setattr(shard, "MAX_REPLAY_STEPS", 10)
    with VectorEnv(EnvFactory("Pendulum-v1", max_steps=12), 3, processes=1) as env:
        env.reset()
        play(env, 11, seed=0)
        assert env.snapshot() is None
        play(env, 4, seed=0)
        assert [copy["actions"].shape for copy in env.snapshot()] == [(3, 1)] * 3
        assert len(env._shard._actions) == 3
