"""Run folders: making one that is new, and finding one that exists."""

import contextlib
import itertools
import logging
import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from filelock import FileLock, Timeout

from ..config import yaml_file
from ..config.run_settings import Run
from ..contract import UserError
from ..errors import unknown
from ..files import is_inside, is_plain, keep_edits, write_whole, writing
from ..reports import logbook
from . import pretrained

_NOT_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')  # on one system or another
_GROUP_MARK = ".seeds"
_DRAFT = re.compile(r"\.new-[0-9a-f]{32}")
# What a trainer writes into, or reads and writes back. Any other link is replaced or passed over.
_NO_WAY_OUT = (
    *("checkpoints", "logs", "videos", "wandb", "seed-[0-9]*", "wandb/*"),
    *("checkpoints/*.pt", "checkpoints/*.experience", "start.pt", "*player-*.log"),
    *(".lock", "config.yaml", "about.yaml", logbook.HISTORY, logbook.TABLE),
)
_HALF_WRITTEN = re.compile(r"\.(\d+|id|.+\.(pt|experience|yaml|dat|csv|xlsx|onnx|mp4))\.partial")
_AT_THE_START = re.compile(
    r"\.lock|\.seeds|(config|about)\.yaml|start\.pt|history\.dat|progress\.(csv|xlsx)|wandb(/.+)?"
    r"|checkpoints(/(last|best|\d+)\.pt|/\d+\.experience)?|logs(/events\.out\.tfevents[.\d]+)?"
    r"|[^/]+\.onnx"
)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def table(self) -> Path:
        return self.path / logbook.TABLE

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def player_logs(self) -> list[Path]:
        return [*self.path.glob("*player-*.log")]

    def write_config(self, text: str) -> None:
        """Settings that a user has changed are in `text` already, but not their comments."""
        with writing(self.config):
            before = self.config.read_bytes() if self.config.exists() else b""
        if before == (content := text.encode()):
            return
        yaml_file.parse(content, "The run's config.yaml")  # as a resume will have to
        if (version := _format_of(before)) and version != _format_of(content):
            # Its comments may be the user's, or only those of an earlier release.
            write_whole(self.config.with_stem(f"config-{version}"), before)
        elif _comments(before) - _comments(content):
            keep_edits(self.config, copy=True)
        write_whole(self.config, content)

    def checkpoint(self, label: str | int = "last") -> Path:
        return self.path / "checkpoints" / f"{label}.pt"

    def numbered(self) -> list[Path]:
        """The checkpoints that are named for their frames, oldest first."""
        paths = self.checkpoint().parent.glob("*.pt")
        return sorted((it for it in paths if it.stem.isdecimal()), key=lambda it: int(it.stem))

    def is_group(self) -> bool:
        """Whether it holds a run for each of several seeds, and the config that they share."""
        return (self.path / _GROUP_MARK).exists()

    def mark_as_group(self) -> None:
        write_whole(self.path / _GROUP_MARK, b"")

    def seed(self, number: int) -> "RunFolder":
        return RunFolder(self.path / f"seed-{number}")

    def seeds(self) -> list["RunFolder"]:
        """Those of a group that have begun."""
        numbers = [it.name.removeprefix("seed-") for it in self.path.glob("seed-*")]
        return [*map(self.seed, sorted(int(it) for it in numbers if it.isdecimal()))]

    def brain(self, behavior: str) -> Path:
        return self.path / f"{file_name(behavior)}.onnx"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out. The system lets go of the lock however this one ends."""
        self._refuse_links()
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

    def sweep(self) -> None:
        """Remove the half-written files of a trainer that was killed."""
        for folder in ("", "checkpoints", "videos", "wandb"):
            for path in (self.path / folder).glob(".*.partial"):
                if _HALF_WRITTEN.fullmatch(path.name):
                    with contextlib.suppress(OSError):
                        path.unlink()

    def discard(self) -> None:
        """Free the name of a new run that never learned, unless it holds more than its start."""
        names = (it.relative_to(self.path).as_posix() for it in self.path.rglob("*"))
        if all(map(_AT_THE_START.fullmatch, names)):
            shutil.rmtree(self.path, ignore_errors=True)

    def video(self, frames: int) -> Path:
        return self.path / "videos" / f"{frames}.mp4"

    def _refuse_links(self) -> None:
        for pattern in _NO_WAY_OUT:
            folder, _, name = pattern.rpartition("/")
            for path in (self.path / folder).glob("*"):  # a plain name would miss a broken link
                if path.match(name) and not is_inside(path, self.path):
                    raise UserError(
                        f"{path} is a link out of the run, and troupe writes through none. Put "
                        "what it stands for in its place. The whole run's folder may be a link."
                    )
        lock = self.path / ".lock"  # which some versions of filelock empty
        if is_plain(lock) and (status := lock.stat()).st_size and status.st_nlink > 1:
            raise UserError(f"{lock} is a hard link to another file. Remove it.")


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
        if (self.path / name).resolve() == pretrained.FOLDER.resolve():
            raise UserError(f"{self.path / name} holds the pretrained brains. Choose another name.")
        if os.path.lexists(self.path / name):
            raise UserError(
                f"The run {self.path / name} exists already. "
                "Continue it with --resume, or choose another name."
            )

    def create(
        self, name: str | None, fill: Callable[[RunFolder], None], run: Run | None = None
    ) -> RunFolder:
        """The folder appears with what `fill` puts in it, so that no kill can leave it empty.

        Without a `name`, it is named after the `run`.
        """
        default = _default_name(run) if run else "run"
        draft = self.path / f".new-{uuid.uuid4().hex}" / "run"
        try:
            self._sweep()
            draft.mkdir(parents=True)
            fill(RunFolder(draft))
            for count in itertools.count(1):
                self.require_free(name)
                path = self.path / (name or (default if count == 1 else f"{default}-{count}"))
                if not os.path.lexists(path) and _renamed(draft, path):
                    break
        except OSError as error:
            raise UserError(
                f"Cannot make a run folder in {self.path}: {error.strerror}. "
                "Choose another with --store-dir."
            ) from None
        finally:
            shutil.rmtree(draft.parent, ignore_errors=True)
        return RunFolder(path)

    def holds(self, path: Path) -> bool:
        """Whether the path is the user's own or troupe's, and so may name code to run."""
        return path.resolve().is_relative_to(self.path.resolve()) or pretrained.holds(path)

    def newest(self) -> RunFolder:
        """The run that saved most recently."""

        def saved(folder: RunFolder) -> int:
            files = [folder.config, *(it.checkpoint() for it in (folder, *folder.seeds()))]
            return max(it.stat().st_mtime_ns for it in files if it.exists())

        if not (runs := [RunFolder(self.path / name) for name in self._names()]):
            raise UserError(f"{self.path} holds no run to resume. Check --store-dir.")
        return max(runs, key=saved)

    def find(self, run: str | os.PathLike[str], or_pretrained: bool = False) -> RunFolder | Path:
        """The folder or the file that a run's name or a path stands for."""
        for path in (self.path / run, Path(run)):
            with contextlib.suppress(OSError):
                if path.is_file():
                    return path
                if _is_run(folder := RunFolder(path)):
                    return folder
        shipped, hint = pretrained.find(str(run)), ""
        if or_pretrained and shipped:
            if _is_run(own := RunFolder(self.path / shipped.stem)):  # in another letter case
                return own
            for path in (own.checkpoint(), RunFolder(Path(run)).checkpoint()):
                if path.parent.is_dir():
                    raise UserError(
                        f"{path} is missing. Give --load a file beside it, or for the pretrained "
                        f"brain, {shipped}."
                    )
            logging.getLogger("troupe").warning("Loading the pretrained %s.", shipped.stem)
            return shipped
        if or_pretrained:
            hint = f"The pretrained ones are {', '.join(pretrained.names())}."
        elif shipped:
            hint = f"For the pretrained one, give --load {shipped.stem}."
        siblings = [str(path) for path in Path(run).parent.glob("*.pt")]
        if choices := siblings if Path(run).suffix == ".pt" and siblings else self._names():
            raise unknown("run or checkpoint", str(run), choices, hint)
        raise UserError(
            f"Unknown run or checkpoint '{run}', and {self.path} holds no runs. "
            f"Train one first, or check --store-dir. {hint}".rstrip()
        )

    def checkpoint(self, run: str | os.PathLike[str], or_pretrained: bool = False) -> Path:
        found = self.find(run, or_pretrained)
        if isinstance(found, Path):
            return found
        if found.is_group():
            example = next((it.path.name for it in found.seeds()), "seed-0")
            raise UserError(f"{found.path} has several seeds. Name one, as in {run}/{example}.")
        return found.checkpoint()

    def _sweep(self) -> None:
        """Remove the drafts of trainers that were killed as they began."""
        for draft in self.path.glob(".new-*"):
            with contextlib.suppress(OSError):
                is_draft = _DRAFT.fullmatch(draft.name) and not _is_run(RunFolder(draft))
                if is_draft and time.time() - draft.stat().st_mtime > 3600:
                    shutil.rmtree(draft)

    def _names(self) -> list[str]:
        return [path.name for path in self.path.glob("*") if _is_run(RunFolder(path))]


def _comments(config: bytes) -> set[bytes]:
    found = re.findall(rb'"(?:[^"\\\n]|\\.)*"|(#.*)', config)  # not within quotes
    return {comment.strip() for comment in found if comment}


def _format_of(config: bytes) -> int | None:
    found = re.search(rb"\bversion: *(\d{1,3})\b", config)
    return int(found[1]) if found else None


def _default_name(run: Run) -> str:
    task = _NOT_IN_NAMES.sub("-", PureWindowsPath(run.env).name.rpartition(":")[2])[:80]
    return f"{run.algorithm.rpartition(':')[2]}-{task}-{time.strftime('%Y%m%d-%H%M%S')}"


def _is_run(folder: RunFolder) -> bool:
    try:
        return folder.checkpoint().is_file() or bool(folder.numbered()) or folder.is_group()
    except PermissionError:  # another user's
        return False


def _renamed(draft: Path, path: Path) -> bool:
    """Of two trainers that race for one name, only one gets it."""
    try:
        draft.rename(path)
    except OSError:
        if not os.path.lexists(path):
            raise
        return False
    return True


def file_name(behavior: str) -> str:
    """A name that every system allows, and that stays inside its folder."""
    name = behavior.replace("?team=", "-team")
    safe = _NOT_IN_NAMES.sub("-", name).lstrip(".")[:60]
    return safe if safe == name and name else f"{safe}-{zlib.crc32(behavior.encode()):08x}"
