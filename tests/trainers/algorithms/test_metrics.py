"""The losses, gradient norms and other diagnostics that algorithms log."""

import copy
import re
from pathlib import Path

import pytest
import torch
from torch import nn

import trainers
from envs import Sensor, Spec
from tests.trainers.demonstrations.test_files import recorded
from tests.trainers.optim.test_compiled_steps import SMALL, task
from tests.trainers.runs import rows
from tests.trainers.toys import (
    FROM_IMAGES,
    bandit_rollout,
    build,
    spec,
    step_singly,
    stir,
    transitions,
)
from trainers import algorithms
from trainers.batches import Inputs
from trainers.config.merge import Layer, merge
from trainers.optim.adam import Adam
from trainers.setting_fields import fields
from trainers.training.collector import LocalCollector, OfflineCollector
from trainers.training.trainer import Trainer

Q_NETWORKS = ["dqn", "ddqn", "dddqn", "bootstrappeddqn", "sql", "maxsqn", "c51", "qrdqn", "iqn"]
Q_NETWORKS += ["rainbow", "apex", "r2d2"]
CLIPPED = ["ppo", "gail", "poca", "ppoc", "ioc"]
NATURAL = ["npg", "trpo"]
STATE_VALUES = [*CLIPPED, *NATURAL, "vpg", "a2c", "acktr", "vmpo", "oc", "aoc", "sac_v"]
MANUAL = Path(__file__).parents[3] / "docs/reference/metrics.md"


def by_autograd(loss, parameters):
    gradients = torch.autograd.grad(loss, [*parameters], allow_unused=True)
    squares = sum(each.double().square().sum() for each in gradients if each is not None)
    return loss.item(), squares.sqrt().item()


@pytest.fixture
def last_steps(monkeypatch):
    """The loss and gradient norm of the latest critic's step, and of the latest policy's."""
    found, step = {}, Adam.step

    def watched(self, batch, lr):
        loss, name = self._loss(*batch), self._loss.__qualname__
        if "temperature" not in name and "GAIL" not in name:
            role = "critic" if re.search("critic_loss|Regression|Critic.loss", name) else "policy"
            loss = loss[0] if isinstance(loss, tuple) else loss
            found[role] = by_autograd(loss, self._params.parameters)
        return step(self, batch, lr)

    monkeypatch.setattr(Adam, "step", watched)
    monkeypatch.setattr(Adam, "step_on_each", step_singly)
    return found


def last_row(name):
    env, known = task(name), fields(algorithms.find(name).Settings)
    every_step = SMALL | {"actor_period": 1, "manager_period": 1}
    every_step |= {"max_grad_norm": 1e-3}
    settings = {key: value for key, value in every_step.items() if key in known}
    settings |= {"algorithm": name, "updates": 2}
    config = merge("toy", "gymnasium", [Layer(settings)])
    demos = []
    if config.settings.imitates:
        demos.append(recorded(task(name), build("ppo", env.specs["agent"]).policy, 4)[0])
    collector = (OfflineCollector if config.is_offline else LocalCollector)(env)
    return [row for rows in Trainer(collector, config, demos=demos).ticks() for row in rows][-1]


def is_documented(column):
    return f"`{re.sub(r'_[0-9]+$', '_N', column)}`" in MANUAL.read_text("utf-8")


@pytest.mark.parametrize("name", [name for name in algorithms.CLASSES if name not in FROM_IMAGES])
def test_every_algorithm_logs_its_losses_and_unclipped_gradient_norms(name, last_steps):
    row = last_row(name)
    assert ("clip_fraction" in row) == (name in CLIPPED)
    assert ("explained_variance" in row) == (name in STATE_VALUES)
    assert [column for column in row if not is_documented(column)] == []
    if name == "qs":
        assert row["value_loss"] >= row["error"] ** 2 > 0
    elif name == "acktr":
        assert min(row[key] for key in ("value_loss", "critic_grad_norm", "grad_norm")) > 1e-3
    elif name in Q_NETWORKS:
        assert (row["value_loss"], row["grad_norm"]) == pytest.approx(last_steps["policy"], 1e-4)
    else:
        assert {"policy_loss", "grad_norm"} <= row.keys()
        if name != "bc":
            critic = row["value_loss"], row["critic_grad_norm"]
            assert critic == pytest.approx(last_steps["critic"], 1e-4)
        if name not in NATURAL:
            assert row["grad_norm"] == pytest.approx(last_steps["policy"][1], 1e-4)
        if name not in NATURAL + CLIPPED:
            assert row["policy_loss"] == pytest.approx(last_steps["policy"][0], 1e-4)


@pytest.mark.parametrize("name", ["dqn", "sac_v"])
def test_each_compiled_step_logs_its_own_values(name, last_steps):
    algorithm = build(name, spec(3, int(name != "dqn"), (2,)), hidden=(8,), max_grad_norm=1e-3)
    generator = torch.Generator().manual_seed(0)
    for _ in range(5):
        seen, rewards = torch.randn(8, 3, generator=generator), torch.randn(8, generator=generator)
        choices = torch.zeros(8, algorithm.policy.spec.action_width)
        metrics = algorithm.update(transitions(choices, seen, rewards=rewards), 0)
        names = ["value_loss", "grad_norm"]
        if name == "sac_v":
            names = ["value_loss", "critic_grad_norm", "policy_loss", "grad_norm"]
        expected = [*last_steps.get("critic", ()), *last_steps["policy"]]
        assert [metrics[name].item() for name in names] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("name", ["td3", pytest.param("hiro", marks=pytest.mark.slow)])
def test_a_run_that_resumes_between_two_actor_updates_logs_the_same_rows(troupe, name):
    line = f"-e Pendulum-v1 -a {name} -c 1 --prefill-steps 30 --save-frequency 1 --set hidden=[4]"
    line += " --set updates_per_frame=1 --set anneal=false --set eval_episodes=0"
    line += " --set video_seconds=0"
    troupe(f"{line} -t 6 -n whole")
    troupe(f"{line} -t 2 -n parts")
    troupe("--resume -n parts -t 6")
    assert rows("parts") == rows("whole")
    assert [bool(row["policy_loss"]) for row in rows("whole")] == [False, True] * 3


def test_the_gradient_of_3x_plus_4y_has_a_norm_of_5_however_it_is_clipped_or_accumulated():
    weights = nn.ParameterList([torch.ones(2)])
    settings = trainers.OnPolicy(max_grad_norm=0.5)
    adam = Adam(weights, lambda slope: (weights[0] @ slope)[None], settings)
    adam.step((torch.tensor([3.0, 4.0]),), lr=0)
    assert adam.metrics() == {"policy_loss": 7, "grad_norm": 5}
    adam = Adam(weights, lambda slope: weights[0] @ slope, settings)
    adam.step_in_parts([((torch.tensor([6.0, 0]),), 0.5), ((torch.tensor([0, 8.0]),), 0.5)], lr=0)
    assert adam.metrics("a", "b") == {"a": 7, "b": 5}


def updated(name, **settings):
    """Its metrics, and in a bandit with values of 0, the advantages and the policy beforehand."""
    algorithm = build(name, spec(), hidden=(8,), normalize=False, **settings)
    for weight in algorithm.critic.network.parameters():
        weight.data.zero_()
    rollout, before = bandit_rollout(algorithm.policy), copy.deepcopy(algorithm.policy)
    metrics, rewards = algorithm.update(rollout, 0), rollout.rewards
    old, new = (
        policy.distribution(rollout.inputs, None).log_prob(rollout.choices)
        for policy in (before, algorithm.policy)
    )
    advantages = (rewards - rewards.mean()) / rewards.std(correction=0)
    return metrics, advantages, before, old, (new - old).exp().detach()


def test_ppos_clip_fraction_and_loss_are_those_of_the_whole_rollout():
    metrics, advantages, _, _, ratio = updated("ppo", lr=0.01, clip=0.1, batch_size=16)
    outside = sum(not 0.9 <= each <= 1.1 for each in ratio.tolist())
    objective = torch.minimum(ratio * advantages, ratio.clamp(0.9, 1.1) * advantages)
    assert 0 < outside < 64
    assert metrics["clip_fraction"] == outside / 64
    assert metrics["policy_loss"] == pytest.approx(-objective.mean().item(), 1e-4)


@pytest.mark.parametrize(("lr", "is_clipped"), [(0, False), (0.05, True)])
def test_ppoc_clips_only_once_its_policy_has_moved(lr, is_clipped):
    settings = {"algorithm": "ppoc", "updates": 1, "rollout": 8, "lr": lr, "clip": 0.01}
    trainer = Trainer(LocalCollector(task("ppoc")), merge("toy", "gymnasium", [Layer(settings)]))
    [row] = [row for rows in trainer.ticks() for row in rows]
    assert row["clip_fraction"] > 0.5 if is_clipped else row["clip_fraction"] == 0


@pytest.mark.parametrize("name", NATURAL)
def test_a_natural_step_logs_the_plain_gradient_and_the_surrogate_that_it_reached(name):
    metrics, advantages, before, log_probs, ratio = updated(name)
    weights = [weight for weight in before.parameters() if weight.requires_grad]
    _, norm = by_autograd((log_probs * advantages).mean(), weights)
    assert metrics["grad_norm"] == pytest.approx(norm, 1e-4)
    assert metrics["policy_loss"] == pytest.approx(-(ratio * advantages).mean().item(), 1e-4)
    assert metrics["policy_loss"] < 0


def test_sac_vs_explained_variance_is_that_of_the_soft_value_without_padding():
    sac = build("sac_v", spec(3, 0, (2,)), hidden=(8,))
    stir(sac.critics), stir(sac.value)
    seen = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))
    batch = transitions(torch.zeros(8, 1), seen, weights=[1.0] * 6 + [0.0] * 2)
    with torch.no_grad():
        sample = sac.policy.sample(batch.inputs, None, sac.policy.noise(8, torch.Generator()))
        targets = sac.soft_value(sac.critics, batch.inputs, sample)[:6].numpy()
        errors = targets - sac.value(batch.inputs)[:6, 0].numpy()
    logged = sac.update(batch, 0)["explained_variance"].item()
    assert logged == pytest.approx(1 - errors.var() / targets.var(), 1e-4)


def test_curl_logs_its_contrastive_loss_which_for_alike_images_is_that_of_a_guess():
    shape = Spec({"observation": Sensor((8, 8, 1), "uint8")}, (-1.0,), (1.0,))
    inputs = Inputs(torch.zeros(4, 0), (torch.zeros(4, 8, 8, 1, dtype=torch.uint8),))
    batch = transitions(torch.zeros(4, 1))._replace(inputs=inputs, next_inputs=inputs)
    metrics = build("curl", shape, hidden=(8,)).update(batch, 0)
    assert metrics["contrastive_loss"].item() == pytest.approx(1.3863, 1e-4)  # log 4
    assert {"policy_loss", "grad_norm", "value_loss", "critic_grad_norm"} <= metrics.keys()
    assert all(map(is_documented, metrics))
