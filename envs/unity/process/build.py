"""A running Unity build."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ...errors import UserError
from ...runtime import system
from .logs import PlayerLog

_MADE_FOR = {".exe": "Windows", ".app": "macOS"}
_REBUILD = "Build the scene for this operating system."


class BuildProcess(system.Dependent):
    def __init__(
        self, build: Path, arguments: Sequence[str], log: PlayerLog, display: str | None
    ) -> None:
        self.name, self.log = build.name, log
        command = [*_launcher(build), *arguments]
        if "-logfile" not in map(str.lower, arguments):
            command += ["-logFile", str(log.engine)]
        environ = {**os.environ, **({"DISPLAY": display} if display else {})}
        # Unity would otherwise connect through a proxy, even to this machine.
        bypassed = environ.get("no_grpc_proxy") or environ.get("no_proxy")
        hosts = ",".join(filter(None, [bypassed, "localhost,127.0.0.1"]))
        environ["no_proxy"] = environ["no_grpc_proxy"] = hosts
        try:
            with log.console.open("wb") as output:
                super().__init__(command, stdout=output, stderr=output, env=environ)
        except PermissionError:
            fix = f"chmod +x {shlex.quote(command[0])}"
            raise UserError(f"{command[0]} may not be run. Allow it with: {fix}") from None
        except OSError as error:
            problem = f"{command[0]} cannot run here ({error.strerror})."
            raise UserError(f"{problem} {_REBUILD}") from None

    def exit_reason(self, wait: float = 0.0) -> str | None:
        """Describe how it ended, or return None if it still runs after `wait` seconds."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(wait)
        if (status := self.process.returncode) is None:
            return None
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def without_log_file(arguments: Sequence[str]) -> list[str]:
    """Drop `-logFile PATH`, so that another player does not overwrite that file."""
    kept: list[str] = []
    for previous, argument in pairwise(["", *arguments]):
        is_path = previous.lower() == "-logfile" and (argument == "-" or argument[:1] != "-")
        if not is_path and argument.lower() != "-logfile":
            kept.append(argument)
    return kept


def _launcher(build: Path) -> list[str]:
    if not build.exists():
        raise UserError(f"There is no Unity build at {build}. Give -e the path of one.")
    if build.suffix == ".py":
        return [sys.executable, str(build)]
    if build.suffix in _MADE_FOR and build.suffix != system.build_suffix():
        raise UserError(f"{build} was built for {_MADE_FOR[build.suffix]}. {_REBUILD}")
    if build.suffix == ".app":
        return [str(min(build.glob("Contents/MacOS/*"), default=build))]
    return [str(build)]
