"""A reseeded environment is as good as a new one, whatever it did before."""

import dataclasses

import numpy as np
import pytest

import envs
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.mujoco.builtin.tasks import TASKS
from tests.trainers.toys import Sign

slow = pytest.mark.slow


def play(env, ticks, seed):
    """Reset, act at random, and return everything that the environment gave."""
    random, steps = np.random.default_rng(seed), env.reset()
    history = [steps]
    for _ in range(ticks):
        actions = {}
        for name, step in steps.items():
            spec, rows = env.specs[name], len(step.slots) - len(step.terminated)
            values = random.uniform(spec.low, spec.high, (rows, spec.continuous))
            choices = random.integers(spec.branches or 1, size=(rows, len(spec.branches)))
            actions[name] = np.hstack([values, choices]).astype(np.float32)
        history.append(steps := env.step(actions))
    return [{name: dataclasses.asdict(step) for name, step in tick.items()} for tick in history]


def check_reseed(make):
    random = np.random.default_rng(0)
    with make(0) as used:
        for seed in (0, 7, 7):
            play(used, random.integers(1, 60), seed + 1)
            used.reseed(seed)
            with make(seed) as new:
                np.testing.assert_equal(play(used, 45, seed), play(new, 45, seed))
                assert used.statistics() == new.statistics()


@pytest.mark.parametrize(
    "name",
    [
        "walker",
        *TASKS,
        "CartPole-v1",
        "BipedalWalker-v3",
        pytest.param("mpe2.simple_tag_v4:parallel_env", marks=slow),
        pytest.param("walker-curved", marks=slow),
        pytest.param("LunarLander-v3", marks=slow),
        pytest.param("Ant-v4", marks=slow),
        pytest.param("Humanoid-v4", marks=slow),
        pytest.param("MiniGrid-DoorKey-5x5-v0", marks=slow),
    ],
)
def test_a_reseeded_environment_repeats_a_new_one(name):
    for marker, package in (("mpe2", "mpe2"), ("MiniGrid", "minigrid"), ("-v3", "Box2D")):
        if marker in name:
            pytest.importorskip(package)
    check_reseed(lambda seed: envs.make(name, 2, seed, max_steps=35))


def test_reseeding_reaches_workers():
    factory = EnvFactory("CartPole-v1", max_steps=4)
    check_reseed(lambda seed: VectorEnv(factory, 3, seed, processes=1 if seed else 2))


def test_reseeding_does_not_start_a_users_environment_again():
    made = []
    with envs.make(lambda: made.append(Sign()) or made[-1], 2) as env:
        before = len(made)
        env.reset()
        env.reseed(5)
        assert len(made) == before
