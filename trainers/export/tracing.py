"""From a policy to an ONNX graph, whatever its inputs and outputs are."""

import copy
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from .. import plugins
from ..networks.distributions.base import columns
from ..policies.policy import Policy
from .recording import record, with_another_row
from .simplify import simplify

_IR_VERSIONS = {9: 4, 17: 8}  # the one that came with each opset


def trace(
    wrapper: Callable[[Policy], nn.Module],
    policy: Policy,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    opset: int,
) -> tuple[list[onnx.NodeProto], dict[str, np.ndarray]]:
    """The nodes and the weights of `wrapper(policy)`, from examples of its batched `inputs`."""
    custom = policy.settings.encoder, policy.settings.network  # which may need later operators
    with plugins.explaining(f"to export to ONNX opset {opset}", *custom):
        try:
            model = record(wrapper(copy.deepcopy(policy)).eval(), inputs, outputs, opset)
        except Exception as refusal:  # which a user's module has already made into a UserError
            try:
                model, larger = (
                    _with_torchscript(wrapper(copy.deepcopy(policy)), examples, outputs, opset)
                    for examples in (inputs, with_another_row(inputs))
                )
            except Exception:
                raise refusal from None
            if _computation(model) != _computation(larger):
                raise  # since TorchScript takes `len(x)` for a constant
    return simplify(model)


def _with_torchscript(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], opset: int
) -> onnx.ModelProto:
    """While torch has this exporter, it serves users' modules that need its rarer operators."""
    traced: Any = io.BytesIO()  # torch takes a file, although its annotation has only paths
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            traced,
            dynamo=False,
            opset_version=opset,
            input_names=[*inputs],
            output_names=[*outputs],
            dynamic_axes={name: {0: "batch"} for name in inputs},
        )
    return onnx.load_from_string(traced.getvalue())


def _computation(model: onnx.ModelProto) -> list[Any]:
    return [*model.graph.node, *model.graph.initializer]


def make_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version, model.producer_name = _IR_VERSIONS[opset], "troupe"
    onnx.checker.check_model(model, full_check=True)
    return model


def sampling_noise(zeros: Tensor, policy: Policy) -> Tensor:
    """Normal for continuous actions and Gumbel for choices, from normal draws, which Unity has."""
    spec = policy.spec
    normal, choices = columns(zeros, [policy.head.normal_width, sum(spec.branches)])
    parts = [torch.randn_like(normal)] if spec.continuous else []
    if spec.branches:
        # Half the sum of two squared normals is exponential, and minus its log is Gumbel.
        x, y = torch.randn_like(choices), torch.randn_like(choices + 1)
        parts.append(((x * x + y * y) / 2).clamp(1e-30, 1e30).log() * -1)
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]
