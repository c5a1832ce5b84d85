"""Run folders: making one that is new, and finding one that exists."""

import contextlib
import itertools
import os
import re
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from filelock import FileLock, Timeout

from ..errors import UserError, unknown

_NOT_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')  # on one system or another


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    def checkpoint(self, label: str | int = "last") -> Path:
        return self.path / "checkpoints" / f"{label}.pt"

    def brain(self, behavior: str) -> Path:
        return self.path / f"{file_name(behavior)}.onnx"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out. The system lets go of the lock however this one ends."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another trainer is writing to {self.path}. Stop it, or name another run with -n."
            ) from None
        except (OSError, NotImplementedError):  # some network disks have no locks
            pass
        try:
            yield
        finally:
            lock.release()

    def video(self, frames: int) -> Path:
        return self.path / "videos" / f"{frames}.mp4"


@dataclass(frozen=True)
class Store:
    """The folder that holds runs."""

    path: Path

    def require_free(self, name: str | None) -> None:
        """Refuse now, before any waiting, a name that `create` would refuse."""
        if name is None:
            return
        if _NOT_IN_NAMES.search(name) or not name.strip(". ") or len(os.fsencode(name)) > 200:
            raise UserError(
                f"{name[:80]!r} cannot name a run folder. Use up to 200 letters, digits and "
                "dashes, and give the folder that holds it with --store-dir."
            )
        if os.path.lexists(self.path / name):
            raise UserError(
                f"The run {self.path / name} exists already. "
                "Continue it with --resume, or choose another name."
            )

    def create(self, name: str | None, algorithm: str, env: str) -> RunFolder:
        task = _NOT_IN_NAMES.sub("-", PureWindowsPath(env).name.rpartition(":")[2])[:80]
        default = f"{algorithm}-{task}-{time.strftime('%Y%m%d-%H%M%S')}"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            for count in itertools.count(1):
                self.require_free(name)
                path = self.path / (name or (default if count == 1 else f"{default}-{count}"))
                with contextlib.suppress(FileExistsError):  # only one of two racers gets it
                    path.mkdir()
                    break
        except OSError as error:
            raise UserError(
                f"Cannot make a run folder in {self.path}: {error.strerror}. "
                "Choose another with --store-dir."
            ) from None
        return RunFolder(path)

    def newest(self) -> Path:
        """The last checkpoint of the run that saved most recently."""
        saved = [RunFolder(self.path / name).checkpoint() for name in self._names()]
        if not saved:
            raise UserError(f"{self.path} holds no run to resume. Check --store-dir.")
        return max(saved, key=lambda path: path.stat().st_mtime_ns)

    def checkpoint(self, run: str | os.PathLike[str]) -> Path:
        """The file that a run's name, a run folder or a checkpoint's path stands for."""
        for path in (self.path / run, Path(run)):
            for candidate in (RunFolder(path).checkpoint(), path):
                with contextlib.suppress(OSError):
                    if candidate.is_file():
                        return candidate
        siblings = [str(path) for path in Path(run).parent.glob("*.pt")]
        if choices := siblings if Path(run).suffix == ".pt" and siblings else self._names():
            raise unknown("run or checkpoint", str(run), choices)
        raise UserError(
            f"Unknown run or checkpoint '{run}', and {self.path} holds no runs. "
            "Train one first, or check --store-dir."
        )

    def _names(self) -> list[str]:
        return [path.parents[1].name for path in self.path.glob("*/checkpoints/last.pt")]


def file_name(behavior: str) -> str:
    """A name that every system allows, and that stays inside its folder."""
    name = behavior.replace("?team=", "-team")
    safe = _NOT_IN_NAMES.sub("-", name).lstrip(".")[:60]
    return safe if safe == name and name else f"{safe}-{zlib.crc32(behavior.encode()):08x}"


def write_whole(path: Path, content: bytes) -> None:
    """Write all of a file, or leave what was there."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise UserError(f"Cannot write {path}: {error.strerror}. Check the disk.") from None
