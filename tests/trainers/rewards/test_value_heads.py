"""A discount, and a value head, for each reward signal."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Step
from tests.trainers.algorithms.test_imitation import write
from tests.trainers.runs import learned
from tests.trainers.toys import FROM_IMAGES, IMITATION, Toy, build, spec
from trainers import algorithms
from trainers.algorithms.poca.critic import GroupCritic
from trainers.batches import Inputs, Rollout
from trainers.config.merge import Layer, merge
from trainers.experience.replay import ReplayBuffer
from trainers.experience.returns import advantages_by_head
from trainers.rewards.rnd import RND
from trainers.setting_fields import fields
from trainers.settings import OnPolicy
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

THREE = {"gamma": 0.5, "rnd": 1, "rnd_gamma": 0.1, "gail_weight": 1, "gail_gamma": 0.2}
THREE |= {"curiosity": 1}  # which shares the first head


def with_bonuses(rollout, _=None):
    for signal, bonus in {"curiosity": 2, "rnd": 10, "gail": 100}.items():
        rollout = rollout.with_bonus(signal, torch.full_like(rollout.rewards, bonus))
    return rollout


def test_each_head_has_its_own_discount_and_only_exploration_outlasts_an_episode():
    """Two steps that each earn 1, of which the second is terminal. Every value is 1,000."""
    inputs, ends = Inputs(torch.zeros(2, 1)), torch.tensor([False, True])
    rollout = Rollout(
        inputs, None, inputs.vector, torch.ones(2), ends, torch.tensor([1, 2]), inputs
    )
    values, settings = torch.full((2, 3), 1000.0), OnPolicy(gae_lambda=1, **THREE)
    returns = values + advantages_by_head(with_bonuses(rollout), values, values[:1], settings)
    assert_close(returns, torch.tensor([[3 + 1.5, 10 + 1 + 10, 100 + 20], [3, 10 + 100, 100]]))


def test_each_head_has_its_own_n_step_return():
    unscaled = {"normalize": False, "normalize_rewards": False}
    sac = build("sac", spec(1, 1), n_step=2, prefill_steps=0, **unscaled, **THREE)
    replay = ReplayBuffer(sac.policy.buffer_spec(), sac.policy, sac.settings)
    for age in range(4):
        seen, ended = {"observation": np.full((1, 1), age, "f")}, np.ones(int(age == 3), bool)
        replay.add(Step(np.zeros(1, int), seen, np.ones(1, "f"), ended))
    [batch] = replay.batches(0, 1, with_bonuses)
    ages = batch.inputs.vector[:, 0].long()
    rewards = torch.tensor([[4.5, 11, 120], [4.5, 11, 120], [3, 10, 100]])
    discounts = torch.tensor([[0.25, 0.01, 0.04], [0, 0.01, 0], [0, 0.1, 0]])
    assert {*ages.tolist()} == {0, 1, 2}
    assert_close(batch.heads, (rewards[ages], discounts[ages]))


def test_a_discount_adds_no_head_while_its_signal_is_off():
    assert OnPolicy(rnd_gamma=0.5, curiosity=1).value_heads == 1


def test_a_signal_with_a_head_may_be_scheduled_to_stay_at_0():
    small = {"hidden": [2], "rollout": 2, "epochs": 1, "updates": 1, "progress": False}
    [row] = trainers.train(Toy(), rnd=lambda _: 0, rnd_gamma=0.5, **small).history
    assert (row["rnd"], row["rnd_value_mean"]) == (0, 0)


ON_POLICY = {"rollout": 16, "epochs": 4, "updates": 25, "gae_lambda": 0.5}
REPLAY = {"updates": 400, "prefill_steps": 200, "batch_size": 64, "tau": 0.1}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", ON_POLICY),
        pytest.param("ppo", ON_POLICY | {"popart": True}, marks=pytest.mark.slow),
        pytest.param("poca", ON_POLICY, marks=pytest.mark.slow),
        pytest.param("sac", REPLAY | {"alpha": 1e-3, "tune_alpha": False}, marks=pytest.mark.slow),
        pytest.param("td3", REPLAY | {"normalize_rewards": False}, marks=pytest.mark.slow),
    ],
)
def test_the_policy_follows_a_signals_head_and_each_head_learns_its_value(
    name, settings, monkeypatch
):
    """An episode is one step that earns about 1, and a bonus of 1 for naming a number's sign."""

    def sign_bonus(_, rollout, metrics):
        is_right = rollout.choices[:, -1] == (rollout.inputs.vector[:, 0] > 0)
        return rollout.with_bonus("rnd", is_right.float())

    monkeypatch.setattr(RND, "__call__", sign_bonus)
    monkeypatch.setattr(Toy, "reward", lambda _, seen, actions: 1 + seen[:, 1] / 2)
    settings = settings | {"rnd": 1, "rnd_gamma": 0.6, "hidden": [16], "lr": 1e-2}
    config = merge("toy", "gymnasium", [Layer({"algorithm": name, "normalize": False, **settings})])
    list((trainer := Trainer(LocalCollector(Toy(0, (2,), length=1)), config)).ticks())
    algorithm, right = trainer.learners["agent"].algorithm, torch.tensor([[0.0], [1.0]])
    inputs = Inputs(torch.tensor([[-0.6, 0], [0.6, 0]]))
    assert [algorithm.policy.act(seen) for seen in inputs.vector.numpy()] == [0, 1]
    if hasattr(algorithm, "critics"):
        values = algorithm.critics(inputs, algorithm.policy.stored_action(right))[0].T
    elif isinstance(critic := algorithm.critic, GroupCritic):
        values = critic.returns.denormalize(critic.network(inputs, right, right > -1)[:, :2])
    else:
        values = critic.returns.denormalize(critic.network(inputs))
    assert values.mean(0).tolist() == pytest.approx([1, 1 / (1 - 0.6)], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in algorithms.CLASSES if name not in (*IMITATION, *FROM_IMAGES)]
)
def test_every_algorithm_updates_with_each_signal_and_head_that_it_takes(name, tmp_path):
    cls = algorithms.find(name)
    known = fields(cls.Settings)
    settings = THREE | {"cloning": 1, "hidden": [2], "rollout": 2, "epochs": 1, "batch_size": 4}
    settings |= {"prefill_steps": 40, "goal_steps": 2, "manager_period": 1}
    settings = {key: value for key, value in settings.items() if key in known}
    kinds = int("continuous" in cls.actions), int("discrete" in cls.actions)
    env = Toy(kinds[0], (2,) * kinds[1])
    if "gail_weight" in known:
        settings["demos"] = write(tmp_path / "a.npz", env, lambda seen: 0 * seen[:, : sum(kinds)])
    row = trainers.train(env, name, updates=2, progress=False, **settings).history[-1]
    assert (row["rnd"] > 0, "gail_logit" in row) == (True, "gail_weight" in known)
    assert ("cloning_loss" in row) == ("cloning" in known)


@pytest.mark.parametrize("algorithm", ["dqn", "sac_v", "ppoc", "hiro"])
def test_an_algorithm_with_one_value_head_refuses_a_second_discount(algorithm):
    with pytest.raises(trainers.UserError, match="does not take rnd_gamma"):
        trainers.train(Toy(), algorithm, rnd=0.1, rnd_gamma=0.9)


@pytest.mark.parametrize(
    ("line", "layer"),
    [
        ("-a ppo --set rollout=4 --set epochs=1", "critic.network.mlp.layers.1.weight"),
        pytest.param(
            "-a sac --set prefill_steps=4",
            "critics.heads.0.layers.1.weight",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "-a poca --set rollout=4 --set epochs=1",
            "critic.network.output_layers.layers.1.weight",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_run_goes_on_with_its_critic_when_its_signals_change(troupe, line, layer):
    def weights(run):
        return learned(run)[f"agent.state.algorithm.{layer}"]

    line += " -e CartPole-v1 -c 1 --set hidden=4 --set video_seconds=0 --set eval_episodes=0"
    assert troupe(f"{line} -n a -t 1 --set rnd=0.1")[0] == 0
    first = weights("a")
    status, _, err = troupe("--resume -t 2 --set lr=0 --set rnd_gamma=0.9 --set rnd_hidden=3")
    assert (status, "The rnd of agent has other networks now" in err) == (0, True)
    assert (weights("a")[: len(first)], len(weights("a"))) == (first, 2 * len(first))
    assert troupe(f"{line} --load a -n b -t 1 --set lr=0")[0] == 0
    assert weights("b") == first
