"""The option-critic algorithms: their gradients on fixed numbers, and whole runs."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import envs
import trainers
from benchmarks import rooms
from tests.trainers.algorithms import test_learning
from tests.trainers.export.test_export import MODELS, with_unitys_models
from tests.trainers.runs import assert_same, learned, rows, signal_at
from tests.trainers.toys import Echo, Toy, build, spec, stir, vector
from tests.trainers.training.test_hardware import Everything, device, devices_of, trained  # noqa: F401
from trainers.batches import Inputs, Rollout
from trainers.critics.option_value import OptionAdvantages
from trainers.export.unity_model import to_onnx
from trainers.training import collector

NAMES = ["oc", "aoc", "ppoc", "ioc"]
QUICK = {"rollout": 32, "epochs": 4, "hidden": [16], "lr": 1e-2, "gamma": 0.5, "anneal": False}
POLE = "-e CartPole-v1 -c 3 --max-step 23 --set rollout=16 --set epochs=2 --set hidden=8"
POLE += " --set video_seconds=0"


def with_fixed_outputs(name, values=(1, 3), ending=(0.5, 0.5), scores=(), **settings):
    """Two options over two actions, and networks that are one layer with only a bias."""
    settings = {"options": 2, "hidden": (), "normalize": False, "entropy": 0} | settings
    algorithm = build(name, spec(1, 0, (2,)), **settings)
    outputs = [0, 0, 0, 0, *(math.log(beta / (1 - beta)) for beta in ending), *scores]
    for network, bias in (
        (algorithm.policy.network, outputs),
        (algorithm.critic.network, [0, *values]),
    ):
        last_layer(network).weight.data.zero_()
        last_layer(network).bias.data.copy_(torch.tensor(bias))
    algorithm.critic.returns.variance.fill_(1)
    algorithm.policy.update_values(algorithm.critic.network)
    return algorithm


def last_layer(network):
    return network.mlp.layers[-1]


def inputs_with(*options):
    """Inputs of agents that hold these options. None is an episode's start."""
    memory = torch.tensor(
        [[option == 0, option == 1, option is not None] for option in options]
    ).float()
    return Inputs(torch.zeros(len(options), 1), memory=memory)


def one_step_each(terminal=False):
    """Option 0 takes action 0 and earns 1.25. Option 1 takes action 1 and earns 0.25."""
    choices, rewards = torch.tensor([[0.0], [1.0]]), torch.tensor([1.25, 0.25])
    ends, following = torch.full((2,), terminal), torch.tensor([2, 3])
    return Rollout(inputs_with(0, 1), None, choices, rewards, ends, following, inputs_with(0, 1))


def terminations(algorithm):
    return last_layer(algorithm.policy.network).bias[4:6].sigmoid().tolist()


def gradients(algorithm, inputs, advantages, old_log_probs=None):
    """The summed objective's gradient in the policy's outputs, where every row took action 0."""
    count = len(inputs.vector)
    old = torch.full((count,), math.log(0.5)) if old_log_probs is None else old_log_probs
    loss = algorithm.loss(inputs, None, torch.zeros(count, 1), old, *advantages)
    return (
        -count * torch.autograd.grad(loss, last_layer(algorithm.policy.network).bias)[0]
    ).tolist()


def advantages_of(running, actions=0.0, options=(0.0, 0.0)):
    one_hot = torch.eye(2)[[running]]
    return OptionAdvantages(
        one_hot, torch.tensor([actions]), torch.tensor([options]), torch.zeros(1, 1)
    )


def test_termination_rises_where_the_options_advantage_is_negative():
    # Q is 1 and 3, and options start with probabilities 1/4 and 3/4. So V is 2.5, and the values on
    # arrival are 1.75 and 2.75. The errors are 1.25 + 1.75 - 1 = 2 and 0, with a std of 1.
    settings = {"option_epsilon": 0.5, "gamma": 1, "margin": 0}
    algorithm = with_fixed_outputs("oc", **settings)
    advantages, _ = algorithm.critic.learn(one_step_each(), 0, cost=0, margin=0)
    assert advantages.of_action.tolist() == pytest.approx([1, -1])
    assert advantages.of_continuing.flatten().tolist() == pytest.approx([-1.5, 0.5])
    # The sigmoid's slope is 1/4.
    assert gradients(algorithm, inputs_with(0, 1), advantages)[4:] == pytest.approx(
        [1.5 / 4, -0.5 / 4]
    )
    (algorithm := with_fixed_outputs("oc", **settings)).update(one_step_each(), 0)
    assert terminations(algorithm)[0] > 0.5 > terminations(algorithm)[1]


@pytest.mark.parametrize(("name", "setting"), [("oc", "margin"), ("aoc", "deliberation_cost")])
@pytest.mark.parametrize(("amount", "rises"), [(1.4, True), (1.6, False)])
def test_an_option_that_is_worse_by_less_than_the_cost_grows_longer(name, setting, amount, rises):
    algorithm = with_fixed_outputs(
        name, option_epsilon=0.5, **{setting: amount}
    )  # option 0 is worse by 1.5
    algorithm.update(one_step_each(), 0)
    assert (terminations(algorithm)[0] > 0.5) == rises


@pytest.mark.parametrize(
    ("name", "settings", "terminal", "mean"),
    [
        ("oc", {"margin": 2}, False, 3),  # of 1.25 + 1.75 and 0.25 + 2.75
        ("aoc", {"deliberation_cost": 2}, False, 2),  # half of the options end
        ("aoc", {"deliberation_cost": 2}, True, 0.75),
    ],
)
def test_returns_pay_for_deliberation_but_not_for_a_margin(name, settings, terminal, mean):
    algorithm = with_fixed_outputs(name, option_epsilon=0.5, gamma=1, **settings)
    algorithm.update(one_step_each(terminal), 0)
    assert algorithm.critic.returns.mean.item() == pytest.approx(mean)


def test_the_best_option_by_the_critics_latest_values_starts():
    algorithm = with_fixed_outputs("oc", values=(0.01, 0), critic_lr=0.1, gamma=0)
    assert next_memory(algorithm.policy, [[0]], [[0, 0, 0]])[0, :2].tolist() == [1, 0]
    algorithm.update(dataclasses.replace(one_step_each(), rewards=torch.tensor([0.0, 1.0])), 0)
    assert next_memory(algorithm.policy, [[0]], [[0, 0, 0]])[0, :2].tolist() == [0, 1]


def test_a_higher_deliberation_cost_lengthens_options():
    def length(cost):
        settings = {"algorithm": "aoc", "updates": 25, "rollout": 4, "deliberation_cost": cost}
        policy = trained(Echo(), lr=0.1, gamma=0.5, anneal=False, **settings).policies()["agent"]
        inputs = Inputs(torch.zeros(4, 2), memory=torch.eye(4, 5))
        return 1 / policy.termination(inputs, policy.network(inputs)).mean().item()

    assert length(5) > 2 * length(0)


@pytest.mark.parametrize(
    ("ratio", "advantage", "gradient"),
    [(1.1, 2, 1.1), (1.3, 2, 0), (0.7, 2, 0.7), (0.7, -2, 0), (1.3, -2, -1.3)],
)
def test_intra_option_policies_take_the_clipped_objective(ratio, advantage, gradient):
    # Unclipped, it is ratio * advantage * (1 - 1/2), and only the running option learns.
    algorithm, old = (
        with_fixed_outputs("ppoc", scores=(0, 0)),
        torch.tensor([math.log(0.5 / ratio)]),
    )
    found = gradients(algorithm, inputs_with(0), advantages_of(1, float(advantage)), old)
    assert found[:4] == pytest.approx([0, 0, gradient, -gradient], abs=1e-6)


def test_the_policy_over_options_moves_toward_the_better_one():
    algorithm = with_fixed_outputs("ppoc", scores=(0, 0))
    found = gradients(algorithm, inputs_with(0), advantages_of(0, options=(-1.0, 1.0)))
    assert found[6:] == pytest.approx([-0.5, 0.5])  # pi (Q - V)


@pytest.mark.parametrize(("held", "ending"), [(None, 1), (0, 0.2)])
def test_interest_grows_in_the_better_option_in_proportion_to_the_termination_probability(
    held, ending
):
    algorithm = with_fixed_outputs("ioc", ending=(0.2, 0.5), scores=(0, 0, 0, 0))
    found = gradients(algorithm, inputs_with(held), advantages_of(0, options=(-1.0, 1.0)))
    assert found[8:] == pytest.approx([-ending / 4, ending / 4])  # beta pi (Q - V) (1 - I)


def next_memory(policy, seen, memory, random=None):
    """The memory after one decision."""
    return policy.actor(random)({"": np.float32(seen)}, None, np.float32(memory))[0][:, 1:]


def test_an_option_with_no_interest_in_a_state_never_starts_there():
    policy = with_fixed_outputs("ioc", scores=(math.log(6), 0, 0, 30)).policy
    last_layer(policy.network).weight.data[8] = 1000  # option 0's interest is 0 at -1, and 1/2 at 0
    for seen, share in ((-1, 0), (0, 0.75)):  # 6 / 2 against 1
        states, fresh = np.full((20_000, 1), seen), np.zeros((20_000, 3))
        starts = next_memory(policy, states, fresh, np.random.default_rng(0))[:, 0]
        assert starts.mean() == pytest.approx(share, rel=0.02)
        assert next_memory(policy, states[:1], fresh[:1])[0, 0] == (share > 0.5)
    assert next_memory(policy, [[-1]], [[1, 0, 1]])[0, 0] == 1  # though it may go on there


def test_in_training_an_option_ends_with_the_same_probability_at_every_step():
    policy = with_fixed_outputs("ppoc", ending=(0.2, 0.2), scores=(0, 0)).policy
    last_layer(policy.network).weight.data[7] = 100  # option 0 starts at -1, and option 1 at 1
    seen, random = np.ones((20_000, 1)), np.random.default_rng(0)
    memory = next_memory(policy, -seen, np.zeros((len(seen), 3)), random)
    for left in (0.8, 0.64, 0.512):
        memory = next_memory(policy, seen, memory, random)
        assert memory[:, 0].mean() == pytest.approx(left, abs=0.01)


def test_in_a_test_an_option_lasts_its_mean_length_and_so_it_does_in_the_export():
    policy = with_fixed_outputs("ppoc", ending=(0.2, 0.2), scores=(0, 0)).policy
    last_layer(policy.network).weight.data[7] = 100
    last_layer(policy.network).bias.data[:4] = torch.tensor(
        [50, 0, 0, 50]
    )  # option n takes action n
    observations, expected = [-1, 1, 1, 1, 1, 1, -1], [0, 0, 0, 0, 0, 1, 1]
    assert [policy.act([seen]).item() for seen in observations] == expected
    policy.reset()
    assert policy.act([-1]).item() == 0
    session, memory = onnxruntime.InferenceSession(to_onnx(policy)), np.zeros((1, 1, 3), "f")
    names = ["discrete_actions", "deterministic_discrete_actions", "recurrent_out"]
    for seen, action in zip(observations, expected, strict=True):
        feed = {"obs_0": np.float32([[seen]]), "action_masks": np.ones((1, 2), "f")}
        sampled, greedy, memory = session.run(names, feed | {"recurrent_in": memory})
        assert sampled.item() == greedy.item() == action


def test_it_logs_each_options_share_and_their_length():
    # One agent starts, then switches. Options start 1 + 0.2 + 0.4 + 0.4 times in 4 decisions.
    zeros, following = torch.zeros(4), torch.arange(1, 5)
    rollout = Rollout(
        inputs_with(None, 0, 1, 1),
        None,
        zeros[:, None],
        zeros,
        zeros > 0,
        following,
        inputs_with(1),
    )
    metrics = with_fixed_outputs("oc", ending=(0.2, 0.4)).update(rollout, 0)
    logged = [metrics[f"option_{name}"] for name in ("share_0", "share_1", "length")]
    assert logged == pytest.approx([0.25, 0.75, 2])


@pytest.mark.slow
def test_a_time_limit_is_not_a_terminal_state():
    env, settings = Toy(paces=(1, 1, 2, 3), terminal=False), {**QUICK, "gamma": 0.75, "rollout": 8}
    settings["normalize_rewards"] = False
    algorithm = trained(env, **settings, algorithm="oc", updates=50).learners["agent"].algorithm
    values = algorithm.critic.returns.denormalize(
        algorithm.critic.network(Inputs(torch.zeros(1, 2)))
    )
    assert values.mean().item() == pytest.approx(1 / (1 - 0.75), rel=0.03)


class Guarded(Echo):
    """The last choice is allowed only where the first number is positive."""

    def masks(self, seen):
        return np.stack([seen[:, 0] < 2, seen[:, 0] < 2, seen[:, 0] > 0], axis=1)

    def reward(self, seen, actions):
        assert self.masks(seen)[np.arange(len(seen)), actions[:, 1].astype(int)].all()
        return super().reward(seen, actions)


@pytest.mark.parametrize("name", NAMES)
def test_it_learns_masked_hybrid_actions_on_different_ticks_and_exports_them(name):
    env = Guarded(1, (3,), paces=(1,) * 12 + (2, 2, 3, 5))
    settings = {**QUICK, "rollout": 8, "updates": 25 if name in ("ppoc", "ioc") else 60}
    policy = trainers.train(env, name, progress=False, **settings).policy
    assert (
        trainers.evaluate(policy, env, episodes=40).return_mean > 4.1
    )  # ignoring the observations earns at most 2.5
    session, memory = onnxruntime.InferenceSession(to_onnx(policy)), np.zeros((50, 1, 5), "f")
    names = [f"deterministic_{kind}_actions" for kind in ("continuous", "discrete")]
    for seen in np.random.default_rng(0).uniform(-1, 1, (6, 50, 2)).astype("f"):
        feed = {"obs_0": seen, "action_masks": env.masks(seen).astype("f"), "recurrent_in": memory}
        *actions, memory = session.run([*names, "recurrent_out"], feed)
        np.testing.assert_allclose(np.hstack(actions), policy.act(seen, env.masks(seen)), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_it_learns_from_pictures(name):
    with envs.make(f"{test_learning.__file__}:Lamp", copies=4) as env:
        settings = {**QUICK, "updates": 20, "rollout": 16, "lr": 2e-3}
        policy = trainers.train(env, name, progress=False, **settings).policy
        assert trainers.evaluate(policy, env, episodes=20).return_mean > 4.5


@with_unitys_models
@pytest.mark.parametrize("name", ["oc", "ioc"])
def test_the_export_has_only_the_operators_of_unitys_own_models(name):
    ours = onnx.load_from_string(to_onnx(stir(build(name, spec(3, 2, (2, 3))).policy)))
    used = {node.op_type for path in MODELS.glob("*.onnx") for node in onnx.load(path).graph.node}
    assert {node.op_type for node in ours.graph.node} <= used
    assert ours.opset_import[0].version == 9


@pytest.mark.parametrize("name", NAMES)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, name):
    line = f"-a {name} {POLE} --train-frame 140"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 21)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{line} -n a")[0] == 130  # in the middle of a rollout
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert sum(
        float(rows("a")[-1][f"option_share_{index}"]) for index in range(4)
    ) == pytest.approx(1)
    assert troupe("-i -n a --iter 1")[0] == 0


def test_weights_load_only_into_the_same_kind_of_policy(troupe):
    for name in ("oc", "ppo"):
        troupe(f"-a {name} {POLE} -t 1 -n {name}")
    assert troupe(f"-a aoc --load oc {POLE} -t 1 -n a --set lr=0")[0] == 0
    weights = [key for key in learned("oc") if ".policy." in key and "mlp" in key]
    assert [learned("a")[key] for key in weights] == [learned("oc")[key] for key in weights] != []
    for name, source in (("ppo", "oc"), ("ppoc", "oc"), ("oc", "ppo")):
        status, _, err = troupe(f"-a {name} --load {source} -n b")
        assert (status != 0, f"is of {source}, whose networks {name} cannot" in err) == (True, True)
    assert "has options 4, not 2" in troupe("--load oc -n b --set options=2")[2]
    assert "oc does not take rnn" in troupe("-a oc -r -n b")[2]


@pytest.mark.slow
def test_it_records_videos_and_takes_demonstrations_and_other_distributions(troupe):
    troupe("-i --load cartpole --record cart.npz --iter 1 --max-step 9")
    line = "--demos cart.npz --set gail_weight=0.1 --set discrete=gumbel_softmax --set options=1"
    pole = POLE.replace("video_seconds=0", "video_seconds=0.2")
    assert troupe(f"-a ppoc {pole} {line} -t 2 -n a")[0] == 0
    assert [(row["option_share_0"], bool(row["gail_loss"])) for row in rows("a")] == [
        ("1", True)
    ] * 2
    assert [*Path("save_model/a/videos").iterdir()]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["oc", "ioc"])
def test_another_device_holds_everything_and_learns_what_the_cpu_does(device, name):  # noqa: F811
    parts = {"curiosity": 0.1, "normalize_rewards": True, "normalize_at": "after", "rollout": 4}
    parts |= {"algorithm": name, "value_clip": 0.1, "distribution": "tanh_normal"}
    there = trained(Everything(), device=device, **parts)
    assert devices_of(there.learners["agent"].algorithm) == {device}
    here, untrained = (
        trained(Everything(), device="cpu", seconds=limit, **parts) for limit in (99, 1e-9)
    )
    algorithms = [trainer.learners["agent"].algorithm for trainer in (untrained, there, here)]
    for part in ("policy", "critic"):
        first, moved, expected = (vector(getattr(each, part).network).cpu() for each in algorithms)
        assert (moved - expected).norm() < 0.05 * (expected - first).norm()


def test_in_four_rooms_a_move_slips_a_third_of_the_time_and_a_random_walk_mostly_fails():
    env, random = rooms.Rooms(), np.random.default_rng(0)
    env.reset(seed=0)
    landings = []
    for _ in range(3000):
        env.cell = 3, 3
        env.step(0)
        landings.append(env.cell)
    shares = [landings.count(cell) / 3000 for cell in ((2, 3), (3, 4), (4, 3), (3, 2))]
    assert shares == pytest.approx([2 / 3, 1 / 9, 1 / 9, 1 / 9], abs=0.025)
    arrivals = 0
    for _ in range(200):
        env.reset()
        while not any((outcome := env.step(random.integers(4)))[2:4]):
            pass
        arrivals += outcome[1]
    assert 0 < arrivals / 200 < 0.35
