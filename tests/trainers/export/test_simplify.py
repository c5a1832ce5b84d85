import logging

import onnx.parser

from trainers.export.simplify import simplify


def simplified(body):
    header = '<ir_version: 4, opset_import: ["": 9]> g (float[N, 2] x) => (float a, float b)'
    return simplify(onnx.parser.parse_model(f"{header} {{ {body} }}"))


def test_equal_random_draws_stay_separate():
    nodes, _ = simplified("u = RandomNormalLike(x) v = RandomNormalLike(x) a = Exp(u) b = Exp(v)")
    assert [node.op_type for node in nodes].count("RandomNormalLike") == 2


def test_equal_outputs_share_their_work_but_neither_is_read():
    nodes, _ = simplified("u = Relu(x) v = Relu(x) a = Exp(u) b = Exp(v)")
    assert [node.op_type for node in nodes] == ["Relu", "Exp", "Exp"]
    assert [(*node.input, *node.output) for node in nodes[1:]] == [("u", "a"), ("u", "b")]


def test_a_large_constant_is_folded_silently(caplog, capfd):
    size = "size = Constant<value = int64[2] {2, 200000}>() w = ConstantOfShape(size)"
    with caplog.at_level(logging.WARNING):
        nodes, constants = simplified(f"{size} a = MatMul(x, w) b = Exp(x)")
    assert [node.op_type for node in nodes] == ["MatMul", "Exp"]
    assert [value.shape for value in constants.values()] == [(2, 200_000)]
    assert (caplog.records, *capfd.readouterr()) == ([], "", "")
