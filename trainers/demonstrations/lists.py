"""Episodes that other programs wrote, which say neither their spaces nor how they ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .episodes import Episode, Flaw, require_size

_MOST_DEPTH = 6
_ITEM_BYTES = 40  # what numpy needs for each item of a list, while it makes an array of them
_SHAPE = "a list of [observations, actions, rewards] episodes"


def episodes_of(data: Any) -> list[Episode]:
    """One that is shorter than the longest is taken to have ended by itself."""
    if not isinstance(data, list):
        raise Flaw(f"is not {_SHAPE}")
    numbers = _Numbers()
    pairs = [[numbers.array(column) for column in _columns(it)] for it in data]
    longest = max((len(actions) for _, actions in pairs), default=0)
    episodes = []
    for number, (seen, actions) in enumerate(pairs, 1):
        if len(seen) - len(actions) not in (0, 1):
            counts = f"{len(seen)} observations for {len(actions)} actions"
            raise Flaw(f"has {counts} in episode {number}")
        if len(seen) == len(actions):  # the last that is known stands for where it led
            seen = np.concatenate([seen, seen[-1:]])
        if len(actions):
            episodes.append(Episode([seen], actions, terminated=len(actions) < longest))
    return episodes


def _columns(episode: Any) -> Sequence[Any]:
    match episode:
        case [seen, actions] | [seen, actions, _]:
            return seen, actions
        case {"states": seen, "actions": actions} | {"observations": seen, "actions": actions}:
            return seen, actions
    raise Flaw(f"is not {_SHAPE}")


class _Numbers:
    """Makes arrays, and counts as it goes: a small pickle can name one list many times over."""

    def __init__(self) -> None:
        self._bytes = 0
        self._sizes: dict[tuple[int, int], int] = {}  # by a list's identity and depth

    def array(self, column: Any) -> np.ndarray:
        self._bytes += self._size(column, 0)
        require_size(self._bytes)
        try:
            values = np.asarray(column)
        except ValueError:
            raise Flaw("has observations or actions of uneven shapes in one episode") from None
        if not values.ndim or values.dtype.kind not in "biuf":
            raise Flaw(f"is not {_SHAPE}")
        return values

    def _size(self, item: Any, depth: int) -> int:
        if depth > _MOST_DEPTH:
            raise Flaw(f"has lists that are nested over {_MOST_DEPTH} deep")
        if isinstance(item, list):
            if (key := (id(item), depth)) not in self._sizes:
                self._sizes[key] = sum(_ITEM_BYTES + self._size(it, depth + 1) for it in item)
            return self._sizes[key]
        if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
            return max(item.nbytes, len(item) if item.ndim else 0)
        if isinstance(item, int | float):
            return 0
        raise Flaw("has observations or actions that are not plain numbers")
