"""A run's folder: the paths of its files, its lock, and its cleanup."""

import contextlib
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..config import yaml_file
from ..contract import UserError
from ..files import WriteError, back_up_edits, is_inside, is_regular_file, write_atomic, writing
from ..reports import metrics_log

ILLEGAL_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')  # on one system or another
_GROUP_MARKER = ".seeds"
# A trainer writes into these, or reads and rewrites them. Any other link is replaced or ignored.
_MUST_STAY_INSIDE = (
    *("checkpoints", "logs", "videos", "wandb", "seed-[0-9]*", "wandb/*"),
    *("checkpoints/*.pt", "checkpoints/*.experience", "start.pt", "*player-*.log"),
    *(".lock", "config.yaml", "about.yaml", metrics_log.HISTORY, metrics_log.CSV),
)
# No behavior's folder may take one of these names, in any letter case.
_TAKEN = re.compile(
    r"checkpoints|logs|videos|wandb|seed-\d+|.*\.(yaml|pt|dat|csv|xlsx|onnx|log|png)"
    r"|.*[. ]|(con|prn|aux|nul|com\d|lpt\d)"  # Windows cannot open a file in these
)
_PARTIAL_FILES = re.compile(r"\.(\d+|id|.+\.(pt|experience|yaml|dat|csv|xlsx|onnx|mp4))\.partial")
_INITIAL_FILES = re.compile(
    r"\.lock|\.seeds|(config|about)\.yaml|start\.pt|history\.dat|progress\.(csv|xlsx)|wandb(/.+)?"
    r"|checkpoints(/(last|best|\d+)\.pt|/\d+\.experience)?|logs(/events\.out\.tfevents[.\d]+)?"
    r"|[^/]+\.onnx|(?P<behavior>[^/]+)/(?P=behavior)-\d+\.onnx"
)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def table(self) -> Path:
        return self.path / metrics_log.CSV

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def player_logs(self) -> list[Path]:
        return [*self.path.glob("*player-*.log")]

    def write_config(self, text: str) -> None:
        """`text` has the settings that a user edited, but not their comments, so back those up."""
        with writing(self.config):
            before = self.config.read_bytes() if self.config.exists() else b""
        if before == (content := text.encode()):
            return
        yaml_file.parse(content, "The run's config.yaml")  # check that a resume can read it
        if (version := _format_of(before)) and version != _format_of(content):
            # Its comments may be the user's, or only those of an earlier release.
            write_atomic(self.config.with_stem(f"config-{version}"), before)
        elif _comments(before) - _comments(content):
            back_up_edits(self.config, copy=True)
        write_atomic(self.config, content)

    def checkpoint(self, label: str | int = "last") -> Path:
        return self.path / "checkpoints" / f"{label}.pt"

    def numbered(self) -> list[Path]:
        """The checkpoints that are named for their frames, oldest first."""
        paths = [path for path in self.checkpoint().parent.glob("*.pt") if path.stem.isdecimal()]
        return sorted(paths, key=lambda path: int(path.stem))

    def is_group(self) -> bool:
        """Whether it holds a run for each of several seeds, and the config that they share."""
        return (self.path / _GROUP_MARKER).exists()

    def mark_as_group(self) -> None:
        write_atomic(self.path / _GROUP_MARKER, b"")

    def seed(self, number: int) -> "RunFolder":
        return RunFolder(self.path / f"seed-{number}")

    def seeds(self) -> list["RunFolder"]:
        """The folders of a group's seeds that have started."""
        numbers = [path.name.removeprefix("seed-") for path in self.path.glob("seed-*")]
        return [*map(self.seed, sorted(int(number) for number in numbers if number.isdecimal()))]

    def exported_model(self, behavior: str) -> Path:
        return self.path / f"{file_name(behavior)}.onnx"

    def of_behavior(self, behavior: str) -> Path:
        """The folder where ML-Agents, too, has a behavior's summaries and numbered models."""
        name = file_name(behavior)
        path = self.path / (f"{name}-behavior" if _TAKEN.fullmatch(name.lower()) else name)
        if not is_inside(path, self.path):
            raise WriteError(f"Cannot write in {path}: it is a link out of the run. Move it away.")
        return path

    def numbered_model(self, behavior: str, step: int) -> Path:
        return self.of_behavior(behavior) / f"{file_name(behavior)}-{step}.onnx"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Lock out other trainers. The system releases the lock however this process ends."""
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

    def require_unused(self) -> None:
        """Refuse if a trainer is writing to this run, or to any in it. This adds no lock file."""
        for folder, folders, files in os.walk(self.path):
            run = RunFolder(Path(folder))
            # Other programs have files named .lock too, which locking might empty.
            is_run = run == self or run.config.name in files or "checkpoints" in folders
            if is_run and is_regular_file(run.path / ".lock"):
                with run.locked():
                    pass

    def remove_partial_files(self) -> None:
        """Remove the half-written files of a trainer that was killed."""
        models = {path.parent for path in self.path.glob("*/.*-*.onnx.partial")}
        behaviors = [folder.name for folder in models if is_inside(folder, self.path)]
        for folder in ("", "checkpoints", "videos", "wandb", *behaviors):
            for path in (self.path / folder).glob(".*.partial"):
                if _PARTIAL_FILES.fullmatch(path.name):
                    with contextlib.suppress(OSError):
                        path.unlink()

    def discard(self) -> None:
        """Delete a new run that made no update, unless it holds more than its initial files."""
        files = (path for path in self.path.rglob("*") if not _holds_models(path))
        names = (path.relative_to(self.path).as_posix() for path in files)
        if all(map(_INITIAL_FILES.fullmatch, names)):
            shutil.rmtree(self.path, ignore_errors=True)

    def video(self, frames: int) -> Path:
        return self.path / "videos" / f"{frames}.mp4"

    def _refuse_links(self) -> None:
        for pattern in _MUST_STAY_INSIDE:
            folder, _, name = pattern.rpartition("/")
            for path in (self.path / folder).glob("*"):  # a plain name would miss a broken link
                if path.match(name) and not is_inside(path, self.path):
                    raise UserError(
                        f"{path} is a link out of the run, and troupe writes through none. Put "
                        "what it stands for in its place. The whole run's folder may be a link."
                    )
        lock = self.path / ".lock"  # which some versions of filelock empty
        if is_regular_file(lock) and (status := lock.stat()).st_size and status.st_nlink > 1:
            raise UserError(f"{lock} is a hard link to another file. Remove it.")


def file_name(behavior: str) -> str:
    """A file name that every system allows, and that cannot leave its folder."""
    name = behavior.replace("?team=", "-team")
    safe = ILLEGAL_IN_NAMES.sub("-", name).lstrip(".")[:60]
    return safe if safe == name and name else f"{safe}-{zlib.crc32(behavior.encode()):08x}"


def _holds_models(folder: Path) -> bool:
    return not folder.is_symlink() and any(folder.glob("*.onnx"))


def _comments(config: bytes) -> set[bytes]:
    found = re.findall(rb'"(?:[^"\\\n]|\\.)*"|(#.*)', config)  # not within quotes
    return {comment.strip() for comment in found if comment}


def _format_of(config: bytes) -> int | None:
    found = re.search(rb"\bversion: *(\d{1,3})\b", config)
    return int(found[1]) if found else None
