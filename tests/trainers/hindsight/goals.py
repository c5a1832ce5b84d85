"""Goal environments whose goals show where they came from, and a replay buffer that they fill."""

import gymnasium
import numpy as np
from gymnasium import spaces

import envs
from tests.trainers.toys import build

KEYS = ("observation", "achieved_goal", "desired_goal")
FAR = -1  # the episode of a real goal that is never achieved


class Line(gymnasium.Env):
    """A state is (episode, step), whatever the agent does. Its goal pays 1, and the rest -1."""

    observation_space = spaces.Dict(dict.fromkeys(KEYS, spaces.Box(-1e4, 1e4, (2,), np.float64)))
    action_space = spaces.Discrete(2)

    def __init__(self, length=6, goal_step=None, success_ends=False, continuous=False):
        self.length, self.goal_step, self.success_ends = length, goal_step, success_ends
        if continuous:
            self.action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.np_random.integers(10_000), 0
        self.goal = np.float64([self.episode, self.goal_step] if self.goal_step else [FAR, 0])
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        info, state = self.report(), self.observe()["achieved_goal"]
        ends = self.success_ends and (state == self.goal).all()
        return self.observe(), self.pay(state, info), ends, self.steps >= self.length, info

    def observe(self):
        state = np.float64([self.episode, self.steps])
        return {"observation": state, "achieved_goal": state, "desired_goal": self.goal}

    def report(self):
        return {}

    def pay(self, state, info):
        return self.compute_reward(state, self.goal, info)

    def compute_reward(self, achieved_goal, desired_goal, info):
        """For one row. Given a batch, it would answer once for all of it."""
        return 1.0 if np.array_equal(achieved_goal, desired_goal) else -1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return False


class SilentLine(Line):
    compute_terminated = None


class EndingLine(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.array_equal(achieved_goal, desired_goal)


class Pictured(Line):
    """With an image for a goal, whose pixels all show the step."""

    picture = spaces.Box(0, 255, (20, 20, 3), np.uint8)
    observation_space = spaces.Dict(dict.fromkeys(KEYS, picture))

    def observe(self):
        self.goal = np.full((20, 20, 3), 255, np.uint8)
        state = np.full((20, 20, 3), self.steps, np.uint8)
        return {"observation": state, "achieved_goal": state, "desired_goal": self.goal}


def filled(env, ticks=40, algorithm="dqn", **settings):
    """A replay buffer, after so many ticks of `env`: an `envs.Env`, or what makes three copies."""
    small = {"hidden": (4,), "normalize": False, "normalize_rewards": False, "prefill_steps": 0}
    hindsight = {"her": True, "n_step": 1, "gamma": 0.5}
    with env if hasattr(env, "specs") else envs.make(env, 3) as made:
        spec = made.specs["agent"]
        learner = build(algorithm, spec, **small | hindsight | settings)
        policy, own = learner.policy, learner.settings
        replay = learner.Buffer(policy.buffer_spec(), policy, own, None)
        made.relabel_goals(own.her_goals, own.her_window)
        step, width = made.reset()["agent"], spec.continuous + len(spec.branches)
        for _ in range(ticks):
            replay.add(step, np.zeros((len(step.slots), policy.state_width), np.float32))
            waiting = len(step.slots) - len(step.terminated)
            step = made.step({"agent": np.zeros((waiting, width), np.float32)})["agent"]
    return replay


def served(replay, updates=4, relabel=None):
    replay.new_frames = 10**6
    return [*replay.batches(0, updates, relabel)]


def transitions(replay, updates=4, relabel=None):
    """Each row's state, goal, next state, next goal, reward and discount."""
    for batch in served(replay, updates, relabel):
        now, later = batch.inputs.vector.tolist(), batch.next_inputs.vector.tolist()
        columns = now, later, batch.rewards.tolist(), batch.discounts.tolist()
        for seen, next_seen, reward, discount in zip(*columns, strict=True):
            yield seen[:2], seen[2:4], next_seen[:2], next_seen[2:4], reward, discount
