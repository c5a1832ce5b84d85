"""The trainer files of ML-Agents, translated into troupe's settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ...contract import UserError
from ...setting_fields import fields
from .. import parameters
from ..merge import Layer, full_path, unnamed_behavior
from ..parse import mapping, spelling
from ..run_settings import Player, Run
from ..schema import OTHERS
from . import trainer_section
from .keys import Keys
from .trainer_section import OFF, Command, completed

_MARKS = {"default_settings", "env_settings", "engine_settings", "checkpoint_settings"}
_MARKS |= {"torch_settings"}
_TRAINER_MARKS = {"trainer_type", "hyperparameters", "network_settings", "reward_signals"}
_TRAINER_MARKS |= {"max_steps", "time_horizon", "summary_freq", "behavioral_cloning", "init_path"}

_WHOLE_RUN = {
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
# What has no counterpart here, with the values that ask for nothing anyway.
_PASSED_OVER: dict[str, tuple[str, ...]] = {
    **{f"checkpoint_settings/{it}": () for it in ("run_id", "results_dir")},
    **{f"checkpoint_settings/{it}": OFF for it in ("force", "train_model")},
    **dict.fromkeys(["torch_settings", "env_settings/base_port"], ()),
    **dict.fromkeys(["debug", "engine_settings/no_graphics_monitor"], OFF),
    **{f"env_settings/restarts_rate_limit_{it}": () for it in ("n", "period_s")},
}


def is_one(data: Mapping[str, Any]) -> bool:
    top = {spelling(key): value for key, value in data.items()}
    behaviors = top["behaviors"] if isinstance(top.get("behaviors"), dict) else {}
    sections = [behaviors, *(it for it in behaviors.values() if isinstance(it, dict))]
    return bool(top.keys() & _MARKS) or any(
        spelling(key) in _TRAINER_MARKS or (spelling(key) == "self_play" and isinstance(it, dict))
        for section in sections
        for key, it in section.items()
    )


def translate(data: Mapping[str, Any], source: str, command: Command) -> Layer:
    """The file as a layer. What would change the result, and troupe cannot do, is refused.

    A notice names the rest of what has no effect.
    """
    top = {spelling(key): value for key, value in data.items()}
    named = top.pop("behaviors", None)
    behaviors = _behaviors(named, top.pop("default_settings", None), source, command)
    lessons = _parameters(top.pop("environment_parameters", None), source)
    values: dict[str, Any] = {"behaviors": behaviors, "environment_parameters": lessons}
    values["require_sections"] = bool(behaviors)
    if demos := [name for it in behaviors.values() for name in it.get("demos", ())]:
        values["demos"] = [*dict.fromkeys(demos)]
    keys = Keys(top, source)
    values |= _whole_run(keys)
    _require_same_job(keys, command)
    keys.finish(_PASSED_OVER)
    return Layer(values, source)


def _behaviors(named: object, shared: object, source: str, command: Command) -> dict[str, Any]:
    sections = mapping(named, f"behaviors in {source}")
    if strays := [it for it in sections if spelling(it) in {*_TRAINER_MARKS, "self_play"}]:
        raise unnamed_behavior(strays[0], f"behaviors in {source}")
    label, defaults = f"default_settings of {source}", {}
    if shared is not None:
        defaults = completed(shared, {}, label)
    trainers = {}
    for name, section in sections.items():
        own = f"{name} in {source}"
        trainers[name] = Keys(completed(section, defaults, own), own)
    if defaults:
        trainers[OTHERS] = Keys(defaults, label)
    behaviors = {}
    for name, keys in trainers.items():
        try:
            behaviors[name] = trainer_section.translate(keys, command)
        except trainer_section.Unsupported as error:  # the file may serve other scenes too
            behaviors[name] = {"refusal": str(error)}
    if behaviors and all("refusal" in values for values in behaviors.values()):
        raise UserError(next(iter(behaviors.values()))["refusal"])
    return {name: {"refusal": None, **values} for name, values in behaviors.items()}


def _parameters(section: object, source: str) -> dict[str, Any]:
    """ML-Agents averages as many of a behavior's episodes as the longest of its lessons needs."""
    given = mapping(section, f"environment_parameters in {source}")
    curricula = {
        name: parameters.read(name, it, f"{name} in {source}") for name, it in given.items()
    }
    goals = [it.goal for lessons in curricula.values() for it in lessons if it.goal]

    def widened(lesson: parameters.Lesson) -> parameters.Lesson:
        if not (goal := lesson.goal):
            return lesson
        window = goal.window or max(
            1, *(it.min_lesson_length for it in goals if it.behavior == goal.behavior)
        )
        return dataclasses.replace(lesson, goal=dataclasses.replace(goal, window=window))

    return parameters.as_data({name: tuple(map(widened, it)) for name, it in curricula.items()})


def _whole_run(keys: Keys) -> dict[str, Any]:
    if keys.left.get("env_settings/seed") == "-1":  # asks for any seed
        del keys.left["env_settings/seed"]
    if keys.left.get("env_settings/max_lifetime_restarts") == "-1":  # asks for no limit
        keys.left["env_settings/max_lifetime_restarts"] = 10**9
    known, values = fields(Run, Player), {}
    for key, name in _WHOLE_RUN.items():
        if (value := keys.take(key, known[name], None)) is not None:
            values[name] = value
    if values.get("env"):  # always a build, though it be called Walker
        values["env"] = full_path(values["env"])
    if keys.take("engine_settings/no_graphics", known["graphics"], None):
        values["graphics"] = False
    return values


def _require_same_job(keys: Keys, command: Command) -> None:
    """Training from nothing is no stand-in for going on with a brain, or for testing one."""
    text, switch = fields(Run)["env"], fields(Run)["wandb"]
    for key, field, is_met, flag in (
        ("inference", switch, False, "-i --load RUN"),
        ("resume", switch, command.loads, "--resume -n RUN"),
        ("load_model", switch, command.loads, "--resume -n RUN"),
        ("initialize_from", text, command.loads, "--load RUN"),
    ):
        if keys.take(f"checkpoint_settings/{key}", field, None) and command.trains and not is_met:
            raise UserError(
                f"troupe does not act on checkpoint_settings/{key} of {keys.label}. "
                f"Give {flag}, with a run of troupe's, or remove the key."
            )
