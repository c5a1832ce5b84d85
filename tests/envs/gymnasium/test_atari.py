"""Atari games of ale-py, and their standard preprocessing."""

import importlib.util
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import envs
from envs import UserError
from envs.seeds import copy_seeds
from tests.trainers import runs
from trainers import presets
from trainers.checkpoint import storage

STANDARD = {"atari_preprocessing": True, "frame_stack": 4}
SMALL = "-c 1 --max-step 6 --set video_seconds=0 --set eval_episodes=0 --set hidden=[4]"


@pytest.fixture
def ale():
    pytest.importorskip("cv2")
    return pytest.importorskip("ale_py")


def config_of(troupe, line):
    status, out, messages = troupe(f"{line} --print-config")
    assert status == 0, messages
    return yaml.safe_load(out)


def every_frame():
    return gymnasium.make("ALE/Breakout-v5", frameskip=1)


@pytest.mark.parametrize(
    "source", ["ALE/Breakout-v5", pytest.param(every_frame, marks=pytest.mark.slow)]
)
def test_a_game_is_seen_as_through_gymnasiums_own_pipeline(ale, source):
    expected = FrameStackObservation(AtariPreprocessing(every_frame()), 4)
    random, total = np.random.default_rng(1), 0
    with envs.make(source, 1, seed=3, **STANDARD) as env:
        assert env.fps == 15
        step, (seen, _) = env.reset()["agent"], expected.reset(seed=copy_seeds(3, 1)[0])
        is_over = False
        while not is_over:
            assert (step.observations["observation"] == seen).all()
            action = random.integers(4)
            step = env.step({"agent": np.float32([[action]])})["agent"]
            seen, reward, is_over, _, info = expected.step(action)
            assert (step.rewards[0], step.terminated.tolist()) == (reward, [True] * is_over)
            total += reward
    assert info["lives"] == 0  # an episode is a whole game
    assert total > 0


@pytest.mark.parametrize(
    ("kwargs", "shape", "frames"),
    [
        ({"frameskip": 2, "obs_type": "rgb"}, (84, 84, 3), 2),
        ({"continuous": True}, (84, 84), 4),
    ],
)
def test_env_kwargs_adjust_the_preprocessing(ale, kwargs, shape, frames):
    with envs.make("ALE/Pong-v5", 1, atari_preprocessing=True, env_kwargs=kwargs) as env:
        assert env.reset()["agent"].observations["observation"].shape == (1, *shape)
        counts = []
        for _ in range(2):
            env.step({"agent": np.zeros((1, env.specs["agent"].action_width), np.float32)})
            counts.append(env.statistics()["info/episode_frame_number"])
        assert env.render().shape == (210, 160, 3)
    assert counts[1] - counts[0] == frames


@pytest.mark.parametrize(
    ("source", "kwargs", "message"),
    [
        ("ALE/Pong-v5", {"obs_type": "ram"}, "needs the console's screen"),
        ("ALE/Pong-v5", {"frameskip": [2, 5]}, "needs one frameskip"),
        (lambda: gymnasium.make("ALE/Pong-v5"), {}, "Make it with frameskip=1"),
        ("CartPole-v1", {}, "is for single games of ale-py"),
    ],
)
def test_what_cannot_be_preprocessed_is_refused(ale, source, kwargs, message):
    with pytest.raises(UserError, match=message):
        envs.make(source, 1, atari_preprocessing=True, env_kwargs=kwargs)


@pytest.mark.parametrize("name", ["ALE/Chess-v9", "ChessNoFrameskip-v4"])
def test_a_missing_package_is_named(monkeypatch, name):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install ale-py opencv-python-headless"):
        envs.make(name)


@pytest.mark.parametrize("name", ["ale/pong", "PongNoFrameskip-v4", "ale_py:ALE/Pong-v5"])
def test_an_id_has_the_standard_preprocessing_as_a_preset(ale, troupe, name):
    config = config_of(troupe, f"-e {name} -a dqn")
    expected = {**STANDARD, "reward_clip": 1, "buffer_size": 10**6}
    assert {key: config[key] for key in expected} == expected


def test_a_folders_name_does_not_bring_the_preset():
    assert not presets.matching("gymnasium", "/home/SCALE/task.py:Task")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ales_own_vector_environment_ends_on_true_last_observations(ale, monkeypatch, mode):
    def make(mode):
        options = {"noop_max": 0, "use_fire_reset": False, "repeat_action_probability": 0.0}
        limit = {"max_num_frames_per_episode": 20, "autoreset_mode": mode}
        return gymnasium.make_vec("ALE/Freeway-v5", 1, num_threads=1, **options, **limit)

    monkeypatch.setattr(gymnasium.vector.VectorEnv, "metadata", {})  # which it writes to
    vector, twin = make(mode), make("NextStep")  # whose last step gives the last observation
    with envs.make(vector) as env:
        first, _ = env.reset()["agent"], twin.reset(seed=0)
        for _ in range(5):
            step, (seen, *_) = (
                env.step({"agent": np.zeros((1, 1), "f")}),
                twin.step(np.array([0])),
            )
    assert step["agent"].terminated.tolist() == [False]
    assert (step["agent"].observations["observation"][0] == seen[0]).all()
    assert (first.observations["observation"] != seen).any()


@pytest.mark.slow
def test_a_run_that_was_stored_without_the_setting_keeps_its_raw_frames(ale, troupe):
    raw = "--set atari_preprocessing=false --set frame_stack=1 --set resize=20 --set rollout=4"
    assert troupe(f"-e ale_py:ALE/Pong-v5 -t 1 -n old {raw} {SMALL}")[0] == 0
    config = Path("save_model/old/config.yaml")
    lines = config.read_text().splitlines(keepends=True)
    config.write_text("".join(line for line in lines if "atari_preprocessing" not in line))
    for path in Path("save_model/old/checkpoints").glob("*.pt"):
        data = storage.read(path)
        del data["config"]["atari_preprocessing"]
        storage.write(path, data)
    for line in (
        "-i --load old --iter 1",
        f"--load old -t 1 --set rollout=4 {SMALL}",
        "--resume -n old -t 2",
    ):
        assert troupe(line)[0] == 0


@pytest.mark.slow
def test_dqn_resumes_exactly_on_a_game_without_sticky_actions(ale, troupe, monkeypatch):
    line = f"-e PongNoFrameskip-v4 -a dqn --train-frame 60 {SMALL} --set buffer_size=30"
    line += " --set prefill_steps=10 --set batch_size=4"
    runs.signal_at(monkeypatch, 41)
    troupe(f"{line} -n stopped")
    assert "afresh" not in troupe("--resume -n stopped")[2]
    assert troupe(f"{line} -n whole")[0] == 0
    assert runs.learned("stopped") == runs.learned("whole")
