"""A running Unity build and its log."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .. import system
from ..errors import UserError

SECONDS_TO_QUIT = 5.0
LOG_LINES = 15


class Process:
    """Starts a build out of reach of the terminal's Ctrl-C, so that the trainer can save first."""

    def __init__(self, build: Path, arguments: Sequence[str]) -> None:
        self.name = build.name
        command = [*_launcher(build), *arguments]
        self._folder = tempfile.TemporaryDirectory(prefix="troupe-", ignore_cleanup_errors=True)
        # Whatever fails before the engine is up, such as a missing library, is not in its log.
        self._logs = log, console = [Path(self._folder.name, n) for n in ("player.log", "console")]
        try:
            with console.open("wb") as output:
                self._process = system.start_detached([*command, "-logFile", str(log)], output)
        except OSError as error:
            self._folder.cleanup()
            raise _cannot_start(command[0], error) from None

    def exit_status(self, wait: float = 0.0) -> int | None:
        """None if it still runs after `wait` seconds; negative if a signal ended it."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait)
        return self._process.returncode

    def end_of_log(self) -> str:
        """Its last words, to append to an error message."""
        lines = [line for log in self._logs for line in _last_lines(log)]
        return "\n  ".join(["Its log ends:", *lines]) if lines else "Its log is empty."

    def stop(self, wait: float = SECONDS_TO_QUIT) -> None:
        """Give it time to quit, then kill whatever is left of it."""
        try:
            self.exit_status(wait)
        finally:
            system.kill_detached(self._process)
            self._folder.cleanup()


def _launcher(build: Path) -> list[str]:
    if not build.exists():
        raise UserError(f"There is no Unity build at {build}. Give -e the path of one.")
    if build.suffix == ".py":
        return [sys.executable, str(build)]
    if build.suffix == ".app":
        return [str(min(build.glob("Contents/MacOS/*"), default=build))]
    return [str(build)]


def _cannot_start(program: str, error: OSError) -> UserError:
    if isinstance(error, PermissionError) and Path(program).suffix not in (".exe", ".app"):
        return UserError(f"{program} may not be run. Allow it with: chmod +x '{program}'")
    return UserError(
        f"{program} cannot run here ({error.strerror}). Build the scene for this operating system."
    )


def _last_lines(log: Path) -> list[str]:
    if not log.exists():
        return []
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        lines = file.read().decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()][-LOG_LINES:]
