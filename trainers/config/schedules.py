"""Settings that are given as functions of progress, which runs from 0 to 1 over the budget."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..contract import UserError
from ..setting_fields import TINY, Setting, fields
from ..settings import AUTO, MAY_BE_AUTO, SIGNALS
from .values import convert, spelling

MARKER = "scheduled"  # what a stored config has in place of a function


@dataclass(frozen=True)
class Schedule:
    field: Setting
    label: str
    function: Callable[[float], Any] | None  # None if a stored config only says that it had one

    def at(self, progress: float) -> float:
        """The setting's value, checked against its range."""
        if self.function is None:
            raise UserError(
                f"{self.label} was a function of progress, which a run cannot store. Give "
                f"trainers.train that function again, or give {self.field.name} a number."
            )
        try:
            value = self.function(progress)
        except Exception as error:
            raise UserError(
                f"The schedule of {self.label} failed at progress {progress:g}. It must take one "
                f"number, from 0 to 1. {type(error).__name__}: {error}"
            ) from error
        if getattr(value, "ndim", None) == 0:  # of numpy or torch
            value = value.item()
        low, high = self.field.low, self.field.high
        # A function may pass a bound by rounding, or decay to 0 where a setting must be above it.
        if isinstance(value, float | int) and low - 2 * TINY <= value <= high + 2 * TINY:
            value = min(max(value, low), high)
        label = f"{self.label} at progress {progress:g}"
        number: float = convert(dataclasses.replace(self.field, type=float), value, label)
        return number


def read(field: Setting, value: object, label: str) -> Schedule | None:
    """The schedule that `value` is or stands for, if it is one."""
    is_float = field.type in (float, float | None)
    if is_float and isinstance(value, str) and spelling(value) == MARKER:
        return Schedule(field, label, None)
    if not callable(value) or isinstance(value, type):
        return None
    if field.type in (str, str | None):
        raise UserError(f"{label} takes a name or a class, and not a function or an instance.")
    if not is_float or field.is_structural:
        raise _constant(label)
    return Schedule(field, label, value)


def among(values: Mapping[str, Any]) -> dict[str, Schedule]:
    return {name: value for name, value in values.items() if isinstance(value, Schedule)}


def build_settings(group: Any, values: Mapping[str, Any]) -> Any:
    """An algorithm's settings, with each schedule tried out and replaced by its largest value.

    So a part that a weight of 0 leaves out, such as curiosity, is built if it is ever needed.
    """
    own = {name: values[name] for name in fields(group) if name in values}
    automatic = tuple(name for name in MAY_BE_AUTO if own.get(name) == AUTO)
    own = {name: value for name, value in own.items() if name not in automatic}
    scheduled = among(own)
    for name, schedule in scheduled.items():
        own[name] = max(schedule.at(tenth / 10) for tenth in range(11))
    for signal, weight in SIGNALS.items():
        if weight in scheduled and own.get(f"{signal}_gamma") is not None:
            own[weight] = own[weight] or TINY  # its value head needs its bonuses, even if all are 0
    settings = group(**own, scheduled=tuple(scheduled), automatic=automatic)
    implied = settings.for_budget(frames) if (frames := values.get("frames")) else {}
    implied |= settings.implied_by(own.keys())
    implied = {name: value for name, value in implied.items() if name not in own}
    settings = dataclasses.replace(settings, **implied)
    if refused := scheduled.keys() & settings.constant_settings():
        raise _constant(scheduled[min(refused)].label)
    return settings


def follow(settings: Any, schedules: Mapping[str, Schedule], progress: float) -> None:
    """Change a learner's own copy of its settings in place, since all of its parts share that."""
    for name, schedule in schedules.items():
        object.__setattr__(settings, name, schedule.at(progress))


def _constant(label: str) -> UserError:
    return UserError(
        f"{label} cannot follow a schedule with this algorithm and these settings. "
        "Give it a constant value."
    )
