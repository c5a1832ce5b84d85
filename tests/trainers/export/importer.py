"""What Unity's importers take, and the arithmetic that they merge."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Those that troupe might use, of what Barracuda 2.0 to Inference Engine 2.4 all import.
OPERATORS = {
    *("Abs", "Add", "ArgMax", "Cast", "Clip", "Concat", "Conv", "Div", "Equal", "Exp", "Flatten"),
    *("Gather", "Gemm", "Greater", "Identity", "Less", "Log", "LogSoftmax", "MatMul", "Max"),
    *("Min", "Mul", "Neg", "Pow", "RandomNormalLike", "Reciprocal", "ReduceMean", "ReduceSum"),
    *("Relu", "Reshape", "Sigmoid", "Slice", "Softmax", "Softplus", "Sqrt", "Squeeze", "Sub"),
    *("Tanh", "Transpose", "Unsqueeze", "LeakyRelu", "Elu", "MaxPool"),
}


def refusals(model):
    """The nodes that some importer lacks, or that Barracuda would get wrong."""
    constants = {tensor.name for tensor in model.graph.initializer}

    def is_wrong(node):
        given = {
            attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute
        }
        match node.op_type:
            case "Gemm":
                plain = (given.get("alpha", 1), given.get("beta", 1), given.get("transA", 0))
                return plain != (1, 1, 0) or not constants.issuperset(node.input[1:])
            case "LogSoftmax":
                return given.get("axis", 1) != 1
            case "Transpose":  # either is taken for a sign of a channels-last model
                return given["perm"] in ([0, 2, 3, 1], [0, 3, 1, 2])
        return node.op_type == "Flatten" or node.op_type not in OPERATORS

    return [f"{node.op_type} {node.name}" for node in model.graph.node if is_wrong(node)]


def folded(model, backwards):
    """Each chain of operations with a scalar becomes one scale and one bias, in float32."""
    model = onnx.load_from_string(model.SerializeToString())
    graph = model.graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    scalars = {name: value.ravel()[0] for name, value in values.items() if value.size == 1}
    chains, nodes = {}, []  # by output: where its chain begins, and each step's scale and bias
    for node in graph.node:
        if not (found := _step(node, scalars)):
            nodes.append(node)
            continue
        start, steps = chains.get(found[0], (found[0], []))
        [output], steps = node.output, [*steps, found[1]]
        chains[output] = start, steps
        for name, value in zip(("scale", "bias"), _merged(steps, backwards), strict=True):
            graph.initializer.append(numpy_helper.from_array(np.array(value), f"{output} {name}"))
        nodes.append(helper.make_node("Mul", [start, f"{output} scale"], [f"{output} scaled"]))
        nodes.append(helper.make_node("Add", [f"{output} scaled", f"{output} bias"], [output]))
    graph.CopyFrom(helper.make_graph(nodes, "folded", graph.input, graph.output, graph.initializer))
    return model


def _step(node, scalars):
    places = [index for index, name in enumerate(node.input) if name in scalars]
    if node.op_type not in ("Add", "Sub", "Mul", "Div") or len(places) != 1:
        return None
    [place], one = places, np.float32(1)
    value = scalars[node.input[place]]
    if value.dtype != np.float32 or (node.op_type, place) == ("Div", 0):
        return None
    if node.op_type in ("Mul", "Div"):
        step = value if node.op_type == "Mul" else one / value, 0 * one
    else:
        step = (one, value) if node.op_type == "Add" else (one, -value) if place else (-one, value)
    return node.input[1 - place], step


def _merged(steps, backwards):
    if len(steps) == 1:
        return steps[0]
    cut = 1 if backwards else len(steps) - 1
    (scale, bias), (next_scale, next_bias) = (
        _merged(half, backwards) for half in (steps[:cut], steps[cut:])
    )
    return next_scale * scale, next_scale * bias + next_bias
