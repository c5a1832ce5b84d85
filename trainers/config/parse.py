"""From what a user typed to the value that a setting takes."""

import json
import math
import os
import re
import shlex
import typing
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from .. import plugins
from ..contract import UserError
from ..setting_fields import TINY, Setting
from . import yaml_file

_NOTHING = ("none", "null", "~", "")
_SWITCH = {"true": True, "yes": True, "on": True, "1": True}
_SWITCH |= {"false": False, "no": False, "off": False, "0": False}
_MOST_ITEMS = 100
# Settings and flags that name files. A shell leaves the ~ of --flag=~/x, and of a file's text.
_PATHS = {"env", "demos", "store_dir", "name", "load", "config_file", "sampler"}
_PATHS |= {"callbacks", "video", "record", "export"}
_LARGEST = 1e30  # well within float32


def convert(field: Setting, value: object, label: str) -> Any:
    """`value`, as text or not, in the type and range of `field`. `label` names it in errors."""
    options = typing.get_args(field.type)
    optional = type(None) in options
    kind = options[0] if optional else field.type
    if optional and (value is None or (_can_be_unsaid(field, kind) and _word(value) in _NOTHING)):
        return None
    low, high = field.low, field.high
    try:
        if kind is str:
            return expanded(_text(value)) if field.name in _PATHS else _text(value)
        if kind is bool:
            return _SWITCH[_word(value)]
        if kind in (int, float):
            return _number(value, kind is int, low, high)
        if choices := choices_of(field):
            return choices[choices.index(spelling(_text(value)))]
        if kind == Mapping[str, Any]:
            return _arguments(value, label)
        if typing.get_origin(kind) not in (tuple, list) or _item(kind) not in (str, int, float):
            raise UserError(f"{label} cannot be set. Make it a number, bool, str or list of those.")
        if _item(kind) is str:
            return _paths(value, label) if field.name in _PATHS else _words(value)
        numbers = [_number(it, _item(kind) is int, low, high) for it in _items(value)]
        if kind == tuple[float, float] and len(numbers) != 2:
            raise ValueError
        return tuple(numbers)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        wanted = _describe(kind, low, high)
        raise UserError(f"{label} must be {wanted}, not {_shown(value)}.") from None


def expanded(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises on an unknown user)


def choices_of(field: Setting) -> tuple[str, ...]:
    return typing.get_args(field.type) if typing.get_origin(field.type) is typing.Literal else ()


def number(value: object, label: str, largest: float) -> float:
    try:
        return _number(value, False, -largest, largest)
    except (ArithmeticError, ValueError):
        raise UserError(f"{label} must be a number, not {_shown(value)}.") from None


def mapping(value: object, label: str) -> Mapping[str, Any]:
    """A section of a file, which may be empty."""
    if not isinstance(value, Mapping | None):
        raise UserError(f"{label} must have its settings indented under it.")
    return value or {}


def spelling(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _can_be_unsaid(field: Setting, kind: object) -> bool:
    """In free text, such as a run's name, "none" is a word like any other."""
    return kind is not str or field.name in plugins.SETTINGS


def _item(kind: object) -> object:
    return next(iter(typing.get_args(kind)), None)


def _shown(value: object) -> str:
    return repr(value) if len(repr(value)) < 60 else f"{repr(value)[:60]}..."


def _arguments(value: object, label: str) -> dict[str, Any]:
    """A mapping of plain data, or one spelt on a line."""
    if isinstance(value, str):
        value = yaml_file.typed(value, label)
    if not (isinstance(value, Mapping) and all(str(key).isidentifier() for key in value)):
        raise TypeError
    arguments: dict[str, Any] = json.loads(json.dumps(dict(value), default=_plain))
    model = arguments.get("xml_file")
    if isinstance(model, str) and os.path.isfile(model := expanded(model)):  # noqa: PTH113
        arguments["xml_file"] = str(Path(model).resolve())  # to mean the same from any folder
    return arguments


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fspath(value)


def _paths(value: object, label: str) -> tuple[str, ...]:
    """A list, one that is spelt in brackets, or else one path."""
    if isinstance(value, str):
        is_list = value.strip().startswith("[") and value.strip().endswith("]")
        value = yaml_file.untyped(value, label) if is_list else [value] * bool(value)
    return tuple(map(expanded, _words(value)))


def _words(value: object) -> tuple[str, ...]:
    """A list, or a line as a shell would split it, except that a backslash is itself."""
    if isinstance(value, str):
        line = shlex.shlex(value, posix=True)
        line.whitespace_split, line.escape, line.commenters = True, "", ""
        value = list(line)
    if not isinstance(value, list | tuple) or any("\0" in _text(word) for word in value):
        raise TypeError
    return tuple(value)


def _word(value: object) -> str:
    return str(value).strip().lower()


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _number(value: object, whole: bool, low: float, high: float) -> float:
    number = Decimal(str(value))  # exact, for whole numbers past 2^53
    if not (abs(number) < _LARGEST and low <= float(number) <= high):
        raise ValueError
    if whole and (number != int(number) or abs(number) >= 2**63):
        raise ValueError
    return int(number) if whole else float(number)


def _items(value: object) -> list[object]:
    if isinstance(value, str):
        value = re.findall(r"[^\s,]+", value.strip().strip("[]()"))
    items = list(value) if isinstance(value, list | tuple) else [value]
    if len(items) > _MOST_ITEMS:
        raise ValueError
    return items


def _describe(kind: object, low: float, high: float) -> str:
    if kind in (str, bool):
        return "text" if kind is str else "true or false"
    if typing.get_origin(kind) is typing.Literal:
        return f"one of {', '.join(typing.get_args(kind))}"
    if kind == Mapping[str, Any]:
        return "a mapping of plain values, such as {ctrl_cost_weight: 0.1}"
    if _item(kind) is str:
        return "a list such as [a, b], or text with its quotes closed"
    floor = "" if low == -math.inf else " above 0" if low == TINY else f" from {low}"
    span = floor + ("" if high == math.inf else f" up to {high}")
    if kind in (int, float):
        return f"a {'whole ' if kind is int else ''}number{span}"
    if _item(kind) is not int:
        return f"a list of {'two ' * (kind == tuple[float, float])}numbers{span}"
    return f"a list such as [64, 64], of at most {_MOST_ITEMS} whole numbers{span}"
