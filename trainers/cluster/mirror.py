"""The local copy of the folder of a run that trains on a Ray node. Users may edit it meanwhile."""

import contextlib
import hashlib
import os
from pathlib import Path

from ..contract import UserError
from ..files import (
    WriteError,
    back_up_edits,
    digest,
    is_inside,
    is_regular_file,
    write_atomic,
    writing,
)
from ..reports.history import History
from ..reports.metrics_log import HISTORY
from ..reports.workbook import write_beside_edits

_COPIED = ("[!.]*", "*/[!.]*", "wandb/offline-run-*/*.wandb", "wandb/offline-run-*/files/*")
_OPTIONAL = (".csv", ".xlsx", ".mp4", ".log")  # a resume needs none of these
_EDITABLE = (".csv", ".yaml")
Files = dict[str, bytes | None]  # by path within the run; None for one that has been removed


class Mirror:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, str] = {}  # of the editable files, as the node last had them
        self._pending: Files = {}

    def pack(self) -> Files:
        """Read the files that a node needs to resume the run."""
        names = [name for name in listing(self._folder) if not name.startswith("videos/")]
        try:
            files: Files = {name: (self._folder / name).read_bytes() for name in names}
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
        self.mark_synced(files)
        return files

    def mark_synced(self, files: Files) -> None:
        """Record that these files are the same here and on the node."""
        for name, content in files.items():
            if content is not None and name.endswith(_EDITABLE):
                self._digests[name] = hashlib.sha256(content).hexdigest()

    def update(self, files: Files) -> None:
        """Optional files are written last, and one that fails is retried at the next update."""
        backups = [name for name in files if "-edited" in name]  # written before their originals
        for name in dict.fromkeys([*backups, *files]):
            if name.endswith(_OPTIONAL) and name not in backups:
                self._pending[name] = files[name]
            else:
                self._write(name, files[name])
        for name in [*self._pending]:
            with contextlib.suppress(WriteError):
                self._write(name, self._pending[name])
                del self._pending[name]

    def finish(self) -> None:
        for name, content in self._pending.items():
            self._write(name, content)

    def _write(self, name: str, content: bytes | None) -> None:
        path = self._folder / name
        with writing(path):
            if any(parent.is_symlink() for parent in path.parents[: name.count("/")]):
                raise WriteError(f"Cannot write {path}: its folder is a link. Move that away.")
            if name.endswith(_EDITABLE) and os.path.lexists(path):
                if not is_regular_file(path) or digest(path) != self._digests.get(name):
                    back_up_edits(path, copy=path.suffix == ".yaml")
                else:
                    path.open("r+b").close()  # to detect Excel's lock without waiting
        if content is not None and name.endswith(".xlsx"):
            write_beside_edits(path, content, History(self._folder / HISTORY).digests)
        else:
            write_files({name: content}, self._folder)
        self.mark_synced({name: content})


def listing(folder: Path) -> dict[str, tuple[int, int]]:
    """Each file's modification time and size. Of wandb's files, only unsent ones are listed."""
    found = {}
    for path in [path for pattern in _COPIED for path in folder.glob(pattern)]:
        name = path.relative_to(folder).as_posix()
        with contextlib.suppress(FileNotFoundError):
            is_own = path.is_file() and is_inside(path, folder)
            if is_own and (path.parent.name != "wandb" or path.name == "id"):
                found[name] = (status := path.stat()).st_mtime_ns, status.st_size
    return found


def write_files(files: Files, folder: Path) -> None:
    for name, content in files.items():
        if content is None:
            with writing(folder / name):
                (folder / name).unlink(missing_ok=True)
        else:
            write_atomic(folder / name, content)
