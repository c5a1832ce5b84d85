"""Batches from demonstrations alone, for algorithms that take no environment steps."""

from collections.abc import Iterator

from ..batches import OfflineBatch, Transitions
from ..settings import Offline
from .buffer import Buffer, BufferSpec, InputPipeline, Relabel
from .expert import ExpertBuffer

_VALIDATION_BATCHES = 16


class OfflineBuffer(Buffer):
    """Always ready. It stores nothing, and serves rounds of `REPORT_EVERY` updates."""

    REPORT_EVERY = 100

    def __init__(
        self, columns: BufferSpec, pipeline: InputPipeline, settings: Offline, expert: ExpertBuffer
    ) -> None:
        self._pipeline, self._settings, self._expert = pipeline, settings, expert
        self._held_out = expert.hold_out(settings.held_out)
        self._validation: tuple[Transitions, ...] | None = None

    def batches(
        self, progress: float, limit: float, relabel: Relabel | None
    ) -> Iterator[OfflineBatch]:
        rows, held_out = self._settings.batch_size, self._held_out
        if self._validation is None:  # the same each time, since the normalizer then stays fixed
            if not self._pipeline.has_statistics():
                self._expert.update_normalizer()
            self._validation = tuple(
                held_out.sample(rows, in_sequences=True)
                for _ in range(_VALIDATION_BATCHES)
                if held_out
            )
        for left in reversed(range(int(min(self.REPORT_EVERY, limit)))):
            transitions = self._expert.sample(rows, in_sequences=True)
            yield OfflineBatch(transitions, ends_round=not left, validation=self._validation)
