"""Copies of a `MujocoTask`, stepped together on threads."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import SimulationError

from ...batch import Array, Env, Parameter, Sensor, Spec, Step
from ...errors import UserError, warn
from ...gymnasium.failures import explain
from ..render.camera import Camera
from ..simulation import Simulation
from ..task import MujocoTask
from . import attributes, checks
from .filming import Follower
from .making import compile_model, make_task
from .means import Means
from .variation import Variation

# A simulation can diverge far beyond any real motion before MuJoCo notices, at 1e10.
MAX_SPEED = 1e4  # m/s or rad/s
_ONLY_KEY = "observation"


@dataclass(frozen=True)
class Recipe:
    """All that makes one task's environments, in any process."""

    name: str
    source: type[MujocoTask] | MujocoTask
    settings: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    kind: str = "mujoco"
    training: bool = False


class TaskEnv(Env):
    is_builtin = True

    def __init__(self, recipe: Recipe, copies: int = 16, seed: int = 0) -> None:
        self.name, self.kind, self._recipe = recipe.name, recipe.kind, recipe
        self._slots, self._no_endings = np.arange(copies), np.zeros(0, bool)
        # MuJoCo would print a line for each unstable episode, and leave a log in the user's folder.
        log = mujoco.MjLogConfig.get()
        log.logto_console = log.logto_file = False
        log.set()
        try:
            self._build(recipe, copies, seed)
        except Exception as error:
            raise explain(self.name, "to start", error) from error

    def reset(self) -> Mapping[str, Step]:
        try:
            self._restart(self._slots)
            self._observed = self._observe()
        except Exception as error:
            raise explain(self.name, "in reset", error) from error
        zeros = np.zeros(len(self._slots), np.float32)
        shaping = zeros if self._is_shaped else None
        step = Step(self._slots, self._observed, zeros, self._no_endings, shaping=shaping)
        return {self.task.behavior: step}

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        behavior = self.task.behavior
        try:
            return {behavior: self._step(actions[behavior].copy())}
        except Exception as error:
            raise explain(self.name, "in a step", error) from error

    def render(self) -> Array:
        try:
            poses, view = self.task.view(self.sim) or self._follower.view(self.sim.qpos[0])
        except Exception as error:
            raise explain(self.name, "in view", error) from error
        return self._camera.render(np.array(poses), view)

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        self._variation.set_parameters(parameters)
        if restart:
            self._deadlines[:] = self._next_deadline = self.sim.ticks

    def statistics(self) -> Mapping[str, float]:
        terms = {f"reward/{name}": mean for name, mean in self._terms.take().items()}
        info = self._info.take() | self._final_info.take()
        if self._has_stepped:
            info["unstable"] = float(self._unstable)
        self._unstable, self._has_stepped = 0, False
        return terms | {f"info/{name}": mean for name, mean in info.items()}

    def reseed(self, seed: int) -> None:
        self.sim.reseed(seed)
        attributes.restore(self.task, self._first_attributes)
        self.statistics()

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env]:
        return partial(TaskEnv, replace(self._recipe, training=False), copies or 1, seed)

    def snapshot(self) -> dict[str, Any]:
        return {
            **self.sim.snapshot(),
            **{name: part.snapshot() for name, part in self._parts.items()},
            "task": attributes.changed(self.task, self._first_attributes),
            "observed": {key: rows.copy() for key, rows in self._observed.items()},
            "ticks_left": self._deadlines - self.sim.ticks,
            "unstable": self._unstable,
            "has_stepped": self._has_stepped,
        }

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if snapshot["physics"].shape != self.sim.state.shape:  # another model, or MuJoCo version
            return False
        attributes.restore(self.task, snapshot["task"])
        self.sim.rewind(snapshot)
        for name, part in self._parts.items():
            part.rewind(snapshot[name])
        self._observed = snapshot["observed"]
        self._deadlines[:] = snapshot["ticks_left"] + self.sim.ticks
        self._next_deadline = int(self._deadlines.min())
        self._unstable, self._has_stepped = snapshot["unstable"], snapshot["has_stepped"]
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
        sim = self.sim = Simulation(model, copies, seed)
        sim.dt = model.opt.timestep * task.frame_skip
        if task.keyframe is not None:
            sim.reset(keyframe=model.key(task.keyframe).id)
        self._variation = Variation(task, sim)
        task.setup(sim)
        sim.keep_as_rest()
        self.fps, self._time_limit = 1 / sim.dt, recipe.max_steps or task.time_limit
        self._deadlines, self._next_deadline = np.zeros(copies, np.int64), 0  # ticks
        self._terms, self._info, self._final_info = (
            Means(task, method, copies) for method in ("reward", "info", "final_info")
        )
        self._parts: dict[str, Means | Variation] = {"variation": self._variation}
        self._parts |= {"terms": self._terms, "info": self._info, "final_info": self._final_info}
        self._no_warnings = sim.warning.tobytes()
        self._unstable, self._has_stepped, self._has_warned = 0, False, False
        self._is_shaped = type(task).shaping is not MujocoTask.shaping
        self._camera, self._follower = Camera(model), Follower(model)
        self._first_attributes = attributes.capture(task)

        # One trial step shows the observations' shapes, and any fault, before a run begins.
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.reset()
        self._shapes = {key: rows.shape for key, rows in self._observed.items()}
        low, high = _action_bounds(task, model)
        self._step(np.tile(np.clip(0, low, high), (copies, 1)).astype(np.float32))
        sensors = {key: Sensor(shape[1:]) for key, shape in self._shapes.items()}
        metadata = json.dumps(data) if (data := task.metadata()) else None
        self.specs = {task.behavior: Spec(sensors, tuple(low), tuple(high), metadata=metadata)}
        self.reseed(seed)

    def _step(self, actions: Array) -> Step:
        task, sim = self.task, self.sim
        task.act(sim, self._variation.disturb(actions) if self._variation.is_disturbed else actions)
        sim.ticks += 1
        unstable = self._simulate()
        stable = None if unstable is None else np.setdiff1d(self._slots, unstable)
        rewards = self._rewards(task.reward(sim, actions), stable)
        shaping = None
        if self._is_shaped:
            shaping = self._finite("shaping", task.shaping(sim, actions))
        if info := task.info(sim):
            self._info.table(info)
            self._info.add(stable)
        terminated = self._flags("terminated", task.terminated(sim))
        truncated = self._flags("truncated", task.truncated(sim))
        before, self._observed, self._has_stepped = self._observed, self._observe(), True
        if terminated is truncated is unstable is None and sim.ticks < self._next_deadline:
            return Step(self._slots, self._observed, rewards, self._no_endings, shaping=shaping)

        done = self._deadlines <= sim.ticks
        terminated = np.zeros_like(done) if terminated is None else terminated.copy()
        if truncated is not None:
            done |= truncated
        if unstable is not None:  # it is cut short at its last sound observation, and earns nothing
            done[unstable], terminated[unstable], rewards[unstable] = True, False, 0.0
            if shaping is not None:
                shaping[unstable] = 0.0
            for key, rows in self._observed.items():
                rows[unstable] = before[key][unstable]
        (ended,) = (done | terminated).nonzero()
        return self._end_episodes(ended, terminated[ended], rewards, shaping, unstable)

    def _simulate(self) -> Array | None:
        """Return the copies that went unstable, if any did. They are sound again by then."""
        sim = self.sim
        try:
            self.task.simulate(sim)
        except SimulationError as error:
            failed, cause = error.ids, sim.error(int(error.ids[0]))
        else:
            speeds = sim.qvel.ravel()
            if speeds.dot(speeds) < MAX_SPEED**2 and sim.warning.tobytes() == self._no_warnings:
                return None
            failed, cause = self._no_endings, ""
        counts = sim.warning[..., 1]
        is_sound = (np.abs(sim.qvel) < MAX_SPEED).all(1) & ~counts.any(1)
        is_sound[failed] = False
        if not (unstable := np.flatnonzero(~is_sound)).size:
            return None
        if not self._has_warned:
            kinds = np.flatnonzero(counts.any(0))
            cause = cause or (mujoco.mju_warningText(int(kinds[0]), 0) if kinds.size else "")
            warn(
                f"A simulation of {self.name} went unstable, so its episode was cut short. "
                f"info/unstable counts these. If there are many, shorten the timestep. {cause}"
            )
        self._has_warned = True
        self._unstable += len(unstable)
        sim.reset(unstable)  # which clears MuJoCo's warnings
        self._restart(unstable)
        return unstable

    def _end_episodes(
        self,
        ended: Array,
        terminated: Array,
        rewards: Array,
        shaping: Array | None,
        unstable: Array | None,
    ) -> Step:
        """Reset the copies whose episodes have ended, and put their last rows first."""
        task, sim, slots = self.task, self.sim, np.concatenate((ended, self._slots))
        is_sound = np.ones(len(ended), bool) if unstable is None else ~np.isin(ended, unstable)
        successes = final_info = None
        if (succeeded := task.succeeded(sim)) is not None:
            successes = np.zeros(len(slots), bool)
            succeeded = checks.per_copy(task, "succeeded", None, succeeded, sim.copies)
            successes[: len(ended)] = np.logical_and(succeeded[ended], is_sound)
        if values := task.final_info(sim):
            table = np.where(is_sound, self._final_info.table(values)[:, ended], np.nan)
            final_info = dict(zip(values, table, strict=True))
            self._final_info.add(ended[is_sound])
        self._restart(ended)
        last, self._observed = self._observed, self._observe()
        observed = {
            key: np.concatenate((last[key].take(ended, 0), rows))
            for key, rows in self._observed.items()
        }
        rewards = _endings_first(rewards, ended)
        if shaping is not None:
            shaping = _endings_first(shaping, ended)
        extras: dict[str, Any] = {"successes": successes, "final_info": final_info}
        return Step(slots, observed, rewards, terminated, shaping=shaping, **extras)

    def _restart(self, ids: Array) -> None:
        def prepare() -> None:
            self._variation.draw(ids)
            self.task.reset(self.sim, ids, self.sim.random)

        self.sim.restart(ids, prepare)
        self._deadlines[ids] = self.sim.ticks + self._time_limit
        self._next_deadline = min(self._deadlines.tolist())

    def _observe(self) -> dict[str, Array]:
        task, copies = self.task, len(self._slots)
        given = task.observe(self.sim)
        observed = {}
        for key, value in given.items() if isinstance(given, dict) else ((None, given),):
            rows = observed[key or _ONLY_KEY] = checks.rows(task, key, value, copies)
            if not math.isfinite(np.vdot(rows, rows)) and not np.isfinite(rows).all():
                column = np.argwhere(~np.isfinite(rows))[0, 1]
                raise checks.fault(task, "observe", key, f"is not finite in column {column}.")
            if self._shapes and rows.shape != self._shapes.get(key or _ONLY_KEY):
                raise checks.fault(task, "observe", key, "has changed its shape. Keep it the same.")
        if len(observed) < max(len(self._shapes), 1):
            raise checks.fault(task, "observe", None, "lacks a key. Give the same ones each time.")
        if self._variation.is_disturbed:
            self._variation.add_noise(observed)
        return observed

    def _rewards(self, given: Any, stable: Array | None) -> Array:
        if not isinstance(given, dict):
            return self._finite("reward", given)
        table = self._terms.table(given)
        rewards: Array = np.add.reduce(table).astype(np.float32)
        if not math.isfinite(rewards.dot(rewards)):
            for name, row in zip(given, table, strict=True):
                self._finite("reward", row, name)
        self._terms.add(stable)
        return rewards

    def _finite(self, method: str, given: Any, key: str | None = None) -> Array:
        values = checks.per_copy(self.task, method, key, given, len(self._slots)).astype(np.float32)
        if not math.isfinite(values.dot(values)) and not np.isfinite(values).all():
            raise checks.fault(self.task, method, key, "is not finite, in a stable simulation.")
        return values

    def _flags(self, method: str, given: Any) -> Array | None:
        """Return bool [copies], or None if none is true. Searching bytes is the fastest test."""
        if given is None:
            return None
        flags = checks.per_copy(self.task, method, None, given, len(self._slots))
        flags = flags.astype(bool, copy=False)
        return flags if 1 in flags.tobytes() else None


def _endings_first(values: Array, ended: Array) -> Array:
    last = values[ended]
    values[ended] = 0.0
    return np.concatenate((last, values))


def _action_bounds(task: MujocoTask, model: mujoco.MjModel) -> tuple[list[float], list[float]]:
    size = model.nu if task.action_size is None else task.action_size
    if not size:
        raise UserError(
            f"{type(task).__name__} has no actions. Add actuators to its model, "
            "or give it action_size and a method act."
        )
    bounds: Any = task.action_range
    if bounds is None and type(task).act is MujocoTask.act:
        limited = model.actuator_ctrllimited.astype(bool)
        bounds = np.where(limited, model.actuator_ctrlrange.T, [[-np.inf], [np.inf]])
    try:
        low, high = (np.broadcast_to(end, size) for end in ((-1, 1) if bounds is None else bounds))
        if (low < high).all():
            return low.astype(np.float32).tolist(), high.astype(np.float32).tolist()
    except (ValueError, TypeError):
        pass
    problem = f"must be a lower and a higher bound, each one number or {size}."
    raise checks.fault(task, "action_range", None, problem)
