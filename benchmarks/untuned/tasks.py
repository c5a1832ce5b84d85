"""The twelve tasks. Both libraries get the same function, and nothing else about the task."""

import importlib
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation

FRAMES = {"ppo": 100_000, "dqn": 100_000, "sac": 15_000}


@dataclass(frozen=True)
class Task:
    id: str
    off_policy: str  # dqn for discrete actions, and sac for continuous ones
    package: str = "gymnasium"
    memory: bool = False
    kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def algorithms(self) -> tuple[str, str]:
        return "ppo", self.off_policy

    def frames(self, algorithm: str) -> int:
        """Half as many with memory, where a frame costs several times as much."""
        return FRAMES[algorithm] // (2 if self.memory else 1)

    def make(self) -> gymnasium.Env[Any, Any]:
        package = importlib.import_module(self.package)
        if self.package == "minatar.gym" and self.id not in gymnasium.registry:
            package.register_envs()
        env = gymnasium.make(self.id, disable_env_checker=True, **self.kwargs)
        if self.package == "minigrid.wrappers":  # the peer cannot read the mission's text
            env = package.ImgObsWrapper(package.OneHotPartialObsWrapper(env))
            env.observation_space = spaces.Box(0, 1, env.observation_space.shape, np.uint8)
            return FlattenObservation(env)
        is_dictionary = isinstance(env.observation_space, spaces.Dict)
        return FlattenObservation(env) if is_dictionary or self.memory else env


TUNING = {
    "LunarLander": Task("LunarLander-v3", "dqn"),
    "Breakout": Task("MinAtar/Breakout-v1", "dqn", "minatar.gym"),
    "RepeatPrevious": Task("popgym-RepeatPreviousEasy-v0", "dqn", "popgym", memory=True),
    "Pendulum": Task("Pendulum-v1", "sac"),
    "Hopper": Task("Hopper-v5", "sac"),
    "BallInCup": Task("dm_control/ball_in_cup-catch-v0", "sac", "shimmy"),
}
HELD_OUT = {
    "DoorKey": Task("MiniGrid-DoorKey-5x5-v0", "dqn", "minigrid.wrappers"),
    "SpaceInvaders": Task("MinAtar/SpaceInvaders-v1", "dqn", "minatar.gym"),
    "PositionOnlyCartPole": Task("popgym-PositionOnlyCartPoleEasy-v0", "dqn", "popgym", True),
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", "sac"),
    "ReacherBullet": Task("ReacherBulletEnv-v0", "sac", "pybullet_envs_gymnasium"),
    "PointMaze": Task(
        "PointMaze_UMaze-v3", "sac", "gymnasium_robotics", kwargs={"continuing_task": False}
    ),
}
TASKS = TUNING | HELD_OUT
