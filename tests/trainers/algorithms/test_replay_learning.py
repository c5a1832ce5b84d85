"""Every algorithm that learns from replay, on tasks whose answers are known."""

import gymnasium
import numpy as np
import onnxruntime
import pytest

import envs
import trainers
from envs import Sensor, Spec, Step
from tests.trainers import toys
from tests.trainers.networks.test_recurrent import Recall
from trainers import algorithms
from trainers.export.unity_model import to_onnx
from trainers.setting_fields import fields

PACES = (1, 1, 2, 2, 3, 3, 5, 7) * 4
QUICK = {"hidden": [32], "lr": 1e-2, "gamma": 0.5, "batch_size": 64, "updates": 200, "anneal": True}
QUICK |= {"updates_per_frame": 0.1, "prefill_steps": 300, "epsilon_frames": 1000, "rollout": 4}
OVERRIDES = {
    "qs": {"lr": 0.3},
    "c51": {"support": [0, 2], "atoms": 11},
}
OVERRIDES["curl"] = {"augment_shift": 1, "lr": 5e-3, "batch_size": 32}
OVERRIDES["ac"] = {
    "entropy": 0.1
}  # or at this rate the policy collapses before the critic is accurate
OVERRIDES["td7"] = {"embedding_size": 16, "target_period": 10, "lr": 5e-3}
OVERRIDES["xqc"] = {"critic_hidden": [32, 32], "actor_period": 1}
OVERRIDES["acer"] = {"sequence_length": 4}
OVERRIDES["r2d2"] = OVERRIDES["darqn"] = {"memory_size": 16, "sequence_length": 2, "burn_in": 1}
OVERRIDES["rainbow"] = OVERRIDES["c51"]


def learn(env, algorithm, **settings):
    quick = {**QUICK, **OVERRIDES.get(algorithm, {})}
    if algorithm == "qs":
        del quick["hidden"]
    policy = trainers.train(env, algorithm, progress=False, **quick | settings).policy
    return policy, trainers.evaluate(policy, env, episodes=64).return_mean


class Masked(toys.Echo):
    """The last choice would pay the most, and is never allowed."""

    def masks(self, seen):
        return np.tile([True] * 4 + [False], (len(seen), 1))

    def reward(self, seen, actions):
        assert (actions[:, -1] < 2).all()
        return super().reward(seen, actions)


class Pictured(toys.Echo):
    """The numbers show only as a picture's color."""

    def __init__(self, continuous, branches):
        super().__init__(continuous, branches, PACES)
        bounds = (-1.0,) * continuous, (1.0,) * continuous
        self.specs = {"agent": Spec({"camera": Sensor((4, 4, 4), "uint8")}, *bounds, branches)}

    def report(self, due):
        step = super().report(due)["agent"]
        numbers = step.observations["observation"][:, None, None]
        colors = 127 + 127 * np.concatenate([numbers, -numbers], axis=3)
        seen = {"camera": np.tile(colors, (1, 4, 4, 1)).astype(np.uint8)}
        return {"agent": Step(step.slots, seen, step.rewards, step.terminated)}


def task(algorithm):
    if algorithm == "curl":
        return Pictured(1, ())
    if algorithm == "darqn":
        return Pictured(0, (2,))
    if algorithm not in toys.DISCRETE_REPLAY:
        return toys.Echo(1, (), PACES)
    return Masked(int("continuous" in algorithms.find(algorithm).actions), (2, 3), PACES)


@pytest.mark.parametrize("algorithm", toys.REPLAY)
def test_it_learns_from_agents_on_different_ticks_and_exports_what_it_learned(algorithm):
    policy, score = learn(env := task(algorithm), algorithm)
    assert score > 4.2  # ignoring the observations earns 2.5
    step = env.reset()["agent"]
    [seen] = step.observations.values()
    feed = {"obs_0": seen / np.float32(255 if seen.dtype == np.uint8 else 1)}
    if branches := policy.spec.branches:
        allowed = np.ones((len(seen), sum(branches))) if step.masks is None else step.masks
        feed["action_masks"] = allowed.astype("f")
    if policy.memory_width:
        feed["recurrent_in"] = np.zeros((len(seen), 1, policy.memory_width), "f")
    session = onnxruntime.InferenceSession(to_onnx(policy))
    names = [
        output.name for output in session.get_outputs() if output.name.startswith("deterministic")
    ]
    actions = np.hstack(session.run(names, feed))
    np.testing.assert_allclose(actions, policy.act(seen, step.masks), atol=1e-4)
    if not policy.is_stochastic:  # a game would otherwise play with the noise of training
        played = session.run([name.removeprefix("deterministic_") for name in names], feed)
        np.testing.assert_array_equal(np.hstack(played), actions)


def fast_and_slow(*quick):
    """The `quick` algorithms, and the others marked as slow."""
    names = [name for name in toys.DISCRETE_REPLAY if name != "qs"]
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_it_learns_from_pictures(algorithm):
    assert learn(Pictured(0, (2,)), algorithm, lr=2e-3)[1] > 4.2


@pytest.mark.parametrize("algorithm", fast_and_slow("dqn"))
def test_a_recurrent_policy_recalls_a_cue(algorithm):
    memory = {"rnn": True, "memory_size": 8, "sequence_length": 6, "burn_in": 2, "n_step": 2}
    memory = {
        key: memory[key] for key in memory.keys() & fields(algorithms.find(algorithm).Settings)
    }
    # A score function is the noisier gradient, and TD3's actor takes half as many steps.
    updates = 600 if algorithm in ("ac", "acer", "td3") else 300
    assert learn(Recall(), algorithm, updates=updates, **memory)[1] > 0.9


class Greed(gymnasium.Env):
    """More earns more, and costs more."""

    observation_space = action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f"), {}

    def step(self, action):
        earned = 1 - (1 - action[0]) ** 2
        return np.zeros(1, "f"), earned, True, False, {"cost": action[0]}


@pytest.mark.parametrize(("budget", "low", "high"), [(0.3, 0.2, 0.5), (5, 0.8, 1)])
def test_pd_ddpg_keeps_the_environments_cost_to_its_budget(budget, low, high):
    with envs.make(f"{__file__}:Greed") as env:
        settings = {"cost_budget": budget, "multiplier_lr": 0.1, "updates": 1200, "epsilon": 0.5}
        policy, _ = learn(env, "pd_ddpg", lr=3e-3, **settings)
    assert low <= policy.act([0])[0] <= high


@pytest.mark.parametrize("choose", [False, True])
def test_a_prefill_is_random_unless_prefill_choose_is_set(choose):
    env, made = toys.Toy(), []
    env.reward = lambda seen, actions: made.append(actions) or seen[:, 0]
    trainers.train(env, "ddpg", updates=1, hidden=[4], prefill_choose=choose, progress=False)
    assert np.concatenate(made).std() == pytest.approx(0.1 if choose else 3**-0.5, rel=0.1)
