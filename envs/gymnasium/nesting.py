"""Walking the leaves of nested Dict and Tuple spaces."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

from ..errors import UserError

Keys = tuple[Any, ...]  # the path to a leaf


def leaves(space: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from leaves(part, (*keys, key))
    else:
        yield keys, space


def unsupported(subject: str, space: object, verb: str) -> UserError:
    kind, module = type(space).__name__, type(space).__module__
    described = f"{kind} space" if isinstance(space, spaces.Space) else f"{module}.{kind}"
    return UserError(
        f"{subject} a {described}, which troupe cannot {verb}. Use Box, Discrete, "
        "MultiDiscrete or MultiBinary from gymnasium.spaces, or a Dict or Tuple."
    )


def shape_of(space: spaces.Space[Any]) -> tuple[int, ...]:
    return tuple(map(int, space.shape or ()))
