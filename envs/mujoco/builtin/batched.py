"""Copies of one of Gymnasium's MuJoCo tasks, stepped together on threads."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from ...batch import Array, Env, Sensor, Spec, Step
from ...runtime import system
from ...seeds import copy_seeds
from ..contacts import compile_with_pairs
from ..render.camera import Camera
from ..render.scene import View
from .tasks import TASKS


class BatchedTask(Env):
    """Gives exactly the same steps as the same copies in plain Gymnasium."""

    kind = "mujoco"
    is_builtin = True

    def __init__(
        self, name: str, copies: int = 16, seed: int = 0, max_steps: int | None = None
    ) -> None:
        task_class = TASKS[name]
        model = _load_model(task_class.xml)
        threads = min(system.cores(), copies)
        self.name = name
        self.batch = Batch(model, copies, threads, persistent=task_class.reads_contacts)
        self.frame_skip = task_class.frame_skip
        self._task = task_class(self.batch)
        self._dt = np.full(copies, model.opt.timestep * task_class.frame_skip)  # seconds per tick
        self.fps = 1 / float(self._dt[0])
        low, high = model.actuator_ctrlrange.astype(np.float32).T.tolist()
        sensor = Sensor(self._task.observe().shape[1:])
        self.specs = {"agent": Spec({"observation": sensor}, tuple(low), tuple(high))}

        self._time_limit = max_steps or task_class.time_limit
        self._tick = 0
        self._deadlines = [0] * copies  # the tick at which each episode is truncated
        self._next_deadline = 0
        self._position = self._task.position()

        self._speeds, self._control_costs = self._sums = np.zeros((2, copies))
        self._last_report = 0  # the tick that the sums start from

        self._rest_state = self.batch.state[0].copy()
        self._controls = self.batch.ctrl
        self._slots = np.arange(copies)
        self._all_alive = np.ones(copies)
        self._no_endings = np.zeros(0, bool)
        self._scratch = mujoco.MjData(model) if task_class.reads_contacts else None
        self._camera = Camera(self.batch.model)
        self.reseed(seed)

    def reset(self) -> Mapping[str, Step]:
        self._restart(self._slots)
        rewards = np.zeros(len(self._slots), np.float32)
        observations = {"observation": self._task.observe()}
        return {"agent": Step(self._slots, observations, rewards, self._no_endings)}

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        task, controls = self._task, actions["agent"]
        control_cost = task.control_cost(controls)
        self._controls[...] = controls
        self.batch.step(None, self.frame_skip)
        if self._scratch is not None:
            # The batch never runs mj_rnePostConstraint. A sensor would trigger it, but at the
            # first Runge-Kutta stage, and Gymnasium reads the last.
            for slot, contacts in enumerate(task.contacts):
                self.batch.get_data(slot, self._scratch)
                mujoco.mj_rnePostConstraint(self.batch.model, self._scratch)
                contacts[...] = self._scratch.cfrc_ext
        before, self._position = self._position, task.position()
        speed = (self._position - before) / self._dt
        healthy = task.healthy()
        alive = self._all_alive if healthy is None else healthy
        rewards = task.reward(speed, alive, control_cost).astype(np.float32)
        observed = task.observe()
        self._speeds += speed
        self._control_costs += control_cost
        self._tick += 1
        if healthy is None and self._tick < self._next_deadline:
            step = Step(self._slots, {"observation": observed}, rewards, self._no_endings)
        else:
            step = self._end_episodes(observed, rewards, healthy)
        return {"agent": step}

    def render(self) -> Array:
        distance, elevation, height = self._task.view
        # The camera follows copy 0 along the axes that the task does not observe.
        followed: list[float] = self._task.qpos[0, : self._task.skipped_coordinates].tolist()
        x, y = [*followed, 0.0, 0.0][:2]
        view = View(lookat=(x, y, height), distance=distance, azimuth=90.0, elevation=elevation)
        return self._camera.render(self._task.qpos[:1].copy(), view)

    def statistics(self) -> Mapping[str, float]:
        """Return the two numbers of Gymnasium's `info` that a step computes anyway."""
        ticks, self._last_report = self._tick - self._last_report, self._tick
        speed, control_cost = (self._sums.mean(1) / max(ticks, 1)).tolist()
        self._sums[:] = 0
        metrics = {"info/x_velocity": speed, "info/reward_ctrl": -control_cost}
        return metrics if ticks and self._task.rewards_speed else {}

    def reseed(self, seed: int) -> None:
        self._generators = [*map(np.random.default_rng, copy_seeds(seed, len(self._slots)))]
        self._sums[:], self._last_report = 0, self._tick

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env]:
        return partial(BatchedTask, self.name, copies or 1, seed, self._time_limit)

    def snapshot(self) -> dict[str, Any]:
        return {
            "physics": self.batch.state.copy(),
            "position": self._position.copy(),  # may lag the physics, as in Gymnasium
            "ticks_left": [deadline - self._tick for deadline in self._deadlines],
            "sums": self._sums.copy(),
            "ticks_summed": self._tick - self._last_report,
            "randoms": [generator.bit_generator.state for generator in self._generators],
        }

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if snapshot["physics"].shape != self.batch.state.shape:  # another MuJoCo version wrote it
            return False
        self.batch.state[:] = snapshot["physics"]
        self._position = snapshot["position"].copy()
        self._tick, self._deadlines = 0, list(snapshot["ticks_left"])
        self._next_deadline = min(self._deadlines)
        self._sums[:], self._last_report = snapshot["sums"], -snapshot["ticks_summed"]
        for generator, state in zip(self._generators, snapshot["randoms"], strict=True):
            generator.bit_generator.state = state
        return True

    def close(self) -> None:
        self._camera.close()

    def _end_episodes(self, observed: Array, rewards: Array, healthy: Array | None) -> Step:
        """Reset the copies that terminated or ran out of time, and put their last rows first."""
        terminated = np.zeros(len(self._slots), bool) if healthy is None else ~healthy
        done = terminated
        if self._tick >= self._next_deadline:
            done = terminated | (np.array(self._deadlines) <= self._tick)
        (ended,) = done.nonzero()
        self._restart(ended)
        slots = np.concatenate((ended, self._slots))
        observed = np.concatenate((observed.take(ended, 0), self._task.observe()))
        last_rewards = rewards[ended]
        rewards[ended] = 0.0
        rewards = np.concatenate((last_rewards, rewards))
        return Step(slots, {"observation": observed}, rewards, terminated[ended])

    def _restart(self, slots: Array) -> None:
        task = self._task
        for slot in slots.tolist():
            self.batch.state[slot] = self._rest_state  # Batch.reset, without its threads
            task.randomize(task.state[slot], self._generators[slot])
            self._deadlines[slot] = self._tick + self._time_limit
        if task.reads_contacts:
            task.contacts[slots] = 0.0
        if task.reads_bodies:
            self.batch.forward(slots)
        self._next_deadline = min(self._deadlines)
        self._position = task.position()


def _load_model(xml: str) -> mujoco.MjModel:
    # MuJoCo would print, and log to a file, that half_cheetah.xml has a deprecated attribute.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        with warnings.catch_warnings(action="ignore"):
            spec = mujoco.MjSpec.from_file(str(files("gymnasium") / "envs/mujoco/assets" / xml))
            model = compile_with_pairs(spec)
    finally:
        mujoco.set_mju_user_warning(handler)
    # One body is one island, so looking for islands takes time and changes nothing.
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    return model
