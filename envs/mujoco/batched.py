"""Copies of one of Gymnasium's MuJoCo tasks, stepped together on threads."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from ..batch import Array, Env, Sensor, Spec, Step
from ..runtime import system
from ..seeds import copy_seeds
from .builtin import TASKS

if TYPE_CHECKING:
    from .render.camera import Camera


class BatchedTask(Env):
    """Gives what the same copies give in plain Gymnasium, row for row."""

    kind = "mujoco"

    def __init__(
        self, name: str, copies: int = 16, seed: int = 0, max_steps: int | None = None
    ) -> None:
        rules = TASKS[name]
        model = _load(rules.xml)
        threads = min(system.cores(), copies)
        self.name = name
        self.batch = Batch(model, copies, threads, persistent=rules.reads_contacts)
        self.frame_skip = rules.frame_skip
        self._task = rules(self.batch)
        self._seconds = np.full(copies, model.opt.timestep * rules.frame_skip)  # in a tick
        self.fps = 1 / float(self._seconds[0])
        low, high = model.actuator_ctrlrange.astype(np.float32).T.tolist()
        sensor = Sensor(self._task.observe().shape[1:])
        self.specs = {"agent": Spec({"observation": sensor}, tuple(low), tuple(high))}

        self._randoms = [np.random.default_rng(seed) for seed in copy_seeds(seed, copies)]
        self._time_limit = max_steps or rules.time_limit
        self._tick = 0
        self._deadlines = [0] * copies  # the tick at which each episode is cut short
        self._next_deadline = 0
        self._position = self._task.position()

        self._speeds, self._efforts = self._sums = np.zeros((2, copies))
        self._reported = 0  # the tick that they count from

        self._rest = self.batch.state[0].copy()
        self._controls = self.batch.ctrl
        self._slots = np.arange(copies)
        self._all_alive = np.ones(copies)
        self._no_endings = np.zeros(0, bool)
        self._scratch = mujoco.MjData(model) if rules.reads_contacts else None
        self._camera: Camera | None = None

    def reset(self) -> Mapping[str, Step]:
        self._restart(self._slots)
        rewards = np.zeros(len(self._slots), np.float32)
        observations = {"observation": self._task.observe()}
        return {"agent": Step(self._slots, observations, rewards, self._no_endings)}

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        task, controls = self._task, actions["agent"]
        effort = task.effort(controls)
        self._controls[...] = controls
        self.batch.step(None, self.frame_skip)
        if task.reads_contacts:
            self._measure_contacts()
        before, self._position = self._position, task.position()
        speed = (self._position - before) / self._seconds
        healthy = task.healthy()
        alive = self._all_alive if healthy is None else healthy
        rewards = task.reward(speed, alive, effort).astype(np.float32)
        observed = task.observe()
        self._speeds += speed
        self._efforts += effort
        self._tick += 1
        if healthy is None and self._tick < self._next_deadline:
            step = Step(self._slots, {"observation": observed}, rewards, self._no_endings)
        else:
            step = self._end_episodes(observed, rewards, healthy)
        return {"agent": step}

    def render(self) -> Array:
        from .render.camera import Camera, View

        self._camera = self._camera or Camera(self.batch.model)
        distance, elevation = self._task.view
        x, y, z = map(float, self._task.focus())
        view = View(lookat=(x, y, z), distance=distance, azimuth=90.0, elevation=elevation)
        return self._camera.shoot(self._task.qpos[:1].copy(), view)

    def statistics(self) -> Mapping[str, float]:
        """Two of the numbers in Gymnasium's `info`, which are at hand anyway."""
        ticks, self._reported = self._tick - self._reported, self._tick
        speed, effort = (self._sums.mean(1) / max(ticks, 1)).tolist()
        self._sums[:] = 0
        figures = {"info/x_velocity": speed, "info/reward_ctrl": -effort}
        return figures if ticks and self._task.travels else {}

    def twin_recipe(self, seed: int) -> Callable[[], Env]:
        return partial(BatchedTask, self.name, 1, seed, self._time_limit)

    def snapshot(self) -> dict[str, Any]:
        return {
            "physics": self.batch.state.copy(),
            "position": self._position.copy(),  # may lag the physics, as in Gymnasium
            "ticks_left": [deadline - self._tick for deadline in self._deadlines],
            "sums": self._sums.copy(),
            "ticks_summed": self._tick - self._reported,
            "randoms": [random.bit_generator.state for random in self._randoms],
        }

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if snapshot["physics"].shape != self.batch.state.shape:  # another MuJoCo wrote it
            return False
        self.batch.state[:] = snapshot["physics"]
        self._position = snapshot["position"].copy()
        self._tick, self._deadlines = 0, list(snapshot["ticks_left"])
        self._next_deadline = min(self._deadlines)
        self._sums[:], self._reported = snapshot["sums"], -snapshot["ticks_summed"]
        for random, state in zip(self._randoms, snapshot["randoms"], strict=True):
            random.bit_generator.state = state
        return True

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    def _measure_contacts(self) -> None:
        # The batch never runs mj_rnePostConstraint. A sensor would make it, but at the first
        # Runge-Kutta stage, and Gymnasium reads the last.
        assert self._scratch is not None
        for slot, contacts in enumerate(self._task.contacts):
            self.batch.get_data(slot, self._scratch)
            mujoco.mj_rnePostConstraint(self.batch.model, self._scratch)
            contacts[...] = self._scratch.cfrc_ext

    def _end_episodes(self, observed: Array, rewards: Array, healthy: Array | None) -> Step:
        """Restart the copies that fell or ran out of time, and put their last rows first."""
        fallen = np.zeros(len(self._slots), bool) if healthy is None else ~healthy
        over = fallen
        if self._tick >= self._next_deadline:
            over = fallen | (np.array(self._deadlines) <= self._tick)
        (ended,) = over.nonzero()
        self._restart(ended)
        slots = np.concatenate((ended, self._slots))
        observed = np.concatenate((observed.take(ended, 0), self._task.observe()))
        last_rewards = rewards[ended]
        rewards[ended] = 0.0
        rewards = np.concatenate((last_rewards, rewards))
        return Step(slots, {"observation": observed}, rewards, fallen[ended])

    def _restart(self, slots: Array) -> None:
        task = self._task
        for slot in slots.tolist():
            self.batch.state[slot] = self._rest  # all that Batch.reset does, without its threads
            task.scatter(task.state[slot], self._randoms[slot])
            self._deadlines[slot] = self._tick + self._time_limit
        if task.reads_contacts:
            task.contacts[slots] = 0.0
        if task.reads_bodies:
            self.batch.forward(slots)
        self._next_deadline = min(self._deadlines)
        self._position = task.position()


def _load(xml: str) -> mujoco.MjModel:
    # MuJoCo would print, and log to a file, that half_cheetah.xml has a deprecated attribute.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        model = mujoco.MjModel.from_xml_path(str(files("gymnasium") / "envs/mujoco/assets" / xml))
    finally:
        mujoco.set_mju_user_warning(handler)
    # One body is one island, so looking for islands takes time and changes nothing.
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    return model
