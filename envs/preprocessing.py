"""Changes to a Gymnasium task that need no code."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .batch import Array, Sensor
from .errors import UserError

MAX_OBSERVATION_SIZE = 2**24  # values per agent


@dataclass(frozen=True)
class TaskOptions:
    """docs/reference/environments.md explains each."""

    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    frame_stack: int = 1
    resize: tuple[int, ...] = ()  # height and width
    grayscale: bool = False
    action_repeat: int = 1
    idle_steps: int | None = None

    def in_use(self) -> list[str]:
        """List the settings that differ from their defaults."""
        return [
            name
            for name, default in asdict(TaskOptions()).items()
            if getattr(self, name) != default
        ]


class Preprocessor:
    """One copy's. Pictures stack along their channels, and the rest along a new first axis."""

    def __init__(self, name: str, sensors: Mapping[str, Sensor], tweaks: TaskOptions) -> None:
        self._tweaks = tweaks
        self._pictures = [sensor.dtype == "uint8" for sensor in sensors.values()]
        if (tweaks.resize or tweaks.grayscale) and not any(self._pictures):
            setting = "resize" if tweaks.resize else "grayscale"
            raise UserError(f"{name} observes no picture, so {setting} has no use. Leave it out.")
        self.sensors = {label: self._sensor(sensor) for label, sensor in sensors.items()}
        if sum(math.prod(sensor.shape) for sensor in self.sensors.values()) > MAX_OBSERVATION_SIZE:
            raise UserError(
                f"An observation would have over {MAX_OBSERVATION_SIZE:,} values. "
                "Lower resize or frame_stack."
            )
        self._frames: deque[list[Array]] = deque(maxlen=tweaks.frame_stack)

    def see(self, parts: list[Array], first: bool) -> list[Array]:
        """An episode's `first` observation fills the whole stack. The newest comes last."""
        kinds = self._pictures
        parts = [self._picture(it) if kind else it for it, kind in zip(parts, kinds, strict=True)]
        if self._tweaks.frame_stack == 1:
            return parts
        self._frames.extend([parts] * (self._tweaks.frame_stack if first else 1))
        return [
            np.concatenate(frames, axis=2) if is_picture else np.stack(frames)
            for frames, is_picture in zip(zip(*self._frames, strict=True), kinds, strict=True)
        ]

    def _sensor(self, sensor: Sensor) -> Sensor:
        tweaks = self._tweaks
        if sensor.dtype != "uint8":
            stacked = (tweaks.frame_stack,) * (tweaks.frame_stack > 1)
            return replace(sensor, shape=(*stacked, *sensor.shape))
        height, width, channels = sensor.shape
        channels = 1 if tweaks.grayscale and channels >= 3 else channels
        return replace(
            sensor, shape=(*(tweaks.resize or (height, width)), channels * tweaks.frame_stack)
        )

    def _picture(self, picture: Array) -> Array:
        from PIL import Image  # `import envs` has no other need of it

        if self._tweaks.grayscale and picture.shape[2] >= 3:
            picture = np.asarray(Image.fromarray(picture[..., :3]).convert("L"))[..., None]
        if size := self._tweaks.resize:
            planes = map(Image.fromarray, np.moveaxis(picture, 2, 0))
            resized = (plane.resize((size[1], size[0]), Image.Resampling.BOX) for plane in planes)
            picture = np.dstack([*map(np.asarray, resized)])
        return picture
