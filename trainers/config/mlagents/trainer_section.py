"""One behavior's section of an ML-Agents trainer file, translated into troupe's settings."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import algorithms
from ...contract import UserError
from ...errors import unknown
from ...setting_fields import Setting, fields
from ...settings import OnPolicy
from ..run_settings import RunSettings
from ..values import absolute, mapping, spelling
from .keys import FALSE, TEXT, KeyReader


@dataclass(frozen=True)
class CommandContext:
    """The parts of the command line that affect how a trainer file is read."""

    algorithm: str | None  # overrides the file's
    trains: bool
    loads: bool  # whether it starts from a stored policy, by --load or --resume
    reads_demos: bool  # whether the files under `demo_path` will be read
    allows_memory: bool  # False if the stored policy is not recurrent


class UnsupportedSection(UserError):
    """troupe cannot train the behavior as its section asks."""


_Table = Mapping[str, tuple[str, Any]]  # ML-Agents' key: troupe's setting, and ML-Agents' default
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
_SECTIONS: dict[str, _Table] = {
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
# Keys with no counterpart in troupe, each with the values that need no warning.
_UNSUPPORTED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        ["time_horizon", "summary_freq", "keep_checkpoints", "checkpoint_interval", _RND], ()
    ),
    **dict.fromkeys(["even_checkpoints", "threaded", "hyperparameters/shared_critic"], FALSE),
    "framework": ("pytorch",),
    "hyperparameters/beta_schedule": ("constant",),
    "hyperparameters/epsilon_schedule": ("constant",),
    "network_settings/vis_encode_type": ("simple", "nature_cnn"),
    "network_settings/goal_conditioning_type": ("none",),
    "network_settings/deterministic": FALSE,
    **{f"{signal}/network_settings": () for signal in (_EXTRINSIC, _CURIOSITY, _GAIL)},
    **{f"{signal}/encoding_size": () for signal in (_CURIOSITY, _GAIL)},
    f"{_GAIL}/use_vail": FALSE,
    **{f"{_CLONING}/{key}": ("0",) for key in ("samples_per_update", "num_epoch", "batch_size")},
}
_SAC_UNSUPPORTED = {
    "hyperparameters/save_replay_buffer": ("true",),
    "hyperparameters/reward_signal_steps_per_update": (),
}
# Null turns these off. For any other key, null means its default.
_OPTIONAL = {"memory", "self_play", _CLONING, "init_path", "curiosity", "gail", "rnd"}
_LOG_STD = -1.1  # ML-Agents starts with a standard deviation of 1, and divides its actions by 3
_KNOWN = fields(RunSettings, OnPolicy)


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
    if keys.take("init_path", TEXT) and command.trains and not command.loads:
        raise UnsupportedSection(
            f"troupe cannot start from the init_path of {keys.label}. Give a run of its own with "
            "--load RUN, or remove the key to start from scratch."
        )
    values: dict[str, Any] = {"algorithm": trainer, "on_policy": {"log_std": _LOG_STD}, "ppo": {}}
    values |= _take_all(keys, _ANY_ALGORITHM) | _network(keys, command) | _self_play(keys)
    _add_rewards(keys, values, command.algorithm or trainer, command)
    default = "constant" if trainer == "sac" else "linear"
    schedule = spelling(keys.take("hyperparameters/learning_rate_schedule", TEXT, default))
    if schedule not in ("linear", "constant"):
        raise unknown(f"schedule of {keys.label}:", schedule, ["linear", "constant"])
    if trainer == "sac":
        values["off_policy"] = shared = _sac(keys) | {"anneal": schedule == "linear"}
        values["sac"] = {name: shared.pop(name) for name in ("tau", "alpha")}
        keys.finish(_UNSUPPORTED | _SAC_UNSUPPORTED)
        return values
    ppo = _take_all(keys, _PPO, fields(algorithms.find("ppo").Settings))
    for name in ("batch_size", "buffer_size", "gae_lambda"):
        values["on_policy"][name] = ppo.pop(name)
    values["ppo"] |= {**ppo, "adapt_kl": None}
    keys.finish(_UNSUPPORTED)
    return values | {"anneal": schedule == "linear"}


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


def _take_all(
    keys: KeyReader, table: _Table, known: Mapping[str, Setting] = _KNOWN
) -> dict[str, Any]:
    return {name: keys.take(key, known[name], default) for key, (name, default) in table.items()}


def _section(keys: KeyReader, section: str) -> dict[str, Any]:
    """Return the section's settings, or nothing if it is absent."""
    is_present = keys.has(section)
    values = _take_all(keys, {f"{section}/{key}": row for key, row in _SECTIONS[section].items()})
    return values if is_present else {}


def _sac(keys: KeyReader) -> dict[str, Any]:
    known = fields(algorithms.find("sac").Settings)
    values = _take_all(keys, _SAC, known)
    frames = keys.take("hyperparameters/steps_per_update", known["updates_per_frame"], 1)
    return values | {"updates_per_frame": 1 / frames, "prefill_choose": True}


def _network(keys: KeyReader, command: CommandContext) -> dict[str, Any]:
    units = keys.take("network_settings/hidden_units", Setting("", int, 128, low=1), 128)
    layers = keys.take("network_settings/num_layers", Setting("", int, 2, low=0), 2)
    size = keys.take("network_settings/memory/memory_size", _KNOWN["memory_size"], 128)
    length = keys.take("network_settings/memory/sequence_length", _KNOWN["sequence_length"], 64)
    values: dict[str, Any] = {"hidden": [units] * min(max(layers, 1), 100)}
    if not keys.has("network_settings/memory"):
        return values
    if command.allows_memory:  # ML-Agents uses an LSTM, and its size counts both states
        values |= {"rnn": True, "cell": "lstm", "memory_size": max(size // 2, 1)}
        values["sequence_length"] = length
    elif command.trains:
        raise UserError(
            f"{keys.label} asks for memory, and the stored policy is not recurrent. "
            "Train a new one, or add --set rnn=false to go on without."
        )
    return values


def _self_play(keys: KeyReader) -> dict[str, Any]:
    if not (values := _section(keys, "self_play")):
        return {"self_play": False}
    default = 5 * values["self_play_save"]
    side = keys.take("self_play/team_change", _KNOWN["self_play_side"], default)
    return values | {"self_play": True, "self_play_side": side}


def _add_rewards(
    keys: KeyReader, values: dict[str, Any], algorithm: str, command: CommandContext
) -> None:
    """Add the reward signals and behavioral cloning. Any that is not listed has strength 0."""
    signals = _section(keys, _EXTRINSIC) | _section(keys, _CURIOSITY)
    imitation = _section(keys, _GAIL) | _section(keys, _CLONING)
    values |= {"reward_scale": 0.0, "curiosity": 0.0} | signals
    if algorithm.lower() != "gail":
        values["ppo"] |= {"gail_weight": 0.0, "cloning": 0.0} | imitation
    elif not keys.has(_GAIL):  # -a gail brings its own reward, in place of the game's
        del values["reward_scale"]
    values["on_policy"] |= imitation

    given, sections = signals | imitation, (_EXTRINSIC, _CURIOSITY, _GAIL, _CLONING)
    active = [section for section in sections if given.get(_SECTIONS[section]["strength"][0])]
    values["gamma"] = _discount(keys, active)
    if demos := _demos(keys, active, algorithm, command):
        values["demos"] = demos
    if command.trains and not active and (keys.has(_RND) or not given):
        fix = "List one, such as extrinsic: {strength: 1}"
        if keys.has(_RND):
            fix = "troupe has no rnd: write curiosity in its place"
        raise UnsupportedSection(f"{keys.label} has no reward signal to learn from. {fix}.")


def _discount(keys: KeyReader, active: list[str]) -> float:
    """troupe has one discount for all signals, and takes that of the first active one."""
    signals = (_EXTRINSIC, _CURIOSITY, _GAIL)
    gammas = {signal: keys.take(f"{signal}/gamma", _KNOWN["gamma"]) for signal in signals}
    first, *others = [signal for signal in signals if signal in active] or [_EXTRINSIC]
    gamma: float = 0.99 if gammas[first] is None else gammas[first]
    keys.ignored += [f"{other}/gamma" for other in others if gammas[other] not in (None, gamma)]
    return gamma


def _demos(
    keys: KeyReader, active: list[str], algorithm: str, command: CommandContext
) -> list[str]:
    found = []
    for section in (_GAIL, _CLONING):
        path = keys.take(f"{section}/demo_path", TEXT)
        if section not in active:
            continue
        if command.trains and not _can_imitate(algorithm):
            raise UnsupportedSection(
                f"troupe cannot add the {section} of {keys.label} to {algorithm}. Add -a ppo, or "
                "-a sqil to learn from the demonstrations alone, or remove the section."
            )
        files = _demo_files(Path(absolute(path))) if path else []
        if command.reads_demos and not files:
            problem = f"there are no demonstrations at {path!r}" if path else "it is missing"
            raise UserError(
                f"Cannot use {section}/demo_path of {keys.label}: {problem}. "
                "Name a file or a folder of .demo files there, or give --demos."
            )
        found.append([absolute(path)] if path and not files else files)
    if command.reads_demos and len(found) == 2 and found[0] != found[1]:
        keys.ignored.append("a demo_path for each (both learn from both)")
    return [*dict.fromkeys(file for files in found for file in files)]


def _can_imitate(algorithm: str) -> bool:
    settings = algorithms.find(algorithm).Settings
    return settings.FAMILY == OnPolicy.FAMILY or settings().imitates


def _demo_files(path: Path) -> list[str]:
    """Return the file itself, or the recordings in a folder."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_dir():
            return sorted(str(file) for file in path.iterdir() if file.suffix.lower() == ".demo")
        if path.is_file():
            return [str(path)]
    return []
