"""Checking the types and ranges of the arguments of `make`."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import NoReturn

import numpy as np

from .errors import UserError


def refuse(name: str, expected: str, value: object) -> NoReturn:
    raise UserError(f"{name} must be {expected}, not {value!r:.80}.")


def given(**values: object) -> dict[str, object]:
    """Drop the optional arguments that were left as None."""
    return {name: value for name, value in values.items() if value is not None}


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def require_whole(minimum: int, /, **values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Integral) and is_number(value) and int(value) >= minimum):
            refuse(name, f"a whole number, {minimum} or more", value)


def require_positive(expected: str, /, **values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and is_number(value) and float(value) > 0):
            refuse(name, f"{expected} above 0", value)


def require_bool(**values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            refuse(name, "True or False", value)


def require_text(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str):
            refuse(name, "a string", value)


def require_by_name(**values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
            refuse(name, "a dictionary whose keys are strings", value)


def parse_resize(resize: int | Sequence[int] | None) -> tuple[int, ...]:
    sides = [*resize] if isinstance(resize, Sequence) else [resize] if resize is not None else []
    if len(sides) > 2 or isinstance(resize, str | bytes):
        raise UserError(f"resize takes one side, or a height and a width, not {resize!r:.80}.")
    for side in sides:
        require_whole(1, resize=side)
    return (int(sides[0]), int(sides[-1])) if sides else ()
