"""The base class of tasks that are written over a whole batch of MuJoCo simulations."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.random import Generator
from numpy.typing import ArrayLike

from ..batch import Array

if TYPE_CHECKING:
    from .render.scene import View
    from .simulation import Simulation


class MujocoTask:
    """A model, and numpy functions over all of its copies. See docs/reference/mujoco-tasks.md.

    `sim` holds MuJoCo's fields under their own names, with a leading axis of copies. A subclass
    needs `model`, `observe` and `reward`. `env_kwargs` go to its constructor, or else replace its
    class attributes. The arrays and numbers that it keeps as attributes are saved in checkpoints.
    """

    # A path from the class's file, MJCF text, an MjModel, an MjSpec, or a method that gives one.
    model: str | os.PathLike[str] | Any = None
    keyframe: str | None = None  # the rest pose, if not the model's own
    frame_skip: int = 1  # physics steps for each action
    time_limit: int = 1000  # actions in an episode
    action_size: int | None = None  # by default, one for each control
    # By default the controls' ranges, or -1 to 1 if the task has its own `act`.
    action_range: tuple[ArrayLike, ArrayLike] | None = None

    # Numbers that samplers and curricula may change. `sim.parameters` has each copy's values.
    parameters: Mapping[str, float] = {}
    # Model fields, each with the range of a factor that is drawn for every object and episode.
    # Fields that are joined by "+" share their factors.
    randomize: Mapping[str, Sequence[float]] = {}
    # These three are parameters of every task:
    push: float = 0.0  # the largest sudden change of a free body's horizontal velocity, in m/s
    observation_noise: float = 0.0  # a standard deviation
    action_delay: float = 0  # in actions
    push_interval: float = 5.0  # the mean, in seconds
    noise_scales: Mapping[str, ArrayLike] = {}  # factors on the noise, by the observation's key

    behavior = "agent"
    persistent = True  # False shares MjData between copies: quicker if only the state is read
    video_copies = 1  # how many are simulated for a video
    kind = "mujoco"  # whose presets it takes
    training = False  # set before the model is loaded: False in evaluations, tests and videos
    _folder = ""  # of the class's file

    def __init_subclass__(cls, **options: Any) -> None:
        """A script's class is sent to other processes without its module, so note that now."""
        super().__init_subclass__(**options)
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        cls._folder = str(Path(file).absolute().parent if file else Path.cwd())

    def setup(self, sim: "Simulation") -> None:
        """Prepare, once. Every episode starts from the state and model fields that this leaves."""

    def reset(self, sim: "Simulation", ids: Array, random: Generator) -> None:
        """Begin an episode in the copies `ids`, which are already at the rest pose."""

    def act(self, sim: "Simulation", actions: Array) -> None:
        """Apply the actions, [copies, action_size]."""
        sim.ctrl[...] = actions

    def simulate(self, sim: "Simulation") -> None:
        """Advance the physics by one action. It runs once a step, so it may also keep count."""
        sim.advance(self.frame_skip)

    def observe(self, sim: "Simulation") -> ArrayLike | Mapping[str, ArrayLike]:
        """Return [copies, n], or a dictionary of such arrays. It may run twice in one step."""
        raise NotImplementedError

    def reward(self, sim: "Simulation", actions: Array) -> ArrayLike | Mapping[str, ArrayLike]:
        """Return [copies], or named terms that are logged and summed."""
        raise NotImplementedError

    def shaping(self, sim: "Simulation", actions: Array) -> ArrayLike | None:
        """Return a reward, [copies], that is learned from but left out of reported returns."""
        return None

    def terminated(self, sim: "Simulation") -> ArrayLike | None:
        """Return whether each episode has reached a terminal state, [copies]. None is none."""
        return None

    def truncated(self, sim: "Simulation") -> ArrayLike | None:
        """Return whether each episode is cut short, as it is at the time limit, [copies]."""
        return None

    def succeeded(self, sim: "Simulation") -> ArrayLike | None:
        """Return whether each episode would be a success if it ended now, [copies]."""
        return None

    def info(self, sim: "Simulation") -> Mapping[str, ArrayLike] | None:
        """Return named values, [copies], whose means over all steps are logged."""
        return None

    def final_info(self, sim: "Simulation") -> Mapping[str, ArrayLike] | None:
        """Return named values, [copies], whose means over the ends of episodes are logged."""
        return None

    def view(self, sim: "Simulation") -> "tuple[Array, View | Mapping[str, Any]] | None":
        """Return the poses to film, [n, nq], and the camera. By default it follows copy 0."""
        return None

    def metadata(self) -> Mapping[str, Any] | None:
        """Return JSON data that a program needs beside the policy. An exported model holds it."""
        return None

    def summary(self) -> str | None:
        """Return a text to print when the task has been set up."""
        return None
