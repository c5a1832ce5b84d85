"""Small tasks, and ways to play them."""

import io
import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import envs
from trainers.checkpoint import state

# A free ball of 2 kg in empty space, with a motor that pushes it along x.
BALL = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody>
    <body name="ball"><freejoint name="root"/><geom size="0.1" mass="2"/><site name="at"/></body>
    <body name="goal" mocap="true" pos="0 1 0"><geom size="0.1" rgba="1 0 0 1" contype="0"
      conaffinity="0"/></body>
  </worldbody>
  <actuator><motor site="at" gear="1 0 0 0 0 0" ctrlrange="-1 1"/></actuator>
  <keyframe><key name="high" qpos="0 0 5 1 0 0 0"/></keyframe>
</mujoco>
"""


class Ball(envs.MujocoTask):
    model = BALL

    def observe(self, sim):
        return sim.qvel[:, :3]

    def reward(self, sim, actions):
        return np.ones(sim.copies)


class Reading(NamedTuple):
    speed: np.ndarray
    heading: np.ndarray


class Clock:
    def __init__(self, copies):
        self.phase, self.random = np.zeros(copies), np.random.default_rng(3)

    def tick(self):
        self.phase += self.random.random(len(self.phase))


class Busy(Ball):
    """It keeps state in every way that a task may."""

    time_limit, frame_skip = 7, 2
    parameters = {"size": 1.0}  # noqa: RUF012
    randomize = {"body_mass+body_inertia": (0.5, 2), "actuator_gear": (0.9, 1.1)}  # noqa: RUF012
    push, push_interval, observation_noise, action_delay = 1.0, 0.05, 0.1, 2
    count, ends = 0, []

    def setup(self, sim):
        self.bias = sim.random.normal(size=sim.copies)
        self.goals = np.arange(12.0).reshape(4, 3)
        self.goal = self.goals[0]
        self.last = self.before = np.zeros((sim.copies, 1))
        self.both = np.zeros((sim.copies, 2))
        self.first = self.both[:, 0]
        self.clock, self.reading, self.ball = Clock(sim.copies), None, sim.body("ball")
        self.recent = deque([0.0], maxlen=3)

    def reset(self, sim, ids, random):
        sim.qvel[ids, :3] = random.normal(size=(len(ids), 3))
        sim.opt.gravity[ids, 2] = -sim.parameters["size"][ids]
        self.goal, self.height = self.goals[random.integers(4)], sim.xpos[:, 1, 2]
        self.ends.append(len(ids))

    def reward(self, sim, actions):
        self.count += 1
        self.clock.tick()
        self.first += actions[:, 0]
        self.before, self.last = self.last, actions
        self.recent.append(np.float32(actions.sum()) / 3)
        if self.count > 3:
            self.late = self.count
        self.reading = Reading(sim.qvel[:, 0].copy(), np.exp(1j * sim.qpos[:, 0]))
        return {"bias": self.bias, "speed": self.reading.speed}

    def observe(self, sim):
        shared = self.count, sum(self.recent), sum(self.ends), getattr(self, "late", 0), sim.ticks
        kept = self.last, self.before, self.both, self.clock.phase[:, None], self.height[:, None]
        return {
            "physics": np.hstack([self.ball.xpos - self.goal, sim.qacc, sim.body_mass]),
            "requested": np.hstack([sim.subtree_linvel[:, 1], sim.cacc[:, 1]]),
            "kept": np.hstack([*kept, np.tile(shared, (sim.copies, 1))]),
        }

    def terminated(self, sim):
        return sim.qvel[:, 0] > 1

    def final_info(self, sim):
        return {"force": sim.cfrc_int[:, 1, 3], "heading": self.reading.heading.real}


def step(env, actions=0.0):
    copies = env.options["copies"]
    return env.step({"agent": np.full((copies, 1), actions, np.float32)})["agent"]


def seen(step):
    return step.observations["observation"]


def play(env, ticks, seed=0):
    """Everything that random actions lead to, as lists."""
    random, played = np.random.default_rng(seed), []
    for _ in range(ticks):
        own = step(env, random.uniform(-1, 1, (env.options["copies"], 1)))
        arrays = own.slots, own.rewards, own.terminated, *own.observations.values()
        played.append([array.tolist() for array in arrays])
    return played, env.statistics()


def stored(snapshot):
    """As it comes back from a checkpoint."""
    torch.save(state.capture(snapshot), file := io.BytesIO())
    return state.as_arrays(torch.load(io.BytesIO(file.getvalue()), weights_only=True))


def write_example():
    """Save the reference page's task and its model in the working directory."""
    page = (Path(__file__).parents[3] / "docs/reference/mujoco-tasks.md").read_text("utf-8")
    for name, language in (("balance.py", "python"), ("pole.xml", "xml")):
        Path(name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1])
