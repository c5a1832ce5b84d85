"""The algorithms with centralized critics."""

import dataclasses

import numpy as np
import onnxruntime
import pytest
import torch

import trainers
from tests.trainers import toys
from tests.trainers.algorithms.test_replay_learning import learn
from tests.trainers.crews import Pair, Sacrifice, report
from tests.trainers.networks.test_recurrent import Recall
from tests.trainers.toys import spec, stir, transitions, vector
from trainers import algorithms
from trainers.algorithms.ma_ddpg.buffer import Teammates
from trainers.algorithms.poca.buffer import GroupRolloutBuffer
from trainers.batches import Inputs
from trainers.config.merge import Layer, merge
from trainers.export.unity_model import to_onnx
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

CENTRALIZED = ["ma_dpg", "ma_ddpg", "ma_td3"]


def two_behaviors(name, **settings):
    """The first has the second for a teammate."""
    kind, shapes = algorithms.find(name), [spec(3, 2), spec(2, 1, (3,))]
    settings = kind.Settings(hidden=(16,), **settings)
    team = [kind(shape, settings, torch.Generator().manual_seed(0), shapes) for shape in shapes]
    team[0].join(dict(enumerate(team)))
    return team


def with_teammates(*actions, present=True):
    """Inputs of one row, with a teammate for each action."""
    seen, mask = torch.ones(1, len(actions), 2), torch.full((1, len(actions)), present)
    teammates = Teammates(Inputs(seen), None, torch.tensor([actions]), mask)
    return Inputs(torch.ones(1, 3), teammates=(None, teammates))


@pytest.mark.parametrize("name", CENTRALIZED)
def test_the_critic_responds_to_a_teammates_action_and_the_actor_does_not(name):
    own, _ = two_behaviors(name)
    stir(own.policy)
    action, a, b, c = own.policy.stored_action(torch.zeros(1, 2)), [0.5, 0], [-0.5, 0], [0.5, 2]

    def value(*actions, **more):
        return own.critics(with_teammates(*actions, **more), action)[0].item()

    assert len({value(a), value(b), value(c), value(a, a)}) == 4
    assert value(a, c) == pytest.approx(value(c, a))
    assert value(a, present=False) == value(c, present=False)
    assert own.policy.network(with_teammates(a)).equal(own.policy.network(Inputs(torch.ones(1, 3))))


def team_batch():
    inputs = with_teammates([0.5, 0])
    return transitions([[0, 0]], discounts=[1.0])._replace(inputs=inputs, next_inputs=inputs)


@pytest.mark.parametrize("name", CENTRALIZED)
def test_a_teammates_next_action_is_its_target_actors(name, monkeypatch):
    own, other = two_behaviors(name, **({"target_noise": 1e6} if name == "ma_td3" else {}))
    last = other.actor_target.module.mlp.layers[-1]
    last.weight.data.zero_()
    last.bias.data[:] = torch.tensor([np.arctanh(0.25), 0, 9, 1])
    served = []
    monkeypatch.setattr(own.critic_optimizer, "step", lambda args, _: served.append(args[0]))
    own.update(team_batch(), 0)
    value, choice = served[0].next_inputs.teammates[1].actions.ravel().tolist()
    assert (abs(value - 0.25), choice) == pytest.approx(
        (0.5 if name == "ma_td3" else 0, 1), abs=1e-6
    )
    assert served[0].inputs.teammates[1].actions.ravel().tolist() == [0.5, 0]


@pytest.mark.parametrize(("name", "lags"), [("ma_dpg", False), ("ma_ddpg", True)])
def test_only_ma_dpg_has_no_target_networks(name, lags):
    own, _ = two_behaviors(name)
    own.update(team_batch(), 0)
    assert vector(own.critic_target.module).equal(vector(own.critics)) != lags
    assert vector(own.actor_target.module).equal(vector(own.policy.network)) != lags


def test_ma_td3_takes_the_smaller_twin_and_delays_its_actor():
    own, _ = two_behaviors("ma_td3")
    for critics, values in ((own.critics, (0, 0)), (own.critic_target.module, (5, 2))):
        for critic, value in zip(critics.heads, values, strict=True):
            critic.layers[-1].weight.data.zero_()
            critic.layers[-1].bias.data.fill_(value)
    before = vector(own.policy)
    assert own.update(team_batch(), 0)["error"].item() == 2
    assert vector(own.policy).equal(before)
    own.update(team_batch(), 0)
    assert not vector(own.policy).equal(before)


@pytest.mark.parametrize("name", CENTRALIZED)
def test_two_behaviors_learn_together_and_each_exports_alone(name):
    settings = {"hidden": [32], "lr": 3e-3, "batch_size": 64, "updates": 600}
    settings["updates"] *= 2 if name == "ma_td3" else 1  # whose actor steps half as often
    settings |= {"updates_per_frame": 0.1, "prefill_steps": 300, "rollout": 4, "epsilon": 0.3}
    policies = trainers.train(Pair(), name, progress=False, **settings).policies
    assert trainers.evaluate(policies, Pair(), episodes=64).return_mean > 0.88
    seen = np.array([[-0.7], [0.7]], "f")
    session = onnxruntime.InferenceSession(to_onnx(policies["echo"]))
    [actions] = session.run(["continuous_actions"], {"obs_0": seen})
    np.testing.assert_allclose(actions, seen, atol=0.3)


def value_and_baseline(seen, actions, present=(True,) * 3):
    """The value and the baseline of a group of three."""
    network = stir(toys.build("poca", spec(1, 1), hidden=(8,)).critic.network, 0.2)
    seen, actions = (torch.tensor(values).float()[:, None] for values in (seen, actions))
    return network(Inputs(seen), actions, torch.tensor([present]))[0].tolist()


def test_pocas_critic_is_unchanged_by_the_members_order_and_by_padding():
    value, baseline = value_and_baseline([1, 2, 3], [0, 1, -1])
    assert value_and_baseline([1, 3, 2], [0, -1, 1]) == pytest.approx([value, baseline], abs=1e-5)
    assert value_and_baseline([3, 1, 2], [0, 0, 0])[0] == pytest.approx(value, abs=1e-5)
    assert value_and_baseline([1, 2, -3], [0, 1, -1])[0] != pytest.approx(value, abs=1e-3)
    two = value_and_baseline([1, 2], [0, 1], (True, True))
    assert value_and_baseline([1, 2, 9], [0, 1, 1], (True, True, False)) == pytest.approx(
        two, abs=1e-5
    )


def test_pocas_baseline_ignores_the_agents_own_action_and_depends_on_the_others():
    _, baseline = value_and_baseline([1, 2, 3], [0, 1, -1])
    assert value_and_baseline([1, 2, 3], [1, 1, -1])[1] == baseline
    assert value_and_baseline([1, 2, 3], [0, -1, -1])[1] != pytest.approx(baseline, abs=1e-3)


def test_a_terminated_member_bootstraps_from_the_rest_of_its_group():
    poca = toys.build("poca", spec(1, 1), gamma=0.5, gae_lambda=0)
    last = poca.critic.network.output_layers.layers[-1]
    last.weight.data.zero_()
    last.bias.data[:] = torch.tensor([10, 3])  # every value, and every baseline
    poca.critic.returns.variance.fill_(1)
    buffer = GroupRolloutBuffer(poca.policy.buffer_spec(), poca.policy, poca.settings)
    buffer.add(report([(0, 1, 0, 0), (1, 1, 0, 0)]))
    buffer.add(report([(1, 1, 0, 0)], ended=[(0, 1, 0, 1)]))
    buffer.add(report(ended=[(1, 1, 0, 2)]))
    with buffer.rollout() as rollout:
        returns, advantages = poca.critic.returns_and_advantages(rollout)
    assert returns[:, 0].tolist() == pytest.approx([1 + 5, 1 + 5, 2])
    assert advantages[:, 0].tolist() == pytest.approx([3, 3, -1])


@pytest.mark.parametrize(("name", "leaves"), [("poca", 1), ("ppo", 0)])
def test_poca_learns_a_sacrifice_that_pays_only_afterwards_and_ppo_does_not(name, leaves):
    settings = {"hidden": [16], "lr": 1e-2, "rollout": 8, "epochs": 3, "updates": 15}
    policy = trainers.train(Sacrifice(), name, progress=False, **settings).policy
    assert policy.act([0]) == leaves


def test_poca_learns_from_agents_with_no_group_on_different_ticks():
    settings = {"hidden": [16], "lr": 1e-2, "rollout": 32, "epochs": 4, "gamma": 0.5, "updates": 25}
    env = toys.Echo(1, (2,), paces=(1, 1, 2, 2, 3, 3, 5, 7))
    policy = trainers.train(env, "poca", progress=False, **settings).policy
    assert trainers.evaluate(policy, env, episodes=40).return_mean > 4


def test_pocas_critic_learns_the_same_from_a_minibatch_in_parts(monkeypatch):
    def weight_change(max_floats):
        monkeypatch.setattr("trainers.algorithms.poca.critic._MAX_FLOATS", max_floats)
        settings = {"algorithm": "poca", "updates": 2, "rollout": 8, "epochs": 2, "hidden": [4]}
        trainer = Trainer(LocalCollector(Sacrifice()), merge("toy", "gymnasium", [Layer(settings)]))
        [learner] = trainer.learners.values()
        before = vector(learner.algorithm.critic.network)
        list(trainer.ticks())
        return vector(learner.algorithm.critic.network) - before

    whole, in_parts = weight_change(10**9), weight_change(500)
    assert 0 < (in_parts - whole).norm() < 1e-3 * whole.norm()


class TeamRecall(Recall):
    """Agents are in pairs."""

    def report(self, due):
        step = super().report(due)["agent"]
        return {"agent": dataclasses.replace(step, groups=step.slots // 2 + 1)}


@pytest.mark.parametrize(
    "name", ["ma_ddpg", *(pytest.param(x, marks=pytest.mark.slow) for x in ("ma_dpg", "ma_td3"))]
)
def test_recurrent_teammates_recall_their_cues(name):
    memory = {"rnn": True, "memory_size": 8, "sequence_length": 6, "burn_in": 2, "n_step": 2}
    assert learn(TeamRecall(), name, updates=1200 if name == "ma_td3" else 600, **memory)[1] > 0.9


def test_a_recurrent_teammates_target_action_depends_on_its_stored_state():
    own, other = two_behaviors("ma_ddpg", rnn=True, memory_size=2)
    stir(other.actor_target.module)
    _, group = with_teammates([0.5, 0], [0.5, 0]).teammates
    group = group._replace(inputs=group.inputs._replace(memory=torch.eye(2)[None]))
    [(first, second)] = own.with_target_actions(group, other).actions[:, :, 0]
    assert abs(first - second) > 0.01
