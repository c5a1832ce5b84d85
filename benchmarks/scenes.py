"""A player that serves a scene over Unity's protocol, and logs each episode that ends in it.

The scenes have the rewards, episode lengths and actions of Unity's examples, with simpler physics.
Their behaviors have the examples' names, so that Unity's trainer files apply to them.

Usage:
  scenes SCENE FRAMES LOG [--port N]

Options:
  --port N  The trainer's. [default: 5004]
"""

import csv
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from docopt import docopt

import envs
from envs.batch import Array, Env, Sensor, Spec, Step
from envs.errors import UserError
from envs.unity.serving import serve


class Scene(Env):
    """Agents of one behavior that decide together, for at most 1,000 decisions an episode."""

    name, kind, fps = "scene", "gymnasium", 10.0

    def __init__(self, behavior: str, spec: Spec, agents: int, seed: int) -> None:
        self.behavior, self.specs = behavior, {behavior: spec}
        self.slots, self.ages = np.arange(agents), np.zeros(agents, int)
        self.random = np.random.default_rng(seed)

    def restart(self, slots: Array) -> None:
        raise NotImplementedError

    def advance(self, actions: Array) -> tuple[Array, Array]:
        """Return each agent's reward, and whether its episode terminated."""
        raise NotImplementedError

    def observe(self) -> Array:
        raise NotImplementedError

    def reset(self) -> dict[str, Step]:
        self.restart(self.slots)
        self.ages[:] = 0
        seen = {"observation": self.observe().astype(np.float32)}
        rewards = np.zeros(len(self.slots), np.float32)
        return {self.behavior: Step(self.slots, seen, rewards, np.zeros(0, bool))}

    def step(self, actions: Mapping[str, Array]) -> dict[str, Step]:
        rewards, terminated = self.advance(actions[self.behavior])
        self.ages += 1
        ends = terminated | (self.ages == 1000)
        last = self.observe()[ends]
        self.restart(self.slots[ends])
        self.ages[ends] = 0
        slots = np.concatenate([self.slots[ends], self.slots])
        seen = {"observation": np.concatenate([last, self.observe()], dtype=np.float32)}
        rewards = np.concatenate([rewards[ends], rewards * ~ends], dtype=np.float32)
        return {self.behavior: Step(slots, seen, rewards, terminated[ends])}

    def render(self) -> Array:
        raise UserError("This scene has no picture.")

    def close(self) -> None:
        pass


class Ball(Scene):
    """Like 3DBall: tilt a platform to keep a ball on it, for 0.1 a decision. A fall costs 1."""

    def __init__(self, seed: int) -> None:
        spec = Spec({"observation": Sensor((6,))}, (-1.0, -1.0), (1.0, 1.0))
        super().__init__("3DBall", spec, 12, seed)
        self.tilt, self.position, self.velocity = np.zeros((3, 12, 2))

    def restart(self, slots: Array) -> None:
        self.tilt[slots] = self.random.uniform(-0.17, 0.17, (len(slots), 2))
        self.position[slots] = self.random.uniform(-1.5, 1.5, (len(slots), 2))
        self.velocity[slots] = 0

    def advance(self, actions: Array) -> tuple[Array, Array]:
        self.tilt = (self.tilt + 0.17 * actions).clip(-0.5, 0.5)
        self.velocity += 0.7 * np.sin(self.tilt)  # a solid ball that rolls for 0.1 s
        self.position += 0.1 * self.velocity
        fell = abs(self.position).max(1) > 3
        return np.where(fell, -1.0, 0.1), fell

    def observe(self) -> Array:
        return np.hstack([self.tilt, self.position, self.velocity])


class Switch(Scene):
    """Like Pyramids: touch a switch, then reach the prize that appears, for 2.

    Each decision costs 0.001. The actions are to wait, go forward, go back and turn either way.
    """

    HALF_WIDTH, REACH = 10.0, 1.5

    def __init__(self, seed: int) -> None:
        super().__init__("Pyramids", Spec({"observation": Sensor((7,))}, branches=(5,)), 16, seed)
        self.agent, self.switch, self.prize, self.heading = np.zeros((4, 16), complex)
        self.is_on = np.zeros(16, bool)

    def restart(self, slots: Array) -> None:
        x, y = self.random.uniform(-self.HALF_WIDTH, self.HALF_WIDTH, (2, 3, len(slots)))
        self.agent[slots], self.switch[slots], self.prize[slots] = x + 1j * y
        self.heading[slots] = np.exp(2j * np.pi * self.random.random(len(slots)))
        self.is_on[slots] = False

    def advance(self, actions: Array) -> tuple[Array, Array]:
        choices = actions[:, 0].astype(int)
        self.heading *= np.exp(0.35j * np.array([0, 0, 0, 1, -1])[choices])
        moved = self.agent + 0.5 * np.array([0, 1, -1, 0, 0])[choices] * self.heading
        self.agent = moved.view(float).clip(-self.HALF_WIDTH, self.HALF_WIDTH).view(complex)
        won = self.is_on & (abs(self.prize - self.agent) < self.REACH)
        self.is_on |= abs(self.switch - self.agent) < self.REACH
        return np.where(won, 2.0, -0.001), won

    def observe(self) -> Array:
        """Where the switch, the prize and the room's center are, as the agent sees them."""
        offsets = [self.switch - self.agent, (self.prize - self.agent) * self.is_on, -self.agent]
        seen = np.stack(offsets, 1) / (self.heading[:, None] * self.HALF_WIDTH)
        return np.column_stack([seen.view(float), self.is_on])


SCENES: dict[str, Callable[[int], Env]] = {
    "3DBall": Ball,
    "Pyramids": Switch,
    "Walker": lambda seed: envs.make("walker", seed=seed),
}


class Logged(Env):
    """Writes the frames played so far and the return of each episode. Ends after `frames`."""

    def __init__(self, env: Env, frames: int, write: Callable[[tuple[int, float]], object]) -> None:
        self.env, self.specs, self.budget, self.write = env, env.specs, frames, write
        self.name, self.kind, self.fps, self.frames = env.name, env.kind, env.fps, 0

    def reset(self) -> Mapping[str, Step]:
        (step,) = (steps := self.env.reset()).values()
        self.returns = np.zeros(len(step.slots))
        return steps

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        if self.frames > self.budget:
            raise EOFError
        (step,) = (steps := self.env.step(actions)).values()
        self.frames += len(self.returns)
        np.add.at(self.returns, step.slots, step.rewards)
        for slot in step.slots[: len(step.terminated)]:
            self.write((self.frames, round(self.returns[slot], 3)))
            self.returns[slot] = 0
        return steps

    def close(self) -> None:
        self.env.close()

    def render(self) -> Array:
        return self.env.render()


def main() -> None:
    flags = docopt(__doc__)
    make, frames = SCENES[flags["SCENE"]], int(float(flags["FRAMES"]))
    with Path(flags["LOG"]).open("w", 1, newline="") as log, suppress(EOFError):
        write = csv.writer(log).writerow
        serve(
            lambda seed: Logged(make(seed % 2**32), frames, write), int(flags["--port"]), wait=300
        )


if __name__ == "__main__":
    main()
