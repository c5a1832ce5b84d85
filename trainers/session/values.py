"""From what a user typed to the value that a setting takes."""

import dataclasses
import math
import re
import shlex
import typing
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..errors import UserError
from ..settings import TINY

_NOTHING = ("none", "null", "~", "")
_SWITCH = {"true": True, "yes": True, "on": True, "1": True}
_SWITCH |= {"false": False, "no": False, "off": False, "0": False}
_MOST_ITEMS = 64
_LARGEST = 1e30  # well within float32


def convert(field: dataclasses.Field[Any], value: object, label: str) -> Any:
    """`value`, as text or not, in the type and range of `field`. `label` names it in errors."""
    options = typing.get_args(field.type)
    optional = type(None) in options
    kind = options[0] if optional else field.type
    if optional and (value is None or (kind is not str and _word(value) in _NOTHING)):
        return None
    low, high = field.metadata["low"], field.metadata["high"]
    try:
        if kind is str:
            return _text(value)
        if kind is bool:
            return _SWITCH[_word(value)]
        if kind in (int, float):
            return _number(value, kind is int, low, high)
        if kind == tuple[str, ...]:
            return _words(value)
        return tuple(_number(item, True, low, high) for item in _items(value))
    except (ArithmeticError, KeyError, TypeError, ValueError):
        wanted = _describe(kind, low, high)
        raise UserError(f"{label} must be {wanted}, not {_shown(value)}.") from None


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


def _shown(value: object) -> str:
    return repr(value) if len(repr(value)) < 60 else f"{repr(value)[:60]}..."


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
    if kind == tuple[str, ...]:
        return "a list of arguments, or a line of them with its quotes closed"
    floor = "" if low == -math.inf else " above 0" if low == TINY else f" from {low}"
    span = floor + ("" if high == math.inf else f" up to {high}")
    if kind in (int, float):
        return f"a {'whole ' if kind is int else ''}number{span}"
    return f"a list such as [64, 64], of at most {_MOST_ITEMS} whole numbers{span}"
