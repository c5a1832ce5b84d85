"""Reading a YAML config file as people really save them."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ..contract import UserError

MOST_BYTES = 4_000_000  # a run's own config.yaml takes about 1,300 for each behavior
MOST_DEPTH = 12
MOST_VALUES = 200_000  # with aliases written out, as a few of them can stand for gigabytes
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


def read(path: Path) -> dict[str, Any]:
    """The file's mapping. Values stay text, since YAML would misread `3e-4`, `010` and `no`.

    Only those under `env_kwargs` are `typed`.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    return parse(content, str(path))


def parse(content: bytes, label: str) -> dict[str, Any]:
    if len(content) > MOST_BYTES:
        raise UserError(f"{label} is over {MOST_BYTES:,} bytes, the limit for a config file.")
    data = _parse(content, label, guess=False)
    if not isinstance(data, dict | None):
        raise UserError(
            f"{label} must hold lines such as 'lr: 3e-4', with a space after the colon."
        )
    return data or {}


def typed(text: str, label: str) -> Any:
    """A value that no setting describes, so that its spelling has to give its type."""
    return _parse(text.encode(errors="replace"), label, guess=True)


def untyped(text: str, label: str) -> Any:
    """A list or a mapping on one line, whose values stay text."""
    return _parse(text.encode(errors="replace"), label, guess=False)


def _parse(content: bytes, label: str, guess: bool) -> Any:
    try:
        root = yaml.compose(content, _ShallowLoader)
        return None if root is None else _plain(root, itertools.count(), 0, guess)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "it has a tab; use spaces" if r"'\t'" in str(error.problem) else error.problem
        raise UserError(f"{label}, line {line}: {problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{label} is not UTF-8 text. Save it as UTF-8.") from None


class _ShallowLoader(yaml.SafeLoader):
    """PyYAML recurses for each level of a file, with no limit of its own."""

    depth = 0

    def get_event(self) -> yaml.Event:
        event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
        self.depth += isinstance(event, yaml.CollectionStartEvent)
        self.depth -= isinstance(event, yaml.CollectionEndEvent)
        if self.depth > MOST_DEPTH:
            raise _problem(f"it nests more than {MOST_DEPTH} levels deep", event)
        return event


def _plain(node: yaml.Node, values: Iterator[int], depth: int, guess: bool) -> Any:
    if next(values) > MOST_VALUES or depth > MOST_DEPTH:
        limits = f"{MOST_VALUES:,} values or {MOST_DEPTH} levels"
        raise _problem(f"with its aliases written out, it has over {limits}", node)
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":null"):
            return None
        return _guessed(node.value) if guess and not node.style else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, values, depth + 1, guess) for item in node.value]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem("a key must be a name", key)
        if key.value in mapping:
            raise _problem(f"'{key.value}' is given twice; keep one", key)
        untyped = guess or key.value.lower().replace("-", "_").startswith("env_kwargs")
        mapping[key.value] = _plain(value, values, depth + 1, untyped)
    merged = mapping.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise _problem("'<<' takes the alias of a mapping", node)
        mapping = other | mapping
    return mapping


def _guessed(text: str) -> Any:
    if "," in text and re.fullmatch(r"\([^()]*\)", text):  # as Gymnasium's docs spell a range
        return [_guessed(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text.lower().replace(".inf", "inf"))
    return _WORDS.get(text.lower(), text)


def _problem(text: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=where.start_mark)
