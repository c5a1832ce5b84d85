"""Every algorithm's exported policy survives Unity's importers."""

import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from envs import Sensor
from tests.trainers.export import importer
from tests.trainers.export.test_export import make, spec
from tests.trainers.toys import stir
from trainers import algorithms
from trainers.export.unity_model import to_onnx

ROWS = 32
CAMERA = Sensor((8, 9, 3), "uint8", channels_first=True)
GRID = Sensor((8, 8, 2), form="grid", channels_first=True)
EVERY_KIND = Sensor((3,), is_goal=True), CAMERA, GRID, Sensor((4, 3), form="entities")
AS_MLAGENTS = {"activation": "swish", "entity_attention": "joint", "goal_conditioning": "hyper"}
OPTIONS = ("oc", "aoc", "ppoc", "ioc")
CASES = {name: (name, {}) for name in algorithms.CLASSES} | {
    "oc, greedy": ("oc", {"option_epsilon": 0.0}),
    "beta": ("ppo", {"distribution": "beta", "discrete": "gumbel_softmax", "rnn": True}),
    "tanh": ("ppo", {"distribution": "tanh_normal", "spread": "state", "normalize_at": "after"}),
    "lstm": ("sac", {"rnn": True, "cell": "lstm"}),
    "dueling": ("dqn", {"dueling": True, "noisy": True, "rnn": True}),
    "simple": (
        "ppo",
        AS_MLAGENTS | {"visual_encoder": "simple", "rnn": True, "cell_bypass": False},
    ),
    "resnet": ("dqn", AS_MLAGENTS | {"visual_encoder": "resnet"}),
}


def exported(name, settings):
    kind = algorithms.find(name)
    plain = name in ("hiro", "qs", "td7")
    sensors = [Sensor((2,))] if plain else EVERY_KIND if name in ("ppo", "curl") else [GRID]
    actions = {"continuous": 2 * ("continuous" in kind.actions)}
    actions["branches"] = (3, 2) * ("discrete" in kind.actions)
    shape = dataclasses.replace(spec(*sensors, **actions), package_version="2.0.1")
    small = {"hidden": (8, 8)} if name != "qs" else {}
    return onnx.load_from_string(to_onnx(policy_of(kind, shape, small | settings)))


def policy_of(kind, spec, settings):
    made = kind.Policy(spec, kind.Settings(**settings), torch.Generator())
    return stir(made, 0.2)


def episode(model, steps=12):
    """Every output of each step, with the same noise in any form of the model."""
    for seed, node in enumerate(
        node for node in model.graph.node if node.op_type.startswith("Random")
    ):
        node.attribute.append(onnx.helper.make_attribute("seed", float(seed)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names, random, results = (
        [output.name for output in session.get_outputs()],
        np.random.default_rng(0),
        [],
    )
    for _ in range(steps):
        feed = {
            value.name: random.random((ROWS, *value.shape[1:]), "f")
            for value in session.get_inputs()
        }
        if "action_masks" in feed:
            feed["action_masks"] = feed["action_masks"].round()
            feed["action_masks"][:, [0, -1]] = 1
        if "recurrent_in" in feed:
            feed["recurrent_in"] = (
                results[-1]["recurrent_out"] if results else 0 * feed["recurrent_in"]
            )
        results.append(dict(zip(names, session.run(None, feed), strict=True)))
    return {name: np.array([result[name] for result in results]) for name in names}


@pytest.mark.parametrize(("name", "settings"), CASES.values(), ids=CASES)
def test_a_model_is_importable_and_acts_alike_once_its_scalars_are_merged(name, settings):
    model = exported(name, settings)
    assert importer.refusals(model) == []
    merged = [episode(importer.folded(model, backwards)) for backwards in (False, True)]
    for output, expected in episode(model).items():
        assert np.isfinite(expected).all()
        for each in merged:
            np.testing.assert_allclose(each[output], expected, atol=1e-3, err_msg=output)
    if name in OPTIONS:
        running = merged[1]["recurrent_out"][:, :, 0, :-1].argmax(2)
        assert (running[1:] != running[:-1]).any()


FLATTENING = """
from torch import nn

class Encoder(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Conv2d(shape[0], 2, 3), nn.Flatten())
"""


def test_a_users_flatten_is_not_left_for_barracuda_to_remove(tmp_path):
    (tmp_path / "flattening.py").write_text(FLATTENING)
    policy = make(spec(CAMERA, continuous=1), encoder=f"{tmp_path / 'flattening.py'}:Encoder")
    model = onnx.load_from_string(to_onnx(policy))
    assert importer.refusals(model) == []
    pictures = np.random.default_rng(0).integers(256, size=(3, *CAMERA.shape), dtype=np.uint8)
    feed = {"obs_0": np.moveaxis(pictures, -1, 1) / np.float32(255)}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [actions] = session.run(["deterministic_continuous_actions"], feed)
    np.testing.assert_allclose(actions, policy.act(pictures), atol=1e-5)


def test_a_policy_that_learned_scrambled_images_is_importable_too():
    policy = make(spec(GRID, continuous=1))
    sensors = policy.spec.observations
    sensors["sensor 0"] = dataclasses.replace(sensors["sensor 0"], misread="scrambled")
    assert importer.refusals(onnx.load_from_string(to_onnx(policy))) == []
