"""The folder on this machine of a run that trains on a node. People may edit it meanwhile."""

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

_TRAVELLERS = ("[!.]*", "*/[!.]*", "wandb/offline-run-*/*.wandb", "wandb/offline-run-*/files/*")
_NOT_VITAL = (".csv", ".xlsx", ".mp4", ".log")  # a resume needs none of these
_EDITABLE = (".csv", ".yaml")
Files = dict[str, bytes | None]  # by path within the run; None for one that has been removed


class Mirror:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, str] = {}  # of the editable files, as the node has had them
        self._owed: Files = {}

    def pack(self) -> Files:
        """What a node needs to go on with the run."""
        names = [it for it in listing(self._folder) if not it.startswith("videos/")]
        try:
            files: Files = {name: (self._folder / name).read_bytes() for name in names}
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
        self.note(files)
        return files

    def note(self, files: Files) -> None:
        """These are the same here and on the node."""
        for name, content in files.items():
            if content is not None and name.endswith(_EDITABLE):
                self._digests[name] = hashlib.sha256(content).hexdigest()

    def update(self, files: Files) -> None:
        """What is not vital goes last, and if it cannot be written now, it is tried again."""
        kept = [name for name in files if "-edited" in name]  # before their originals are replaced
        for name in dict.fromkeys([*kept, *files]):
            if name.endswith(_NOT_VITAL) and name not in kept:
                self._owed[name] = files[name]
            else:
                self._write(name, files[name])
        for name in [*self._owed]:
            with contextlib.suppress(WriteError):
                self._write(name, self._owed[name])
                del self._owed[name]

    def finish(self) -> None:
        for name, content in self._owed.items():
            self._write(name, content)

    def _write(self, name: str, content: bytes | None) -> None:
        path = self._folder / name
        with writing(path):
            if any(it.is_symlink() for it in path.parents[: name.count("/")]):
                raise WriteError(f"Cannot write {path}: its folder is a link. Move that away.")
            if name.endswith(_EDITABLE) and os.path.lexists(path):
                if not is_regular_file(path) or digest(path) != self._digests.get(name):
                    back_up_edits(path, copy=path.suffix == ".yaml")
                else:
                    path.open("r+b").close()  # to hear of Excel's lock without a wait
        if content is not None and name.endswith(".xlsx"):
            write_beside_edits(path, content, History(self._folder / HISTORY).digests)
        else:
            lay({name: content}, self._folder)
        self.note({name: content})


def listing(folder: Path) -> dict[str, tuple[int, int]]:
    """When each file was changed, and its size. Of wandb's, only what it has not sent travels."""
    found = {}
    for path in [path for pattern in _TRAVELLERS for path in folder.glob(pattern)]:
        name = path.relative_to(folder).as_posix()
        with contextlib.suppress(FileNotFoundError):
            is_own = path.is_file() and is_inside(path, folder)
            if is_own and (path.parent.name != "wandb" or path.name == "id"):
                found[name] = (status := path.stat()).st_mtime_ns, status.st_size
    return found


def lay(files: Files, folder: Path) -> None:
    for name, content in files.items():
        if content is None:
            with writing(folder / name):
                (folder / name).unlink(missing_ok=True)
        else:
            write_atomic(folder / name, content)
