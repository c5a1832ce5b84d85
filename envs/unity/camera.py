"""Rendering a scene through one agent's camera sensor."""

from collections.abc import Mapping

import numpy as np

from ..batch import Array, Step
from .sensors import Decoder

MAX_ABSENCES = 100  # ticks without the followed agent before the camera moves to another


class SensorCamera:
    """Follows one slot, so that a video does not jump between agents."""

    def __init__(self, behavior: str, key: str, decoder: Decoder) -> None:
        self._behavior, self._key, self._decoder = behavior, key, decoder
        self._slot = self._absences = 0
        self._latest: Array = np.zeros(decoder.sensor.shape, decoder.sensor.dtype)

    def update(self, steps: Mapping[str, Step]) -> None:
        step = steps.get(self._behavior)
        if step is None:
            return
        self._absences += 1
        if self._absences > MAX_ABSENCES:
            self._slot = int(step.slots.min())
        for row in np.flatnonzero(step.slots == self._slot):
            self._latest, self._absences = step.observations[self._key][row], 0

    def render(self) -> Array:
        return self._decoder.as_rgb(self._latest)
