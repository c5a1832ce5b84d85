"""The store, a folder of runs: creating a new run, and finding an existing one."""

import contextlib
import itertools
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ..config.run_settings import RunSettings
from ..contract import UserError, warn
from ..errors import unknown
from . import pretrained
from .mlagents import folders
from .run_folder import ILLEGAL_IN_NAMES, RunFolder

_DRAFT = re.compile(r"\.new-[0-9a-f]{32}")


@dataclass(frozen=True)
class Store:
    path: Path

    def require_free(self, name: str | None, force: bool = False) -> None:
        """Refuse a name that `create` would refuse, before the environment is started."""
        if name is None:
            return
        if ILLEGAL_IN_NAMES.search(name) or not name.strip(". ") or len(os.fsencode(name)) > 200:
            raise UserError(
                f"{name[:80]!r} cannot name a run folder. Use up to 200 letters, digits and "
                "dashes, and give the folder that holds it with --store-dir."
            )
        if (self.path / name).resolve() == pretrained.FOLDER.resolve():
            raise UserError(
                f"{self.path / name} holds the pretrained policies. Choose another name."
            )
        if os.path.lexists(self.path / name) and not force:
            raise UserError(
                f"The run {self.path / name} exists already. Continue it with --resume, or choose "
                "another name. The command's --force moves it aside."
            )

    @contextlib.contextmanager
    def setting_aside(self, name: str | None) -> Iterator[None]:
        """Rename any run of that name. It gets its name back, if no new run has that in the end."""
        if name is None or not os.path.lexists(path := self.path / name):
            yield
            return
        RunFolder(path).require_unused()
        names = (path.with_name(f"{name}-old-{count}") for count in itertools.count(1))
        aside = next(other for other in names if not os.path.lexists(other))
        try:
            path.rename(aside)
        except OSError as error:
            raise UserError(
                f"Cannot move {path} aside: {error.strerror}. Close any program that has it open, "
                "such as TensorBoard, or choose another name."
            ) from None
        warn("The earlier %s is now %s.", path, aside)
        try:
            yield
        finally:
            if not os.path.lexists(path):
                with contextlib.suppress(OSError):
                    aside.rename(path)
                    warn("It is back in %s.", path)

    def mlagents_run(self, name: str) -> Path | None:
        """The folder of that name, if it is a whole run of `mlagents-learn`."""
        path = self.path / name
        has_behaviors = any(file.parent != path for file in folders.checkpoints(path).values())
        return path.absolute() if has_behaviors and not _is_run(RunFolder(path)) else None

    def create(
        self, name: str | None, fill: Callable[[RunFolder], None], run: RunSettings | None = None
    ) -> RunFolder:
        """Create a folder atomically with what `fill` writes, by default named after `run`."""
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

    def newest(self) -> RunFolder:
        """The run that saved most recently."""

        def saved_at(folder: RunFolder) -> int:
            files = [folder.config, *(run.checkpoint() for run in (folder, *folder.seeds()))]
            return max(file.stat().st_mtime_ns for file in files if file.exists())

        if not (runs := [RunFolder(self.path / name) for name in self._names()]):
            raise UserError(f"{self.path} holds no run to resume. Check --store-dir.")
        return max(runs, key=saved_at)

    def find(self, run: str | os.PathLike[str], or_pretrained: bool = False) -> RunFolder | Path:
        """Resolve a run's name or a path to a run folder or a checkpoint file."""
        for path in (self.path / run, Path(run)):
            with contextlib.suppress(OSError):
                if path.is_file():
                    return path
                if _is_run(folder := RunFolder(path)):
                    _require_one_trainer(path)
                    return folder
        shipped, hint = pretrained.find(str(run)), ""
        if or_pretrained and shipped:
            if _is_run(own := RunFolder(self.path / shipped.stem)):  # in another letter case
                return own
            for path in (own.checkpoint(), RunFolder(Path(run)).checkpoint()):
                if path.parent.is_dir():
                    raise UserError(
                        f"{path} is missing. Give --load a file beside it, or for the pretrained "
                        f"policy, {shipped}."
                    )
            warn("Loading the pretrained %s.", shipped.stem)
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
        """A checkpoint file, or a folder of `mlagents-learn`, which `recovery.read` takes too."""
        for path in (self.path / run, Path(run)):
            with contextlib.suppress(OSError):
                if path.is_file() or _is_run(RunFolder(path)):
                    break
                if folders.checkpoints(path):
                    return path
        found = self.find(run, or_pretrained)
        if isinstance(found, Path):
            return found
        if found.is_group():
            example = next((seed.path.name for seed in found.seeds()), "seed-0")
            raise UserError(f"{found.path} has several seeds. Name one, as in {run}/{example}.")
        return found.checkpoint()

    def _sweep(self) -> None:
        """Remove the drafts of trainers that were killed while starting."""
        for draft in self.path.glob(".new-*"):
            with contextlib.suppress(OSError):
                is_draft = _DRAFT.fullmatch(draft.name) and not _is_run(RunFolder(draft))
                if is_draft and time.time() - draft.stat().st_mtime > 3600:
                    shutil.rmtree(draft)

    def _names(self) -> list[str]:
        return [path.name for path in self.path.glob("*") if _is_run(RunFolder(path))]


def _default_name(run: RunSettings) -> str:
    task = ILLEGAL_IN_NAMES.sub("-", PureWindowsPath(run.env).name.rpartition(":")[2])[:80]
    return f"{run.algorithm.rpartition(':')[2]}-{task}-{time.strftime('%Y%m%d-%H%M%S')}"


def _is_run(folder: RunFolder) -> bool:
    try:
        return folder.checkpoint().is_file() or bool(folder.numbered()) or folder.is_group()
    except PermissionError:  # another user's
        return False


def _require_one_trainer(run: Path) -> None:
    """`mlagents-learn --force` leaves troupe's checkpoints in place, and they are then stale."""
    if (run / "run_logs").is_dir() and folders.checkpoints(run):
        raise UserError(
            f"Both troupe and mlagents-learn have trained in {run}. To use the policy of "
            "mlagents-learn, move the folder checkpoints out of it. For troupe's, move run_logs."
        )


def _renamed(draft: Path, path: Path) -> bool:
    """Whether the draft got the name. Of two trainers that race for one name, only one does."""
    try:
        draft.rename(path)
    except OSError:
        if not os.path.lexists(path):
            raise
        return False
    return True
