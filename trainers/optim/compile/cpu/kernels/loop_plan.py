"""Choosing how a `Loop` runs: the order of its dimensions, and the one that it vectorizes."""

import math
import struct
from typing import NamedTuple

import torch

from ..graph import Expression, Loop, Number, Operation, TensorView
from . import Launch, split
from .jit import Processor
from .loops import LoopKernel, Node

_CHUNK_ELEMENTS = 2**13
_FORMATS = {torch.float32: "<f4x", torch.float64: "<d", torch.int64: "<q"}


class _Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # of each view
    is_reduced: bool


def launch(loop: Loop, processor: Processor, threads: int) -> Launch:
    body = _Body(loop)
    views = [*body.views]
    axes = _axes(loop, views, body.stores[0][0])
    vector = min(reversed(axes), key=lambda axis: _cost(axis, processor.lanes, len(body.nodes)))
    axes.sort(key=lambda axis: (axis.is_reduced, axis is vector))
    # Several registers at once hide the latency of a sum, or of a long expression.
    widest = processor.lanes * (4 if loop.reduction else 2)
    lanes = widest if vector.size % widest == 0 or vector.size > 8 * widest else processor.lanes
    lanes = min(lanes, 2 ** math.ceil(math.log2(vector.size)))
    kernel = LoopKernel(
        nodes=(*body.nodes,),
        stores=(*body.stores,),
        dtypes=tuple(view.dtype for view in views),
        steps=tuple(min(stride, 2) for stride in vector.strides),
        rank=len(axes),
        kept=sum(not axis.is_reduced for axis in axes),
        vector_axis=next(index for index, axis in enumerate(axes) if axis is vector),
        lanes=lanes,
        has_whole=vector.size >= lanes,
        has_rest=vector.size % lanes > 0,
        reduction=loop.reduction,
    )
    parameters = [*map(_bits, body.numbers)]
    for axis in axes:
        pairs = zip(axis.strides, views, strict=True)
        parameters += [axis.size, *(stride * view.dtype.itemsize for stride, view in pairs)]
    parts = min(math.prod(loop.shape) // _CHUNK_ELEMENTS, threads) if kernel.kept else 1
    ranges = split(axes[0].size, parts, lanes if axes[0] is vector else 1)
    return Launch(kernel, views, [*parameters], [(*each, 0, 0) for each in ranges])


class _Body:
    """A loop's stores as a list of nodes, each of which refers to earlier ones."""

    def __init__(self, loop: Loop) -> None:
        self.nodes: list[Node] = []
        self.views: dict[TensorView, int] = {}
        self.numbers: list[Number] = []
        self._known: dict[Expression, int] = {}
        for store in loop.stores:
            self._known[store.target] = self._node(store.value)
        self.stores = [
            (self._index(view), self._known[view]) for view in dict.fromkeys(loop.writes())
        ]

    def _index(self, view: TensorView) -> int:
        return self.views.setdefault(view, len(self.views))

    def _node(self, value: Expression) -> int:
        if value not in self._known:
            if isinstance(value, Operation):
                node = Node(value.name, value.dtype, (*map(self._node, value.operands),))
            elif isinstance(value, TensorView):
                node = Node("load", value.dtype, (self._index(value),))
            else:
                assert isinstance(value, Number)
                node = Node("number", value.dtype, ())
                self.numbers.append(value)
            self._known[value] = len(self.nodes)
            self.nodes.append(node)
        return self._known[value]


def _axes(loop: Loop, views: list[TensorView], target: int) -> list[_Axis]:
    """From the outermost in memory, with those merged that every view steps through as one."""
    columns = zip(*(view.strides_in(loop.shape) for view in views), strict=True)
    axes = [
        _Axis(size, strides, bool(loop.reduction) and not strides[target])
        for size, strides in zip(loop.shape, columns, strict=True)
        if size > 1
    ]
    axes.sort(key=lambda axis: (axis.is_reduced, -sum(axis.strides)))
    merged = axes[:1] or [_Axis(1, (1,) * len(views), False)]
    for axis in axes[1:]:
        if merged[-1].strides == tuple(axis.size * stride for stride in axis.strides):
            merged[-1] = axis._replace(size=merged[-1].size * axis.size)
        else:
            merged.append(axis)
    return merged


def _cost(axis: _Axis, lanes: int, nodes: int) -> float:
    """Roughly the cycles for each element, if this axis is the vectorized one."""
    scattered = sum(stride > 1 for stride in axis.strides) * min(lanes, axis.size)
    ending = 12 * (axis.size % lanes > 0) + 8 * axis.is_reduced
    return (math.ceil(axis.size / lanes) * (nodes + 2 * scattered) + ending) / axis.size


def _bits(number: Number) -> int:
    value = number.value
    if number.dtype == torch.float32 and abs(value) > torch.finfo(torch.float32).max:
        value *= math.inf
    return int(struct.unpack("<q", struct.pack(_FORMATS[number.dtype], value))[0])
