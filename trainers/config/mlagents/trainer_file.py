"""The trainer files of ML-Agents, translated into troupe's settings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...contract import UserError
from .. import parameters
from ..parse import Layer, unnamed_behavior
from ..schema import OTHERS
from ..values import mapping, spelling
from . import old_formats, run_sections, trainer_section
from .context import KNOWN, CommandContext, UnsupportedSection
from .keys import BOOLEAN, TEXT, KeyReader
from .trainer_section import with_defaults

# Keys that tell a trainer file from one of troupe's: at the top level, and under a behavior.
_FILE_KEYS = {"default_settings", "env_settings", "engine_settings", "checkpoint_settings"}
_FILE_KEYS |= {"torch_settings", "debug"}
_TRAINER_KEYS = {"trainer_type", "hyperparameters", "network_settings", "reward_signals"}
_TRAINER_KEYS |= {"max_steps", "behavioral_cloning", "init_path", "threaded", "framework"}
_TRAINER_KEYS |= {"even_checkpoints"}
# These decide only if the file has no other.
_BEHAVIOR_KEYS_OF_BOTH = {"time_horizon", "summary_freq", "keep_checkpoints", "checkpoint_interval"}
_KEYS_OF_BOTH = {"behaviors", "environment_parameters"}


def is_trainer_file(data: Mapping[str, Any], is_likely: bool = False) -> bool:
    """`is_likely` decides for a file whose top-level keys could be troupe's or ML-Agents'."""
    top = {spelling(key): value for key, value in data.items()}
    if old_formats.is_old(data) or (is_likely and top.keys() <= _KEYS_OF_BOTH):
        return True
    behaviors = top["behaviors"] if isinstance(top.get("behaviors"), dict) else {}
    sections = [behaviors, *(own for own in behaviors.values() if isinstance(own, dict))]
    entries = [(spelling(key), value) for section in sections for key, value in section.items()]
    keys = {spelling(key) for section in sections[1:] for key in section}
    if keys and keys <= _BEHAVIOR_KEYS_OF_BOTH and top.keys() <= _KEYS_OF_BOTH:
        return True
    return bool(top.keys() & _FILE_KEYS) or any(
        key in _TRAINER_KEYS or (key == "self_play" and isinstance(value, dict))
        for key, value in entries
    )


def translate(data: Mapping[str, Any], source: str, command: CommandContext) -> Layer:
    """An unsupported key is refused if it would change the result. Any other gets a warning."""
    top = {spelling(key): value for key, value in data.items()}
    readers = _readers(top, source)
    values = _overlap(readers.values())
    behaviors = _behaviors(readers, command)
    lessons = _parameters(top.pop("environment_parameters", None), source)
    values |= {"behaviors": behaviors, "environment_parameters": lessons}
    values["require_sections"] = bool(behaviors)
    if demos := [file for own in behaviors.values() for file in own.get("demos", ())]:
        values["demos"] = [*dict.fromkeys(demos)]
    keys = KeyReader(top, source)
    values |= run_sections.settings(keys.take)
    if interval := keys.take("resampling_interval", KNOWN["resampling_interval"]):
        values["resampling_interval"] = interval
    run_sections.job(keys.take)  # which the request has acted on
    keys.finish({})
    return Layer(values, source)


def init_paths(data: Mapping[str, Any], source: str) -> dict[str, str | None]:
    """The checkpoint that each section starts from. It is empty if no section has one."""
    readers = _readers({spelling(key): value for key, value in data.items()}, source)
    paths = {name: keys.take("init_path", TEXT) for name, keys in readers.items()}
    return paths if any(paths.values()) else {}


def _readers(top: dict[str, Any], source: str) -> dict[str, KeyReader]:
    """Take the behaviors and their defaults out of `top`, and merge each section over those."""
    sections = mapping(top.pop("behaviors", None), f"behaviors in {source}")
    shared = top.pop("default_settings", None)
    defaults_label = f"default_settings of {source}"
    defaults = {} if shared is None else with_defaults(shared, {}, defaults_label)
    readers = {}
    for name, section in sections.items():
        if spelling(name) in (*_TRAINER_KEYS, *_BEHAVIOR_KEYS_OF_BOTH, "self_play"):
            raise unnamed_behavior(name, f"behaviors in {source}")
        label = f"{'default' if name == OTHERS else name} in {source}"
        readers[name] = KeyReader(with_defaults(section, defaults, label), label)
    if defaults:
        readers[OTHERS] = KeyReader(defaults, defaults_label)
    return readers


def _overlap(readers: Iterable[KeyReader]) -> dict[str, Any]:
    """`threaded` belongs to a behavior, but one that the game waits for holds up all the rest."""
    given = [is_on for keys in readers if (is_on := keys.take("threaded", BOOLEAN)) is not None]
    return {"overlap": all(given)} if given else {}


def _behaviors(readers: Mapping[str, KeyReader], command: CommandContext) -> dict[str, Any]:
    behaviors: dict[str, Any] = {}
    for name, keys in readers.items():
        keys.take("init_path", TEXT)  # which the request has acted on
        keys.take("framework", TEXT)  # which has no effect in ML-Agents either
        own = replace(command, loads=False) if name in command.fresh else command
        try:
            behaviors[name] = {"refusal": None, **trainer_section.translate(keys, own)}
        except UnsupportedSection as error:  # the scene may not have that behavior
            behaviors[name] = {"refusal": str(error)}
    if (refusals := [each["refusal"] for each in behaviors.values()]) and all(refusals):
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
