"""What varies between a task's episodes: parameters, model fields, pushes, noise and delay."""

import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS

from ... import arguments
from ...batch import Array, Parameter
from ...errors import UserError
from ...parameters import draw
from ...typos import intended
from ..legged.tree import find_base
from ..simulation import Simulation
from ..task import MujocoTask
from .checks import fault
from .making import LIMITS, refuse, suggestion


class Variation:
    def __init__(self, task: MujocoTask, sim: Simulation) -> None:
        self._task, self._sim = task, sim
        self._values: dict[str, Parameter] = {}
        declared = {name: getattr(task, name) for name in LIMITS} | dict(task.parameters)
        for name, value in declared.items():
            if not _is_finite(value):
                raise refuse(task, "parameters", "a number", name)
            sim.parameters[name] = np.full(sim.copies, float(value))
        free = sim.model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
        self._pushed = [int(sim.model.body_dofadr[find_base(sim.model)])] if free.any() else []
        self._factors = [_factors(task, sim, key) for key in task.randomize]
        self._history: Array = np.zeros((0, 0, 0), np.float32)  # of actions, the latest first
        self.is_disturbed = False
        self.set_parameters(declared)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        """Each copy takes them up with its next episode."""
        known = self._sim.parameters
        for name, value in values.items():
            if name not in known:
                problem = f"{type(self._task).__name__} declares no parameter '{name}'."
                raise UserError(f"{problem} {suggestion(name, [*known])}")
            if not (_is_finite(value) or _is_sampler(value)):
                arguments.refuse(name, "a number, or a sampler such as ('uniform', 0, 1)", value)
        for name in filter(values.get, LIMITS):
            limit = LIMITS[name]
            if not isinstance(value := values[name], tuple) and not 0 <= value <= limit:
                arguments.refuse(name, f"from 0 to {limit:g}", value)
            self.is_disturbed = True
        if values.get("push") and not self._pushed:
            raise UserError("push needs a body with a free joint, and there is none. Leave it out.")
        self._values |= values
        self._varying = {
            name: value
            for name, value in self._values.items()
            if isinstance(value, tuple) or (known[name] != value).any()
        }

    def draw(self, ids: Array) -> None:
        """Choose the parameters and the model fields of episodes that begin."""
        sim = self._sim
        for name, value in self._varying.items():
            sim.parameters[name][ids] = [draw(value, sim.random) for _ in ids]
        for fields, low, high in self._factors:
            factors = sim.random.uniform(low, high, (len(ids), *fields[0].shape[1:2]))
            for field in fields:
                field[ids] = (field[ids].T * factors.T).T

    def disturb(self, actions: Array) -> Array:
        """Push some copies, and return the actions that take effect now."""
        sim = self._sim
        if (push := sim.parameters["push"]).any():
            (ids,) = (sim.random.random(sim.copies) < sim.dt / self._task.push_interval).nonzero()
            for copy in ids.tolist():
                size, turns = sim.random.random(2)
                direction = np.array([math.cos(math.tau * turns), math.sin(math.tau * turns)])
                sim.qvel[copy, self._pushed[0] : self._pushed[0] + 2] += (
                    push[copy] * size * direction
                )
        if not (delays := sim.parameters["action_delay"]).any():
            return actions
        delays = delays.clip(0, LIMITS["action_delay"]).round().astype(int)
        earlier = self._history[: delays.max()] if self._history.size else actions[None]
        self._history = np.concatenate([actions[None], earlier])
        # An episode's first action stands in for those before it.
        ages = np.minimum(delays, np.minimum(sim.steps, len(self._history) - 1))
        return self._history[ages, np.arange(sim.copies)]

    def check_noise(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """`shapes` are those of the observations, [copies, ...]."""
        task = self._task
        for key, scale in task.noise_scales.items():
            if key not in shapes:
                problem = f"is no key of the observation. {suggestion(key, [*shapes])}"
                raise fault(task, "noise_scales", key, problem)
            try:
                is_valid = np.isfinite(np.broadcast_to(scale, shapes[key])).all()
            except (ValueError, TypeError):
                is_valid = False
            if not is_valid:
                raise refuse(task, "noise_scales", f"one number or {shapes[key][-1]}", key)

    def add_noise(self, observations: Mapping[str, Array]) -> None:
        sim = self._sim
        if (noise := sim.parameters["observation_noise"]).any():
            for key, rows in observations.items():
                if np.any(scale := self._task.noise_scales.get(key, 1.0)):
                    normal = sim.random.standard_normal(rows.shape, np.float32)
                    rows += (normal.T * noise).T * np.asarray(scale)

    def snapshot(self) -> dict[str, Any]:
        return {"history": self._history.copy()}

    def rewind(self, snapshot: Mapping[str, Any]) -> None:
        """Call it after the simulation's, whose episodes may have other values than new ones."""
        self._history = snapshot["history"].copy()
        self.is_disturbed |= any(self._sim.parameters[name].any() for name in LIMITS)
        self.set_parameters({})


def _factors(task: MujocoTask, sim: Simulation, key: str) -> tuple[list[Array], float, float]:
    """Return the fields that one entry of `randomize` names, and the range of their factors."""
    names, ends = str(key).replace(" ", "").split("+"), task.randomize[key]
    for name in names:
        if name not in MODEL_FIELDS or sim.expand(name).dtype.kind != "f":
            meant = intended(name, MODEL_FIELDS - {name}) or intended(f"opt.{name}", MODEL_FIELDS)
            advice = f"Did you mean '{meant}'?" if meant else "Name one such as body_mass."
            raise fault(task, "randomize", key, f"is no real-valued field of MjModel. {advice}")
    fields = [sim.expand(name) for name in names]
    if len({field.shape[:2] for field in fields}) > 1:
        raise fault(task, "randomize", key, "joins fields of different objects. List them apart.")
    is_pair = isinstance(ends, list | tuple) and len(ends) == 2
    if not (is_pair and all(map(_is_finite, ends)) and 0 <= ends[0] <= ends[1]):
        raise refuse(task, "randomize", "two factors in order, such as [0.8, 1.2]", key)
    return fields, ends[0], ends[1]


def _is_finite(value: Any) -> bool:
    return arguments.is_number(value) and math.isfinite(value)


def _is_sampler(value: object) -> bool:
    if not (isinstance(value, tuple) and len(value) >= 3 and all(map(_is_finite, value[1:]))):
        return False
    return len(value) % 2 == 1 if value[0] == "multirange" else value[0] in ("uniform", "gaussian")
