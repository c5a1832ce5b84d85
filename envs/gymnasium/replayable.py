"""What every copy has, however many agents it holds: a seed, and episodes that can be repeated."""

import logging
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from ..batch import Array
from ..errors import UserError
from . import infos
from .failures import explain
from .recipe import Recipe, accepts
from .streams import Streams


class Replayable(ABC):
    """A row holds all the actions of one step."""

    def __init__(self, recipe: Recipe, env: Any, seed: int) -> None:
        self.env = env
        self._name = recipe.name
        self._seed = seed
        self._time_limit = recipe.max_steps or math.inf
        self._streams: Streams | None = None  # found once the environment is seeded
        self._opening: dict[str, Any] | None = None  # theirs, if the seed did not open this episode
        self._seen: list[Array] = []
        self._earned = 0.0
        self.steps = 0  # of this episode
        self.infos: infos.Sums = {}

    @abstractmethod
    def reset(self) -> object:
        """Begin an episode."""

    @abstractmethod
    def replay(self, row: Array) -> bool:
        """Take a step, and say whether the episode goes on."""

    @abstractmethod
    def idle_row(self) -> list[float]:
        """One that may be played now."""

    @abstractmethod
    def _broke(self, rule: str) -> UserError:
        """What to say of an environment that departs from its API."""

    def bookmark(self) -> dict[str, Any]:
        """How this episode began, and a fingerprint of where it has got to."""
        seen = zlib.crc32(b"".join(part.tobytes() for part in self._seen))
        began = {"seed": self._seed, "opening": self._opening}
        return {**began, "seen": seen, "earned": self._earned, "infos": deepcopy(self.infos)}

    def reopen(self, bookmark: Mapping[str, Any]) -> None:
        """Begin the bookmarked episode again."""
        self._seed, self._streams = bookmark["seed"], None
        self.reset()  # what an environment makes from its seed, it makes now
        if bookmark["opening"] is not None:
            Streams(self.env).restore(bookmark["opening"])
            self.reset()

    def is_at(self, bookmark: Mapping[str, Any]) -> bool:
        own = self.bookmark()
        return all(own.get(mark) == bookmark.get(mark) for mark in ("seen", "earned", "present"))

    def close(self) -> None:
        try:
            if hasattr(self.env, "close"):
                self.env.close()
        except Exception as error:  # the work is done, and should not be lost over this
            logging.getLogger("troupe").warning("%s", explain(self._name, "in close()", error))

    def _open(self, returns: str) -> tuple[Any, dict[Any, Any]]:
        """Reset the environment. Only the first is seeded: the rest carry on its random stream."""
        self._opening = self._streams.state() if self._streams else None
        self.steps, self._earned = 0, 0.0
        try:
            result = self.env.reset(seed=None if self._streams else self._seed)
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
                self._check_reset_signature()
            raise explain(self._name, "in reset()", error) from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self._broke(f"its reset() must return {returns}")
        self._streams = self._streams or Streams(self.env)
        return result

    def _check_reset_signature(self) -> None:
        if not accepts(getattr(self.env, "unwrapped", self.env).reset, "seed"):
            raise self._broke("it must define reset(self, *, seed=None, options=None)")
