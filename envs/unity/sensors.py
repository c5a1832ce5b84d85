"""Decoding Unity's observations into arrays."""

import io
import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image

from ..batch import Array, Sensor
from ..errors import warn
from . import package
from .transport import protocol
from .transport.protocol import Observation

_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
# The protocol does not give a sensor's type, so go by the names that Unity's own sensors get.
_GRID_ENDING = re.compile(r"(-onehot| \(cells\)| \(special\))$", re.IGNORECASE)
_GRID = re.compile("grid ?sensor|match3", re.IGNORECASE)
_CAMERA = re.compile("camera|texture", re.IGNORECASE)


class Decoder:
    """How one sensor of a behavior is laid out on the wire."""

    def __init__(self, example: Observation, version: str | None, is_grid: bool | None) -> None:
        """With no package `version`, floats are assumed to be laid out as declared."""
        self.name: str = example.name  # as the scene calls it
        self.shape = shape = tuple(example.shape)  # as the scene declares it
        self._compressed = example.compression_type == protocol.PNG
        self._is_goal: bool = example.observation_type == protocol.GOAL_SIGNAL
        self._mapping = tuple(example.compressed_channel_mapping)  # by PNG channel; -1 is padding
        properties = tuple(example.dimension_properties)
        self._has_entities = len(shape) == 2 and protocol.VARIABLE_SIZE in properties

        # The actual layout of its floats may differ from the declared one.
        self.declares_chw = self.sends_chw = properties == protocol.CHANNELS_FIRST
        if self._compressed and not any(properties):
            self.declares_chw = _unpack_pngs(example.compressed_data).shape[:2] != shape[:2]
        elif len(shape) == 3 and not self._compressed and (release := package.release(version)):
            self.declares_chw = release >= package.FIRST_TO_DECLARE_CHW
            self.sends_chw = release >= package.FIRST_TO_SEND_CHW
        self._decoded_shape = shape[1:] + shape[:1] if self.declares_chw else shape

        is_image = len(shape) == 3 and not _GRID_ENDING.search(self.name)
        self.is_named_camera = is_image and bool(_CAMERA.search(self.name))
        self.may_be_camera = self.is_named_camera or (is_image and not _GRID.search(self.name))

        # With one channel, a grid uses the PNG's red, and a grey camera is the mean of its colors.
        # This is None until the sensor's name or an image has ruled out a grid.
        self.one_tag_grid: bool | None = False
        self._has_warned = False
        if self._compressed and any(len(source) > 1 for source in self._sources()):
            self.one_tag_grid = self._guess_grid(example) if is_grid is None else is_grid

    @property
    def sensor(self) -> Sensor:
        sensor = partial(Sensor, self._decoded_shape, is_goal=self._is_goal, label=self.name)
        if len(self.shape) != 3:
            return sensor(form="entities" if self._has_entities else "flat")
        # Every package feeds a model [C, H, W], whatever it declares.
        if self._compressed:
            return sensor("uint8", channels_first=True, one_tag_grid=self.one_tag_grid)
        return sensor(form="grid", channels_first=True)

    def decode(self, observations: Sequence[Observation]) -> Array:
        """Return a row for each agent, or raise a ValueError that says what is wrong."""
        return (self._decode_pngs if self._compressed else self._decode_floats)(observations)

    def as_rgb(self, row: Array) -> Array:
        """Return the newest frame in a camera's decoded row, as uint8 [H, W, 3]."""
        if not self._compressed:
            row = (row.clip(0, 1) * 255).round().astype(np.uint8)
        newest = self._mapping[-3:] or ((-3, -2, -1) if row.shape[-1] % 3 == 0 else (-1, -1, -1))
        return row.take(newest, axis=-1)

    def _decode_floats(self, observations: Sequence[Observation]) -> Array:
        # A packed float list ends in its raw bytes. Reading those avoids making Python floats.
        size = math.prod(self.shape)
        chunks = []
        for observation in observations:
            floats = observation.float_data
            if len(floats.data) != size:
                raise ValueError(f"has {len(floats.data)} numbers where it declared {size}")
            chunks.append(floats.SerializeToString()[-4 * size :])
        rows = np.frombuffer(bytearray().join(chunks), "<f4")
        if not np.isfinite(rows).all():
            raise ValueError("holds NaN or infinity")
        if self.sends_chw:
            return np.moveaxis(rows.reshape(len(chunks), *self.shape), 1, -1)
        return rows.reshape(len(chunks), *self._decoded_shape)

    def _decode_pngs(self, observations: Sequence[Observation]) -> Array:
        if self.one_tag_grid is None and any(map(_has_color, observations)):
            self.one_tag_grid = False
        shape = self._decoded_shape
        rows = np.empty((len(observations), *shape), np.uint8)
        for row, observation in zip(rows, observations, strict=True):
            image = self._select_channels(_unpack_pngs(observation.compressed_data))
            if image.shape != shape:
                raise ValueError(f"has an image of shape {image.shape} where it declared {shape}")
            row[:] = image
        if self.one_tag_grid is None and not self._has_warned and rows.any():
            self._has_warned = True
            warn(
                f"Taking the sensor {self.name} for a grid while it shows only red. If it is a "
                "grey camera, add --set one_tag_grids=none."
            )
        return rows

    def _select_channels(self, planes: Array) -> Array:
        """Pick the sensor's own channels. A PNG always has three, even for a grey camera."""
        sources, missing = self._sources(), len(self._mapping) - planes.shape[-1]
        if missing > 0 and not planes[..., :3].any():
            # Before 4.1.0 a stack's frames from before the episode are one blank PNG each, even
            # where a real frame takes several.
            planes = np.pad(planes, [(0, 0), (0, 0), (missing, 0)])
        if not all(sources) or max(map(max, sources), default=0) >= planes.shape[-1]:
            raise ValueError(f"has PNGs that do not hold its {len(sources)} channels")
        if all(len(source) == 1 for source in sources) or self.one_tag_grid is not False:
            return planes.take([source[0] for source in sources], axis=-1)
        return np.stack([planes[..., source].mean(axis=-1) for source in sources], axis=-1).round()

    def _sources(self) -> list[list[int]]:
        """List the PNG channels that make up each of the sensor's channels."""
        channels = self._decoded_shape[-1]
        mapping = self._mapping or ((0, 0, 0) if channels == 1 else tuple(range(channels)))
        return [[i for i, to in enumerate(mapping) if to == c] for c in range(channels)]

    def _guess_grid(self, example: Observation) -> bool | None:
        height, width, _ = self._decoded_shape  # Unity cannot send a grid that is not square
        if self.is_named_camera or height != width or _has_color(example):
            return False
        return None if self.may_be_camera else True


def _has_color(observation: Observation) -> bool:
    """Return whether the image has any color other than red."""
    planes = _unpack_pngs(observation.compressed_data)
    return bool(planes[..., 1::3].any() or planes[..., 2::3].any())


def _unpack_pngs(data: bytes) -> Array:
    """Decode one or more concatenated PNGs to uint8 [H, W, 3 x PNGs]."""
    files = [io.BytesIO(part + _PNG_END) for part in data.split(_PNG_END)[:-1] or [data]]
    try:
        return np.dstack([np.asarray(Image.open(f, formats=["PNG"]).convert("RGB")) for f in files])
    except OSError:
        raise ValueError("has a picture that is not a PNG") from None
