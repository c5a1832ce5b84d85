"""The trainer files of ML-Agents, translated into troupe's settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...contract import UserError
from ...setting_fields import fields
from .. import parameters
from ..parse import Layer, unnamed_behavior
from ..run_settings import RunSettings, UnitySettings
from ..schema import OTHERS
from ..values import absolute, mapping, spelling
from . import trainer_section
from .context import CommandContext, UnsupportedSection
from .keys import BOOLEAN, FALSE, TEXT, KeyReader
from .trainer_section import with_defaults

# Keys that tell a trainer file from one of troupe's: at the top level, and under a behavior.
_FILE_KEYS = {"default_settings", "env_settings", "engine_settings", "checkpoint_settings"}
_FILE_KEYS |= {"torch_settings"}
_TRAINER_KEYS = {"trainer_type", "hyperparameters", "network_settings", "reward_signals"}
_TRAINER_KEYS |= {"even_checkpoints"}
_TRAINER_KEYS |= {"max_steps", "time_horizon", "summary_freq", "behavioral_cloning", "init_path"}
# A behavior has these in both formats, so they tell only in a file that has no other key.
_SHARED_KEYS = {"time_horizon", "summary_freq", "checkpoint_interval", "keep_checkpoints"}

_RUN_SETTINGS = {
    "env_settings/env_path": "env",
    "env_settings/env_args": "player_args",
    "env_settings/num_envs": "copies",
    "env_settings/num_areas": "areas",
    "env_settings/seed": "seed",
    "env_settings/timeout_wait": "timeout",
    "env_settings/max_lifetime_restarts": "restarts",
    "engine_settings/width": "width",
    "engine_settings/height": "height",
    "engine_settings/quality_level": "quality",
    "engine_settings/time_scale": "time_scale",
    "engine_settings/target_frame_rate": "target_frame_rate",
    "engine_settings/capture_frame_rate": "capture_frame_rate",
}
# Keys with no counterpart in troupe, each with the values that need no warning.
_UNSUPPORTED: dict[str, tuple[str, ...]] = {
    **{f"checkpoint_settings/{key}": () for key in ("run_id", "results_dir")},
    **{f"checkpoint_settings/{key}": FALSE for key in ("force", "train_model")},
    **dict.fromkeys(["torch_settings", "env_settings/base_port"], ()),
    **dict.fromkeys(["debug", "engine_settings/no_graphics_monitor"], FALSE),
    **{f"env_settings/restarts_rate_limit_{key}": () for key in ("n", "period_s")},
}


def is_trainer_file(data: Mapping[str, Any]) -> bool:
    top = {spelling(key): value for key, value in data.items()}
    behaviors = top["behaviors"] if isinstance(top.get("behaviors"), dict) else {}
    sections = [behaviors, *(own for own in behaviors.values() if isinstance(own, dict))]
    entries = [(spelling(key), value) for section in sections for key, value in section.items()]
    settings = {spelling(key) for section in sections[1:] for key in section}
    if top.keys() - {"behaviors", "environment_parameters"} or settings - _SHARED_KEYS:
        entries = [(key, value) for key, value in entries if key not in _SHARED_KEYS]
    return bool(top.keys() & _FILE_KEYS) or any(
        key in _TRAINER_KEYS or (key == "self_play" and isinstance(value, dict))
        for key, value in entries
    )


def translate(data: Mapping[str, Any], source: str, command: CommandContext) -> Layer:
    """An unsupported key is refused if it would change the result. Any other gets a warning."""
    top = {spelling(key): value for key, value in data.items()}
    behaviors = _behaviors(top, source, command)
    lessons = _parameters(top.pop("environment_parameters", None), source)
    values: dict[str, Any] = {"behaviors": behaviors, "environment_parameters": lessons}
    values["require_sections"] = bool(behaviors)
    if demos := [file for own in behaviors.values() for file in own.get("demos", ())]:
        values["demos"] = [*dict.fromkeys(demos)]
    keys = KeyReader(top, source)
    values |= _run_settings(keys)
    _require_same_job(keys, command)
    keys.finish(_UNSUPPORTED)
    return Layer(values, source)


def _behaviors(top: dict[str, Any], source: str, command: CommandContext) -> dict[str, Any]:
    """Take the behaviors and their defaults out of `top`, and translate each behavior's section."""
    sections = mapping(top.pop("behaviors", None), f"behaviors in {source}")
    shared = top.pop("default_settings", None)
    defaults_label = f"default_settings of {source}"
    defaults = {} if shared is None else with_defaults(shared, {}, defaults_label)
    readers = {}
    for name, section in sections.items():
        if spelling(name) in (*_TRAINER_KEYS, "self_play"):
            raise unnamed_behavior(name, f"behaviors in {source}")
        label = f"{name} in {source}"
        readers[name] = KeyReader(with_defaults(section, defaults, label), label)
    if defaults:
        readers[OTHERS] = KeyReader(defaults, defaults_label)
    behaviors: dict[str, Any] = {}
    for name, keys in readers.items():
        try:
            behaviors[name] = {"refusal": None, **trainer_section.translate(keys, command)}
        except UnsupportedSection as error:  # the scene may not have that behavior
            behaviors[name] = {"refusal": str(error)}
    if (refusals := [own["refusal"] for own in behaviors.values()]) and all(refusals):
        raise UserError(refusals[0])
    return behaviors


def _parameters(section: object, source: str) -> dict[str, Any]:
    """ML-Agents averages as many of a behavior's episodes as the longest of its lessons needs."""
    given = mapping(section, f"environment_parameters in {source}")
    curricula = {name: parameters.read(name, given[name], f"{name} in {source}") for name in given}
    goals = parameters.all_criteria(curricula)

    def with_window(lesson: parameters.Lesson) -> parameters.Lesson:
        if not (goal := lesson.goal) or goal.window:
            return lesson
        lengths = [other.min_lesson_length for other in goals if other.behavior == goal.behavior]
        return replace(lesson, goal=replace(goal, window=max(1, *lengths)))

    return parameters.as_data({name: tuple(map(with_window, curricula[name])) for name in given})


def _run_settings(keys: KeyReader) -> dict[str, Any]:
    if keys.unread.get("env_settings/seed") == "-1":  # any seed
        del keys.unread["env_settings/seed"]
    if keys.unread.get("env_settings/max_lifetime_restarts") == "-1":  # no limit
        keys.unread["env_settings/max_lifetime_restarts"] = 10**9
    known, values = fields(RunSettings, UnitySettings), {}
    for key, name in _RUN_SETTINGS.items():
        if (value := keys.take(key, known[name])) is not None:
            values[name] = value
    if values.get("env"):  # always a build, even if it has the name of a built-in task
        values["env"] = absolute(values["env"])
    if keys.take("engine_settings/no_graphics", known["graphics"]):
        values["graphics"] = False
    return values


def _require_same_job(keys: KeyReader, command: CommandContext) -> None:
    """Do not train from scratch when the file asks to resume, fine-tune or test a policy."""
    for key, field, is_met, flag in (
        ("inference", BOOLEAN, False, "-i --load RUN"),
        ("resume", BOOLEAN, command.loads, "--resume -n RUN"),
        ("load_model", BOOLEAN, command.loads, "--resume -n RUN"),
        ("initialize_from", TEXT, command.loads, "--load RUN"),
    ):
        if keys.take(f"checkpoint_settings/{key}", field) and command.trains and not is_met:
            raise UserError(
                f"troupe does not act on checkpoint_settings/{key} of {keys.label}. "
                f"Give {flag}, with a run of troupe's, or remove the key."
            )
