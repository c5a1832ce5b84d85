"""File writes that survive a kill, a power cut or a full disk, and that never follow a link."""

import contextlib
import errno
import hashlib
import itertools
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

from .contract import UserError, warn

_RETRY_DELAYS = (0.1, 0.4, 1.5, 3.0)  # seconds between attempts to replace a locked file


class WriteError(UserError):
    """A file could not be written."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `WriteError` that names `path`."""
    try:
        yield
    except OSError as error:
        fix = "Check the disk"
        if isinstance(error, PermissionError):
            fix = "Close any program that has it open, and check the disk"
        raise WriteError(f"Cannot write {path}: {error.strerror or error}. {fix}.") from None


class DeferredErrors:
    """Write errors that are logged while training continues, and that fail the run at its end."""

    def __init__(self) -> None:
        self._names: list[str] = []

    @contextlib.contextmanager
    def deferred(self, name: str) -> Iterator[None]:
        try:
            yield
        except WriteError as error:
            if name not in self._names:
                self._names.append(name)
                warn("%s", str(error))

    def check(self) -> None:
        if self._names:
            names = " and ".join(self._names)
            raise WriteError(f"The checkpoint is saved, but {names} could not be written.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A temporary file that replaces `path` if nothing is raised. A link is not followed."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        file = partial.open("xb")
    try:
        yield file
        with writing(path):
            file.flush()
            os.fsync(file.fileno())
            file.close()
            _replace(partial, path)
    finally:
        for step in (file.close, partial.unlink):
            with contextlib.suppress(OSError):
                step()


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically. Any `OSError` in the block is reported as a failure to write it."""
    with replacing(path) as file, writing(path):
        yield file


def _replace(source: Path, target: Path) -> None:
    for delay in (*_RETRY_DELAYS, None):
        try:
            source.replace(target)
            break
        except PermissionError:  # on Windows, while another program has the target open
            if delay is None:
                raise
            time.sleep(delay)
    with contextlib.suppress(OSError):  # Windows cannot open a folder, and need not sync one
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_atomic(path: Path, content: bytes) -> None:
    with atomic_writer(path) as file:
        file.write(content)


def print_result(line: str, file: TextIO | None = None) -> None:
    """Print to standard output. A full disk is an error, and a closed terminal is not."""
    file = file or sys.stdout
    try:
        print(line, file=file, flush=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            with contextlib.suppress(OSError):
                file.close()  # or Python would try again as it exits
            message = f"Cannot write the output: {error.strerror}. Check the disk."
            raise WriteError(message) from None


def is_regular_file(path: Path) -> bool:
    """Whether the path is a regular file, and not a symbolic link to one."""
    return path.is_file() and not path.is_symlink()


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` is in `folder`, once all links are resolved."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def names_beside(path: Path, word: str) -> Iterator[Path]:
    """For a.csv, yield a-word.csv, a-word-2.csv and so on."""
    yield path.with_stem(f"{path.stem}-{word}")
    yield from (path.with_stem(f"{path.stem}-{word}-{count}") for count in itertools.count(2))


def back_up_edits(path: Path, copy: bool = False) -> None:
    """Move an edited file aside, or `copy` one that must never be missing."""
    kept = next(name for name in names_beside(path, "edited") if not os.path.lexists(name))
    with writing(path):
        if copy and is_regular_file(path):
            write_atomic(kept, path.read_bytes())
        else:
            path.rename(kept)
    warn("%s differs from what troupe writes, so it is kept as %s.", path, kept.name)


def unshare(path: Path) -> None:
    """Break a file's hard links, so that changing it in place does not change a backup."""
    with writing(path):
        if not os.path.lexists(path):
            return
        if not stat.S_ISREG((status := path.lstat()).st_mode):
            raise WriteError(f"Cannot write {path}: it is a link, or not a file. Move it away.")
        if status.st_nlink > 1:
            with atomic_writer(path) as copy, path.open("rb") as original:
                shutil.copyfileobj(original, copy)


class AppendOnlyFile:
    """An unbuffered append-only file, so that a kill loses nothing that was added."""

    def __init__(self, path: Path) -> None:
        self._path = path
        unshare(path)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)

    def add(self, content: bytes) -> None:
        """Append all of `content` or, if the disk is full, none of it."""
        with writing(self._path):
            if (written := self._file.write(content)) < len(content):
                self._file.truncate(self._file.tell() - written)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def truncate(self, size: int) -> None:
        with writing(self._path):
            self._file.truncate(size)

    def sync(self) -> None:
        """Flush to the disk, so that the file also survives a power cut."""
        with writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with writing(self._path):  # a network disk may report a failure only now
            self._file.close()
