"""Declaring a setting as a field of a frozen dataclass, with its help text and its range."""

import dataclasses
import functools
import math
import typing
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

TINY = 1e-12  # the lower bound of a setting that must be positive


@dataclass(frozen=True)
class Setting:
    """What is known of one setting. The range applies to a number, or to each one in a list."""

    name: str
    type: Any
    default: Any
    help: str = "A setting of the algorithm"
    low: float = -math.inf
    high: float = math.inf
    is_structural: bool = False
    is_fixed: bool = False


def setting(default: T, help: str, low: float = 0, high: float = math.inf) -> T:
    """Declare a setting. To change only an inherited one's default, write `name: type = value`."""
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high})


def structural(default: T, help: str, low: float = 0, high: float = math.inf) -> T:
    """A setting that shapes the networks, so that stored weights need the same value."""
    metadata = {"help": help, "low": low, "high": high, "is_structural": True}
    return dataclasses.field(default=default, metadata=metadata)


def fixed(value: T) -> T:
    """A field that shared code reads, but that users of this algorithm cannot set."""
    return dataclasses.field(default=value, metadata={"is_fixed": True})


def fields(*groups: type) -> dict[str, Setting]:
    """The settings of these dataclasses that users can set, by name."""
    return {each.name: each for group in groups for each in _declared(group) if not each.is_fixed}


def fixed_names(group: type) -> set[str]:
    return {each.name for each in _declared(group) if each.is_fixed}


def narrowed(settings: object, group: type[T], **changes: Any) -> T:
    """An instance of `group`, with the values that `settings` has for its fields."""
    names = [each.name for each in _declared(typing.cast(type, group)) if each.name not in changes]
    return group(**{name: getattr(settings, name) for name in names}, **changes)


@functools.cache
def _declared(group: type) -> list[Setting]:
    types = typing.get_type_hints(group)  # a user's annotations may be strings
    return [
        Setting(field.name, types[field.name], field.default, **_metadata(group, field.name))
        for field in dataclasses.fields(group)
    ]


def _metadata(group: type, name: str) -> dict[str, Any]:
    """That of the nearest class that gave the field any."""
    for base in group.__mro__:
        field = vars(base).get("__dataclass_fields__", {}).get(name)
        if field and field.metadata.keys() & {"help", "is_fixed"}:
            return dict(field.metadata)
    return {}
