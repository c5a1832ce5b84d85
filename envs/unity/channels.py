"""Side channels: engine settings and environment parameters go out, and statistics come in."""

import math
import struct
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping

from ..batch import Parameter
from ..errors import UserError, warn
from ..statistic import Statistic
from .options import UnityOptions
from .transport import compat

_Engine = compat.load("side_channel.engine_configuration_channel").EngineConfigurationChannel
_parameters = compat.load("side_channel.environment_parameters_channel")
_Serializer = compat.load("side_channel.side_channel_manager").SideChannelManager

_WINDOW_SIZE = 1280, 720
_STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_MAX_STATISTICS = 1000
COST = "troupe/cost/"  # and a behavior's name: the statistic that carries its agents' costs


def engine(options: UnityOptions) -> bytes:
    # Without a size, a build may fill the screen.
    sized = options.show or options.monitor or options.width or options.height
    channel = _Engine()
    channel.set_configuration_parameters(
        width=options.width or _WINDOW_SIZE[0] if sized else None,
        height=options.height or _WINDOW_SIZE[1] if sized else None,
        quality_level=options.quality,
        time_scale=options.time_scale,
        target_frame_rate=options.target_frame_rate,
        capture_frame_rate=options.capture_frame_rate,
    )
    return bytes(_Serializer([channel]).generate_side_channel_messages())


def parameters(values: Mapping[str, Parameter], seed: int) -> bytes:
    """Encode environment parameters. A player resamples each time the game reads one."""
    channel = _parameters.EnvironmentParametersChannel()
    for name, value in values.items():
        sampler_seed = zlib.crc32(f"{seed} {name} {value}".encode()) % 2**31
        match value:
            case ("uniform", low, high):
                channel.set_uniform_sampler_parameters(name, low, high, sampler_seed)
            case ("gaussian", mean, std):
                channel.set_gaussian_sampler_parameters(name, mean, std, sampler_seed)
            case ("multirange", *ends):
                intervals = list(zip(ends[::2], ends[1::2], strict=True))
                channel.set_multirangeuniform_sampler_parameters(name, intervals, sampler_seed)
            case _:
                channel.set_float_parameter(name, value)
    return bytes(_Serializer([channel]).generate_side_channel_messages())


class Receiver:
    """Passes on the side-channel messages of a scene's players."""

    def __init__(self) -> None:
        self.statistics = Statistics()
        self._unknown_channels: set[bytes] = set()

    def read(self, data: bytes, deliver: Callable[[bytes, bytes], bool]) -> dict[str, list[float]]:
        """Each message in `data` is a channel id, a length, and that many bytes. Returns the costs.

        `deliver` offers one to the user's channels, and returns whether any has that id.
        """
        offset, costs = 0, defaultdict[str, list[float]](list)
        try:
            while offset < len(data):
                channel, length = struct.unpack_from("<16sI", data, offset)
                (message,) = struct.unpack_from(f"{length}s", data, offset + 20)
                offset += 20 + length
                is_users = deliver(channel, message)
                if channel == _STATISTICS:
                    name, value = self.statistics.add(message)
                    if name.startswith(COST):
                        costs[name.removeprefix(COST)].append(value)
                elif not is_users and channel not in self._unknown_channels:
                    self._unknown_channels.add(channel)
                    warn(
                        f"Ignoring the game's own side channel {uuid.UUID(bytes_le=channel)}. "
                        "To read it, add --set side_channels=file.py:Class."
                    )
        except struct.error:
            raise UserError(
                "The Unity player sent a side-channel message that is cut short. "
                "Check the game's own side channels."
            ) from None
        return costs


class Statistics:
    """Aggregates a game's StatsRecorder values as they arrive, so that memory use stays flat."""

    def __init__(self) -> None:
        # Each has its own reader, whose periods differ.
        self._for_rows: dict[str, Statistic] = defaultdict(Statistic)
        self._for_summaries: dict[str, Statistic] = defaultdict(Statistic)

    def take(self) -> dict[str, float]:
        taken, self._for_rows = self._for_rows, defaultdict(Statistic)
        return {name: statistic.value for name, statistic in taken.items()}

    def take_recorded(self) -> dict[str, Statistic]:
        taken, self._for_summaries = self._for_summaries, defaultdict(Statistic)
        return dict(taken)

    def add(self, message: bytes) -> tuple[str, float]:
        """Returns its name and its value."""
        (length,) = struct.unpack_from("<I", message)
        text, value, method = struct.unpack_from(f"<{length}sfi", message, 4)
        name = text.decode(errors="replace")
        for period in (self._for_rows, self._for_summaries):
            if math.isfinite(value) and (name in period or len(period) < _MAX_STATISTICS):
                period[name].add(value, method)
        return name, value
