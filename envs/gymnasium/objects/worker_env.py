"""A whole Env in a worker, so that none of its copies shares this process with another's."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ...batch import Array, Env, Step
from ...errors import UserError
from ...runtime.watchdog import DEFAULT_TIMEOUT, Watchdog
from ...runtime.worker import EXIT_TIMEOUT, ONE_THREAD, Worker

_MAX_EVAL_COPIES = 4  # since each takes a process


class WorkerEnv(Env):
    """It has the public attributes of the Env that `make` builds, and passes on `Env`'s methods."""

    copies: int

    def __init__(self, name: str, make: Callable[[], Env], timeout: float | None) -> None:
        self._timeout, self._is_waiting = timeout, False
        # The worker reports a copy's hang, with the line. This catches one that cannot do that.
        self._watchdog = Watchdog(f"A worker for {name}", 3 * (timeout or DEFAULT_TIMEOUT))
        self._worker = Worker(make, environ=ONE_THREAD)
        try:
            self._receive()
            attributes = self._call("public_attributes")
        except BaseException:
            self.close()
            raise
        self.name, self.kind, self.specs = name, attributes["kind"], attributes["specs"]
        self.fps = attributes["fps"]
        inherited = vars(Env).keys() - vars(WorkerEnv).keys() - {"make_eval_env"}
        methods = [key for key in inherited if key[0] != "_" and callable(getattr(Env, key))]
        vars(self).update(attributes | {key: partial(self._call, key) for key in methods})

    def reset(self) -> Mapping[str, Step]:
        steps: Mapping[str, Step] = self._call("reset")
        return steps

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        steps: Mapping[str, Step] = self._call("step", actions)
        return steps

    def render(self) -> Array:
        image: Array = self._call("render")
        return image

    def statistics(self) -> Mapping[str, float]:
        return {} if self._is_waiting else dict(self._call("statistics"))

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        make = self._call("eval_env_factory", seed, copies and min(copies, _MAX_EVAL_COPIES))
        return partial(WorkerEnv, self.name, make, self._timeout) if make else None

    def close(self) -> None:
        self._watchdog.close()
        self._worker.close(2 * EXIT_TIMEOUT)  # it has workers of its own to wait for

    def _call(self, method: str, *arguments: object, **keywords: object) -> Any:
        if self._is_waiting:  # the last call was interrupted, so its reply is stale
            with contextlib.suppress(UserError):
                self._receive()
        self._worker.send(method, *arguments, **keywords)
        return self._receive()

    def _receive(self) -> Any:
        self._is_waiting = True
        with self._watchdog:
            try:
                result = self._worker.receive()
            except Exception:  # which is the reply
                self._is_waiting = False
                raise
        self._is_waiting = False
        return result
