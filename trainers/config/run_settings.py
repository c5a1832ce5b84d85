"""The settings that belong to no algorithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..setting_fields import TINY, fields, setting

COUNTED = ("frames", "updates", "episodes")
BUDGETS = (*COUNTED, "seconds")
STOPS = (*BUDGETS, "target_score")
ONLINE_STOPS = ("frames", "episodes", "target_score")  # these need steps in the environment
PREPROCESSING = (
    *("env_kwargs", "frame_stack", "resize", "grayscale", "action_repeat", "idle_steps"),
    "atari_preprocessing",
)
OUTPUTS = ("summary_freq", "checkpoint_interval", "keep_checkpoints")  # a behavior may have its own
UNITY = ("unity", "editor")  # kinds of environment
MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class RunSettings:
    """The environment, the budget and the output of a run. A frame is one agent's decision."""

    algorithm: str = setting("ppo", "The algorithm, or your own as file.py:Class")
    env: str = setting("walker", "The environment")
    presets: bool = setting(True, "Start from the settings that were tuned for it, if it has any")
    scene: str | None = setting(None, "Name of the Unity scene")
    copies: int = setting(16, "Parallel copies of the environment", 1, 2**14)
    max_steps: int | None = setting(None, "Truncate episodes after this many steps", 1)
    env_kwargs: Mapping[str, Any] | None = setting(None, "Settings of a Gymnasium or MuJoCo task")
    frame_stack: int = setting(1, "Number of consecutive observations to stack", 1, 64)
    resize: tuple[int, ...] = setting((), "Resize images to this height and width", 1, 2**12)
    grayscale: bool = setting(False, "Convert images to grayscale")
    action_repeat: int = setting(1, "Repeat each action for this many steps", 1, 1000)
    idle_steps: int | None = setting(None, "Unrewarded steps that truncate a training episode", 1)
    atari_preprocessing: bool = setting(False, "No-op starts, frame skip and 84 x 84 gray frames")
    timeout: float | None = setting(None, "Seconds to wait for the environment to respond", TINY)
    seed: int = setting(0, "Seed of the initial weights and of exploration", 0, MAX_SEED)
    env_seed: int | None = setting(None, "Seed of the environment; by default, seed", 0, MAX_SEED)
    models: int = setting(1, "Number of seeds to train in parallel, starting at seed", 1, 1000)
    device: str = setting("auto", "Device to train on: auto, cpu, cuda or cuda:N")
    threads: int | None = setting(None, "CPU threads; by default, chosen by network size", 1, 1024)
    precision: Literal["float32", "bf16"] = setting(
        "float32", "Number format of large hidden layers and image encoders, in learning"
    )
    workers: int | None = setting(None, "Rollout workers on Ray; by default, one per CPU", 1, 2**14)
    overlap: bool | None = setting(None, "Learn while playing on; by default, in Unity")
    frames: int | None = setting(1_000_000, "Stop after this many frames (agent decisions)", 1)
    updates: int | None = setting(None, "Stop after this many updates", 1)
    episodes: int | None = setting(None, "Stop after this many episodes", 1)
    seconds: float | None = setting(None, "Stop after this many seconds of training", TINY)
    target_score: float | None = setting(None, "Stop once the score reaches this", -math.inf)
    eval_episodes: int = setting(10, "Episodes in each evaluation; 0 turns them off", 0, 10**6)
    eval_frequency: int | None = setting(None, "Frames per evaluation; by default, by its cost", 1)
    sample: bool | None = setting(None, "Sample actions in evaluations; by default, only in Unity")
    save_frequency: int | None = setting(None, "Updates per checkpoint; by default, 3 minutes", 1)
    checkpoint_interval: int | None = setting(
        None, "A behavior's frames per numbered checkpoint", 1
    )
    keep_checkpoints: int | None = setting(5, "Numbered checkpoints to keep; null keeps all", 1)
    summary_freq: int = setting(50_000, "A Unity behavior's frames per TensorBoard summary", 1)
    video_frequency: int | None = setting(None, "Updates per video; by default, 10 minutes", 1)
    video_seconds: float = setting(15.0, "Length of each video; 0 turns videos off", 0, 3600)
    resampling_interval: int | None = setting(None, "Resets between draws from --sampler", 1)
    callbacks: tuple[str, ...] = setting((), "Your own callbacks, each as file.py:Class")
    wandb: bool = setting(False, "Also log to Weights & Biases")
    info: str | None = setting(None, "A note to keep with the run")
    demos: tuple[str, ...] = setting((), "Demonstration files")
    demo_episodes: int | None = setting(None, "Use only the first this many of their episodes", 1)
    late_actions: bool | None = setting(None, "A .demo's actions lag one record; null guesses")
    self_play: bool = setting(False, "Train one team at a time against snapshots of the policy")
    self_play_pool: int = setting(10, "Number of snapshots to keep as opponents", 1, 1000)
    self_play_save: int = setting(20_000, "A behavior's frames between snapshots", 1)
    self_play_swap: int = setting(2000, "An opponent's frames before another is drawn", 1)
    self_play_side: int = setting(100_000, "A behavior's frames before the next team learns", 1)
    self_play_latest: float = setting(0.5, "Probability of facing the latest policy", 0, 1)
    self_play_elo: float = setting(1200.0, "Initial Elo rating", -math.inf)
    require_sections: bool = setting(False, "Refuse a behavior that has no config section")


@dataclass(frozen=True)
class SelfPlaySettings:
    """One behavior's values of the run's `self_play_` settings, without that prefix."""

    pool: int
    save: int
    swap: int
    side: int
    latest: float
    elo: float

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "SelfPlaySettings | None":
        """Build it from settings with their full names. Return None if self-play is off."""
        is_on, *others = (values.get(name, getattr(RunSettings, name)) for name in SELF_PLAY)
        return cls(*others) if is_on else None


SELF_PLAY = ("self_play", *(f"self_play_{name}" for name in fields(SelfPlaySettings)))


@dataclass(frozen=True)
class UnitySettings:
    """How Unity is run, and which versions of its ML-Agents package are involved."""

    time_scale: float = setting(20.0, "Game seconds per real second", TINY)
    target_frame_rate: int = setting(-1, "Rendered frames per second; -1 is no limit", -1, 10_000)
    capture_frame_rate: int = setting(60, "Unity frames per game second; 0 is variable", 0, 10_000)
    quality: int | None = setting(None, "Graphics quality level; by default, the game's", 0, 100)
    width: int | None = setting(None, "Window width in pixels", 1, 2**14)
    height: int | None = setting(None, "Window height in pixels", 1, 2**14)
    areas: int = setting(1, "Number of areas that a Training Area Replicator makes", 1, 2**16)
    graphics: bool | None = setting(None, "Let a build render; by default, only for camera sensors")
    player_args: tuple[str, ...] = setting((), "Extra command-line arguments for a build")
    side_channels: tuple[str, ...] = setting((), "Your own side channels, each as file.py:Class")
    restarts: int = setting(10, "Maximum number of restarts of builds that crash")
    restarts_per_copy: bool = setting(False, "Count restarts for each copy, and not for the run")
    restart_rate: int | None = setting(None, "Maximum restarts of a copy in one restart_period")
    restart_period: float = setting(60.0, "Seconds over which restart_rate is counted")
    monitor: bool = setting(False, "Show the first copy of a build in a window")
    package_version: str | None = setting(
        None, "ML-Agents version to export for, if not the game's"
    )
    learned_on: str | None = setting(None, "ML-Agents version that an older checkpoint trained on")
    recorded_on: str | None = setting(None, "ML-Agents version that recorded the demonstrations")
    one_tag_grids: str | None = setting(None, "PNG grid sensors with one tag, if not named as such")
