"""Pendulum-v1, seen only as a small grey picture of its rod."""

from typing import Any

import gymnasium
import numpy as np

SIDE, LENGTH, THICKNESS = 24, 9.5, 1.5  # pixels
_UP, _RIGHT = (SIDE - 1) / 2 - np.indices((SIDE, SIDE))


class Pendulum(gymnasium.ObservationWrapper[np.ndarray, Any, np.ndarray]):
    """Its speed shows only in a stack of frames. A dimmer disc marks the pivot."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 1), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        cos, sin, _ = observation
        along = np.clip(_UP * cos + _RIGHT * sin, 0, LENGTH)
        rod = np.clip(THICKNESS + 0.5 - np.hypot(_UP - along * cos, _RIGHT - along * sin), 0, 1)
        pivot = np.clip(2 * THICKNESS + 0.5 - np.hypot(_UP, _RIGHT), 0, 1)
        return np.asarray(255 * np.maximum(rod, pivot / 2), np.uint8)[:, :, None]
