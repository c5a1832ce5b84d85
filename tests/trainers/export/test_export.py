import dataclasses
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from envs import Sensor, Spec
from tests.trainers import reference
from tests.trainers.toys import stir, vector
from trainers.export.unity_model import to_onnx
from trainers.policies.policy import Policy
from trainers.settings import PolicySettings

MODELS = Path(__file__).resolve().parents[4] / "shared" / "data" / "ml-agents" / "onnx"
with_unitys_models = pytest.mark.skipif(not MODELS.is_dir(), reason="Unity's models are not here")


def spec(*sensors, continuous=0, branches=()):
    named = {f"sensor {index}": sensor for index, sensor in enumerate(sensors)}
    return Spec(named, (-1.0,) * continuous, (1.0,) * continuous, branches)


def make(shape, **settings):
    settings = PolicySettings(hidden=(8, 8), log_std=-1, **settings)
    policy = stir(Policy(shape, settings, torch.Generator().manual_seed(0)), 0.1)
    network = policy.network
    (network.last if settings.rnn else network.mlp.layers[-1]).weight.data *= 5
    rows = torch.randn(9, policy.spec.width, generator=torch.Generator().manual_seed(0))
    policy.normalizer.update(3 + 0.5 * rows)
    return policy


def run(policy, feed):
    session = onnxruntime.InferenceSession(to_onnx(policy))
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def sense(sensor, random, rows):
    """Values as troupe holds them, and as Unity would feed them."""
    shape = (rows, *sensor.shape)
    if sensor.categories:
        ours = random.integers(*sensor.categories, shape)
    elif sensor.dtype == "uint8":
        ours = random.integers(256, size=shape, dtype=np.uint8)
    else:
        ours = random.normal(2, 3, shape).astype(np.float32)
    if sensor.form == "entities":
        ours[np.arange(shape[1]) >= np.arange(rows)[:, None]] = 0
    theirs = ours / 255 if sensor.dtype == "uint8" else ours.reshape(rows, *(shape[1:] or [1]))
    return ours, (np.moveaxis(theirs, -1, 1) if sensor.channels_first else theirs).astype("f")


SPECS = {
    "rays": spec(Sensor((5,)), Sensor((2, 3)), Sensor((0,)), continuous=3),
    "branches": spec(Sensor((4,)), branches=(3, 2, 4)),
    "entities": spec(Sensor((5, 3), form="entities"), Sensor((2,)), branches=(6,)),
    "entities alone": spec(Sensor((5, 3), form="entities"), continuous=2),
    "cameras": spec(
        Sensor((20, 24, 3), "uint8", channels_first=True),
        Sensor((9, 8, 1), "uint8"),
        continuous=2,
        branches=(2, 3),
    ),
    "grids": spec(
        Sensor((8, 9, 2), form="grid", channels_first=True),
        Sensor((2, 2, 4), form="grid"),
        Sensor((1,)),
        continuous=1,
    ),
    "gymnasium": Spec(
        {"a": Sensor((), "int64", (2, 6)), "b": Sensor((2,), "int64", (0, 3))},
        low=(0.0, -math.inf),
        high=(5.0, math.inf),
    ),
}


HYBRID = dataclasses.replace(spec(Sensor((4,)), continuous=2, branches=(3, 2, 2)), switches=2)
DISTRIBUTIONS = {
    "beta": {"distribution": "beta", "discrete": "gumbel_softmax"},
    "tanh": {"distribution": "tanh_normal", "spread": "state", "normalize_at": "after"},
}


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        *((case, {}) for case in SPECS.values()),
        *((HYBRID, case) for case in DISTRIBUTIONS.values()),
    ],
    ids=[*SPECS, *DISTRIBUTIONS],
)
def test_the_file_acts_as_the_policy_does(shape, settings):
    policy, random, rows = make(shape, **settings), np.random.default_rng(0), 7
    sensed = {name: sense(sensor, random, rows) for name, sensor in shape.observations.items()}
    feed = {f"obs_{index}": theirs for index, (_, theirs) in enumerate(sensed.values())}
    masks = random.random((rows, sum(shape.branches))) < 0.6
    masks[:, np.cumsum(shape.branches, dtype=int) - 1] = True
    if shape.branches:
        feed["action_masks"] = masks.astype(np.float32)
    outputs = run(policy, feed)
    names = [f"deterministic_{kind}_actions" for kind in ("continuous", "discrete")]
    actions = np.concatenate([outputs[name] for name in names if name in outputs], axis=1)
    expected = policy.act({name: ours for name, (ours, _) in sensed.items()}, masks)
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(actions, expected, atol=1e-4)


@pytest.mark.parametrize("settings", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_other_distributions_are_sampled_as_the_actor_does(settings):
    policy, seen = make(HYBRID, **settings), np.full((40_000, 4), 3, np.float32)
    outputs = run(policy, {"obs_0": seen, "action_masks": np.ones((len(seen), 7), np.float32)})
    drawn = np.hstack([outputs["continuous_actions"], outputs["discrete_actions"]])
    _, wanted = policy.actor(np.random.default_rng(0))({"": seen}, None)
    for statistic in (np.mean, np.std):
        assert statistic(drawn, 0) == pytest.approx(statistic(wanted, 0), abs=0.03)


def test_the_file_samples_the_policys_distribution_within_bounds_and_masks():
    policy, rows = make(spec(Sensor((3,)), continuous=1, branches=(4,))), 40_000
    masks = np.tile(np.float32([1, 0, 1, 1]), (rows, 1))
    outputs = run(policy, {"obs_0": np.full((rows, 3), 3, np.float32), "action_masks": masks})
    inputs = policy.inputs({"": torch.full((1, 3), 3.0)})
    normal, branch = reference.parts(policy, vector(policy).double(), inputs)
    probs = branch.probs[0].numpy() * masks[0]
    shares = np.bincount(outputs["discrete_actions"][:, 0], minlength=4) / rows
    assert shares[1] == 0
    assert shares == pytest.approx(probs / probs.sum(), abs=0.015)
    expected = np.random.default_rng(0).normal(normal.mean.item(), normal.stddev.item(), rows)
    drawn, quantiles = outputs["continuous_actions"], [0, 0.2, 0.5, 0.8, 1]
    assert np.quantile(drawn, quantiles[1:-1]) == pytest.approx(
        np.quantile(expected.clip(-1, 1), quantiles[1:-1]), abs=0.03
    )
    assert np.abs(drawn).max() == 1


def test_the_file_is_opset_9_holds_its_constants_and_computes_each_layer_once():
    model = onnx.load_from_string(to_onnx(make(spec(Sensor((3,)), continuous=2, branches=(4, 5)))))
    stored = {value.name: onnx.numpy_helper.to_array(value) for value in model.graph.initializer}
    constants = {
        output.name: stored[output.name].tolist()
        for output in model.graph.output
        if output.name in stored
    }
    assert constants == {
        "version_number": [3],
        "memory_size": [0],
        "continuous_action_output_shape": [2],
        "discrete_action_output_shape": [[4, 5]],
    }
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 9)]
    assert {str(value.dtype) for value in stored.values()} <= {"float32", "int64"}
    assert [node.op_type for node in model.graph.node].count("Gemm") == 3


UNITYS = {
    "3DBall": spec(Sensor((8,)), continuous=2),
    "Basic": spec(Sensor((20,)), branches=(3,)),
    "Hallway": spec(Sensor((105,)), Sensor((3,)), branches=(5,)),
    "Sorter": spec(
        Sensor((20, 23), form="entities"), Sensor((10,)), Sensor((8,)), branches=(3,) * 3
    ),
    "Walker": spec(Sensor((243,)), continuous=39),
    "hybrid0vis8vec_2c_2_3d_v2_0": spec(Sensor((8,)), continuous=2, branches=(2, 3)),
}


def signature(values):
    return {
        value.name: (kind.elem_type, [size.dim_value or None for size in kind.shape.dim])
        for value in values
        for kind in [value.type.tensor_type]
    }


@with_unitys_models
@pytest.mark.parametrize("name", UNITYS)
def test_the_signature_and_operators_are_those_of_unitys_own_models(name):
    theirs = onnx.load(MODELS / f"{name}.onnx")
    inputs, outputs = signature(theirs.graph.input), signature(theirs.graph.output)
    settings = {}
    if "recurrent_in" in inputs:  # those two also date from before deterministic outputs
        settings = {"rnn": True, "cell": "lstm", "memory_size": inputs["recurrent_in"][1][2] // 2}
        outputs |= {f"deterministic_{k}": v for k, v in outputs.items() if k.endswith("actions")}
        outputs["recurrent_out"] = inputs["recurrent_in"]  # they declare a batch of 1 there
    ours = onnx.load_from_string(to_onnx(make(UNITYS[name], **settings)))
    assert signature(ours.graph.input) == inputs
    assert signature(ours.graph.output) == outputs
    assert ours.opset_import[0].version == theirs.opset_import[0].version
    used = {node.op_type for path in MODELS.glob("*.onnx") for node in onnx.load(path).graph.node}
    assert {node.op_type for node in ours.graph.node} <= used
