"""torch's file format, read without running code, and with its checksums verified."""

import contextlib
import io
import math
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from ..contract import UserError
from ..errors import is_out_of_memory, is_read_failure
from ..files import atomic_writer

LARGE_BYTES = 2**20
_BLOCK_BYTES = 2**22


class CorruptCheckpoint(UserError):
    """A file has failed its checksums, does not parse, or is missing."""


@dataclass(frozen=True)
class LazyTensor:
    """A tensor that is still in its file, so that it can be loaded without an extra copy."""

    path: Path
    entry: str
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def numpy(self, rows: int = 0) -> np.ndarray:
        """Load it, padded with zeros up to `rows`. Those take no memory until they are written."""
        dtype = torch.empty(0, dtype=self.dtype).numpy().dtype
        with reading(self.path):
            array = np.zeros((max(rows, self.shape[0]), *self.shape[1:]), dtype)
            buffer = array.reshape(-1).view(np.uint8).data[: self.nbytes]
            with zipfile.ZipFile(self.path) as archive, archive.open(self.entry) as entry:
                for start in range(0, len(buffer), _BLOCK_BYTES):
                    buffer[start : start + _BLOCK_BYTES] = entry.read(_BLOCK_BYTES)
        return array

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle it as an ordinary tensor."""
        return torch.from_numpy(self.numpy()).__reduce_ex__(protocol)


def write(path: Path, data: Mapping[str, Any]) -> None:
    with atomic_writer(path) as file:
        try:
            torch.save(data, file)
        except RuntimeError as error:  # torch's error on closing hides the original one
            raise error.__context__ or error from None


def read(path: Path, lazy: bool = False) -> Any:
    """With `lazy`, each large tensor is returned as a `LazyTensor`."""
    with reading(path), path.open("rb") as file:
        entries = _checked_entries(file)
        file.seek(0)
        data = torch.load(file, map_location="meta" if lazy else "cpu", weights_only=True)
        return _resolve(data, path, file, entries) if lazy else data


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """A fault of the file raises `CorruptCheckpoint`, and one of the system a plain `UserError`."""
    try:
        yield
    except UserError:
        raise
    except FileNotFoundError:
        raise CorruptCheckpoint(f"{path} is missing.") from None
    except Exception as error:  # zipfile and torch raise many types on an invalid file
        if is_out_of_memory(error):
            message = f"There is not enough free memory to load {path}. Free some, and try again."
            raise UserError(message) from None
        if isinstance(error, OSError) and is_read_failure(error):
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        raise CorruptCheckpoint(f"{path} is damaged, or is not a troupe checkpoint.") from None


def _checked_entries(file: BinaryIO) -> dict[int, zipfile.ZipInfo]:
    """The archive's entries, by the offset of their data.

    torch writes checksums but never verifies them. It does not compress, so no entry may inflate.
    """
    size, entries = file.seek(0, io.SEEK_END), {}
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > size:
            raise zipfile.BadZipFile
        for entry in archive.infolist():
            with archive.open(entry) as content:
                entries[file.tell()] = entry
                while content.read(_BLOCK_BYTES):  # its checksum is checked at the end
                    pass
    return entries


def _resolve(data: Any, path: Path, file: BinaryIO, entries: Mapping[int, zipfile.ZipInfo]) -> Any:
    """Replace each meta tensor in `data` with its contents, or with a `LazyTensor` if large."""
    if isinstance(data, dict):
        return {key: _resolve(value, path, file, entries) for key, value in data.items()}
    if isinstance(data, list):
        return [_resolve(item, path, file, entries) for item in data]
    if not isinstance(data, Tensor):
        return data
    storage: Any = data.untyped_storage()
    entry = entries[offset := storage._checkpoint_offset]  # see torch's notes on serialization
    if data.is_contiguous() and entry.file_size == data.nbytes > LARGE_BYTES:
        return LazyTensor(path, entry.filename, tuple(data.shape), data.dtype)
    file.seek(offset)
    content = torch.from_numpy(np.fromfile(file, np.uint8, entry.file_size)).untyped_storage()
    tensor = torch.empty(0, dtype=data.dtype)
    return tensor.set_(content, data.storage_offset(), data.shape, data.stride())
