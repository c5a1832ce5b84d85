"""Watching each of torch's operators as it is called: whether it can repeat, and what it writes."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...batches import tensors

_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These move a storage, address it from its start, or lack the tag of a shape that varies.
_REFUSED = {"set_", "resize_", "resize_as_", "as_strided_copy", "as_strided_scatter"}
_REFUSED |= {"_pack_padded_sequence"}


class DispatchMode(TorchDispatchMode):
    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend two seconds importing its compiler


class UndoLog:
    """The values that a step overwrites in tensors from before it."""

    def __init__(self) -> None:
        self._originals: list[tuple[Tensor, Tensor]] = []

    def back_up(self, written: Iterable[Tensor]) -> None:
        self._originals += [(tensor.detach(), tensor.detach().clone()) for tensor in written]

    def undo(self) -> None:
        for tensor, original in reversed(self._originals):
            tensor.copy_(original)


def written_by(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    places = _written_places(operator)
    return [*tensors([args[at] if at < len(args) else kwargs.get(name) for at, name in places])]


def is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in operator.tags


def can_repeat(operator: Any, given: Sequence[Tensor]) -> bool:
    """Whether the same call on other values gives the same shapes, and has no hidden effect."""
    name = operator.overloadpacket.__name__
    if name == "index":  # only a mask makes its shape depend on values
        return not {torch.bool, torch.uint8} & {index.dtype for index in given[1:]}
    return not (name in _REFUSED or is_random(operator) or _READS_VALUES & {*operator.tags})


@functools.cache
def _written_places(operator: Any) -> list[tuple[int, str]]:
    """Batch normalization does not declare that it updates its running statistics."""
    declared = enumerate(operator._schema.arguments)
    return [(at, x.name) for at, x in declared if x.is_write or x.name.startswith("running_")]
