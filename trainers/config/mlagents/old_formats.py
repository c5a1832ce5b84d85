"""The trainer files and curricula of ML-Agents up to Release 3, rewritten in the current layout."""

from collections.abc import Mapping
from typing import Any

from ...contract import UserError, warn
from ...setting_fields import TINY, Setting
from ..schema import OTHERS
from ..values import convert, mapping, spelling
from .keys import BOOLEAN

_DEFAULT = "default"  # the section that all others are merged over
_SHARED = ("batch_size", "buffer_size", "learning_rate", "learning_rate_schedule")
_PPO = ("beta", "epsilon", "lambd", "num_epoch")
_SAC = ("tau", "init_entcoef", "buffer_init_steps", "save_replay_buffer", "steps_per_update")
_SAC_ONLY = (*_SAC, "reward_signal_steps_per_update")
_NETWORK = ("normalize", "hidden_units", "num_layers", "vis_encode_type")
_RENAMED = {"trainer": "trainer_type", "pretraining": "behavioral_cloning"}
_LATEST_RATIO = "play_against_latest_model_ratio"
_RATIO_NAMES = ("play_against_current_self_ratio", "play_against_current_best")
_FREE = ("env_kwargs", "environment_parameters")  # whose keys are the user's own words
_COUNT = Setting("", float, 1.0, low=TINY)


def is_old(data: Mapping[str, Any]) -> bool:
    top = _spelled(data)
    return _is_flat(top) or bool(top.keys() & {"curriculum", "parameter_randomization"})


def upgraded(data: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return the file in the current layout, with its top-level keys in their usual spelling."""
    top = _spelled(data)
    if _is_flat(top):
        default = _spelled(mapping(top.get(_DEFAULT), f"{_DEFAULT} in {source}"))
        # Each key of a section replaces the default's as a whole, unlike in `default_settings`.
        return {
            "behaviors": {
                OTHERS if spelling(name) == _DEFAULT else name: _behavior(
                    default | _spelled(mapping(section, f"{name} in {source}")),
                    f"{name} in {source}",
                )
                for name, section in data.items()
            }
        }
    samplers = dict(
        mapping(top.pop("parameter_randomization", None), f"parameter_randomization in {source}")
    )
    for key in [key for key in samplers if spelling(key) == "resampling_interval"]:
        top["resampling_interval"] = samplers.pop(key)
    lessons = curricula(mapping(top.pop("curriculum", None), f"curriculum in {source}"), source)
    for name in lessons.keys() & samplers.keys():
        warn(f"{source} has a sampler and a curriculum for {name}. The sampler holds.")
    if lessons or samplers:
        label = f"environment_parameters in {source}"
        current = mapping(top.get("environment_parameters"), label)
        top["environment_parameters"] = {**lessons, **samplers, **current}
    return top


def is_curriculum(section: object) -> bool:
    return isinstance(section, Mapping) and "thresholds" in map(spelling, section)


def curricula(behaviors: Mapping[str, Any], source: str) -> dict[str, Any]:
    """From each behavior's thresholds and lists of values, to each parameter's lessons."""
    parameters: dict[str, Any] = {}
    for behavior, section in behaviors.items():
        label = f"the curriculum of {behavior} in {source}"
        given = _spelled(mapping(section, label))
        thresholds = given.pop("thresholds", None)
        listed = mapping(given.pop("parameters", None), f"parameters of {label}")
        if not (isinstance(thresholds, list) and listed):
            raise UserError(f"Give a list of thresholds, and parameters, in {label}.")
        goal = {"behavior": behavior, "min_lesson_length": 1, "signal_smoothing": False, **given}
        goals = [*({**goal, "threshold": threshold} for threshold in thresholds), None]
        for name, values in listed.items():
            if not (isinstance(values, list) and len(values) == len(goals)):
                raise UserError(
                    f"{name} of {label} must list {len(goals)} values: one more than thresholds."
                )
            if name in parameters:
                warn(f"{source} has several curricula for {name}. The first holds.")
            lessons = zip(values, goals, strict=True)
            entries = [{"value": value, "completion_criteria": own} for value, own in lessons]
            parameters.setdefault(name, {"curriculum": entries})
    return parameters


def _is_flat(top: Mapping[str, Any]) -> bool:
    """Up to Release 2, behaviors were at the top level, and their keys were not grouped."""
    sections = [own for key, own in top.items() if isinstance(own, Mapping) and key not in _FREE]
    has_trainer = any("trainer" in map(spelling, own) for own in sections)
    return "behaviors" not in top and (has_trainer or isinstance(top.get(_DEFAULT), Mapping))


def _behavior(flat: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Any key that is not an old one stays where it is, to be read or refused there."""
    section = {_RENAMED.get(key, key): value for key, value in flat.items()}

    def take(*keys: str) -> dict[str, Any]:
        return {key: section.pop(key) for key in keys if key in section}

    def value_of(key: str, field: Setting) -> Any:
        value = section.pop(key, None)
        return field.default if value is None else convert(field, value, f"{key} of {label}")

    # `default` often has the keys of one trainer, and a behavior the other trainer.
    ppo, sac = take(*_PPO), take(*_SAC_ONLY)
    interval, updates = value_of("train_interval", _COUNT), value_of("num_update", _COUNT)
    is_sac = spelling(str(section.get("trainer_type"))) == "sac"
    own = {"steps_per_update": interval / updates, **sac} if is_sac else ppo
    section["hyperparameters"] = take(*_SHARED) | own

    network, memory = take(*_NETWORK), take("memory_size", "sequence_length")
    is_recurrent = value_of("use_recurrent", BOOLEAN)
    section["network_settings"] = network | ({"memory": memory} if is_recurrent else {})

    # Before there were reward signals, the discount and curiosity had keys of their own.
    discount, curiosity = take("gamma"), take("curiosity_strength", "curiosity_enc_size")
    signals = {"extrinsic": discount}
    if value_of("use_curiosity", BOOLEAN):
        signals["curiosity"] = discount | {
            "strength": curiosity.get("curiosity_strength", 0.01),
            "encoding_size": curiosity.get("curiosity_enc_size"),
        }
    section.setdefault("reward_signals", signals)

    if isinstance(self_play := section.get("self_play"), Mapping):
        section["self_play"] = {
            _LATEST_RATIO if key in _RATIO_NAMES else key: value
            for key, value in _spelled(self_play).items()
        }
    return section


def _spelled(section: Mapping[str, Any]) -> dict[str, Any]:
    return {spelling(key): value for key, value in section.items()}
