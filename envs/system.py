"""Every call that differs between Linux, macOS and Windows."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO


def cores() -> int:
    """How many cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_display() -> bool:
    """Whether a window can be opened."""
    if sys.platform == "linux":
        return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return True


def build_suffix() -> str:
    """How the name of a Unity build for this system ends."""
    return {"win32": ".exe", "darwin": ".app"}.get(sys.platform, ".x86_64")


def is_program(path: Path) -> bool:
    """Whether this is a file that the system would run."""
    if sys.platform == "win32":
        return path.is_file() and path.suffix.lower() in (".exe", ".bat", ".cmd")
    return path.is_file() and os.access(path, os.X_OK)


def start_detached(command: Sequence[str], output: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start a program in a process group of its own, which a terminal's Ctrl-C does not reach."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        creationflags=flags,
    )


def kill_detached(process: subprocess.Popen[bytes]) -> None:
    """Kill a program from `start_detached`, and on Linux and macOS its children too."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def lost_its_callers(port: int) -> bool:
    """Whether a listening TCP port is known to have no connection. Only Linux tells."""
    established, listening = "01", "0A"
    states = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for line in Path("/proc/net", table).read_text().splitlines():
                _, local, _, state, *_ = line.split()
                if local.endswith(f":{port:04X}"):
                    states.add(state)
    return listening in states and established not in states
