"""TensorBoard event files. tensorboardX's own writer queues events, which a kill would lose."""

import contextlib
import re
import struct
import time
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from ..files import AppendOnlyFile, is_regular_file, writing

# A record is its length, a checksum of that, an event, and a checksum of that.
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_SIZE = _LENGTH.size + _CHECKSUM.size
_OWN_NAME = re.compile(r"events\.out\.tfevents\.\d+\.\d{9}")  # other writers add a host name


class TensorBoardLogger:
    def __init__(self, folder: Path, frames: int) -> None:
        """Drop the points after `frames`, which is the total over all behaviors."""
        for path in folder.glob("events.out.tfevents.*"):
            if _OWN_NAME.fullmatch(path.name) and is_regular_file(path):
                with writing(path):
                    size = _first_after(path, frames)
                if size is not None:
                    with contextlib.closing(AppendOnlyFile(path)) as journal:
                        journal.truncate(size)
        seconds, fraction = divmod(time.time_ns(), 10**9)  # TensorBoard reads in name order
        self._journal = AppendOnlyFile(folder / f"events.out.tfevents.{seconds}.{fraction:09}")
        self._record(Event(file_version="brain.Event:2"))
        # This makes a TensorBoard that is already running drop them too.
        self._record(Event(step=frames + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, scalars: Mapping[str, float], frames: int) -> None:
        event = Event(step=frames)
        for name, value in scalars.items():
            event.summary.MergeFrom(summary.scalar(name, value))
        self._record(event)

    def sync(self) -> None:
        self._journal.sync()

    def close(self) -> None:
        self._journal.close()

    def _record(self, event: Event) -> None:
        event.wall_time = time.time()
        content = event.SerializeToString()
        parts = _LENGTH.pack(len(content)), content
        self._journal.add(b"".join(part + _CHECKSUM.pack(masked_crc32c(part)) for part in parts))


def _first_after(path: Path, frames: int) -> int | None:
    """The offset of the first event after `frames`. Unreadable records are left alone."""
    start, size = 0, path.stat().st_size
    with path.open("rb") as log, contextlib.suppress(DecodeError):
        while start + _HEADER_SIZE <= size:
            (length,) = _LENGTH.unpack_from(log.read(_HEADER_SIZE))
            if not 0 < length <= size - start - _HEADER_SIZE - _CHECKSUM.size:
                break
            content, (checksum,) = log.read(length), _CHECKSUM.unpack(log.read(_CHECKSUM.size))
            if Event.FromString(content).step > frames and checksum == masked_crc32c(content):
                return start
            start += _HEADER_SIZE + length + _CHECKSUM.size
    return None
