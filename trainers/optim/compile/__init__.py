"""Running an optimizer's step without Python or autograd."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

from ... import plugins
from ...batches import Inputs
from ...settings import AlgorithmSettings
from ..flat_params import FlatParams
from .blocks import Forward, in_blocks
from .guards.step import GuardedStep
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


def compiler_for(
    loss: Callable[..., Any], weights: FlatParams, settings: AlgorithmSettings
) -> StepCompiler:
    """Schedules and users' code may change the Python values that a compiled step would keep."""
    if not _OUTSIDE_STEPS.issuperset(settings.scheduled):
        return lambda step: step
    if _reaches_user(settings) or not getattr(loss, "is_compilable", False):
        return lambda step: GuardedStep(step, loss, weights)
    return partial(CompiledStep, prepare=weights.sync)


def rollout_pass(forward: Forward, settings: AlgorithmSettings) -> Forward:
    """A network's `forward`, for all the rows of a rollout and with no gradient."""
    blockwise = in_blocks(forward, settings) if always_compiles(settings) else forward
    return partial(_without_gradient, blockwise)


def always_compiles(settings: AlgorithmSettings) -> bool:
    """Whether neither a schedule nor a user's code can reach a step that is built now."""
    return _OUTSIDE_STEPS.issuperset(settings.scheduled) and not _reaches_user(settings)


def _without_gradient(forward: Forward, inputs: Inputs) -> torch.Tensor:
    with torch.no_grad():
        return forward(inputs)


def _reaches_user(settings: AlgorithmSettings) -> bool:
    return bool(settings.encoder or settings.network or plugins.in_users_code.get())
