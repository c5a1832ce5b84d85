"""Users' encoders and networks, with dropout and batch normalization."""

import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Sensor, Spec
from tests.trainers import torchscript
from tests.trainers.runs import assert_same, signal_at
from tests.trainers.toys import Echo, build, spec, transitions, vector
from trainers import plugins
from trainers.batches import Inputs
from trainers.networks.custom import custom_modules
from trainers.optim.target import TargetNetwork

LAYERS = """
import time
import gymnasium, numpy as np, torch
from torch import nn
from torch.utils.checkpoint import checkpoint

PASSES = set()  # the class, whether it was in training mode, and whether there was a gradient
MASKS = []

class Logged(nn.Sequential):
    def forward(self, x):
        if x.any():  # a new module is tried out on zeros
            PASSES.add((type(self).__name__, self.training, torch.is_grad_enabled()))
        for layer in self:
            x = layer(x)
            time.sleep(1e-5 * self.training)  # which lets the other thread run
        return x

class Encoder(Logged):
    def __init__(self, shape):
        convolution = nn.Conv2d(shape[0], 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU()
        super().__init__(*convolution, nn.Flatten(), nn.Dropout(0.2))

class Layers(Logged):
    def __init__(self, inputs, outputs):
        first = nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.ReLU()
        super().__init__(*first, nn.Dropout(0.2), nn.Linear(16, outputs))

class Masked(nn.Linear):
    def forward(self, x):
        MASKS.append(nn.functional.dropout(torch.ones(64), 0.5, self.training).tolist())
        return super().forward(x)

class Lazy(nn.LazyLinear):
    def __init__(self, inputs, outputs):
        super().__init__(outputs)

class Checkpointed(Layers):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)

class Side(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.age = float(np.sum(action)) * self.side, self.age + 1
        return self.observe(), reward, self.age == 5, False, {}

    def observe(self):
        image = self.np_random.integers(128, size=(8, 8, 3))
        self.side = self.np_random.choice([-1, 1])
        image[:: self.side][:4] += 127
        return image.astype(np.uint8)

class DiscreteSide(Side):
    action_space = gymnasium.spaces.Discrete(2)
"""
COMMON = "-c 4 --set encoder=layers.py:Encoder --set network=layers.py:Layers"
COMMON += " --set batch_size=8 --set video_seconds=0"
ON_POLICY = "-e layers.py:Side -t 4 --set rollout=6 --set epochs=2"
REPLAY = "-t 16 --set prefill_steps=24 --set rollout=1 --set updates_per_frame=0.25"
RECURRENT = "-r --set memory_size=4 --set sequence_length=2"
RUNS = {
    "ppo": ON_POLICY,
    "recurrent ppo": f"{ON_POLICY} {RECURRENT}",
    "gail": f"{ON_POLICY} -a gail --demos side.pkl --set curiosity=0.1 --set cloning=1",
    "double dqn": f"{REPLAY} -e layers.py:DiscreteSide -a ddqn --set target_period=3",
    "recurrent dqn": f"{REPLAY} -e layers.py:DiscreteSide -a dqn {RECURRENT} --set burn_in=2",
    "sac": f"{REPLAY} -e layers.py:Side -a sac",
    "td3": f"{REPLAY} -e layers.py:Side -a td3",
}
IMAGES = np.random.default_rng(0).integers(256, size=(6, 8, 8, 3), dtype=np.uint8)
CAMERA = Spec({"camera": Sensor((8, 8, 3), "uint8")}, (-1.0,), (1.0,))


@pytest.fixture(autouse=True)
def files(troupe):
    Path("layers.py").write_text(LAYERS)
    Path("side.pkl").write_bytes(pickle.dumps([[IMAGES, np.zeros((6, 1), np.float32)]]))


def batch_counts(module):
    """How many batches each batch normalization has taken its statistics from."""
    return [int(count) for name, count in module.named_buffers() if name.endswith("tracked")]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_trains_in_training_mode_resumes_exactly_and_exports(troupe, monkeypatch, name):
    line, global_state = f"{COMMON} {RUNS[name]}", torch.get_rng_state()
    torchscript.remove(monkeypatch)
    assert troupe(f"{line} -n alone")[0] == 0
    assert torch.equal(torch.get_rng_state(), global_state)
    passes = plugins.load("layers.py:PASSES")
    assert {("Encoder", True, True), ("Layers", True, True)} <= passes
    assert not any(training and not has_gradient for _, training, has_gradient in passes)

    with torch.random.fork_rng():
        torch.manual_seed(1)  # which must make no difference
        signal_at(monkeypatch, 15)
        assert (troupe(f"{line} -n a")[0], troupe("--resume")[0]) == (130, 0)
    assert_same("a", "alone")

    passes.clear()
    assert troupe("-i --load a --iter 2")[0] == troupe("--load a --export a.onnx")[0] == 0
    policy = trainers.load("save_model/a")
    expected = policy.act(IMAGES)
    assert {training for _, training, _ in passes} == {False}
    assert min(batch_counts(policy)) > 0
    session = onnxruntime.InferenceSession("a.onnx")
    np.testing.assert_allclose(session.run(None, {"observation": IMAGES})[0], expected, atol=1e-5)

    assert troupe("--load a --export unity.onnx --set package_version=4.0.1")[0] == 0
    session = onnxruntime.InferenceSession("unity.onnx")
    feed = {value.name: np.ones([6, *value.shape[1:]], "f") for value in session.get_inputs()}
    feed["obs_0"] = np.moveaxis(IMAGES, -1, 1) / np.float32(255)
    if policy.memory_width:
        feed["recurrent_in"] *= 0
    kind = "continuous" if policy.spec.continuous else "discrete"
    [actions] = session.run([f"deterministic_{kind}_actions"], feed)
    np.testing.assert_allclose(actions.ravel(), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_network_with_dropout_and_batch_normalization_learns(algorithm):
    settings = {"network": "layers.py:Layers", "gamma": 0, "lr": 5e-3, "batch_size": 64}
    if algorithm == "ppo":
        settings |= {"rollout": 16, "epochs": 3, "updates": 25}
    else:
        settings |= {"prefill_steps": 200, "epsilon_frames": 400, "updates": 200}
    policy = trainers.train(Echo(0, (2,)), algorithm, progress=False, **settings).policy
    assert trainers.evaluate(policy, Echo(0, (2,)), episodes=100).return_mean > 4.5  # of 5


def test_dropout_differs_between_steps_and_between_twin_critics():
    sac = build("sac", spec(3, 1), network="layers.py:Masked")
    masks, batch = plugins.load("layers.py:MASKS"), transitions(torch.zeros(4, 1))
    masks.clear()
    for _ in range(3):
        sac.update(batch, 0)
    dropped = [tuple(mask) for mask in masks if 0 in mask]
    assert len(dropped) == len({*dropped}) == 3 * 3  # in each update, two critics and the actor


def test_a_shared_encoder_takes_statistics_only_from_the_critics_loss():
    sac = build("sac", CAMERA, encoder="layers.py:Encoder", hidden=(4,))
    inputs = sac.policy.inputs({"camera": torch.tensor(IMAGES)})
    sac.update(transitions(torch.zeros(6, 1))._replace(inputs=inputs, next_inputs=inputs), 0)
    assert batch_counts(sac.policy) == batch_counts(sac.critic_target.module) == [1]


def test_a_target_network_copies_batch_statistics_and_averages_weights():
    dqn = build("dqn", spec(3, 0, (2,)), network="layers.py:Layers", double=True, lr=0.1)
    target, before = TargetNetwork(dqn.policy), vector(dqn.policy)
    seen = torch.linspace(0, 9, 12).reshape(4, 3)
    dqn.update(transitions(torch.zeros(4, 1), seen), 0)
    assert (batch_counts(dqn.policy), batch_counts(target.module)) == ([1], [0])
    target.update(0.25)
    assert_close(vector(target.module), 0.75 * before + 0.25 * vector(dqn.policy))
    assert_close([*target.module.network.buffers()], [*dqn.policy.network.buffers()])


def test_a_lazy_layer_takes_its_weights_from_the_seed():
    state = torch.get_rng_state()
    first, again, other = (
        vector(build("ppo", spec(), seed, network="layers.py:Lazy").policy) for seed in (0, 0, 1)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_gradient_checkpointing_gives_the_same_weights():
    batch = transitions(torch.zeros(4, 1), torch.linspace(0, 9, 12).reshape(4, 3))
    weights = []
    for name in ("Layers", "Checkpointed"):
        dqn = build("dqn", spec(3, 0, (2,)), network=f"layers.py:{name}")
        dqn.update(batch, 0)
        weights.append(vector(dqn.policy))
    assert torch.equal(*weights)


def test_a_step_that_fails_names_the_cause_and_leaves_eval_mode():
    policy = build("ppo", spec(), network="layers.py:Layers").policy
    adam = trainers.Adam(policy, lambda inputs: policy.network(inputs).sum(), trainers.OnPolicy())
    with pytest.raises(trainers.UserError, match=r"Layers failed in forward.*more than 1 value"):
        adam.step((Inputs(torch.zeros(1, 3)),), lr=0.1)
    [custom] = custom_modules(policy)
    assert not any(module.training for module in custom.modules())
