"""Builds' logs. A build starts before the run folder exists, so it logs to a temporary one."""

import errno
import shutil
import tempfile
from pathlib import Path

_LAST_LINES = 15


class PlayerLog:
    """The log of one launch of one copy."""

    def __init__(self, copy: int) -> None:
        self._copy = copy
        self._folder = tempfile.TemporaryDirectory(prefix="troupe-", ignore_cleanup_errors=True)
        self.engine = Path(self._folder.name, "player.log")
        # Whatever fails before the engine is up, such as a missing library, is only here.
        self.console = Path(self._folder.name, "console")
        self._saved = {self.engine: 0, self.console: 0}  # bytes

    def tail(self) -> str:
        """Format the last lines for an error message."""
        lines = [line for path in self._saved for line in _last_lines(path)[-_LAST_LINES:]]
        return "\n  ".join(["Its log ends:", *lines]) if lines else "Its log is empty."

    def mentions(self, text: str) -> bool:
        """Return whether `text` appears near the end."""
        return any(text in line for path in self._saved for line in _last_lines(path))

    def save(self, folder: Path) -> None:
        """Append what is new to the copy's file in `folder`."""
        target = folder / f"player-{self._copy}.log"
        for path, start in self._saved.items():
            if path.exists() and path.stat().st_size > start:
                if target.is_symlink():
                    raise OSError(errno.ELOOP, f"{target.name} is a link")
                with path.open("rb") as new:
                    new.seek(start)
                    with target.open("ab") as saved:
                        shutil.copyfileobj(new, saved)
                    self._saved[path] = new.tell()

    def discard(self) -> None:
        self._folder.cleanup()


def _last_lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 65536))
        lines = file.read().decode(errors="replace").splitlines()
    return [line[:500] for line in lines if line.strip()]
