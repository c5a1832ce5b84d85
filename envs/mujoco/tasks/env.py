"""Copies of a `MujocoTask` as an environment: making it, filming it and saving its state."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import mujoco
import numpy as np

from ...batch import Array, Env, Parameter, Sensor, Spec, Step
from ...errors import UserError
from ...runtime.portable import PortableCall
from ..simulation import Simulation
from ..task import MujocoTask
from . import checks, log, pitfalls
from .attributes import Attributes
from .episodes import Episodes
from .filming import Filming
from .making import make_task, refuse, suggestion
from .models import compile_model
from .pitfalls import explain
from .variation import Variation


@dataclass(frozen=True)
class Recipe:
    """All that makes one task's environments, in any process."""

    name: str
    source: Callable[..., MujocoTask] | MujocoTask
    settings: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    kind: str = "mujoco"
    training: bool = False
    frame_stack: int = 1
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    # Whether it is known to be stable, to leave the actions alone, and to return finite arrays
    # with no named terms. Its `info` must have the same names, and new arrays, in every step.
    is_trusted: bool = False


class TaskEnv(Env):
    is_builtin = True

    def __init__(self, recipe: Recipe, copies: int = 16, seed: int = 0) -> None:
        self.name, self.kind, self._recipe = recipe.name, recipe.kind, recipe
        self._restore_log = log.silence(self)
        try:
            self._build(recipe, copies)
            self.reseed(seed)
            self.set_parameters(recipe.parameters)
        except Exception as error:
            self._restore_log()
            raise explain(self.name, "to start", error) from error

    def reset(self) -> Mapping[str, Step]:
        try:
            return {self.task.behavior: self._episodes.reset()}
        except Exception as error:
            raise explain(self.name, "in reset", error) from error

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        behavior = self.task.behavior
        try:
            return {behavior: self._episodes.step(actions[behavior])}
        except Exception as error:
            raise explain(self.name, "in a step", error) from error

    def render(self) -> Array:
        try:
            return self._filming.render()
        except Exception as error:
            raise explain(self.name, "in view", error) from error

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        self._variation.set_parameters(parameters)
        self._recipe = replace(self._recipe, parameters={**self._recipe.parameters, **parameters})
        if restart:
            self._episodes.truncate_all()

    def statistics(self) -> Mapping[str, float]:
        return self._episodes.statistics()

    def reseed(self, seed: int) -> None:
        self.sim.reseed(seed)
        self.sim.ticks = 0
        self._attributes.restore({})
        self.statistics()

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env]:
        recipe = replace(self._recipe, training=False)
        return PortableCall(type(self), recipe, copies or self.task.video_copies, seed)

    def snapshot(self) -> dict[str, Any]:
        return {
            **self.sim.snapshot(),
            **self._episodes.snapshot(),
            "variation": self._variation.snapshot(),
            "task": self._attributes.changes(),
            "ticks": self.sim.ticks,
            **({"metadata": self._metadata} if self._metadata else {}),
        }

    def rewind(self, snapshot: Any) -> bool:
        # Plain Gymnasium may have taken it, or another model or version of MuJoCo.
        if not isinstance(snapshot, dict) or snapshot["physics"].shape != self.sim.state.shape:
            return False
        if snapshot.get("metadata", self._metadata) != self._metadata:
            return False
        if not self._attributes.restore(snapshot["task"]):
            return False
        self.sim.ticks = snapshot["ticks"]
        self.sim.rewind(snapshot)
        self._variation.rewind(snapshot["variation"])
        self._episodes.rewind(snapshot)
        return True

    def close(self) -> None:
        self._filming.close()
        self._restore_log()

    def _build(self, recipe: Recipe, copies: int) -> None:
        """This depends on no seed, so that a resumed run and its evaluations get the same task."""
        task = self.task = make_task(recipe.source, recipe.settings)
        task.training = recipe.training
        model = compile_model(task)
        sim = self.sim = Simulation(model, copies, persistent=task.persistent)
        sim.dt = model.opt.timestep * task.frame_skip
        if task.keyframe is not None:
            sim.reset(keyframe=_keyframe(task, model))
        self._variation = Variation(task, sim)
        watch = pitfalls.Watch(task, model)
        task.setup(sim)
        sim.keep_as_rest()
        self.fps = 1 / sim.dt
        limit = task.time_limit = recipe.max_steps or task.time_limit
        self._episodes = Episodes(self.name, task, sim, self._variation, limit, recipe.is_trusted)
        self._filming, self._attributes = Filming(task, sim), Attributes(task)

        # An episode of one step shows the observations' shapes, and any fault, before a run begins.
        shapes = {key: rows.shape for key, rows in self._episodes.reset().observations.items()}
        self._variation.check_noise(shapes)
        self._episodes.truncate_all()
        if task.action_size not in (None, model.nu) and type(task).act is MujocoTask.act:
            expected = f"{model.nu}, one for each control, unless there is an act"
            raise refuse(task, "action_size", expected)
        low, high = checks.action_bounds(task, model)
        self._episodes.step(np.tile(np.clip(0, low, high), (copies, 1)).astype(np.float32))
        sensors = {key: Sensor(shape[1:]) for key, shape in shapes.items()}
        metadata = self._metadata = _metadata(task)
        self.specs = {task.behavior: Spec(sensors, tuple(low), tuple(high), metadata=metadata)}
        self._attributes.add_later_ones()
        watch.check()


def _keyframe(task: MujocoTask, model: mujoco.MjModel) -> int:
    names = [model.key(index).name for index in range(model.nkey)]
    if task.keyframe not in names:
        problem = refuse(task, "keyframe", "the name of one of the model's keyframes")
        raise UserError(f"{problem} {suggestion(str(task.keyframe), names)}")
    return names.index(task.keyframe)


def _metadata(task: MujocoTask) -> str | None:
    if not (data := task.metadata()):
        return None
    try:
        return json.dumps(data, allow_nan=False, default=lambda array: array.tolist())
    except (ValueError, TypeError, AttributeError):
        problem = "must give only text, finite numbers, arrays, lists and dictionaries."
        raise checks.fault(task, "metadata", None, problem) from None
