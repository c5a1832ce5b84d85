"""Tasks of other packages. Importing one changes Gymnasium's registry, so each gets a process."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import pytest

import envs
from envs import UserError
from envs.gymnasium.failures import explain

ROOT = Path(envs.__file__).parents[1]
# Every id that the package registers must lead back to it.
ALL_IDS_ARE_KNOWN = """
import gymnasium
from envs.gymnasium import third_party
before = dict(gymnasium.registry)
import {0}
ids = gymnasium.registry.keys() - before.keys()
with unittest.mock.patch.dict(gymnasium.registry, before, clear=True):
    assert ids and not [name for name in ids if "{0}" not in third_party.require_package(name)]
"""


def needs(*modules):
    missing = [module for module in modules if not importlib.util.find_spec(module)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def python(folder, *arguments):
    """Runs Python as on a server, and gives its messages."""
    hidden = ("DISPLAY", "WAYLAND_", "SDL_", "PYGAME_", "MUJOCO_GL")
    environ = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), *sys.path])
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def check(folder, *parts):
    code = "\n".join(map(textwrap.dedent, ["import numpy as np, unittest.mock", *parts]))
    return python(folder, "-c", code)


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("FetchReach-v4", "gymnasium-robotics"),
        ("pointmaze_umaze", "gymnasium-robotics"),
        ("gymnasium_robotics:AdroitHandDoor-v1", "gymnasium-robotics"),
        ("highway-fast-v0", "highway-env"),
        ("highway_env:parking-v0", "highway-env"),
        ("dm_control/cartpole-swingup-v0", '"shimmy[dm-control]"'),
        ("shimmy:dm_control/walker-walk-v0", '"shimmy[dm-control]"'),
    ],
)
def test_an_id_of_a_missing_package_gets_its_pip_command(name, package, monkeypatch):
    for module in ("gymnasium_robotics", "highway_env", "dm_control"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError) as caught:
        envs.locate(name)
    assert str(caught.value).endswith(f"Run: pip install {package}")


def test_a_users_task_may_have_a_name_like_a_packages(monkeypatch, tmp_path):
    for module in ("highway_env", "pybullet_envs_gymnasium"):
        monkeypatch.setitem(sys.modules, module, None)
    spec = gymnasium.envs.registration.EnvSpec("Parking-v0", "lots:Lot")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert envs.locate("parking").name == "Parking-v0"
    code = "from gymnasium.envs.classic_control import CartPoleEnv as MyBulletEnv"
    (tmp_path / "mine.py").write_text(code)
    envs.make(f"{tmp_path / 'mine.py'}:MyBulletEnv", 1).close()


def test_a_task_that_opens_opengl_itself_is_told_of_mujoco_gl():
    error = RuntimeError("an OpenGL platform library has not been loaded into this process, ...")
    assert "MUJOCO_GL=egl" in str(explain("Arm", "to start", error))


def test_no_video_driver_is_chosen_for_an_environment(tmp_path):
    code = """
        import os, envs
        with envs.make("CartPole-v1", 1) as env:
            env.reset()
            env.render()
        assert "SDL_VIDEODRIVER" not in os.environ
    """
    assert check(tmp_path, code) == ""


@needs("highway_env")
def test_highway_env_observes_and_draws_the_road_with_no_display(tmp_path):
    code = """
        import envs
        sight = {"type": "GrayscaleObservation", "observation_shape": (64, 32), "stack_size": 2}
        config = {"vehicles_count": 2, "observation": {**sight, "weights": [0.3, 0.6, 0.1]}}
        with envs.make("highway-fast-v0", 1, env_kwargs={"config": config}) as env:
            assert env.reset()["agent"].observations["observation"].max() > 200  # white lines
            assert (env.render() == (50, 200, 0)).all(-1).any()  # the agent's green car
    """
    assert check(tmp_path, ALL_IDS_ARE_KNOWN.format("highway_env"), code) == ""


@needs("shimmy", "dm_control")
def test_dm_control_is_drawn_in_real_time_by_a_camera_that_follows_it(tmp_path):
    code = """
        import envs, gymnasium, os
        os.environ["MUJOCO_GL"] = "disable"  # drawing in software starts no worker
        envs.locate("dm_control/walker-walk-v0")
        def is_seen(**options):
            size = {"width": 64, "height": 48}
            task = gymnasium.make("dm_control/walker-walk-v0", render_kwargs=size | options)
            with envs.make(task) as env:
                assert env.fps == 40  # its control time step is 25 ms
                env.reset()
                env.render()
                with (physics := task.unwrapped.physics).reset_context():
                    physics.named.data.qpos["rootx"] = 20
                image = env.render().astype(int)
            assert image.shape == (48, 64, 3)
            return (image[..., 0] > image[..., 2] + 30).any()  # only the walker is orange
        assert is_seen() and not is_seen(camera_id=-1)
    """
    assert check(tmp_path, code) == ""


@needs("gymnasium_robotics")
def test_gymnasium_robotics_is_blamed_exactly_when_it_fails_by_itself(tmp_path):
    code = """
        import envs, pytest
        try:
            gymnasium.make("FetchReach-v4")
        except AssertionError:
            blame = r"Gymnasium-Robotics [\\d.]+ does not work with MuJoCo [\\d.]+, with or without"
            with pytest.raises(envs.UserError, match=blame):
                envs.make("FetchReach-v4", 1)
        else:
            envs.make("FetchReach-v4", 1).close()
    """
    check(tmp_path, ALL_IDS_ARE_KNOWN.format("gymnasium_robotics"), code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param("shimmy:dm_control/cartpole-swingup-v0", [], marks=needs("dm_control")),
        pytest.param("highway-fast-v0", [], marks=needs("highway_env")),
        pytest.param("PointMaze_UMaze-v3", [], marks=needs("gymnasium_robotics")),
        pytest.param("FetchReach-v4", ["-O"], marks=needs("gymnasium_robotics")),
    ],
)
def test_a_run_ends_with_a_video_in_which_something_moves(name, options, tmp_path):
    settings = "rollout=16", "video_seconds=1", "eval_episodes=0"
    flags = ["-e", name, "-c", "1", "--train-frame", "64", *(f"--set={it}" for it in settings)]
    python(tmp_path, *options, ROOT / "run.py", *flags)
    (video,) = tmp_path.rglob("*.mp4")
    _, first, *_, last = imageio_ffmpeg.read_frames(str(video))
    assert first != last
