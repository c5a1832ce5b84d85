"""One agent's action masks: from `action_masks()`, or `action_mask` in an observation or info."""

import contextlib
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...batch import Array, Spec
from ...errors import UserError, warn
from ..failures import explain
from ..multi_agent import masks
from ..wrappers.layers import attributes, layers

METHOD = "action_masks"  # as sb3-contrib's MaskablePPO calls it


class ActionMasks:
    def __init__(self, name: str, spec: Spec, env: Any) -> None:
        self._name, self._spec = name, spec
        owners = [layer for layer in layers(env) if _has_mask_method(layer)]
        self._owner = owners[0] if owners and spec.branches else None
        self.has_method = self._owner is not None
        self._is_dict = [*spec.observations] != ["observation"]
        spaces = [attributes(layer).get("_action_space") for layer in layers(env)[:-1]]
        self._changes_actions = any(space is not None for space in spaces)

    def read(self, observation: object, info: object) -> Array | None:
        """Return bool [sum(branches)], or None if the environment gives no mask."""
        if self.has_method:
            try:
                mask = getattr(self._owner, METHOD)
                mask = mask() if callable(mask) else mask
            except NotImplementedError:  # a base class's placeholder
                mask = None
            except Exception as error:
                raise explain(self._name, f"in {METHOD}()", error) from error
            if mask is not None:
                return self.convert(mask)
        if self._is_dict and isinstance(observation, dict) and masks.KEY in observation:
            return self.convert(observation[masks.KEY])
        if info and isinstance(info, dict) and masks.KEY in info:
            return self.convert(info[masks.KEY])
        return None

    def convert(self, mask: Any) -> Array | None:
        """A mask is one array, one for each branch, or nested as `action_space.sample` takes it."""
        if self._spec.parts and isinstance(mask, Mapping | tuple):
            with contextlib.suppress(LookupError, TypeError):  # `read` says what it should be
                mask = self._by_branch(mask)
        try:
            return masks.read(self._name, self._spec.branches, {masks.KEY: mask}, None)
        except UserError:
            if not self._changes_actions:
                raise
        _warn_of_misfit(self._name)
        return None

    def _by_branch(self, mask: Any) -> list[Any]:
        spec, found = self._spec, []
        if isinstance(mask, tuple) and len(mask) != len({part.path[:1] for part in spec.parts}):
            return [*mask]
        for part in sorted(spec.parts, key=lambda part: part.column):
            if (branch := part.column - spec.continuous) >= 0:
                leaf = mask
                for key in part.path:
                    leaf = None if leaf is None else leaf[key]
                choices = sum(spec.branches[branch : branch + len(part.firsts)])
                found.append([True] * choices if leaf is None else leaf)
        return found


@functools.cache
def _warn_of_misfit(name: str) -> None:
    warn(f"Ignoring the action mask of {name}, which does not fit the actions of its wrapper.")


def _has_mask_method(layer: object) -> bool:
    """One that needs arguments, such as a player, is for the environment's own use."""
    if METHOD not in dir(layer):
        return False
    if inspect.isfunction(method := inspect.getattr_static(layer, METHOD, None)):
        needed = method.__code__.co_argcount - len(method.__defaults__ or ())
        return needed <= 1
    return True


def mask_column(rows: Sequence[Array | None]) -> Array | None:
    """Build `Step.masks`. A row with no mask allows every choice."""
    for given in rows:
        if given is not None:
            allowed = np.ones_like(given)
            return np.array([allowed if row is None else row for row in rows])
    return None
