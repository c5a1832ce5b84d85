"""Each optional setting of PPO, tested by its effect."""

import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Sensor, Spec
from tests.trainers.algorithms.test_on_policy import tiny
from tests.trainers.toys import Echo, Toy, bandit_rollout, build, spec, stir, vector
from trainers import UserError
from trainers.algorithms.ppo import PPO, clipped_surrogate
from trainers.batches import Inputs
from trainers.config.merge import Layer, merge
from trainers.experience.returns import generalized_advantages
from trainers.networks.augment import random_shift

CAMERA = Spec({"camera": Sensor((8, 8, 1), "uint8")}, branches=(3,))


def pictures(rows, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (rows, 8, 8, 1), generator=generator, dtype=torch.uint8)


def training_rollouts(monkeypatch, env, **settings):
    """The rollouts that PPO is given."""
    seen, update = [], PPO.update
    monkeypatch.setattr(PPO, "update", lambda *args: seen.append(args[1]) or update(*args))
    trainers.train(env, progress=False, **{"updates": 3, "rollout": 20, "epochs": 1, **settings})
    return seen


@pytest.mark.parametrize(
    ("clip", "old", "has_gradient"),
    [(None, -1, True), (0.2, -1, False), (0.2, -0.1, True), (0.2, 1, True)],
)
def test_value_clipping_stops_a_value_that_has_moved_far_toward_its_return(clip, old, has_gradient):
    # The critic's value here is 0.
    critic, inputs = build("ppo", spec(), value_clip=clip).critic, Inputs(torch.zeros(1, 3))
    critic.loss((inputs,), torch.full((1, 1), old * 1.0), torch.full((1, 1), 5.0)).backward()
    assert bool(critic.network.mlp.layers[-1].bias.grad) == has_gradient


def test_value_clipping_holds_the_critic_back_through_an_update():
    moves = []
    for clip in (None, 0.05):
        ppo, rollout, _ = tiny("ppo", value_clip=clip, lr=0.01, epochs=100)
        rollout = dataclasses.replace(rollout, rewards=rollout.inputs.vector[:, 0])
        ppo.critic.returns.update(rollout.rewards[:, None])  # or every value would start as 0
        before = ppo.critic.values(rollout.inputs)
        ppo.update(rollout, 0)
        moves.append((ppo.critic.values(rollout.inputs) - before).abs().mean())
    assert moves[1] < moves[0] / 2


@pytest.mark.parametrize(
    ("settings", "seen"),
    [
        ({}, 10),
        ({"observation_clip": 3}, 3),
        ({"observation_clip": None}, 49),
        ({"normalize": False}, 100),
    ],
)
def test_observations_are_standardized_and_clipped_alike_in_acting_and_learning(settings, seen):
    policy = stir(build("ppo", spec(1, 1), hidden=(), **settings).policy, 0.01)
    policy.update_normalizer({"": torch.tensor([[0.0], [4.0]])})
    inputs = policy.inputs({"": torch.tensor([[100.0]])})
    assert inputs.vector.item() == pytest.approx(seen)
    choices, _ = policy.actor()({"": np.float32([[100]])}, None)
    assert choices.item() == pytest.approx(policy.distribution(inputs, None).mean.item(), rel=1e-4)


@pytest.mark.parametrize(("where", "standard"), [("before", False), ("after", True)])
def test_standardizing_after_the_encoder_covers_its_features(where, standard):
    def features(clip):
        policy, seen = build("ppo", CAMERA, normalize_at=where, observation_clip=clip).policy, []
        policy.update_normalizer(observations := {"camera": pictures(500)})
        policy.network.mlp.register_forward_pre_hook(lambda _, given: seen.extend(given))
        policy.distribution(policy.inputs(observations), None)
        return seen[0]

    assert (features(None).mean(0).abs().max() < 1e-3) == standard
    assert (features(0.5).max() == 0.5) == standard


def test_standardizing_after_the_encoder_solves_a_badly_scaled_task():
    class BadlyScaled(Echo):
        def report(self, due):
            step = super().report(due)["agent"]
            scaled = 5000 + 99 * step.observations["observation"]
            return {"agent": dataclasses.replace(step, observations={"": scaled})}

    def score(**settings):
        settings |= {"rollout": 32, "epochs": 4, "hidden": [16], "lr": 1e-2, "gamma": 0.5}
        policy = trainers.train(BadlyScaled(), progress=False, updates=20, **settings).policy
        return trainers.evaluate(policy, BadlyScaled(), 100).return_mean

    assert score(normalize_at="after") > 4 > 3 > score(normalize=False, normalize_at="after")


def test_the_value_weight_scales_the_critics_gradient():
    moments = []
    for weight in (1, 0.25):
        ppo, rollout, _ = tiny("ppo", value_weight=weight, epochs=1, max_grad_norm=None)
        ppo.update(rollout, 0)
        moments.append(ppo.critic.optimizer.first_moment)
    assert_close(moments[1], moments[0] / 4)


@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.5, 0.6), (0, 0.9)])
def test_adam_follows_torchs_with_the_given_betas(betas):
    ours, theirs = (
        stir(build("ppo", spec(), betas=betas, max_grad_norm=None).critic.network) for _ in "ab"
    )
    settings = PPO.Settings(betas=betas, max_grad_norm=None)
    adam = trainers.Adam(ours, lambda x: 1e4 * ours(Inputs(x)).square().mean(), settings)
    reference = torch.optim.Adam(theirs.parameters(), 1e-3, betas=tuple(map(float, betas)))
    for x in torch.randn(6, 9, 3, generator=torch.Generator().manual_seed(0)):
        adam.step((x,), 1e-3)
        reference.zero_grad()
        (1e4 * theirs(Inputs(x)).square().mean()).backward()
        reference.step()
    assert (vector(ours) - vector(theirs)).abs().quantile(0.99) < 1e-5


@pytest.mark.parametrize(
    ("settings", "reward"),
    [({"reward_scale": 7}, 7), ({"reward_clip": 0.5, "reward_scale": 3}, 1.5)],
)
def test_rewards_are_clipped_and_then_scaled(monkeypatch, settings, reward):
    rollout = training_rollouts(monkeypatch, Toy(), **settings)[-1]
    assert rollout.rewards.unique().tolist() == [reward]


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_normalized_rewards_are_divided_by_the_std_of_returns_whatever_their_scale(
    monkeypatch, scale
):
    rollout = training_rollouts(
        monkeypatch, Toy(), normalize_rewards=True, reward_scale=scale, gamma=1
    )[-1]
    assert rollout.rewards.unique().item() == pytest.approx(1 / np.std([1, 2, 3, 4, 5]), rel=1e-3)


@pytest.mark.parametrize("orthogonal", [True, False])
def test_initial_weights_are_orthogonal_or_uniform(orthogonal):
    weight = build("ppo", spec(), orthogonal=orthogonal).policy.network.mlp.layers[1].weight
    assert torch.allclose(weight @ weight.T, 2 * torch.eye(64), atol=1e-4) == orthogonal
    assert (weight.abs().max() <= 1 / 8) != orthogonal


@pytest.mark.parametrize("limit", [1e-3, 1e-2])
def test_a_gradient_is_clipped_to_max_grad_norm(limit):
    ppo, rollout, _ = tiny("ppo", max_grad_norm=limit, epochs=1)
    ppo.update(rollout, 0)
    assert 10 * ppo.optimizer.first_moment.norm().item() == pytest.approx(limit, rel=1e-3)


@pytest.mark.parametrize(("anneal", "step"), [(True, 0.0025), (False, 0.01)])
def test_annealing_shortens_late_steps(anneal, step):
    ppo, rollout, before = tiny("ppo", anneal=anneal, lr=0.01, epochs=1)
    ppo.update(rollout, progress=0.75)
    assert (vector(ppo.policy) - before).abs().max().item() == pytest.approx(step, rel=0.02)


def test_the_kl_stop_skips_the_remaining_epochs():
    def update(**settings):
        ppo, rollout, _ = tiny("ppo", lr=0.01, **settings)
        return ppo.update(rollout, 0)["kl"], ppo.optimizer.steps

    kl, steps = update(epochs=50, kl_stop=0.005)
    assert update(epochs=steps - 1)[0] <= 0.005 < kl
    assert steps < update(epochs=50)[1] == 50


@pytest.mark.parametrize(("recompute", "estimates"), [(False, 1), (True, 4)])
def test_advantages_are_estimated_once_or_in_each_epoch(recompute, estimates):
    ppo, rollout, _ = tiny("ppo", epochs=4, lr=0.01, recompute_advantages=recompute)
    seen, epoch = set(), ppo._epoch
    ppo._epoch = lambda *args: seen.add(tuple(args[2].tolist())) or epoch(*args)
    ppo.update(rollout, 0)
    assert (len(seen), ppo.optimizer.steps, ppo.critic.optimizer.steps) == (estimates, 4, 4)


@pytest.mark.parametrize(
    ("ratio", "advantage", "value", "gradient"),
    [(1.3, 2, 2.34, -0.6), (0.7, -2, -1.66, 0.6), (1.3, -2, -2.6, -2), (1.1, 2, 2.2, 2)],
)
def test_rollback_reverses_the_gradient_just_where_the_clip_removes_it(
    ratio, advantage, value, gradient
):
    ratio = torch.tensor(ratio, requires_grad=True)
    objective = clipped_surrogate(ratio, torch.tensor(float(advantage)), 0.2, rollback=0.3)
    objective.backward()
    assert (objective.item(), ratio.grad.item()) == pytest.approx((value, gradient))


def test_rollback_keeps_an_update_closer():
    runs = [tiny("ppo", lr=0.01, epochs=100, rollback=rollback) for rollback in (0, 3)]
    plain, rolled_back = (ppo.update(rollout, 0)["kl"] for ppo, rollout, _ in runs)
    assert rolled_back < plain / 2


def test_a_shift_moves_each_picture_on_its_own_and_repeats_its_edges():
    given = pictures(60)
    inputs = Inputs(torch.empty(60, 0), (given,))
    [moved] = random_shift(inputs, CAMERA, 1, torch.Generator().manual_seed(0)).sensors
    padded = np.pad(given, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    shifts = [
        [
            (y, x)
            for y in range(3)
            for x in range(3)
            if np.array_equal(big[y : y + 8, x : x + 8], picture)
        ]
        for big, picture in zip(padded, moved, strict=True)
    ]
    assert len({shift for (shift,) in shifts}) == 9


def test_the_augmentation_term_makes_a_policy_agree_with_itself_on_shifted_pictures():
    def disagreement(augment):
        ppo = build("ppo", CAMERA, augment=augment, augment_shift=1, lr=3e-3, epochs=40)
        inputs = Inputs(torch.empty(64, 0), (pictures(64),))
        rollout = bandit_rollout(build("ppo", spec(1, 0, (3,))).policy)
        ppo.update(dataclasses.replace(rollout, inputs=inputs, last_inputs=inputs), 0)
        others = random_shift(inputs, CAMERA, 1, torch.Generator().manual_seed(5))
        plain, augmented = (ppo.policy.distribution(each, None) for each in (inputs, others))
        return plain.kl(augmented).mean()

    assert disagreement(30) < disagreement(0) / 3
    with pytest.raises(UserError, match="augment needs image observations"):
        build("ppo", spec(), augment=1)


@pytest.mark.parametrize(("each", "moves"), [(False, False), (True, True)])
def test_clipping_each_ratio_goes_on_where_only_their_product_is_out_of_range(each, moves):
    ppo, inputs = build("ppo", spec(3, 4), clip_each=each), Inputs(torch.zeros(1, 3))
    choices = torch.ones(1, 4)
    old = ppo.policy.distribution(inputs, None).log_prob_terms(choices).detach() - 0.1
    loss = ppo.loss(inputs, None, choices, old if each else old.sum(1), torch.ones(1))
    assert -loss.item() == pytest.approx(4 * np.exp(0.1) if each else 1.2)
    loss.backward()
    assert bool(ppo.policy.log_std.grad.any()) == moves


@pytest.mark.parametrize("distribution", ["normal", "tanh_normal", "beta"])
def test_each_action_has_a_term_and_the_terms_sum_to_the_log_probability(distribution):
    policy = stir(build("ppo", spec(3, 2, (3, 2)), distribution=distribution).policy, 0.1)
    rollout = bandit_rollout(policy)
    given = policy.distribution(rollout.inputs, None)
    assert given.log_prob_terms(rollout.choices).shape == (64, 4)
    assert_close(given.log_prob_terms(rollout.choices).sum(1), given.log_prob(rollout.choices))


@pytest.mark.parametrize(("name", "start", "end"), [("clip", 0.05, 0.01), ("entropy", 0.0, 1.0)])
def test_a_compiled_loss_follows_clip_and_entropy_to_their_ends(name, start, end):
    def after_two_updates(first, second, **scheduled):
        ppo, rollout, _ = tiny("ppo", anneal=False, lr=0.01, **{name: first}, **scheduled)
        ppo.update(rollout, 0)
        object.__setattr__(ppo.settings, name, second)
        ppo.update(rollout, 0.5)
        return vector(ppo.policy)

    first = start or 1e-30  # a weight of 0 leaves its term out
    followed = after_two_updates(start, start, **{f"{name}_end": end})
    assert_close(followed, after_two_updates(first, (start + end) / 2))
    assert not torch.allclose(followed, after_two_updates(first, first))


@pytest.mark.parametrize(("spread", "share"), [("learned", 0.6), ("fixed", 1)])
def test_a_learned_std_fades_at_the_end_of_the_budget(spread, share):
    ppo = build("ppo", spec(), std_end=0.2, spread=spread)
    ppo.update(bandit_rollout(ppo.policy), 0.97)
    assert ppo.policy.log_std.tolist() == pytest.approx([-0.7] * 2, abs=0.01)
    ppo.update(bandit_rollout(ppo.policy), 0.985)
    assert ppo.policy.log_std.exp().tolist() == pytest.approx([share * np.exp(-0.7)] * 2)


def test_a_time_horizon_bootstraps_each_agents_returns_after_so_many_steps(monkeypatch):
    env = Toy(paces=(1, 2), length=5)
    [rollout] = training_rollouts(monkeypatch, env, updates=1, rollout=15, time_horizon=2)
    values, last_values = torch.full((30,), 100.0), torch.zeros(len(rollout.last_inputs.vector))
    returns = values + generalized_advantages(rollout, values, last_values, 1, 1)
    # Each of the six episodes is summed as 2 + 2 + 1 steps.
    assert sorted(returns.tolist()) == sorted([102, 101, 102, 101, 1] * 6)


@pytest.mark.parametrize(
    ("given", "lr"),
    [
        ({}, 3e-4),
        ({"frames": 5e6}, 3e-4),
        ({"frames": 2.5e5}, 6e-4),
        ({"frames": 100}, 9e-4),
        ({"frames": 100, "lr": 3e-4}, 3e-4),
        ({"frames": 100, "adapt_kl": 0.02}, 3e-4),
        ({"seconds": 5}, 3e-4),
    ],
)
def test_a_short_budget_raises_the_default_learning_rate(given, lr):
    assert merge("task", "gymnasium", [Layer(given)]).settings.lr == lr
