"""Choosing whether a user's environment has its copies together, in a process each, or only one."""

import contextlib
import gc
import time
from dataclasses import replace

from ...batch import Env
from ...errors import UserError, warn, without_warnings
from ...runtime.portable import PortableCall
from ...runtime.watchdog import DEFAULT_TIMEOUT, NoAnswer
from ..factory import EnvFactory
from ..failures import PORT_ADVICE
from ..shard import Built, build, release
from ..vector import VectorEnv
from .interference import Finding, compare
from .worker_env import WorkerEnv

MIN_PATIENCE = 20.0  # seconds for a second copy to start, beyond ten times what the first took
_SHARED = "one copy changes another's episodes"


def open_copies(check: "CopyCheck", copies: int) -> VectorEnv | WorkerEnv:
    """Copies that have played a trial are closed, so that training begins with new ones."""
    factory, seed = check.factory, check.seed
    with contextlib.closing(check), without_warnings():
        here = check.problem_in_one_process()
        apart = here and check.problem_in_two_processes()
        unused = check.take_unused() if apart else None
    if not here:
        if check.finding is Finding.UNREPEATABLE:
            warn(
                f"{factory.name} does not repeat an episode from its seed, so troupe cannot check "
                "that its copies are independent. If they share a simulator or a robot, give -c 1."
            )
        return VectorEnv(factory, copies, seed)
    if not apart:
        here = here.replace(PORT_ADVICE, "")
        warn(f"Each copy of {factory.name} gets a process of its own, since otherwise {here}")
        make = PortableCall(VectorEnv, replace(factory, needs_processes=True), copies, seed)
        return WorkerEnv(factory.name, make, factory.timeout)
    warn(f"Using one copy of {factory.name}, since {apart.replace(PORT_ADVICE, '')}")
    return VectorEnv(replace(factory, is_sole=True), 1, seed, first=unused)


def require_distinct(factory: EnvFactory, first: Built, second: Built) -> None:
    """Refuse `lambda: env`, and leave that environment open, since it is the user's."""
    if getattr(first.env, "unwrapped", first.env) is getattr(second.env, "unwrapped", second.env):
        raise UserError(
            f"{factory.name} returns the same environment each time, so its copies would disturb "
            "one another. Create the environment inside the function, or give the environment "
            "itself in place of the function."
        )


class CopyCheck:
    """Owns the first copy, which took `seconds` to start. Each problem is the end of a sentence."""

    def __init__(self, factory: EnvFactory, seed: int, first: Built, seconds: float) -> None:
        self.factory, self.seed = factory, seed
        self._seconds = seconds
        self._unused, self._opened = [first], contextlib.ExitStack()
        self._measured: Env | None = None
        self._problem = ""
        self.finding: Finding | None = None

    def problem_in_one_process(self) -> str | None:
        try:
            self._unused.append(build(self._impatient, self.seed + 1, renderable=False))
        except UserError as error:
            self._problem = f"a second copy cannot start: {error}"
            return self._problem
        if self.factory.may_repeat():
            pair, self._unused = self._unused, []
            require_distinct(self.factory, *pair)
            self._unused = pair
        first, start = self._open(self.factory, self.seed), time.perf_counter()
        if isinstance(failure := _failure_to_reset(first), NoAnswer):
            raise failure
        self._seconds += time.perf_counter() - start
        second = self._open(self._impatient, self.seed + 1)
        if not failure and (failure := _failure_to_reset(second)):  # a device with one client
            self._measured, self._problem = first, f"a second copy cannot play: {failure}"
        else:  # the newer one is measured, since its constructor may have broken the other
            self._measured, self._problem = second, self._compare(second, first) or ""
        return self._problem or None

    def problem_in_two_processes(self) -> str | None:
        make = PortableCall(VectorEnv, self._impatient, 1, self.seed + 2)
        try:
            other = self._opened.enter_context(WorkerEnv(self.factory.name, make, None))
        except UserError as error:
            if self._problem != f"{_SHARED}.":
                return self._problem
            return f"{_SHARED}, and it cannot start in another process: {error}"
        return self._compare(self._measured or self._open(self.factory, self.seed), other)

    def take_unused(self) -> Built | None:
        """Return the first copy, if there has been no other. It may not survive a restart."""
        return self._unused.pop() if self._unused else None

    def close(self) -> None:
        self._measured = None
        with self._opened:
            while self._unused:
                release(self.factory, self._unused.pop())
        if self._problem:
            gc.collect()  # a copy with no `close` holds its port until then

    @property
    def _impatient(self) -> EnvFactory:
        """A second copy may wait for ever, as for a game that has connected to the first."""
        patience = min(self.factory.timeout or DEFAULT_TIMEOUT, MIN_PATIENCE + 10 * self._seconds)
        return replace(self.factory, timeout=patience, renders=False)

    def _open(self, factory: EnvFactory, seed: int) -> Env:
        env = VectorEnv(factory, 1, seed, first=self._unused.pop(0))
        return self._opened.enter_context(env)

    def _compare(self, measured: Env, other: Env) -> str | None:
        self.finding, failure = compare(measured, other)
        if failure:
            return f"a second copy cannot play: {failure}"
        return f"{_SHARED}." if self.finding is Finding.SHARED else None


def _failure_to_reset(env: Env) -> UserError | None:
    try:
        env.reset()
    except UserError as error:
        return error
    return None
