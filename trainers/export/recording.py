"""Running a torch module, and writing each operator that it calls as ONNX nodes.

torch's newer exporter cannot write the opset that Unity reads, refuses a branch on a stored value,
and takes seconds for each model. Its older one is part of TorchScript, which is deprecated.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils._pytree import tree_leaves

from ..optim.compile.dispatch import DispatchMode, is_random
from .decompositions import decomposition
from .graph import OnnxGraph, UnsupportedError
from .operators import RULES, SHAPED


class _Call(NamedTuple):
    name: str
    arguments: list[Any]  # in the order of the operator's schema, with its defaults
    shapes: list[torch.Size]  # of its results


def record(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], opset: int
) -> onnx.ModelProto:
    """It runs on two sizes of batch, which shows the axes that depend on that size."""
    # In inference mode, operators such as `linear` arrive whole.
    with torch.inference_mode():
        module(*(example.clone() for example in inputs.values()))  # fills any caches
        smaller = _Recorder()
        smaller.run(module, [example.clone() for example in inputs.values()])
        larger = with_another_row(inputs)
        graph = OnnxGraph(larger, opset)
        results = _Translator(graph, smaller.calls).run(module, [*larger.values()])
        return graph.model(dict(zip(outputs, results, strict=True)))


def with_another_row(inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: torch.cat([example, example[:1]]) for name, example in inputs.items()}


class _Recorder(DispatchMode):
    """Lists the calls, after decomposing each operator that has no rule into simpler ones."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self._seen: list[Tensor] = []
        self._decomposing: set[Any] = set()

    def run(self, module: nn.Module, inputs: list[Tensor]) -> Any:
        with BaseTorchFunctionMode(), self:  # under which attention layers skip their fused kernels
            return module(*inputs)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__.strip("_"), kwargs or {}
        has_rule = op.namespace == "aten" and name in RULES
        if not has_rule and op not in self._decomposing and (parts := decomposition(op, name)):
            self._decomposing.add(op)  # some are written in terms of each other
            try:
                with self:
                    if (result := parts(*args, **kwargs)) is not NotImplemented:
                        return result
            finally:
                self._decomposing.remove(op)
        rest = op._schema.arguments[len(args) :]
        arguments = [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]
        if op._schema.is_mutable and args[0] not in self:
            arguments[0] = args[0].clone()  # the constant that it was before
        result = op(*args, **kwargs)
        self._seen += _tensors([args, result])
        shapes = [tensor.shape for tensor in _tensors(result)]
        self._add(op, _Call(name if has_rule else str(op), arguments, shapes), result)
        return result

    def __contains__(self, tensor: Tensor) -> bool:
        return False

    def _add(self, op: Any, call: _Call, result: Any) -> None:
        self.calls.append(call)


class _Translator(_Recorder):
    def __init__(self, graph: OnnxGraph, smaller: list[_Call]) -> None:
        super().__init__()
        self._graph, self._smaller = graph, iter(smaller)

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._graph

    def _add(self, op: Any, call: _Call, result: Any) -> None:
        graph, other, results = self._graph, next(self._smaller, None), _tensors(result)
        if other is None or (other.name, len(other.shapes)) != (call.name, len(call.shapes)):
            raise UnsupportedError(f"{op} only for some numbers of rows")
        reads_inputs = any(tensor in graph for tensor in _tensors(call.arguments))
        if op is torch.ops.aten._local_scalar_dense.default and isinstance(result, bool):
            return  # an `if`, of which the graph holds the branch that the example takes
        if not (reads_inputs or is_random(op) or call.shapes != other.shapes):
            return
        if call.name not in RULES or torch.Tag.out in op.tags:
            raise UnsupportedError(str(op))
        pairs = zip(call.arguments, other.arguments, strict=True)
        if not all(self._is_alike(*pair, call.name in SHAPED) for pair in pairs):
            raise UnsupportedError(f"{op} with an argument that depends on the number of rows")
        graph.result = results[0]
        graph.growth = [a - b for a, b in zip(call.shapes[0], other.shapes[0], strict=True)]
        names = RULES[call.name](graph, *call.arguments)
        if op._schema.is_mutable:
            graph.overwrite(results[0], self._seen)
        for tensor, name in zip(results, tree_leaves(names), strict=True):
            graph.bind(tensor, name)

    def _is_alike(self, value: Any, other: Any, sizes_may_differ: bool) -> bool:
        if isinstance(value, Tensor):
            return value in self._graph or value is other or torch.equal(value, other)
        if isinstance(value, list | tuple):
            pairs = zip(value, other, strict=True)
            return sizes_may_differ or all(self._is_alike(*pair, False) for pair in pairs)
        return bool(value == other)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
