"""The settings that modify a Gymnasium task, and the preprocessing of its observations."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .batch import Array, Sensor
from .errors import UserError

MAX_VALUES = 2**24  # in one agent's observation


@dataclass(frozen=True)
class TaskOptions:
    """docs/reference/environments.md explains each setting."""

    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    frame_stack: int = 1
    resize: tuple[int, ...] = ()  # height and width
    grayscale: bool = False
    action_repeat: int = 1
    idle_steps: int | None = None
    atari_preprocessing: bool = False

    @property
    def needs_preprocessor(self) -> bool:
        return bool(self.frame_stack > 1 or self.resize or self.grayscale)

    def in_use(self) -> list[str]:
        """List the settings that differ from their defaults."""
        defaults = asdict(TaskOptions())
        return [name for name in defaults if getattr(self, name) != defaults[name]]


class Preprocessor:
    """Preprocesses one agent. Images stack along their channels, the rest along a new axis 0."""

    def __init__(self, name: str, sensors: Mapping[str, Sensor], options: TaskOptions) -> None:
        self._options = options
        self._is_image = [each.dtype == "uint8" and not each.axes for each in sensors.values()]
        if (options.resize or options.grayscale) and not any(self._is_image):
            setting = "resize" if options.resize else "grayscale"
            if any(sensor.axes for sensor in sensors.values()):
                raise UserError(
                    f"{setting} takes single images of bytes with channels last, and {name} gives "
                    "others. Leave it out, or apply Gymnasium's wrapper before any stacking."
                )
            raise UserError(f"{name} observes no picture, so {setting} has no use. Leave it out.")
        self.sensors = {label: self._output_sensor(sensor) for label, sensor in sensors.items()}
        if sum(math.prod(sensor.shape) for sensor in self.sensors.values()) > MAX_VALUES:
            advice = "Lower resize or frame_stack."
            raise UserError(f"An observation would have over {MAX_VALUES:,} values. {advice}")
        self._frames: deque[list[Array]] = deque(maxlen=options.frame_stack)

    def process(self, parts: list[Array], first: bool) -> list[Array]:
        """An episode's `first` observation fills the whole stack. The newest frame comes last."""
        pairs = zip(parts, self._is_image, strict=True)
        parts = [self._convert(part) if is_image else part for part, is_image in pairs]
        if self._options.frame_stack == 1:
            return parts
        self._frames.extend([parts] * (self._options.frame_stack if first else 1))
        stacks = zip(zip(*self._frames, strict=True), self._is_image, strict=True)
        return [np.dstack(frames) if is_image else np.stack(frames) for frames, is_image in stacks]

    def _output_sensor(self, sensor: Sensor) -> Sensor:
        options = self._options
        if sensor.dtype != "uint8" or sensor.axes:
            stacked = (options.frame_stack,) if options.frame_stack > 1 else ()
            return replace(sensor, shape=(*stacked, *sensor.shape))
        height, width, channels = sensor.shape
        channels = 1 if options.grayscale and channels >= 3 else channels
        height, width = options.resize or (height, width)
        frames = options.frame_stack
        return replace(sensor, shape=(height, width, channels * frames), frames=frames)

    def _convert(self, image: Array) -> Array:
        from PIL import Image  # `import envs` has no other need of it

        if self._options.grayscale and image.shape[2] >= 3:
            image = np.asarray(Image.fromarray(image[..., :3]).convert("L"))[..., None]
        if size := self._options.resize:
            planes = map(Image.fromarray, np.moveaxis(image, 2, 0))
            resized = (plane.resize((size[1], size[0]), Image.Resampling.BOX) for plane in planes)
            image = np.dstack([*map(np.asarray, resized)])
        return image
