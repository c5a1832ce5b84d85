"""Reading one copy's `info` from that of a vector environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def of_copy(info: Any, index: int) -> dict[Any, Any]:
    """Each key holds an array by copy, and `_key` says which of the copies gave that key."""
    if isinstance(info, list | tuple):  # after Gymnasium's DictInfoToList
        return dict(info[index])
    found = {}
    for key, values in info.items():
        is_mask = isinstance(key, str) and key[:1] == "_" and key[1:] in info
        if is_mask or (f"_{key}" in info and not info[f"_{key}"][index]):
            continue
        if isinstance(values, Mapping):
            found[key] = of_copy(values, index)
        else:
            is_by_copy = isinstance(values, list | tuple) or np.ndim(values) > 0
            found[key] = values[index] if is_by_copy and index < len(values) else values
    return found
