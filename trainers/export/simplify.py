"""Tidying a traced ONNX graph, so that a game runs only what depends on its inputs, and once.

That also keeps out of the file the doubles and rare operators that only constants pass through.
"""

from collections.abc import Hashable

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def simplify(model: onnx.ModelProto) -> tuple[list[NodeProto], dict[str, np.ndarray]]:
    """The nodes that the outputs need, and the constants that those read."""
    opsets = {it.domain: it.version for it in model.opset_import}
    outputs = {it.name for it in model.graph.output}
    constants: dict[str, np.ndarray] = {}
    first: dict[Hashable, str] = {}  # the first name of each distinct value
    renamed: dict[str, str] = {}

    def add_constant(name: str, value: np.ndarray) -> None:
        constants[name] = value
        renamed[name] = first.setdefault((value.dtype, value.shape, value.tobytes()), name)

    for weight in model.graph.initializer:
        add_constant(weight.name, numpy_helper.to_array(weight))
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Flatten" and all(it.i == 1 for it in node.attribute):
            # Barracuda takes a Flatten after a Conv for a change to channels-last, and removes it.
            add_constant(shape := f"{node.output[0]}_shape", np.array([0, -1], np.int64))
            node.CopyFrom(helper.make_node("Reshape", [*node.input, shape], node.output, node.name))
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if node.op_type.startswith("Random") or outputs.intersection(node.output):
            nodes.append(node)
        elif all(name in constants for name in node.input):
            values = ReferenceEvaluator(node, opsets=opsets).run(None, constants)
            for name, value in zip(node.output, values, strict=True):
                add_constant(name, np.asarray(value))
        else:
            work = (node.op_type, *node.input, *(it.SerializeToString() for it in node.attribute))
            for index, name in enumerate(node.output):
                renamed[name] = first.setdefault((*work, index), name)
            nodes.append(node)

    needed, kept = outputs, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    return kept[::-1], {name: value for name, value in constants.items() if name in needed}
