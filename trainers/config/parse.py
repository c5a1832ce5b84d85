"""Step 1 of 3: the keys and values of one source become the typed settings of one algorithm."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from .. import algorithms, plugins
from ..contract import UserError, without_team
from ..errors import unknown
from ..setting_fields import fields, fixed_names
from ..settings import AUTO, FAMILIES, MAY_BE_AUTO, OffPolicy, OnPolicy
from . import baselines, migrations, schedules, yaml_file
from .run_settings import RunSettings, UnitySettings
from .schema import OTHERS
from .values import convert, mapping, spelling

_RUN_SECTIONS = ("behaviors", "environment_parameters")  # `merge` reads these one entry at a time


class Layer(NamedTuple):
    """One source's settings as written: flat, or under a family, algorithm or behavior."""

    values: Mapping[str, Any]
    source: str = ""  # for error messages
    inherited: bool = False  # from a preset or a stored run, so any new stop replaces its budget

    def label(self, key: str) -> str:
        return f"{key} in {self.source}" if self.source else key

    def get(self, name: str) -> Any:
        return next((value for key, value in self.values.items() if spelling(key) == name), None)

    def section(self, name: str) -> Mapping[str, Any]:
        return mapping(self.get(name), self.label(name))

    def behavior(self, name: str) -> "Layer":
        """Return the section with the behavior's name, or else the one that covers it."""
        sections = self.section("behaviors")
        name = next((key for key in (name, without_team(name), OTHERS) if key in sections), name)
        if isinstance(sections.get(name), str | list):
            raise unnamed_behavior(name, self.label("behaviors"))
        label = self.label(f"behaviors/{name}")
        return Layer(mapping(sections.get(name), label), label)


def parse(layer: Layer, algorithm: str, in_use: Collection[str] = ()) -> dict[str, Any]:
    """Return the layer's settings for `algorithm`, converted to their types.

    The algorithm's section beats its parent's, then its family's, then the top level. `in_use` are
    the run's algorithms, whose settings may share a source's top level. For a section it is empty.
    """
    settings = algorithms.find(algorithm).Settings
    known = fields(RunSettings, UnitySettings, settings)
    top: dict[str, Any] = {}
    family: dict[str, Any] = {}
    parent: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in layer.values.items():
        name = settings.ALIASES.get(spelling(key), spelling(key))
        if name in top:
            raise UserError(f"{layer.label(name)} is given twice. Keep one.")
        if name in known and name in MAY_BE_AUTO and _is_auto(value):
            top[name] = AUTO
        elif name in known:
            field, label = known[name], layer.label(key)
            schedule = schedules.read(field, value, label) if name in fields(settings) else None
            top[name] = schedule or convert(field, value, label)
        elif name == "version":
            migrations.require_known(value, layer.label(name))
        elif name.startswith("env_kwargs."):
            own = overlay(own, {"env_kwargs": _one_env_kwarg(layer, key)})
        elif name in FAMILIES:
            section = _section(layer, key)
            family |= parse(section, algorithm) if name == settings.FAMILY else {}
        elif algorithms.is_known(name):
            other = algorithms.canonical(name)
            values = parse(_section(layer, key), other)  # so a mistake in any section is found
            own |= values if other == algorithm else {}
            parent |= values if other == settings.PARENT else {}
        elif not (name in _RUN_SECTIONS and in_use):
            _require_ignorable(layer, key, algorithm, in_use)
    return overlay(top | family | parent, own)


def overlay(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    """Let `stronger` override `weaker`. Their `env_kwargs` combine key by key."""
    values = {**weaker, **stronger}
    if weaker.get("env_kwargs") and stronger.get("env_kwargs"):
        values["env_kwargs"] = weaker["env_kwargs"] | stronger["env_kwargs"]
    return values


def strongest(name: str, layers: Iterable[Layer]) -> Any:
    """Return the last layer's value of a run setting that is needed before the rest is parsed."""
    field = fields(RunSettings)[name]
    choice = field.default
    for layer in layers:
        for key, value in layer.values.items():
            if spelling(key) == name:
                choice = convert(field, value, layer.label(name))
    return choice


def is_given(name: str, layers: Iterable[Layer]) -> bool:
    """Return whether any layer has the setting at its top level, even with an empty value."""
    return any(name in map(spelling, layer.values) for layer in layers)


def unnamed_behavior(key: str, label: str) -> UserError:
    return UserError(
        f"A behavior's name is missing: {label} has the setting {key} in its place. Add a line "
        "with the agent's Behavior Name, such as 'Ball:', and put the settings beneath that."
    )


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and spelling(value) == AUTO


def _section(layer: Layer, key: str) -> Layer:
    section = layer._replace(values=mapping(layer.values[key], layer.label(key)))
    for name in ("algorithm", "env"):
        if section.get(name):
            raise UserError(f"{layer.label(name)} cannot stand under {key}. Move it up.")
    return section


def _one_env_kwarg(layer: Layer, key: str) -> Any:
    """Read a key such as `env_kwargs.gravity`."""
    value, label = layer.values[key], layer.label(key)
    setting, name, *deeper = key.split(".")
    if deeper:
        example = f"{setting}.{name}={{{deeper[0]}: ...}}"
        raise UserError(f"{label} goes too deep. Give it whole, as {example}.")
    if layer.source == "--set":
        value = yaml_file.parse_line(value, label, infer_types=True)
    return convert(fields(RunSettings)["env_kwargs"], {name: value}, label)


def _require_ignorable(layer: Layer, key: str, algorithm: str, in_use: Collection[str]) -> None:
    """Refuse a key that `algorithm` lacks, unless it is meant for another algorithm."""
    name, label = spelling(key), layer.label(key)
    settings = algorithms.find(algorithm).Settings
    if layer.inherited and (name in fixed_names(settings) or name in fields(OnPolicy)):
        return  # a preset serves every algorithm
    known = fields(RunSettings, UnitySettings, settings)
    if isinstance(section := layer.values[key], dict) and not baselines.is_theirs(key):
        sections = [*algorithms.CLASSES, *FAMILIES, *_RUN_SECTIONS]
        hint = "A section is for an algorithm, a family, behaviors or environment_parameters."
        error = unknown(f"section{layer.label('')}:", key, sections, hint)
        raise baselines.zoo_section(label, section, known) or error
    layers_own = layer.get("algorithm") if isinstance(layer.get("algorithm"), str) else ""
    if plugins.names_code(layers_own) and plugins.canonical(layers_own) not in in_use:
        return  # a user's algorithm that is not in use is not imported to list its settings
    others = [*in_use, layers_own] if algorithms.is_known(layers_own) else in_use
    if name in fields(*(algorithms.find(other).Settings for other in others)):
        return
    if name in fixed_names(settings):
        raise UserError(f"{algorithm} does not take {label}. Leave it out.")
    if name in fields(OffPolicy) and name not in fields(OnPolicy):
        raise UserError(
            f"{label} is for algorithms that learn from replay, and {algorithm} does not. "
            "Leave it out, or choose one such as -a sac."
        )
    hint = f"`--print-config -a {algorithm}` lists them all."
    what = f"{algorithm} setting{layer.label('')}:"
    raise baselines.unknown_setting(what, key, known, hint, beside=layer.values)
