"""Copies of a `MujocoTask`, stepped together on threads."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import mujoco
import numpy as np

from ...batch import Array, Env, Parameter, Sensor, Spec, Step
from ...errors import UserError, warn
from ...runtime.portable import PortableCall
from ..simulation import Simulation
from ..task import MujocoTask
from . import checks, log, pitfalls
from .attributes import Attributes
from .filming import Filming
from .making import make_task, refuse, suggestion
from .means import Means
from .models import compile_model
from .pitfalls import explain
from .variation import Variation

# A simulation can diverge far beyond any real motion before MuJoCo notices, at 1e10.
MAX_SPEED = 1e4  # m/s or rad/s
_MAX_VALUE = 1e10
_MAX_RESETS = 10  # in a row, that leave a state which cannot be simulated
_ONLY_KEY = "observation"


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


class TaskEnv(Env):
    is_builtin = True

    def __init__(self, recipe: Recipe, copies: int = 16, seed: int = 0) -> None:
        self.name, self.kind, self._recipe = recipe.name, recipe.kind, recipe
        self._slots, self._no_endings = np.arange(copies), np.zeros(0, bool)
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
            return self._filming.render()
        except Exception as error:
            raise explain(self.name, "in view", error) from error

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        self._variation.set_parameters(parameters)
        self._recipe = replace(self._recipe, parameters={**self._recipe.parameters, **parameters})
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
        self.sim.ticks = 0
        self._attributes.restore({})
        self.statistics()

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env]:
        return PortableCall(type(self), replace(self._recipe, training=False), copies or 1, seed)

    def snapshot(self) -> dict[str, Any]:
        return {
            **self.sim.snapshot(),
            **{name: part.snapshot() for name, part in self._parts.items()},
            "task": self._attributes.changes(),
            "ticks": self.sim.ticks,
            "observed": {key: rows.copy() for key, rows in self._observed.items()},
            "ticks_left": self._deadlines - self.sim.ticks,
            "unstable": self._unstable,
            "has_stepped": self._has_stepped,
        }

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if snapshot["physics"].shape != self.sim.state.shape:  # another model, or MuJoCo version
            return False
        if not self._attributes.restore(snapshot["task"]):
            return False
        self.sim.ticks = snapshot["ticks"]
        self.sim.rewind(snapshot)
        for name, part in self._parts.items():
            part.rewind(snapshot[name])
        self._observed = snapshot["observed"]
        self._deadlines[:] = snapshot["ticks_left"] + self.sim.ticks
        self._next_deadline = int(self._deadlines.min())
        self._unstable, self._has_stepped = snapshot["unstable"], snapshot["has_stepped"]
        return True

    def close(self) -> None:
        self._filming.close()
        self._restore_log()

    def _build(self, recipe: Recipe, copies: int) -> None:
        """This depends on no seed, so that a resumed run and its evaluations get the same task."""
        task = self.task = make_task(recipe.source, recipe.settings)
        task.training = recipe.training
        model = compile_model(task)
        sim = self.sim = Simulation(model, copies)
        sim.dt = model.opt.timestep * task.frame_skip
        if task.keyframe is not None:
            sim.reset(keyframe=_keyframe(task, model))
        self._variation = Variation(task, sim)
        watch = pitfalls.Watch(task, model)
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
        self._filming, self._attributes = Filming(task, sim), Attributes(task)

        # An episode of one step shows the observations' shapes, and any fault, before a run begins.
        self._shapes: dict[str, tuple[int, ...]] = {}
        TaskEnv.reset(self)
        self._shapes = {key: rows.shape for key, rows in self._observed.items()}
        self._variation.check_noise(self._shapes)
        self._deadlines[:] = self._next_deadline = 0
        low, high = _action_bounds(task, model)
        self._step(np.tile(np.clip(0, low, high), (copies, 1)).astype(np.float32))
        sensors = {key: Sensor(shape[1:]) for key, shape in self._shapes.items()}
        metadata = _metadata(task)
        self.specs = {task.behavior: Spec(sensors, tuple(low), tuple(high), metadata=metadata)}
        self._attributes.add_later_ones()
        watch.check()

    def _step(self, actions: Array) -> Step:
        task, sim = self.task, self.sim
        task.act(sim, self._variation.disturb(actions) if self._variation.is_disturbed else actions)
        sim.ticks += 1
        unstable = self._simulate()
        stable = None if unstable is None else np.setdiff1d(self._slots, unstable)
        rewards = self._rewards(task.reward(sim, actions), stable)
        shaping = None
        if self._is_shaped:
            shaping = self._finite("shaping", task.shaping(sim, actions), stable)
        if info := task.info(sim):
            self._info.table(info)
            self._info.add(stable)
        terminated = self._flags("terminated", task.terminated(sim))
        truncated = self._flags("truncated", task.truncated(sim))
        before, self._observed, self._has_stepped = self._observed, self._observe(unstable), True
        if terminated is truncated is unstable is None and sim.ticks < self._next_deadline:
            return Step(self._slots, self._observed, rewards, self._no_endings, shaping=shaping)

        done = self._deadlines <= sim.ticks
        terminated = np.zeros_like(done) if terminated is None else terminated.copy()
        if truncated is not None:
            done |= truncated
        if unstable is not None:  # it is cut short at its last sound observation, and earns nothing
            done[unstable], terminated[unstable] = True, False
            for key, rows in self._observed.items():
                rows[unstable] = before[key][unstable]
        (ended,) = (done | terminated).nonzero()
        return self._end_episodes(ended, terminated[ended], rewards, shaping, unstable)

    def _simulate(self) -> Array | None:
        """Return the copies that went unstable, if any did. They are sound again by then."""
        sim = self.sim
        self.task.simulate(sim)
        speeds = sim.qvel.ravel()
        if np.vdot(speeds, speeds) < MAX_SPEED**2 and not self._has_warnings():
            return None
        is_unstable = ~(np.abs(sim.qvel) < MAX_SPEED).all(1) | self._warnings()
        if not (unstable := np.flatnonzero(is_unstable)).size:
            return None
        self._discard(unstable)
        self._restart(unstable)
        return unstable

    def _has_warnings(self) -> bool:
        return self.sim.warning.tobytes() != self._no_warnings or bool(self.sim.errors)

    def _warnings(self) -> Array:
        """Whether MuJoCo has raised a warning or an error in each copy, [copies]."""
        return np.isin(self._slots, [*self.sim.errors]) | self.sim.warning[..., 1].any(1)

    def _discard(self, unstable: Array) -> None:
        """Count these simulations, and clear their warnings and errors."""
        sim = self.sim
        if not self._has_warned:
            kinds = np.flatnonzero(sim.warning[..., 1].any(0)).tolist()
            causes = [*sim.errors.values(), *(mujoco.mju_warningText(kind, 0) for kind in kinds)]
            cause = f" MuJoCo says: {' '.join(causes[0].split())}" if causes else ""
            warn(
                f"A simulation of {self.name} went unstable, so its episode was cut short. "
                f"info/unstable counts these. If there are many, shorten the timestep.{cause}"
            )
        self._has_warned = True
        self._unstable += len(unstable)
        sim.reset(unstable, stage=0)
        for copy in unstable.tolist():
            sim.errors.pop(copy, None)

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
            self.task.reset(sim, ids, sim.random)

        sim = self.sim
        self._deadlines[ids] = sim.ticks + self._time_limit
        self._next_deadline = min(self._deadlines.tolist())
        for _ in range(_MAX_RESETS):
            sim.restart(ids, prepare)
            states = sim.state.take(ids, 0)
            if np.vdot(states, states) < _MAX_VALUE**2 and not self._has_warnings():
                return
            is_unstable = ~(np.abs(states) < _MAX_VALUE).all(1) | self._warnings()[ids]
            if not (ids := ids[is_unstable]).size:
                return
            self._discard(ids)
        problem = f"left a state that is huge or not finite, {_MAX_RESETS} times in a row."
        raise checks.fault(self.task, "reset", None, problem)

    def _observe(self, unstable: Array | None = None) -> dict[str, Array]:
        task, copies = self.task, len(self._slots)
        given = task.observe(self.sim)
        observed = {}
        for key, value in given.items() if isinstance(given, dict) else ((None, given),):
            rows = observed[key or _ONLY_KEY] = checks.rows(task, key, value, copies)
            if unstable is not None:
                rows[unstable] = 0.0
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
            return self._finite("reward", given, stable)
        table = self._terms.table(given)
        if stable is not None:
            table[:, np.setdiff1d(self._slots, stable)] = 0.0
        rewards: Array = np.add.reduce(table).astype(np.float32)
        if not math.isfinite(rewards.dot(rewards)):
            for name, row in zip(given, table, strict=True):
                self._finite("reward", row, None, name)
            self._finite("reward", rewards, None)
        self._terms.add(stable)
        return rewards

    def _finite(
        self, method: str, given: Any, stable: Array | None, key: str | None = None
    ) -> Array:
        values = checks.per_copy(self.task, method, key, given, len(self._slots))
        if stable is not None:
            values = np.where(np.isin(self._slots, stable), values, 0.0)
        values = values.astype(np.float32)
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


def _action_bounds(task: MujocoTask, model: mujoco.MjModel) -> tuple[list[float], list[float]]:
    size = model.nu if task.action_size is None else task.action_size
    if not size:
        raise UserError(
            f"{type(task).__name__} has no actions. Add actuators to its model, "
            "or give it action_size and a method act."
        )
    if size != model.nu and type(task).act is MujocoTask.act:
        raise refuse(
            task, "action_size", f"{model.nu}, one for each control, unless there is an act"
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
