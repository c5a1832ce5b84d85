"""Products in bfloat16. Their instruction reads two neighbors along the inner dimension at once.

Such a pair has the size of a float32, so a matrix of pairs is packed and tiled as any other is.
"""

import torch

from .graph import Graph, Operation, Product, TensorView, cast, temporary


def multiply(graph: Graph, left: TensorView, right: TensorView) -> TensorView:
    """`left @ right` for matrices of bfloat16, summed in float32."""
    factors = _in_pairs(graph, left), _in_pairs(graph, right.permute(1, 0)).permute(1, 0)
    target = temporary((left.shape[0], right.shape[1]))
    graph.instructions.append(Product(target, *factors, is_paired=True))
    return target


def _in_pairs(graph: Graph, x: TensorView) -> TensorView:
    """[M, K] as [M, K / 2]. If K is odd, the last value is paired with zero."""
    rows, inner = x.shape
    whole, count = inner // 2, (inner + 1) // 2
    if x.strides[1] != 1:
        columns, pairs = x.permute(1, 0), temporary((count, rows))
        halves = columns.narrow(0, 0, whole, 2), columns.narrow(0, 1, whole, 2)
        graph.assign(pairs.narrow(0, 0, whole), Operation("pair", halves, torch.float32))
        if count > whole:
            last = columns.select(0, inner - 1), cast(0.0, torch.bfloat16)
            graph.assign(pairs.select(0, whole), Operation("pair", last, torch.float32))
        return pairs.permute(1, 0)
    if inner % 2 or x.strides[0] % 2 or x.offset % 2:
        padded = temporary((rows, 2 * count), torch.bfloat16)
        graph.assign(padded.narrow(1, 0, inner), x)
        graph.assign(padded.narrow(1, inner, inner % 2), 0.0)
        x = padded
    return TensorView(x.memory, x.offset // 2, (rows, count), (x.strides[0] // 2, 1), torch.float32)
