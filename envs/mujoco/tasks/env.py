"""Copies of a `MujocoTask` as an environment: making it, filming it and saving its state."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import mujoco
import numpy as np

from ...batch import Array, Env, Parameter, Sensor, Spec, Step
from ...errors import UserError
from ..render.camera import Camera
from ..simulation import Simulation
from ..task import MujocoTask
from . import attributes, checks
from .episodes import Episodes
from .filming import Follower
from .making import compile_model, make_task
from .variation import Variation


@dataclass(frozen=True)
class Recipe:
    """All that makes one task's environments, in any process."""

    name: str
    source: type[MujocoTask] | MujocoTask
    settings: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    kind: str = "mujoco"
    training: bool = False
    # Whether it is known to be stable, to leave the actions alone, and to return finite arrays
    # with no named terms. Its `info` must have the same names, and new arrays, in every step.
    is_trusted: bool = False


class TaskEnv(Env):
    is_builtin = True

    def __init__(self, recipe: Recipe, copies: int = 16, seed: int = 0) -> None:
        self.name, self.kind, self._recipe = recipe.name, recipe.kind, recipe
        # MuJoCo would print a line for each unstable episode, and leave a log in the user's folder.
        log = mujoco.MjLogConfig.get()
        log.logto_console = log.logto_file = False
        log.set()
        try:
            self._build(recipe, copies, seed)
        except Exception as error:
            raise self._explained("to start", error) from error

    def reset(self) -> Mapping[str, Step]:
        try:
            return {self.task.behavior: self._episodes.reset()}
        except Exception as error:
            raise self._explained("in reset", error) from error

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        behavior = self.task.behavior
        try:
            return {behavior: self._episodes.step(actions[behavior])}
        except Exception as error:
            raise self._explained("in a step", error) from error

    def render(self) -> Array:
        try:
            poses, view = self.task.view(self.sim) or self._follower.view(self.sim.qpos[0])
        except Exception as error:
            raise self._explained("in view", error) from error
        return self._camera.render(np.array(poses), view)

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        self._variation.set_parameters(parameters)
        if restart:
            self._episodes.truncate_all()

    def statistics(self) -> Mapping[str, float]:
        return self._episodes.statistics()

    def reseed(self, seed: int) -> None:
        self.sim.reseed(seed)
        attributes.restore(self.task, self._first_attributes)
        self.statistics()

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env]:
        recipe = replace(self._recipe, training=False)
        return partial(TaskEnv, recipe, copies or self.task.video_copies, seed)

    def snapshot(self) -> dict[str, Any]:
        return {
            **self.sim.snapshot(),
            **self._episodes.snapshot(),
            "variation": self._variation.snapshot(),
            "task": attributes.changed(self.task, self._first_attributes),
        }

    def rewind(self, snapshot: Any) -> bool:
        # Plain Gymnasium may have taken it, or another model or version of MuJoCo.
        if not isinstance(snapshot, dict) or snapshot["physics"].shape != self.sim.state.shape:
            return False
        attributes.restore(self.task, snapshot["task"])
        self.sim.rewind(snapshot)
        self._variation.rewind(snapshot["variation"])
        self._episodes.rewind(snapshot)
        return True

    def close(self) -> None:
        self._camera.close()

    def _build(self, recipe: Recipe, copies: int, seed: int) -> None:
        task = self.task = make_task(recipe.source, recipe.settings)
        task.training = recipe.training
        for method in ("observe", "reward"):
            if getattr(type(task), method) is getattr(MujocoTask, method):
                raise checks.fault(task, method, None, "is missing. Define it.")
        model = compile_model(task)
        sim = self.sim = Simulation(model, copies, seed, task.persistent)
        sim.dt = model.opt.timestep * task.frame_skip
        if task.keyframe is not None:
            sim.reset(keyframe=model.key(task.keyframe).id)
        self._variation = Variation(task, sim)
        task.setup(sim)
        sim.keep_as_rest()
        self.fps, limit = 1 / sim.dt, recipe.max_steps or task.time_limit
        self._episodes = Episodes(self.name, task, sim, self._variation, limit, recipe.is_trusted)
        self._camera, self._follower = Camera(model), Follower(model)
        self._first_attributes = attributes.capture(task)

        # One trial step shows the observations' shapes, and any fault, before a run begins.
        observed = self.reset()[task.behavior].observations
        low, high = checks.action_bounds(task, model)
        self._episodes.step(np.tile(np.clip(0, low, high), (copies, 1)).astype(np.float32))
        sensors = {key: Sensor(rows.shape[1:]) for key, rows in observed.items()}
        metadata = json.dumps(data) if (data := task.metadata()) else None
        self.specs = {task.behavior: Spec(sensors, tuple(low), tuple(high), metadata=metadata)}
        self.reseed(seed)

    def _explained(self, activity: str, error: Exception) -> UserError:
        from ...gymnasium.failures import explain  # which loads Gymnasium

        return explain(self.name, activity, error)
