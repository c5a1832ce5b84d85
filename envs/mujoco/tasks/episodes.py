"""Stepping a task's copies, and restarting those whose episodes end.

The physics leaves the CPU's caches cold, so what counts here is the number of calls. A sound value
passes a short test here, and any other goes to `checks`, which converts it or says what is wrong.
"""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np
from numpy import concatenate, float32, ndarray, vdot

from ...batch import Array, Step
from ..simulation import Simulation
from ..task import MujocoTask
from . import checks
from .checks import ONLY_KEY
from .means import Means
from .stability import Stability
from .variation import Variation

_BOOL, _FLOAT32, _ZERO = np.dtype(bool), np.dtype(float32), np.zeros(1, float32)
_MAX_RESETS = 10  # in a row, that leave a state which cannot be simulated
_OPTIONAL = ("shaping", "info", "terminated", "truncated", "succeeded", "final_info")


class Episodes:
    def __init__(
        self,
        name: str,
        task: MujocoTask,
        sim: Simulation,
        variation: Variation,
        time_limit: int,
        is_trusted: bool,
    ) -> None:
        self._task, self._sim, self._variation = task, sim, variation
        self._time_limit, self._is_trusted = time_limit, is_trusted
        self._stability, self._has_stepped = Stability(name, sim), False
        self._sim_attributes: dict[str, Any] = sim.__dict__  # which is quicker to use than `sim`
        self._copies, self._per_copy = sim.copies, (sim.copies,)
        self._slots, self._no_endings = np.arange(sim.copies), np.zeros(0, bool)
        self._shapes: dict[str, tuple[int, ...]] = {}  # of the observations
        self._only_shape: tuple[int, ...] | None = None  # if there is only one
        self._observed: dict[str, Array] = {}
        self._next_check = 0  # no episode reaches the time limit before this tick
        self._truncates_all = False
        self._terms, self._infos, self._final_infos = (
            Means(task, method, sim.copies) for method in ("reward", "info", "final_info")
        )
        self._means = {"terms": self._terms, "info": self._infos, "final_info": self._final_infos}
        self._shaping, self._info, self._terminated, self._truncated, *at_ends = (
            _own_method(task, method) for method in _OPTIONAL
        )
        self._succeeded, self._final_info = at_ends

    def reset(self) -> Step:
        self._restart(self._slots)
        self._observed, self._truncates_all, self._next_check = self._observe(), False, 0
        self._shapes = {key: rows.shape for key, rows in self._observed.items()}
        self._only_shape = self._shapes.get(ONLY_KEY) if len(self._shapes) == 1 else None
        zeros = np.zeros(self._copies, float32)
        shaping = zeros if self._shaping else None
        return Step(self._slots, self._observed, zeros, self._no_endings, shaping=shaping)

    def step(self, actions: Array) -> Step:
        task, sim, variation = self._task, self._sim, self._variation
        if not self._is_trusted:
            actions = actions.copy()
        task.act(sim, variation.disturb(actions) if variation.is_disturbed else actions)
        ticks = self._sim_attributes["ticks"] = self._sim_attributes["ticks"] + 1
        stable = shaping = terminated = truncated = None
        task.simulate(sim)
        is_safe = self._is_trusted and not variation.is_disturbed
        if (unstable := self._stability.after_step(is_safe)) is not None:
            self._restart(unstable)  # so that the task reads only sound numbers
            stable = np.setdiff1d(self._slots, unstable)
        given: Any = task.reward(sim, actions)
        if is_safe and unstable is None:
            rewards = given.astype(_FLOAT32)
        elif isinstance(given, dict):
            rewards = self._summed(given, stable, unstable)
        else:
            rewards = self._rewards("reward", given, unstable)
        if self._shaping:
            shaping = self._rewards("shaping", self._shaping(sim, actions), unstable)
        if self._info and (info := self._info(sim)):
            if self._is_trusted and stable is None:
                self._infos.defer(info)
            else:
                self._infos.table(info)
                self._infos.add(stable)
        if self._terminated and (given := self._terminated(sim)) is not None:
            terminated = self._flags("terminated", given)
        if self._truncated and (given := self._truncated(sim)) is not None:
            truncated = self._flags("truncated", given)
        if ticks >= self._next_check:
            truncated = self._with_timeouts(truncated)
        before, self._observed, self._has_stepped = self._observed, self._observe(unstable), True
        if terminated is truncated is unstable is None:
            return Step(self._slots, self._observed, rewards, self._no_endings, None, shaping)

        done = terminated = np.zeros(self._copies, bool) if terminated is None else terminated
        if truncated is not None:
            done = terminated | truncated
        if unstable is not None:  # it is cut short at its last sound observation, and earns nothing
            done, terminated = done.copy(), terminated.copy()
            done[unstable], terminated[unstable] = True, False
            for key, rows in self._observed.items():
                rows[unstable] = before[key][unstable]
        (ended,) = done.nonzero()
        return self._end(ended, terminated.take(ended), rewards, shaping, unstable)

    def truncate_all(self) -> None:
        """End every open episode with its next step."""
        self._truncates_all, self._next_check = True, 0

    def statistics(self) -> dict[str, float]:
        terms = {f"reward/{name}": mean for name, mean in self._terms.take().items()}
        info = self._infos.take() | self._final_infos.take()
        if self._stability.count or (self._has_stepped and not self._is_trusted):
            info["unstable"] = float(self._stability.count)
        self._stability.count, self._has_stepped = 0, False
        return terms | {f"info/{name}": mean for name, mean in info.items() if isfinite(mean)}

    def snapshot(self) -> dict[str, Any]:
        return {
            **{name: means.snapshot() for name, means in self._means.items()},
            "observed": {key: rows.copy() for key, rows in self._observed.items()},
            "truncates_all": self._truncates_all,
            "unstable": self._stability.count,
            "has_stepped": self._has_stepped,
        }

    def rewind(self, snapshot: Mapping[str, Any]) -> None:
        for name, means in self._means.items():
            means.rewind(snapshot[name])
        self._observed = snapshot["observed"]
        self._truncates_all, self._next_check = snapshot["truncates_all"], 0
        self._stability.count, self._has_stepped = snapshot["unstable"], snapshot["has_stepped"]

    def _end(
        self,
        ended: Array,
        terminated: Array,
        rewards: Array,
        shaping: Array | None,
        unstable: Array | None,
    ) -> Step:
        """Restart the copies whose episodes have ended, and put their last rows first."""
        sim, slots = self._sim, concatenate((ended, self._slots))
        successes = final_info = None
        if self._succeeded and (given := self._succeeded(sim)) is not None:
            successes = np.zeros(len(slots), bool)
            succeeded = checks.per_copy(self._task, "succeeded", None, given, self._copies)
            successes[: len(ended)] = succeeded[ended]
            if unstable is not None:
                successes[ended.searchsorted(unstable)] = False
        if self._final_info and (values := self._final_info(sim)):
            table = self._final_infos.table(values).take(ended, 1)
            self._final_infos.add(ended if unstable is None else np.setdiff1d(ended, unstable))
            if unstable is not None:
                table[:, ended.searchsorted(unstable)] = np.nan
            final_info = dict(zip(values, table, strict=True))
        self._restart(ended)
        last, self._observed, observed = self._observed, self._observe(), {}
        for key, rows in self._observed.items():
            observed[key] = concatenate((last[key].take(ended, 0), rows))
        rewards = _endings_first(rewards, ended)
        if shaping is not None:
            shaping = _endings_first(shaping, ended)
        step = Step(slots, observed, rewards, terminated, None, shaping)
        step.successes, step.final_info = successes, final_info
        return step

    def _restart(self, ids: Array) -> None:
        for _ in range(_MAX_RESETS):
            self._sim.restart(ids, self._prepare)
            if self._is_trusted or (unstable := self._stability.after_reset(ids)) is None:
                return
            ids = unstable
        problem = f"left a state that is huge or not finite, {_MAX_RESETS} times in a row."
        raise checks.fault(self._task, "reset", None, problem)

    def _prepare(self, ids: Array) -> None:
        self._variation.draw(ids)
        self._task.reset(self._sim, ids, self._sim.random)

    def _with_timeouts(self, truncated: Array | None) -> Array | None:
        steps, limit = self._sim.steps, 0 if self._truncates_all else self._time_limit
        self._truncates_all, longest = False, max(steps.tolist())
        self._next_check = self._sim.ticks + limit - longest
        if longest < limit:
            return truncated
        return steps >= limit if truncated is None else truncated | (steps >= limit)

    def _observe(self, unstable: Array | None = None) -> dict[str, Array]:
        given, observed = self._task.observe(self._sim), None
        if type(given) is ndarray and given.shape == self._only_shape and unstable is None:
            rows = given.astype(_FLOAT32, "C")
            if self._is_trusted or isfinite(vdot(rows, rows)):
                observed = {ONLY_KEY: rows}
        if observed is None:
            observed = checks.observations(self._task, given, self._copies, self._shapes, unstable)
        if self._variation.is_disturbed:
            self._variation.add_noise(observed)
        return observed

    def _summed(self, terms: Any, stable: Array | None, unstable: Array | None) -> Array:
        table = self._terms.table(terms)
        if unstable is not None:
            table[:, unstable] = 0.0
        rewards: Array = np.add.reduce(table).astype(_FLOAT32)
        if not isfinite(vdot(rewards, rewards)):
            for name, row in (*zip(terms, table, strict=True), (None, rewards)):
                checks.finite(self._task, "reward", name, row, self._copies, None)
        self._terms.add(stable)
        return rewards

    def _rewards(self, method: str, given: Any, unstable: Array | None) -> Array:
        if type(given) is ndarray and given.shape == self._per_copy and unstable is None:
            rewards = given.astype(_FLOAT32)
            if self._is_trusted or isfinite(vdot(rewards, rewards)):
                return rewards
        return checks.finite(self._task, method, None, given, self._copies, unstable)

    def _flags(self, method: str, given: Any) -> Array | None:
        """Return bool [copies], or None if none is true. Searching bytes is the fastest test."""
        if type(given) is not ndarray or given.dtype is not _BOOL or given.shape != self._per_copy:
            given = checks.per_copy(self._task, method, None, given, self._copies).astype(bool)
        flags: Array = given
        return flags if 1 in flags.tobytes() else None


def _own_method(task: MujocoTask, name: str) -> Any:
    """Return the bound method, or None if it is the default, which gives nothing."""
    method = getattr(task, name)
    return None if getattr(method, "__func__", None) is getattr(MujocoTask, name) else method


def _endings_first(values: Array, ended: Array) -> Array:
    last = values.take(ended)
    values.put(ended, _ZERO)
    return concatenate((last, values))
