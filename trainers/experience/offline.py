"""Learning from an expert alone, with no step in any environment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..batches import Transitions
    from ..policies.policy import Policy
    from ..settings import Offline
    from .expert import ExpertBuffer

_EXAM_BATCHES = 16


class OfflineBatch(NamedTuple):
    batch: Transitions
    ends_round: bool = False
    exam: Sequence[Transitions] = ()  # minibatches that are never learned from


class OfflineBuffer:
    REPORT_EVERY = 100  # updates, which make a round

    def __init__(self, policy: Policy, settings: Offline, expert: ExpertBuffer) -> None:
        self._policy, self._settings, self._expert = policy, settings, expert
        self._held_out = expert.hold_out(settings.held_out)
        self._exam: list[Transitions] | None = None

    def ready(self) -> bool:
        return True

    def is_filling(self) -> bool:
        return False

    def serve(
        self, update: Callable[[Any], dict[str, Any]], payers: object, progress: float, most: float
    ) -> tuple[int, dict[str, Any]]:
        """Call `update` for a round, or `most` times. Gives how often, and the figures."""
        rows, count = self._settings.batch_size, int(min(self.REPORT_EVERY, most))
        if self._exam is None:  # the same each time, since the normalizer then stands still
            if self._policy.is_newborn():
                self._expert.show_observations()
            held_out = [self._held_out] * _EXAM_BATCHES
            self._exam = [it.draw(rows, in_sequences=True) for it in held_out if it]
        for left in reversed(range(count)):
            batch = self._expert.draw(rows, in_sequences=True)
            metrics = update(OfflineBatch(batch, ends_round=not left, exam=self._exam))
        return count, metrics
