"""Unity's observations, decoded into arrays."""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from ..batch import Array, Sensor
from . import protocol
from .protocol import Observation

_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


@dataclass(frozen=True)
class Decoder:
    """How one sensor of a behavior is laid out on the wire."""

    name: str  # as the scene calls it
    shape: tuple[int, ...]  # as the scene declares it
    compressed: bool
    channels_first: bool
    entities: bool  # a buffer sensor, with a varying number of rows
    mapping: tuple[int, ...]  # where each channel of the PNGs goes; -1 is padding

    @classmethod
    def of(cls, example: Observation) -> Self:
        shape = tuple(example.shape)
        compressed = example.compression_type == protocol.PNG
        channels_first = tuple(example.dimension_properties) == protocol.CHANNELS_FIRST
        if compressed and not any(example.dimension_properties):
            channels_first = _unpack(example.compressed_data).shape[:2] != shape[:2]
        mapping = tuple(example.compressed_channel_mapping)
        entities = len(shape) == 2 and protocol.VARIABLE_SIZE in example.dimension_properties
        return cls(example.name, shape, compressed, channels_first, entities, mapping)

    @property
    def sensor(self) -> Sensor:
        if len(self.shape) != 3:
            return Sensor(self.shape, form="entities" if self.entities else "flat")
        shape = (*self.shape[1:], self.shape[0]) if self.channels_first else self.shape
        if self.compressed:
            return Sensor(shape, "uint8", channels_first=self.channels_first)
        return Sensor(shape, form="grid", channels_first=self.channels_first)

    @property
    def is_camera(self) -> bool:
        # The wire does not give a sensor's type, so go by the default names of the others.
        name = self.name.lower()
        is_other = re.search("grid|match3", name) and not re.search("camera|texture", name)
        return len(self.shape) == 3 and not is_other

    def decode(self, observations: Sequence[Observation]) -> Array:
        """A row for each agent, or a ValueError that says what is wrong with them."""
        return self._pictures(observations) if self.compressed else self._numbers(observations)

    def as_rgb(self, row: Array) -> Array:
        """The newest frame in a camera's decoded row, as uint8 [H, W, 3]."""
        if not self.compressed:
            row = (row.clip(0, 1) * 255).round().astype(np.uint8)
        newest = self.mapping[-3:] or ((-3, -2, -1) if row.shape[-1] % 3 == 0 else (-1, -1, -1))
        return row.take(newest, axis=-1)

    def _numbers(self, observations: Sequence[Observation]) -> Array:
        # A packed float list ends in its raw bytes. Taking those makes no Python float at all.
        size = math.prod(self.shape)
        chunks = []
        for observation in observations:
            floats = observation.float_data
            if len(floats.data) != size:
                raise ValueError(f"has {len(floats.data)} numbers where it declared {size}")
            chunks.append(floats.SerializeToString()[-4 * size :])
        rows = np.frombuffer(bytearray().join(chunks), "<f4").reshape(len(chunks), *self.shape)
        if not np.isfinite(rows).all():
            raise ValueError("holds NaN or infinity")
        return np.moveaxis(rows, 1, -1) if self.channels_first else rows

    def _pictures(self, observations: Sequence[Observation]) -> Array:
        shape = self.sensor.shape
        rows = np.empty((len(observations), *shape), np.uint8)
        for row, observation in zip(rows, observations, strict=True):
            picture = self._select(_unpack(observation.compressed_data), channels=shape[-1])
            if picture.shape != shape:
                raise ValueError(
                    f"has a picture of shape {picture.shape} where it declared {shape}"
                )
            row[:] = picture
        return rows

    def _select(self, planes: Array, channels: int) -> Array:
        """The sensor's own channels. A PNG always has three, even for a grey camera."""
        mapping = self.mapping or ((0, 0, 0) if channels == 1 else tuple(range(channels)))
        sources = [[i for i, to in enumerate(mapping) if to == c] for c in range(channels)]
        if len(mapping) > planes.shape[-1] or not all(sources):
            raise ValueError(f"has PNGs that do not hold its {channels} channels")
        if all(len(source) == 1 for source in sources):
            return planes.take([source[0] for source in sources], axis=-1)
        return np.stack([planes[..., source].mean(axis=-1) for source in sources], axis=-1).round()


def _unpack(data: bytes) -> Array:
    """One or more PNGs, laid end to end, as uint8 [H, W, 3 x PNGs]."""
    files = [io.BytesIO(part + _PNG_END) for part in data.split(_PNG_END)[:-1] or [data]]
    try:
        return np.dstack([np.asarray(Image.open(f, formats=["PNG"]).convert("RGB")) for f in files])
    except OSError:
        raise ValueError("has a picture that is not a PNG") from None
