"""An object that lives in a Ray actor."""

import contextlib
import functools
import os
import pickle
import platform
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray

from ..contract import UserError, user_code

# An installed troupe is installed on every node. A checkout is at the same path on each.
_CHECKOUT = [str(Path(__file__).parents[2])] if __name__.startswith("trainers.") else []
SECONDS_TO_CLOSE = 15.0
MAX_LOSSES = 3  # in a row, of one worker or seed


class WorkerLost(Exception):
    """The actor's process or its node has died."""


class Remote:
    """Runs `build()` on any node with room. One call at a time is sent, then received."""

    def __init__(
        self, build: Callable[[], object], environ: Mapping[str, str], cpus: float, gpus: int = 0
    ) -> None:
        options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
        self._actor = _actor_class().options(**options).remote()
        # The node may have many cores, and this actor has been given one.
        environ = {"LOKY_MAX_CPU_COUNT": "1", **environ}
        content = user_code.dumps(build)
        self._call = self._actor.open.remote(_CHECKOUT, environ, str(Path.cwd()), content)

    def send(self, method: str, *arguments: object) -> None:
        self._call = self._actor.call.remote(method, arguments)

    def has_answered(self, wait: float = 0.0) -> bool:
        return bool(ray.wait([self._call], timeout=wait)[0])

    def receive(self) -> Any:
        """Return the result of the last call, or raise its error. The first call is `build`."""
        try:
            result, error = ray.get(self._call)
        except ray.exceptions.RayError as loss:
            raise WorkerLost(" ".join(str(loss).split())[-300:]) from None
        if isinstance(error, str):
            raise UserError(error)
        if error is not None:
            raise error
        return result

    def close(self, gracefully: bool = True) -> None:
        """`gracefully` lets the object's own `close` run first, unless it is busy."""
        with contextlib.suppress(ray.exceptions.RayError):
            if gracefully and self.has_answered():
                self.send("close")
                self.has_answered(SECONDS_TO_CLOSE)
            ray.kill(self._actor)


@functools.cache
def _actor_class() -> Any:
    class Troupe:
        """Defined in a function, so that it is sent as code to a node that cannot import it."""

        def open(
            self, paths: list[str], environ: dict[str, str], directory: str, build: bytes
        ) -> tuple[Any, Any]:
            with contextlib.suppress(OSError):  # so that a relative path means the same file
                os.chdir(directory)
            sys.path += paths
            os.environ.update(environ)
            try:
                self.target = pickle.loads(build)
            except ImportError as error:
                return None, (
                    f"The Ray node {platform.node()} cannot load troupe: {error}. "
                    "Install it there as it is here."
                )
            self.target, problem = self.call("__call__", ())
            return None, problem

        def call(self, method: str, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
            try:
                return getattr(self.target, method)(*arguments), None
            except Exception as error:
                error.add_note(f"On the Ray node {platform.node()}:\n{traceback.format_exc()}")
                return None, error

    return ray.remote(Troupe)
