"""A search space: the settings to search, and the values that each may take."""

import math
import typing
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from .. import algorithms, plugins
from ..config import baselines, yaml_file
from ..config.parse import Layer
from ..config.run_settings import RunSettings, UnitySettings
from ..config.values import convert, expanded, is_auto, mapping, spelling
from ..contract import UserError
from ..errors import unknown
from ..setting_fields import Setting, fields
from ..settings import AUTO, FAMILIES, MAY_BE_AUTO

BUILT_IN = Path(__file__).with_name("spaces.yaml")
MAX_CHOICES = 1000
_KEYS = {"low": "low", "min": "low", "high": "high", "max": "high", "log": "log", "step": "step"}
_KEYS |= {"choices": "choices", "values": "choices", "type": "type", "distribution": "type"}
# As Optuna, Ray Tune and W&B name them. A setting's own type says whether it is a whole number.
_LINEAR = ("float", "int", "integer", "uniform", "int_uniform", "categorical", "choice")
_LOG = ("log", "loguniform", "log_uniform", "log_uniform_values")
_EXAMPLE = "a list of choices, or a range such as {low: 1e-4, high: 1e-2, log: true}"


@dataclass(frozen=True)
class Range:
    """Both ends are included. It has whole numbers if they are."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __contains__(self, value: object) -> bool:
        if not (isinstance(value, int | float) and self.low <= value <= self.high):
            return False
        step = self.step or int(isinstance(self.low, int) and isinstance(self.high, int))
        return not step or abs(math.remainder((value - self.low) / step, 1)) < 1e-9

    def __str__(self) -> str:
        scale = " on a log scale" if self.log else f" in steps of {self.step}" if self.step else ""
        return f"{self.low} to {self.high}{scale}"


Dimension = Range | list[Any]  # a list has choices, and numbers among them are in order
Space = dict[str, Dimension]


def read(file: str, algorithm: str) -> Space:
    path = Path(expanded(file))
    space = parse(Layer(yaml_file.read(path), str(path)), algorithm)
    if not space:
        example = "lr: {low: 1e-4, high: 1e-2, log: true}"
        raise UserError(f"{path} names no setting of {algorithm}. Add a line such as '{example}'.")
    return space


def built_in(algorithm: str) -> Space:
    return parse(Layer(yaml_file.read(BUILT_IN), BUILT_IN.name, inherited=True), algorithm)


def parse(layer: Layer, algorithm: str) -> Space:
    """As in a config file, an algorithm's section beats its parent's, its family's and the top."""
    settings = algorithms.find(algorithm).Settings
    sections: dict[str | None, Mapping[str, Any]] = {"": {}}
    for key, value in layer.values.items():
        if spelling(key) in FAMILIES or algorithms.is_known(key):
            name = algorithms.canonical(key) if algorithms.is_known(key) else spelling(key)
            sections[name] = mapping(value, layer.label(key))
        else:
            sections[""] = {**sections[""], key: value}
    space: Space = {}
    for section in ("", settings.FAMILY, settings.PARENT, algorithm):
        given = sections.get(section, {})
        names = [settings.ALIASES.get(spelling(key), spelling(key)) for key in given]
        for name, value in zip(names, given.values(), strict=True):
            if names.count(name) > 1:
                raise UserError(f"{layer.label(name)} is given twice. Keep one.")
            if value is None and name in space:
                del space[name]
            elif name in fields(settings) or not layer.inherited:  # a family's may not suit all
                field = _searchable(name, algorithm, layer)
                space[name] = _dimension(field, value, layer.label(name))
    return space


def as_data(space: Space) -> dict[str, Any]:
    """Return what `parse` reads back."""
    return {name: asdict(one) if isinstance(one, Range) else one for name, one in space.items()}


def including(dimension: Dimension, value: Any) -> Dimension:
    """Widen it to a value, if it can hold one of that kind."""
    if not isinstance(dimension, Range):
        return _ordered([*dimension, value])
    if value in (None, AUTO) or (dimension.log and value <= 0):
        return dimension
    return replace(dimension, low=min(dimension.low, value), high=max(dimension.high, value))


def is_ordered(choices: list[Any]) -> bool:
    return all(type(choice) in (int, float) for choice in choices)


def _searchable(name: str, algorithm: str, layer: Layer) -> Setting:
    known = fields(algorithms.find(algorithm).Settings) | {"copies": fields(RunSettings)["copies"]}
    if name in plugins.SETTINGS:
        fix = "Run a search for each, and compare their winners."
        raise UserError(f"{layer.label(name)} cannot be searched, since it names code. {fix}")
    if name in known:
        return known[name]
    others = (*fields(RunSettings, UnitySettings), "behaviors", "environment_parameters")
    if name.partition(".")[0] in others:
        raise UserError(
            f"{layer.label(name)} cannot be searched. All trials share the task, the budget and "
            "the scoring, so name only settings of the algorithm, or copies."
        )
    hint = f"`--print-config -a {algorithm}` lists them all."
    what = f"{algorithm} setting{layer.label('')}:"
    raise baselines.unknown_setting(what, name, known, hint, beside=layer.values)


def _dimension(field: Setting, value: object, label: str) -> Dimension:
    if isinstance(value, list):
        return _choices(field, value, label)
    if not isinstance(value, dict):
        raise UserError(f"{label} must be {_EXAMPLE}. To fix its value, use --set.")
    given: dict[str, Any] = {}
    for key, item in value.items():
        if spelling(key) not in _KEYS:
            raise unknown(f"key of {label}:", key, _KEYS, f"Give {_EXAMPLE}.")
        if _KEYS[spelling(key)] in given:
            raise UserError(f"{label} has its {_KEYS[spelling(key)]} twice. Keep one.")
        given[_KEYS[spelling(key)]] = item
    if (kind := spelling(str(given.pop("type", "float")))) not in (*_LINEAR, *_LOG):
        raise unknown(f"type of {label}:", kind, (*_LINEAR, *_LOG), "It may be left out.")
    if given.keys() == {"choices"} and isinstance(given["choices"], list):
        return _choices(field, given["choices"], label)
    if "choices" in given or None in (given.get("low"), given.get("high")):
        raise UserError(f"{label} must be {_EXAMPLE}.")
    return _range(field, {"log": kind in _LOG, **given}, "int" in kind, label)


def _range(field: Setting, given: Mapping[str, Any], is_whole: bool, label: str) -> Range:
    if (kind := _kind(field)) not in (int, float):
        raise UserError(f"{label} is not a number, so it has no range. Give a list of choices.")
    number = replace(field, type=int if is_whole else kind)
    low, high = (convert(number, given[end], f"{end} of {label}") for end in ("low", "high"))
    log = convert(Setting("log", bool, False), given["log"], f"log of {label}")
    if low >= high:
        raise UserError(f"{label} goes from {low} to {high}. Make low less than high.")
    if log and low <= 0:
        raise UserError(f"{label} has a log scale, so its low must be above 0.")
    if given.get("step") is None:
        return Range(low, high, log)
    step = convert(replace(number, low=1e-12, high=math.inf), given["step"], f"step of {label}")
    if log:
        raise UserError(f"{label} has both a step and a log scale. Keep one.")
    if high not in (stepped := Range(low, high, log, step)):
        raise UserError(f"In {label}, steps of {step} from {low} miss {high}. Change one of them.")
    return stepped


def _choices(field: Setting, values: list[Any], label: str) -> list[Any]:
    if not 0 < len(values) <= MAX_CHOICES:
        raise UserError(f"{label} must have from 1 to {MAX_CHOICES:,} choices.")
    if any(map(plugins.names_code, values)):  # a search from elsewhere must not run any
        raise UserError(f"{label} cannot have a choice that names code. Take that out.")
    may_be_auto = field.name in MAY_BE_AUTO
    choices = [
        AUTO if may_be_auto and is_auto(value) else convert(field, value, f"Each choice of {label}")
        for value in values
    ]
    is_list = typing.get_origin(_kind(field)) in (tuple, list)
    is_flat = not any(isinstance(value, list) for value in values)
    if is_list and is_flat and all(choice and len(choice) == 1 for choice in choices):
        example = "[[64, 64], [256, 256]]"  # [64, 128] might be one choice, or two
        raise UserError(f"Each choice of {label} is itself a list. Write them as {example}.")
    return _ordered([list(each) if isinstance(each, tuple) else each for each in choices])


def _ordered(choices: list[Any]) -> list[Any]:
    distinct = [each for index, each in enumerate(choices) if each not in choices[:index]]
    return sorted(distinct) if is_ordered(distinct) else distinct


def _kind(field: Setting) -> Any:
    options = typing.get_args(field.type)
    return options[0] if type(None) in options else field.type
