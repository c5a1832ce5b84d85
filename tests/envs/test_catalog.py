import importlib.util
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import gymnasium
import pytest

import envs
import envs.unity
import envs.window
from envs import Source, UserError
from envs.seeds import copy_seeds

CORRIDOR = """
from __future__ import annotations
from dataclasses import dataclass
from gymnasium.spaces import Discrete
from corridor_sizes import LENGTH

@dataclass
class Corridor:
    length: int = LENGTH
    observation_space = Discrete(LENGTH)
    action_space = Discrete(2)
    def reset(self, *, seed=None, options=None):
        return self.length - 1, {}
    def step(self, action):
        return 0, 1.0, False, False, {}

def short():
    return Corridor(3)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory that holds a user's corridor.py."""
    (tmp_path / "corridor.py").write_text(CORRIDOR)
    (tmp_path / "corridor_sizes.py").write_text("LENGTH = 9")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(Path(envs.__file__).parents[1]), *sys.path])
    return tmp_path


def first_observation(name):
    with envs.make(name, 1) as env:
        return env.reset()["agent"].observations["observation"].item()


def test_importing_envs_loads_no_heavy_package():
    heavy = "{'torch', 'mujoco', 'gymnasium', 'grpc'}"
    code = f"import sys, envs; envs.locate('walker'); print({heavy} & set(sys.modules))"
    root = Path(envs.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "set()\n"


@pytest.mark.parametrize(
    ("spelling", "name", "kind"),
    [
        ("walker", "walker", "walker"),
        ("Walker-Curved", "walker-curved", "walker"),
        ("unity", "unity", "editor"),
        ("Hopper-v5", "Hopper-v5", "mujoco"),
        ("hopper", "Hopper-v5", "mujoco"),
        ("WALKER2D-V5", "Walker2d-v5", "mujoco"),
        ("cartpole", "CartPole-v1", "gymnasium"),
        ("Pusher-v5", "Pusher-v5", "gymnasium"),
        ("phys2d/cartpole", "phys2d/CartPole-v1", "gymnasium"),
        ("gymnasium:hopper", "gymnasium:Hopper-v5", "gymnasium"),
    ],
)
def test_a_loose_spelling_resolves_silently(spelling, name, kind, caplog):
    assert envs.locate(spelling) == envs.locate(name) == Source(name, kind)
    assert not caplog.records


@pytest.mark.parametrize(
    ("spelling", "name", "kind", "observations"),
    [
        ("Ant-v4", "Ant-v4", "mujoco", 27),  # v5 has 105
        ("ANT-V4", "Ant-v4", "mujoco", 27),
        ("gymnasium:ant-v4", "gymnasium:Ant-v4", "gymnasium", 27),
        ("Reacher-v4", "Reacher-v4", "mujoco", 11),  # v5 has 10
    ],
)
def test_an_old_id_that_still_runs_is_the_task_that_is_made(
    spelling, name, kind, observations, caplog
):
    with envs.make(spelling, 1) as env:
        seen = env.reset()["agent"].observations["observation"]
        assert (env.name, env.kind, seen.shape) == (name, kind, (1, observations))
    assert not caplog.records


def test_no_id_that_runs_is_taken_for_another():
    moved = set()
    for name in [*gymnasium.registry]:
        try:
            found = {envs.locate(spelling).name for spelling in (name, name.upper())}
        except UserError:
            found = set()
        moved |= {name} if found != {name} else set()
    assert {"Hopper-v2", "Ant-v3"} < moved
    for name in moved:
        with pytest.raises(ImportError):
            gymnasium.make(gymnasium.registry[name])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Hopper-v2", "Hopper-v5"),
        ("hopper-v3", "Hopper-v5"),
        ("Pusher-v4", "Pusher-v5"),
        ("Pendulum-v0", "Pendulum-v1"),
    ],
)
def test_an_id_that_no_longer_runs_becomes_the_newest_with_one_warning(old, new, caplog):
    with envs.make(old, 1) as env:
        assert env.name == new
    assert caplog.messages == [f"{old} no longer runs in Gymnasium: using {new}."]


@pytest.mark.usefixtures("folder")
def test_a_class_that_a_file_lacks_does_not_become_gymnasiums_task_of_that_name():
    with pytest.raises(UserError, match=r"has no class.*'Hopper'. It defines Corridor, short\."):
        envs.locate("corridor.py:Hopper")
    assert envs.locate("corridor:Hopper-v5").name == "corridor:Hopper-v5"


@pytest.mark.parametrize("given", [{"port": 5004}, {"host": "localhost"}, {"scene": "Hills"}])
@pytest.mark.parametrize("name", ["walker", "CartPole-v1"])
def test_unitys_arguments_get_a_warning_elsewhere(name, given, caplog):
    envs.make(name, 1, **given).close()
    assert f"{name} has no use for a Unity {next(iter(given))}." in caplog.text


def test_another_packages_old_version_is_kept(monkeypatch, caplog):
    for name in ("Maze-v0", "Maze-v1"):
        spec = gymnasium.envs.registration.EnvSpec(name, "mazes:Maze")
        monkeypatch.setitem(gymnasium.registry, name, spec)
    assert envs.locate("maze-v0").name == "Maze-v0"
    assert envs.locate("Maze").name == "Maze-v1"
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Hoper-v5", "Did you mean 'Hopper-v5'"),
        ("Hopper-v9", "Did you mean 'Hopper-v5'"),
        ("wlaker", "Did you mean 'walker'"),
        ("cart_pole-v7", "Did you mean 'CartPole-v1'"),
        ("zzz", "Give walker, walker-curved, mimic, a Unity build"),
        ("", "Unknown environment"),
        ("corridor.py", "corridor.py:MyEnv"),
        ("corridor.py:Coridor", "Did you mean 'Corridor'"),
        ("coridor.py:Corridor", "Did you mean corridor.py"),
        ("C:/tasks/maze.py:Maze", "There is no file .*maze.py"),
        ("C:\\builds\\Roller.exe", "no Unity build"),
        ("no_such_package:Maze-v0", "no module 'no_such_package'"),
    ],
)
@pytest.mark.usefixtures("folder")
def test_an_unknown_name_gets_one_line_with_the_nearest_choice(name, message):
    with pytest.raises(UserError, match=message) as caught:
        envs.locate(name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "name", ["PandaReach-v3", "SafetyAntGoal1-v0", "Walker3d-v5", "CartPoleSwingUp-v0", "Walker-v2"]
)
def test_an_id_that_only_looks_like_another_gets_the_way_to_name_its_package(name):
    with pytest.raises(UserError, match=f"as in my_package:{name}") as caught:
        envs.locate(name)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    "name", ["corridor.py:Corner", "corridors_2d.py:Corridor", "gymnasium:FetchReacher-v4"]
)
@pytest.mark.usefixtures("folder")
def test_no_file_class_or_modules_id_is_suggested_for_its_looks(name):
    with pytest.raises(UserError) as caught:
        envs.locate(name)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.skipif(importlib.util.find_spec("Box2D") is not None, reason="Box2D is installed")
def test_a_missing_dependency_gets_its_pip_command():
    with pytest.raises(UserError, match=r'pip install "gymnasium\[box2d\]"'):
        envs.make("BipedalWalker-v3")


@pytest.mark.parametrize("bad", [{"copies": 0}, {"copies": 1.5}, {"seed": -1}, {"max_steps": 0}])
def test_a_bad_number_is_refused_by_name(bad):
    with pytest.raises(UserError, match=f"{next(iter(bad))} must be a whole number"):
        envs.make("CartPole-v1", **bad)


def test_a_file_may_hold_dataclasses_and_import_its_neighbours(folder, monkeypatch):
    name = envs.locate("corridor.py:corridor").name
    assert name == f"{folder / 'corridor.py'}:Corridor"
    monkeypatch.chdir(folder.parent)
    assert first_observation(name) == 8


@pytest.mark.parametrize("name", ["corridor.py:short", "corridor:short"])
@pytest.mark.usefixtures("folder")
def test_a_function_in_a_file_or_a_module_makes_the_environment(name):
    assert first_observation(name) == 2


def test_a_module_may_register_the_id_that_follows_it(folder):
    register = "import gymnasium; gymnasium.register('Lake-v0', 'gymnasium.envs.toy_text:{}')"
    (folder / "lakes.py").write_text(register.format("FrozenLakeEnv"))
    try:
        assert first_observation("lakes:Lake-v0") == first_observation("lakes:lake") == 0
    finally:
        gymnasium.registry.pop("Lake-v0", None)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\n1 / 0", r"on import, at .*broken.py, line 2. ZeroDivisionError"),
        ("def (", r"SyntaxError.*broken.py, line 1"),
        ("import no_such_package", "pip install no_such_package"),
        ("raise SystemExit", "exits when it is imported"),
    ],
)
def test_a_file_that_cannot_be_imported_is_explained(folder, code, message):
    (folder / "broken.py").write_text(code)
    with pytest.raises(UserError, match=message):
        envs.locate("broken.py:Maze")


def test_a_build_called_walker_is_started_once_with_graphics(folder, monkeypatch):
    build = folder / "unity_builds" / "Walker.x86_64"
    build.parent.mkdir()
    build.touch(mode=0o755)
    monkeypatch.setattr(envs.unity, "connect", lambda build, **more: Mock(build=build, **more))
    assert envs.locate("Walker") == Source(str(build), "unity")
    assert envs.locate("walker").kind == "walker"
    started = envs.make("Walker", show=True, port=6000)
    assert (started.build, started.copies, started.show) == (build, 1, True)
    assert envs.make("unity").build is None


def test_show_wraps_sixteen_copies_in_a_window(monkeypatch):
    monkeypatch.setattr(envs.window, "Window", lambda env, **more: Mock(env=env, **more))
    window = envs.make("Hopper-v5", show=True, show_from=4)
    assert (len(window.env.reset()["agent"].slots), window.from_episode) == (16, 4)


def test_runs_with_neighbouring_seeds_share_no_copy():
    assert len({copy for seed in range(10) for copy in copy_seeds(seed, 16)}) == 160
    assert copy_seeds(3, 16)[:4] == copy_seeds(3, 4)
