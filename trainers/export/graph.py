"""An ONNX graph under construction, whose values are named after the tensors that they hold."""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

Operand = Tensor | str | float | np.ndarray  # a string is the name of a value in the graph


class UnsupportedError(Exception):
    """The module does something that has no translation in this opset."""

    def __str__(self) -> str:
        return f"Cannot export {self.args[0]}. Write that step with other operations."


def element_type(dtype: torch.dtype) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(str(dtype).removeprefix("torch."))))


class OnnxGraph:
    """A tensor that was never bound does not depend on the inputs, and becomes a constant."""

    def __init__(self, inputs: dict[str, Tensor], opset: int) -> None:
        self.opset, self._inputs = opset, inputs
        self.result = torch.empty(0)  # of the call that is being translated
        self.growth: list[int] = []  # of each of its axes, with one more row in the batch
        self.transposes: dict[str, tuple[str, list[int]]] = {}  # by output: the input and the order
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        # By id, which holding the tensor keeps unique. A name is empty if no node gives the value.
        self._names: dict[int, tuple[Tensor, str]] = {}
        for name, tensor in inputs.items():
            self.bind(tensor, name)

    def __contains__(self, tensor: object) -> bool:
        return id(tensor) in self._names

    def bind(self, tensor: Tensor, name: str) -> None:
        self._names[id(tensor)] = tensor, name

    def overwrite(self, tensor: Tensor, aliases: list[Tensor]) -> None:
        """After a write to `tensor`, those that share its memory have values that no node gives."""
        memory = tensor.untyped_storage().data_ptr()
        for other in [*aliases, *self._inputs.values()]:
            if other.numel() and other.untyped_storage().data_ptr() == memory:
                self.bind(other, "")

    def name(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        if value in self:
            if not (name := self._names[id(value)][1]):
                raise UnsupportedError("a write to a slice or a view, or the indices of a pooling")
            return name
        array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return str(self._constants[-1].name)

    def cast(self, value: Operand, dtype: torch.dtype | None = None) -> str:
        """The value in that type, or else in the result's, since ONNX never promotes types."""
        dtype = dtype or self.result.dtype
        if isinstance(value, Tensor) and value in self and value.dtype != dtype:
            return self.node("Cast", value, to=element_type(dtype))
        if isinstance(value, str) or value in self:
            return self.name(value)
        return self.name(torch.as_tensor(value, dtype=dtype))

    def node(self, operator: str, /, *inputs: Operand, **options: Any) -> str:
        """An option becomes an attribute or an input, whichever this opset has it as."""
        if not onnx.defs.has(operator, self.opset):
            raise UnsupportedError(f"{operator} in ONNX opset {self.opset}")
        schema, attributes = onnx.defs.get_schema(operator, self.opset), {}
        names = [self.name(value) for value in inputs]
        places = [parameter.name for parameter in schema.inputs]
        for key, value in options.items():
            if value is None:
                continue
            if key in schema.attributes:
                attributes[key] = value
            elif key in places:
                names += [""] * (places.index(key) - len(names))
                is_real = isinstance(value, float)
                names.append(self.cast(value) if is_real else self.name(np.array(value, np.int64)))
            else:
                raise UnsupportedError(f"{operator} with {key} in ONNX opset {self.opset}")
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def second_output(self) -> str:
        """Of the latest node."""
        node = self._nodes[-1]
        node.output.append(name := f"{node.name}_second")
        return name

    def result_shape(self) -> str:
        """The result's shape, computed from the number of rows in the first input."""
        first, shape = next(iter(self._inputs)), np.array(self.result.shape, np.int64)
        if not any(self.growth):
            return self.name(shape)
        growth = np.array(self.growth, np.int64)
        rows = self.node("Gather", self.node("Shape", first), np.zeros(1, np.int64))
        fixed = shape - growth * len(self._inputs[first])
        return self.node("Add", self.node("Mul", rows, growth), fixed)

    def model(self, outputs: dict[str, Tensor]) -> onnx.ModelProto:
        def declared(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
            shape = ["batch", *tensor.shape[1:]]
            return helper.make_tensor_value_info(name, element_type(tensor.dtype), shape)

        last = [helper.make_node("Identity", [self.name(x)], [n], n) for n, x in outputs.items()]
        ins, outs = ([declared(*item) for item in each.items()] for each in (self._inputs, outputs))
        graph = helper.make_graph(self._nodes + last, "recorded", ins, outs, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])
        try:
            onnx.checker.check_model(model)
            return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise UnsupportedError(
                f"what opset {self.opset} lacks ({str(error).strip()})"
            ) from error
