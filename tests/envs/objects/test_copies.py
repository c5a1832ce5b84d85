"""Copies that would disturb one another get a process each, or there is only one."""

import socket
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import envs
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.objects import copies
from envs.gymnasium.objects.interference import Finding, compare
from envs.gymnasium.vector import VectorEnv
from tests.envs.gymnasium import intrusive_toys

TOYS = intrusive_toys.__file__


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def seen(env, *actions):
    steps = env.step({"agent": np.float32(actions)[:, None]}) if actions else env.reset()
    return steps["agent"].observations["observation"][:, 0]


def finding(name, seed):
    factory = EnvFactory(name)
    with VectorEnv(factory, 1, seed) as other, VectorEnv(factory, 1, seed + 1) as measured:
        return compare(measured, other)[0]


@pytest.mark.parametrize(
    ("toy", "expected"),
    [
        *((toy, Finding.INDEPENDENT) for toy in ("Walk", "Dice", "TorchDice", "OwnFolder")),
        *((toy, Finding.SHARED) for toy in ("InModule", "UnseededInModule", "GoalInModule")),
        ("OnePerProcess", Finding.SHARED),
        ("Noisy", Finding.UNREPEATABLE),
        ("Buggy", Finding.BROKEN),
    ],
)
def test_shared_state_is_told_from_randomness_and_from_bugs(toy, expected):
    assert {finding(f"{TOYS}:{toy}", seed) for seed in (0, 2)} == {expected}


def test_pybullets_default_connection_is_shared():
    pybullet = pytest.importorskip("pybullet")

    class Puck(intrusive_toys.Walk):
        def reset(self, *, seed=None, options=None):
            pybullet.resetSimulation()
            pybullet.createMultiBody(1)
            return super().reset(seed=seed)

        def see(self):
            pybullet.resetBaseVelocity(0, [self.place, 0, 0])
            pybullet.stepSimulation()
            return pybullet.getBasePositionAndOrientation(0)[0][0]

    pybullet.connect(pybullet.DIRECT)
    with envs.make(Puck, 1) as one, envs.make(Puck, 1, seed=1) as two:
        assert compare(one, two)[0] is Finding.SHARED
    pybullet.disconnect()


def test_copies_that_share_a_module_get_a_process_each_and_so_does_an_evaluation(caplog):
    with envs.make(f"{TOYS}:InModule", 2, seed=3) as env, env.make_eval_env(9, 1) as second:
        start = seen(env)
        seen(second)
        seen(env, 0, 1)
        snapshot = env.snapshot()
        seen(second, 1)
        np.testing.assert_allclose(seen(env, 0, 1) - start, [0, 2], atol=1e-6)
        assert env.rewind(snapshot)
        np.testing.assert_allclose(seen(env, 1, 0) - start, [1, 1], atol=1e-6)
        with pytest.raises(UserError, match="renders no images"):
            env.render()
        env.reseed(seed=3)
        assert seen(env).tolist() == start.tolist()
    with envs.make(f"{TOYS}:Walk", 2, seed=3) as plain:
        assert (seen(plain).tolist(), plain.specs) == (start.tolist(), env.specs)
    (notice,) = caplog.messages
    assert "a process of its own, since otherwise one copy changes another's episodes" in notice


def test_copies_that_share_a_robot_become_one(caplog):
    with envs.make(f"{TOYS}:InFile", 4) as env:
        assert (len(seen(env)), env.options["copies"], env.make_eval_env(0)) == (1, 1, None)
    (notice,) = caplog.messages
    assert "Using one copy" in notice and "one copy changes another's episodes" in notice


@pytest.mark.parametrize("when", ["constructor", "reset"])
def test_copies_that_need_one_port_become_one(when, caplog):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    with envs.make(f"{TOYS}:Port", 4, env_kwargs={"port": port, "when": when}) as env:
        assert (len(seen(env)), env.make_eval_env(0)) == (1, None)
        assert not env.rewind(4 * env.snapshot())
    (notice,) = caplog.messages
    assert "Using one copy" in notice and "OSError" in notice and "-c 1" not in notice


@pytest.mark.slow
def test_a_second_copy_that_waits_for_ever_is_given_up(monkeypatch, caplog):
    monkeypatch.setattr(copies, "MIN_PATIENCE", 0.5)
    with envs.make(f"{TOYS}:Waits", 4) as env:
        assert len(seen(env)) == 1
    assert "gave no answer" in caplog.text


def test_shared_state_that_no_worker_can_build_becomes_one_copy(monkeypatch, caplog):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", intrusive_toys.InModule)
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    with envs.make("Mine-v0", 4) as env:
        assert len(seen(env)) == 1
    assert "cannot start in another process" in caplog.text


@pytest.mark.parametrize(("toy", "notices"), [("Dice", 0), ("Noisy", 1)])
def test_other_environments_keep_their_copies(toy, notices, caplog):
    with envs.make(f"{TOYS}:{toy}", 3) as env:
        assert len(seen(env)) == 3
    assert ["cannot check" in notice for notice in caplog.messages] == [True] * notices


def test_one_copy_of_a_pettingzoo_task_is_not_made_again_to_render():
    simple = pytest.importorskip("mpe2.simple_v3")
    made = []

    def make(**options):
        made.append(options)
        return simple.parallel_env(**options)

    with envs.make(make, 1) as env:
        env.reset()
        assert (env.render().std() > 0, made) == (True, [{}])


def test_with_one_copy_a_run_has_one_instance_for_training_scores_and_videos(troupe):
    flags = "--set rollout=8 --set epochs=1 --set video_seconds=0.2 --video-frequency 1"
    lines = [f"-e {TOYS}:Logged -c 1 -t 2 --eval-frequency 1 {flags} -n a", "--resume -n a -t 3"]
    for line in *lines, "-i --load a --video a.mp4":
        assert troupe(line)[0] == 0
    assert Path("instances").read_text().split() == ["open", "close"] * 3


@pytest.mark.slow
def test_with_one_copy_seeds_take_turns(troupe):
    status, _, err = troupe(f"-e {TOYS}:Logged -c 1 -t 2 -m 2 --set video_seconds=0")
    assert (status, "seeds run one at a time" in err) == (0, True)
    assert Path("instances").read_text().split() == ["open", "close"] * 2


def test_copies_of_which_only_the_first_can_play_become_one(caplog):
    with envs.make(f"{TOYS}:OneClient", 4) as env:
        assert len(seen(env)) == 1
    assert "Using one copy" in caplog.text and "The device is busy" in caplog.text
