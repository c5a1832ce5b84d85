"""Runs on images, boards, uneven categories and masks: in training, in `act` and in an export."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete

import trainers
from envs import Sensor, UserError
from envs.gymnasium import spaces
from tests.envs.spaces.habits import MaskInInfo, MaskInObservation, MaskMethod, Shown, Signal
from tests.trainers.api.small import StopAt, same, train
from trainers.networks.one_hot import one_hot
from trainers.policies import observed

LEARNS = {"frames": 768, "copies": 4, "rollout": 16, "lr": 0.003, "hidden": [16], "epochs": 4}
SLOW_DQN = pytest.param("dqn", 2, marks=pytest.mark.slow)
SHOWN = {
    "stacked gray frames": (Box(0, 255, (4, 16, 16), np.uint8), 200),
    "stacked color frames": (Box(0, 255, (2, 16, 16, 3), np.uint8), 200),
    "scaled frames": (Box(0, 1, (2, 32, 32)), 0.8),
    "board": (Box(0, 1, (6, 6, 2), np.uint8), 1),
    "board declared as pixels": (Box(0, 255, (6, 6, 2), np.uint8), 1),
    "uneven categories": (MultiDiscrete([2, 50]), 1),
}


def maker(name):
    return lambda: Shown(*SHOWN[name])


def stacked_frames():
    return maker("stacked gray frames")()


def both(name):
    return np.array([maker(name)().show(bit) for bit in (0, 1)], SHOWN[name][0].dtype)


def run_model(policy, **inputs):
    return onnxruntime.InferenceSession(policy.export("a.onnx")).run(None, inputs)


def slow_except(*names):
    return [name if name in names else pytest.param(name, marks=pytest.mark.slow) for name in SHOWN]


@pytest.mark.parametrize("name", slow_except("board", "uneven categories"))
def test_it_is_learned_and_act_and_the_export_take_it_as_the_environment_gives_it(name):
    result = train(maker(name), **LEARNS, eval_episodes=4)
    assert result.return_mean == 4
    assert trainers.load(result.policy.save("a.pt")).act(both(name)).tolist() == [0, 1]
    assert run_model(result.policy, observation=both(name))[0].tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(4, 16, 20), (2, 16, 20, 3), (2, 3, 16, 20)])
def test_a_model_for_unity_takes_any_image_with_channels_first(shape):
    class Painter(Shown):
        action_space = Box(-1, 1, (2,))

        def pay(self, action):
            return 0.0

    policy = train(lambda: Painter(Box(0, 255, shape, np.uint8), 200), frames=8, copies=1).policy
    given = np.random.default_rng(0).integers(256, size=(3, *shape))
    planes = (np.moveaxis(given, -1, 2) if shape[-1] == 3 else given).reshape(3, -1, 16, 20)
    session = onnxruntime.InferenceSession(policy.export("a.onnx", package_version="4.0.1"))
    inputs = {"obs_0": np.float32(planes / 255)}
    [actions] = session.run(["deterministic_continuous_actions"], inputs)
    assert actions == pytest.approx(policy.act(given), abs=1e-6)


def test_the_opening_lines_say_how_each_observation_is_read(troupe):
    task = "-e tests.envs.spaces.habits:MaskInObservation -c 1 -t 1 --set video_seconds=0"
    err = troupe(f"{task} --set rollout=4")[2]
    assert "action_mask: [5], read as 5 numbers\n" in err
    assert "bit: [1], read as 1 number\n" in err


def test_each_entry_has_its_own_categories_in_every_stacked_observation():
    sensor = Sensor((2, 2), "int64", (0, 8), ranges=((0, 2), (5, 8)))
    columns = one_hot(sensor, torch.tensor([[[1, 5], [0, 7]]]))
    assert (sensor.width, columns.tolist()) == (10, [[0, 1, 1, 0, 0, 1, 0, 0, 0, 1]])


def test_too_many_categories_are_refused():
    with pytest.raises(UserError, match="2,000,000,000 categories"):
        train(lambda: Shown(MultiDiscrete([10**9, 10**9]), 1), frames=8)


def test_a_table_has_a_row_for_each_combination_of_uneven_categories():
    policy = trainers.train(maker("uneven categories"), "qs", frames=64, progress=False).policy
    assert policy.network.entries.shape == (2 * 50, 2)


def test_a_bright_image_is_left_as_it_is_and_scaled_pixels_are_refused_by_act():
    policy = train(maker("stacked gray frames"), frames=8, copies=1).policy
    images = torch.tensor(both("stacked gray frames"))
    assert policy.inputs({"observation": images}).sensors[0].max() == 200
    with pytest.raises(UserError, match="takes bytes, not fractions"):
        policy.act(images / 255)


def test_a_dark_image_is_scaled_by_the_brightest_value_of_training(caplog):
    policy = train(lambda: Shown(Box(0, 255, (6, 6, 2), np.uint8), 5), frames=8, copies=1).policy
    policy = trainers.load(policy.save("a.pt"))
    images = torch.tensor([0, 1, 5, 9], dtype=torch.uint8).repeat(18).reshape(1, 6, 6, 2)
    assert policy.inputs({"observation": images}).sensors[0].unique().tolist() == [0, 51, 255]
    assert caplog.text.count("begins with nothing above 5") == 1


def basic_sensor(_, space):
    """The reading that checkpoints up to format 6 have."""
    if isinstance(space, MultiDiscrete):
        return Sensor(space.shape, "int64", (0, int(space.nvec.max())))
    is_image = space.dtype == np.uint8 and len(space.shape) == 3 and space.shape[2] <= 4
    return Sensor(space.shape, "uint8" if is_image else "float32")


@pytest.mark.parametrize(("algorithm", "stack"), [("ppo", 1), SLOW_DQN])
@pytest.mark.parametrize("name", slow_except("stacked gray frames", "board", "uneven categories"))
def test_a_stored_policy_keeps_its_reading(name, algorithm, stack, monkeypatch, caplog):
    settings = {"frames": 48, "copies": 1, "frame_stack": stack, "rollout": 7}
    with monkeypatch.context() as earlier:
        earlier.setattr(spaces, "sensor_for", basic_sensor)
        earlier.setattr(observed, "for_new_policy", lambda spec: spec)
        whole = train(maker(name), algorithm, **settings).policy
        score = trainers.evaluate(whole, maker(name), 4)
        train(maker(name), algorithm, name="a", callbacks=StopAt(1), **settings)
    assert trainers.evaluate(whole, maker(name), 4) == score
    resumed = train(maker(name), name="a", resume=True).policy
    tuned = train(maker(name), load=whole, frames=24).policy
    assert resumed.spec == tuned.spec == whole.spec
    assert same(resumed, whole)
    assert "afresh" not in caplog.text


@pytest.mark.slow
def test_a_stored_policy_imitates_a_new_recording(monkeypatch, troupe):
    task = "tests.trainers.spaces.test_read_runs:stacked_frames"
    with monkeypatch.context() as earlier:
        earlier.setattr(spaces, "sensor_for", basic_sensor)
        train(task, frames=8, copies=1).policy.save("old.pt")
    assert troupe("--load old.pt --record new.npz --iter 2")[0] == 0
    assert troupe("-a bc --load old.pt --demos new.npz -t 2 -n clone")[0] == 0
    assert not trainers.load("clone").spec.encoded


def test_a_policy_for_bytes_does_not_fit_scaled_pixels():
    policy = train(lambda: Shown(Box(0, 255, (2, 32, 32), np.uint8), 200), frames=8).policy
    with pytest.raises(UserError, match="does not fit"):
        trainers.evaluate(policy, maker("scaled frames"))


@pytest.mark.parametrize(
    ("task", "algorithm"), [(MaskMethod, "ppo"), (MaskInInfo, "dqn"), (MaskInObservation, "sac")]
)
def test_no_action_is_illegal_in_training_tests_act_or_an_export(task, algorithm):
    policy = train(task, algorithm, frames=64, copies=2).policy
    assert trainers.evaluate(policy, task, deterministic=False).length_mean == 4
    masks, bits = np.array([[0, 0, 1, 0, 1], [0, 1, 0, 1, 0]], bool), np.zeros((2, 1), np.float32)
    if task is MaskInObservation:
        acted = policy.act({"bit": bits, "action_mask": masks})
        exported = run_model(policy, bit=bits, action_mask=np.float32(masks))
    else:
        acted = policy.act(bits, masks)
        exported = run_model(policy, observation=bits, action_masks=masks)
    assert acted.tolist() == exported[0].tolist() == exported[-1].tolist() == [[2, 1], [1, 0]]


def test_a_policy_that_learned_with_masks_asks_for_them(caplog):
    policy = train("Taxi", frames=16, copies=2).policy
    only_pickup = np.arange(6)[None] == 4
    assert run_model(policy, observation=np.int64([7]), action_masks=only_pickup)[0] == [4]
    assert "Give the model its input action_masks" in caplog.text


@pytest.mark.parametrize(
    "space",
    [
        *(Box(-0.1, 0.1, (2,), np.float64), Box(0, 9, (2,), np.int32)),
        Dict(keys=MultiBinary(2), gears=MultiDiscrete([2, 3], np.int16), pedal=Box(0, 0.1, (1,))),
    ],
    ids=str,
)
def test_act_gives_members_of_the_action_space(space):
    class Task(Signal):
        action_space = space

        def pay(self, action):
            return 0.0

    policy = train(Task, frames=8, copies=1).policy
    assert all(policy.act([1], deterministic=False) in space for _ in range(20))
