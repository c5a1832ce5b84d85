"""TensorBoard's log. tensorboardX's own writer queues events, which a kill would lose."""

import os
import struct
import time
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from ..files import Journal, writing

# A record is its length, a checksum of that, an event, and a checksum of that.
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")


class Board:
    def __init__(self, folder: Path, frames: int) -> None:
        """Points after `frames` are dropped. They count over all behaviors, which share an axis."""
        for path in folder.glob("events.out.tfevents.*"):
            with writing(path):
                os.truncate(path, _size_until(path.read_bytes(), frames))
        seconds, fraction = divmod(time.time_ns(), 10**9)  # TensorBoard reads in order of name
        self._journal = Journal(folder / f"events.out.tfevents.{seconds}.{fraction:09}")
        self._record(Event(file_version="brain.Event:2"))
        # This makes a TensorBoard that is already running drop them too.
        self._record(Event(step=frames + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, points: Mapping[str, float], frames: int) -> None:
        event = Event(step=frames)
        for name, value in points.items():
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
        self._journal.add(b"".join(it + _CHECKSUM.pack(masked_crc32c(it)) for it in parts))


def _size_until(log: bytes, frames: int) -> int:
    """How many bytes hold whole records, up to the first that comes after `frames`."""
    size = 0
    while (start := size + _LENGTH.size + _CHECKSUM.size) <= len(log):
        end = start + _LENGTH.unpack_from(log, size)[0]
        try:
            cut_short = end == start or end + _CHECKSUM.size > len(log)
            if cut_short or Event.FromString(log[start:end]).step > frames:
                break
        except DecodeError:
            break
        size = end + _CHECKSUM.size
    return size
