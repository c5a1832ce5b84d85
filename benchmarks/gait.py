"""Measure a trained Walker's gait, with deterministic actions and no shaping in the return.

Usage:
  gait RUN [--env NAME] [--episodes N] [--seed N]

Options:
  --env NAME    walker or walker-curved. [default: walker]
  --episodes N  One for each of this many ragdolls. [default: 100]
  --seed N      [default: 100]
"""

import copy
import itertools
import math
from dataclasses import dataclass, field

import mujoco
import numpy as np
from docopt import docopt

import envs
import trainers
from envs.batch import Array
from envs.mujoco.tasks.env import TaskEnv
from envs.mujoco.walker.task import GOAL_BONUS, HEAD, HIPS, Walker

MIN_LOAD = 60.0  # newtons: a tenth of the body's weight


@dataclass
class Trace:
    """One episode, measured at every physics step."""

    total: float = 0.0
    arrived: bool = False
    speeds: list[float] = field(default_factory=list)
    leans: list[float] = field(default_factory=list)
    slips: list[float] = field(default_factory=list)  # of loaded feet, metres a second
    touchdowns: list[int] = field(default_factory=list)
    airborne: list[int] = field(default_factory=lambda: [0, 0])  # steps since each foot bore weight

    def record(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        hips, head = data.xipos[1 + HIPS], data.xipos[1 + HEAD]
        self.speeds.append(data.qvel[0])
        self.leans.append(np.degrees(np.arctan2(head[0] - hips[0], head[2] - hips[2])))
        for side, name in enumerate(("left foot", "right foot")):
            load, slip = contact_load(model, data, model.body(name).id)
            if load < MIN_LOAD:
                self.airborne[side] += 1
                continue
            if self.airborne[side] >= 2:  # a rattle within 1/60 s is not a step
                self.touchdowns.append(side)
            self.airborne[side] = 0
            self.slips.append(slip)


def contact_load(model: mujoco.MjModel, data: mujoco.MjData, foot: int) -> tuple[float, float]:
    """The foot's load in the last step, and how fast its contacts slid, weighted by their loads."""
    load, sliding, force, jacobian = 0.0, 0.0, np.zeros(6), np.zeros((3, model.nv))
    for index in np.flatnonzero((model.geom_bodyid[data.contact.geom] == foot).any(1)).tolist():
        mujoco.mj_contactForce(model, data, index, force)
        mujoco.mj_jac(model, data, jacobian, None, data.contact.pos[index], foot)
        along_ground = data.contact.frame[index].reshape(3, 3)[1:] @ (jacobian @ data.qvel)
        load, sliding = load + force[0], sliding + force[0] * math.hypot(*along_ground)
    return load, sliding / load if load else 0.0


def trace_episodes(walker: TaskEnv, run: str) -> list[Trace]:
    """Each ragdoll's first episode. Each physics step is repeated on a copy, to be measured."""
    policy, step = trainers.load(run), walker.reset()[Walker.behavior]
    model = copy.copy(walker.sim.model)
    data, traces = mujoco.MjData(model), [Trace() for _ in step.slots]
    playing = set(step.slots.tolist())
    while playing:
        actions: Array = policy.act(step.observations["observation"][len(step.terminated) :])
        walker.task.act(walker.sim, actions)
        for slot in playing:
            model.actuator_forcerange = walker.sim.models[slot].actuator_forcerange
            state = walker.sim.state[slot]
            mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
            for _ in range(Walker.frame_skip):
                mujoco.mj_step(model, data)
                traces[slot].record(model, data)
        step = walker.step({Walker.behavior: actions})[Walker.behavior]
        for row, slot in enumerate(step.slots.tolist()):
            if slot in playing:
                traces[slot].total += float(step.rewards[row])
                traces[slot].arrived = step.rewards[row] > GOAL_BONUS / 2
                playing -= {slot} if row < len(step.terminated) else set()
    return traces


def main() -> None:
    flags = docopt(__doc__)
    with envs.make(flags["--env"], int(flags["--episodes"]), int(flags["--seed"])) as walker:
        assert isinstance(walker, TaskEnv)
        traces = trace_episodes(walker, flags["RUN"])
        seconds = sum(len(trace.speeds) for trace in traces) * walker.sim.model.opt.timestep
    speed = np.mean([np.mean(trace.speeds) for trace in traces])
    turns = [a != b for trace in traces for a, b in itertools.pairwise(trace.touchdowns)]
    slip = np.concatenate([trace.slips for trace in traces]).mean()
    print(f"Return            {np.mean([trace.total for trace in traces]):.1f}")
    print(f"Reached the goal  {np.mean([trace.arrived for trace in traces]):.0%}")
    print(f"Speed             {speed:.2f} m/s")
    print(
        f"Steps             {sum(len(trace.touchdowns) for trace in traces) / seconds:.2f} a second"
    )
    print(f"Feet alternate    {np.mean(turns):.1%}")
    print(f"Slip              {slip / speed:.1%} of the body's speed")
    print(
        f"Forward lean      {np.concatenate([trace.leans for trace in traces]).mean():.1f} degrees"
    )


if __name__ == "__main__":
    main()
