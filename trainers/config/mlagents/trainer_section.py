"""One behavior's section of an ML-Agents trainer file, translated into troupe's settings."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import algorithms
from ...contract import UserError
from ...errors import unknown
from ...setting_fields import fields
from ...settings import OffPolicy, OnPolicy
from ..merge import full_path
from ..parse import mapping, spelling
from ..run_settings import Run
from .keys import Keys


@dataclass(frozen=True)
class Command:
    """What is asked of troupe beside the file, as far as that bears on reading it."""

    algorithm: str | None = None  # in place of the file's
    trains: bool = True
    loads: bool = False  # whether it starts from a stored brain, as a resume does too
    reads_demos: bool = True  # those that the file names
    allows_memory: bool = True  # not where a stored brain has none


class Unsupported(UserError):
    """troupe cannot train the behavior as its section asks."""


OFF = ("false",)
# Their key: our setting, and their default.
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
_SAC = {
    "hyperparameters/batch_size": ("batch_size", 128),
    "hyperparameters/buffer_size": ("buffer_size", 50_000),
    "hyperparameters/learning_rate": ("lr", 3e-4),
    "hyperparameters/buffer_init_steps": ("prefill_steps", 0),
    "hyperparameters/tau": ("tau", 0.005),
    "hyperparameters/init_entcoef": ("alpha", 1.0),
}
_EXTRINSIC, _CURIOSITY = "reward_signals/extrinsic", "reward_signals/curiosity"
_GAIL, _RND, _CLONING = "reward_signals/gail", "reward_signals/rnd", "behavioral_cloning"
_SECTIONS: dict[str, dict[str, tuple[str, Any]]] = {
    _EXTRINSIC: {"strength": ("reward_scale", 1.0)},
    _CURIOSITY: {"strength": ("curiosity", 1.0), "learning_rate": ("curiosity_lr", 3e-4)},
    _GAIL: {
        "strength": ("gail_weight", 1.0),
        "learning_rate": ("gail_lr", 3e-4),
        "use_actions": ("gail_actions", False),
    },
    _CLONING: {"strength": ("cloning", 1.0), "steps": ("cloning_frames", 0)},
    "self_play": {
        "save_steps": ("self_play_save", 20_000),
        "swap_steps": ("self_play_swap", 2000),
        "window": ("self_play_pool", 10),
        "play_against_latest_model_ratio": ("self_play_latest", 0.5),
        "initial_elo": ("self_play_elo", 1200.0),
    },
}
# What has no counterpart here, with the values that ask for nothing anyway.
_PASSED_OVER: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        ["time_horizon", "summary_freq", "keep_checkpoints", "checkpoint_interval", _RND], ()
    ),
    **dict.fromkeys(["even_checkpoints", "threaded", "hyperparameters/shared_critic"], OFF),
    "framework": ("pytorch",),
    "hyperparameters/beta_schedule": ("constant",),
    "hyperparameters/epsilon_schedule": ("constant",),
    "network_settings/vis_encode_type": ("simple", "nature_cnn"),
    "network_settings/goal_conditioning_type": ("none",),
    "network_settings/deterministic": OFF,
    **{f"{it}/network_settings": () for it in (_EXTRINSIC, _CURIOSITY, _GAIL)},
    **{f"{it}/encoding_size": () for it in (_CURIOSITY, _GAIL)},
    f"{_GAIL}/use_vail": OFF,
    **{f"{_CLONING}/{it}": ("0",) for it in ("samples_per_update", "num_epoch", "batch_size")},
}
_SAC_PASSED_OVER = {
    "hyperparameters/save_replay_buffer": ("true",),
    "hyperparameters/reward_signal_steps_per_update": (),
}
# Null turns these off. Any other key that is null has only been left unsaid.
_OPTIONAL = {"memory", "self_play", _CLONING, "init_path", "curiosity", "gail", "rnd"}
_LOG_STD = -1.1  # ML-Agents starts with a spread of 1, and divides its actions by 3


def completed(section: object, defaults: Mapping[str, Any], label: str) -> dict[str, Any]:
    """The section laid over `defaults`. If neither lists reward signals, it has the game's."""
    whole = _laid(mapping(section, label), defaults)
    return {"reward_signals": {"extrinsic": {}}} | whole


def translate(keys: Keys, command: Command) -> dict[str, Any]:
    known = fields(Run, algorithms.find("ppo").Settings)
    kind = spelling(keys.take("trainer_type", known["algorithm"], "ppo"))
    if not (algorithms.is_known(kind) or command.algorithm):
        raise Unsupported(
            f"{keys.label} asks for {kind}, which troupe does not have. "
            "Add -a ppo to train with the rest of the file."
        )
    if keys.take("init_path", known["env"], None) and command.trains and not command.loads:
        raise Unsupported(
            f"troupe cannot start from the init_path of {keys.label}. Give a run of its own with "
            "--load RUN, or remove the key to start from nothing."
        )
    values = {name: keys.take(key, known[name], it) for key, (name, it) in _ANY_ALGORITHM.items()}
    values |= {"algorithm": kind, "on_policy": {"log_std": _LOG_STD}, "ppo": {}}
    values |= _network(keys, command) | _self_play(keys)
    _add_rewards(keys, values, command.algorithm or kind, command)
    usual = "constant" if kind == "sac" else "linear"
    schedule = spelling(keys.take("hyperparameters/learning_rate_schedule", known["env"], usual))
    if schedule not in ("linear", "constant"):
        raise unknown(f"schedule of {keys.label}:", schedule, ["linear", "constant"])
    if kind == "sac":
        values["off_policy"] = shared = _sac(keys) | {"anneal": schedule == "linear"}
        values["sac"] = {name: shared.pop(name) for name in ("tau", "alpha")}
        keys.finish(_PASSED_OVER | _SAC_PASSED_OVER)
        return values
    ppo = {name: keys.take(key, known[name], it) for key, (name, it) in _PPO.items()}
    values["on_policy"] |= {it: ppo.pop(it) for it in ("batch_size", "buffer_size", "gae_lambda")}
    values["ppo"] |= {**ppo, "adapt_kl": None}
    keys.finish(_PASSED_OVER)
    return values | {"anneal": schedule == "linear"}


def _laid(section: Mapping[str, Any], beneath: Mapping[str, Any]) -> dict[str, Any]:
    whole = dict(beneath)
    for key, value in section.items():
        name = spelling(key)
        if isinstance(value, Mapping) or (value is None and name == "extrinsic"):
            under = whole.get(name)
            whole[name] = _laid(value or {}, under if isinstance(under, Mapping) else {})
        elif value is not None or name in _OPTIONAL:
            whole[name] = value
        elif name != "reward_signals":
            whole.setdefault(name, None)
    return whole


def _section(keys: Keys, section: str) -> dict[str, Any]:
    """Its settings, or none if it is not there."""
    known, is_there = fields(Run, OnPolicy), keys.has(section)
    table = _SECTIONS[section].items()
    values = {it: keys.take(f"{section}/{key}", known[it], usual) for key, (it, usual) in table}
    return values if is_there else {}


def _network(keys: Keys, command: Command) -> dict[str, Any]:
    known = fields(Run, OnPolicy)
    units = keys.take("network_settings/hidden_units", known["epochs"], 128)
    layers = max(keys.take("network_settings/num_layers", known["seed"], 2), 1)
    size = keys.take("network_settings/memory/memory_size", known["memory_size"], 128)
    length = keys.take("network_settings/memory/sequence_length", known["sequence_length"], 64)
    values: dict[str, Any] = {"hidden": [units] * min(layers, 100)}
    if not keys.has("network_settings/memory"):
        return values
    if command.allows_memory:  # theirs is an LSTM, whose size counts both states
        values |= {"rnn": True, "cell": "lstm", "memory_size": max(size // 2, 1)}
        values["sequence_length"] = length
    elif command.trains:
        raise UserError(
            f"{keys.label} asks for memory, and the stored brain has none. "
            "Train a new one, or add --set rnn=false to go on without."
        )
    return values


def _self_play(keys: Keys) -> dict[str, Any]:
    if not (values := _section(keys, "self_play")):
        return {"self_play": False}
    usual = 5 * values["self_play_save"]
    side = keys.take("self_play/team_change", fields(Run)["self_play_side"], usual)
    return values | {"self_play": True, "self_play_side": side}


def _add_rewards(keys: Keys, values: dict[str, Any], algorithm: str, command: Command) -> None:
    """The reward signals and cloning. What is not listed has no strength."""
    signals = _section(keys, _EXTRINSIC) | _section(keys, _CURIOSITY)
    imitation = _section(keys, _GAIL) | _section(keys, _CLONING)
    values |= {"reward_scale": 0.0, "curiosity": 0.0} | signals
    if algorithm.lower() != "gail":
        values["ppo"] |= {"gail_weight": 0.0, "cloning": 0.0} | imitation
    elif not keys.has(_GAIL):  # -a gail brings its own reward, in place of the game's
        del values["reward_scale"]
    values["on_policy"] |= imitation

    given = signals | imitation
    strong = [it for it in _SECTIONS if given.get(_SECTIONS[it].get("strength", ("",))[0])]
    values["gamma"] = _discount(keys, strong)
    if demos := _demos(keys, strong, algorithm, command):
        values["demos"] = demos
    if command.trains and not strong and (keys.has(_RND) or not given):
        fix = "troupe has no rnd: write curiosity in its place" if keys.has(_RND) else ""
        raise Unsupported(
            f"{keys.label} has no reward signal to learn from. "
            f"{fix or 'List one, such as extrinsic: {strength: 1}'}."
        )


def _discount(keys: Keys, strong: list[str]) -> float:
    """There is one for all signals: that of the first that counts."""
    field, signals = fields(OnPolicy)["gamma"], (_EXTRINSIC, _CURIOSITY, _GAIL)
    gammas = {it: keys.take(f"{it}/gamma", field, None) for it in signals}
    counted = [it for it in signals if it in strong] or [_EXTRINSIC]
    gamma: float = 0.99 if (first := gammas[counted[0]]) is None else first
    keys.unhonoured += [f"{it}/gamma" for it in counted if gammas[it] not in (None, gamma)]
    return gamma


def _demos(keys: Keys, strong: list[str], algorithm: str, command: Command) -> list[str]:
    paths = {it: keys.take(f"{it}/demo_path", fields(Run)["env"], "") for it in (_GAIL, _CLONING)}
    found = []
    for section in filter(strong.__contains__, paths):
        if command.trains and not _can_imitate(algorithm):
            raise Unsupported(
                f"troupe cannot add the {section} of {keys.label} to {algorithm}. Add -a ppo, or "
                "-a sqil to learn from the demonstrations alone, or remove the section."
            )
        name = paths[section]
        files = _demo_files(full_path(name)) if name else []
        if command.reads_demos and not files:
            problem = f"there are no demonstrations at {name!r}" if name else "it is missing"
            raise UserError(
                f"Cannot use {section}/demo_path of {keys.label}: {problem}. "
                "Name a file or a folder of .demo files there, or give --demos."
            )
        found.append(files or [full_path(name)] * bool(name))
    if command.reads_demos and found[1:] and found[0] != found[1]:
        keys.unhonoured.append("a demo_path for each (both learn from both)")
    return [*dict.fromkeys(name for files in found for name in files)]


def _can_imitate(algorithm: str) -> bool:
    if not algorithms.is_known(algorithm):  # a user's own is on-policy
        return True
    settings = algorithms.find(algorithm).Settings
    return settings.FAMILY != OffPolicy.FAMILY or settings().imitates


def _demo_files(name: str) -> list[str]:
    """A file, or the recordings in a folder."""
    with contextlib.suppress(OSError, ValueError):
        if Path(name).is_dir():
            return sorted(str(it) for it in Path(name).iterdir() if it.suffix.lower() == ".demo")
        return [name] * Path(name).is_file()
    return []


def _sac(keys: Keys) -> dict[str, Any]:
    known = fields(algorithms.find("sac").Settings)
    values = {name: keys.take(key, known[name], it) for key, (name, it) in _SAC.items()}
    frames = keys.take("hyperparameters/steps_per_update", known["updates_per_frame"], 1)
    return values | {"updates_per_frame": 1 / frames, "prefill_choose": True}
