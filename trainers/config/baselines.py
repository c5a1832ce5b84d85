"""Errors for unknown names, which translate those of Stable-Baselines3, SB3-Contrib and RL Zoo."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..contract import UserError
from ..errors import unknown
from ..setting_fields import fields
from ..settings import ActorCritic, OnPolicy, ValueBased
from .run_settings import RunSettings, UnitySettings
from .values import spelling

# Each name's counterparts. The first that an algorithm has is the right one.
SETTINGS = {
    "learning_rate": ("lr",),
    "n_steps": ("n_step", "rollout"),
    "n_epochs": ("epochs",),
    "n_critic_updates": ("epochs",),
    "ent_coef": ("entropy", "alpha"),
    "vf_coef": ("value_weight",),
    "clip_range": ("clip",),
    "clip_range_vf": ("value_clip",),
    "target_kl": ("kl_stop", "max_kl"),
    "cg_max_steps": ("cg_steps",),
    "cg_damping": ("damping",),
    "line_search_max_iter": ("search_steps",),
    "line_search_shrinking_factor": ("search_shrink",),
    "learning_starts": ("prefill_steps",),
    "train_freq": ("rollout",),
    "gradient_steps": ("updates_per_frame",),
    "target_update_interval": ("target_period",),
    "exploration_fraction": ("epsilon_frames",),
    "exploration_final_eps": ("epsilon",),
    "n_sampled_goal": ("her_goals",),
    "policy_delay": ("actor_period",),
    "target_policy_noise": ("target_noise",),
    "noise_std": ("action_noise",),
    "noise_type": ("noise_correlation",),
    "n_quantiles": ("atoms",),
    "net_arch": ("hidden",),
    "activation_fn": ("activation",),
    "ortho_init": ("orthogonal",),
    "log_std_init": ("log_std",),
    "lstm_hidden_size": ("memory_size",),
    "features_extractor_class": ("encoder",),
    "norm_obs": ("normalize",),
    "norm_reward": ("normalize_rewards",),
    "clip_obs": ("observation_clip",),
    "clip_reward": ("reward_clip",),
    "n_stack": ("frame_stack",),
    "algo": ("algorithm",),
    "env_id": ("env",),
    "n_envs": ("copies",),
    "n_timesteps": ("frames",),
    "total_timesteps": ("frames",),
    "max_episode_steps": ("max_steps",),
    "reward_threshold": ("target_score",),
    "eval_freq": ("eval_frequency",),
    "n_eval_episodes": ("eval_episodes", "episodes"),
    "save_freq": ("save_frequency",),
    "num_threads": ("threads",),
    "callback": ("callbacks",),
    "track": ("wandb",),
}
_UNITS = {  # of the counterparts that do not take the same number
    "gradient_steps": "gradient steps for each frame",
    "target_update_interval": "in updates, not frames",
    "exploration_fraction": "in frames, not as a fraction",
    "clip_range_vf": "in standard deviations of the returns",
    "noise_type": "0 for normal noise, and near 1 for Ornstein-Uhlenbeck",
    "save_freq": "in updates, not frames",
}
_LOGS = "A named run always writes progress.csv and TensorBoard's logs in its folder."
_WRAPPERS = "Wrap the environment in a function, and give -e file.py:function."
_ADVICE = {  # for names that have no one counterpart
    "policy": "Leave it out: the network follows the observations. For an LSTM, set rnn and cell.",
    "policy_kwargs": "Give each as a setting: net_arch is 'hidden', ortho_init is 'orthogonal', "
    "and log_std_init is 'log_std'.",
    "normalize_kwargs": "Give each as a setting: norm_obs is 'normalize', and norm_reward is "
    "'normalize_rewards'.",
    "replay_buffer_class": "For HerReplayBuffer, set 'her' to true. Leave out any other class.",
    "replay_buffer_kwargs": "For hindsight, set 'her' to true. n_sampled_goal is 'her_goals'.",
    "goal_selection_strategy": "Leave it out: 'her' always takes the strategy 'future'.",
    "copy_info_dict": "Leave it out: 'her' always gives compute_reward() each step's info.",
    "progress_bar": "The command always shows its progress. In the library, give 'progress'.",
    "reset_num_timesteps": "To continue a run and its count of frames, give --resume.",
    "tb_log_name": "Name the run with -n.",
    **dict.fromkeys(["tensorboard_log", "log_interval", "verbose"], f"Leave it out. {_LOGS}"),
    **dict.fromkeys(["env_wrapper", "vec_env_wrapper", "wrapper_class"], _WRAPPERS),
    **dict.fromkeys(
        (
            *("use_sde", "sde_sample_freq", "use_sde_at_warmup", "normalize_advantage"),
            *("use_rms_prop", "rms_prop_eps", "exploration_initial_eps", "optimize_memory_usage"),
            *("stats_window_size", "n_critics"),
            *("rollout_buffer_class", "rollout_buffer_kwargs", "sub_sampling_factor"),
            *("top_quantiles_to_drop_per_net", "vec_env", "n_eval_envs", "monitor_kwargs"),
            *("optimizer_class", "optimizer_kwargs", "normalize_images"),
            *("features_extractor_kwargs", "share_features_extractor", "use_expln", "full_std"),
            *("n_jobs", "pruner", "n_startup_trials", "n_evaluations", "eval_env_kwargs"),
        ),
        "troupe has no such setting. Leave it out.",
    ),
}
FLAGS = {
    "--algo": "--algorithm",
    "--n-timesteps": "--train-frame",
    "--total-timesteps": "--train-frame",
    "--eval-freq": "--eval-frequency",
    "--save-freq": "--save-frequency, which counts updates",
    "--n-envs": "--copies",
    "--track": "--use-wandb",
    "--trained-agent": "--load",
    "--load-best": "--load RUN/checkpoints/best.pt",
    "--load-checkpoint": "--load RUN/checkpoints/FRAMES.pt",
    "--load-last-checkpoint": "--load RUN",
    "--exp-id": "--name",
    "--stochastic": "--sample",
    "--gym-packages": "--env package:Id",
    "--env-kwargs": "--set env_kwargs.KEY=VALUE",
    "--study-name": "--name",
    **dict.fromkeys(["--eval-episodes", "--n-eval-episodes"], "--set eval_episodes=N"),
    **dict.fromkeys(["--hyperparams", "-params"], "--set KEY=VALUE"),
    **dict.fromkeys(["--conf-file", "--conf", "-conf"], "--config-file"),
    **dict.fromkeys(["--log-folder", "--folder", "-f"], "--store-dir"),
    **dict.fromkeys(["--optimize-hyperparameters", "-optimize"], "--tune N"),
    **dict.fromkeys(["--n-trials", "--max-total-trials"], "--tune N"),
}
_FLAG_ADVICE = {
    **dict.fromkeys(["-uuid", "--uuid"], "Leave it out: a run without -n gets a name of its own."),
    "-tb": _ADVICE["tensorboard_log"],
    **dict.fromkeys(
        ["--wandb-project-name", "--wandb-entity", "--wandb-tags", "-tags"],
        "Give --use-wandb, and set WANDB_PROJECT, WANDB_ENTITY or WANDB_TAGS in the shell.",
    ),
    "--no-render": "Leave it out: nothing is rendered without --render.",
    "--save-replay-buffer": "Leave it out: a run's checkpoint holds its replay buffer.",
    **dict.fromkeys(["--progress", "-P"], "Leave it out: the progress is always shown."),
}


def unknown_setting(
    what: str, key: str, known: Collection[str], hint: str = "", beside: Iterable[str] = ()
) -> UserError:
    """The error for `key`. It also translates the keys `beside` it, to save a run for each."""
    if not (advice := _advice(key, known)):
        return unknown(what, key, known, hint)
    others = _translations((other for other in beside if other != key), known)
    return UserError(
        f"Unknown {what} '{key}'. That name is from Stable-Baselines3 or RL Zoo. {advice}"
        + (f" Likewise, {others}." if others else "")
    )


def zoo_section(label: str, section: Mapping[str, Any], known: Collection[str]) -> UserError | None:
    """The error for a section of RL Zoo's files, which have one for each environment."""
    if not (translations := _translations(section, known)):
        return None
    return UserError(
        f"{label} is a section as RL Zoo writes them. Move its settings to the top level, "
        f"and rename them: {translations}."
    )


def require_own_flag(word: str) -> None:
    """Refuse a flag of RL Zoo's scripts. Some, such as -params, would read as a short flag."""
    typed = word.partition("=")[0]
    flag = typed.replace("_", "-")
    if advice := (f"Give {FLAGS[flag]}." if flag in FLAGS else _FLAG_ADVICE.get(flag)):
        raise UserError(f"Unknown flag '{typed}'. That name is from RL Zoo. {advice}")


def unknown_flag(typed: str, flags: Collection[str]) -> UserError:
    """The error for a flag that may be a setting's name, the start of a flag, or a typo."""
    name = spelling(typed.removeprefix("--"))
    is_own = name in fields(RunSettings, UnitySettings, OnPolicy, ActorCritic, ValueBased)
    if name in SETTINGS or is_own:
        choices = [name] if is_own else SETTINGS[name]
        assignments = " or ".join(f"--set {choice}=VALUE" for choice in choices)
        which = ", the first that the algorithm has" if len(choices) > 1 else ""
        return UserError(f"Unknown flag '{typed}'. Give {assignments}{which}{_unit(name)}.")
    if name in _ADVICE:
        return UserError(f"Unknown flag '{typed}'. {_ADVICE[name]}")
    whole = [flag for flag in flags if flag.startswith(typed) and flag[len(typed) :].isalpha()]
    if len(whole) == 1 and len(name) > 2:
        return UserError(f"Unknown flag '{typed}'. The nearest is '{whole[0]}'. Give it in full.")
    return unknown("flag", typed, flags, "See --help.")


def is_theirs(key: str) -> bool:
    return _name(key) in SETTINGS or _name(key) in _ADVICE


def _advice(key: str, known: Collection[str]) -> str | None:
    if counterpart := _counterpart(key, known):
        return f"troupe calls it '{counterpart}'{_unit(_name(key))}."
    if _name(key) in SETTINGS:
        return "It has no counterpart here, so leave it out."
    return _ADVICE.get(_name(key))


def _translations(keys: Iterable[str], known: Collection[str]) -> str:
    pairs = [(key, _counterpart(key, known)) for key in keys]
    return ", ".join(f"{key} is '{own}'{_unit(_name(key))}" for key, own in pairs if own)


def _counterpart(key: str, known: Collection[str]) -> str | None:
    return next((name for name in SETTINGS.get(_name(key), ()) if name in known), None)


def _unit(name: str) -> str:
    return f" ({_UNITS[name]})" if name in _UNITS else ""


def _name(key: str) -> str:
    return spelling(key).removeprefix("policy_kwargs.").removeprefix("replay_buffer_kwargs.")
