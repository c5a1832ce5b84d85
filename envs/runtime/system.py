"""Every call that differs between Linux, macOS and Windows."""

import _thread
import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any


def cores() -> int:
    """Count the cores that this process may use, given its affinity and its container's quota."""
    import loky  # too slow to import for every worker

    return int(loky.cpu_count())


def stop_signals() -> list[signal.Signals]:
    """List the signals that stop this process. Under nohup, SIGHUP is not one of them."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM]


def unblock_sigint() -> None:
    """Ray starts its processes with SIGINT blocked, and their children inherit that."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def interrupt() -> None:
    """From another thread, interrupt the main thread as Ctrl-C does."""
    if sys.platform != "win32" and (main := threading.main_thread().ident):
        signal.pthread_kill(main, signal.SIGINT)  # this also ends a sleep or a read
    else:
        _thread.interrupt_main()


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


def leave_stopping_to_parent(timeout: float) -> None:
    """Ignore signals sent to the whole job, and exit at most `timeout` seconds after the parent."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):  # not SIG_IGN, which the programs that we start would inherit
            signal.signal(getattr(signal, name), lambda *_: None)

    def exit_after_parent(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        time.sleep(timeout)
        os._exit(1)

    threading.Thread(target=exit_after_parent, args=(os.getppid(),), daemon=True).start()


def readiness(pipe: IO[bytes]) -> Callable[[], object]:
    """Return a quick test of whether a read would not block. On Windows it is always true."""
    if sys.platform == "win32" or not hasattr(select, "poll"):
        return lambda: True
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return partial(poll.poll, 0)


def has_display() -> bool:
    if sys.platform == "linux":
        return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return True


def build_suffix() -> str:
    """Return the file suffix of a Unity build for this system."""
    return {"win32": ".exe", "darwin": ".app"}.get(sys.platform, ".x86_64")


def is_program(path: Path) -> bool:
    """Return whether the system would run this file."""
    if sys.platform == "win32":
        return path.is_file() and path.suffix.lower() in (".exe", ".bat", ".cmd")
    return path.is_file() and os.access(path, os.X_OK)


class Dependent:
    """A child program that ends with this process, even a killed one, and so do its children.

    A terminal's Ctrl-C does not reach the program, so that this process can save first.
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

    def stop(self, wait: float, terminate: bool = False) -> None:
        """Optionally terminate the program, wait up to `wait` seconds, and kill what is left."""
        try:
            if terminate:
                self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(wait)
        finally:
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


def has_no_connections(port: int) -> bool:
    """Return whether a listening TCP port is known to have no connections. Only Linux tells."""
    established, listening = "01", "0A"
    states = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for line in Path("/proc/net", table).read_text().splitlines():
                _, local, _, state, *_ = line.split()
                if local.endswith(f":{port:04X}"):
                    states.add(state)
    return listening in states and established not in states
