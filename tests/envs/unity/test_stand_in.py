import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import envs
from envs import unity
from envs.batch import Env, Sensor, Spec, Step
from envs.errors import UserError
from envs.unity.serving import serve
from tests.envs.unity.scripted import free_port, idle

STAND_IN = unity.find_build("stand_in")


class Toy(Env):
    """Three agents that see their last action. The middle one is cut short at every step."""

    name = kind = "toy"
    fps = 1.0

    def __init__(self, seed):
        sensors = {
            "action": Sensor((2,)),
            "picture": Sensor((2, 5, 4), "uint8"),
            "slot": Sensor((), "int64", (0, 3)),
        }
        self.specs = {"Toy": Spec(sensors, low=(0.0,), high=(10.0,), branches=(2,))}

    def reset(self):
        return self.report([0, 1, 2], np.zeros((3, 2), np.float32), [])

    def step(self, actions):
        by_slot = actions["Toy"]
        return self.report([1, 0, 1, 2], by_slot[[1, 0, 1, 2]], [False])

    def report(self, slots, seen, terminated):
        slots = np.array(slots)
        images = np.arange(40, dtype=np.uint8).reshape(1, 2, 5, 4).repeat(len(slots), axis=0)
        observations = {"action": seen, "picture": images, "slot": slots}
        masks = np.stack([slots >= 0, slots > 0], axis=1)
        rewards = np.ones(len(slots), np.float32)
        return {"Toy": Step(slots, observations, rewards, np.array(terminated, bool), masks)}


@contextmanager
def served(make, **options):
    port = free_port()
    player = threading.Thread(target=serve, args=(make, port), kwargs=options, daemon=True)
    player.start()
    with unity.connect(None, port=port, timeout=30) as env:
        yield env
    player.join(30)
    assert not player.is_alive()


@contextmanager
def editor(*arguments, **options):
    command = [sys.executable, STAND_IN, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_any_env_can_be_served():
    with served(Toy) as env:
        env.reset()
        step = env.step({"Toy": np.float32([[-1, 0], [0, 1], [0.5, 1]])})["Toy"]
        again = env.reset()["Toy"]
    assert step.slots.tolist() == [1, 0, 1, 2]
    assert step.terminated.tolist() == [False]
    assert step.observations["obs_0"].tolist() == [[5, 1], [0, 0], [5, 1], [7.5, 1]]
    assert step.observations["obs_1"][0].ravel().tolist() == list(range(40))
    assert step.observations["obs_2"].tolist() == np.eye(3)[[1, 0, 1, 2]].tolist()
    assert step.masks[:, 1].tolist() == [True, False, True, True]
    assert not again.observations["obs_0"].any()


def test_served_agents_can_take_turns():
    with served(Toy, turns=2) as env:
        assert len(env.reset()["Toy"].slots) == 2
        assert len(env.step({"Toy": np.float32([[-1, 0], [1, 0]])})["Toy"].slots) == 1
        evens = env.step({"Toy": np.float32([[0, 0]])})
        odds = idle(env, evens)
    assert evens["Toy"].observations["obs_0"][:, 0].tolist() == [0, 10]
    assert odds["Toy"].observations["obs_0"][:, 0].tolist() == [5, 5]


def test_as_a_build_it_gives_the_walkers_own_steps():
    random, endings = np.random.default_rng(0), 0
    with (
        unity.connect(STAND_IN, port=free_port(), seed=3, scene="walker-curved") as remote,
        envs.make("walker-curved", copies=16, seed=3) as local,
    ):
        versions = {"package_version": "4.0.1", "player_version": "4.0.1"}
        walker = Spec({"obs_0": Sensor((212,))}, (-1,) * 39, (1,) * 39, **versions)
        assert remote.specs == {"Walker": walker}
        remote.reset()
        local.reset()
        for _ in range(60):
            actions = {"Walker": random.uniform(-1, 1, (16, 39)).astype(np.float32)}
            got, expected = remote.step(actions)["Walker"], local.step(actions)["Walker"]
            np.testing.assert_array_equal(
                got.observations["obs_0"], *expected.observations.values()
            )
            for column in ("slots", "rewards", "terminated"):
                np.testing.assert_array_equal(getattr(got, column), getattr(expected, column))
            endings += len(got.terminated)
    assert endings > 0


def test_as_an_editor_it_ignores_a_users_envs_folder_and_quits_when_told(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs" / "__init__.py").write_text("raise SystemExit('the wrong envs')")
    port, variables = free_port(), {**os.environ, "PYTHONPATH": str(tmp_path)}
    with editor("--mlagents-port", port, "--agents", 2, cwd=tmp_path, env=variables) as process:
        with unity.connect(None, port=port, timeout=60) as env:
            assert idle(env, env.reset())["Walker"].slots.tolist() == [0, 1]
        assert process.wait(60) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_in_the_stand_in_is_the_stop_button():
    port = free_port()
    with (
        editor("--mlagents-port", port, "--agents", 1) as process,
        unity.connect(None, port=port, timeout=60) as env,
    ):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        with pytest.raises(UserError, match="editor stopped"):
            idle(env, env.reset())


def test_with_no_trainer_it_says_how_to_start_one():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with editor("--mlagents-port", port, "--wait", 0.1) as process:
            assert process.wait(60) == 2
            assert f"No trainer is waiting for a player on port {port}." in process.stderr.read()
