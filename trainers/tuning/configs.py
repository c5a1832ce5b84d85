"""What a search may vary in a config, and the config of each of its runs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from .. import plugins
from ..config.merge import merge
from ..config.parse import Layer, parse
from ..config.run_settings import BUDGETS, MAX_SEED, OUTPUTS
from ..config.schema import OTHERS, BehaviorConfig, Config
from ..contract import UserError, warn
from ..setting_fields import fields
from . import space as spaces
from .space import Range, Space

_SETS_AN_UPDATES_FRAMES = ("rollout", "updates_per_frame")
# A resume may change these, since they change no score.
_INCIDENTAL = {"version", "models", "workers", "device", "threads", "timeout", "restarts", "wandb"}
_INCIDENTAL |= {"info", "save_frequency", *OUTPUTS, "video_frequency", "video_seconds"}
_PATHS = ("env", *plugins.SETTINGS, "demos")


def require_searchable(config: Config) -> None:
    """Trials must end at the same budget, with scores that can be compared."""
    run = config.run
    refuse_editor(run.env)
    if config.has_self_play:
        raise UserError(
            "--tune cannot rank trials of self-play, whose return depends on its own opponents. "
            "Search against a fixed opponent, with --set self_play=false."
        )
    for name, lessons in config.parameters.items():
        if any(lesson.goal and lesson.goal.measure != "progress" for lesson in lessons):
            raise UserError(
                f"--tune cannot rank trials that end in different lessons of {name}. Give that "
                "parameter one value, or advance it by `measure: progress`."
            )
    if config.is_offline and (config.player or not run.eval_episodes):
        raise UserError(
            f"--tune ranks {run.algorithm}'s trials by evaluating them. That needs eval_episodes "
            "above 0, and an environment other than Unity."
        )
    if run.target_score is not None:
        raise UserError(
            "--tune compares scores at the end of a budget, so trials cannot stop at a target. "
            "Give --train-frame in place of --target-score."
        )
    if not any([*(getattr(run, name) for name in BUDGETS), *(own.frames for own in _used(config))]):
        raise UserError("--tune needs a budget for each trial. Give one, as with --train-frame.")
    if run.seed + run.models > MAX_SEED:
        raise UserError(f"Seeds end at {MAX_SEED}. Give a lower --seed, or a lower -m.")


def refuse_editor(env: str | None) -> None:
    if env == "unity":
        raise UserError("--tune needs a Unity build, as there is only one editor. Give -e BUILD.")


def choose_space(config: Config, file: str | None, given: Sequence[Layer], loads: bool) -> Space:
    """Return the space in `file`, or else the built-in one without what the user has `given`."""
    fixed, used = _fixed(config, given), _used(config)
    algorithms = [*dict.fromkeys(own.algorithm for own in used)]
    structural = {
        name
        for own in used
        for name, one in fields(type(own.settings)).items()
        if one.is_structural
    }
    if file:
        space, *_ = [spaces.read(file, algorithm) for algorithm in algorithms]
        if loads and (clash := space.keys() & structural):
            raise UserError(f"The weights of --load fix {min(clash)}. Take it out of {file}.")
        for name in filter(fixed.__contains__, space):
            warn("%s is in %s, so only the first trial has the value that you gave.", name, file)
        _require_usable(config, space, file)
        return space
    if len(algorithms) > 1:
        both = " and ".join(algorithms)
        raise UserError(f"{both} have no built-in space in common. Give one with --space.")
    left_out = fixed | (structural if loads else set())
    if any(own.settings.FAMILY == "on_policy" and own.settings.buffer_size for own in used):
        left_out.add("rollout")  # which would replace it
    if config.run.updates:  # or the trial that takes the most frames would win
        left_out.update(_SETS_AN_UPDATES_FRAMES)
    space, values = spaces.built_in(algorithms[0]), defaults(config)
    if not space.keys() - left_out:
        raise UserError(
            f"Your settings fix all that {algorithms[0]} searches by default: {', '.join(space)}. "
            "Leave some out, or name what to search with --space."
        )
    if kept := [name for name in space if name in fixed]:
        warn("Not searching %s, which you have set.", ", ".join(kept))
    names = [name for name in space if name not in left_out]
    return {name: spaces.including(space[name], values[name]) for name in names}


def algorithm_of(config: Config) -> str:
    return _used(config)[0].algorithm


def defaults(config: Config) -> dict[str, Any]:
    """The values of the first trial. With several behaviors, they are the first one's."""
    return {"copies": config.run.copies, **_used(config)[0].as_data()}


def with_settings(config: Config, settings: Mapping[str, Any]) -> Config:
    """Apply a trial's settings to every behavior, as --set would, with the same checks."""
    layers = [Layer(config.as_data(), inherited=True), Layer(settings)]
    return merge(config.run.env, "unity" if config.player else "", layers, preset=False)


def for_run(config: Config, seed: int, models: int = 1) -> Config:
    """A run of the search records no video, and keeps one checkpoint."""
    run = replace(config.run, seed=seed, models=models, video_seconds=0.0, keep_checkpoints=1)
    return replace(config, run=run)


def require_unchanged(config: Config, stored: Mapping[str, Any]) -> None:
    """Refuse a resume under which new trials could not be compared with the earlier ones."""
    for name, before, now in _changes(stored, json.loads(json.dumps(config.as_data()))):
        raise UserError(
            f"The search began with {name} {before}, and trials with {now} would not compare. "
            "Leave it as it was, or start a new search."
        )


def _changes(stored: Mapping[str, Any], given: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """A setting that only one of them has comes from another release."""
    for name in sorted(stored.keys() & given.keys() - _INCIDENTAL):
        before, now = stored[name], given[name]
        if name == "behaviors" and isinstance(before, dict) and before.keys() == now.keys():
            for behavior in now:
                yield from _changes(before[behavior], now[behavior])
        elif _without_folders(before) != _without_folders(now) if name in _PATHS else before != now:
            yield name, before, now


def _without_folders(value: object) -> list[str]:
    """Files may have moved."""
    names = value if isinstance(value, list) else [value]
    return [PureWindowsPath(str(name)).name for name in names]


def _used(config: Config) -> list[BehaviorConfig]:
    """The configs that a behavior may get."""
    sections = [own for own in config.behaviors.values() if not own.refusal]
    return (
        sections
        if sections and config.run.require_sections
        else [*sections, config.behavior(OTHERS)]
    )


def _fixed(config: Config, given: Sequence[Layer]) -> set[str]:
    """The names of the settings that these layers give, in any section that applies."""
    in_use = {own.algorithm for own in config.all_behaviors()} | {config.run.algorithm}
    names = set[str]()
    for layer in given:
        for own in _used(config):
            names.update(parse(layer, own.algorithm, in_use))
        for behavior, own in config.behaviors.items():
            section = layer.behavior(behavior)
            values = {key: value for key, value in section.values.items() if key != "refusal"}
            names.update(parse(section._replace(values=values), own.algorithm))
    return names


def _require_usable(config: Config, space: Space, file: str) -> None:
    """Refuse a value that the config's checks refuse, alone and beside the others' extremes."""
    values = {
        name: [one.low, one.high] if isinstance(one, Range) else one for name, one in space.items()
    }
    corners = [{}, *({name: each[end] for name, each in values.items()} for end in (0, -1))]
    for name, each in values.items():
        for value in each:
            if all(errors := [_refusal(config, {**corner, name: value}) for corner in corners]):
                raise UserError(f"{name} in {file} cannot be {value}. {errors[0]}")


def _refusal(config: Config, settings: Mapping[str, Any]) -> UserError | None:
    try:
        with_settings(config, settings)
    except UserError as error:
        return error
    return None
