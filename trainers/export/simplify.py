"""Simplifying a traced ONNX graph: constant folding and common subexpression elimination.

Folding also removes the doubles and the rare operators that only constants pass through.
"""

import sys

import numpy as np
import onnx
import onnx_ir
from onnx import NodeProto, helper, numpy_helper
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants


def simplify(model: onnx.ModelProto) -> tuple[list[NodeProto], dict[str, np.ndarray]]:
    """The nodes that the outputs need, and the constants that those read."""
    for node in model.graph.node:
        if node.op_type == "Flatten" and all(axis.i == 1 for axis in node.attribute):
            # Barracuda takes a Flatten after a Conv for a change to channels-last, and removes it.
            shape = f"{node.output[0]}_shape"
            model.graph.initializer.append(numpy_helper.from_array(np.array([0, -1], "i8"), shape))
            node.CopyFrom(helper.make_node("Reshape", [*node.input, shape], node.output, node.name))
    simplified = onnx_ir.from_proto(model)
    fold_constants(simplified, output_size_limit=sys.maxsize, should_fold=lambda _: True)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(simplified)
    passes.DeduplicateInitializersPass(size_limit=sys.maxsize)(simplified)
    passes.CommonSubexpressionEliminationPass()(simplified)  # which never merges random nodes
    passes.RemoveUnusedNodesPass()(simplified)
    graph = onnx_ir.to_proto(simplified).graph
    # In Unity's own models no node reads an output, so equal outputs each get their own last node.
    outputs = {value.name for value in graph.output}
    last = {name: node for node in graph.node for name in node.output if name in outputs}
    for name, node in last.items():
        if node.op_type == "Identity" and node.input[0] in last:
            node.CopyFrom(last[node.input[0]])
            node.name, node.output[:] = name, [name]
    return [*graph.node], {value.name: numpy_helper.to_array(value) for value in graph.initializer}
