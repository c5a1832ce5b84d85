"""The settings that belong to no algorithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..setting_fields import TINY, fields, setting

COUNTED = ("frames", "updates", "episodes")
BUDGETS = (*COUNTED, "seconds")
STOPS = (*BUDGETS, "target_score")
TWEAKS = ("env_kwargs", "frame_stack", "resize", "grayscale", "action_repeat", "idle_steps")
UNITY = ("unity", "editor")  # kinds of environment


@dataclass(frozen=True)
class Run:
    """What learns, where, and for how long."""

    algorithm: str = setting("ppo", "What learns")
    env: str = setting("walker", "Where it learns")
    scene: str | None = setting(None, "The Unity scene's name")
    copies: int = setting(16, "Copies of the environment", 1, 2**14)
    max_steps: int | None = setting(None, "Cut episodes short at this many steps", 1)
    env_kwargs: Mapping[str, Any] | None = setting(None, "Arguments for a Gymnasium task")
    frame_stack: int = setting(1, "Observations that the policy sees at once", 1, 64)
    resize: tuple[int, ...] = setting((), "Height and width to scale pictures to", 1, 2**12)
    grayscale: bool = setting(False, "Take the color out of pictures")
    action_repeat: int = setting(1, "Steps that each action is held for", 1, 1000)
    idle_steps: int | None = setting(None, "In training, cut an episode unpaid for so long", 1)
    timeout: float | None = setting(None, "Seconds to wait for a silent environment", TINY)
    seed: int = setting(0, "Seed of the weights and of exploration", 0, 2**31 - 1)
    env_seed: int | None = setting(None, "Seed of the environment, if not seed", 0, 2**31 - 1)
    models: int = setting(1, "Seeds to train side by side, counting up from seed", 1, 1000)
    device: str = setting("auto", "Where networks learn: auto, cpu, cuda or cuda:N")
    threads: int | None = setting(None, "For each network, if not chosen by its size", 1, 1024)
    workers: int | None = setting(None, "That share the copies on Ray, if not one a CPU", 1, 2**14)
    frames: int | None = setting(1_000_000, "Stop after this many decisions", 1)
    updates: int | None = setting(None, "Stop after this many updates", 1)
    episodes: int | None = setting(None, "Stop after this many episodes", 1)
    seconds: float | None = setting(None, "Stop after training for this long", TINY)
    target_score: float | None = setting(None, "Stop at this mean of 100 returns", -math.inf)
    save_frequency: int | None = setting(None, "Updates between checkpoints, or else 3 minutes", 1)
    keep_checkpoints: int | None = setting(5, "Numbered checkpoints to keep; null keeps all", 1)
    video_frequency: int | None = setting(None, "Updates between videos, or else 10 minutes", 1)
    video_seconds: float = setting(15.0, "Length of a video; 0 makes none", 0, 3600)
    resampling_interval: int | None = setting(None, "Resets between draws of --sampler", 1)
    callbacks: tuple[str, ...] = setting((), "Your own callbacks, each as file.py:Class")
    wandb: bool = setting(False, "Also log to Weights & Biases")
    info: str | None = setting(None, "A note to keep with the run")
    demos: tuple[str, ...] = setting((), "Files of demonstrations")
    demo_episodes: int | None = setting(None, "Learn from only the first so many of those", 1)
    late_actions: bool | None = setting(None, "A .demo has each action a record late, or guess")
    self_play: bool = setting(False, "One team learns at a time, against past brains")
    self_play_pool: int = setting(10, "Past brains that are kept", 1, 1000)
    self_play_save: int = setting(20_000, "A behavior's frames between additions to them", 1)
    self_play_swap: int = setting(2000, "Decisions of a past brain before another is drawn", 1)
    self_play_side: int = setting(100_000, "A behavior's frames before the next team learns", 1)
    self_play_latest: float = setting(0.5, "The chance that an opponent is the newest brain", 0, 1)
    self_play_elo: float = setting(1200.0, "A new brain's rating", -math.inf)
    require_sections: bool = setting(False, "Refuse a behavior that no section covers")


@dataclass(frozen=True)
class SelfPlay:
    """One behavior's settings of those that `Run` has for all, less their prefix `self_play_`."""

    pool: int
    save: int
    swap: int
    side: int
    latest: float
    elo: float

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "SelfPlay | None":
        """From settings as files spell them. None if it is off."""
        switch, *others = (values.get(name, getattr(Run, name)) for name in SELF_PLAY)
        return cls(*others) if switch else None


SELF_PLAY = ("self_play", *(f"self_play_{name}" for name in fields(SelfPlay)))


@dataclass(frozen=True)
class Player:
    """How Unity is run."""

    time_scale: float = setting(20.0, "Game seconds in a real second", TINY, 100)
    target_frame_rate: int = setting(-1, "Frames drawn a second; -1 is no limit", -1, 10_000)
    capture_frame_rate: int = setting(60, "Frames in a game second; 0 varies", 0, 10_000)
    quality: int | None = setting(None, "Quality level, if not the game's own", 0, 100)
    width: int | None = setting(None, "Of the window, in pixels", 1, 2**14)
    height: int | None = setting(None, "Of the window, in pixels", 1, 2**14)
    areas: int = setting(1, "Copies that a Training Area Replicator makes", 1, 2**16)
    graphics: bool | None = setting(None, "Whether a build can draw; by default, for cameras")
    player_args: tuple[str, ...] = setting((), "More arguments for a build")
    restarts: int = setting(10, "How often builds that die are started again")
    package_version: str | None = setting(None, "Of ML-Agents, to export for, if not the player's")
    learned_on: str | None = setting(None, "The one that an older checkpoint learned on")
    recorded_on: str | None = setting(None, "The one that the demonstrations were recorded on")
    one_tag_grids: str | None = setting(None, "Such PNG sensors, if their names do not tell")
