import gymnasium
import numpy as np
import pytest

import envs
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.mujoco.builtin.tasks import TASKS
from envs.mujoco.tasks.env import TaskEnv
from envs.seeds import copy_seeds

CAN_FALL = ["Ant-v5", "Hopper-v5", "Humanoid-v5", "InvertedPendulum-v5", "Walker2d-v5"]


def random_actions(env, copies, random):
    spec = env.specs["agent"]
    return random.uniform(spec.low, spec.high, (copies, len(spec.low))).astype(np.float32)


def play_beside_gymnasium(name, ticks, max_steps=None, copies=3, strength=1.0, **kwargs):
    """Checks every row against Gymnasium's, and returns the `terminated` flag of each ending."""
    arguments = {"max_episode_steps": max_steps, "disable_env_checker": True} | kwargs
    originals = [gymnasium.make(name, **arguments) for _ in range(copies)]
    random, flags = np.random.default_rng(0), []
    with envs.make(name, copies, seed=7, max_steps=max_steps, env_kwargs=kwargs) as env:
        assert isinstance(env, TaskEnv)
        seeds = copy_seeds(7, copies)
        first = [each.reset(seed=seed)[0] for each, seed in zip(originals, seeds, strict=True)]
        observed = env.reset()["agent"].observations["observation"]
        np.testing.assert_array_equal(observed, np.float32(first), strict=True)
        for _ in range(ticks):
            actions = strength * random_actions(env, copies, random)
            step = env.step({"agent": actions})["agent"]
            endings, waiting, terminations = [], [], []
            for slot, original in enumerate(originals):
                observation, reward, terminated, truncated, _ = original.step(actions[slot])
                if terminated or truncated:
                    endings.append((slot, observation, reward))
                    terminations.append(terminated)
                    observation, reward = original.reset()[0], 0.0
                waiting.append((slot, observation, reward))
            slots, observations, rewards = zip(*endings, *waiting, strict=True)
            assert step.slots.tolist() == list(slots)
            assert step.terminated.tolist() == terminations
            observed = step.observations["observation"]
            np.testing.assert_array_equal(observed, np.float32(observations), strict=True)
            np.testing.assert_array_equal(step.rewards, np.float32(rewards), strict=True)
            flags += terminations
    return flags


@pytest.mark.parametrize("name", TASKS)
def test_a_task_gives_gymnasiums_rows_across_time_limits(name):
    limit = 3 if name == "InvertedPendulum-v5" else 15
    assert play_beside_gymnasium(name, ticks=50, max_steps=limit).count(False) >= 3


@pytest.mark.parametrize("name", CAN_FALL)
def test_a_task_terminates_exactly_when_gymnasium_does(name):
    assert play_beside_gymnasium(name, ticks=150).count(True) >= 2


@pytest.mark.parametrize(("name", "ticks"), [("HalfCheetah-v5", 1001), ("Reacher-v5", 51)])
def test_a_task_ends_at_gymnasiums_own_time_limit(name, ticks):
    assert play_beside_gymnasium(name, ticks, copies=1) == [False]


def test_hopper_clips_fast_joints_as_gymnasium_does():
    with envs.make("Hopper-v5", 1) as env:
        env.reset()
        env.sim.qvel[0, -1] = 50.0
        step = env.step({"agent": np.zeros((1, 3), np.float32)})["agent"]
    assert step.observations["observation"][0, -1] == 10.0


@pytest.mark.parametrize("name", TASKS)
def test_a_task_has_gymnasiums_spaces_rate_and_time_limit(name):
    with envs.make(name, 1) as batched, VectorEnv(EnvFactory(name), 1) as plain:
        assert (batched.kind, plain.kind) == ("mujoco", "gymnasium")
        assert batched.specs == plain.specs
        assert round(batched.fps) == plain.fps
    assert TASKS[name].time_limit == gymnasium.spec(name).max_episode_steps


def test_later_steps_leave_earlier_ones_alone():
    random = np.random.default_rng(0)
    with envs.make("Hopper-v5", 4) as env:
        env.reset()
        steps, kept = [], []
        for _ in range(40):
            steps.append(env.step({"agent": random_actions(env, 4, random)})["agent"])
            kept.append(repr(steps[-1]))
    assert [repr(step) for step in steps] == kept


def test_a_twin_is_one_fresh_copy_with_the_same_time_limit():
    with envs.make("HalfCheetah-v5", 4, max_steps=1) as env, env.make_eval_env(seed=3) as eval_env:
        assert eval_env.reset()["agent"].slots.tolist() == [0]
        step = eval_env.step({"agent": np.zeros((1, 6), np.float32)})["agent"]
    assert step.terminated.tolist() == [False]
