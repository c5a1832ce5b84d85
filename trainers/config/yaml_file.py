"""Reading a YAML config file in any of the forms that people save one in."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ..contract import UserError

MAX_BYTES = 4_000_000  # a run's own config.yaml takes about 2,200 for each behavior
MAX_DEPTH = 12
MAX_VALUES = 200_000  # with aliases expanded, since a few of them can stand for gigabytes
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


def read(path: Path) -> dict[str, Any]:
    """Return the file's mapping. Values stay text, since YAML would misread `3e-4`, `010` and `no`.

    No setting gives the types of the values under `env_kwargs`, so those are inferred.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() == ".json":  # which is YAML, except that it may be indented with tabs
        content = content.replace(b"\t", b" ")
    return parse(content, str(path))


def parse(content: bytes, label: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise UserError(f"{label} is over {MAX_BYTES:,} bytes, the limit for a config file.")
    data = _parse(content, label, infer_types=False)
    if not isinstance(data, dict | None):
        raise UserError(
            f"{label} must hold lines such as 'lr: 3e-4', with a space after the colon."
        )
    return data or {}


def parse_line(text: str, label: str, infer_types: bool) -> Any:
    """Read a value, a list or a mapping that is written on one line."""
    return _parse(text.encode(errors="replace"), label, infer_types)


def _parse(content: bytes, label: str, infer_types: bool) -> Any:
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        return None if root is None else _to_data(root, itertools.count(), 0, infer_types)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "it has a tab; use spaces" if r"'\t'" in str(error.problem) else error.problem
        raise UserError(f"{label}, line {line}: {problem}.") from None
    except RecursionError:  # PyYAML recurses for each level, with no limit of its own
        raise UserError(f"{label} nests more than {MAX_DEPTH} levels deep.") from None
    except yaml.YAMLError:
        raise UserError(f"{label} is not UTF-8 text. Save it as UTF-8.") from None


def _to_data(node: yaml.Node, counter: Iterator[int], depth: int, infer_types: bool) -> Any:
    if next(counter) > MAX_VALUES or (depth == MAX_DEPTH and isinstance(node, yaml.CollectionNode)):
        limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
        raise _problem(f"with its aliases written out, it has over {limits}", node)
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":null"):
            return None
        return _inferred(node.value) if infer_types and not node.style else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_to_data(item, counter, depth + 1, infer_types) for item in node.value]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem("a key must be a name", key)
        if key.value in mapping:
            raise _problem(f"'{key.value}' is given twice; keep one", key)
        is_env_kwargs = key.value.lower().replace("-", "_").startswith("env_kwargs")
        mapping[key.value] = _to_data(value, counter, depth + 1, infer_types or is_env_kwargs)
    merged = mapping.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise _problem("'<<' takes the alias of a mapping", node)
        mapping = other | mapping
    return mapping


def _inferred(text: str) -> Any:
    if "," in text and re.fullmatch(r"\([^()]*\)", text):  # as Gymnasium's docs write a range
        return [_inferred(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text.lower().replace(".inf", "inf"))
    return _WORDS.get(text.lower(), text)


def _problem(text: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=node.start_mark)
