"""Users' own side channels: subclasses of `mlagents_envs.side_channel.SideChannel`."""

import contextlib
import struct
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..runtime import user_code
from ..typos import intended
from .transport import compat

_api = compat.load("side_channel")
_BASE = "mlagents_envs.side_channel.SideChannel"


@dataclass(frozen=True)
class Player:
    """What a channel's `on_start` and `on_step` are told about their player."""

    copy: int
    seed: int
    is_evaluation: bool


@dataclass(frozen=True)
class SharedChannel:
    """An instance that serves every player. Each starts with what it had queued when given."""

    channel: Any
    opening: bytes


def resolve(given: Sequence[Any]) -> tuple[Any, ...]:
    """Turn names, classes and instances into classes and `SharedChannel`s."""
    return tuple(_resolve(_load(item) if isinstance(item, str) else item) for item in given)


def take_queued(channel: Any, start: int = 0) -> bytes:
    """Remove a channel's queued messages from `start` on, each with its id and its length."""
    messages, channel.message_queue[start:] = channel.message_queue[start:], []
    prefix = channel.channel_id.bytes_le
    return b"".join(prefix + struct.pack("<i", len(body)) + body for body in messages)


class PlayerChannels:
    """The channels of one launch of a player. What one queues during a call goes to that player."""

    def __init__(self, resolved: Sequence[Any], player: Player) -> None:
        self.by_id: dict[bytes, Any] = {}
        self._player, self._outbox = player, b""
        self._own: list[Any] = []  # the instances that serve no other player
        for source in resolved:
            if isinstance(source, SharedChannel):
                channel, opening = source.channel, source.opening
            else:
                with _explaining(source.__name__, "to start"):
                    self._own.append(channel := source())
                    opening = take_queued(_checked(channel))
            if (first := self.by_id.get(channel.channel_id.bytes_le)) is not None:
                raise UserError(
                    f"The side channels {_name(first)} and {_name(channel)} have the same id, "
                    f"{channel.channel_id}. Give each the id of its own class in the game."
                )
            self.by_id[channel.channel_id.bytes_le] = channel
            self._outbox += opening
        self._call_all("on_start")

    def deliver(self, channel_id: bytes, message: bytes) -> bool:
        """Return whether some channel has that id."""
        if (channel := self.by_id.get(channel_id)) is not None:
            self._call(channel, "on_message_received", _api.IncomingMessage(message))
        return channel is not None

    def outgoing(self) -> bytes:
        """The messages for the reply that is about to be sent."""
        if not self.by_id:
            return b""
        for channel in self._own:  # a callback may have used it since
            self._outbox += take_queued(channel)
        self._call_all("on_step")
        data, self._outbox = self._outbox, b""
        return data

    def _call_all(self, hook: str) -> None:
        for channel in self.by_id.values():
            if hasattr(channel, hook):
                self._call(channel, hook, self._player)

    def _call(self, channel: Any, method: str, argument: object) -> None:
        with _explaining(_name(channel), f"in {method}()"):
            is_own = any(channel is own for own in self._own)
            start = 0 if is_own else len(channel.message_queue)
            getattr(channel, method)(argument)
            self._outbox += take_queued(channel, start)


def _resolve(source: Any) -> Any:
    if isinstance(source, _api.SideChannel):
        return SharedChannel(source, take_queued(_checked(source)))
    if isinstance(source, SharedChannel) or _is_channel_class(source):
        return source
    raise UserError(
        f"side_channels takes subclasses of {_BASE}, their instances, or names such as "
        f"file.py:Class. {getattr(source, '__name__', repr(source)):.80} is none of these."
    )


def _is_channel_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, _api.SideChannel)


def _load(name: str) -> Any:
    file, _, attribute = name.strip().rpartition(":")
    if not (file.endswith(".py") and attribute.isidentifier()):
        raise UserError(f"Name each of side_channels as file.py:Class, not as {name[:80]!r}.")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise UserError(f"There is no file {path}. If it has moved, name it in side_channels.")
    with _explaining(name, "on import"):
        defined = vars(user_code.load_file(path))
    if attribute not in defined:
        meant = intended(attribute, [key for key in defined if _is_channel_class(defined[key])])
        fix = f"Did you mean {meant}?" if meant else f"Name a subclass of {_BASE}."
        raise UserError(f"{path} has no side channel {attribute}. {fix}")
    return defined[attribute]


def _checked(channel: Any) -> Any:
    channel_id = getattr(channel, "channel_id", None)
    if not (isinstance(channel_id, uuid.UUID) and hasattr(channel, "message_queue")):
        raise UserError(
            f"The side channel {_name(channel)} has no UUID. In its __init__, call "
            'super().__init__(uuid.UUID("...")) with the id that the game gives that channel.'
        )
    return channel


def _name(channel: object) -> str:
    return type(channel).__name__


@contextlib.contextmanager
def _explaining(name: str, activity: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        from ..gymnasium.failures import explain

        raise explain(f"The side channel {name}", activity, error) from error
