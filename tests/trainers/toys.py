"""Tasks whose answers are known."""

import gymnasium
import numpy as np
import torch

from envs import Env, Sensor, Spec, Step, UserError
from trainers import algorithms
from trainers.batches import Inputs, Rollout, Transitions

ON_POLICY = ["ppo", "trpo", "npg", "vpg", "a2c", "acktr", "vmpo"]
FROM_IMAGES = ["curl", "darqn"]
IMITATION = ["bc", "gail", "sqil", "adril", "advil"]
TEAMS = ["ma_dpg", "ma_ddpg", "ma_td3", "poca"]
SKILLS = ["oc", "aoc", "ppoc", "ioc", "hiro"]
REPLAY = [name for name in algorithms.CLASSES if name not in ON_POLICY + IMITATION + TEAMS + SKILLS]
DISCRETE_REPLAY = [name for name in REPLAY if "discrete" in algorithms.find(name).actions]
DISCRETE_REPLAY.remove("darqn")


class Toy(Env):
    """Agents see two random numbers and earn `reward`. Slot i decides every `paces[i]` ticks."""

    name, kind, fps = "toy", "gymnasium", 10.0

    def __init__(self, continuous=1, branches=(), paces=(1,) * 8, length=5, terminal=True, seed=0):
        bounds = (-1.0,) * continuous, (1.0,) * continuous
        self.specs = {"agent": Spec({"observation": Sensor((2,))}, *bounds, branches)}
        self.paces, self.terminal = np.array(paces), terminal
        self.length = np.broadcast_to(length, len(paces))
        self.random = np.random.default_rng(seed)

    def reward(self, seen, actions):
        return np.ones(len(seen))

    def masks(self, seen):
        return None

    def reset(self):
        count = len(self.paces)
        self.tick, self.ages, self.owed = 0, np.zeros(count, int), np.zeros(count, np.float32)
        self.seen = np.zeros((count, 2), np.float32)
        return self.report(np.arange(count))

    def step(self, actions):
        self.owed[self.waiting] = self.reward(self.seen[self.waiting], actions["agent"])
        self.ages[self.waiting] += 1
        self.tick += 1
        while not (self.tick % self.paces == 0).any():
            self.tick += 1
        return self.report(np.flatnonzero(self.tick % self.paces == 0))

    def report(self, due):
        ended = due[self.ages[due] >= self.length[due]]
        last_rewards = self.owed[ended]
        self.ages[ended] = self.owed[ended] = 0
        slots, self.waiting = np.concatenate([ended, due]), due
        seen = self.random.uniform(-1, 1, (len(slots), 2)).astype(np.float32)
        self.seen[due] = seen[len(ended) :]
        rewards = np.concatenate([last_rewards, self.owed[due]])
        terminated = np.full(len(ended), self.terminal)
        return {"agent": Step(slots, {"observation": seen}, rewards, terminated, self.masks(seen))}

    def render(self):
        raise UserError("A toy has no picture.")

    def make_eval_env(self, seed):
        return None

    def close(self):
        pass


class Echo(Toy):
    """Continuous actions should equal the first number, and branches give the second's sign.

    The best return is 5. Acting blindly earns at most 2.5.
    """

    def reward(self, seen, actions):
        continuous = len(self.specs["agent"].low)
        near = 1 - np.abs(actions[:, :continuous] - seen[:, :1])
        right = actions[:, continuous:] == (seen[:, 1:] > 0)
        return np.concatenate([near, right], axis=1).mean(1)


class Sign(gymnasium.Env):
    """Name the sign of a number, five times."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2, start=7)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.look(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward, self.age = float((action == 8) == (self.number > 0)), self.age + 1
        return self.look(), reward, self.age == 5, False, {}

    def look(self):
        self.number = self.np_random.uniform(-1, 1)
        return np.array([self.number], np.float32)


class Mirror(Sign):
    """Repeat a number, five times. The best return is 5."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def step(self, action):
        reward, self.age = 1 - abs(float(action[0]) - self.number), self.age + 1
        return self.look(), reward, self.age == 5, False, {}


def spec(width=3, continuous=2, branches=()):
    bounds = (-1.0,) * continuous, (1.0,) * continuous
    return Spec({"observation": Sensor((width,))}, *bounds, branches)


def build(name, shape, seed=0, **settings):
    kind = algorithms.find(name)
    return kind(shape, kind.Settings(**settings), torch.Generator().manual_seed(seed))


def bandit_rollout(policy, rows=64, seed=0):
    """One-step episodes with the policy's own choices and random rewards."""
    generator = torch.Generator().manual_seed(seed)
    inputs = Inputs(torch.randn(rows, policy.spec.width, generator=generator))
    with torch.no_grad():
        noise = torch.randn(rows, policy.head.widths.noise, generator=generator)
        choices = policy.distribution(inputs, None).sample(noise)
    rewards, ended = torch.randn(rows, generator=generator), torch.ones(rows, dtype=bool)
    return Rollout(inputs, None, choices, rewards, ended, torch.arange(rows) + rows, inputs)


def transitions(choices, seen=None, **columns):
    """Unless told otherwise, they see three zeros, earn nothing, and have no future."""
    choices = torch.as_tensor(choices, dtype=torch.float32)
    zeros = torch.zeros(len(choices))
    inputs = Inputs(torch.zeros(len(choices), 3) if seen is None else seen)
    batch = Transitions(inputs, None, choices, zeros, zeros, zeros, inputs, None, zeros + 1, {})
    return batch._replace(**{name: torch.as_tensor(it) for name, it in columns.items()})


def vector(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def step_singly(adam, batches, lr):
    """In place of `Adam.step_on_each`, for a test that watches `Adam.step`."""
    for batch in batches:
        adam.step(batch, lr)


def stir(module, size=0.5, seed=1):
    """Move every weight, since a new policy is too bland to show a mistake."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in module.parameters():
            weight += size * torch.randn(weight.shape, generator=generator)
    return module
