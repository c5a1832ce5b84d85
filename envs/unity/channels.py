"""Side channels: engine settings and environment parameters go out, and statistics come in."""

import logging
import math
import struct
import uuid
import zlib
from collections.abc import Iterator, Mapping

from ..batch import Parameter
from ..errors import UserError
from .options import UnityOptions
from .transport import compat

_Engine = compat.load("side_channel.engine_configuration_channel").EngineConfigurationChannel
_parameters = compat.load("side_channel.environment_parameters_channel")
_Manager = compat.load("side_channel.side_channel_manager").SideChannelManager

_WINDOW = 1280, 720
_STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_MOST_RECENT, _SUM = 1, 2  # how a statistic adds up; the others are averaged
_MOST_STATISTICS = 1000


def engine(options: UnityOptions) -> bytes:
    sized = options.show or options.width or options.height  # or a build may fill the screen
    channel = _Engine()
    channel.set_configuration_parameters(
        width=options.width or _WINDOW[0] if sized else None,
        height=options.height or _WINDOW[1] if sized else None,
        quality_level=options.quality,
        time_scale=options.time_scale,
        target_frame_rate=options.target_frame_rate,
        capture_frame_rate=options.capture_frame_rate,
    )
    return bytes(_Manager([channel]).generate_side_channel_messages())


def parameters(values: Mapping[str, Parameter], seed: int) -> bytes:
    """A player draws from a sampler each time that the game reads the parameter."""
    channel = _parameters.EnvironmentParametersChannel()
    for name, value in values.items():
        own_seed = zlib.crc32(f"{seed} {name} {value}".encode()) % 2**31
        match value:
            case ("uniform", low, high):
                channel.set_uniform_sampler_parameters(name, low, high, own_seed)
            case ("gaussian", mean, spread):
                channel.set_gaussian_sampler_parameters(name, mean, spread, own_seed)
            case ("multirange", *ends):
                intervals = list(zip(ends[::2], ends[1::2], strict=True))
                channel.set_multirangeuniform_sampler_parameters(name, intervals, own_seed)
            case _:
                channel.set_float_parameter(name, value)
    return bytes(_Manager([channel]).generate_side_channel_messages())


class Statistics:
    """What a game gives its StatsRecorder, added up as it arrives, so that memory stays flat."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, int]] = {}  # a total, and what to divide it by
        self._strangers: set[bytes] = set()

    def read(self, data: bytes) -> None:
        try:
            for channel, message in _messages(data):
                if channel == _STATISTICS:
                    self._add(message)
                elif channel not in self._strangers:
                    self._strangers.add(channel)
                    logging.getLogger("troupe").warning(
                        f"Ignoring the game's own side channel {uuid.UUID(bytes_le=channel)}."
                    )
        except struct.error:
            raise UserError(
                "The Unity player sent a side-channel message that is cut short. "
                "Check the game's own side channels."
            ) from None

    def take(self) -> dict[str, float]:
        sums, self._sums = self._sums, {}
        return {name: total / count for name, (total, count) in sums.items()}

    def _add(self, message: bytes) -> None:
        (length,) = struct.unpack_from("<I", message)
        text, value, rule = struct.unpack_from(f"<{length}sfi", message, 4)
        name = text.decode(errors="replace")
        if math.isfinite(value) and (name in self._sums or len(self._sums) < _MOST_STATISTICS):
            total, count = (0.0, 0) if rule == _MOST_RECENT else self._sums.get(name, (0.0, 0))
            self._sums[name] = total + value, 1 if rule == _SUM else count + 1


def _messages(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each is a channel's id, a length, and that many bytes."""
    offset = 0
    while offset < len(data):
        channel, length = struct.unpack_from("<16sI", data, offset)
        yield channel, struct.unpack_from(f"{length}s", data, offset + 20)[0]
        offset += 20 + length
