"""The settings that choose a network's layers, and how a policy acts and begins to learn."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Sensor, Spec, Step
from tests.envs.unity.scripted import decides, playing, vector
from tests.trainers import toys
from tests.trainers.toys import Echo, Toy, bandit_rollout, build, spec, stir
from trainers.batches import Inputs
from trainers.networks.encoders.entities import JointAttention
from trainers.networks.network import Network
from trainers.settings import NetworkSettings

QUICK = {"progress": False, "eval_episodes": 0, "hidden": [8, 8]}


def network(*sensors, **settings):
    shape = Spec({str(index): sensor for index, sensor in enumerate(sensors)})
    return Network(shape, NetworkSettings(**settings), 1, 1.0, torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("activation", "expected"), [(None, -0.761594), ("relu", 0), ("swish", -0.268941)]
)
def test_an_activation_follows_each_hidden_layer(activation, expected):
    one = network(Sensor((1,)), hidden=(1,), activation=activation)
    for layer in one.mlp.layers:
        layer.weight.data.fill_(1)
    assert one(Inputs(-torch.ones(1, 1))).item() == pytest.approx(expected, abs=1e-6)


def test_layer_normalization_keeps_the_size_of_a_small_input():
    one = network(Sensor((1,)), hidden=(16,), activation="normalized_relu")
    small, large = one(Inputs(torch.tensor([[0.5], [1.0]])))
    assert abs(small - large) > 1e-3


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {"activation": "swish"}),
        ("ppo", {"activation": "swish", "rnn": True, "cell": "lstm", "cell_bypass": False}),
        ("ppo", {"activation": "relu", "rnn": True, "cell_bypass": False, "hidden": ()}),
        ("ppo", {"goal_conditioning": "hyper"}),
        ("sac", {"activation": "swish", "max_log_std": -1}),
        ("sac", {"max_log_std": -1}),
        ("dqn", {"activation": "tanh"}),
        ("dqn", {}),
    ],
)
def test_the_fastest_actor_computes_what_torch_does(name, settings):
    actions = {"branches": (9,)} if name == "dqn" else {"low": (-9.0,), "high": (9.0,)}
    shape = Spec({"seen": Sensor((3,), is_goal=True)}, **actions)
    policy = stir(build(name, shape, **{"hidden": (8, 8, 8), **settings}).policy)
    random = np.random.default_rng(0)
    seen = {"seen": random.standard_normal((32, 3), np.float32)}
    memory = random.random((32, policy.memory_width), np.float32) if policy.memory_width else None
    fast, slow = (actor(seen, None, memory)[1] for actor in (policy.actor(), policy.torch_actor()))
    assert len(np.unique(slow)) > 1
    np.testing.assert_allclose(fast, slow, atol=1e-4)


@pytest.mark.parametrize(
    ("encoder", "weights"),  # of ML-Agents' encoders, for 84 x 84 RGB and 8 outputs
    [
        ("simple", 3088 + 8224 + 2592 * 8 + 8),
        ("nature_cnn", 6176 + 32832 + 36928 + 3136 * 8 + 8),
        ("match3", 980 + 45504 + 80 * 80 * 144 * 8 + 8),
        ("resnet", 448 + 4 * 2320 + 4640 + 9 * 9248 + 9 * 9 * 32 * 8 + 8),
        ("fully_connected", 84 * 84 * 3 * 8 + 8),
    ],
)
def test_a_visual_encoder_has_its_layers_and_takes_an_image_too_small_for_them(encoder, weights):
    settings = {"visual_encoder": encoder, "visual_features": 8, "orthogonal": False}
    assert len(toys.vector(network(Sensor((84, 84, 3), "uint8"), **settings).encoders)) == weights
    small = network(Sensor((2, 4, 1), "uint8"), **settings)
    assert small(Inputs(torch.zeros(3, 0), (torch.ones(3, 2, 4, 1),))).shape == (3, 1)


@pytest.mark.parametrize("count", range(4))
def test_joint_attention_ignores_the_order_of_entities_and_their_padding(count):
    generator = torch.Generator().manual_seed(count)
    sensors = [Sensor((3, size), form="entities") for size in (2, 4)]
    attention, own = stir(JointAttention(sensors, 2, generator, False), 0.1), torch.ones(1, 2)
    sets = [1 + torch.rand(1, *sensor.shape, generator=generator) for sensor in sensors]
    for entities in sets:
        entities[:, count:] = 0
    features = attention(sets, own)
    assert features.any() == (count > 0)
    others = [torch.cat([0 * entities, entities.flip(1)], 1) for entities in sets]
    assert_close(attention(others, own), features)


def test_a_goal_signal_is_known_from_the_wire():
    sensors = [vector(1.0), vector(2.0, observation_type=1)]
    with playing([[decides(0) | {"observations": sensors}]]) as (env, _):
        env.reset()
        assert [each.is_goal for each in env.specs["Ball"].observations.values()] == [False, True]


def test_only_goal_sensors_give_a_layer_its_weights():
    sensors = Sensor((2, 2, 1), "uint8"), Sensor((1,)), Sensor((2,), is_goal=True)
    hyper = network(*sensors, goal_conditioning="hyper", visual_encoder="fully_connected")
    goals = []
    hyper.mlp.layers[1].goal_layers.register_forward_pre_hook(lambda _, given: goals.extend(given))
    hyper(Inputs(torch.tensor([[1.0, 2, 3]]), (torch.ones(1, 2, 2, 1),)))
    assert goals[0].tolist() == [[2, 3]]


class Errands(Toy):
    """The goal says whether to name the sign of an image's first pixel, or the opposite."""

    def __init__(self):
        super().__init__(0, (2,), paces=(1,) * 16)
        sensors = {
            "image": Sensor((5, 5, 1), form="grid"),
            "goal": Sensor((1,), is_goal=True),
            "crowd": Sensor((2, 2), form="entities"),
        }
        self.specs = {"agent": Spec(sensors, branches=(2,))}

    def reward(self, seen, actions):
        return actions[:, 0] == (seen.prod(1) > 0)

    def report(self, due):
        step = super().report(due)["agent"]
        signs = np.sign(step.observations["observation"])
        image, crowd = (
            np.tile(signs[:, :1, None, None], (5, 5, 1)),
            np.ones((len(signs), 2, 2), "f"),
        )
        seen = {"image": image, "goal": signs[:, 1:], "crowd": crowd}
        return {"agent": Step(step.slots, seen, step.rewards, step.terminated)}


REPLAY = {"prefill_steps": 64, "batch_size": 32, "updates": 400, "rollout": 1}
AS_A_FILE = REPLAY | {"normalize_rewards": False, "alpha": 0.2}  # as a sac trainer file gives them


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "encoder", "settings"),
    [
        ("ppo", "match3", {"rnn": True, "cell_bypass": False, "sequence_length": 2}),
        ("ppo", "resnet", {}),
        ("poca", "simple", {}),
        ("sac", "fully_connected", AS_A_FILE | {"rnn": True, "cell_bypass": False, "burn_in": 1}),
        ("dqn", "nature_cnn", REPLAY | {"epsilon_frames": 500}),
    ],
)
def test_the_networks_of_mlagents_learn_to_follow_a_goal(name, encoder, settings):
    settings = {"rollout": 4, "updates": 25, "lr": 3e-3, "gamma": 0, **QUICK, **settings}
    settings |= {"activation": "swish", "entity_attention": "joint", "goal_conditioning": "hyper"}
    result = trainers.train(Errands(), name, visual_encoder=encoder, visual_features=8, **settings)
    assert trainers.evaluate(result.policy, Errands(), episodes=50).return_mean > 4.5  # of 5


@pytest.mark.parametrize("name", ["ppo", "sac", "td3", "dqn", "hiro"])
@pytest.mark.parametrize("greedy", [False, True])
def test_a_greedy_policy_neither_explores_nor_samples(name, greedy):
    shape = spec(continuous=0, branches=(5,)) if name == "dqn" else spec()
    policy = stir(build(name, shape, hidden=(8,), greedy=greedy).policy, 0.1)
    seen, random = {"observation": np.ones((16, 3), np.float32)}, np.random.default_rng(0)
    state, best = np.zeros((16, policy.state_width), np.float32), policy.act(seen["observation"])
    for actor, is_random in (
        (policy.actor(random), True),
        (policy.test_actor(random), policy.is_stochastic),
    ):
        actions = actor(seen, None, state if state.size else None)[1].reshape(best.shape)
        assert np.allclose(actions, best, atol=1e-6) == (greedy or not is_random)


def test_popart_keeps_the_values_while_the_statistics_of_returns_change():
    ppo = build("ppo", spec(), popart=True, critic_lr=0.0, epochs=1, hidden=(4,))
    rollout = bandit_rollout(ppo.policy)
    rollout.rewards.mul_(10).add_(100)
    before = ppo.critic.values(rollout.inputs).clone()
    with ppo.critic.learning(rollout, 0, {}):
        pass
    assert ppo.critic.returns.mean > 90
    assert_close(ppo.critic.values(rollout.inputs), before, atol=1e-4, rtol=0)


def test_only_the_critic_learns_during_its_warmup():
    policies, critics = [], []

    class Watch(trainers.Callback):
        def on_update(self, run, _):
            [learner] = run.trainer.learners.values()
            policies.append(toys.vector(learner.policy))
            critics.append(toys.vector(learner.algorithm.critic.network))

    trainers.train(Echo(), critic_warmup=2, updates=3, rollout=4, callbacks=[Watch()], **QUICK)
    assert [policies[0].equal(each) for each in policies[1:]] == [True, False]
    assert not critics[0].equal(critics[1])
