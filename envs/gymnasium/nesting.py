"""Walking the leaves of nested Dict and Tuple spaces."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

Keys = tuple[Any, ...]  # the path to a leaf


def leaves(space: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from leaves(part, (*keys, key))
    else:
        yield keys, space


def describe(space: object) -> str:
    kind = type(space)
    if isinstance(space, spaces.Space):
        return f"a {kind.__name__} space"
    return f"a {kind.__module__}.{kind.__name__}"


def shape_of(space: spaces.Space[Any]) -> tuple[int, ...]:
    return tuple(map(int, space.shape or ()))
