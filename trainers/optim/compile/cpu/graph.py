"""A step as a list of instructions that read and write strided memory.

A `TensorView` has a tensor's real strides, so operators that only make views need no instruction.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import UntypedStorage

_PREDICATES = {"lt", "le", "eq", "ne"}
_FLOAT32_ONLY = {"exp", "expm1", "log", "log1p", "tanh"}
DTYPES = {
    *(torch.float32, torch.float64, torch.bfloat16),
    *(torch.int64, torch.int32, torch.uint8, torch.bool),
}


class Unsupported(Exception):
    """This call of an operator has no instructions, so torch runs it."""


@dataclass(eq=False)
class Memory:
    """A tensor's storage. It is temporary, unless it is an argument's, a result's or a module's."""

    nbytes: int
    storage: UntypedStorage | None = None  # if it is the same in every call
    position: int | None = None  # among a call's arguments and results
    is_sparse: bool = False  # whether many of its values are likely to be zero

    @property
    def is_temporary(self) -> bool:
        return self.storage is None and self.position is None


class Expression:
    """A value for each element. Operands broadcast, as they do in torch."""

    dtype: torch.dtype

    def __add__(self, other: "Operand") -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return apply("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Expression":
        return apply("sub", other, self)

    def __mul__(self, other: "Operand") -> "Expression":
        return apply("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return apply("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Expression":
        return apply("div", other, self)

    def __neg__(self) -> "Expression":
        return apply("mul", self, -1)

    def __lt__(self, other: "Operand") -> "Expression":
        return apply("lt", self, other)

    def __gt__(self, other: "Operand") -> "Expression":
        return apply("lt", other, self)

    def __le__(self, other: "Operand") -> "Expression":
        return apply("le", self, other)

    def __ge__(self, other: "Operand") -> "Expression":
        return apply("le", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def views(self) -> Iterator["TensorView"]:
        return iter(())


Operand = Expression | float


@dataclass(eq=False)
class Number(Expression):
    value: float
    dtype: torch.dtype


@dataclass(eq=False)
class Operation(Expression):
    name: str
    operands: tuple[Expression, ...]
    dtype: torch.dtype

    def views(self) -> Iterator["TensorView"]:
        return iter(self._views)

    @functools.cached_property
    def _views(self) -> list["TensorView"]:
        return [view for operand in self.operands for view in operand.views()]


@dataclass(unsafe_hash=True)
class TensorView(Expression):
    memory: Memory
    offset: int  # in elements, as the strides are
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def views(self) -> Iterator["TensorView"]:
        yield self

    def strided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "TensorView":
        return TensorView(self.memory, self.offset + skip, (*shape,), (*strides,), self.dtype)

    def narrow(self, dim: int, start: int, length: int, step: int = 1) -> "TensorView":
        shape, strides = [*self.shape], [*self.strides]
        shape[dim], strides[dim] = length, step * strides[dim]
        return self.strided(shape, strides, start * self.strides[dim])

    def select(self, dim: int, index: int) -> "TensorView":
        others = [other for other in range(len(self.shape)) if other != dim % len(self.shape)]
        return self.narrow(dim, index, 1).permute(*others)

    def permute(self, *dims: int) -> "TensorView":
        """Any dimension that is left out is read at index 0."""
        return self.strided([self.shape[dim] for dim in dims], [self.strides[dim] for dim in dims])

    def unsqueeze(self, dim: int) -> "TensorView":
        shape, strides, dim = [*self.shape], [*self.strides], dim % (len(self.shape) + 1)
        return self.strided([*shape[:dim], 1, *shape[dim:]], [*strides[:dim], 0, *strides[dim:]])

    def strides_in(self, shape: tuple[int, ...]) -> list[int]:
        """Its strides when it is broadcast to `shape`."""
        own = [stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return [0] * (len(shape) - len(own)) + own[max(len(own) - len(shape), 0) :]


def apply(name: str, *operands: Operand) -> Expression:
    """An operation of `kernels.arithmetic`, on operands that are promoted to one type."""
    dtype = _promoted(operands, name in {"div", "sqrt", *_FLOAT32_ONLY})
    if name in _FLOAT32_ONLY and dtype != torch.float32:
        raise Unsupported
    promoted = tuple(cast(operand, dtype) for operand in operands)
    return Operation(name, promoted, torch.bool if name in _PREDICATES else dtype)


def where(condition: Expression, chosen: Operand, other: Operand) -> Expression:
    dtype = _promoted((chosen, other), False)
    operands = cast(condition, torch.bool), cast(chosen, dtype), cast(other, dtype)
    return Operation("where", operands, dtype)


def cast(operand: Operand, dtype: torch.dtype) -> Expression:
    if not isinstance(operand, Expression):
        if dtype in (torch.float32, torch.float64, torch.int64):
            return Number(float(operand) if dtype.is_floating_point else int(operand), dtype)
        operand = cast(operand, _promoted([operand], False))
    return operand if operand.dtype == dtype else Operation("cast", (operand,), dtype)


def _promoted(operands: Sequence[Operand], needs_float: bool) -> torch.dtype:
    """Arithmetic is in one of three types. A result is cast to its own type when it is stored."""
    for operand in operands:
        if isinstance(operand, Expression):
            if operand.dtype == torch.float64:
                return torch.float64
            needs_float |= operand.dtype.is_floating_point
        else:
            needs_float |= isinstance(operand, float)
    return torch.float32 if needs_float else torch.int64


class Assignment(NamedTuple):
    target: TensorView
    value: Expression
    is_kept: bool = True  # or only later stores of the same loop read it


@dataclass
class Loop:
    """Does its stores in order, for each index of `shape`.

    With a `reduction`, it has one store, which combines values where its target is broadcast.
    """

    shape: tuple[int, ...]
    stores: list[Assignment]
    reduction: str | None = None

    def reads(self) -> list[TensorView]:
        return [view for store in self.stores for view in store.value.views()]

    def writes(self) -> list[TensorView]:
        return [store.target for store in self.stores if store.is_kept]


@dataclass
class Product:
    """target [rows..., N] = left [rows..., inner...] @ right [K, N], with K the inner size.

    `left` may also be a plain matrix. The target's last stride is 1, and so is one of `right`'s.
    If it `accumulates`, it adds to the target, whose rows may then overlap, except across its first
    dimension. If it `is_paired`, each value of its factors holds two of bfloat16.
    """

    target: TensorView
    left: TensorView
    right: TensorView
    accumulates: bool = False
    is_paired: bool = False

    def reads(self) -> list[TensorView]:
        return [self.left, self.right, *[self.target] * self.accumulates]

    def writes(self) -> list[TensorView]:
        return [self.target]


@dataclass
class TorchCall:
    """An operator that torch itself runs. It may write to any of its `inputs`."""

    operator: Any
    arguments: tuple[tuple[Any, ...], dict[str, Any]]  # with a view in place of each tensor
    inputs: list[TensorView]
    outputs: list[TensorView]
    is_grad_enabled: bool  # an LSTM has one more output if so

    def reads(self) -> list[TensorView]:
        return self.inputs

    def writes(self) -> list[TensorView]:
        return [*self.inputs, *self.outputs]


Instruction = Loop | Product | TorchCall


@dataclass
class Graph:
    instructions: list[Instruction] = field(default_factory=list)

    def assign(self, target: TensorView, value: Operand) -> TensorView:
        if isinstance(value, TensorView) and 2 * value.memory.nbytes > target.memory.nbytes:
            target.memory.is_sparse |= value.memory.is_sparse
        if target.size:
            self.instructions.append(
                Loop(target.shape, [Assignment(target, cast(value, target.dtype))])
            )
        return target

    def reduce(
        self, name: str, value: Expression, shape: Sequence[int], dims: set[int]
    ) -> TensorView:
        """The sum, max or min of `value` [*shape] over `dims`, which are kept with size 1."""
        dtype = _promoted([value], False)
        result = temporary([1 if dim in dims else size for dim, size in enumerate(shape)], dtype)
        if math.prod(shape) == result.size or not math.prod(shape):
            return self.assign(result, value if math.prod(shape) else 0)
        self.instructions.append(Loop((*shape,), [Assignment(result, cast(value, dtype))], name))
        return result

    def contiguous(self, view: TensorView) -> TensorView:
        packed = temporary(view.shape, view.dtype)
        is_packed = view.strides_in(view.shape) == packed.strides_in(view.shape)
        return view.strided(view.shape, packed.strides) if is_packed else self.assign(packed, view)


def temporary(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> TensorView:
    strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return TensorView(Memory(math.prod(shape) * dtype.itemsize), 0, (*shape,), strides, dtype)


def constant(tensor: torch.Tensor) -> TensorView:
    storage = tensor.untyped_storage()
    return view_of(tensor, Memory(storage.nbytes(), storage))


def view_of(tensor: torch.Tensor, memory: Memory) -> TensorView:
    return TensorView(
        memory, int(tensor.storage_offset()), (*tensor.shape,), tensor.stride(), tensor.dtype
    )
