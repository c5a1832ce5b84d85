"""A step of a user's MujocoTask, beside its physics alone in `mujoco.batch`.

Usage:
  tasks [--copies N] [--steps N] [--cpu-time]

Options:
  --copies N  [default: 64]
  --steps N   Of each task [default: 1000].
  --cpu-time  Count the CPU time of all threads, and not the time on the clock.

The two take turns, and step from the same states. The physics alone reads and resets nothing.
"""

import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
from docopt import docopt
from mujoco.batch import Batch
from numpy.random import Generator

import envs
from envs.batch import Array
from envs.mujoco.simulation import Simulation
from envs.mujoco.tasks.env import TaskEnv

POLE = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="cart">
      <joint name="slide" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.15 0.1 0.05"/>
      <body name="pole">
        <joint axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0 0.6" size="0.04"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="slide" gear="100" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


class Balance(envs.MujocoTask):
    """The manual's example. Few models have less physics."""

    model = POLE
    frame_skip, time_limit = 2, 500

    def reset(self, sim: Simulation, ids: Array, random: Generator) -> None:
        sim.qpos[ids] += random.uniform(-0.05, 0.05, sim.qpos[ids].shape)

    def observe(self, sim: Simulation) -> Any:
        return np.hstack([sim.qpos, sim.qvel])

    def reward(self, sim: Simulation, actions: Array) -> Any:
        return {"upright": np.cos(sim.qpos[:, 1]), "effort": -0.01 * np.square(actions).sum(1)}

    def terminated(self, sim: Simulation) -> Any:
        return abs(sim.qpos[:, 1]) > 0.5


class WalkToGoal(envs.MujocoTask):
    """Gymnasium's ant walks to a random point."""

    model = str(files("gymnasium") / "envs/mujoco/assets/ant.xml")
    frame_skip, time_limit = 5, 200

    def setup(self, sim: Simulation) -> None:
        self.torso = sim.body("torso")
        self.goals = np.zeros((sim.copies, 2))
        self.last_actions = np.zeros((sim.copies, sim.model.nu))

    def reset(self, sim: Simulation, ids: Array, random: Generator) -> None:
        sim.qpos[ids, 7:] += random.uniform(-0.1, 0.1, (len(ids), sim.model.nu))
        sim.qvel[ids] = random.normal(0, 0.1, (len(ids), sim.model.nv))
        self.goals[ids] = random.uniform(-5, 5, (len(ids), 2))
        self.last_actions[ids] = 0

    def observe(self, sim: Simulation) -> Any:
        axes = self.torso.xmat.reshape(-1, 3, 3)
        goal = np.einsum("cij,ci->cj", axes[:, :2], self.goals - sim.qpos[:, :2])
        velocity = np.einsum("cij,ci->cj", axes, sim.qvel[:, :3])
        joints = sim.qpos[:, 7:], sim.qvel[:, 3:], self.last_actions
        return np.hstack([goal, velocity, axes[:, 2], sim.qpos[:, 2:3], *joints])

    def reward(self, sim: Simulation, actions: Array) -> Any:
        offsets = self.goals - sim.qpos[:, :2]
        self.distances = np.linalg.norm(offsets, axis=1)
        changes, self.last_actions = actions - self.last_actions, actions.astype(float)
        return {
            "progress": (sim.qvel[:, :2] * offsets).sum(1) / self.distances,
            "upright": 0.5 * self.torso.xmat[:, 8],
            "effort": -0.05 * np.square(actions).sum(1),
            "smoothness": -0.02 * np.square(changes).sum(1),
            "arrival": 10.0 * self.succeeded(sim),
        }

    def succeeded(self, sim: Simulation) -> Any:
        return self.distances < 0.5

    def terminated(self, sim: Simulation) -> Any:
        return self.succeeded(sim) | (self.torso.xmat[:, 8] < 0)

    def final_info(self, sim: Simulation) -> Any:
        return {"distance": self.distances}


def at_random(sim: Simulation, random: Generator) -> Any:
    return random.uniform(-1, 1, sim.ctrl.shape)


def balancing(sim: Simulation, random: Generator) -> Any:
    """A linear controller, whose episodes last as a trained policy's do."""
    return np.clip(np.hstack([sim.qpos, sim.qvel]) @ [[0.2], [8.0], [0.4], [1.5]], -1, 1)


ROWS = {
    "The ant, acting at random": (WalkToGoal, at_random),
    "The pole, balancing": (Balance, balancing),
    "The pole, acting at random": (Balance, at_random),
}


def measure(
    env: TaskEnv, policy: Callable[..., Array], steps: int, clock: Callable[[], float]
) -> tuple[float, float, float]:
    """Microseconds for a step of the task and of its physics, and the endings in each step."""
    sim, random, task, physics, endings = env.sim, np.random.default_rng(0), 0.0, 0.0, 0
    alone = Batch(sim.model, sim.copies, sim.nthread)
    env.reset()
    for _ in range(steps):
        actions = {"agent": policy(sim, random).astype(np.float32)}
        alone.state[:], alone.ctrl = sim.state, actions["agent"]
        start = clock()
        alone.step(None, env.task.frame_skip)
        middle = clock()
        step = env.step(actions)["agent"]
        task, physics = task + clock() - middle, physics + middle - start
        endings += len(step.terminated)
    return 1e6 * task / steps, 1e6 * physics / steps, endings / steps


def main() -> None:
    flags = docopt(__doc__)
    clock = time.process_time if flags["--cpu-time"] else time.perf_counter
    print("| Task | Endings a step | Physics, µs | Task, µs | Overhead |\n|---|---|---|---|---|")
    for label, (source, policy) in ROWS.items():
        with envs.make(source, int(flags["--copies"])) as env:
            assert isinstance(env, TaskEnv)
            task, physics, endings = measure(env, policy, int(flags["--steps"]), clock)
        cells = f"{endings:.2f} | {physics:,.0f} | {task:,.0f} | {task / physics - 1:.0%}"
        print(f"| {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
