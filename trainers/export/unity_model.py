"""A policy as an ONNX file, with the inputs and outputs that Unity's ML-Agents package checks."""

import itertools
import math

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ..contract import Sensor, Spec, UserError
from ..networks.distributions.base import columns
from ..policies import wrappers
from ..policies.policy import Policy
from ..unity import runs_on_barracuda
from .tracing import make_model, sampling_noise, trace

OPSET = 9  # as in Unity's own exporter, so that Barracuda, Sentis and Inference Engine read it
_UNITY_FORMAT = 3


def to_onnx(policy: Policy) -> bytes:
    spec = policy.spec
    if missing := wrappers.left_out(spec):
        raise UserError(
            "A Unity model cannot hold the wrappers that the policy learned behind "
            f"({min(missing)}). Leave out package_version, or train without them."
        )
    inputs, outputs = _inputs(spec), _outputs(spec)
    if memory := policy.memory_width:
        inputs["recurrent_in"] = 1, memory
        outputs["recurrent_out"] = onnx.TensorProto.FLOAT, 1, memory
    examples = {name: torch.ones(2, *shape) for name, shape in inputs.items()}
    if policy.view:
        for name in itertools.compress(inputs, (not keep for keep in policy.view.kept)):
            del examples[name]
    nodes, weights = trace(_UnityModel, policy.without_critic_only(), examples, [*outputs], OPSET)
    constants = _constants(spec, memory)
    declare, float32 = helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "brain",
        # Unity feeds every sensor, even one that the network never reads: empty, or critic_only.
        [declare(name, float32, ["batch", *shape]) for name, shape in inputs.items()],
        [declare(name, float32, value.shape) for name, value in constants.items()]
        + [declare(name, kind, ["batch", *shape]) for name, (kind, *shape) in outputs.items()],
        [numpy_helper.from_array(value, name) for name, value in (weights | constants).items()],
    )
    return bytes(make_model(graph, OPSET).SerializeToString())


class _UnityModel(nn.Module):
    """A policy that takes observations and gives actions in Unity's format."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        policy, spec = self.policy, self.policy.spec
        sensors = zip(spec.observations.items(), inputs, strict=False)
        barracuda = runs_on_barracuda(spec.package_version)
        observations = {name: _from_unity(sensor, x, barracuda) for (name, sensor), x in sensors}
        observations = wrappers.standardized(spec, observations)
        masks = inputs[len(observations)] if spec.branches else None
        width = policy.memory_width
        memory = inputs[-1].reshape(-1, width) if width else None
        # Zeros [batch, outputs], made without asking for the batch's size.
        nonempty = next(values for values in inputs if math.prod(values.shape[1:]))
        first = nonempty.reshape(-1, int(math.prod(nonempty.shape[1:])))[:, :1]
        zeros = first @ torch.zeros(1, policy.head.widths.noise)
        results = []
        for noise in (sampling_noise(zeros, policy) if policy.is_stochastic else zeros, zeros):
            choices, actions = policy(observations, masks, noise, memory)
            values, indices = columns(actions, [spec.continuous, len(spec.branches)])
            results += [values] if spec.continuous else []
            results += [indices.long()] if spec.branches else []
        if width:
            results.append(choices[:, policy.head.widths.choices :].reshape(-1, 1, width))
        return results


def _from_unity(sensor: Sensor, values: Tensor, barracuda: bool) -> Tensor:
    if sensor.categories:
        return values.long()
    if sensor.is_table and barracuda:  # which is filled row by row, and read column by column
        values = values.transpose(1, 2).reshape(-1, *sensor.shape)
    if sensor.is_picture and sensor.full_scale != 1:  # Unity's pixels run from 0 to 1
        values = values * (85 if sensor.misread == "dimmed" else int(sensor.full_scale))
    if sensor.axes:  # back to the environment's own layout
        height, width, channels = sensor.image_shape
        depth = 1 if sensor.axes == "CHW" else sensor.shape[-1]
        frames = values.reshape(-1, channels // depth, depth, height * width)
        return frames.transpose(2, 3).reshape(-1, *sensor.shape)
    if sensor.misread == "scrambled":
        height, width, channels = sensor.shape
        if sensor.channels_first:
            values = values.reshape(-1, channels, height * width).transpose(1, 2)
        return values.reshape(-1, channels, height, width).permute(0, 2, 3, 1)
    # Last, so that it cancels with the encoder's. Barracuda would take either for a sign that the
    # whole model is channels-last, and remove it.
    return values.permute(0, 2, 3, 1) if sensor.channels_first else values


def _inputs(spec: Spec) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for index, sensor in enumerate(spec.observations.values()):
        shape = sensor.image_shape if sensor.axes else sensor.shape or (1,)
        shapes[f"obs_{index}"] = (shape[2], *shape[:2]) if sensor.channels_first else shape
    return shapes | ({"action_masks": (sum(spec.branches),)} if spec.branches else {})


def _outputs(spec: Spec) -> dict[str, tuple[int, ...]]:
    """Each output's type, and its shape after the batch dimension."""
    kinds = {
        "continuous_actions": (onnx.TensorProto.FLOAT, spec.continuous),
        "discrete_actions": (onnx.TensorProto.INT64, len(spec.branches)),
    }
    return {
        prefix + name: (kind, width)
        for prefix in ("", "deterministic_")
        for name, (kind, width) in kinds.items()
        if width
    }


def _constants(spec: Spec, memory: int) -> dict[str, np.ndarray]:
    values: dict[str, object] = {"version_number": [_UNITY_FORMAT], "memory_size": [memory]}
    if spec.continuous:
        values["continuous_action_output_shape"] = [spec.continuous]
    if spec.branches:
        values["discrete_action_output_shape"] = [spec.branches]
    return {name: np.array(value, np.float32) for name, value in values.items()}
