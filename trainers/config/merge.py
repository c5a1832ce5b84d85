"""Step 2 of 3: layers of settings become one `Config`, in which the stronger layer wins."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import algorithms, presets
from ..contract import UserError
from ..setting_fields import fields
from ..settings import Offline, OffPolicy
from . import check, migrations, parameters, schedules
from .parse import Layer, overlay, parse, strongest
from .run_settings import (
    ONLINE_STOPS,
    OUTPUTS,
    PREPROCESSING,
    SELF_PLAY,
    STOPS,
    UNITY,
    RunSettings,
    SelfPlaySettings,
    UnitySettings,
)
from .schema import BehaviorConfig, Config

__all__ = ["Layer", "merge"]

Parsed = Sequence[tuple[Layer, Mapping[str, Any]]]  # each layer, with what `parse` made of it
# The run's settings that a behavior may set.
_PER_BEHAVIOR = {"algorithm", "frames", "demos", *SELF_PLAY, *OUTPUTS}


def merge(
    env: str,
    kind: str,
    layers: Sequence[Layer],
    preset: bool = True,
    preprocess: bool = True,
    task: str | None = None,
) -> Config:
    """Parse `layers`, weakest first, merge them over the presets of `env`, and check the result.

    A preset with preprocessing is tuned for the preprocessed task. So all of it is skipped without
    `preprocess`, and beneath a config that predates preprocessing. `task` names the presets of an
    environment that is not called by its id.
    """
    matching = (
        presets.matching(kind, task or env) if preset and strongest("presets", layers) else []
    )
    if not preprocess or any(migrations.lacks_later_settings(layer.values) for layer in layers):
        matching = [values for values in matching if not values.keys() & PREPROCESSING]
    layers = [*(Layer(values, inherited=True) for values in matching), *layers]

    # The algorithms come first, because they decide which settings exist.
    algorithm = algorithms.canonical(strongest("algorithm", layers))
    names = dict.fromkeys(name for layer in layers for name in layer.section("behaviors"))
    chosen = {name: _behavior_algorithm(name, layers) for name in names}
    in_use = dict.fromkeys([algorithm, *chosen.values()])
    parsed = {each: [(layer, parse(layer, each, in_use)) for layer in layers] for each in in_use}

    values = _merge_run(parsed[algorithm], algorithm, chosen)
    behaviors = {name: _merge_behavior(name, own, parsed[own]) for name, own in chosen.items()}
    if demos := [file for behavior in behaviors.values() for file in behavior.demos]:
        values["demos"] = tuple(dict.fromkeys([*values.get("demos", ()), *demos]))
    config = Config(
        run=_build(RunSettings, values | {"algorithm": algorithm, "env": env}),
        settings=schedules.build_settings(algorithms.find(algorithm).Settings, values),
        player=_build(UnitySettings, values) if kind in UNITY else None,
        behaviors=behaviors,
        parameters={
            name: parameters.read(
                name, given, layer.label(name), migrations.lesson_window(layer.values)
            )
            for layer in layers
            for name, given in layer.section("environment_parameters").items()
        },
        schedules=schedules.among(values),
    )
    check.require_possible(config, layers, given=values)
    return config


def _behavior_algorithm(name: str, layers: Sequence[Layer]) -> str:
    with_sections = [part for layer in layers for part in (layer, layer.behavior(name))]
    return algorithms.canonical(strongest("algorithm", with_sections))


def _merge_run(parsed: Parsed, algorithm: str, behaviors: Mapping[str, str]) -> dict[str, Any]:
    """A stop in any layer clears the default and inherited stops, but not the user's others."""
    merged: dict[str, Any] = {}
    replaceable = set(STOPS)
    for layer, values in parsed:
        if _has_stop(values) or any(layer.behavior(name).get("frames") for name in behaviors):
            merged |= dict.fromkeys(replaceable)
        if not layer.inherited:
            replaceable -= values.keys()
        merged = _override(merged, values, algorithm)
    in_use = (algorithm, *behaviors.values())
    if offline := [name for name in in_use if _family(name) == Offline.FAMILY]:
        merged |= dict.fromkeys(replaceable.intersection(ONLINE_STOPS))
        if not _has_stop(merged):
            merged["updates"] = algorithms.find(min(offline)).Settings.DEFAULT_UPDATES
    return merged


def _merge_behavior(name: str, algorithm: str, parsed: Parsed) -> BehaviorConfig:
    """A behavior's section beats the top level of its own layer, but not of a stronger one."""
    merged: dict[str, Any] = {}
    frames, frames_are_inherited, demos, refusal = None, False, (), None
    outputs: dict[str, int | None] = {}
    for layer, shared in parsed:
        section = layer.behavior(name)
        values = dict(section.values)
        refusal = values.pop("refusal", refusal)
        own = parse(section._replace(values=values), algorithm)
        if misplaced := own.keys() & fields(RunSettings, UnitySettings).keys() - _PER_BEHAVIOR:
            label = section.label(min(misplaced))
            raise UserError(f"{label} is a setting of the whole run. Move it to the top level.")
        if "frames" in own:
            frames, frames_are_inherited = own["frames"], layer.inherited
        elif shared.get("frames") or (frames_are_inherited and _has_stop(shared)):
            frames = None
        outputs = {key: value for key, value in outputs.items() if key not in shared}
        outputs |= {key: own[key] for key in OUTPUTS if key in own}
        demos = own.get("demos", () if "demos" in shared else demos)
        merged = _override(_override(merged, shared, algorithm), own, algorithm)
    frames = None if _family(algorithm) == Offline.FAMILY else frames
    settings = schedules.build_settings(algorithms.find(algorithm).Settings, merged)
    self_play, scheduled = SelfPlaySettings.of(merged), schedules.among(merged)
    return BehaviorConfig(
        algorithm, settings, frames, self_play, demos, refusal, scheduled, outputs
    )


def _override(weaker: dict[str, Any], values: Mapping[str, Any], algorithm: str) -> dict[str, Any]:
    """Overlay `values`, and drop the weaker settings that would overrule them."""
    if "rollout" in values and _family(algorithm) != OffPolicy.FAMILY:
        weaker.pop("buffer_size", None)
    for name in values.keys() & {"reward_clip", "clip", "entropy"}:
        weaker.pop(f"{name}_end", None)
    for name in ("gail_demos", "cloning_demos") if "demos" in values else ():
        if {*weaker.get(name, ())} & ({*weaker.get("demos", ())} - {*values["demos"]}):
            del weaker[name]
    return overlay(weaker, values)


def _family(algorithm: str) -> str:
    return algorithms.find(algorithm).Settings.FAMILY


def _has_stop(values: Mapping[str, Any]) -> bool:
    return any(values.get(stop) is not None for stop in STOPS)


def _build(group: type, values: Mapping[str, Any]) -> Any:
    return group(**{name: values[name] for name in fields(group) if name in values})
