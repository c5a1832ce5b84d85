"""Compiling steps changes what is learned by no more than rounding."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import trainers
from tests.trainers.crews import Pair
from tests.trainers.demonstrations.test_files import recorded
from tests.trainers.optim.test_step import traced_each_time
from tests.trainers.toys import FROM_IMAGES, TEAMS, Echo, build, spec, step_singly, stir, vector
from trainers import algorithms
from trainers.checkpoint import state
from trainers.config.merge import Layer, merge
from trainers.optim import compile as compiling
from trainers.optim.adam import Adam
from trainers.setting_fields import fields
from trainers.training.collector import LocalCollector, OfflineCollector
from trainers.training.trainer import Trainer

SMALL = {"hidden": [4], "rollout": 6, "epochs": 2, "batch_size": 8, "updates": 12, "anneal": True}
SMALL |= {"prefill_steps": 20, "target_period": 3, "round_frames": 10, "epsilon_frames": 40}
SMALL |= {"goal_steps": 2, "manager_period": 2, "updates_per_frame": 0.5}
MEMORY = {"rnn": True, "memory_size": 2, "sequence_length": 2}
PARTS = {
    "ppo": MEMORY | {"normalize_at": "after", "value_clip": 0.1, "adapt_kl": 0.01},
    "vpg": {"curiosity": 0.1, "gail_weight": 0.1, "cloning": 1, "cloning_frames": 100},
    "a2c": {"distribution": "beta", "discrete": "gumbel_softmax", "normalize_rewards": True},
    "dqn": MEMORY | {"noisy": True, "prioritized": True, "n_step": 3, "curiosity": 0.1},
    "sac": MEMORY | {"prioritized": True, "n_step": 3},
    "td3": {"rnd": 0.1, "rnd_gamma": 0.5, "gail_weight": 0.1, "gail_vail": True, "cloning": 1},
    "poca": {"rnd": 0.1, "rnd_gamma": 0.5},
    "bc": MEMORY,
}


class Masked(Echo):
    def masks(self, seen):
        return np.column_stack([np.ones((len(seen), 4), bool), seen[:, 0] > 0])


def task(name):
    """With every kind of action that it takes, and agents that decide at different paces."""
    actions, paces = algorithms.find(name).actions, (1, 2, 1)
    if name in TEAMS:
        return Pair()
    if "discrete" not in actions:
        return Echo(paces=paces)
    return Masked(int("continuous" in actions), (2, 3), paces)


def trained(name, more):
    env, known = task(name), fields(algorithms.find(name).Settings)
    settings = {key: value for key, value in SMALL.items() if key in known or key == "updates"}
    config = merge("toy", "gymnasium", [Layer({"algorithm": name, **settings, **more})])
    demos = []
    if config.settings.imitates:
        expert = stir(build("ppo", env.specs["agent"], hidden=(4,)).policy)
        demos.append(recorded(task(name), expert, 4)[0])
    trainer = Trainer(
        (OfflineCollector if config.is_offline else LocalCollector)(env), config, demos=demos
    )
    with trainer.hardware.in_use():
        list(trainer.ticks())
    return {
        name: leaf.numpy().tobytes() if isinstance(leaf, torch.Tensor) else leaf
        for name, leaf in state.leaves(state.capture(dict(trainer.learners)))
    }


def cases(*quick):
    """A table takes no steps, those of K-FAC are not compiled, and these tasks have no images."""
    every = [(name, {}) for name in algorithms.CLASSES if name not in ("qs", "acktr", *FROM_IMAGES)]
    return [
        pytest.param(name, more, marks=() if name in quick and not more else pytest.mark.slow)
        for name, more in [*every, *PARTS.items()]
    ]


@pytest.mark.parametrize(("name", "more"), cases("gail", "vmpo", "rainbow", "sac", "pd_ddpg"))
def test_every_compiled_step_of_a_built_in_algorithm_has_autograds_gradient(
    name, more, monkeypatch
):
    optimizers, step = set(), Adam.step

    def checked(self, batch, lr):
        loss, before = self._loss(*batch), self.first_moment.clone()
        expected = self._params.gradient(loss[0] if isinstance(loss, tuple) else loss)
        result = step(self, batch, lr)
        gradient = (self.first_moment - self._beta1 * before) / (1 - self._beta1) - self._floor
        scale = max(expected.abs().max().item(), before.abs().max().item(), 1e-2)
        assert_close(gradient, expected, rtol=1e-3, atol=1e-4 * scale)
        optimizers.add(self)
        return result

    monkeypatch.setattr(Adam, "step", checked)
    monkeypatch.setattr(Adam, "step_on_each", step_singly)
    trained(name, more | {"max_grad_norm": None})
    assert optimizers
    assert all(call for adam in optimizers for call in adam._step.compiled.values())


@pytest.mark.parametrize(("name", "more"), cases("trpo", "td3"))
def test_a_built_in_algorithm_keeps_no_value_from_the_step_that_was_traced(name, more, monkeypatch):
    reused = trained(name, more)
    monkeypatch.setattr(compiling, "CompiledStep", traced_each_time)
    assert reused == trained(name, more)


USERS = """
import dataclasses, random
import numpy as np, torch
from torch import nn
from troupe import trainers
from troupe.trainers.algorithms.ppo import PPO

LOG = []

class Loss(PPO):
    def __init__(self, *given):
        super().__init__(*given)
        self._random = random.Random(0), np.random.default_rng(0)
        self.calls = 0

    def loss(self, inputs, masks, *rest):
        self.calls += 1
        LOG.append(0.1)
        weight = sum(it.random() for it in self._random) + (sum(LOG) if self.calls % 3 else 0)
        entropy = self.policy.distribution(inputs, masks).entropy().mean()
        return super().loss(inputs, masks, *rest) - weight * entropy

class Rescheduled(PPO):
    def update(self, rollout, progress):
        self.settings = dataclasses.replace(self.settings, entropy=10 * progress)
        return super().update(rollout, progress)

class Around:
    Settings = PPO.Settings

    def __init__(self, *given):
        self.inner = PPO(*given)
        self.policy = self.inner.policy

    def update(self, rollout, progress):
        critic = self.inner.critic
        critic.settings = dataclasses.replace(critic.settings, value_weight=0.01 + progress)
        return self.inner.update(rollout, progress)

class Hooked(PPO):
    def update(self, rollout, progress):
        if not LOG:
            self.policy.network.register_forward_hook(lambda _, x, y: y * (1 + sum(LOG)))
        LOG.append(0.5)
        return super().update(rollout, progress)

class Warming(nn.Linear):
    calls = 0

    def forward(self, x):
        self.calls += torch.is_grad_enabled()
        return super().forward(x) * (1 + self.calls)
"""
POLE = "-e CartPole-v1 -c 2 -t 3 --set rollout=8 --set batch_size=8 --set video_seconds=0"


@pytest.mark.parametrize(
    "flags",
    [
        "-a {}:Loss",
        "-a {}:Rescheduled",
        "-a {}:Around",
        "-a {}:Hooked --set cloning=1 --demos cart.pkl",
        "--set network={}:Warming",
        "-a sac --prefill-steps 16 --set network={}:Warming",
    ],
)
def test_python_values_that_change_in_a_users_code_take_effect(troupe, monkeypatch, flags):
    Path("cart.pkl").write_bytes(pickle.dumps([[np.eye(4), [0, 1, 1, 0]]]))
    weights = []
    for run in ("compiled", "eager"):
        Path(f"{run}.py").write_text(USERS)
        assert troupe(f"{POLE} {flags.format(f'{run}.py')} -n {run}")[0] == 0
        weights.append(vector(trainers.load(run)))
        monkeypatch.setattr("trainers.optim.adam.compiler_for", lambda *_: lambda step: step)
    assert_close(*weights, rtol=1e-4, atol=1e-5)


def adam_on(module, loss):
    return trainers.Adam(module, loss, trainers.OnPolicy())


def test_a_number_that_changes_between_two_steps_of_a_users_loss_takes_effect():
    weights, goal = nn.ParameterList([torch.zeros(())]), 0.0
    adam = adam_on(weights, lambda: (weights[0] - goal).square())
    losses = []
    for goal in (1.0, 2.0, 3.0):  # noqa: B007
        losses.append(adam.step((), lr=0).item())
    assert losses == [1, 4, 9]


@pytest.mark.parametrize("how", ["rebound", "replaced", "shared"])
def test_adam_goes_on_training_weights_that_a_user_has_moved(how):
    weights = nn.ParameterList([torch.zeros(())])
    adam = adam_on(weights, lambda: -weights[0])
    adam.step((), lr=1)
    if how == "rebound":
        weights[0].data = weights[0].data.clamp(-9, 9)
    elif how == "replaced":
        weights[0] = nn.Parameter(weights[0].detach().clone())
    else:
        adam_on(weights, lambda: weights[0])
    adam.step((), lr=1)
    assert vector(weights).item() == pytest.approx(
        2, abs=0.01
    )  # under a constant gradient, lr a step


@pytest.mark.parametrize("at_first", [True, False])
def test_adam_refuses_a_weight_that_is_frozen_or_unfrozen_later(at_first):
    layer = nn.Linear(1, 1)
    layer.bias.requires_grad_(at_first)
    adam = adam_on(layer, lambda x: layer(x).sum())
    adam.step((torch.ones(1),), lr=1)
    layer.bias.requires_grad_(not at_first)
    with pytest.raises(trainers.UserError, match="'bias' was frozen, unfrozen or resized"):
        adam.step((torch.ones(1),), lr=1)


class Shifted(trainers.Policy):
    def distribution(self, inputs, masks):
        return self.head.distribution(self.network(inputs) + 0.5, self.log_std, masks)


@pytest.mark.parametrize("change", ["subclass", "hook", "layers"])
def test_a_policy_that_a_user_has_changed_acts_as_it_learns(change):
    kind = Shifted if change == "subclass" else trainers.Policy
    policy = kind(spec(3, 1), trainers.OnPolicy(), torch.Generator())
    if change == "hook":
        policy.network.register_forward_hook(lambda _, inputs, outputs: outputs + 0.5)
    elif change == "layers":
        policy.network.mlp = nn.Sequential(policy.network.mlp, nn.Sigmoid())
    _, actions = policy.actor()({"observation": np.zeros((1, 3), "f")}, None)
    assert actions.item() == 0.5
