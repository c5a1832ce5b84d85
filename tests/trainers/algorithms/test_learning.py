"""Every on-policy algorithm, on tasks whose answers are known."""

import threading

import gymnasium
import numpy as np
import pytest

import envs
import trainers
from envs.unity.serving import serve
from tests.envs.unity.scripted import free_port
from tests.trainers import toys
from trainers.algorithms.ppo import PPO
from trainers.config.merge import Layer, merge
from trainers.fit import fit
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

every_algorithm = pytest.mark.parametrize("algorithm", toys.ON_POLICY)
ppo_and_slow_others = pytest.mark.parametrize(
    "algorithm",
    ["ppo", *(pytest.param(name, marks=pytest.mark.slow) for name in toys.ON_POLICY[1:])],
)
QUICK = {"rollout": 32, "epochs": 4, "hidden": [16], "lr": 1e-2, "gamma": 0.5, "anneal": False}
QUICK["batch_size"] = 256
OWN = {"acktr": {"lr": 0.25}}  # which bounds a natural gradient


def learn(env, algorithm, updates=40, **settings):
    settings = OWN.get(algorithm, {}) | settings
    result = trainers.train(env, algorithm, progress=False, updates=updates, **QUICK | settings)
    return trainers.evaluate(result.policy, env, episodes=40).return_mean


@every_algorithm
@pytest.mark.parametrize(("continuous", "branches"), [(2, ()), (0, (3,)), (1, (2, 3))])
def test_it_learns_every_kind_of_action_from_agents_on_different_ticks(
    algorithm, continuous, branches
):
    env = toys.Echo(continuous, branches, paces=(1, 1, 2, 2, 3, 3, 5, 7))
    assert learn(env, algorithm, updates=60) > 4.1


@ppo_and_slow_others
def test_it_learns_a_users_gymnasium_class(algorithm):
    with envs.make(f"{toys.__file__}:Sign", copies=8) as env:
        assert learn(env, algorithm, updates=25) > 4.5


@ppo_and_slow_others
def test_it_learns_to_balance_a_mujoco_pendulum(algorithm):
    with envs.make("InvertedPendulum-v5", max_steps=100) as env:
        updates = {"ppo": 80, "vpg": 160, "a2c": 160, "acktr": 160}.get(algorithm, 40)
        assert learn(env, algorithm, updates, gamma=0.95, anneal=True) > 80  # idling earns 25


@ppo_and_slow_others
def test_it_learns_a_scene_served_over_the_unity_protocol(algorithm):
    port, scene = free_port(), toys.Echo(1, (2,), paces=(1,) * 32)
    player = threading.Thread(target=lambda: serve(lambda _: scene, port, turns=2, wait=60))
    player.start()
    with envs.make("unity", port=port) as env:
        assert learn(env, algorithm, rollout=8, updates=50) > 4
    player.join()


@every_algorithm
def test_masked_choices_are_never_made(algorithm):
    class Guarded(toys.Echo):
        def masks(self, seen):
            return np.stack([seen[:, 0] > 0, seen[:, 0] <= 0, seen[:, 0] < 2], axis=1)

        def reward(self, seen, actions):
            assert self.masks(seen)[np.arange(len(seen)), actions[:, 0].astype(int)].all()
            return (actions[:, 0] != 2).astype(float)

    assert learn(Guarded(0, (3,)), algorithm, updates=10) > 4.5


@pytest.mark.parametrize(
    "algorithm", ["ppo", *(pytest.param(name, marks=pytest.mark.slow) for name in ("trpo", "vmpo"))]
)
@pytest.mark.parametrize(
    "head",
    [
        {"distribution": "tanh_normal", "spread": "state"},
        {"distribution": "beta"},
        {"spread": "fixed", "discrete": "gumbel_softmax"},
    ],
    ids=str,
)
def test_it_learns_with_every_distribution(algorithm, head):
    assert learn(toys.Echo(1, (3,)), algorithm, updates=30, **head) > 4.1


class Lamp(toys.Sign):
    """The number's sign shows only as the bright half of a picture."""

    observation_space = gymnasium.spaces.Box(0, 255, (16, 16, 1), np.uint8)

    def look(self):
        picture = np.zeros((16, 16, 1), np.uint8)
        picture[slice(8) if super().look()[0] > 0 else slice(8, 16)] = 255
        return picture


@pytest.mark.parametrize("algorithm", ["ppo", "trpo"])
def test_it_learns_from_pictures(algorithm):
    with envs.make(f"{__file__}:Lamp", copies=4) as env:
        assert learn(env, algorithm, updates=10, lr=1e-3) > 4.5


def test_acktr_learns_through_a_layer_that_is_too_wide_for_its_factors(monkeypatch):
    monkeypatch.setattr("trainers.optim.kfac._MAX_WIDTH", 100)
    with envs.make(f"{__file__}:Lamp", copies=4) as env:
        assert learn(env, "acktr", updates=10) > 4.5


def value_after_training(algorithm, env, **settings):
    settings = OWN.get(algorithm, {}) | settings
    layer = Layer({"algorithm": algorithm, "updates": 60, **QUICK, "gamma": 0.9, **settings})
    trainer = Trainer(LocalCollector(env), merge(env.name, env.kind, [layer]))
    fit(trainer, None, progress=False)
    trained = trainer.learners["agent"].algorithm
    return trained.critic.values(toys.bandit_rollout(trained.policy).inputs).mean().item()


@every_algorithm
def test_a_time_limit_is_not_a_terminal_state(algorithm):
    env = toys.Toy(paces=(1, 1, 2, 3), length=5, terminal=False)
    assert value_after_training(algorithm, env) == pytest.approx(1 / (1 - 0.9), rel=0.02)


def test_a_terminal_state_is_not_bootstrapped():
    assert value_after_training("ppo", toys.Toy(length=1)) == pytest.approx(1, rel=0.02)


def test_the_learner_sees_clipped_rewards_while_reports_show_true_ones():
    env = toys.Toy(length=1)
    assert value_after_training("ppo", env, reward_clip=0.25) == pytest.approx(0.25, rel=0.05)
    assert trainers.train(env, updates=1, reward_clip=0.25, progress=False).return_mean == 1


def test_a_reward_clip_follows_a_geometric_schedule(monkeypatch):
    seen = []
    monkeypatch.setattr(PPO, "update", lambda _, rollout, __: seen.append(rollout.rewards.max()))
    clips = {"reward_clip": 2**-8, "reward_clip_end": 1}
    trainers.train(toys.Toy(), frames=4 * 32, rollout=4, progress=False, **clips)
    assert seen == [2**-8, 2**-6, 2**-4, 2**-2]
    layers = [Layer(clips), Layer({"reward_clip": 3})]
    assert merge("toy", "gymnasium", layers).settings.reward_limit(1) == 3


def test_the_std_is_learned():
    policy = trainers.train(toys.Echo(), updates=40, progress=False, **QUICK).policy
    assert policy.log_std.item() < -1.2  # from -0.7, since noise only costs here
