"""Converting one value, as a user wrote it, to the type and range of its setting."""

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
from ..demonstrations.minari import store
from ..setting_fields import TINY, Setting
from ..settings import AUTO
from . import yaml_file

_NONE = ("none", "null", "~", "")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}
# No path can hold these. The other lone surrogates stand for a file name's undecodable bytes.
_NOT_TEXT = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_MAX_ITEMS = 100
_MAX_MAGNITUDE = 1e30  # well within the float32 of networks and of Unity's parameters
# Settings and flags that name a file. No shell expands the ~ in --flag=~/x or in a config file.
_PATHS = {"env", "store_dir", "name", "load", "config_file", "sampler", "video", "record", "export"}
_PATHS |= {"curriculum"}


def convert(field: Setting, value: object, label: str) -> Any:
    """Return `value`, text or not, in the type and range of `field`. `label` names it in errors."""
    options = typing.get_args(field.type)
    is_optional = type(None) in options
    kind = options[0] if is_optional else field.type
    # In free text, such as a run's name, "none" is an ordinary word.
    is_free_text = kind is str and field.name not in plugins.SETTINGS
    if is_optional and (value is None or (_word(value) in _NONE and not is_free_text)):
        return None
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str) and field.name != "info":  # a note, which names nothing
            require_text(item, label)
    try:
        if field.name in ("demos", "gail_demos", "cloning_demos"):
            return tuple(absolute(store.resolve(name)) for name in _paths(value, label))
        if field.name in plugins.LISTS:
            return tuple(map(plugins.canonical, _names(value)))
        if field.name == "critic_only":
            return _keys(value)
        if field.name in plugins.CLASSES:
            return plugins.canonical(_text(value))
        if kind is str:
            return expanded(_text(value)) if field.name in _PATHS else _text(value)
        if kind is bool:
            return _BOOLEANS[_word(value)]
        if kind in (int, float):
            return _number(value, kind, field.low, field.high)
        if choices := choices_of(field):
            return choices[choices.index(spelling(_text(value)))]
        if kind == Mapping[str, Any]:
            return _keyword_arguments(value, label)
        item_type = _item_type(kind)
        if typing.get_origin(kind) not in (tuple, list) or item_type not in (str, int, float):
            raise UserError(f"{label} cannot be set. Make it a number, bool, str or list of those.")
        if item_type is str:
            return _words(value)
        numbers = tuple(_number(item, item_type, field.low, field.high) for item in _items(value))
        if len(numbers) > _MAX_ITEMS or (kind == tuple[float, float] and len(numbers) != 2):
            raise ValueError
        return numbers
    except (ArithmeticError, KeyError, TypeError, ValueError):
        wanted = _describe(kind, field.low, field.high)
        given = repr(value) if len(repr(value)) < 60 else f"{repr(value)[:60]}..."
        raise UserError(f"{label} must be {wanted}, not {given}.") from None


def require_text(text: str, label: str) -> None:
    if found := _NOT_TEXT.search(text):
        raise UserError(f"{label} has the character {found[0]!r}, which no name can. Remove it.")


def mapping(value: object, label: str) -> Mapping[str, Any]:
    """Return a section of a file, which may be empty."""
    if not isinstance(value, Mapping | None):
        raise UserError(f"{label} must have its settings indented under it.")
    return value or {}


def spelling(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def expanded(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises on an unknown user)


def absolute(path: str) -> str:
    return str(Path(expanded(path)).absolute())


def is_auto(value: object) -> bool:
    return _word(value) == AUTO


def choices_of(field: Setting) -> tuple[str, ...]:
    options = typing.get_args(field.type)
    kind = options[0] if type(None) in options else field.type
    return typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()


def _item_type(kind: object) -> Any:
    return next(iter(typing.get_args(kind)), None)


def _keyword_arguments(value: object, label: str) -> dict[str, Any]:
    """Read a mapping of plain data, which may be written on one line."""
    if isinstance(value, str):
        value = yaml_file.parse_line(value, label, infer_types=True)
    if not (isinstance(value, Mapping) and all(str(key).isidentifier() for key in value)):
        raise TypeError
    arguments: dict[str, Any] = json.loads(json.dumps(dict(value), default=_to_json))
    model = arguments.get("xml_file")
    if isinstance(model, str) and os.path.isfile(model := expanded(model)):  # noqa: PTH113
        arguments["xml_file"] = str(Path(model).resolve())  # to mean the same from any folder
    return arguments


def _to_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _paths(value: object, label: str) -> tuple[str, ...]:
    """Read a list, a list written in brackets, or one path."""
    if isinstance(value, str) and value.strip().startswith("[") and value.strip().endswith("]"):
        value = yaml_file.parse_line(value, label, infer_types=False)
    elif isinstance(value, str):
        value = [value] if value else []
    return _words(value)


def _names(value: object) -> tuple[str, ...]:
    """Text is split at commas. YAML's escapes could hide a file's name from the trust rules."""
    if _word(value) in _NONE:
        return ()
    if isinstance(value, str):
        value = [name.strip(" '\"") for name in value.strip(" []").split(",") if name.strip()]
    return _words(value)


def _keys(value: object) -> tuple[str, ...]:
    """Their order means nothing, and a `Tuple` observation's keys are numbers."""
    if isinstance(value, list | tuple):
        value = [str(key) if type(key) is int else key for key in value]
    return tuple(sorted({*_names(value)}))


def _words(value: object) -> tuple[str, ...]:
    """Read a list, or split a line as a shell would, except that a backslash is not an escape."""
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


def _number(value: object, kind: type, low: float, high: float) -> float:
    exact = Decimal(str(value))  # a float would round whole numbers past 2^53
    if not (abs(exact) < _MAX_MAGNITUDE and low <= float(exact) <= high):
        raise ValueError
    if kind is int and (exact != int(exact) or abs(exact) >= 2**63):
        raise ValueError
    return int(exact) if kind is int else float(exact)


def _items(value: object) -> list[Any]:
    if isinstance(value, str):
        return re.findall(r"[^\s,]+", value.strip().strip("[]()"))
    return list(value) if isinstance(value, list | tuple) else [value]


def _describe(kind: object, low: float, high: float) -> str:
    if kind in (str, bool):
        return "text" if kind is str else "true or false"
    if typing.get_origin(kind) is typing.Literal:
        return f"one of {', '.join(typing.get_args(kind))}"
    if kind == Mapping[str, Any]:
        return "a mapping of plain values, such as {ctrl_cost_weight: 0.1}"
    if _item_type(kind) is str:
        return "a list such as [a, b], or text with its quotes closed"
    floor = {-math.inf: "", TINY: " above 0"}.get(low, f" from {low}")
    span = floor if high == math.inf else f"{floor} up to {high}"
    if kind in (int, float):
        return f"a {'whole ' if kind is int else ''}number{span}"
    if _item_type(kind) is int:
        return f"a list such as [64, 64], of at most {_MAX_ITEMS} whole numbers{span}"
    return f"a list of {'two ' if kind == tuple[float, float] else ''}numbers{span}"
