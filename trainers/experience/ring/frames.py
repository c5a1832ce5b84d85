"""A replay column of stacked images, in which each frame is stored once."""

import heapq
import math
from typing import Any

import numpy as np

from ...contract import Sensor
from ...state_keys import state_keys
from ..tape import NOWHERE, grown

_BLOCK_BYTES = 2**24
_MIN_PLANE = 256  # pixels; a smaller plane saves too little to repay its lookup
_COLORS = 3


def stack_depth(sensor: Sensor) -> int:
    """How many frames an observation holds. Of a stack that the environment made, it is a guess."""
    if not sensor.is_picture or math.prod(sensor.image_shape[:2]) < _MIN_PLANE:
        return 1
    if len(sensor.shape) > 3:
        return math.prod(sensor.shape[:-3])
    if sensor.frames > 1:
        return sensor.frames
    channels = sensor.image_shape[2]
    return channels if channels % _COLORS else channels // _COLORS


class FrameStore:
    """A row is a list of indices of planes: channels, or whole frames if they have their own axis.

    A plane is shared only with an equal one of its own row or of the agent's previous row. So
    nothing is lost, however the environment orders or pads its stacks, and if they are not stacks.
    """

    STATE = state_keys("indices", "blocks")

    def __init__(self, sensor: Sensor, capacity: int) -> None:
        self._shape, self._dtype, self._capacity = sensor.shape, np.dtype(sensor.dtype), capacity
        self._is_interleaved = len(sensor.shape) == 3 and sensor.axes != "CHW"
        colors = 1 if sensor.axes == "CHW" or self._is_interleaved else sensor.shape[-1]
        self._plane_size = math.prod(sensor.image_shape[:2]) * colors
        self._plane_bytes = self._plane_size * self._dtype.itemsize
        self._planes = math.prod(sensor.shape) // self._plane_size  # in a row
        self._row_shape = self._planes, self._plane_size
        self._expected_planes = self._planes / stack_depth(sensor)  # that a row adds
        self._block_size = max(_BLOCK_BYTES // self._plane_bytes, 1)
        self.indices = np.empty((0, self._planes), np.int32)  # by row
        self.blocks: list[np.ndarray] = []  # of [planes, plane size], so growing copies nothing
        self._size = 0  # rows
        self._uses: list[int] | None = None  # by plane; counted on the first write
        self._unused: list[int] = []  # a heap, so that a resumed run reuses the same planes

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the spare capacity."""
        if self._uses is None:
            return vars(self)
        starts = range(0, len(self._uses), self._block_size)
        pairs = zip(starts, self.blocks, strict=True)
        blocks = [block[: len(self._uses) - start] for start, block in pairs]
        return {**vars(self), "indices": self.indices[: self._size], "blocks": blocks}

    def saved_bytes(self, measured: bool) -> int:
        """How much less a row takes than its whole stack: as expected, or less if so `measured`."""
        planes = self._expected_planes
        if measured and self._uses:
            planes = max(planes, len(self._uses) / self._size)
        overhead = self._planes * self.indices.itemsize + 8 * planes
        return int((self._planes - planes) * self._plane_bytes - overhead)

    def write(self, rows: np.ndarray, stacks: np.ndarray, previous: np.ndarray) -> None:
        """Store `stacks` in `rows`. `previous` has each agent's last row, or NOWHERE."""
        uses = self._allocate() if self._uses is None else self._uses
        for index in self.indices[rows[rows < self._size]].ravel().tolist():
            uses[index] -= 1
            if not uses[index]:
                heapq.heappush(self._unused, index)
        self._size = max(self._size, int(rows.max(initial=-1)) + 1)
        stacks = np.moveaxis(stacks, 3, 1) if self._is_interleaved else stacks
        stacks = np.ascontiguousarray(stacks, self._dtype).reshape(-1, *self._row_shape)
        for row, planes, before in zip(rows.tolist(), stacks, previous.tolist(), strict=True):
            shared = [] if before == NOWHERE else self.indices[before].tolist()
            known = {self._plane(index).tobytes(): index for index in shared}
            for position, plane in enumerate(planes):
                if (index := known.get(content := plane.tobytes())) is None:
                    index = known[content] = self._free_index(uses)
                    self._plane(index)[:] = plane
                self.indices[row, position] = index
                uses[index] += 1

    def take(self, rows: np.ndarray, axis: int = 0) -> np.ndarray:
        """The whole stacks, [rows, *shape], as an array's `take` gives them along axis 0."""
        planes = np.empty((len(rows), *self._row_shape), self._dtype)
        targets = planes.reshape(-1, self._plane_size)
        for target, index in zip(targets, self.indices[rows].ravel().tolist(), strict=True):
            target[:] = self._plane(index)
        if self._is_interleaved:
            planes = np.stack([*planes.swapaxes(0, 1)], axis=-1)  # faster than one transposed copy
        return planes.reshape(len(rows), *self._shape)

    def _plane(self, index: int) -> np.ndarray:
        block, offset = divmod(index, self._block_size)
        plane: np.ndarray = self.blocks[block][offset]
        return plane

    def _free_index(self, uses: list[int]) -> int:
        if self._unused:
            return heapq.heappop(self._unused)
        if len(uses) == len(self.blocks) * self._block_size:
            self.blocks.append(np.zeros((self._block_size, self._plane_size), self._dtype))
        uses.append(0)
        return len(uses) - 1

    def _allocate(self) -> list[int]:
        """Count each plane's uses and make room, on the first write and after a resume."""
        counts = np.bincount(self.indices.ravel(), minlength=sum(map(len, self.blocks)))
        self._size, self._unused = len(self.indices), np.flatnonzero(counts == 0).tolist()
        self.indices = grown(self.indices, self._capacity)
        self.blocks = [grown(block, self._block_size) for block in self.blocks]
        uses: list[int] = counts.tolist()
        self._uses = uses
        return uses
