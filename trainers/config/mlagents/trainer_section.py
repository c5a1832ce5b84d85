"""One behavior's section of an ML-Agents trainer file, translated into troupe's settings."""

from collections.abc import Mapping
from typing import Any

from ... import algorithms
from ...errors import unknown
from ...setting_fields import fields
from ..values import mapping, spelling
from . import network_section, output_section, reward_section
from .context import KNOWN, CommandContext, UnsupportedSection, take_all, take_section
from .keys import FALSE, TEXT, KeyReader

_ANY_ALGORITHM = {
    "max_steps": ("frames", 500_000),
    "network_settings/normalize": ("normalize", False),
}
_PPO = {
    "hyperparameters/batch_size": ("batch_size", 1024),
    "hyperparameters/buffer_size": ("buffer_size", 10240),
    "hyperparameters/learning_rate": ("lr", 3e-4),
    "hyperparameters/beta": ("entropy", 5e-3),
    "hyperparameters/epsilon": ("clip", 0.2),
    "hyperparameters/lambd": ("gae_lambda", 0.95),
    "hyperparameters/num_epoch": ("epochs", 3),
}
_SCHEDULES = {"beta": ("entropy_end", 1e-5), "epsilon": ("clip_end", 0.1)}  # and where they end
_AS_IN_ML_AGENTS = {"clip_each": True} | dict.fromkeys(
    ["adapt_kl", "std_end", "critic_lr", "reward_clip"]
)
_OWN_UNITS = {"normalize_rewards": False, "reward_clip": None}  # in which a SAC file was tuned
_SAC = {
    "hyperparameters/batch_size": ("batch_size", 128),
    "hyperparameters/buffer_size": ("buffer_size", 50_000),
    "hyperparameters/learning_rate": ("lr", 3e-4),
    "hyperparameters/buffer_init_steps": ("prefill_steps", 0),
    "hyperparameters/tau": ("tau", 0.005),
    "hyperparameters/init_entcoef": ("alpha", 1.0),
    "hyperparameters/save_replay_buffer": ("save_replay", True),
}
_SELF_PLAY = {
    "save_steps": ("self_play_save", 20_000),
    "swap_steps": ("self_play_swap", 2000),
    "window": ("self_play_pool", 10),
    "play_against_latest_model_ratio": ("self_play_latest", 0.5),
    "initial_elo": ("self_play_elo", 1200.0),
}
# Keys with no counterpart in troupe, each with the values that need no warning.
_UNSUPPORTED: dict[str, tuple[str, ...]] = {
    "hyperparameters/shared_critic": FALSE,
}
# Null turns these off. For any other key, null means its default.
_OPTIONAL = {"memory", "self_play", "behavioral_cloning", "init_path", "curiosity", "gail", "rnd"}
_LOG_STD = -1.1  # ML-Agents starts with a standard deviation of 1, and divides its actions by 3


def with_defaults(section: object, defaults: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Merge a section over `defaults`. If neither lists reward signals, it has the extrinsic."""
    return {"reward_signals": {"extrinsic": {}}} | _deep_merge(mapping(section, label), defaults)


def translate(keys: KeyReader, command: CommandContext) -> dict[str, Any]:
    trainer = spelling(keys.take("trainer_type", TEXT, "ppo"))
    if not (algorithms.is_known(trainer) or command.algorithm):
        raise UnsupportedSection(
            f"{keys.label} asks for {trainer}, which troupe does not have. "
            "Add -a ppo to train with the rest of the file."
        )
    values: dict[str, Any] = {"algorithm": trainer, "on_policy": {"log_std": _LOG_STD}, "ppo": {}}
    values |= take_all(keys, _ANY_ALGORITHM) | network_section.translate(keys, command)
    values |= _self_play(keys) | output_section.translate(keys, values["frames"])
    reward_section.add_to(keys, values, command.algorithm or trainer, command)
    is_linear = _is_linear(keys, "learning_rate", default=trainer != "sac")
    # SAC's targets look one step ahead, whatever the horizon.
    values["on_policy"]["time_horizon"] = keys.take("time_horizon", KNOWN["time_horizon"], 64)
    if trainer == "sac":
        values["off_policy"] = shared = _sac(keys) | {"anneal": is_linear}
        values["sac"] = {name: shared.pop(name) for name in ("tau", "alpha")} | {"n_step": 1}
        shared |= _OWN_UNITS
        known = fields(algorithms.find(command.algorithm or trainer).Settings)
        for name in {"save_replay", "reward_updates_per_frame", *_OWN_UNITS} - known.keys():
            del shared[name]
        keys.finish(_UNSUPPORTED)
        return values
    ppo = take_all(keys, _PPO, fields(algorithms.find("ppo").Settings))
    for name in ("batch_size", "buffer_size", "gae_lambda"):
        values["on_policy"][name] = ppo.pop(name)
    values["ppo"] |= ppo | _AS_IN_ML_AGENTS
    for key, (name, end) in _SCHEDULES.items():
        values["ppo"][name] = end if _is_linear(keys, key, default=is_linear) else None
    keys.finish(_UNSUPPORTED)
    return values | {"anneal": is_linear}


def _is_linear(keys: KeyReader, name: str, default: bool) -> bool:
    given = keys.take(f"hyperparameters/{name}_schedule", TEXT)
    if given is not None and spelling(given) not in ("linear", "constant"):
        raise unknown(f"schedule of {keys.label}:", spelling(given), ["linear", "constant"])
    return default if given is None else spelling(given) == "linear"


def _deep_merge(section: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for key, value in section.items():
        name = spelling(key)
        if isinstance(value, Mapping) or (value is None and name == "extrinsic"):
            default = merged.get(name)
            merged[name] = _deep_merge(value or {}, default if isinstance(default, Mapping) else {})
        elif value is not None or name in _OPTIONAL:
            merged[name] = value
        elif name != "reward_signals":
            merged.setdefault(name, None)
    return merged


def _sac(keys: KeyReader) -> dict[str, Any]:
    known = fields(algorithms.find("sac").Settings)
    values = take_all(keys, _SAC, known)
    frames = keys.take("hyperparameters/steps_per_update", known["updates_per_frame"], 1)
    key = "hyperparameters/reward_signal_steps_per_update"
    values["reward_updates_per_frame"] = 1 / keys.take(key, known["updates_per_frame"], frames)
    return values | {"updates_per_frame": 1 / frames, "prefill_choose": True}


def _self_play(keys: KeyReader) -> dict[str, Any]:
    if not (values := take_section(keys, "self_play", _SELF_PLAY)):
        return {"self_play": False}
    default = 5 * values["self_play_save"]
    side = keys.take("self_play/team_change", KNOWN["self_play_side"], default)
    return values | {"self_play": True, "self_play_side": side}
