"""Commands that start from a checkpoint of `mlagents-learn`, written here in that format."""

import json
import math
import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import trainers
from envs import Sensor, Spec, UserError
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port, vector
from tests.trainers.runs import contents
from trainers.checkpoint import recovery
from trainers.checkpoint.mlagents import reading
from trainers.checkpoint.mlagents.scene import in_scene
from trainers.plan import planning
from trainers.plan.opening import opened_trainer
from trainers.plan.request import Request

SENSORS = "network_body.observation_encoder.processors"
LAYER = "network_body._body_endoder.seq_layers.0"
GAUSSIAN = "action_model._continuous_distribution"
QUICK = "--set video_seconds=0 --set eval_episodes=0 --set buffer_size=8 --set batch_size=8"


def layer(name, weight, bias):
    return {f"{name}.weight": torch.tensor([weight]), f"{name}.bias": torch.tensor([bias])}


def write(path="results/run/Ball/checkpoint.pt", trainer="ppo", gain=3.0, changes=()):
    """Its hidden unit is swish(a + 2 b), of two sensors. Its mean is `gain` times that."""
    body = layer(LAYER, [1.0, 2.0], 0.0)
    actor = OrderedDict(body | layer(f"{GAUSSIAN}.mu", [gain], 0.0))
    actor._metadata = {f"{SENSORS}.{index}": {} for index in range(2)}
    modules = {"Policy": actor, "global_step": {"_GlobalSteps__global_step": torch.tensor([5000])}}
    if trainer == "sac":
        actor |= layer(f"{GAUSSIAN}.log_sigma", [0.0], -3.0)
    else:
        actor[f"{GAUSSIAN}.log_sigma"] = torch.tensor([[-2.0]])
        modules["Optimizer:critic"] = body | layer("value_heads.value_heads.extrinsic", [1.0], 50.0)
    modules |= {"Optimizer:adam": {}} if trainer == "poca" else {}
    actor.update(changes)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(modules, path)


def swish(x):
    return x / (1 + math.exp(-x))


def editor(*ticks):
    """Each tick names the behaviors that report, and the last repeats. Episodes take one step."""

    def script():
        known, seen = set(), {"observations": [vector(0.5), vector(0.25)]}
        for tick, names in enumerate([*ticks, *[ticks[-1]] * 300]):
            yield {
                name: [ends(id, reward=tick % 3) | seen] * (name in known) + [decides(id) | seen]
                for id, name in enumerate(names)
            }
            known.update(names)

    (player := ScriptedPlayer(free_port(), script())).start()
    return player


@pytest.mark.parametrize(
    ("trainer", "gain", "expected"),
    [("ppo", 3.0, swish(1)), ("poca", -9.0, -1), ("sac", 0.5, math.tanh(0.5 * swish(1)))],
)
def test_a_test_sends_the_actions_that_mlagents_would_and_exports_them(
    troupe, trainer, gain, expected
):
    write(trainer=trainer, gain=gain)
    player = editor(["Ball?team=0"])
    line = f"-i --load results/run -p {player.port} --iter 2 --deterministic --export a.onnx"
    assert troupe(line)[0] == 0
    assert player.received(0) == [[pytest.approx(expected, abs=1e-6)]]
    feed = {"obs_0": np.float32([[0.5]]), "obs_1": np.float32([[0.25]])}
    outputs = onnxruntime.InferenceSession("a.onnx").run(["deterministic_continuous_actions"], feed)
    assert outputs[0].item() == pytest.approx(expected, abs=1e-6)


def test_each_behavior_gets_its_own_policy_even_if_it_appears_late(troupe):
    write()
    write("results/run/Bat/Bat-900.pt", gain=9.0)
    write("results/run/Bat/Bat-1000.pt", "sac", gain=-1.0)
    player = editor(["Ball?team=0"], ["Ball?team=0", "Bat?team=1"])
    Path("c.yaml").write_text("greedy: true")
    status, out, _ = troupe(
        f"-i --load results/run -p {player.port} --iter 3 --config-file c.yaml --json"
    )
    assert (status, len(json.loads(out.splitlines()[-1])["behaviors"])) == (0, 2)
    assert player.received(1) == [[pytest.approx(swish(1))]]
    assert player.received(1, "Bat?team=1") == [[pytest.approx(math.tanh(-swish(1)))]]


def test_a_scene_of_other_behaviors_is_told_which_have_policies(troupe):
    write(), write("results/run/Bat/checkpoint.pt")
    status, _, messages = troupe(f"-i --load results/run -p {editor(['Bell?team=0']).port}")
    assert (status, "There are policies for Ball, Bat." in messages) == (2, True)


@pytest.mark.parametrize("trainer", ["ppo", pytest.param("poca", marks=pytest.mark.slow), "sac"])
def test_it_trains_on_and_resumes_and_leaves_their_folder_alone(troupe, trainer):
    def action():
        return trainers.load("a").act({"obs_0": [0.5], "obs_1": [0.25]}).item()

    write(trainer=trainer, gain=1.0)
    before, start = contents("results"), math.tanh(swish(1)) if trainer == "sac" else swish(1) / 3
    replay = "--prefill-steps 8 --set buffer_size=64" if trainer == "sac" else ""
    line = f"-p {editor(['Ball?team=0']).port} --train-frame 16 {QUICK} {replay}"
    status, _, messages = troupe(f"--load results/run -n a {line}")
    assert status == 0
    assert ("starts afresh" in messages) == (trainer != "ppo")
    assert ("learns alone" in messages) == (is_held := trainer == "poca")
    assert (action() == pytest.approx(start, abs=1e-6)) == is_held
    line = f"-p {editor(['Ball?team=0']).port} --train-frame 48 --set critic_warmup=0"
    assert troupe(f"--resume -n a {line}")[0] == 0
    assert 1e-6 < abs(action() - start) < 0.1
    assert contents("results") == before


@pytest.mark.parametrize(("continues", "frames"), [(False, 0), (True, 5000)])
def test_only_a_run_that_continues_keeps_the_step_count(troupe, continues, frames):
    write()
    request = Request({"frames": 10_000}, port=editor(["Ball?team=0"]).port)
    plan = planning.make(request, reading.read(Path("results/run"), continues))
    with opened_trainer(plan) as trainer:
        assert (trainer.step(), trainer.progress("Ball")) == (frames, frames / 10_000)


def test_the_normalizer_is_exact_even_for_a_column_that_never_changed(tmp_path):
    changes = {}
    for index, (mean, variance) in enumerate([(0.0, 1.0), (1.0, 4e8)]):
        moments = {"running_mean": [mean], "running_variance": [variance]}
        for key, value in (moments | {"normalization_steps": 10**8}).items():
            changes[f"{SENSORS}.{index}.normalizer.{key}"] = torch.tensor(value)
    write(tmp_path / "Ball-1.pt", gain=0.1, changes=changes)
    action = trainers.load(tmp_path / "Ball-1.pt").act({"obs_0": [2e-4], "obs_1": [99]})
    assert action.item() == pytest.approx(0.1 * swish(2 + 2 * 5) / 3, abs=1e-6)


def scene(*sensors, continuous=1, **fields):
    named = {f"obs_{index}": sensor for index, sensor in enumerate(sensors)}
    return {"Ball": Spec(named, (-1.0,) * continuous, (1.0,) * continuous, **fields)}


ONE = Sensor((1,))
IMAGE = layer(f"{SENSORS}.0.dense.0", [0.0] * 4, 0.0)


@pytest.mark.parametrize(
    ("specs", "changes", "problem"),
    [
        (scene(Sensor((2,))), {}, "the number of sensors is 1, not 2"),
        (scene(ONE, Sensor((3,))), {}, "vector observations is 4, not 2"),
        (scene(ONE, ONE, continuous=2), {}, "continuous actions is 2, not 1"),
        (scene(ONE, ONE, branches=(2,)), {}, r"branches is \[2\], not \[\]"),
        (scene(ONE, ONE), IMAGE, "'obs_0' is a vector, not an image"),
        (scene(Sensor((3, 2, 1), "uint8"), ONE), IMAGE, r"'obs_0' is \[3, 2, 1\], not the size"),
    ],
)
def test_a_scene_that_does_not_fit_is_told_how(tmp_path, specs, changes, problem):
    write(tmp_path / "Ball-1.pt", changes=changes)
    with pytest.raises(UserError, match=f"Ball-1.pt does not fit 'Ball': .*{problem}"):
        in_scene(recovery.read(tmp_path / "Ball-1.pt"), specs)


@pytest.mark.parametrize(
    ("fields", "version", "misread"),
    [
        ({"form": "grid"}, "3.0.0", "scrambled"),
        ({"form": "grid"}, "4.0.1", None),
        ({"form": "grid"}, "2.0.1", None),
        ({"dtype": "uint8", "one_tag_grid": True}, "4.0.1", "dimmed"),
        ({"dtype": "uint8"}, "3.0.0", None),
    ],
)
def test_images_are_decoded_as_mlagents_decoded_them(tmp_path, fields, version, misread):
    write(tmp_path / "Ball-1.pt", changes=IMAGE)
    specs = scene(Sensor((2, 2, 1), **fields), ONE, player_version=version)
    policy = in_scene(recovery.read(tmp_path / "Ball-1.pt"), specs).policies()["Ball"]
    assert policy.spec.observations["obs_0"].misread == misread


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_it_trains_on_with_a_value_head_for_a_reward_signal(troupe, trainer):
    write(trainer=trainer)
    player = editor(["Ball?team=0"])
    line = f"-p {player.port} --load results/run -n a -t 2 {QUICK}"
    line += " --set prefill_steps=4" * (trainer == "sac")
    status, _, err = troupe(f"{line} --set rnd=0.1 --set rnd_gamma=0.9")
    assert status == 0, err


class Program:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "needs the scene"),
        ({"extra": Program()}, "damaged"),
        ({f"{LAYER}.bias": torch.tensor([math.nan])}, "NaN or infinite"),
        ({f"{LAYER}.bias": "text"}, "damaged"),
        ({f"{LAYER}.bias": torch.zeros(1).expand(10**10)}, "damaged"),
    ],
)
@pytest.mark.parametrize("path", ["results/run", "results/run/Ball/checkpoint.pt"])
def test_a_file_that_cannot_serve_is_refused_and_runs_no_code(troupe, path, changes, message):
    write(changes=changes)
    status, _, messages = troupe(f"--load {path} --export a.onnx")
    assert (status, message in messages) == (2, True)
    assert os.listdir() == ["results"]  # noqa: PTH208


@pytest.mark.slow
@pytest.mark.parametrize(
    "section",
    [
        "reward_signals: {extrinsic: {}, curiosity: {gamma: 0.5}}",  # which adds a value head
        "trainer_type: poca",
    ],
)
def test_a_trainer_file_may_ask_for_another_critic(troupe, section):
    write()
    network = "network_settings: {hidden_units: 1, num_layers: 1}"
    Path("c.yaml").write_text(f"behaviors: {{Ball: {{max_steps: 16, {network}, {section}}}}}")
    line = f"--load results/run --config-file c.yaml -p {editor(['Ball?team=0']).port} {QUICK}"
    status, _, messages = troupe(line)
    assert status == 0, messages
