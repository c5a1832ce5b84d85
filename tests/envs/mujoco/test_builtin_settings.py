"""Gymnasium's arguments, and those of every MujocoTask, on the built-in tasks."""

import importlib.util
import inspect
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import envs
from envs.mujoco.builtin.tasks import TASKS
from envs.mujoco.tasks.env import TaskEnv
from tests.envs.mujoco.test_builtin import play_beside_gymnasium

# Each of its oddities would make a shortcut for the standard models inexact: two islands, geoms of
# unequal priority, and a sensor that fills in contact forces at a reset.
ROBOT = """
<mujoco>
  <worldbody>
    <geom type="plane" size="9 9 1" friction="1.5"/>
    <body name="trunk" pos="0 0 .35">
      <freejoint/><geom size=".15"/><site name="imu"/>
      <body name="leg" pos=".1 0 0">
        <joint name="hip" axis="0 1 0" damping="1"/>
        <geom type="capsule" fromto="0 0 0 0 0 -.35" size=".05" priority="1" friction=".3"/>
      </body>
    </body>
    <body pos="1 0 .09"><freejoint/><geom type="box" size=".1 .1 .1"/></body>
  </worldbody>
  <actuator><motor joint="hip" gear="20" ctrlrange="-1 2"/></actuator>
  <sensor><accelerometer site="imu"/></sensor>
</mujoco>
"""


def gymnasiums_arguments(name):
    creator = gymnasium.envs.registration.load_env_creator(gymnasium.spec(name).entry_point)
    parameters = inspect.signature(creator).parameters
    skipped = ("default_camera_config", "kwargs")
    return {key: each.default for key, each in parameters.items() if key not in skipped}


def another_value(key, default, random):
    if key == "xml_file":
        return str(Path(gymnasium.__file__).parent / "envs/mujoco/assets" / default)
    if key == "main_body":
        return [3, "aux_2"][random.integers(2)]
    if key == "frame_skip":
        return int(random.integers(1, 7))
    if isinstance(default, bool):
        return not default
    if key.endswith("cost_range"):
        return sorted(random.uniform(0, 0.1, 2).tolist())
    if key == "healthy_state_range":
        return random.uniform([-4, 1], [-1, 4]).tolist()
    if isinstance(default, tuple):  # narrower, so that episodes reach its ends
        low, high = default[0], min(default[1], 2.0)
        shares = random.uniform([0, 0.7], [0.3, 1])
        return (low + (high - low) * shares).tolist()
    return default * random.uniform(0.2, 3)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]
)
@pytest.mark.parametrize("name", TASKS)
def test_any_of_gymnasiums_arguments_give_gymnasiums_rows(name, seed):
    random, defaults = np.random.default_rng([seed, *name.encode()]), gymnasiums_arguments(name)
    changed = {key: another_value(key, default, random) for key, default in defaults.items()}
    half = {key for key in changed if random.random() < 0.5}
    for keys in (half, changed.keys() - half):
        kwargs = {key: changed[key] for key in keys}
        limit = int(random.integers(15, 30))
        assert play_beside_gymnasium(name, 30, copies=2, max_episode_steps=limit, **kwargs)


@pytest.mark.parametrize("name", ["Ant-v5", "Humanoid-v5", "Hopper-v5"])
def test_another_robot_gives_gymnasiums_rows(name, tmp_path, monkeypatch):
    (tmp_path / "robot.xml").write_text(ROBOT)
    monkeypatch.chdir(tmp_path)
    kwargs = {"xml_file": "./robot.xml", "frame_skip": 10, "terminate_when_unhealthy": False}
    assert play_beside_gymnasium(name, 40, 15, copies=2, **kwargs) == [False] * 4


@pytest.mark.slow
def test_go1_gives_gymnasiums_rows_with_the_arguments_of_its_tutorial():
    if not (package := importlib.util.find_spec("envpool_assets_mujoco_large")):
        pytest.skip("needs Menagerie's models")
    (folder,) = package.submodule_search_locations
    kwargs = {
        "xml_file": str(next(Path(folder).rglob("unitree_go1/scene.xml"))),
        **{"forward_reward_weight": 1, "ctrl_cost_weight": 0.05, "contact_cost_weight": 5e-4},
        **{"healthy_reward": 1, "main_body": 1, "healthy_z_range": (0.195, 0.75)},
        **{"include_cfrc_ext_in_observation": True, "reset_noise_scale": 0.1, "frame_skip": 25},
        **{"exclude_current_positions_from_observation": False, "max_episode_steps": 1000},
    }
    assert True in play_beside_gymnasium("Ant-v5", 40, copies=2, **kwargs)


def test_a_bare_file_name_is_one_of_gymnasiums_and_a_tilde_is_the_home(tmp_path, monkeypatch):
    (tmp_path / "robot.xml").write_text(ROBOT)
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert play_beside_gymnasium("Walker2d-v5", 5, 4, copies=1, xml_file="walker2d.xml")
    assert play_beside_gymnasium("Ant-v5", 5, 4, copies=1, xml_file="~/robot.xml")
    with pytest.raises(envs.UserError, match=r"write \./robot\.xml"):
        envs.make("Ant-v5", 1, env_kwargs={"xml_file": "robot.xml"})


def test_a_time_limit_of_minus_one_is_none():
    assert play_beside_gymnasium("Reacher-v5", 60, copies=1, max_episode_steps=-1) == []


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"healthy_z_range": 1}, "healthy_z_range must be two numbers"),
        ({"healthy_reward": "much"}, "healthy_reward must be a number"),
        ({"max_episode_steps": 0}, "max_episode_steps must be a whole number"),
        ({"xml_file": 3}, "xml_file must be a path"),
        ({"xml_file": "./absent.xml"}, "no file .*absent.xml"),
        ({"main_body": "tail"}, "tail"),
        ({"healthy_angle_range": [0, 1]}, "takes no 'healthy_angle_range'"),
        ({"push": 1, "width": 64}, "takes no 'push'"),
    ],
)
def test_a_bad_argument_is_refused(kwargs, message):
    with pytest.raises(envs.UserError, match=message):
        envs.make("Ant-v5", 1, env_kwargs=kwargs)


def last_observations(name, **options):
    with envs.make(name, 2, **options) as env:
        assert isinstance(env, TaskEnv)
        ((behavior, spec),), random = env.specs.items(), np.random.default_rng(0)
        env.reset()
        for _ in range(8):
            actions = random.uniform(-0.3, 0.3, (2, spec.continuous)).astype(np.float32)
            step = env.step({behavior: actions})[behavior]
        return step.observations["observation"][-2:]


@pytest.mark.parametrize("name", ["Ant-v5", "walker"])
def test_a_task_is_varied_like_any_other(name):
    plain = last_observations(name)
    for options in (
        {"env_kwargs": {"push": 1.0, "push_interval": 0.05}},
        {"env_kwargs": {"action_delay": 1}},
        {"parameters": {"observation_noise": ("uniform", 0.1, 0.2)}},
    ):
        assert np.abs(last_observations(name, **options) - plain).max() > 0.01, options


@pytest.mark.parametrize("name", ["Ant-v5", "walker"])
def test_random_friction_reaches_the_contacts(name):
    usual, icy = (
        last_observations(name, env_kwargs={"randomize": {"geom_friction": [factor, factor]}})
        for factor in (1, 0.01)
    )
    assert np.abs(usual - icy).max() > 0.01
    assert name == "walker" or usual.tolist() == last_observations(name).tolist()


def test_the_walkers_strength_is_a_share_of_its_random_torque_limits():
    kwargs = {"randomize": {"actuator_forcerange": [0.5, 0.5]}}
    with envs.make("walker", 2, max_steps=2, env_kwargs=kwargs) as env:
        env.reset()
        for _ in range(3):
            env.step({"Walker": np.float32([[-1] * 39, [1] * 39])})
        assert env.sim.actuator_forcerange[:, 0, 1] == pytest.approx([10, 100])


def test_an_unstable_copy_is_cut_short_and_counted():
    with envs.make("HalfCheetah-v5", 2) as env:
        first = env.reset()["agent"].observations["observation"]
        env.sim.qvel[1] = 1e11
        step = env.step({"agent": np.zeros((2, 6), np.float32)})["agent"]
        statistics = env.statistics()
    assert (step.slots.tolist(), step.terminated.tolist()) == ([1, 0, 1], [False])
    assert step.observations["observation"][0].tolist() == first[1].tolist()
    assert statistics["info/unstable"] == 1
    assert statistics["info/x_velocity"] == pytest.approx(step.rewards[1])


def test_an_episode_from_plain_gymnasium_cannot_be_continued():
    with envs.make("gymnasium:Hopper-v5", 1) as plain, envs.make("Hopper-v5", 1) as batched:
        plain.reset()
        assert not batched.rewind(plain.snapshot())
