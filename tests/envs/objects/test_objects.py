"""Makers and instances: how they are stepped, named and refused."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import SyncVectorEnv

import envs
from envs import Source, UserError
from envs.gymnasium import vector
from tests.envs.test_reseed import play

ROOT = Path(envs.__file__).parents[1]
SCRIPT = """
import os, gymnasium, envs
from envs.gymnasium import vector
vector._fastest_processes = lambda factory, copies: 2

class Where(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2**31), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return os.getpid(), {}

def main():
    with envs.make(Where, 2) as env:
        print(env.name, len({*env.reset()["agent"].observations["observation"]}))
"""


class Lamp(gymnasium.Env):
    observation_space, action_space = Box(0, 9, (1,)), Discrete(2)
    closes = 0

    def __init__(self, watts=1):
        self.watts = watts

    def reset(self, *, seed=None, options=None):
        return np.float32([self.watts]), {}

    def step(self, action):
        return np.float32([self.watts]), 1.0, False, False, {}

    def close(self):
        self.closes += 1


def seen(env):
    return env.reset()["agent"].observations["observation"][:, 0].tolist()


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(vector, "_fastest_processes", lambda factory, copies: 2)


@pytest.mark.parametrize(
    "maker", [lambda: gymnasium.make("CartPole-v1"), partial(gymnasium.make, "CartPole-v1")]
)
def test_a_maker_gives_the_steps_and_images_of_its_id(maker):
    with envs.make(maker, seed=3) as made, envs.make("CartPole-v1", seed=3) as named:
        np.testing.assert_equal(play(made, 30, 0), play(named, 30, 0))
        np.testing.assert_array_equal(made.render(), named.render())
        with pickle.loads(pickle.dumps(made.eval_env_factory(1, 2)))() as other:
            assert len(seen(other)) == 2


def test_a_maker_takes_env_kwargs_and_all_that_it_made_is_closed_once():
    made = []

    def maker(watts):
        made.append(Lamp(watts))
        return made[-1]

    with envs.make(maker, 3, env_kwargs={"watts": 4}) as env:
        assert seen(env) == [4, 4, 4]
    assert {lamp.closes for lamp in made} == {1}
    made.clear()
    with envs.make(partial(maker, 2), 1) as env:
        assert (seen(env), len(made), env.make_eval_env(0)) == ([2], 1, None)


@pytest.mark.parametrize(
    ("ending", "in_file", "name"),
    [
        pytest.param("main()", False, "<python>:Where", marks=pytest.mark.slow),
        ("main()", True, "<python>:Where"),
        ("if __name__ == '__main__':\n    main()", True, "{script}:Where"),
    ],
    ids=["notebook", "script", "guarded script"],
)
def test_a_scripts_own_class_reaches_the_workers(tmp_path, ending, in_file, name):
    (script := tmp_path / "mine.py").write_text(SCRIPT + ending)
    command = [sys.executable, *([script] if in_file else ["-c", SCRIPT + ending])]
    environ = {**os.environ, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, capture_output=True, text=True, env=environ, timeout=120)
    assert (result.stdout, result.stderr) == (f"{name.format(script=script.resolve())} 2\n", "")


def test_a_maker_that_cannot_be_pickled_steps_here(two_processes, caplog):
    lock = threading.Lock()
    with envs.make(lambda: Lamp(2 + lock.locked()), 2) as env:
        assert seen(env) == [2, 2]
        factory = env.eval_env_factory(0)
    assert "one process" in caplog.text and "cannot be pickled" in caplog.text
    with factory() as other:
        assert seen(other) == [2]
    sent = pickle.loads(pickle.dumps(factory))
    with pytest.raises(UserError, match="cannot be pickled"):
        sent()


def test_a_maker_that_repeats_itself_is_refused():
    lamp = Lamp()
    batch = SyncVectorEnv([Lamp, lambda: lamp])
    for maker in (lambda: lamp, lambda: wrappers.TimeLimit(lamp, 5), lambda: batch):
        with pytest.raises(UserError, match="the same environment each time"):
            envs.make(maker)
    assert lamp.closes == 0


def test_an_instance_is_used_with_its_wrappers_and_left_open_on_any_thread():
    lamp = Lamp(3)
    wrapped = wrappers.TransformReward(wrappers.TimeLimit(lamp, 3), lambda reward: 7 * reward)

    def use(**options):
        with envs.make(wrapped, **options) as env:
            assert env.make_eval_env(0) is env.make_eval_env(0, 4) is None
            env.reset()
            env.reseed(1)
            steps = [tick["agent"] for tick in play(env, 3, 0)[1:]]
            return [(step["rewards"][0], len(step["terminated"])) for step in steps]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(use).result() == [(7, 0), (7, 0), (7, 1)]
    assert use(copies=1, max_steps=2, frame_stack=2) == [(7, 0), (7, 1), (7, 0)]
    assert use(action_repeat=2) == [(14, 0), (7, 1), (14, 0)]
    assert lamp.closes == 0


def test_a_longer_time_limit_than_an_instances_own_gets_a_notice(caplog):
    envs.make("CartPole-v1", 1, max_steps=600).close()
    assert not caplog.messages
    envs.make(gymnasium.make("CartPole-v1"), max_steps=600).close()
    assert "cannot lengthen the time limit of 500 steps" in caplog.text


def test_an_instance_rewinds_to_anothers_snapshot():
    push = {"agent": np.float32([[1]])}
    with envs.make(gymnasium.make("Pendulum-v1"), max_steps=4) as one:
        play(one, 6, 0)
        with envs.make(gymnasium.make("Pendulum-v1"), max_steps=4) as two:
            assert two.rewind(one.snapshot())
            for _ in range(6):
                np.testing.assert_equal(*(e.step(push)["agent"].observations for e in (one, two)))


def test_pettingzoo_gives_the_same_steps_by_name_maker_and_instance():
    task = pytest.importorskip("mpe2.simple_spread_v4")
    name, histories = "mpe2.simple_spread_v4:parallel_env", []
    for source in (name, task.parallel_env, task.parallel_env()):
        with envs.make(source, 1) as env:
            histories.append(play(env, 30, 0))
    np.testing.assert_equal(histories[1:], histories[:1] * 2)
    assert envs.locate(task.parallel_env) == Source(name, "gymnasium")


@pytest.mark.parametrize("given", [{"copies": 3}, {"env_kwargs": {"watts": 2}}])
@pytest.mark.parametrize("instance", [Lamp(), SyncVectorEnv([Lamp] * 2)])
def test_an_instance_cannot_be_made_differently(instance, given):
    with pytest.raises(UserError, match=r"is made already.*give a function"):
        envs.make(instance, **given)


def test_an_importable_maker_is_named_so_that_the_command_can_make_it():
    with envs.make(Lamp, 1) as env, envs.make(env.name, 1) as again:
        assert (env.name, env.can_remake) == (f"{Path(__file__).resolve()}:Lamp", True)
        assert seen(again) == [1]


@pytest.mark.parametrize(
    ("make", "label", "task_id"),
    [
        (lambda: gymnasium.make("CartPole-v1", render_mode="rgb_array"), "CartPole-v1", True),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "CartPole-v1", True),
        (lambda: gymnasium.make_vec("Pendulum-v1", 2), "Pendulum-v1", True),
        (lambda: gymnasium.make("Pendulum-v1", g=2.0), "Pendulum-v1", False),
        (lambda: gymnasium.make("CartPole-v1", max_episode_steps=9), "CartPole-v1", False),
        (lambda: wrappers.ClipReward(gymnasium.make("CartPole-v1"), 0, 1), "CartPole-v1", False),
        (lambda: wrappers.vector.ClipReward(gymnasium.make_vec("Acrobot-v1"), 0), "Acrobot-v1", 0),
        (lambda: wrappers.TimeLimit(Lamp(), 3), "Lamp", False),
        (lambda: lambda: Lamp(), "lambda", False),
        (lambda: partial(Lamp, 2), "Lamp", False),
    ],
)
def test_any_other_object_is_never_made_from_its_name(make, label, task_id):
    with envs.make(source := make()) as env:
        assert (env.name, env.can_remake) == (f"<python>:{label}", False)
        assert env.task_id == envs.locate(source).task_id == (label if task_id else None)
    with pytest.raises(UserError, match=f"{label}, was made in Python.*trainers.evaluate.*-e"):
        envs.make(env.name)


def test_a_plain_mujoco_instance_takes_its_ids_presets():
    source = envs.locate(gymnasium.make("Hopper-v5"))
    assert source == Source("<python>:Hopper-v5", "mujoco", False, "Hopper-v5", copies=1)


def test_a_path_names_a_build():
    build = ROOT / "unity_builds" / "stand_in.py"
    assert envs.locate(build) == Source(str(build), "unity")


def foreign(module, **members):
    return type("Theirs", (), {"__module__": module, "step": id, "reset": id, **members})()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "None is not an environment. Give an id"),
        (3, "3 is not an environment"),
        (b"walker", "is not an environment"),
        ({"id": "CartPole-v1"}, "is not an environment"),
        (gymnasium, "is not an environment"),
        ([Lamp, Lamp], "is a list.*SyncVectorEnv"),
        (foreign("stable_baselines3.common", env_method=id), "VecEnv of Stable-Baselines3"),
        (lambda: foreign("stable_baselines3", env_method=id), "VecEnv of Stable-Baselines3"),
        (foreign("gym.core"), "old gym package"),
        (foreign("mine"), "with no observation_space or action_space"),
        (gymnasium.vector.VectorEnv(), "needs num_envs"),
        (lambda: None, "made a NoneType"),
        (lambda: Lamp, "returned a function or a class"),
        (lambda rank: Lamp(), "missing 1 required positional argument"),
        (lambda: envs.make("walker", 1), "is an envs.Env already"),
    ],
)
def test_anything_else_is_refused_with_the_cause(source, message):
    with pytest.raises(UserError, match=message):
        envs.make(source)


ARGUMENTS = "copies seed max_steps show show_from port host scene timeout env_kwargs frame_stack"
ARGUMENTS += " resize grayscale action_repeat idle_steps"
PLAYER = "time_scale target_frame_rate capture_frame_rate quality width height areas graphics"
PLAYER += " player_args restarts package_version learned_on one_tag_grids parameters side_channels"


@pytest.mark.parametrize("argument", [*ARGUMENTS.split(), *PLAYER.split()])
def test_an_argument_of_a_wrong_type_is_refused_by_name(argument):
    name = "stand_in" if argument in PLAYER.split() else "CartPole-v1"
    wrong = [object(), [None], {1: 2}, float("nan"), np.zeros(2), b"2"]
    wrong += [None] if argument in ("seed", "frame_stack", "host", "areas", "time_scale") else []
    for value in wrong:
        with pytest.raises(UserError, match=argument):
            envs.make(name, **{argument: value})
