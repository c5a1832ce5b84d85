"""The code that runs a program's kernels, on any number of threads and without Python's lock.

A program is a list of stages, and a stage is a list of chunks, which may run at once. Each thread
claims the chunks that no other has, and waits for the rest. So a thread that starts late, or not
at all, holds nobody up.

All counters only grow from one run to the next, so a thread that is a whole run late does nothing.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

from . import jit
from .llvm import Function, Value

# The tables' rows, in 8-byte words.
STAGE_WORDS = 8  # its chunks' address and count, and how many have been done. One cache line.
CHUNK_WORDS = 3  # its calls' address and count, and the last run that claimed it
CALL_WORDS = 6  # a kernel's address, that of its parameters, and two ranges
_SPINS = 20_000  # a few hundred microseconds, and longer than a chunk takes
_FLUSH_DENORMALS = 0x8000  # in x86's MXCSR. A dead unit's Adam moments would be slow denormals.


class Runner(NamedTuple):
    """(stages, first, end, run, thread, threads, bases, scratch) -> the stage that it reached.

    That is `end`, unless it gave up waiting for another thread. It may then be called again.
    """

    is_x86: bool

    def emit(self) -> Function:
        function = Function("i64", ["ptr", *["i64"] * 5, "ptr", "ptr"])
        stages, first, end, run, thread, threads, bases, scratch = function.arguments
        leave = self._flush_denormals(function)
        with function.loop(first, end) as index:
            stage = stages + index * (8 * STAGE_WORDS)
            chunks, count, done = stage.at(0, "ptr"), stage.at(1), stage + 16
            own = (count * thread).binary("udiv", threads)  # the same part of every stage
            with function.loop(0, count) as step:
                chunk = chunks + (own + step).binary("urem", count) * (8 * CHUNK_WORDS)
                with function.when(_read(chunk + 16) < run), function.when(_claim(chunk + 16, run)):
                    _call_kernels(chunk, bases, scratch)
                    function.value(f"atomicrmw add {done}, i64 1 release", "i64")
            self._wait(done, run * count, lambda: leave(index))
        leave(end)
        return function

    def _wait(self, done: Value, target: Value, give_up: Callable[[], None]) -> None:
        function = done.function
        with function.loop_while(lambda: _read(done) < target) as spins:
            with function.when(spins > _SPINS):
                give_up()
            if self.is_x86:
                function.call("llvm.x86.sse2.pause", [])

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


def _read(counter: Value) -> Value:
    return counter.function.value(f"load atomic i64, {counter} acquire, align 8", "i64")


def _claim(claimed: Value, run: Value) -> Value:
    exchange = run.derived(f"cmpxchg {claimed}, {run - 1}, {run} acquire acquire")
    return run.derived(f"extractvalue {{i64, i1}} {exchange.name}, 1", "i1")


def _call_kernels(chunk: Value, bases: Value, scratch: Value) -> None:
    calls = chunk.at(0, "ptr")
    with chunk.function.loop(0, chunk.at(1)) as index:
        call = calls + index * (8 * CALL_WORDS)
        chunk.function.call(call.at(0, "ptr"), [call.at(1, "ptr"), bases, call + 16, scratch])


@functools.cache
def runner() -> Callable[..., int]:
    signature = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 9)
    return signature(jit.address(Runner(jit.processor().is_x86)))
