"""Laying presets, files and flags over one another, to give a run's config."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import algorithms, plugins, presets
from ..contract import UserError, without_team
from ..errors import unknown
from ..setting_fields import fields
from ..settings import FAMILIES, Offline, OffPolicy, OnPolicy
from . import parameters, yaml_file
from .parse import convert, expanded, mapping, spelling
from .run_settings import SELF_PLAY, STOPS, TWEAKS, UNITY, Player, Run, SelfPlay
from .schema import OTHERS, VERSION, BehaviorConfig, Config

_SECTIONS = ("behaviors", "environment_parameters")
_OF_A_BEHAVIOR = {"algorithm", "frames", "demos", *SELF_PLAY}  # among the settings of a run


class Layer(NamedTuple):
    """Settings from one source: flat, or under the name of a family, algorithm or behavior."""

    values: Mapping[str, Any]
    source: str = ""  # for error messages
    inherited: bool = False  # a preset's or a stored run's, whose budget any new stop replaces

    def label(self, key: str) -> str:
        return f"{key} in {self.source}" if self.source else key

    def get(self, name: str) -> Any:
        return next((it for key, it in self.values.items() if spelling(key) == name), None)

    def section(self, name: str) -> Mapping[str, Any]:
        return mapping(self.get(name), self.label(name))

    def behavior(self, name: str) -> "Layer":
        """Its section of that name, or else the one that covers it."""
        sections = self.section("behaviors")
        name = next((it for it in (name, without_team(name), OTHERS) if it in sections), name)
        if isinstance(sections.get(name), str | list):
            raise unnamed_behavior(name, self.label("behaviors"))
        label = self.label(f"behaviors/{name}")
        return Layer(mapping(sections.get(name), label), label)


def unnamed_behavior(key: str, label: str) -> UserError:
    return UserError(
        f"A behavior's name is missing: {label} has the setting {key} in its place. Add a line "
        "with the agent's Behavior Name, such as 'Ball:', and put the settings beneath that."
    )


def chosen(name: str, layers: Iterable[Layer]) -> Any:
    """The strongest layer's value, for a setting that must be known before the rest can be read."""
    field = fields(Run)[name]
    choice = field.default
    for layer in layers:
        for key, value in layer.values.items():
            if spelling(key) == name:
                choice = convert(field, value, layer.label(name))
    return choice


def merge(
    env: str, kind: str, layers: Sequence[Layer], preset: bool = True, tweak: bool = True
) -> Config:
    """Lay `layers`, weakest first, over the presets of the environment `env`.

    A preset that tweaks its task is tuned for the tweaked task. So all of it is passed over
    without `tweak`, and beneath settings of format 1, which knew no tweaks.
    """
    beneath = presets.matching(kind, env) if preset else []
    if not tweak or any(str(layer.get("version")) == "1" for layer in layers):
        beneath = [it for it in beneath if not it.keys() & TWEAKS]
    layers = [*(Layer(it, inherited=True) for it in beneath), *layers]
    names = dict.fromkeys(name for layer in layers for name in layer.section("behaviors"))
    choices = {name: _algorithm(name, layers) for name in names}
    algorithm = algorithms.canonical(chosen("algorithm", layers))
    in_play = {algorithm, *choices.values()}

    merged: dict[str, Any] = {}
    replaceable = set(STOPS)
    for layer in layers:
        values = _read(layer, algorithm, in_play)
        if _stops(values) or any(layer.behavior(name).get("frames") for name in names):
            merged |= dict.fromkeys(replaceable)
        replaceable -= set() if layer.inherited else values.keys()
        _lay(values, merged, algorithm)
    if any(map(_is_offline, in_play)):
        _budget_offline(merged, set(STOPS) - replaceable, in_play)
    shared = {it: [_read(layer, it, in_play) for layer in layers] for it in {*choices.values()}}
    behaviors = {name: _brain(name, it, layers, shared[it]) for name, it in choices.items()}
    own_demos = [name for it in behaviors.values() for name in it.demos]
    if own_demos:
        files = [*map(full_path, merged.get("demos", ())), *own_demos]
        merged["demos"] = tuple(dict.fromkeys(files))
    config = Config(
        run=Run(**_among(merged | {"algorithm": algorithm, "env": env}, Run)),
        settings=_settings(algorithm, merged),
        player=Player(**_among(merged, Player)) if kind in UNITY else None,
        behaviors=behaviors,
        parameters={
            name: parameters.read(name, value, layer.label(name), _lesson_window(layer))
            for layer in layers
            for name, value in layer.section("environment_parameters").items()
        },
    )
    if config.run.seed + config.run.models > 2**31:
        raise UserError(f"Seeds end at {2**31 - 1}. Give a lower --seed, or a lower -m.")
    if kind not in UNITY and config.parameters:
        raise UserError(f"Environment parameters are for Unity scenes, and {env} is not one.")
    if kind not in UNITY and (idle := _among(merged, Player)):
        typed = [layer for layer in layers if layer.source in ("", "--set") and not layer.inherited]
        if flagged := [it for it in idle if any(layer.get(it) is not None for layer in typed)]:
            raise UserError(
                f"{flagged[0]} is for Unity players, and {env} is not one. Leave it out."
            )
        # One file may serve several environments, as it may several algorithms.
        logging.getLogger("troupe").warning("Only Unity has a use for %s.", ", ".join(idle))
    _require_shared_brains(config, layers)
    return config


def _lesson_window(layer: Layer) -> int | None:
    """Up to format 4, every lesson went by the same number of episodes."""
    return parameters.WINDOW if str(layer.get("version")) in {"1", "2", "3", "4"} else None


def _require_shared_brains(config: Config, layers: Sequence[Layer]) -> None:
    for layer in layers:
        for name in () if layer.inherited else layer.section("behaviors"):
            is_apart = name.removesuffix("?team=0") != without_team(name)
            if is_apart and (config.self_play(name) or config.behaviors[name].self_play):
                raise UserError(
                    f"In self-play a behavior's teams share a brain, so {layer.label(name)} cannot "
                    f"have a section of its own. Call it {without_team(name)}."
                )


def full_path(name: str) -> str:
    return str(Path(expanded(name)).absolute())


def _algorithm(behavior: str, layers: Sequence[Layer]) -> str:
    both = [it for layer in layers for it in (layer, layer.behavior(behavior))]
    return algorithms.canonical(chosen("algorithm", both))


def _brain(
    name: str, algorithm: str, layers: Sequence[Layer], tops: Sequence[Mapping[str, Any]]
) -> BehaviorConfig:
    """`tops` are the layers' values for all behaviors with this algorithm."""
    merged: dict[str, Any] = {}
    frames, inherited, demos, refusal = None, False, (), None
    for layer, shared in zip(layers, tops, strict=True):
        section = layer.behavior(name)
        values = dict(section.values)
        refusal = values.pop("refusal", refusal)
        own = _read(section._replace(values=values), algorithm, ())
        if misplaced := [*(_among(own, Run, Player).keys() - _OF_A_BEHAVIOR)]:
            raise UserError(
                f"{layer.behavior(name).label(min(misplaced))} is a setting of the whole run. "
                "Move it to the top level."
            )
        if "frames" in own:
            frames, inherited = own["frames"], layer.inherited
        elif shared.get("frames") or (inherited and _stops(shared)):
            frames = None
        demos = own.get("demos", () if "demos" in shared else demos)
        _lay(shared, merged, algorithm)
        _lay(own, merged, algorithm)
    frames = None if _is_offline(algorithm) else frames
    settings = _settings(algorithm, merged)
    files = tuple(map(full_path, demos))
    return BehaviorConfig(algorithm, settings, frames, SelfPlay.of(merged), files, refusal)


def _is_offline(algorithm: str) -> bool:
    return issubclass(algorithms.find(algorithm).Settings, Offline)


def _budget_offline(merged: dict[str, Any], given: set[str], in_play: Collection[str]) -> None:
    """With no step in the environment, only updates and seconds pass."""
    name = min(filter(_is_offline, in_play))
    if playing := [it for it in sorted(in_play) if not _is_offline(it)]:
        raise UserError(
            f"{name} takes no step in the environment, so it cannot share a run with "
            f"{playing[0]}. Choose it for all behaviors, with -a {name}."
        )
    for stop in ("frames", "episodes", "target_score"):
        if stop in given and merged[stop] is not None:
            raise UserError(
                f"{name} takes no step in the environment, so it cannot stop by {stop}. "
                "Give --train-step or --train-time, or neither."
            )
        merged[stop] = None
    if not _stops(merged):
        merged["updates"] = algorithms.find(name).Settings.DEFAULT_UPDATES


def _read(layer: Layer, algorithm: str, in_play: Collection[str]) -> dict[str, Any]:
    """One layer's values for `algorithm`, checked. Its section beats its family's, then the top.

    Settings of the layer's own algorithm, or of another `in_play`, are passed over.
    """
    settings = algorithms.find(algorithm).Settings
    known, older = fields(Run, Player, settings), settings.ALIASES
    values: dict[str, Any] = {}
    family: dict[str, Any] = {}
    parent: dict[str, Any] = {}
    section: dict[str, Any] = {}
    for key, value in layer.values.items():
        name = older.get(spelling(key), spelling(key))
        if name == "version":
            if str(value) not in map(str, range(1, VERSION + 1)):
                raise UserError(
                    f"{layer.label(name)} is {value}, and this troupe reads up to {VERSION}. "
                    "Upgrade troupe."
                )
        elif name.startswith("env_kwargs."):  # one of them, as --set gives it
            typed = yaml_file.typed(value, layer.label(key)) if layer.source == "--set" else value
            if len(path := key.split(".")) > 2:
                example = f"{path[0]}.{path[1]}={{{path[2]}: ...}}"
                raise UserError(f"{layer.label(key)} goes too deep. Give it whole, as {example}.")
            one = convert(known["env_kwargs"], {path[1]: typed}, layer.label(key))
            _lay({"env_kwargs": one}, section, algorithm)
        elif name in values:
            raise UserError(f"{layer.label(name)} is given twice. Keep one.")
        elif name in known:
            values[name] = convert(known[name], value, layer.label(key))
            if name in (*plugins.MODULES, "reward_bonus") and values[name]:
                values[name] = plugins.canonical(values[name])
        elif name in _SECTIONS and in_play:
            continue
        elif layer.inherited and (hasattr(settings, name) or name in fields(OnPolicy)):
            continue  # a preset's, for a setting that this algorithm has fixed or has no use for
        elif algorithms.is_known(name) or name in FAMILIES:
            inner = layer._replace(values=mapping(value, layer.label(key)))
            if misplaced := [it for it in ("algorithm", "env") if inner.get(it)]:
                raise UserError(
                    f"{layer.label(misplaced[0])} cannot stand under {key}. Move it up."
                )
            if name not in FAMILIES:
                own = _read(inner, algorithms.canonical(name), ())
                section |= own if algorithms.canonical(name) == algorithm else {}
                parent |= own if algorithms.canonical(name) == settings.PARENT else {}
            elif issubclass(settings, FAMILIES[name]):
                family |= _read(inner, algorithm, ())
        elif isinstance(value, dict):
            choices = [*algorithms.CLASSES, *FAMILIES, *_SECTIONS]
            raise unknown(f"section{layer.label('')}:", key, choices)
        elif not _is_anothers(name, in_play, str(layer.get("algorithm"))):
            hint = f"`--print-config -a {algorithm}` lists them all."
            if hasattr(settings, name) and name in fields(OffPolicy):
                raise UserError(f"{algorithm} does not take {layer.label(key)}. Leave it out.")
            if name in fields(OffPolicy).keys() - fields(OnPolicy) and not hasattr(settings, name):
                raise UserError(
                    f"{layer.label(key)} is for algorithms that learn from replay, and {algorithm} "
                    "does not. Leave it out, or choose one such as -a sac."
                )
            raise unknown(f"{algorithm} setting{layer.label('')}:", key, known, hint)
    values |= family | parent
    if values.get("env_kwargs") and "env_kwargs" in section:
        section["env_kwargs"] = values["env_kwargs"] | (section["env_kwargs"] or {})
    return values | section


def _is_anothers(name: str, in_play: Iterable[str], own: str) -> bool:
    """A user's algorithm that is not in play is not run to ask it, so any setting may be its."""
    if plugins.names_code(own) and plugins.canonical(own) not in in_play:
        return True
    others = [*in_play, own] if algorithms.is_known(own) else in_play
    return name in fields(*(algorithms.find(it).Settings for it in others))


def _lay(values: Mapping[str, Any], merged: dict[str, Any], algorithm: str) -> None:
    replays = issubclass(algorithms.find(algorithm).Settings, OffPolicy)
    if "rollout" in values and not replays:  # or a weaker layer's buffer_size would overrule it
        merged.pop("buffer_size", None)
    if "reward_clip" in values:
        merged.pop("reward_clip_end", None)
    earlier = merged.get("env_kwargs")
    merged |= values
    if earlier and values.get("env_kwargs"):
        merged["env_kwargs"] = earlier | values["env_kwargs"]


def _stops(values: Mapping[str, Any]) -> bool:
    return any(values.get(stop) is not None for stop in STOPS)


def _among(values: Mapping[str, Any], *kinds: type) -> dict[str, Any]:
    return {name: values[name] for name in fields(*kinds) if name in values}


def _settings(algorithm: str, values: Mapping[str, Any]) -> Any:
    kind = algorithms.find(algorithm).Settings
    return kind(**_among(values, kind))
