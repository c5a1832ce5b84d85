"""A dataset's metadata.json: the parts of its spaces, and the task that it was recorded in."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..episodes import InvalidFile

_MAX_BYTES = 10**8  # it lists the bounds of every pixel
_PLAIN_WORD = re.compile(r"[\w -]*")  # which cannot name a file, or a module's member


class Leaf(NamedTuple):
    """A space that is no Dict or Tuple."""

    path: tuple[str | int, ...]  # the column's name, then keys of Dicts and indices of Tuples
    shape: tuple[int, ...] | None = None  # of a Box

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path[1:])) or "observation"


@dataclass(frozen=True)
class Metadata:
    format: str
    episodes: int
    observations: list[Leaf]
    actions: list[Leaf]
    task: dict[str, Any]  # as in `Demonstrations`


def read(path: Path) -> Metadata:
    if path.stat().st_size > _MAX_BYTES:
        raise InvalidFile(f"has a {path.name} of over {_MAX_BYTES / 1e6:g} MB")
    try:
        data = json.loads(path.read_bytes())
        observations, actions = (
            [*_leaves(json.loads(data[f"{kind}_space"]), (f"{kind}s",))]
            for kind in ("observation", "action")
        )
        task = _task(json.loads(data.get("env_spec") or "{}"))
        metadata = Metadata(
            data["data_format"], data["total_episodes"], observations, actions, task
        )
        if not (isinstance(metadata.format, str) and isinstance(metadata.episodes, int)):
            raise TypeError
    except KeyError as error:
        raise InvalidFile(f"has no {error} in its {path.name}") from None
    except (AttributeError, RecursionError, TypeError, ValueError):
        raise InvalidFile(f"has a {path.name} that is not as Minari writes it") from None
    if not (observations and actions):
        raise InvalidFile("has only text as its observations or its actions")
    return metadata


def _leaves(space: Any, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    """Text, such as MiniGrid's mission, is left out, since no policy reads it."""
    if space["type"] in ("Dict", "Tuple"):
        parts = space["subspaces"]
        for key, part in parts.items() if space["type"] == "Dict" else enumerate(parts):
            yield from _leaves(part, (*path, key))
    elif space["type"] == "Box":
        if not all(isinstance(size, int) and size >= 0 for size in space["shape"]):
            raise TypeError
        yield Leaf(path, tuple(space["shape"]))
    elif space["type"] != "Text":
        yield Leaf(path)


def _task(spec: Any) -> dict[str, Any]:
    """The id and its arguments, if they make the task. Its entry points are never followed."""
    arguments = {
        key: value for key, value in spec.get("kwargs", {}).items() if key != "render_mode"
    }
    if not spec.get("id") or spec.get("additional_wrappers") or not _is_plain(arguments):
        return {}
    limit = spec.get("max_episode_steps")
    return {"env": spec["id"], "env_kwargs": arguments or None, "max_steps": limit}


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) or bool(_PLAIN_WORD.fullmatch(value))
