"""Writing files that survive a kill, a power cut or a full disk."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .errors import UserError

_PAUSES = (0.1, 0.4, 1.5, 3.0)  # seconds


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Check the disk.") from None


@contextlib.contextmanager
def whole(path: Path) -> Iterator[BinaryIO]:
    """Write all of a file, or leave what was there."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _replace(source: Path, target: Path) -> None:
    for pause in (*_PAUSES, None):
        try:
            source.replace(target)
            break
        except PermissionError:  # on Windows, while another program has the target open
            if pause is None:
                raise
            time.sleep(pause)
    with contextlib.suppress(OSError):  # Windows cannot open a folder, and need not sync one
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_whole(path: Path, content: bytes) -> None:
    with whole(path) as file:
        file.write(content)


class Journal:
    """A file that grows. What `add` has taken is with the system, so a kill cannot lose it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab")

    def add(self, content: bytes) -> None:
        with writing(self._path):
            self._file.write(content)
            self._file.flush()

    def sync(self) -> None:
        """Make it safe from a power cut too."""
        with writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `add` has reported it
            self._file.close()
