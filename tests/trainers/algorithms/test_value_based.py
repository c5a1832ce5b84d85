"""The update rule of each value-based algorithm, on networks with fixed outputs."""

import math

import gymnasium
import numpy as np
import pytest
import torch

import envs
import trainers
from tests.trainers.toys import build, spec, stir, transitions
from trainers.algorithms.c51 import project
from trainers.batches import Inputs
from trainers.policies.actor import EpsilonGreedyActor
from trainers.policies.q_policy import NO_NOISE

THREE = spec(3, 0, (3,))
STATE = Inputs(torch.zeros(1, 3))


def make(name, shape=THREE, **settings):
    return build(name, shape, **{"hidden": (8, 8), **settings})


def set_outputs(policy, outputs):
    last = policy.output_layers.means[-1]
    last.weight.data.zero_()
    last.bias.data.copy_(torch.tensor(outputs).flatten())


def next_values(algorithm, masks=None):
    batch = transitions([[0]], **({"next_masks": [masks]} if masks else {}))
    return algorithm.next_values(batch, NO_NOISE).flatten().tolist()


@pytest.mark.parametrize(
    ("name", "masks", "value"),
    [
        ("dqn", None, 9),
        ("ddqn", None, 4),
        ("dqn", [True, True, False], 5),
        ("ddqn", [False, True, True], 5),
    ],
)
def test_double_dqn_selects_with_the_online_network_and_evaluates_with_the_target(
    name, masks, value
):
    algorithm = make(name)
    set_outputs(algorithm.policy, [3, 2, 1])
    set_outputs(algorithm.target.module, [4, 5, 9])
    assert next_values(algorithm, masks) == [value]


def test_the_td_target_is_the_reward_plus_the_discounted_next_value():
    algorithm = make("dqn", target_period=2, huber=1)
    set_outputs(algorithm.policy, [3, 2, 1])
    set_outputs(algorithm.target.module, [4, 5, 9])
    batch = transitions([[0], [1]], rewards=[1.0, 2.5], discounts=[0.5, 0], weights=[1, 0.5])
    loss, errors = algorithm.loss(batch, NO_NOISE, NO_NOISE)
    assert (errors.tolist(), loss.item()) == ([2.5, 0.5], (2 + 0.5 * 0.125) / 2)
    algorithm.update(batch, 0)
    assert next_values(algorithm) == [9]
    algorithm.update(batch, 0)
    assert torch.equal(algorithm.target.module.returns(STATE), algorithm.policy.returns(STATE))


def test_a_short_branchs_padding_is_never_chosen_or_bootstrapped_from():
    algorithm = make("dqn", spec(3, 0, (2, 3)))
    for policy in (algorithm.policy, algorithm.target.module):
        set_outputs(policy, [[1, 2, 99], [5, 3, 4]])
    assert (next_values(algorithm), algorithm.policy.act([0, 0, 0]).tolist()) == ([2, 5], [1, 0])
    assert next_values(algorithm, [True, False, False, True, True]) == [1, 4]


@pytest.mark.parametrize("shift", [0, 7])
def test_shifting_every_advantage_leaves_a_dueling_q_unchanged(shift):
    algorithm = make("dddqn")
    set_outputs(algorithm.policy, [1 + shift, 2 + shift, 6 + shift, 10])
    assert algorithm.policy.returns(STATE).flatten().tolist() == pytest.approx([8, 9, 13])
    assert algorithm.settings.double


@pytest.mark.parametrize("name", ["dqn", "dddqn"])
@pytest.mark.parametrize("hidden", [(8,), (8, 8, 8)])
def test_acting_in_numpy_chooses_as_the_network_does(name, hidden):
    policy = make(name, spec(3, 0, (2, 4, 3)), hidden=hidden).policy
    random = np.random.default_rng(0)
    actor, seen = policy.actor(), random.normal(2, 3, (200, 3)).astype("f")
    masks = (random.random((200, 9)) < 0.7) | np.isin(np.arange(9), [1, 5, 6])
    stir(policy).update_normalizer({"observation": torch.tensor(seen)})
    actor.refresh()
    returns = policy.returns(policy.inputs({"observation": torch.tensor(seen)}))
    best = policy.greedy(returns, torch.tensor(masks)).numpy()
    assert isinstance(actor, EpsilonGreedyActor) and len(np.unique(best, axis=0)) > 5
    np.testing.assert_array_equal(actor({"observation": seen}, masks)[1], best)


def test_an_agent_follows_one_head_for_an_episode():
    policy = make("bootstrappeddqn", atoms=3).policy
    set_outputs(policy, np.eye(3))  # head k prefers action k
    policy.epsilon.zero_()
    actor, seen = policy.actor(np.random.default_rng(0)), {"": np.zeros((300, 3), "f")}
    choices, first = actor(seen, None, memory=np.zeros((300, 1), "f"))
    assert np.bincount(first[:, 0].astype(int)).min() > 70
    assert choices[:, 1:4].mean() == pytest.approx(0.5, abs=0.06)
    assert (actor(seen, None, memory=choices[:, -1:])[1] == first).all()


def test_each_head_has_its_own_target_and_learns_only_where_its_mask_is_set():
    algorithm = make("bootstrappeddqn", atoms=2, double=False)
    set_outputs(algorithm.target.module, [[1, 8], [5, 2], [3, 4]])
    assert (next_values(algorithm), next_values(algorithm, [False, True, True])) == ([5, 8], [5, 4])
    batch = transitions([[0]], rewards=[9.0])._replace(extras={"head_mask": torch.tensor([[0, 1]])})
    algorithm.loss(batch, NO_NOISE, NO_NOISE)[0].backward()
    moved = algorithm.policy.output_layers.means[-1].bias.grad.view(3, 2) != 0
    assert moved.tolist() == [[False, True], [False, False], [False, False]]


def test_a_soft_value_is_alpha_logsumexp():
    algorithm = make("sql", alpha=2)
    set_outputs(algorithm.target.module, [2 * math.log(weight) for weight in (1, 3, 4)])
    assert next_values(algorithm) == pytest.approx([2 * math.log(8)])
    assert next_values(algorithm, [True, True, False]) == pytest.approx([2 * math.log(4)])


def test_maxsqns_next_value_is_the_smaller_maximum_plus_alpha_times_entropy():
    algorithm = make("maxsqn", alpha=0.5)
    set_outputs(algorithm.target.module, [4, 4, 4])
    set_outputs(algorithm.twin_target.module, [3, 0, 9])
    assert next_values(algorithm) == pytest.approx([4 + 0.5 * math.log(3)] * 2)  # for both twins
    assert next_values(algorithm, [True, True, False]) == pytest.approx([3 + 0.5 * math.log(2)] * 2)


@pytest.mark.parametrize(
    ("values", "masses"),
    [
        ([0, 1, 2], [0.5, 0.3, 0.2]),  # on the atoms
        ([0.5, 1, 1.75], [0.25, 0.6, 0.15]),
        ([-5, -5, 7], [0.8, 0, 0.2]),
    ],
)
def test_the_projection_keeps_its_mass(values, masses):
    given = torch.tensor(values).float(), torch.tensor([0.5, 0.3, 0.2]), torch.arange(3.0)
    assert project(*given).tolist() == pytest.approx(masses)


@pytest.mark.parametrize("name", ["qrdqn", "iqn"])
def test_it_recovers_the_quantiles_of_a_uniform_reward(name):
    algorithm = make(name, atoms=4, huber=0.01, lr=0.01, hidden=(32,))
    batch = transitions(torch.zeros(64, 1), torch.ones(64, 3), rewards=torch.linspace(0, 8, 64))
    for step in range(400):
        algorithm.update(batch, step / 400)
    quantiles = algorithm.policy.returns(Inputs(torch.ones(1, 3)))[0, 0, 0].tolist()
    assert quantiles == pytest.approx([1, 3, 5, 7], abs=0.4)


def test_rainbow_has_all_six_parts():
    algorithm = make("rainbow")
    settings = algorithm.settings
    assert settings.double and settings.dueling and settings.prioritized and settings.noisy
    assert (settings.n_step, algorithm.policy.returns(STATE).shape[3]) == (3, 51)


def test_noisy_layers_are_plain_ones_with_factorized_noise_in_their_weights():
    layers = stir(make("dqn", noisy=True, hidden=(2,)).policy.output_layers)
    x, noise = torch.tensor([[1.0, -2]]), torch.tensor([[4.0, -9, 1, -1, 16]])
    inputs, outputs = torch.tensor([2.0, -3]), torch.tensor([1.0, -1, 4])
    [mean], [std] = layers.means, layers.stds
    weight = mean.weight + std.weight * torch.outer(outputs, inputs)
    torch.testing.assert_close(layers(x, noise), x @ weight.T + mean.bias + std.bias * outputs)
    torch.testing.assert_close(layers(x), mean(x))


@pytest.mark.parametrize(
    ("rule", "value"), [("q_learning", 4), ("expected_sarsa", 3.5), ("sarsa", 3.5)]
)
def test_tabular_rules_bootstrap_from_the_greedy_or_the_epsilon_greedy_value(rule, value):
    algorithm = build("qs", THREE, rule=rule)
    algorithm.policy.network.entries.data[:] = torch.tensor([2.0, 4, 99])
    algorithm.policy.epsilon.fill_(0.5)
    masks = torch.tensor([[True, True, False]] * 4000)
    values = algorithm.next_values(transitions(torch.zeros(4000, 1), next_masks=masks))
    assert values.mean() == pytest.approx(value, abs=0.05)
    assert (len(values.unique()) == 2) == (rule == "sarsa")


@pytest.mark.parametrize(("rule", "on_the_edge"), [("q_learning", True), ("sarsa", False)])
def test_on_the_cliff_q_learning_walks_the_edge_and_sarsa_takes_the_detour(rule, on_the_edge):
    settings = {"rule": rule, "epsilon": 0.2, "epsilon_frames": 4000, "frames": 8000, "lr": 0.5}
    with envs.make("CliffWalking-v1", max_steps=200) as env:
        policy = trainers.train(env, "qs", progress=False, **settings).policy
    cliff, ended, steps = gymnasium.make("CliffWalking-v1"), False, 0
    seen, _ = cliff.reset(seed=0)
    while not ended and steps < 50:
        (seen, _, ended, *_), steps = cliff.step(policy.act(seen)), steps + 1
    assert (ended, steps == 13) == (True, on_the_edge)


def test_epsilon_is_one_in_the_prefill_and_then_decays_linearly():
    schedule = {"prefill_steps": 10, "epsilon": 0.2, "epsilon_frames": 20}
    at_random, choosing = (
        make("dqn", prefill_choose=choose, **schedule).settings for choose in (0, 1)
    )
    assert [at_random.epsilon_after(frames) for frames in (5, 10, 99)] == pytest.approx(
        [1, 0.6, 0.2]
    )
    assert choosing.epsilon_after(5) == pytest.approx(0.8)


def test_a_fraction_epsilon_of_actions_is_random_and_none_is_masked():
    policy, rows = make("dqn").policy, 8000
    set_outputs(policy, [1, 2, 3])
    policy.epsilon.fill_(0.5)
    masks = np.tile([True, True, False], (rows, 1))
    _, actions = policy.actor(np.random.default_rng(0))({"": np.zeros((rows, 3), "f")}, masks)
    assert np.bincount(actions[:, 0].astype(int)) / rows == pytest.approx([0.25, 0.75], abs=0.02)
