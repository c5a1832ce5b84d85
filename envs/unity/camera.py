"""Films a scene through one agent's camera sensor."""

from collections.abc import Mapping

import numpy as np

from ..batch import Array, Step
from .sensors import Decoder

PATIENCE = 100  # ticks without the filmed agent before we take it for gone


class SensorCamera:
    """Stays with one slot, so that a video does not jump between agents."""

    def __init__(self, behavior: str, key: str, decoder: Decoder) -> None:
        self._behavior = behavior
        self._key = key
        self._decoder = decoder
        self._slot = 0
        self._absences = 0
        self._latest: Array = np.zeros(decoder.sensor.shape, decoder.sensor.dtype)

    def watch(self, steps: Mapping[str, Step]) -> None:
        step = steps.get(self._behavior)
        if step is None:
            return
        self._absences += 1
        if self._absences > PATIENCE:
            self._slot = int(step.slots.min())
        for row in np.flatnonzero(step.slots == self._slot):
            self._latest, self._absences = step.observations[self._key][row], 0

    def picture(self) -> Array:
        return self._decoder.as_rgb(self._latest)
