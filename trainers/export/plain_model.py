"""A policy as an ONNX file that has its environment's names, shapes and units."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir
import torch
from onnx import helper, numpy_helper
from onnx_ir.passes.common import NameFixPass
from torch import Tensor, nn

from ..contract import ActionPart, Sensor, Spec, warn
from ..policies import wrappers
from ..policies.policy import Policy
from ..policies.spaces import mask_sensor
from . import metadata
from .tracing import make_model, sampling_noise, trace

OPSET = 17


class _Port(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str
    shape: tuple[int, ...]  # after the batch axis
    default: int | None = None  # what fills an optional input


def to_plain_onnx(policy: Policy, settings: Mapping[str, Any]) -> bytes:
    spec, parts = policy.spec, _action_parts(policy.spec)
    needs_masks = spec.is_masked and mask_sensor(spec) is None
    has_masks = needs_masks or (bool(spec.branches) and not _has_gymnasium_id(settings))
    inputs, outputs = _inputs(policy, has_masks), _outputs(policy, parts)
    names = _unique([port.name for port in inputs + outputs])
    model = _renamed(_traced(policy, inputs, outputs, has_masks), names)
    sensors = dict(zip(names, spec.observations.values(), strict=False))
    actions = dict(zip(names[len(inputs) :], parts, strict=False))
    described = metadata.describe(spec, sensors, actions, policy.memory_width, settings)
    helper.set_model_props(model, described)
    if steps := metadata.preprocessing(settings):
        listed = ", ".join(f"{name}={value}" for name, value in steps.items())
        warn(f"The model leaves out {listed}. Apply that in the program that runs it.")
    if missing := wrappers.left_out(spec):
        warn(
            f"The model leaves out the wrappers with running statistics ({min(missing)}), since "
            "it cannot hold all that they do. Apply them with the statistics in its metadata."
        )
    if needs_masks:
        warn("The policy learned with action masks. Give the model its input action_masks.")
    return bytes(model.SerializeToString())


class _PlainModel(nn.Module):
    """`Policy.act`, in operations that can be traced."""

    def __init__(self, policy: Policy, has_masks: bool) -> None:
        super().__init__()
        self.policy, self._has_masks = policy, has_masks

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        policy, spec = self.policy, self.policy.spec
        sensors = zip(spec.observations.items(), inputs, strict=False)
        observations = {name: _as_learned(sensor, x) for (name, sensor), x in sensors}
        observations = wrappers.standardized(spec, observations)
        # An optional input's default is one row, which adding zeros repeats for the whole batch.
        rows, width = inputs[0].shape[0], policy.memory_width
        column, zeros = torch.zeros(rows, 1), torch.zeros(rows, policy.head.widths.noise)
        masks = inputs[len(observations)].float() + column if self._has_masks else None
        if (index := mask_sensor(spec)) is not None:
            observed = (inputs[index].reshape(-1, sum(spec.branches)) > 0).float()
            masks = observed if masks is None else masks * observed
        memory = inputs[-1] + column if width else None
        results = []
        for noise in [zeros, sampling_noise(zeros, policy)] if policy.is_stochastic else [zeros]:
            choices, actions = policy(observations, masks, noise, memory)
            results += [_in_action_space(actions, part) for part in _action_parts(spec)]
        return [*results, choices[:, policy.head.widths.choices :]] if width else results


def _as_learned(sensor: Sensor, values: Tensor) -> Tensor:
    """`unity.misread` in torch, for a policy that began in Unity and was fine-tuned elsewhere."""
    if sensor.misread == "scrambled":
        return values.reshape(-1, sensor.shape[2], *sensor.shape[:2]).permute(0, 2, 3, 1)
    return (values.float() / 3).round() if sensor.misread == "dimmed" else values


def _in_action_space(actions: Tensor, part: ActionPart) -> Tensor:
    values = actions[:, part.column : part.column + len(part.firsts)]
    if part.whole:
        values = values.round().long() + torch.tensor(part.firsts, dtype=torch.int64)
    return values if len(part.shape) == 1 else values.reshape(-1, *part.shape)


def _action_parts(spec: Spec) -> tuple[ActionPart, ...]:
    """The leaves of the action space. One that is not nested is its own only leaf."""
    shape = (spec.action_width,) if spec.action_shape is None else spec.action_shape
    whole = spec.whole_numbers or not spec.continuous
    firsts = (spec.first_choice,) * spec.action_width
    return spec.parts or (ActionPart((), 0, shape, firsts, whole),)


def _has_gymnasium_id(settings: Mapping[str, Any]) -> bool:
    """Such a task seldom gives masks, and onnxruntime warns about every optional input."""
    return bool(re.search(r"-v\d+$", str(settings.get("env"))))


def _inputs(policy: Policy, has_masks: bool) -> list[_Port]:
    sensors = policy.spec.observations.items()
    ports = [_Port(name or "observation", sensor.dtype, sensor.shape) for name, sensor in sensors]
    if has_masks:
        ports.append(_Port("action_masks", "bool", (sum(policy.spec.branches),), default=1))
    if policy.memory_width:
        ports.append(_Port("recurrent_in", "float32", (policy.memory_width,), default=0))
    return ports


def _outputs(policy: Policy, parts: Sequence[ActionPart]) -> list[_Port]:
    ports = [
        _Port(".".join(map(str, (kind, *part.path))), metadata.action_dtype(part), part.shape)
        for kind in (["action", "sampled_action"] if policy.is_stochastic else ["action"])
        for part in parts
    ]
    if policy.memory_width:
        ports.append(_Port("recurrent_out", "float32", (policy.memory_width,)))
    return ports


def _traced(
    policy: Policy, inputs: Sequence[_Port], outputs: Sequence[_Port], has_masks: bool
) -> onnx.ModelProto:
    """With numbered inputs and outputs, since torch refuses or changes some of an environment's."""
    ins = {f"input_{index}": port for index, port in enumerate(inputs)}
    outs = {f"output_{index}": port for index, port in enumerate(outputs)}
    examples = {
        name: torch.from_numpy(np.ones((2, *port.shape), port.dtype)) for name, port in ins.items()
    }
    wrapper = functools.partial(_PlainModel, has_masks=has_masks)
    nodes, weights = trace(wrapper, policy, examples, [*outs], OPSET)
    for name, port in ins.items():
        if port.default is not None:
            weights[name] = np.full((1, *port.shape), port.default, port.dtype)
    graph = helper.make_graph(
        nodes,
        "policy",
        [_declared(*item) for item in ins.items()],
        [_declared(*item) for item in outs.items()],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return make_model(graph, OPSET)


def _declared(name: str, port: _Port) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
    rows = "batch" if port.default is None else None  # a default has only one row
    return helper.make_tensor_value_info(name, kind, [rows, *port.shape])


def _unique(names: Sequence[str]) -> list[str]:
    """A name that an earlier one has taken gains underscores."""
    unique: list[str] = []
    for name in names:
        while name in unique:
            name += "_"
        unique.append(name)
    return unique


def _renamed(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """Name the inputs and then the outputs. Any inner value of the same name gets another."""
    renamed = onnx_ir.from_proto(model)
    onnx_ir.convenience.rename_values([*renamed.graph.inputs, *renamed.graph.outputs], names)
    NameFixPass()(renamed)
    return onnx_ir.to_proto(renamed)
