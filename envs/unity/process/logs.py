"""Builds' logs. A build starts before the run folder exists, so it logs to a temporary one."""

import errno
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

_LAST_LINES = 15


class PlayerLog:
    """The log of one launch of one copy."""

    def __init__(self, copy: int, prefix: str = "") -> None:
        self._name = f"{prefix}player-{copy}.log"
        self._folder = tempfile.TemporaryDirectory(prefix="troupe-", ignore_cleanup_errors=True)
        self.engine = Path(self._folder.name, "player.log")
        # Whatever fails before the engine is up, such as a missing library, is only here.
        self.console = Path(self._folder.name, "console")
        self.has_ended = False  # whether its process has been stopped
        self._saved = {self.engine: 0, self.console: 0}  # bytes
        self._target: Path | None = None

    def tail(self) -> str:
        """Format the last lines for an error message, and say where any earlier ones are."""
        ends = [_last_lines(path) for path in self._saved]
        if not (lines := [line[:500] for end in ends for line in end[-_LAST_LINES:]]):
            return "Its log is empty."
        start = "Its log ends:"
        if lines != [line for end in ends for line in end]:
            with suppress(OSError):
                start = f"Its whole log is in {self._whole()}, and ends:"
        return "\n  ".join([start, *lines])

    def mentions(self, text: str) -> bool:
        """Return whether `text` appears near the end."""
        return any(text in line for path in self._saved for line in _last_lines(path))

    def save(self, folder: Path) -> None:
        """Append what is new to the copy's file in `folder`."""
        self._target = target = folder / self._name
        for path, start in self._saved.items():
            if path.exists() and path.stat().st_size > start:
                if target.is_symlink():
                    raise OSError(errno.ELOOP, f"{target.name} is a link")
                with path.open("rb") as new, target.open("ab") as saved:
                    new.seek(start)
                    end = start + _copy_lines(new, saved, self.has_ended)
                self._saved[path] = end

    def discard(self) -> None:
        self._folder.cleanup()

    def _whole(self) -> Path:
        """Without a run's folder, as in a test or at the start, it gets a file that stays."""
        if self._target and self._target.parent.is_dir():
            return self._target
        with tempfile.NamedTemporaryFile(prefix="troupe-", suffix=".log", delete=False) as kept:
            for path in filter(Path.exists, self._saved):
                with path.open("rb") as part:
                    shutil.copyfileobj(part, kept)
        return Path(kept.name)


def _copy_lines(source: IO[bytes], target: IO[bytes], has_ended: bool) -> int:
    """Return how many bytes were read. An unfinished line waits, so that no other splits it."""
    size = 0
    for line in source:
        if not (line.endswith(b"\n") or has_ended):
            break
        target.write(line.removesuffix(b"\n") + b"\n")
        size += len(line)
    return size


def _last_lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 65536))
        lines = file.read().decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()]
