"""Moving all of a learner's state to a device, so that no algorithm has to know of devices."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from ..optim.flat_params import FlatParams
from .state import is_stateful


def move(learner: object, device: str) -> None:
    if device == "cpu":
        return
    parts = [*held_by(learner)]
    for holder, name, part in parts:
        if isinstance(part, nn.Module):
            part.to(device)
        elif isinstance(part, Tensor) and part.requires_grad:  # an optimizer may hold it
            part.data = part.data.to(device)
        elif isinstance(part, Tensor):
            holder[name] = part.to(device)
    for _, _, part in parts:
        if isinstance(part, FlatParams):
            part.gather()
        elif isinstance(part, Optimizer):
            part.load_state_dict(part.state_dict())  # which puts its moments beside the weights


def held_by(owner: object) -> Iterator[tuple[dict[str, Any], str, object]]:
    """Everything that it holds, at any depth, with the dictionary and the key that hold it."""
    holder = owner if isinstance(owner, dict) else vars(owner)
    for name, part in holder.items():
        yield holder, name, part
        if is_stateful(part) and not isinstance(part, nn.Module | FlatParams | tuple | type):
            yield from held_by(part)
