"""TensorBoard event files. tensorboardX's own writer queues events, which a kill would lose."""

import contextlib
import re
import struct
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from ..files import AppendOnlyFile, is_regular_file, writing
from .mp4 import Video

# A record is its length, a checksum of that, an event, and a checksum of that.
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_SIZE = _LENGTH.size + _CHECKSUM.size
_BINS = 30
_OWN_NAME = re.compile(r"events\.out\.tfevents\.\d+\.\d{9}")  # other writers add a host name


class TensorBoardLogger:
    def __init__(self, folder: Path, frames: int) -> None:
        """Drop the points after `frames`."""
        for path in folder.glob("events.out.tfevents.*"):
            if _OWN_NAME.fullmatch(path.name) and is_regular_file(path):
                _rewind(path, frames)
        seconds, fraction = divmod(time.time_ns(), 10**9)  # TensorBoard reads in name order
        self._journal = AppendOnlyFile(folder / f"events.out.tfevents.{seconds}.{fraction:09}")
        self._add(Event(file_version="brain.Event:2"))
        # This makes a TensorBoard that is already running drop them too.
        self._add(Event(step=frames + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, scalars: Mapping[str, float], frames: int) -> None:
        event = Event(step=frames)
        for name, value in scalars.items():
            event.summary.MergeFrom(summary.scalar(name, value))
        self._add(event)

    def add_verbatim(
        self, scalars: Mapping[str, float], histograms: Mapping[str, Sequence[float]], frames: int
    ) -> None:
        """Unlike `add`, this leaves the spaces in a tag."""
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        for tag, samples in histograms.items():
            low, high = min(samples), max(samples)
            # numpy refuses to divide a range that is narrower than its rounding.
            edges = np.linspace(low, high, _BINS + 1) if high > low else np.array([low, high])
            histogram = summary.make_histogram(np.array(samples), edges)
            values.append(Summary.Value(tag=tag, histo=histogram))
        self._add(Event(step=frames, summary=Summary(value=values)))

    def add_text(self, tag: str, text: str, frames: int) -> None:
        """It is shown as it is, and not as Markdown."""
        self._add(Event(step=frames, summary=summary.text(tag, textwrap.indent(text, "\t"))))

    def add_video(self, video: Video) -> None:
        """As an animated image. Later scalars may precede it, which file version 2 allows."""
        width, height = struct.unpack_from("<HH", video.gif, 6)
        image = Summary.Image(
            height=height, width=width, colorspace=3, encoded_image_string=video.gif
        )
        value = Summary.Value(tag="video", image=image)
        self._add(Event(step=video.step, summary=Summary(value=[value])))

    def sync(self) -> None:
        self._journal.sync()

    def close(self) -> None:
        self._journal.close()

    def _add(self, event: Event) -> None:
        event.wall_time = time.time()
        self._journal.add(_record(event))


def _record(event: Event) -> bytes:
    content = event.SerializeToString()
    parts = _LENGTH.pack(len(content)), content
    return b"".join(part + _CHECKSUM.pack(masked_crc32c(part)) for part in parts)


def _rewind(path: Path, frames: int) -> None:
    """Cut the file at its first event after `frames`, but keep earlier videos that came late."""
    with writing(path):
        events = _events_after(path, frames)
        first = next(events, None)
        videos = [event for _, event in events if event.step <= frames and _is_video(event)]
    if first:
        with contextlib.closing(AppendOnlyFile(path)) as journal:
            journal.truncate(first[0])
            journal.add(b"".join(map(_record, videos)))


def _is_video(event: Event) -> bool:
    return any(value.HasField("image") for value in event.summary.value)


def _events_after(path: Path, frames: int) -> Iterator[tuple[int, Event]]:
    """The events from the first one after `frames`, with offsets. Damaged ones are left out."""
    start, size, has_passed = 0, path.stat().st_size, False
    with path.open("rb") as log, contextlib.suppress(DecodeError):
        while start + _HEADER_SIZE <= size:
            (length,) = _LENGTH.unpack_from(log.read(_HEADER_SIZE))
            if not 0 < length <= size - start - _HEADER_SIZE - _CHECKSUM.size:
                break
            content, (checksum,) = log.read(length), _CHECKSUM.unpack(log.read(_CHECKSUM.size))
            event = Event.FromString(content)
            if (has_passed or event.step > frames) and checksum == masked_crc32c(content):
                has_passed = True
                yield start, event
            start += _HEADER_SIZE + length + _CHECKSUM.size
