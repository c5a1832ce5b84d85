"""Every call that differs between Linux, macOS and Windows."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any


def cores() -> int:
    """How many cores this process may use, within its affinity and its container's quota."""
    import loky  # too slow to import for every worker

    return int(loky.cpu_count())


def allow_raising() -> None:
    """Let `raise_in` wake the main thread from a sleep or a read. SIGURG has no other use here."""
    is_main = threading.current_thread() is threading.main_thread()
    if sys.platform != "win32" and is_main and signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
        signal.signal(signal.SIGURG, lambda *_: None)


def raise_in(thread: int, error: type[BaseException]) -> None:
    """Raise `error` in another thread, when that next runs any Python."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))
    if sys.platform != "win32":
        signal.pthread_kill(thread, signal.SIGURG)


def leave_stopping_to_parent(patience: float) -> None:
    """Ignore the signals that reach a whole job, and end within `patience` of the parent."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):  # a handler, since programs that we start would inherit SIG_IGN
            signal.signal(getattr(signal, name), lambda *_: None)

    def follow(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        time.sleep(patience)
        os._exit(1)

    threading.Thread(target=follow, args=(os.getppid(),), daemon=True).start()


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


class Dependent:
    """A program that cannot outlive this process, even if that is killed, and nor can its children.

    A terminal's Ctrl-C does not reach it, so that this process can save first.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        start = partial(subprocess.Popen, command, stdin=subprocess.DEVNULL, **options)
        if sys.platform == "win32":
            self.process = start(creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
            self._job = _windows_job(self.process.pid)
        else:
            # The guard leads the program's group, and kills it when our end of the pipe closes.
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -9 0"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
            try:
                self.process = start(process_group=self._guard.pid)
            except BaseException:
                self._guard.communicate()
                raise

    def stop(self, wait: float, ask: bool = False) -> None:
        """Give it `wait` seconds to end, after a signal if we `ask`. Then kill what is left."""
        try:
            if ask:
                self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(wait)
        finally:
            self._kill()

    def _kill(self) -> None:
        if sys.platform == "win32":
            job, self._job = self._job, None
            ctypes.windll.kernel32.CloseHandle(job)
        elif self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self.process.kill()
        self.process.wait()


if sys.platform == "win32":

    def _windows_job(pid: int) -> ctypes.c_void_p | None:
        """Put a process in a job that Windows kills when its only handle, this one, closes."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on 64 bits
        limits[4] = 0x2000  # LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        process = ctypes.c_void_p(kernel.OpenProcess(0x0101, False, pid))  # SET_QUOTA, TERMINATE
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)
        return job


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
