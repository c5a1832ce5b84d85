"""The code that runs kernels, on any number of threads and without Python's lock.

A job is a list of stages, and a stage is a list of chunks, which may run at once. Each thread
claims the chunks that no other has, and waits for the rest. So a thread that starts late, or not
at all, holds nobody up. Runs are numbered, and one that is over has no chunk left to claim.

Its tables are of 8-byte words:

    job    the latest run; the stages' address and count; the base addresses; scratch; threads
    stage  the chunks' address and count
    chunk  the latest run to claim it, and to finish it; the calls' address and count; padding
    call   a kernel's address, that of its parameters, and two ranges
"""

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

from . import jit
from .llvm import Function, Value, Variable
from .matmul import SCRATCH_BYTES

CHUNK_WORDS = 8  # a cache line
_SPINS = 20_000  # a few hundred microseconds
_FLUSH_DENORMALS = 0x8000  # in x86's MXCSR. A dead unit's Adam moments would be slow denormals.


class _Runner(NamedTuple):
    """(job, run, thread, mailbox) -> 1, or 0 if it gave up waiting and should be called again.

    It first posts the job in any mailbox.
    """

    is_x86: bool

    def emit(self) -> Function:
        function = Function("i64", ["ptr", "i64", "i64", "i64"])
        job, run, thread, mailbox = function.arguments
        with function.when(mailbox.compare("ne", 0)):
            _write(job, run)
            _write(mailbox.convert("inttoptr", "ptr"), job.convert("ptrtoint", "i64"))
        leave = self._flush_denormals(function)
        with function.loop(0, job.at(2)) as stage:
            row = job.at(1, "ptr") + stage * 16
            chunks, count = row.at(0, "ptr"), row.at(1)
            own = (count * thread).binary("udiv", job.at(5))  # the same part of every stage
            with function.loop(0, count) as step:
                index = (own + step).binary("urem", count)
                _try_chunk(chunks + index * (8 * CHUNK_WORDS), job, run, thread)
            with function.loop(0, count) as index:
                finished = chunks + index * (8 * CHUNK_WORDS) + 8
                with function.loop_while(lambda: _read(finished) < run) as spins:
                    with function.when(spins > _SPINS):
                        leave(run.like(0))
                    _pause(function, self.is_x86)
        leave(run.like(1))
        return function

    def _flush_denormals(self, function: Function) -> Callable[[Value], None]:
        """Returns a way to leave the function, which restores the thread's own mode."""
        if not self.is_x86:
            return function.leave
        saved, changed = function.allocate("i32"), function.allocate("i32")
        function.call("llvm.x86.sse.stmxcsr", [saved])
        changed.store(saved.load("i32").binary("or", _FLUSH_DENORMALS))
        function.call("llvm.x86.sse.ldmxcsr", [changed])

        def leave(result: Value) -> None:
            function.call("llvm.x86.sse.ldmxcsr", [saved])
            function.leave(result)

        return leave


class _Worker(NamedTuple):
    """(mailbox, thread, runner) -> 1 once no job has come for a while, or 0 as the runner does."""

    is_x86: bool

    def emit(self) -> Function:
        function = Function("i64", ["ptr", "i64", "ptr"])
        mailbox, thread, runner = function.arguments
        last_job, last_run, idle = (Variable(thread.like(0)) for _ in range(3))
        with function.loop_while(lambda: idle.get() < _SPINS):
            idle.set(idle.get() + 1)
            _pause(function, self.is_x86)
            with function.when((address := _read(mailbox)).compare("ne", 0)):
                run = _read(job := address.convert("inttoptr", "ptr"))
                is_new = address.compare("ne", last_job.get()).binary("or", run > last_run.get())
                with function.when(is_new.binary("and", thread < job.at(5))):
                    is_done = function.call(runner, [job, run, thread, run.like(0)], "i64")
                    with function.when(is_done < 1):
                        function.leave(is_done)
                    for variable, value in (
                        (last_job, address),
                        (last_run, run),
                        (idle, run.like(0)),
                    ):
                        variable.set(value)
        function.leave(thread.like(1))
        return function


class _Series(NamedTuple):
    """(job, run, bases, stride, count, runner): the job for each row of `bases`, on this thread."""

    def emit(self) -> Function:
        function = Function("i64", ["ptr", "i64", "ptr", "i64", "i64", "ptr"])
        job, run, bases, stride, count, runner = function.arguments
        with function.loop(0, count) as row:
            (job + 24).store(bases + row * stride)
            function.call(runner, [job, run + row, run.like(0), run.like(0)], "i64")
        function.leave(count)
        return function


def _try_chunk(chunk: Value, job: Value, run: Value, thread: Value) -> None:
    function = chunk.function
    with function.when(_read(chunk) < run):
        claimed = run.derived(f"atomicrmw max {chunk}, {run} acquire")
        with function.when(claimed < run):
            bases, scratch = job.at(3, "ptr"), job.at(4, "ptr") + thread * SCRATCH_BYTES
            with function.loop(0, chunk.at(3)) as index:
                call = chunk.at(2, "ptr") + index * 48
                function.call(call.at(0, "ptr"), [call.at(1, "ptr"), bases, call + 16, scratch])
            run.derived(f"atomicrmw max {chunk + 8}, {run} release")


def _read(word: Value) -> Value:
    return word.function.value(f"load atomic i64, {word} acquire, align 8", "i64")


def _write(word: Value, value: Value) -> None:
    word.function.add(f"store atomic {value}, {word} release, align 8")


def _pause(function: Function, is_x86: bool) -> None:
    if is_x86:
        function.call("llvm.x86.sse2.pause", [])
    else:
        function.call("llvm.aarch64.isb", [function.constant(15, "i32")])


@functools.cache
def runner() -> Callable[[int, int, int, int], int]:
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(jit.address(_Runner(jit.processor().is_x86)))


@functools.cache
def worker() -> Callable[[int, int], int]:
    is_x86, run = jit.processor().is_x86, jit.address(_Runner(jit.processor().is_x86))
    native = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(jit.address(_Worker(is_x86)))
    return lambda mailbox, thread: int(native(mailbox, thread, run))


@functools.cache
def series() -> Callable[[int, int, int, int, int], int]:
    run = jit.address(_Runner(jit.processor().is_x86))
    native = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(jit.address(_Series()))
    return lambda *arguments: int(native(*arguments, run))
