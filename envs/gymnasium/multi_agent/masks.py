"""PettingZoo's action masks, which come in an observation or in an info."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...batch import Array
from ...errors import UserError

KEY = "action_mask"


def read(name: str, branches: Sequence[int], observation: object, info: object) -> Array | None:
    """Return the mask, bool [sum(branches)]. A branch with no allowed choice allows them all."""
    sources = [source for source in (observation, info) if isinstance(source, Mapping)]
    given = [source[KEY] for source in sources if KEY in source]
    if not branches or not given or given[0] is None:
        return None
    try:
        mask = _flat(given[0])
    except (TypeError, ValueError):
        mask = np.zeros(0, bool)
    if len(mask) != sum(branches):
        raise UserError(
            f"{name} gave the {KEY} {given[0]!r}. Give a 0 or a 1 for each of its "
            f"{sum(branches)} choices, in one array or in a tuple with one for each branch."
        )
    start = 0
    for size in branches:
        if not mask[start : start + size].any():
            mask[start : start + size] = True
        start += size
    return mask


def _flat(mask: Any) -> Array:
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        return np.concatenate([_flat(part) for part in mask])
    flags = np.asarray(mask, np.float32).ravel()
    if not (flags >= 0).all():  # a mask to add to logits, in which 0 means the opposite
        raise ValueError
    return flags.astype(bool)
