"""The action masks of a vector environment's copies."""

from collections.abc import Iterable
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from ...batch import Array, Spec
from ..multi_agent.masks import KEY
from ..objects.vector_infos import of_copy
from ..wrappers.layers import layers
from .masks import METHOD, ActionMasks, mask_column


class VectorMasks:
    def __init__(self, name: str, spec: Spec, env: Any) -> None:
        inner = layers(env)[-1]
        copies = inner.envs if isinstance(inner, SyncVectorEnv) else [None] * env.num_envs
        self._readers = [ActionMasks(name, spec, copy) for copy in copies]
        self._has_method = self._readers[0].has_method
        asks = isinstance(inner, AsyncVectorEnv) and all(inner.call("has_wrapper_attr", METHOD))
        self._remote = inner if asks else None
        self._latest: dict[int, Array | None] = {}

    def update(self, batch: Any, info: Any, copies: Iterable[int]) -> None:
        """Read the masks of those `copies`, after a step or a reset."""
        sources = [each for each in (batch, info) if isinstance(each, dict) and KEY in each]
        given: Any = {KEY: self._remote.call(METHOD)} if self._remote else None
        if given is None and sources:
            given = {key: sources[0][key] for key in (KEY, f"_{KEY}") if key in sources[0]}
        if given is None and isinstance(info, list):  # after Gymnasium's DictInfoToList
            given = info
        if given is not None or self._has_method or self._latest:
            for index in copies:
                self._latest[index] = self._readers[index].read(None, of_copy(given or {}, index))

    def column(self, endings: int, waiting: Array) -> Array | None:
        """Build `Step.masks`. Every choice is allowed in an ending."""
        if not self._latest:
            return None
        return mask_column([*[None] * endings, *map(self._latest.get, waiting.tolist())])
