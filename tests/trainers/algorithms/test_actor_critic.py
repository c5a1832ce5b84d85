"""What tells each from its neighbours, on networks that give fixed numbers."""

import math

import numpy as np
import pytest
import torch

from envs import Sensor, Spec
from tests.trainers.toys import build, spec, stir, transitions, vector

ONE = spec(3, 1)


def make(name, shape=ONE, **settings):
    """With no hidden layers, so that every network is a weight and a bias."""
    return build(name, shape, **{"hidden": (), **settings})


def gives(mlp, bias, slope=0):
    """`slope` is for the last input, which for a critic is the action."""
    last = mlp.layers[-1]
    last.weight.data.zero_()[:, -1] = slope
    last.bias.data[:] = torch.tensor(bias)


def targets(brain, *noise):
    """What the critics step toward, from a reward of 1 and a discount of a half."""
    for critic in brain.critics.each:
        gives(critic, 0.0)
    batch = transitions([[0] * brain.policy.stored], rewards=[1.0], discounts=[0.5])
    return brain.critic_loss(batch, *map(torch.tensor, noise))[1].item()


@pytest.mark.parametrize(("name", "online"), [("dpg", True), ("ddpg", False)])
def test_dpgs_targets_come_from_the_online_networks_and_ddpgs_lag(name, online):
    brain = make(name, lr=0.1)
    before = vector(brain.critics)
    brain.update(transitions([[0.5]], rewards=[1.0]), 0)
    share = 1 if online else 0.005
    torch.testing.assert_close(
        vector(brain.critic_target.module), before.lerp(vector(brain.critics), share)
    )
    assert torch.equal(vector(brain.target.module), vector(brain.policy.network)) == online


def test_a_deterministic_actor_climbs_the_critics_slope():
    brain = make("ddpg")
    gives(brain.policy.network.mlp, math.atanh(0.5))
    gives(brain.critics.each[0], 0.0, slope=4)
    brain.loss(transitions([[0]]))[0].backward()
    assert brain.policy.network.mlp.layers[0].bias.grad.item() == pytest.approx(-4 * 0.75)


@pytest.mark.parametrize(("noise", "action"), [(1.0, 0.2), (9.0, 0.5), (-9.0, -0.5)])
def test_td3_takes_the_smaller_twin_at_an_action_with_clipped_noise(noise, action):
    brain = make("td3")
    gives(brain.target.module.mlp, 0.0)
    for critic, bias in zip(brain.critic_target.module.each, (7.0, 3.0), strict=True):
        gives(critic, bias, slope=2)
    assert targets(brain, [[noise]]) == pytest.approx(1 + 0.5 * (3 + 2 * action))


def test_td3s_actor_steps_on_every_second_update():
    brain, moved = make("td3"), []
    for _ in range(4):
        before = vector(brain.policy)
        brain.update(transitions([[0.5]], rewards=[1.0]), 0)
        moved.append(not torch.equal(before, vector(brain.policy)))
    assert moved == [False, True, False, True]


def test_the_multiplier_rises_while_cost_is_over_budget_and_is_never_negative():
    brain, multipliers = make("pd_ddpg", lr=0, cost_budget=2, multiplier_lr=0.1), []
    for cost in (5.0, 5.0, 0.0, -9.0):
        gives(brain.critics.each[1], cost)
        multipliers.append(brain.update(transitions([[0]]), 0)["multiplier"].item())
    assert multipliers == pytest.approx([0.3, 0.6, 0.4, 0])


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_action_noise_has_its_spread_and_its_correlation(correlation):
    policy = make("ddpg", action_noise=0.2, noise_correlation=correlation).policy
    policy.epsilon.zero_()
    actor, exploration_state, drawn = (
        policy.actor(np.random.default_rng(0)),
        np.zeros((4000, 1), "f"),
        [],
    )
    for _ in range(30):
        choices, actions = actor({"": np.zeros((4000, 3), "f")}, None, memory=exploration_state)
        exploration_state = choices[:, 1:]
        drawn.append(actions[:, 0])
    assert drawn[-1].std() == pytest.approx(0.2, rel=0.05)
    assert np.corrcoef(drawn[-2:])[0, 1] == pytest.approx(correlation, abs=0.05)


PEAK = 0.5 - 0.5 * math.log(math.tau)  # the log density at the middle, with a log spread of -0.5


def test_sac_backs_up_the_smaller_twin_plus_the_temperature_times_surprise():
    brain = make("sac", alpha=2)
    gives(brain.policy.network.mlp, 0.0)
    for critic, bias in zip(brain.target.module.each, (7.0, 3.0), strict=True):
        gives(critic, bias)
    assert targets(brain, [[0.0]]) == pytest.approx(1 + 0.5 * (3 - 2 * PEAK))


def test_over_choices_the_expectation_is_exact_and_heeds_masks():
    brain = make("sac", spec(3, 0, (3,)), alpha=1)
    gives(brain.policy.network.mlp, [0, math.log(3), 9])
    for critic in brain.critics.each:
        gives(critic, [10.0, 4, 8, 99])
    inputs = (torch.zeros(1, 3),)
    draw = brain.policy.sample(inputs, torch.tensor([[True, True, False]]), torch.zeros(1, 0))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert brain.soft_value(brain.critics, inputs, draw).item() == pytest.approx(17 + entropy)


@pytest.mark.parametrize(("target", "rises"), [(0.69, True), (-5, False)])
def test_the_temperature_moves_toward_the_target_entropy(target, rises):
    brain = make("sac", target_entropy=target)
    gives(brain.policy.network.mlp, [0.0, -1])
    alpha = brain.update(transitions(torch.zeros(256, 1)), 0)["alpha"].item()
    assert alpha == pytest.approx(0.2 * math.exp(0.001 if rises else -0.001), rel=1e-4)


def test_the_density_of_squashed_actions_integrates_to_one():
    policy, actions = make("sac").policy, torch.linspace(-1, 1, 20_001)[:, None]
    densities = policy.log_prob(torch.tensor([[0.7, 0.2]]), None, actions).exp()
    assert torch.trapezoid(densities, actions[:, 0]).item() == pytest.approx(1, abs=1e-3)


def test_sac_v_backs_up_a_slow_copy_of_a_state_value():
    brain = make("sac_v")
    gives(brain.target.module[1], 6.0)
    assert targets(brain, [[0.0]]) == 4
    brain.update(transitions([[0]]), 0)
    own = brain.value[1].layers[0].bias.item()
    assert brain.target.module[1].layers[0].bias.item() == pytest.approx(6 + 0.005 * (own - 6))


def test_at_an_entropic_index_of_1_tac_is_sac_and_at_2_it_is_not():
    def learned(name, **settings):
        brain = make(name, spec(3, 1, (2,)), hidden=(4,), **settings)
        for _ in range(3):
            brain.update(transitions([[0.5, 1]] * 4, torch.eye(4, 3), discounts=[0.9] * 4), 0)
        return vector(brain.policy)

    assert torch.equal(learned("tac", entropic_index=1), learned("sac"))
    assert not torch.equal(learned("tac", entropic_index=2), learned("sac"))


@pytest.mark.parametrize(
    ("index", "bonus"), [(2, 1 - math.exp(PEAK) / 2), (1.001, math.log(2) - PEAK)]
)
def test_tacs_bonus_is_the_q_logarithm(index, bonus):
    brain = make("tac", spec(3, 1, (2,)), entropic_index=index)
    gives(brain.policy.network.mlp, 0.0)
    draw = brain.policy.sample((torch.zeros(1, 3),), None, torch.zeros(1, 1))
    assert brain.bonus(draw).item() == pytest.approx(bonus, rel=2e-3)


@pytest.mark.parametrize(("mu", "ratio"), [(0.5, 1), (0.25, 2), (0.01, 3)])
def test_acs_gradient_scales_with_pi_over_mu(mu, ratio):
    brain = make("ac", spec(3, 0, (2,)), entropy=0)
    gives(brain.policy.network.mlp, 0.0)
    gives(brain.critics.each[0], [0.0, 4, 0])  # so the first choice has an advantage of 2
    brain.loss(transitions([[0, math.log(mu)]]), torch.zeros(1, 0))[0].backward()
    assert brain.policy.network.mlp.layers[0].bias.grad.tolist() == pytest.approx([-ratio, ratio])


def test_ac_stores_how_likely_each_action_was():
    policy = make("ac", spec(3, 0, (2,))).policy
    gives(policy.network.mlp, [math.log(9), 0])
    policy.epsilon.fill_(0.5)
    choices, _ = policy.actor(np.random.default_rng(0))({"": np.zeros((50, 3), "f")}, None)
    assert np.exp(choices[:, 1]) == pytest.approx(np.where(choices[:, 0], 0.3, 0.7))


def test_curls_keys_get_no_gradient_and_follow_by_momentum():
    shape = Spec({"camera": Sensor((16, 16, 1), "uint8")}, (-1.0,), (1.0,))
    brain = make("curl", shape, key_tau=0.25)
    pictures = torch.randint(256, (4, 16, 16, 1), generator=brain.generator, dtype=torch.uint8)
    inputs = torch.zeros(4, 0), pictures
    batch = transitions(torch.zeros(4, 1))._replace(inputs=inputs, next_inputs=inputs)
    brain.contrastive_loss(batch, inputs).backward()
    assert all(it.grad is None for it in brain.keys.module.parameters())
    assert all(it.grad.any() for it in brain.policy.network.encoders.parameters())
    before = vector(stir(brain.keys.module))
    brain.update(batch, 0)
    wanted = before.lerp(vector(brain.critics.encoder), 0.25)
    torch.testing.assert_close(vector(brain.keys.module), wanted)
