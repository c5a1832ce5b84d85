"""Checkpoints that ML-Agents' own classes saved, beside the outputs that those computed."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose

import trainers
from envs import Sensor, Spec
from trainers import algorithms
from trainers.checkpoint import recovery, state
from trainers.checkpoint.mlagents.scene import in_scene
from trainers.export.unity_model import to_onnx
from trainers.policies.actor_critic import Action
from trainers.setting_fields import fields

DATA = Path(__file__).resolve().parents[4] / "shared" / "data" / "ml-agents"
pytestmark = pytest.mark.skipif(
    not (DATA / "checkpoints").is_dir(), reason="ML-Agents' checkpoints are not here"
)
CASES = [
    *("vectors", "rays", "shared", "lstm", "simple", "nature_cnn", "resnet", "match3"),
    *("fully_connected", "buffers", "buffer_alone", "goals", "goal_lstm", "plain_goal"),
    *("sac", "sac_hybrid", "poca"),
]


def sensor(shape, is_goal):
    if len(shape) == 3:
        return Sensor((*shape[1:], shape[0]), "uint8", channels_first=True, is_goal=is_goal)
    return Sensor(tuple(shape), form="entities" if len(shape) == 2 else "flat", is_goal=is_goal)


def loaded(case):
    """The checkpoint in its scene, and what ML-Agents saw and computed, as [steps, rows, ...]."""
    data = dict(np.load(DATA / "checkpoints" / case / "expected.npz"))
    scene = json.loads(str(data.pop("scene")))
    sensors = {f"obs_{i}": sensor(s, i in scene["goals"]) for i, s in enumerate(scene["shapes"])}
    count = scene["continuous"]
    spec = Spec(sensors, (-1.0,) * count, (1.0,) * count, tuple(scene["branches"]))
    checkpoint = in_scene(recovery.read(DATA / "checkpoints" / case), {"Agent?team=1": spec})
    return checkpoint, data


def observations(data, step):
    seen = {key: torch.tensor(data[key][step]) for key in data if key.startswith("obs_")}
    return {
        key: (x * 255).round().byte().movedim(1, -1) if x.ndim == 4 else x
        for key, x in seen.items()
    }


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_a_policy_acts_as_it_did_in_mlagents(case):
    checkpoint, data = loaded(case)
    policy = checkpoint.policies()["Agent"]
    spec, rows, width = policy.spec, data["masks"].shape[1], policy.memory_width
    memory = torch.zeros(rows, width) if width else None
    for step, masks in enumerate(torch.tensor(data["masks"])):
        seen, masks = observations(data, step), masks.bool() if spec.branches else None
        if spec.branches:
            distribution = policy.distribution(policy.inputs(seen, memory), masks)
            probs = distribution.mean_action()[:, spec.continuous :]
            assert_allclose(probs, np.exp(data["log_probs"][step]), atol=1e-5)
        noise = torch.zeros(rows, policy.head.widths.noise)
        noise[:, : spec.continuous] = torch.tensor(data["noise"][step])
        choices, actions = policy(seen, masks, noise, memory)
        if spec.continuous:
            assert_allclose(actions[:, : spec.continuous], data["continuous"][step], atol=1e-5)
        if width:
            assert_allclose(memory := choices[:, -width:], data["memory"][step], atol=1e-5)


@pytest.mark.parametrize(
    "case", ["vectors", "shared", "simple", "buffers", "goals", "sac", "sac_hybrid"]
)
@torch.no_grad()
def test_a_critic_gives_the_values_that_it_gave_in_mlagents(case):
    checkpoint, data = loaded(case)
    stored, saved = checkpoint.settings("Agent"), checkpoint.behaviors["Agent"]
    group = algorithms.find(stored["algorithm"]).Settings
    settings = group(**{name: stored[name] for name in fields(group) if name in stored})
    algorithm = algorithms.build(
        stored["algorithm"], "", Spec.from_data(saved["spec"]), settings, 0
    )
    assert state.restore_networks(algorithm, saved["state"]["algorithm"]) == []
    inputs = algorithm.policy.inputs(observations(data, 0))
    if "values" in data:
        assert_allclose(algorithm.critic.network(inputs)[:, 0], data["values"][0], atol=1e-5)
    else:
        sizes, expected = algorithm.policy.spec.branches, data["q"][0]
        last_choices = torch.tensor([sizes] * len(expected)) - 1
        probs = algorithm.policy.branches.one_hot(last_choices)
        action = Action(torch.tensor(data["continuous"][0]), probs)
        expected = expected[:, :, np.cumsum(sizes) - 1].mean(2) if sizes else expected
        for critics in (algorithm.critics, algorithm.critic_target.module):
            assert_allclose(critics(inputs, action).T, expected, atol=1e-5)


@pytest.mark.parametrize("case", ["lstm", "resnet", "match3", "buffers", "goals", "goal_lstm"])
def test_an_export_chooses_as_mlagents_did(case):
    checkpoint, data = loaded(case)
    policy = checkpoint.policies()["Agent"]
    feed = {key: data[key][0] for key in data if key.startswith("obs_")}
    feed |= {"action_masks": data["masks"][0]} if policy.spec.branches else {}
    if policy.memory_width:
        feed["recurrent_in"] = np.zeros_like(data["memory"][0][:, None])
    session = onnxruntime.InferenceSession(to_onnx(policy))
    outputs = dict(
        zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True)
    )
    if policy.spec.branches:
        expected = data["log_probs"][0].argmax(1)
        assert_allclose(outputs["deterministic_discrete_actions"][:, 0], expected)
    if policy.spec.continuous:
        expected = policy.act(observations(data, 0), feed.get("action_masks"))[:, :1]
        assert_allclose(outputs["deterministic_continuous_actions"][:, :1], expected, atol=1e-5)
    if policy.memory_width:
        assert_allclose(outputs["recurrent_out"][:, 0], data["memory"][0], atol=1e-5)


@pytest.mark.parametrize("name", ["", "Agent", "Agent/checkpoint.pt", "Agent/Agent-1000.pt"])
def test_the_library_loads_a_run_a_behavior_or_a_file(name):
    checkpoint, data = loaded("vectors")
    policy = trainers.load(DATA / "checkpoints" / "vectors" / name, "Agent")
    seen = observations(data, 0)
    assert_allclose(policy.act(seen), checkpoint.policies()["Agent"].act(seen))


def test_a_real_run_loads_with_its_sizes_and_its_steps():
    checkpoint = recovery.read(DATA / "results" / "ball")
    policy = checkpoint.policies()["3DBall"]
    assert (policy.spec.width, policy.spec.continuous) == (8, 2)
    assert 120_000 <= checkpoint.behaviors["3DBall"]["mlagents"]["steps"] < 125_000
