"""Reading the copies' `info` from that of a vector environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...batch import Array
from .. import infos

_BOOKKEEPING = ("env_id", "players", "elapsed_step")  # that EnvPool and ale-py add, with no masks


def of_copy(info: Any, index: int) -> dict[Any, Any]:
    """Each key holds an array by copy, and `_key` says which of the copies gave that key."""
    if isinstance(info, list | tuple):  # after Gymnasium's DictInfoToList
        return dict(info[index])
    found = {}
    for key, values in info.items():
        if not _is_mask(info, key) and (f"_{key}" not in info or info[f"_{key}"][index]):
            found[key] = (of_copy if isinstance(values, Mapping) else _item)(values, index)
    return found


def add(sums: infos.Sums, info: Any, copies: Array, prefix: str = "info") -> None:
    """As `infos.add` for each copy that `copies` flags, with one sum for an array of numbers."""
    if isinstance(info, list | tuple):
        for index in copies.nonzero()[0].tolist():
            infos.add(sums, info[index])
        return
    for key, values in info.items():
        mask = info.get(f"_{key}")
        if (mask is None and key in _BOOKKEEPING) or _is_mask(info, key):
            continue
        given = copies if mask is None else np.logical_and(copies, mask)
        if isinstance(values, Mapping):
            if prefix == "info":
                add(sums, values, given, f"{prefix}/{key}")
        elif not (isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.ndim):
            for index in given.nonzero()[0].tolist():
                infos.add(sums, {key: _item(values, index)}, prefix)
        elif values.size == len(values) == len(copies):
            infos.add_all(sums, f"{prefix}/{key}", values.ravel()[given])


def success(sums: infos.Sums, info: Any, index: int) -> bool | None:
    """As `infos.add_success`, for a copy whose episode has ended."""
    is_given = not isinstance(info, Mapping) or infos.SUCCESS in info
    return infos.add_success(sums, of_copy(info, index)) if is_given else None


def costs(info: Any, copies: Array) -> Array:
    """The cost of each copy that `copies` flags, and 0 for the others."""
    found = np.zeros(len(copies), np.float32)
    if isinstance(info, Mapping):
        info = {key: info[key] for key in ("cost", "_cost") if key in info}
    for index in copies.nonzero()[0].tolist() if len(info) else ():
        found[index] = infos.cost(of_copy(info, index))
    return found


def _is_mask(info: Mapping[Any, Any], key: object) -> bool:
    return isinstance(key, str) and key[:1] == "_" and key[1:] in info


def _item(values: Any, index: int) -> Any:
    is_by_copy = isinstance(values, list | tuple) or np.ndim(values) > 0
    return values[index] if is_by_copy and index < len(values) else values
