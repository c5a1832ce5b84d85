"""Running an optimizer's step without Python or autograd, with bit-identical results."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ... import plugins
from ...settings import AlgorithmSettings
from .kernels import Computation
from .torchscript import TracedStep

Loss = TypeVar("Loss", bound=Callable[..., Any])


class StepCompiler(Protocol):
    def __call__(self, step: Computation, /) -> Computation:
        """A function with the same effects as `step`, which changes tensors in place."""


def compilable(loss: Loss) -> Loss:
    """Marks a loss in which everything that varies is a tensor: an argument, or one that is
    changed in place. A compiled step keeps the Python values of its first call.
    """
    vars(loss)["is_compilable"] = True
    return loss


def eager(step: Computation) -> Computation:
    return step


def compiler_for(loss: Callable[..., Any], settings: AlgorithmSettings) -> StepCompiler:
    """Users' code may read or change any Python value, so a step that it can reach is eager."""
    if settings.encoder or settings.network or plugins.in_users_code.get():
        return eager
    return TracedStep if getattr(loss, "is_compilable", False) else eager
