"""Recording the operators that a step calls, those of its backward pass included."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage, nn

from ....batches import map_tensors, tensors
from ..dispatch import DispatchMode, UndoLog, can_repeat, written_by
from . import lowering, products
from .branches import overlap
from .graph import DTYPES, Graph, Memory, TensorView, TorchCall, Unsupported, temporary, view_of
from .pointwise import POINTWISE

_RULES = lowering.RULES | products.RULES


class Tracer(DispatchMode):
    """Runs each operator in torch, and adds its instructions to `graph`.

    It keeps no temporary tensor alive, so a step takes no more memory than it does in torch.
    """

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        """Each argument must have a storage of its own."""
        super().__init__()
        self.graph = Graph()
        self.is_repeatable = True
        self.parameters: dict[int, Tensor] = {}  # that the step uses, by their ids
        self.writes = UndoLog()
        self._positions = len(arguments)
        self._written = set[Memory]()
        self._memories = WeakKeyDictionary[UntypedStorage, Memory]()
        for position, argument in enumerate(arguments):
            storage = argument.untyped_storage()
            self._memories[storage] = Memory(storage.nbytes(), position=position)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operator is torch.ops.aten.lift_fresh.default:  # a constant, which the step may change
            operator = torch.ops.aten.clone.default
            # Nothing watches a custom backward pass, which may have made it of tensors' values.
            self.is_repeatable &= torch._C._current_graph_task_id() < 0
        given = [*tensors([args, kwargs])]
        self.parameters |= {id(each): each for each in given if isinstance(each, nn.Parameter)}
        self.is_repeatable &= can_repeat(operator, given) and _can_trace(operator, given, kwargs)
        if not self.is_repeatable or operator.is_view:
            return operator(*args, **kwargs)
        arguments = map_tensors(self._view, (args, kwargs))
        written = [(each, self._view(each).memory) for each in written_by(operator, args, kwargs)]
        self.writes.back_up(tensor for tensor, memory in written if not memory.is_temporary)
        result = operator(*args, **kwargs)
        made = [*tensors([result])]
        is_number = isinstance(result, int | float) and operator.__name__ != "is_same_size.default"
        self.is_repeatable &= all(map(_is_plain, made)) and not is_number
        for tensor, memory in written:
            self._written.add(memory)
            self.is_repeatable &= memory.nbytes == tensor.untyped_storage().nbytes()
        if self.is_repeatable and torch.Tag.inplace_view not in operator.tags:
            is_new = [self._register(tensor) for tensor in made]
            if operator._schema.is_mutable or any(is_new):
                self._add(operator, arguments, map_tensors(self._view, result), given, made)
        return result

    def writes_shared_memory(self) -> bool:
        """Whether it changed memory that two storages share, which passes would take for two."""
        spans = {
            memory: range(storage.data_ptr(), storage.data_ptr() + memory.nbytes)
            for storage, memory in self._memories.items()
            if not memory.is_temporary
        }
        return any(
            other is not memory and overlap(spans[memory], spans[other])
            for memory in self._written & spans.keys()
            for other in spans
        )

    def add_result(self, result: Tensor) -> None:
        """Copies it to the tensor that follows the arguments, which is contiguous."""
        packed = temporary(result.shape, result.dtype)
        packed.memory.position = self._positions
        self.graph.assign(packed, self._view(result))

    def _add(
        self, operator: Any, arguments: Any, out: Any, given: list[Tensor], made: list[Tensor]
    ) -> None:
        instructions = self.graph.instructions
        before = len(instructions)
        try:
            _lower(self.graph, operator.overloadpacket.__name__, out, *arguments)
        except Unsupported:
            inputs, outputs = ([*map(self._view, each)] for each in (given, made))
            call = TorchCall(operator, arguments, inputs, outputs, torch.is_grad_enabled())
            instructions[before:] = [call]

    def _register(self, made: Tensor) -> bool:
        """Whether its storage is new."""
        if is_new := (storage := made.untyped_storage()) not in self._memories:
            self._memories[storage] = Memory(storage.nbytes())
        return is_new

    def _view(self, tensor: Tensor) -> TensorView:
        if (storage := tensor.untyped_storage()) not in self._memories:
            self._memories[storage] = Memory(storage.nbytes(), storage)
        return view_of(tensor, self._memories[storage])


def _lower(graph: Graph, name: str, out: Any, args: Any, kwargs: dict[str, Any]) -> None:
    if rule := POINTWISE.get(name.removesuffix("_")):
        graph.assign(out, rule(*args, **kwargs))
        out.memory.is_sparse |= name.removesuffix("_") in ("relu", "threshold_backward")
    elif structured := _RULES.get(name.removesuffix("_")):
        structured(graph, out, *args, **kwargs)
    else:
        raise Unsupported


def _can_trace(operator: Any, given: list[Tensor], kwargs: dict[str, Any]) -> bool:
    has_out = kwargs and any(argument.is_out for argument in operator._schema.arguments)
    is_plain = operator.namespace == "aten" and all(map(_is_plain, given))
    # In inference mode, operators such as `reshape` arrive whole, and hide the copies they make.
    return is_plain and not (has_out or torch.is_inference_mode_enabled())


def _is_plain(tensor: Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor._is_zerotensor() or tensor.is_neg())
    return tensor.is_cpu and is_dense and tensor.dtype in DTYPES
