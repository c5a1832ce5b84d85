"""`critic_only`, `critic_hidden` and `activation`, in every algorithm."""

import itertools

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from torch import nn

import trainers
from envs import Sensor, Spec
from tests.envs.unity import scripted
from tests.trainers.api.small import PPO, QUIET, REPLAY, StopAt
from tests.trainers.export.importer import refusals
from tests.trainers.optim.test_compiled_steps import MEMORY, SMALL
from tests.trainers.runs import learned, rows
from tests.trainers.toys import FROM_IMAGES, build, stir, vector
from trainers import UserError, algorithms
from trainers.batches import Inputs, SequenceWindow
from trainers.checkpoint.device import held_by
from trainers.config.merge import Layer, merge
from trainers.export.model import to_model
from trainers.networks.mlp import MLP
from trainers.optim.adam import Adam
from trainers.setting_fields import fields
from trainers.training.learner import Learner

WITHOUT_CRITIC = ["bc", "qs", "dqn", "ddqn", "dddqn", "bootstrappeddqn", "sql", "maxsqn", "c51"]
WITHOUT_CRITIC += ["qrdqn", "iqn", "rainbow", "apex", "r2d2", "darqn"]
WITH_CRITIC = [name for name in algorithms.CLASSES if name not in WITHOUT_CRITIC]
PICTURE, CROWD = Sensor((8, 8, 1), "uint8"), Sensor((3, 2), form="entities")
SECRETS = {"vector": Sensor((2,)), "category": Sensor((), "int64", (1, 4))}
SECRETS |= {"picture": PICTURE, "entities": CROWD}


def spec_for(name, secret=SECRETS["vector"], **more):
    """The secret lies between two sensors that the policy reads."""
    sensors = {"a": Sensor((2,)), "secret.x": secret, "z": Sensor((1,)), **more}
    sensors |= {"camera": PICTURE} if name in FROM_IMAGES else {}
    if "continuous" in algorithms.find(name).actions:
        return Spec(sensors, (-1.0,), (1.0,))
    return Spec(sensors, branches=(5,))


def built(name, spec, **settings):
    layers = {} if name == "qs" else {"hidden": (8,), "activation": "elu"}
    algorithm = build(name, spec, critic_only=("secret",), **layers | settings)
    stir(algorithm.policy, 0.2 if spec.encoded else 0.5)
    algorithm.policy.update_normalizer(as_tensors(observe(spec, 9)))
    algorithm.policy.schedule_exploration(10**9)
    return algorithm


def observe(spec, seed, count=32):
    random = np.random.default_rng(seed)

    def draw(sensor):
        span = sensor.categories or ((0, 256) if sensor.dtype == "uint8" else (-2, 2))
        return random.uniform(*span, (count, *sensor.shape)).astype(sensor.dtype)

    return {name: draw(sensor) for name, sensor in spec.observations.items()}


def as_tensors(observations):
    return {name: torch.tensor(values) for name, values in observations.items()}


def without_secret(observations):
    return {name: values for name, values in observations.items() if "secret" not in name}


def actions(policy, seen):
    """From each way to act: in training, in a test, and by `act`."""
    state = np.zeros((32, policy.state_width), np.float32) if policy.state_width else None
    memory = state[:, : policy.memory_width] if policy.memory_width else None
    policy.reset()
    return np.column_stack(
        [
            policy.actor(np.random.default_rng(0))(seen, None, state)[0],
            policy.test_actor(np.random.default_rng(0))(seen, None, memory)[1],
            policy.act(seen),
        ]
    )


def critics(algorithm):
    """Each of its critics' networks, and a function from inputs to that one's values."""
    policy, action = algorithm.policy, torch.zeros(32, 1)
    if hasattr(algorithm, "learner"):
        return critics(algorithm.learner)
    if hasattr(algorithm, "manager"):
        [manager], [(worker, values)] = critics(algorithm.manager), critics(algorithm.worker)
        goal = torch.zeros(32, algorithm.manager.policy.spec.continuous)
        return [manager, (worker, lambda inputs: values(inputs.extended(goal)))]
    if network := getattr(algorithm, "discriminator", None):
        return [(network, lambda inputs: network(inputs.extended(action)))]
    if hasattr(algorithm, "embeddings"):
        embeddings = torch.zeros(32, 2 * algorithm.settings.embedding_size)
        return [(algorithm.critics, lambda inputs: algorithm.critics(inputs, action, embeddings))]
    if hasattr(algorithm, "average"):
        critic = algorithm.critic
        return [(critic, lambda inputs: critic.value(critic.encoder(inputs)))]
    if network := getattr(algorithm, "critics", None):
        width = policy.spec.continuous
        q = network, lambda inputs: network(inputs, policy.stored_action(action.expand(-1, width)))
        return [q, (algorithm.value,) * 2] if hasattr(algorithm, "value") else [q]
    network, present = algorithm.critic.network, torch.ones(32, 1, dtype=bool)
    if hasattr(network, "attention"):
        return [(network, lambda inputs: network(inputs, action, present))]
    return [(network, network)]


def assert_only_critics_read_the_secret(name, spec, **settings):
    algorithm, seen, other = built(name, spec, **settings), observe(spec, 0), observe(spec, 1)
    policy, changed = algorithm.policy, seen | {"secret.x": other["secret.x"]}
    assert np.array_equal(actions(policy, seen), actions(policy, changed))
    assert not np.array_equal(actions(policy, seen), actions(policy, seen | {"z": other["z"]}))
    policy.reset()
    assert np.array_equal(np.ravel(policy.act(without_secret(seen))), actions(policy, seen)[:, -1])
    memory = torch.zeros(32, policy.memory_width) if policy.memory_width else None
    for _, values in critics(algorithm) if name in WITH_CRITIC else ():
        before, after = (values(policy.inputs(as_tensors(x), memory)) for x in (seen, changed))
        assert not torch.allclose(before, after)
    return policy, seen


def assert_exports_without_the_secret(policy, seen):
    session = onnxruntime.InferenceSession(to_model(policy))
    feed = without_secret(seen)
    assert [port.name for port in session.get_inputs()] == [*feed]
    policy.reset()
    np.testing.assert_allclose(session.run(["action"], feed)[0], policy.act(seen), atol=1e-4)


@pytest.mark.parametrize("name", algorithms.CLASSES)
def test_a_privileged_value_changes_every_critic_and_no_action(name):
    assert_only_critics_read_the_secret(name, spec_for(name))


@pytest.mark.parametrize("rnn", [False, True])
@pytest.mark.parametrize("kind", SECRETS)
@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_any_kind_of_sensor_can_be_privileged_beside_encoders_and_memory(name, kind, rnn):
    spec = spec_for(name, SECRETS[kind], crowd=CROWD, camera=PICTURE)
    assert_only_critics_read_the_secret(name, spec, rnn=rnn, memory_size=4)


def test_a_recurrent_critic_gets_the_privileged_values_of_the_rows_that_it_values():
    encoder = built("td3", spec_for("td3"), rnn=True, memory_size=4).critics.encoder
    steps = torch.arange(6.0)[:, None].repeat(1, 5)  # two sequences: one step of burn-in, and two
    window = SequenceWindow(torch.ones(1, 2, 1, dtype=bool), output_rows=torch.tensor([3, 0]))
    state = encoder(Inputs(steps, memory=torch.zeros(2, 4), window=window))
    assert state[:, -2:].tolist() == [[5, 5], [2, 2]]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("sac", "qs", "oc", "hiro") else pytest.mark.slow)
        for name in algorithms.CLASSES
    ],
)
def test_a_plain_model_has_no_input_for_a_privileged_sensor(name):
    spec = spec_for(name)
    assert_exports_without_the_secret(built(name, spec).policy, observe(spec, 0))


@pytest.mark.parametrize(("name", "rnn"), [("ppo", False), ("ppo", True), ("td3", 0), ("dqn", 0)])
def test_a_privileged_picture_leaves_the_policy_acting_in_numpy_as_torch_does(name, rnn):
    spec = spec_for(name, **{"secret.y": PICTURE})
    policy, seen = built(name, spec, rnn=rnn).policy, observe(spec, 0)
    memory = np.zeros((32, policy.memory_width), np.float32) if rnn else None
    fast, plain = policy.actor(), policy.torch_actor()
    assert type(fast) is not type(plain)
    np.testing.assert_allclose(fast(seen, None, memory)[1], plain(seen, None, memory)[1], atol=1e-4)


@pytest.mark.parametrize("name", algorithms.CLASSES)
def test_critics_have_their_own_layers_and_the_policys_activation(name):
    assert ("critic_hidden" in fields(algorithms.find(name).Settings)) == (name in WITH_CRITIC)
    if name in WITHOUT_CRITIC:
        return
    algorithm = built(name, spec_for(name), hidden=(7,), critic_hidden=(11,))

    def first_layers(network):
        mlps = [part for part in network.modules() if isinstance(part, MLP)]
        return {(mlp.layers[0].out_features, mlp._activation) for mlp in mlps}

    assert (7, "elu") in first_layers(algorithm.policy)
    for network, _ in critics(algorithm):
        assert (11, "elu") in first_layers(network)
        assert all(
            layer.out_features != 7 for layer in network.modules() if type(layer) is nn.Linear
        )


class Lottery(gymnasium.Env):
    """Repeat a number. The reward also has a prize, which only the privileged part foretells."""

    def __init__(self, discrete=False, pictures=False, power=1):
        box = spaces.Box(-1, 1, (1,))
        secret, public = {"prize": box, "spare": box}, {"state": box}
        if pictures:
            public["camera"] = secret["map"] = spaces.Box(0, 255, (8, 8, 1), np.uint8)
        self.observation_space = spaces.Dict({"privileged": spaces.Dict(secret), **public})
        self.action_space = spaces.Discrete(2) if discrete else box
        self.power = power  # changes how the privileged part is shown, and nothing else

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.look(), {}

    def step(self, action):
        reward, self.age = 3 * self.prize - abs(np.sum(action) - self.state), self.age + 1
        return self.look(), float(reward), self.age == 5, False, {}

    def look(self):
        self.prize, self.state, spare = self.np_random.uniform(-1, 1, 3)
        secret = {"prize": np.float32([self.prize**self.power]), "spare": np.float32([spare])}
        seen = {"privileged": secret, "state": np.float32([self.state])}
        if "camera" in self.observation_space.spaces:
            seen["camera"], secret["map"] = self.np_random.integers(0, 256, (2, 8, 8, 1), np.uint8)
        return seen


LOTTERY = f"{__file__}:Lottery"
HIDING = QUIET | {"critic_only": ["privileged"], "copies": 2}


def test_a_critic_explains_the_rewards_that_only_privileged_values_foretell(troupe):
    settings = {"gamma": 0, "lr": 0.01, "rollout": 32, "epochs": 2, "activation": "elu"}
    line = " ".join(f"--set {key}={value}" for key, value in settings.items())
    line += " --set video_seconds=0 --set eval_episodes=2 --set hidden=8 --set critic_hidden=16"
    status, _, err = troupe(f"-n a -c 2 -t 20 {line} --set critic_only=[privileged] -e", LOTTERY)
    assert status == 0
    assert "privileged.prize: [1], read as 1 number, but not by the policy" in err
    assert float(rows("a")[-1]["explained_variance"]) > 0.8  # the prize is 95% of the variance
    policy, full = trainers.load("a"), Lottery().reset(seed=0)[0]
    assert policy.act(full) == policy.act({"state": full["state"]}) == policy.act(full["state"])
    assert policy.act(np.zeros((3, 1))).shape == (3, 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("priviliged.prize", "nearest is 'privileged.prize'"),
        ("priv", "critic_only: 'priv'.* are: privileged.prize, privileged.spare, state"),
        ("[state, privileged]", "hides every observation of 'agent'"),
        ({"state": 1}, "critic_only.* must be a list"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        trainers.train(Lottery, frames=1, **HIDING | {"critic_only": keys})


@pytest.mark.parametrize("keys", ["b,1", "[1, b]", "['b', '1']", ["b", 1], ("1", "b", "b")])
def test_keys_mean_the_same_however_they_are_written(keys):
    config = merge("toy", "gymnasium", [Layer({"critic_only": keys})])
    assert config.settings.critic_only == ("1", "b")


def test_a_new_run_takes_both_settings_from_its_checkpoint_and_refuses_others():
    first = trainers.train(Lottery, updates=1, critic_hidden=[3], **HIDING | PPO).policy
    second = trainers.train(Lottery, load=first, updates=1, **QUIET, rollout=8, copies=2).policy
    assert second.settings.critic_only == ("privileged",)
    for name, value in (("critic_only", ["state"]), ("critic_hidden", [5])):
        with pytest.raises(UserError, match=f"The checkpoint has {name}"):
            trainers.train(Lottery, load=first, updates=1, **QUIET, **{name: value})


def test_unity_sensors_go_by_their_names_and_keep_inputs_that_nothing_reads(troupe):
    def play(line, name="Truth"):
        sensors = [scripted.vector(1, 2, name=name), scripted.vector(3, name="VectorSensor")]
        ticks = itertools.repeat([scripted.decides(1, reward=1, observations=sensors)], 99)
        (player := scripted.ScriptedPlayer(scripted.free_port(), ticks)).start()
        return troupe(f"-u -p {player.port} {line}")

    small = "--set rollout=4 --set epochs=1 --set hidden=4 --set video_seconds=0"
    assert play(f"-n a -t 1 {small} --set activation=elu --set critic_only=Truth")[0] == 0
    assert troupe("--load a --export a.onnx")[0] == 0
    model = onnx.load("a.onnx")
    assert [port.name for port in model.graph.input] == ["obs_0", "obs_1"]
    assert {name for node in model.graph.node for name in node.input} & {"obs_0", "obs_1"} == {
        "obs_1"
    }
    assert refusals(model) == []
    feed = {"obs_0": np.float32([[9, 9]]), "obs_1": np.float32([[4]])}
    [action] = onnxruntime.InferenceSession("a.onnx").run(
        ["deterministic_continuous_actions"], feed
    )
    np.testing.assert_allclose(action, trainers.load("a").act([[4]]), atol=1e-6)
    status, _, err = play("--resume -n a -t 2", name="Renamed")
    assert (status, "obs_0 (Renamed), obs_1 (VectorSensor)" in err) == (2, True)


@pytest.fixture
def learners(monkeypatch):
    found, learn = [], Learner.learn_from
    monkeypatch.setattr(Learner, "learn_from", lambda *all: found.append(all[0]) or learn(*all))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", algorithms.CLASSES)
def test_privileged_values_change_what_is_learned_only_through_a_critic(troupe, learners, name):
    kind = algorithms.find(name)
    task = {"discrete": "continuous" not in kind.actions, "pictures": name in FROM_IMAGES}
    settings = {key: value for key, value in SMALL.items() if key in fields(kind.Settings)}
    settings |= HIDING | {"updates": 4}
    weights = []
    for power in (1, 3):
        settings["env_kwargs"] = task | {"power": power}
        if kind.Settings().imitates:
            trainers.train(LOTTERY, name=f"{power}", updates=1, **HIDING | PPO, env_kwargs=task)
            line = f"-i --load {power} --record {power}.npz --set env_kwargs.power={power}"
            assert troupe(f"{line} --iter 4 -e", LOTTERY)[0] == 0
            settings["demos"] = f"{power}.npz"
        weights.append(vector(trainers.train(LOTTERY, name, **settings).policy))
    assert torch.equal(*weights) == (name in WITHOUT_CRITIC)
    optimizers = [part for _, _, part in held_by(learners[-1].algorithm) if isinstance(part, Adam)]
    assert all(call for adam in optimizers for call in adam._step.compiled.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pictures", "more"),
    [
        ("ppo", False, MEMORY | {"overlap": True, "curiosity": 0.1, "rnd": 0.1}),
        ("ppo", True, {"normalize_at": "after"}),
        ("sac", True, MEMORY),
        ("td3", True, {"overlap": True}),
        ("aoc", False, {"normalize_at": "after"}),
        ("hiro", False, {"goal_steps": 2}),
    ],
)
def test_a_run_with_privileged_values_resumes_exactly_and_exports(troupe, name, pictures, more):
    settings = (PPO if name in ("ppo", "aoc") else REPLAY) | HIDING | more
    settings |= {"updates": 8, "critic_hidden": [5], "env_kwargs": {"pictures": pictures}}
    trainers.train(LOTTERY, name, name="whole", **settings)
    trainers.train(LOTTERY, name, name="parts", callbacks=[StopAt(3)], **settings)
    policy = trainers.train(LOTTERY, name="parts", resume=True, progress=False).policy
    assert learned("whole") == learned("parts")
    seen = {key: x for key, x in observe(policy.spec, 0).items() if "privileged" not in key}
    assert_exports_without_the_secret(policy, seen)
