"""Environment parameters as files write them: numbers, samplers and curricula of lessons."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..contract import UserError
from ..errors import unknown
from ..setting_fields import Setting, fields, setting
from .values import convert, mapping, spelling

Value = float | tuple[Any, ...]  # as `Env.set_parameters` takes it

_SAMPLERS: dict[str, dict[str, Any]] = {  # with the defaults of ML-Agents
    "constant": {"value": 0},
    "uniform": {"min_value": 0, "max_value": 1},
    "gaussian": {"mean": 1, "st_dev": 1},
    "multirangeuniform": {"intervals": [[0, 1]]},
}
_DEFAULT_WINDOW = 100  # episodes to average the reward over, if a lesson has no minimum length
_NUMBER = Setting("", float, 0.0)


@dataclass(frozen=True)
class CompletionCriteria:
    """The criteria that complete a lesson."""

    behavior: str | None = setting(None, "The behavior to measure; by default, all of them")
    measure: Literal["reward", "progress"] = setting("reward", "What to measure")
    threshold: float = setting(0.0, "The value that the measure must exceed", -math.inf)
    min_lesson_length: int = setting(0, "Minimum number of episodes in the lesson")
    signal_smoothing: bool = setting(True, "Smooth the reward: 0.75 new, 0.25 previous")
    require_reset: bool = setting(False, "Reset the scene when the next lesson starts")
    window: int | None = setting(None, "Episodes to average; by default, min_lesson_length", 1)

    @property
    def episodes(self) -> int:
        """The number of episodes that the reward is averaged over."""
        return self.window or self.min_lesson_length or _DEFAULT_WINDOW


@dataclass(frozen=True)
class Lesson:
    name: str
    value: Value
    goal: CompletionCriteria | None = None


def read(name: str, given: object, label: str, window: int | None = None) -> tuple[Lesson, ...]:
    """Return a parameter's lessons, by default with `window`. A plain value is one lesson."""
    if not name.isascii():
        raise UserError(f"Unity takes only ASCII in the name of a parameter. Rename {label}.")
    if not (isinstance(given, Mapping) and "curriculum" in map(spelling, given)):
        return (Lesson("", _value(given, label)),)
    entries = _section(given, ["curriculum"], label)["curriculum"]
    if not (isinstance(entries, list) and entries):
        raise UserError(f"The curriculum of {label} must be a list, with a '-' before each lesson.")
    return tuple(
        _lesson(entry, index, f"lesson {index} of {label}", index == len(entries) - 1, window)
        for index, entry in enumerate(entries)
    )


def as_data(parameters: Mapping[str, tuple[Lesson, ...]]) -> dict[str, Any]:
    """Return what `read` reads back, with the keys of ML-Agents."""

    def entry(lesson: Lesson) -> dict[str, Any]:
        goal = {"completion_criteria": dataclasses.asdict(lesson.goal)} if lesson.goal else {}
        return {"name": lesson.name, "value": _value_as_data(lesson.value), **goal}

    return {
        name: {"curriculum": [*map(entry, lessons)]}
        if lessons[0].name
        else _value_as_data(lessons[0].value)
        for name, lessons in parameters.items()
    }


def all_criteria(parameters: Mapping[str, tuple[Lesson, ...]]) -> list[CompletionCriteria]:
    return [lesson.goal for lessons in parameters.values() for lesson in lessons if lesson.goal]


def _lesson(given: object, index: int, label: str, is_last: bool, window: int | None) -> Lesson:
    if isinstance(given, Mapping) and given.keys() == {f"Lesson{index}"}:
        [given] = given.values()  # as ML-Agents' upgrade_config writes it
    entry = _section(given, ["name", "value", "completion_criteria"], label)
    name = str(entry.get("name") or f"Lesson{index}")
    value = _value(entry.get("value"), f"The value of {label}")
    if is_last:  # there is nothing to advance to
        return Lesson(name, value)
    known = fields(CompletionCriteria)
    given = _section(entry.get("completion_criteria"), known, label)
    if not given:
        raise UserError(
            f"Every lesson but the last needs completion_criteria. Add them to {label}."
        )
    criteria = {key: convert(known[key], given[key], f"{key} of {label}") for key in given}
    goal = CompletionCriteria(**criteria)
    if goal.measure == "progress" and not 0 <= goal.threshold <= 1:
        raise UserError(f"Progress runs from 0 to 1. Change the threshold of {label}.")
    return Lesson(name, value, dataclasses.replace(goal, window=goal.window or window))


def _value(given: object, label: str) -> Value:
    if not isinstance(given, Mapping):
        return float(convert(_NUMBER, given, label))
    # ML-Agents' older format has a sampler's numbers beside its type, and the newer below it.
    beside = {spelling(key): value for key, value in given.items()}
    below = mapping(beside.pop("sampler_parameters", None), f"sampler_parameters of {label}")
    if "sampler_type" not in beside:
        raise UserError(f"{label} needs a number, a sampler_type or a curriculum.")
    kind = spelling(str(beside.pop("sampler_type"))).replace("_", "")
    if kind not in _SAMPLERS:
        raise unknown(f"sampler_type of {label}:", kind, _SAMPLERS)
    numbers = _SAMPLERS[kind] | _section({**beside, **below}, [*_SAMPLERS[kind], "seed"], label)
    if kind == "multirangeuniform":
        pairs = numbers["intervals"]
        if not (pairs and all(isinstance(one, list | tuple) and len(one) == 2 for one in pairs)):
            raise UserError(f"intervals of {label} must be pairs, as in [[7, 10], [15, 20]].")
        ends = [convert(_NUMBER, end, f"An interval of {label}") for pair in pairs for end in pair]
        return "multirange", *_ordered(ends, label)
    ends = [convert(_NUMBER, numbers[key], f"{key} of {label}") for key in _SAMPLERS[kind]]
    if kind == "gaussian" and ends[1] < 0:
        raise UserError(f"st_dev of {label} must be 0 or more.")
    if kind == "uniform":
        _ordered(ends, label)
    return ends[0] if kind == "constant" else (kind, *ends)


def _ordered(ends: list[float], label: str) -> list[float]:
    for low, high in zip(ends[::2], ends[1::2], strict=True):
        if low > high:
            raise UserError(f"{label} runs from {low:g} down to {high:g}. Put the lower one first.")
    return ends


def _value_as_data(value: Value) -> object:
    if not isinstance(value, tuple):
        return value
    kind, *numbers = value
    if kind == "multirange":
        kind, numbers = "multirangeuniform", [np.reshape(numbers, (-1, 2)).tolist()]
    named = dict(zip(_SAMPLERS[kind], numbers, strict=True))
    return {"sampler_type": kind, "sampler_parameters": named}


def _section(given: object, allowed: Collection[str], label: str) -> dict[str, Any]:
    entry = {spelling(key): value for key, value in mapping(given, label).items()}
    for key in entry.keys() - set(allowed):
        raise unknown(f"key of {label}:", key, allowed)
    return entry
