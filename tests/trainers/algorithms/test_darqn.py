"""DARQN's attention, and how videos show it."""

import imageio_ffmpeg
import numpy as np
import pytest
import torch

from envs import Sensor, Spec, Step, UserError
from tests.trainers.algorithms.test_replay_learning import Pictured
from tests.trainers.toys import build, spec, stir
from trainers.experience.recurrent_state import RecurrentState
from trainers.policies.attention_view import AttentionView
from trainers.training.playing import record_video

CAMERA = Sensor((12, 16, 3), "uint8")


def policy_for(**sensors):
    shape = Spec(sensors, branches=(2,))
    return stir(build("darqn", shape, hidden=(8,), memory_size=4).policy, 0.2)


def inputs_for(policy, memory):
    generator = torch.Generator().manual_seed(0)
    seen = {
        name: (255 * torch.rand(5, *sensor.shape, generator=generator)).to(
            getattr(torch, sensor.dtype)
        )
        for name, sensor in policy.spec.observations.items()
    }
    return policy.inputs(seen, torch.full((5, policy.memory_width), memory))


def test_attention_over_the_places_sums_to_one_and_depends_on_the_memory():
    policy = policy_for(camera=CAMERA, speed=Sensor((2,)))
    blank, other = (policy.attention(inputs_for(policy, memory)) for memory in (0.0, 1.0))
    assert blank.shape == (5, 5, 7)  # a 4 x 4 convolution with a stride of 2
    for weights in (blank, other):
        assert weights.min() >= 0
        torch.testing.assert_close(weights.sum((1, 2)), torch.ones(5))
    assert (blank - other).abs().sum((1, 2)).min() > 0.02


def test_two_cameras_share_the_attention():
    policy = policy_for(front=CAMERA, back=CAMERA)
    shares = policy.attention(inputs_for(policy, 0.0)).sum((1, 2))
    assert 0.1 < shares.min() <= shares.max() < 0.9


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [(spec(3, 0, (2,)), {}, "needs an image"), (None, {"rnn": False}, "Leave rnn on")],
)
def test_it_needs_an_image_and_a_memory(shape, settings, message):
    with pytest.raises(UserError, match=message):
        build("darqn", shape, **settings)


def test_the_first_agents_attention_is_drawn_over_its_image(monkeypatch):
    policy, view, weights = policy_for(camera=CAMERA), AttentionView(), torch.zeros(1, 5, 7)
    weights[0, 0, -1] = 1
    monkeypatch.setattr(policy, "attention", lambda inputs: weights)
    images = np.uint8([50, 200, 100]).reshape(3, 1, 1, 1) * np.ones(CAMERA.shape, "uint8")
    step = Step(np.array([0, 1, 0]), {"camera": images}, np.zeros(3, "f"), np.ones(1, bool))
    view.watch("agent", policy, step, RecurrentState(policy.memory_width))
    frame = view.panel.beside(np.full((256, 300, 3), 7, "uint8"))
    assert frame.shape == (256, 556, 3)
    assert (frame[:, :300] == 7).all()
    assert frame[-1, 300].tolist() == [100] * 3
    assert frame[0, -1] == pytest.approx([193, 78, 40], abs=1)


@pytest.mark.parametrize(("name", "width"), [("darqn", 512), ("dqn", 256)])
def test_only_a_policy_with_attention_gets_a_panel_in_its_video(name, width, tmp_path):
    env = Pictured(0, (2,))
    env.render = lambda: np.zeros((64, 64, 3), "uint8")
    record_video({"agent": build(name, env.specs["agent"]).policy}, env, tmp_path / "a.mp4", 0.3)
    description, *frames = imageio_ffmpeg.read_frames(tmp_path / "a.mp4")
    assert (description["size"], len(frames)) == ((width, 256), 3)
    assert (np.frombuffer(frames[-1], "uint8").max() > 100) == (name == "darqn")
