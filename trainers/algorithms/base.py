"""What the training loop asks of an algorithm."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from ..policies import policy as policies
from ..settings import AlgorithmSettings

Metrics = dict[str, float | Tensor]


class Algorithm:
    """A policy and the rule that updates it. `STATE` declares what a checkpoint stores of it.

    It is built from a behavior's `Spec`, its `Settings`, and the generator of its randomness.
    """

    Settings: ClassVar[type[AlgorithmSettings]]
    Buffer: ClassVar[Any]  # the class of `Buffer` that serves its batches
    Policy: ClassVar[Any] = (
        policies.Policy
    )  # builds a policy like its own, to load a checkpoint into
    actions: ClassVar[tuple[str, ...]] = ("continuous", "discrete")  # the kinds that it can learn
    observations: ClassVar[str] = "any"  # as --list describes them
    # Whether its critics see the agents of other behaviors. Its constructor is then also given
    # their specs as `team`, and it and its buffer have a method `join`.
    is_centralized: ClassVar[bool] = False

    policy: policies.Policy

    def update(self, batch: Any, progress: float) -> Mapping[str, float | Tensor]:
        """Learn from one batch, with `progress` of the budget spent. Returns the metrics to log."""
        raise NotImplementedError

    def stops_early(self) -> bool:
        """Whether further updates would only overfit."""
        return False
