"""Running a brain's graph in onnxruntime, with seeded sampling or with none."""

import contextlib
import copy
from collections.abc import Iterator, Mapping

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper

from ..contract import UserError
from .brain_file import BrainFile

_RANDOM = ("Random", "Multinomial", "Bernoulli")  # how the names of such operators begin


class BrainSession:
    """A brain samples inside its graph, so each session has its own random state."""

    def __init__(self, file: BrainFile, random: np.random.Generator | None) -> None:
        self._file, self._outputs = file, dict(file.outputs)
        model = _for_any_batch(file.model)
        samplers = [node for node in model.graph.node if node.op_type.startswith(_RANDOM)]
        likeliest = {kind: f"deterministic_{name}" for kind, name in file.outputs.items()}
        if random:
            for node in samplers:
                kept = [each for each in node.attribute if each.name != "seed"]
                seed = helper.make_attribute("seed", float(random.integers(1, 2**24)))
                node.ClearField("attribute")
                node.attribute.extend([*kept, seed])
        elif {*likeliest.values()} <= {each.name for each in model.graph.output}:
            self._outputs = likeliest
        else:  # it is older than those outputs
            for node in samplers:
                node.CopyFrom(self._mode(node))
        if file.memory_width:
            self._outputs["memory"] = "recurrent_out"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # its errors are raised as well
        onnxruntime.disable_telemetry_events()
        with self._reporting():
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Those of "continuous", "discrete" and "memory" that it has, each as [rows, width]."""
        rows = len(next(iter(inputs.values())))
        feed = {name: np.ascontiguousarray(values, np.float32) for name, values in inputs.items()}
        with self._reporting():
            results = self._session.run([*self._outputs.values()], feed)
            pairs = zip(self._outputs, results, strict=True)
            return {kind: values.reshape(rows, -1).astype(np.float32) for kind, values in pairs}

    def _mode(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """A node that gives the likeliest value in place of a sample."""
        if node.op_type == "RandomNormalLike":
            return helper.make_node("Sub", [*node.input, *node.input], node.output)
        if node.op_type == "Multinomial":
            return helper.make_node("ArgMax", node.input, node.output, axis=1)
        raise UserError(f"{self._file.path} has no deterministic actions. Add --sample.")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # onnxruntime's have no base class of their own
            cause = " ".join(str(error).split())[:300].rstrip(".")
            raise UserError(f"{self._file.path} does not run: {cause}. Export it again.") from error


def _for_any_batch(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy without declared batch sizes. Unity ignores those, and some of its models' are 1."""
    model = copy.deepcopy(original)
    graph, weights = model.graph, {tensor.name for tensor in model.graph.initializer}
    graph.ClearField("value_info")
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")
    for value in graph.input:
        if value.name not in weights:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model
