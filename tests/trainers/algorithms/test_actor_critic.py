"""The update rule of each off-policy actor-critic, on networks with fixed outputs."""

import math

import numpy as np
import pytest
import torch

from envs import Sensor, Spec
from tests.trainers.toys import build, spec, stir, transitions, vector
from trainers.batches import Inputs

ONE = spec(3, 1)


def make(name, shape=ONE, **settings):
    """With no hidden layers, so that every network is a weight and a bias."""
    return build(name, shape, **{"hidden": (), **settings})


def set_layer(mlp, bias, slope=0):
    """`slope` is for the last input, which for a critic is the action."""
    last = mlp.layers[-1]
    last.weight.data.zero_()[:, -1] = slope
    last.bias.data[:] = torch.tensor(bias)


def td_target(algorithm, noise):
    """What the critics regress on, for a reward of 1 and a discount of 0.5."""
    for critic in algorithm.critics.heads:
        set_layer(critic, 0.0)
    batch = transitions([[0] * algorithm.policy.spec.action_width], rewards=[1.0], discounts=[0.5])
    return algorithm.critic_loss(batch, torch.tensor(noise))[1].item()


@pytest.mark.parametrize(("name", "online"), [("dpg", True), ("ddpg", False)])
def test_dpgs_targets_come_from_the_online_networks_and_ddpgs_lag(name, online):
    algorithm = make(name, lr=0.1)
    before = vector(algorithm.critics)
    algorithm.update(transitions([[0.5]], rewards=[1.0]), 0)
    tau = 1 if online else 0.005
    torch.testing.assert_close(
        vector(algorithm.critic_target.module), before.lerp(vector(algorithm.critics), tau)
    )
    assert (
        torch.equal(vector(algorithm.actor_target.module), vector(algorithm.policy.network))
        == online
    )


def test_a_deterministic_actor_follows_the_critics_gradient():
    algorithm = make("ddpg")
    set_layer(algorithm.policy.network.mlp, math.atanh(0.5))
    set_layer(algorithm.critics.heads[0], 0.0, slope=4)
    algorithm.actor_loss(transitions([[0]]), None)[0].backward()
    assert algorithm.policy.network.mlp.layers[0].bias.grad.item() == pytest.approx(-4 * 0.75)


@pytest.mark.parametrize(("noise", "action"), [(1.0, 0.2), (9.0, 0.5), (-9.0, -0.5)])
def test_td3_takes_the_smaller_twin_at_an_action_with_clipped_noise(noise, action):
    algorithm = make("td3")
    set_layer(algorithm.actor_target.module.mlp, 0.0)
    for critic, bias in zip(algorithm.critic_target.module.heads, (7.0, 3.0), strict=True):
        set_layer(critic, bias, slope=2)
    assert td_target(algorithm, [[noise]]) == pytest.approx(1 + 0.5 * (3 + 2 * action))


def test_td3s_actor_steps_on_every_second_update():
    algorithm, moved = make("td3"), []
    for _ in range(4):
        before = vector(algorithm.policy)
        algorithm.update(transitions([[0.5]], rewards=[1.0]), 0)
        moved.append(not torch.equal(before, vector(algorithm.policy)))
    assert moved == [False, True, False, True]


def test_the_multiplier_rises_while_cost_is_over_budget_and_is_never_negative():
    algorithm, multipliers = make("pd_ddpg", lr=0, cost_budget=2, multiplier_lr=0.1), []
    for cost in (5.0, 5.0, 0.0, -9.0):
        set_layer(algorithm.critics.heads[1], cost)
        multipliers.append(algorithm.update(transitions([[0]]), 0)["multiplier"].item())
    assert multipliers == pytest.approx([0.3, 0.6, 0.4, 0])


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_action_noise_has_its_std_and_its_correlation(correlation):
    policy = make("ddpg", action_noise=0.2, noise_correlation=correlation).policy
    policy.epsilon.zero_()
    actor, drawn = policy.actor(np.random.default_rng(0)), []
    exploration_state = np.zeros((4000, 1), "f")
    for _ in range(30):
        choices, actions = actor({"": np.zeros((4000, 3), "f")}, None, memory=exploration_state)
        exploration_state = choices[:, 1:]
        drawn.append(actions[:, 0])
    assert drawn[-1].std() == pytest.approx(0.2, rel=0.05)
    assert np.corrcoef(drawn[-2:])[0, 1] == pytest.approx(correlation, abs=0.05)


PEAK = 0.5 - 0.5 * math.log(math.tau)  # the log density at the mean, with a log std of -0.5


def test_sacs_target_is_the_smaller_twin_minus_the_temperature_times_log_prob():
    algorithm = make("sac", alpha=2)
    set_layer(algorithm.policy.network.mlp, 0.0)
    for critic, bias in zip(algorithm.critic_target.module.heads, (7.0, 3.0), strict=True):
        set_layer(critic, bias)
    assert td_target(algorithm, [[0.0]]) == pytest.approx(1 + 0.5 * (3 - 2 * PEAK))


def test_the_expectation_over_discrete_choices_is_exact_and_respects_masks():
    algorithm = make("sac", spec(3, 0, (3,)), alpha=1)
    set_layer(algorithm.policy.network.mlp, [0, math.log(3), 9])
    for critic in algorithm.critics.heads:
        set_layer(critic, [10.0, 4, 8, 99])
    inputs = Inputs(torch.zeros(1, 3))
    sample = algorithm.policy.sample(inputs, torch.tensor([[True, True, False]]), torch.zeros(1, 0))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert algorithm.soft_value(algorithm.critics, inputs, sample).item() == pytest.approx(
        17 + entropy
    )


@pytest.mark.parametrize(("target", "rises"), [(0.69, True), (-5, False)])
def test_the_temperature_moves_toward_the_target_entropy(target, rises):
    algorithm = make("sac", target_entropy=target)
    set_layer(algorithm.policy.network.mlp, [0.0, -1])
    alpha = algorithm.update(transitions(torch.zeros(256, 1)), 0)["alpha"].item()
    assert alpha == pytest.approx(0.02 * math.exp(0.001 if rises else -0.001), rel=1e-4)


def test_the_density_of_squashed_actions_integrates_to_one():
    policy, actions = make("sac").policy, torch.linspace(-1, 1, 20_001)[:, None]
    densities = policy.log_prob(torch.tensor([[0.7, 0.2]]), None, actions).exp()
    assert torch.trapezoid(densities, actions[:, 0]).item() == pytest.approx(1, abs=1e-3)


def test_sac_v_bootstraps_from_a_target_value_network():
    algorithm = make("sac_v")
    set_layer(algorithm.critic_target.module[1], 6.0)
    assert td_target(algorithm, [[0.0]]) == 4
    algorithm.update(transitions([[0]]), 0)
    online = algorithm.value[1].layers[0].bias.item()
    assert algorithm.critic_target.module[1].layers[0].bias.item() == pytest.approx(
        6 + 0.02 * (online - 6)
    )


def test_at_an_entropic_index_of_1_tac_is_sac_and_at_2_it_is_not():
    def learned(name, **settings):
        algorithm = make(name, spec(3, 1, (2,)), hidden=(4,), **settings)
        for _ in range(3):
            algorithm.update(transitions([[0.5, 1]] * 4, torch.eye(4, 3), discounts=[0.9] * 4), 0)
        return vector(algorithm.policy)

    assert torch.equal(learned("tac", entropic_index=1), learned("sac"))
    assert not torch.equal(learned("tac", entropic_index=2), learned("sac"))


@pytest.mark.parametrize(
    ("index", "bonus"), [(2, 1 - math.exp(PEAK) / 2), (1.001, math.log(2) - PEAK)]
)
def test_tacs_bonus_is_the_q_logarithm(index, bonus):
    algorithm = make("tac", spec(3, 1, (2,)), entropic_index=index)
    set_layer(algorithm.policy.network.mlp, 0.0)
    sample = algorithm.policy.sample(Inputs(torch.zeros(1, 3)), None, torch.zeros(1, 1))
    assert algorithm.entropy_bonus(sample).item() == pytest.approx(bonus, rel=2e-3)


@pytest.mark.parametrize(("mu", "ratio"), [(0.5, 1), (0.25, 2), (0.01, 3)])
def test_acs_gradient_scales_with_pi_over_mu(mu, ratio):
    algorithm = make("ac", spec(3, 0, (2,)), entropy=0)
    set_layer(algorithm.policy.network.mlp, 0.0)
    set_layer(algorithm.critics.heads[0], [0.0, 4, 0])  # so the first choice has an advantage of 2
    batch = transitions([[0]])._replace(extras={"log_prob": torch.tensor([[math.log(mu)]])})
    algorithm.actor_loss(batch, torch.zeros(1, 0))[0].backward()
    assert algorithm.policy.network.mlp.layers[0].bias.grad.tolist() == pytest.approx(
        [-ratio, ratio]
    )


def test_ac_stores_each_actions_behavior_log_probability():
    policy = make("ac", spec(3, 0, (2,))).policy
    set_layer(policy.network.mlp, [math.log(9), 0])
    policy.epsilon.fill_(0.5)
    choices, _ = policy.actor(np.random.default_rng(0))({"": np.zeros((50, 3), "f")}, None)
    assert np.exp(choices[:, 1]) == pytest.approx(np.where(choices[:, 0], 0.3, 0.7))


def test_curls_keys_get_no_gradient_and_follow_by_momentum():
    shape = Spec({"camera": Sensor((16, 16, 1), "uint8")}, (-1.0,), (1.0,))
    algorithm = make("curl", shape, key_tau=0.25)
    pictures = torch.randint(256, (4, 16, 16, 1), generator=algorithm.generator, dtype=torch.uint8)
    inputs = Inputs(torch.zeros(4, 0), (pictures,))
    batch = transitions(torch.zeros(4, 1))._replace(inputs=inputs, next_inputs=inputs)
    algorithm.contrastive_loss(batch._replace(extras={"keys": inputs})).backward()
    assert all(weight.grad is None for weight in algorithm.key_encoder.module.parameters())
    assert all(weight.grad.any() for weight in algorithm.policy.network.encoders.parameters())
    before = vector(stir(algorithm.key_encoder.module))
    algorithm.update(batch, 0)
    expected = before.lerp(vector(algorithm.critics.encoder), 0.25)
    torch.testing.assert_close(vector(algorithm.key_encoder.module), expected)
