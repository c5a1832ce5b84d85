"""Learned rewards and behavioral cloning beside replay, and what every signal has to keep."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from tests.trainers.algorithms.test_imitation import echo, expert_buffer, learn, score, write
from tests.trainers.runs import assert_same, learned, rows, signal_at
from tests.trainers.toys import Echo, Toy, bandit_rollout, build, spec, stir
from trainers.batches import Episode, Inputs
from trainers.rewards import vail
from trainers.rewards.gail import GAILReward
from trainers.settings import NetworkSettings
from trainers.training import collector

slow = pytest.mark.slow
REPLAY = {"hidden": [32], "lr": 1e-2, "gamma": 0.5, "batch_size": 64, "updates": 300}
REPLAY |= {"updates_per_frame": 0.1, "prefill_steps": 300, "anneal": False}
GAIL = {"gail_weight": 1, "gail_lr": 1e-2, "reward_scale": 0, "reward_updates_per_frame": 0.1}
POLE = "-e CartPole-v1 -c 2 --max-step 9 --set hidden=4 --set batch_size=4"
POLE += " --set video_seconds=0 --set eval_episodes=0"


@slow
@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "continuous", "settings"),
    [
        ("sac", 1, GAIL),
        ("sac", 1, GAIL | {"gail_vail": True, "gail_gamma": 0.2}),
        ("dqn", 0, GAIL | {"epsilon_frames": 1000, "target_period": 20}),
        ("sac", 1, {"cloning": 3}),
        ("td3", 1, {"cloning": 3}),
    ],
    ids=["sac-gail", "sac-vail", "dqn-gail", "sac-cloning", "td3-cloning"],
)
def test_demonstrations_teach_what_no_reward_does(
    algorithm, continuous, settings, overlap, tmp_path
):
    demos = write(tmp_path / "a.npz", Echo(continuous, (2,)), echo(continuous, 1))
    result = learn(Toy(continuous, (2,)), algorithm, demos, overlap=overlap, **REPLAY | settings)
    assert score(result, Echo(continuous, (2,))) > 4.2  # ignoring the observations earns 2.5


@slow
@pytest.mark.parametrize(
    ("teacher", "idle", "settings"),
    [
        ("gail_demos", "cloning_demos", {"cloning": 1e-9}),
        ("cloning_demos", "gail_demos", {"cloning": 100, "lr": 1e-4}),
    ],
)
def test_gail_and_cloning_each_learn_from_their_own_files(teacher, idle, settings, tmp_path):
    good = write(tmp_path / "good.npz", Echo(), echo(1, 0))
    bad = write(tmp_path / "bad.npz", Echo(), lambda seen: -seen[:, :1])
    result = learn(Toy(), "gail", [good, bad], **settings, **{teacher: [good], idle: [bad]})
    assert score(result, Echo()) > 3.3  # following both earns 2.5


@pytest.fixture
def cart(troupe):
    troupe("--load cartpole --iter 2 --max-step 10 --record cart.npz")  # 20 decisions
    return f"{POLE} --demos cart.npz"


def test_a_file_for_one_part_must_be_among_the_demonstrations(troupe, cart):
    status, _, err = troupe(f"{cart} -t 1 --set cloning=1 --set cloning_demos=other.npz")
    assert (status, "other.npz, and demos does not" in err) == (2, True)


@pytest.mark.parametrize(
    ("more", "steps"),
    [
        ("", 1),
        ("--set cloning_epochs=2 --set cloning_batch_size=10", 2 * 2),
        pytest.param("--set cloning_epochs=3 --set cloning_samples=8", 3 * 2, marks=slow),
    ],
)
def test_cloning_and_the_reward_models_take_the_steps_that_are_set(troupe, cart, more, steps):
    line = f"{cart} -a sac -n a --train-frame 32 --set prefill_steps=10 --set cloning=1 {more}"
    assert troupe(f"{line} --set rnd=0.1 --set reward_updates_per_frame=0.25")[0] == 0
    state = learned("a")
    updates = state["agent.state.updates"]
    assert state["agent.state.imitation.cloning.cloner.optimizer.steps"] == steps * updates > 0
    assert state["agent.state.reward_transforms.rnd.optimizer.steps"] == updates // 4 > 0


def test_the_bottlenecks_information_and_noise_are_those_of_its_code():
    generator = torch.Generator().manual_seed(0)
    discriminator = stir(
        vail.VariationalDiscriminator(spec(2), NetworkSettings(), 1, generator), 0.2
    )
    pairs = Inputs(torch.randn(1, 3, generator=generator))
    code = Normal(discriminator.network(pairs), discriminator.log_std.exp())
    assert_close(discriminator.information(pairs), kl_divergence(code, Normal(0, 1)).sum(1))
    noise = torch.randn(4000, vail.CODE_SIZE, generator=generator)
    scores = discriminator.score(code.mean + code.stddev * noise)
    assert scores.std().item() == pytest.approx(discriminator.score_std().item(), rel=0.05)


@slow
def test_vail_holds_the_information_at_its_limit_where_gail_becomes_certain():
    def last_metrics(**settings):
        imitator = build("gail", spec(1, 1), hidden=(8,), gail_lr=3e-3, gail_penalty=0, **settings)
        episode = Episode([np.full((2, 1), 9, "f")], np.zeros((1, 1), "f"), True)
        expert, generator = expert_buffer([episode], imitator.policy), torch.Generator()
        transform = GAILReward(imitator.policy, imitator.settings, generator, expert)
        rollout, metrics = bandit_rollout(imitator.policy), {}
        for _ in range(500):
            transform(rollout, metrics)
        return metrics

    limited = last_metrics(gail_vail=True)
    assert limited["gail_kl"] < 3 * vail.MAX_INFORMATION and limited["gail_beta"] > 0
    assert limited["gail_loss"] > 0.2 > 10 * last_metrics()["gail_loss"]


SIGNALS = "curiosity=0.1 curiosity_gamma=0.9 rnd=0.1 rnd_gamma=0.8 gail_weight=0.1 gail_gamma=0.7"
SIGNALS += " gail_vail=true cloning=1 cloning_demos=cart.npz cloning_epochs=1 normalize=false"
SIGNALS += " rnd_normalize=true gail_normalize=true"
SAC = "-a sac --set prefill_steps=9 --set updates_per_frame=0.2"


@slow
@pytest.mark.parametrize(
    "line",
    [
        "-a ppo --set rollout=8 --set epochs=1 --set overlap=true",
        "-a poca --set rollout=8 --set epochs=1",
        f"{SAC} --set reward_updates_per_frame=0.1 --set overlap=true --set n_step=2",
        f"{SAC} -r --set memory_size=2 --set sequence_length=2 --set prioritized=true",
    ],
)
def test_a_resumed_run_with_every_signal_equals_an_uninterrupted_one(
    troupe, cart, monkeypatch, line
):
    line += f" {cart} --train-frame 100" + "".join(f" --set {pair}" for pair in SIGNALS.split())
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 19, 36)
    monkeypatch.setattr(collector, "PATIENCE", math.inf)
    assert troupe(f"{line} -n a")[0] == 130
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert [troupe("--resume -n a")[0] for _ in range(2)] == [130, 0]
    assert_same("a", "alone")
    assert all(
        any(row[name] for row in rows("a")) for name in ("rnd", "gail_logit", "cloning_loss")
    )


@pytest.mark.parametrize("overlap", [pytest.param("false", marks=slow), "true"])
def test_without_save_replay_a_resume_fills_the_buffer_again(troupe, overlap):
    line = f"{POLE} -a dqn -n a --set prefill_steps=20 --set rollout=1 --set updates_per_frame=0.5"
    assert (
        troupe(f"{line} --train-frame 40 --set save_replay=false --set overlap={overlap}")[0] == 0
    )
    assert torch.load(Path("save_model/a/checkpoints/last.pt"))["in_flight"]["learners"] == {
        "agent": None
    }
    before = learned("a")["agent.state.updates"]
    status, _, err = troupe("--resume --train-frame 80")
    assert (status, "The replay buffer starts empty" in err) == (0, True)
    assert learned("a")["agent.state.updates"] == pytest.approx(2 * before, abs=1)
