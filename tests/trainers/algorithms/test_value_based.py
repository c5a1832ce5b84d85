"""What tells each from its neighbours, on networks that give fixed numbers."""

import math

import gymnasium
import numpy as np
import pytest
import torch

import envs
import trainers
from tests.trainers.toys import build, spec, stir, transitions
from trainers.algorithms.c51 import projected
from trainers.policies.q_policy import NO_NOISE

THREE = spec(3, 0, (3,))
STATE = (torch.zeros(1, 3),)


def make(name, shape=THREE, **settings):
    return build(name, shape, **{"hidden": (8, 8), **settings})


def gives(policy, outputs):
    last = policy.output_layers.means[-1]
    last.weight.data.zero_()
    last.bias.data.copy_(torch.tensor(outputs).flatten())


def future(brain, masks=None):
    batch = transitions([[0]], **({"next_masks": [masks]} if masks else {}))
    return brain.future(batch, NO_NOISE).flatten().tolist()


@pytest.mark.parametrize(
    ("name", "masks", "value"),
    [
        ("dqn", None, 9),
        ("ddqn", None, 4),
        ("dqn", [True, True, False], 5),
        ("ddqn", [False, True, True], 5),
    ],
)
def test_with_double_the_online_network_chooses_and_the_target_values(name, masks, value):
    brain = make(name)
    gives(brain.policy, [3, 2, 1])
    gives(brain.target.module, [4, 5, 9])
    assert future(brain, masks) == [value]


def test_the_error_is_from_the_reward_and_the_discounted_future():
    brain = make("dqn", target_period=2)
    gives(brain.policy, [3, 2, 1])
    gives(brain.target.module, [4, 5, 9])
    batch = transitions([[0], [1]], rewards=[1.0, 2.5], discounts=[0.5, 0], weights=[1, 0.5])
    loss, errors = brain.loss(batch, NO_NOISE, NO_NOISE)
    assert (errors.tolist(), loss.item()) == ([2.5, 0.5], (2 + 0.5 * 0.125) / 2)
    brain.update(batch, 0)
    assert future(brain) == [9]
    brain.update(batch, 0)
    assert torch.equal(brain.target.module.returns(STATE), brain.policy.returns(STATE))


def test_a_short_branchs_padding_is_never_chosen_or_backed_up():
    brain = make("dqn", spec(3, 0, (2, 3)))
    for policy in (brain.policy, brain.target.module):
        gives(policy, [[1, 2, 99], [5, 3, 4]])
    assert (future(brain), brain.policy.act([0, 0, 0]).tolist()) == ([2, 5], [1, 0])
    assert future(brain, [True, False, False, True, True]) == [1, 4]


@pytest.mark.parametrize("shift", [0, 7])
def test_shifting_every_advantage_leaves_a_dueling_q_unchanged(shift):
    brain = make("dddqn")
    gives(brain.policy, [1 + shift, 2 + shift, 6 + shift, 10])
    assert brain.policy.returns(STATE).flatten().tolist() == pytest.approx([8, 9, 13])
    assert brain.settings.double


@pytest.mark.parametrize("name", ["dqn", "dddqn"])
@pytest.mark.parametrize("hidden", [(8,), (8, 8, 8)])
def test_acting_in_numpy_chooses_as_the_network_does(name, hidden):
    policy, random = (
        make(name, spec(3, 0, (2, 4, 3)), hidden=hidden).policy,
        np.random.default_rng(0),
    )
    actor, seen = policy.actor(), random.normal(2, 3, (200, 3)).astype("f")
    masks = (random.random((200, 9)) < 0.7) | np.isin(np.arange(9), [1, 5, 6])
    stir(policy).observe({"observation": torch.tensor(seen)})
    actor.refresh()
    returns = policy.returns(policy.inputs({"observation": torch.tensor(seen)}))
    best = policy.best(returns, torch.tensor(masks)).numpy()
    assert actor._in_numpy and len(np.unique(best, axis=0)) > 5
    np.testing.assert_array_equal(actor({"observation": seen}, masks)[1], best)


def test_an_agent_follows_one_head_for_an_episode():
    policy = make("bootstrappeddqn", atoms=3).policy
    gives(policy, np.eye(3))  # head k likes action k
    policy.epsilon.zero_()
    actor, seen = policy.actor(np.random.default_rng(0)), {"": np.zeros((300, 3), "f")}
    choices, first = actor(seen, None, memory=np.zeros((300, 1), "f"))
    assert np.bincount(first[:, 0].astype(int)).min() > 70
    assert choices[:, 1:4].mean() == pytest.approx(0.5, abs=0.06)
    assert (actor(seen, None, memory=choices[:, -1:])[1] == first).all()


def test_each_head_backs_up_its_own_best_and_learns_only_from_its_own_rows():
    brain = make("bootstrappeddqn", atoms=2, double=False)
    gives(brain.target.module, [[1, 8], [5, 2], [3, 4]])
    assert (future(brain), future(brain, [False, True, True])) == ([5, 8], [5, 4])
    brain.loss(transitions([[0, 0, 1]], rewards=[9.0]), NO_NOISE, NO_NOISE)[0].backward()
    moved = brain.policy.output_layers.means[-1].bias.grad.view(3, 2) != 0
    assert moved.tolist() == [[False, True], [False, False], [False, False]]


def test_a_soft_value_is_alpha_logsumexp():
    brain = make("sql", alpha=2)
    gives(brain.target.module, [2 * math.log(it) for it in (1, 3, 4)])
    assert future(brain) == pytest.approx([2 * math.log(8)])
    assert future(brain, [True, True, False]) == pytest.approx([2 * math.log(4)])


def test_maxsqn_backs_up_the_smaller_maximum_plus_alpha_times_entropy():
    brain = make("maxsqn", alpha=0.5)
    gives(brain.target.module, [4, 4, 4])
    gives(brain.twin_target.module, [3, 0, 9])
    assert future(brain) == pytest.approx([4 + 0.5 * math.log(3)])
    assert future(brain, [True, True, False]) == pytest.approx([3 + 0.5 * math.log(2)])


@pytest.mark.parametrize(
    ("places", "masses"),
    [
        ([0, 1, 2], [0.5, 0.3, 0.2]),  # on the atoms
        ([0.5, 1, 1.75], [0.25, 0.6, 0.15]),
        ([-5, -5, 7], [0.8, 0, 0.2]),
    ],
)
def test_the_projection_keeps_its_mass(places, masses):
    given = torch.tensor(places).float(), torch.tensor([0.5, 0.3, 0.2]), torch.arange(3.0)
    assert projected(*given).tolist() == pytest.approx(masses)


@pytest.mark.parametrize("name", ["qrdqn", "iqn"])
def test_it_recovers_the_quantiles_of_a_uniform_reward(name):
    brain = make(name, atoms=4, huber=0.01, lr=0.01, hidden=(32,))
    batch = transitions(torch.zeros(64, 1), torch.ones(64, 3), rewards=torch.linspace(0, 8, 64))
    for step in range(400):
        brain.update(batch, step / 400)
    quantiles = brain.policy.returns((torch.ones(1, 3),))[0, 0, 0].tolist()
    assert quantiles == pytest.approx([1, 3, 5, 7], abs=0.4)


def test_rainbow_has_all_six_parts():
    brain = make("rainbow")
    settings = brain.settings
    assert settings.double and settings.dueling and settings.prioritized and settings.noisy
    assert (settings.n_step, brain.policy.returns(STATE).shape[3]) == (3, 51)


def test_noisy_layers_are_plain_ones_with_factorized_noise_in_their_weights():
    top = stir(make("dqn", noisy=True, hidden=(2,)).policy.output_layers)
    x, noise = torch.tensor([[1.0, -2]]), torch.tensor([[4.0, -9, 1, -1, 16]])
    inputs, outputs = torch.tensor([2.0, -3]), torch.tensor([1.0, -1, 4])
    [mean], [spread] = top.means, top.stds
    weight = mean.weight + spread.weight * torch.outer(outputs, inputs)
    torch.testing.assert_close(top(x, noise), x @ weight.T + mean.bias + spread.bias * outputs)
    torch.testing.assert_close(top(x), mean(x))


@pytest.mark.parametrize(
    ("rule", "value"), [("q_learning", 4), ("expected_sarsa", 3.5), ("sarsa", 3.5)]
)
def test_a_tables_rules_back_up_the_best_or_the_explored_value(rule, value):
    brain = build("qs", THREE, rule=rule)
    brain.policy.network.entries.data[:] = torch.tensor([2.0, 4, 99])
    brain.policy.epsilon.fill_(0.5)
    masks = torch.tensor([[True, True, False]] * 4000)
    values = brain.future(transitions(torch.zeros(4000, 1), next_masks=masks))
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


def test_epsilon_is_one_in_the_prefill_and_then_falls_in_a_line():
    schedule = {"prefill_steps": 10, "epsilon": 0.2, "epsilon_frames": 20}
    at_random, choosing = (make("dqn", prefill_choose=it, **schedule).settings for it in (0, 1))
    assert [at_random.epsilon_after(it) for it in (5, 10, 99)] == pytest.approx([1, 0.6, 0.2])
    assert choosing.epsilon_after(5) == pytest.approx(0.8)


def test_so_many_actions_are_random_and_all_are_legal():
    policy, rows = make("dqn").policy, 8000
    gives(policy, [1, 2, 3])
    policy.epsilon.fill_(0.5)
    masks = np.tile([True, True, False], (rows, 1))
    _, actions = policy.actor(np.random.default_rng(0))({"": np.zeros((rows, 3), "f")}, masks)
    assert np.bincount(actions[:, 0].astype(int)) / rows == pytest.approx([0.25, 0.75], abs=0.02)
