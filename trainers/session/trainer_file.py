"""The trainer files of ML-Agents, translated into troupe's settings."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import algorithms
from ..errors import UserError, unknown
from ..settings import OnPolicy, fields
from .config import OTHERS
from .keys import Keys
from .layers import Layer
from .run_settings import Player, Run
from .values import mapping, spelling

_MARKS = {"default_settings", "env_settings", "engine_settings", "checkpoint_settings"}
_TRAINER_MARKS = {"trainer_type", "hyperparameters", "network_settings", "reward_signals"}
_TRAINER_MARKS |= {"max_steps", "time_horizon", "summary_freq"}

# Their key: our setting, and their default.
_ANY_ALGORITHM = {
    "max_steps": ("frames", 500_000),
    "network_settings/normalize": ("normalize", False),
    "reward_signals/extrinsic/gamma": ("gamma", 0.99),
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
_SAC_PASSED_OVER = {
    "hyperparameters/save_replay_buffer": ("true",),
    "hyperparameters/reward_signal_steps_per_update": (),
}
_GAIL, _CLONING = "reward_signals/gail", "behavioral_cloning"
_IMITATION = {
    _GAIL: {
        "strength": ("gail_weight", 1.0),
        "learning_rate": ("gail_lr", 3e-4),
        "use_actions": ("gail_actions", False),
    },
    _CLONING: {"strength": ("cloning", 1.0), "steps": ("cloning_frames", 0)},
}
_IMITATION_PASSED_OVER = {
    **{f"{_GAIL}/{it}": () for it in ("encoding_size", "network_settings")},
    f"{_GAIL}/use_vail": ("false",),
    **{f"{_CLONING}/{it}": ("0",) for it in ("samples_per_update", "num_epoch", "batch_size")},
}
_SELF_PLAY = {
    "save_steps": ("self_play_save", 20_000),
    "swap_steps": ("self_play_swap", 2000),
    "window": ("self_play_pool", 10),
    "play_against_latest_model_ratio": ("self_play_latest", 0.5),
}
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
_OFF = ("false",)
_PASSED_OVER: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        ["time_horizon", "summary_freq", "keep_checkpoints", "checkpoint_interval"], ()
    ),
    **dict.fromkeys(["even_checkpoints", "threaded", "hyperparameters/shared_critic"], _OFF),
    "self_play/initial_elo": ("1200", "1200.0"),
    **dict.fromkeys(["init_path", "behavioral_cloning"], ()),
    "framework": ("pytorch",),
    "hyperparameters/beta_schedule": ("constant",),
    "hyperparameters/epsilon_schedule": ("constant",),
    **{
        f"reward_signals/curiosity/{it}": ()
        for it in ("gamma", "encoding_size", "network_settings")
    },
    "network_settings/vis_encode_type": ("simple", "nature_cnn"),
    "network_settings/goal_conditioning_type": ("none",),
    "network_settings/deterministic": _OFF,
    "reward_signals/extrinsic/strength": ("1", "1.0"),
    "reward_signals/extrinsic/network_settings": (),
    **{f"reward_signals/{signal}": () for signal in ("rnd", "gail")},
}
_RUN_PASSED_OVER: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["checkpoint_settings", "torch_settings", "env_settings/base_port"], ()),
    **dict.fromkeys(["debug", "engine_settings/no_graphics_monitor"], _OFF),
    **{f"env_settings/restarts_rate_limit_{it}": () for it in ("n", "period_s")},
}
_LOG_STD = -1.1  # ML-Agents starts with a spread of 1, and divides its actions by 3


def is_one(data: Mapping[str, Any]) -> bool:
    top = {spelling(key): value for key, value in data.items()}
    sections = top["behaviors"].values() if isinstance(top.get("behaviors"), dict) else ()
    keys = {spelling(key) for it in sections if isinstance(it, dict) for key in it}
    return bool(top.keys() & _MARKS or keys & _TRAINER_MARKS)


def translate(
    data: Mapping[str, Any],
    source: str,
    algorithm_given: bool,
    memory: bool = True,
    demos_given: bool = False,
    self_play: bool = True,
) -> Layer:
    """The file as a layer. A notice names whatever in it has no effect.

    Without `memory`, as for a stored brain that has none, the file's is one of those. Without
    `self_play`, as on Ray or in a run that began without it, the file's is passed over too.
    """
    top = {spelling(key): value for key, value in data.items()}
    defaults = Keys(top.pop("default_settings", None), f"default_settings of {source}")
    sections = mapping(top.pop("behaviors", None), f"behaviors in {source}")
    values = {"environment_parameters": top.pop("environment_parameters", None), "behaviors": {}}
    trainers = {name: Keys(it, f"{name} in {source}", defaults) for name, it in sections.items()}
    rivals: dict[str, Any] = {}
    for name, keys in (trainers | ({OTHERS: defaults} if defaults.left else {})).items():
        rivals |= _self_play(keys) if keys.has("self_play") else {}
        values["behaviors"][name] = _trainer(keys, algorithm_given, memory, demos_given)
    if self_play:
        values |= rivals
    elif rivals:
        notice = "Ignoring self_play, which cannot begin on --ray's workers or on --resume."
        logging.getLogger("troupe").warning(notice)
    if demos := [name for it in values["behaviors"].values() for name in it.pop("demos", ())]:
        values["demos"] = [*dict.fromkeys(demos)]

    keys = Keys(top, source)
    if keys.left.get("env_settings/seed") == "-1":  # asks for any seed
        del keys.left["env_settings/seed"]
    if keys.left.get("env_settings/max_lifetime_restarts") == "-1":  # asks for no limit
        keys.left["env_settings/max_lifetime_restarts"] = 10**9
    known = fields(Run, Player)
    for key, name in _WHOLE_RUN.items():
        if (value := keys.take(key, known[name], None)) is not None:
            values[name] = value
    if keys.take("engine_settings/no_graphics", known["graphics"], None):
        values["graphics"] = False
    keys.finish(_RUN_PASSED_OVER)
    return Layer(values, source)


def _trainer(keys: Keys, algorithm_given: bool, memory: bool, demos_given: bool) -> dict[str, Any]:
    known = fields(Run, algorithms.find("ppo").Settings)
    kind = spelling(keys.take("trainer_type", known["algorithm"], "ppo"))
    if not (algorithms.is_known(kind) or algorithm_given):
        raise UserError(
            f"{keys.label} asks for {kind}, which troupe does not have. "
            "Add -a ppo to train with the rest of the file."
        )
    values = {name: keys.take(key, known[name], it) for key, (name, it) in _ANY_ALGORITHM.items()}
    units = keys.take("network_settings/hidden_units", known["epochs"], 128)
    layers = max(keys.take("network_settings/num_layers", known["seed"], 2), 1)
    values |= {"algorithm": kind, "hidden": [units] * min(layers, 100)}
    values["on_policy"] = {"log_std": _LOG_STD}
    passed_over = _PASSED_OVER if memory else {**_PASSED_OVER, "network_settings/memory": ()}
    if memory and keys.has(
        "network_settings/memory"
    ):  # theirs is an LSTM, whose size counts both states
        size = keys.take("network_settings/memory/memory_size", known["memory_size"], 128)
        length = keys.take("network_settings/memory/sequence_length", known["sequence_length"], 64)
        values |= {"rnn": True, "cell": "lstm", "memory_size": max(size // 2, 1)}
        values["sequence_length"] = length
    if keys.has("reward_signals/curiosity"):
        values["curiosity"] = keys.take("reward_signals/curiosity/strength", known["curiosity"], 1)
        values["curiosity_lr"] = keys.take(
            "reward_signals/curiosity/learning_rate", known["lr"], 3e-4
        )
    usual = "constant" if kind == "sac" else "linear"
    schedule = spelling(keys.take("hyperparameters/learning_rate_schedule", known["env"], usual))
    if schedule not in ("linear", "constant"):
        raise unknown(f"schedule of {keys.label}:", schedule, ["linear", "constant"])
    if kind == "sac":
        values["off_policy"] = shared = _sac(keys) | {"anneal": schedule == "linear"}
        values["sac"] = {name: shared.pop(name) for name in ("tau", "alpha")}
        keys.finish(passed_over | _SAC_PASSED_OVER)
        return values
    ppo = {name: keys.take(key, known[name], it) for key, (name, it) in _PPO.items()}
    values["on_policy"] |= {it: ppo.pop(it) for it in ("batch_size", "buffer_size", "gae_lambda")}
    keys.finish(_imitation(keys, values, passed_over, demos_given))
    return values | {"anneal": schedule == "linear", "ppo": {**ppo, "adapt_kl": None}}


def _imitation(
    keys: Keys, values: dict[str, Any], passed_over: dict[str, Any], demos_given: bool
) -> dict[str, Any]:
    """Add GAIL and cloning to `values`. Gives what is still to be passed over."""
    known, own = fields(Run, OnPolicy), values["on_policy"]
    for section, table in _IMITATION.items():
        if not keys.has(section):
            continue
        name = keys.take(f"{section}/demo_path", known["env"], "")
        files = _demo_files(name)
        if not (files or demos_given):
            notice = f"There are no demonstrations at {name!r}. Correct demo_path, or give --demos."
            logging.getLogger("troupe").warning(notice)
            continue
        values["demos"] = [*values.get("demos", ()), *files]
        own |= {it: keys.take(f"{section}/{key}", known[it], no) for key, (it, no) in table.items()}
        passed_over = {key: it for key, it in passed_over.items() if key != section}
        passed_over |= {key: it for key, it in _IMITATION_PASSED_OVER.items() if section in key}
    if "gail_weight" in own:  # a file that lists its signals has no others
        paid = keys.has("reward_signals/extrinsic")
        own["reward_scale"] = keys.take(
            "reward_signals/extrinsic/strength", known["reward_scale"], paid * 1
        )
        gamma = keys.take(f"{_GAIL}/gamma", known["gamma"], 0.99)
        values["gamma"] = values["gamma"] if paid else gamma
    return passed_over


def _self_play(keys: Keys) -> dict[str, Any]:
    known = fields(Run)
    values = {
        it: keys.take(f"self_play/{key}", known[it], no) for key, (it, no) in _SELF_PLAY.items()
    }
    side = keys.take("self_play/team_change", known["self_play_side"], 5 * values["self_play_save"])
    return values | {"self_play": True, "self_play_side": side}


def _demo_files(name: str) -> list[str]:
    """A file, or the recordings in a folder."""
    with contextlib.suppress(OSError, ValueError):
        if name and Path(name).is_dir():
            return sorted(str(it) for it in Path(name).iterdir() if it.suffix.lower() == ".demo")
        return [name] * Path(name).is_file()
    return []


def _sac(keys: Keys) -> dict[str, Any]:
    known = fields(algorithms.find("sac").Settings)
    values = {name: keys.take(key, known[name], it) for key, (name, it) in _SAC.items()}
    frames = keys.take("hyperparameters/steps_per_update", known["updates_per_frame"], 1)
    return values | {"updates_per_frame": 1 / frames, "prefill_choose": True}
