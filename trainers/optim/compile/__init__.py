"""Running an optimizer's step without Python or autograd."""

from collections.abc import Callable
from typing import Any, TypeVar

from ... import plugins
from ...settings import AlgorithmSettings
from .step import CompiledStep, Computation

Loss = TypeVar("Loss", bound=Callable[..., Any])
# Gives a function with the same effects as a step, which changes tensors in place.
StepCompiler = Callable[[Computation], Computation]
# The settings that no loss reads.
_OUTSIDE_STEPS = {"lr", "critic_lr", "tau", "epsilon", "action_noise"}


def compilable(loss: Loss) -> Loss:
    """Marks a loss in which everything that varies is a tensor: an argument, or one that is
    changed in place. A compiled step keeps the Python values of its first call.
    """
    vars(loss)["is_compilable"] = True
    return loss


def compiler_for(loss: Callable[..., Any], settings: AlgorithmSettings) -> StepCompiler:
    """Users' code and schedules may change any Python value, so a step they reach stays eager."""
    reaches_user = settings.encoder or settings.network or plugins.in_users_code.get()
    is_scheduled = not _OUTSIDE_STEPS.issuperset(settings.scheduled)
    if reaches_user or is_scheduled or not getattr(loss, "is_compilable", False):
        return lambda step: step
    return CompiledStep
