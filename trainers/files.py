"""Writing files that survive a kill, a power cut or a full disk, and never through a link."""

import contextlib
import errno
import hashlib
import itertools
import logging
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

from .contract import UserError

_PAUSES = (0.1, 0.4, 1.5, 3.0)  # seconds


class WriteError(UserError):
    """A file could not be written."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write `path`."""
    try:
        yield
    except OSError as error:
        held = isinstance(error, PermissionError)
        fix = "Close any program that has it open, and check the disk" if held else "Check the disk"
        raise WriteError(f"Cannot write {path}: {error.strerror or error}. {fix}.") from None


class Failures:
    """Failed writes that must not stop training, and must not pass for success either."""

    def __init__(self) -> None:
        self._names: list[str] = []

    @contextlib.contextmanager
    def deferred(self, name: str) -> Iterator[None]:
        try:
            yield
        except WriteError as error:
            if name not in self._names:
                self._names.append(name)
                logging.getLogger("troupe").warning("%s", str(error))

    def check(self) -> None:
        if self._names:
            names = " and ".join(self._names)
            raise WriteError(f"The checkpoint is saved, but {names} could not be written.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if nothing is raised. A link is not followed."""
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
def whole(path: Path) -> Iterator[BinaryIO]:
    """Write all of a file, or leave what was there."""
    with replacing(path) as file, writing(path):
        yield file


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


def print_result(line: str, file: TextIO | None = None) -> None:
    """On standard output, which may be a file on a full disk, or a terminal that has gone."""
    file = file or sys.stdout
    try:
        print(line, file=file, flush=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            with contextlib.suppress(OSError):
                file.close()  # or Python would try again as it exits
            raise WriteError(
                f"Cannot write the output: {error.strerror}. Check the disk."
            ) from None


def is_plain(path: Path) -> bool:
    """Whether it is a file, and no link to one."""
    return path.is_file() and not path.is_symlink()


def is_inside(path: Path, folder: Path) -> bool:
    """With all links followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def names_beside(path: Path, word: str) -> Iterator[Path]:
    """a-word.csv, a-word-2.csv and so on, for a.csv."""
    yield path.with_stem(f"{path.stem}-{word}")
    yield from (path.with_stem(f"{path.stem}-{word}-{count}") for count in itertools.count(2))


def keep_edits(path: Path, copy: bool = False) -> None:
    """Move a file that someone has changed aside, or `copy` one that must never be missing."""
    kept = next(it for it in names_beside(path, "edited") if not os.path.lexists(it))
    with writing(path):
        if copy and is_plain(path):
            write_whole(kept, path.read_bytes())
        else:
            path.rename(kept)
    logging.getLogger("troupe").warning(
        "%s differs from what troupe writes, so it is kept as %s.", path, kept.name
    )


def unshare(path: Path) -> None:
    """Make a file safe to change in place. Its other hard links, as in a backup, keep the old."""
    with writing(path):
        if not os.path.lexists(path):
            return
        if not stat.S_ISREG((status := path.lstat()).st_mode):
            raise WriteError(f"Cannot write {path}: it is a link, or no file. Move it away.")
        if status.st_nlink > 1:
            with whole(path) as copy, path.open("rb") as original:
                shutil.copyfileobj(original, copy)


class Journal:
    """A file that grows. What `add` has taken is with the system, so a kill cannot lose it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        unshare(path)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)

    def add(self, content: bytes) -> None:
        """All of it or, on a full disk, none."""
        with writing(self._path):
            if (written := self._file.write(content)) < len(content):
                self._file.truncate(self._file.tell() - written)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def truncate(self, size: int) -> None:
        with writing(self._path):
            self._file.truncate(size)

    def sync(self) -> None:
        """Make it safe from a power cut too."""
        with writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with writing(self._path):  # a network disk may report a failure only now
            self._file.close()
