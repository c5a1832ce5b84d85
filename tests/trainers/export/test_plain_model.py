import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces

import trainers
from envs import Sensor, Spec
from envs.gymnasium.nesting import leaves
from envs.gymnasium.spaces import Spaces
from tests.envs.unity.test_demo import LATE, demo
from tests.trainers.export.test_export import HYBRID, SPECS, make, sense
from tests.trainers.toys import FROM_IMAGES, build, stir
from trainers import algorithms
from trainers.checkpoint.format import Checkpoint
from trainers.export.model import is_for_unity, to_model
from trainers.setting_fields import fields

ROOT = Path(__file__).parents[3]
FORMATS = ROOT / "tests/formats"
VECTOR = spaces.Box(-3, 3, (3,))


def policy_for(observation_space, action_space, **settings):
    return make(Spaces("task", observation_space, action_space).spec, **settings)


def opened(policy, settings=None):
    model = to_model(policy, settings)
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model)


def names(values):
    return [value.name for value in values]


def metadata(session):
    stored = session.get_modelmeta().custom_metadata_map
    return {key: json.loads(stored[key]) for key in stored if key != "troupe_version"}


def at(value, path):
    return at(value[path[0]], path[1:]) if path else value


def assert_agrees(policy, steps=4, rows=9):
    """With masks on every other step, and the state carried along."""
    session, spec, random = opened(policy), policy.spec, np.random.default_rng(0)
    state, seen = {}, []
    for step in range(steps):
        given = {name: sense(sensor, random, rows)[0] for name, sensor in spec.observations.items()}
        masks = {}
        if spec.branches and step % 2:
            masks["action_masks"] = random.random((rows, sum(spec.branches))) < 0.5
            masks["action_masks"][:, np.cumsum(spec.branches) - 1] = True
        outputs = session.run(None, given | masks | state)
        expected = policy.act(given, *masks.values())
        np.testing.assert_allclose(outputs[0], expected, atol=1e-4, strict=True)
        state = {"recurrent_in": outputs[-1]} if policy.memory_width else {}
        seen.append(expected)
    assert len(np.unique(np.concatenate(seen), axis=0)) > 1


def test_the_manuals_script_balances_the_pole_without_troupe_or_torch(troupe):
    page = (ROOT / "docs/reference/onnx.md").read_text("utf-8")
    assert troupe(re.search(r"python run\.py (.*)", page)[1])[:2] == (0, "Model: cartpole.onnx\n")
    blocked = dict.fromkeys(["troupe", "trainers", "envs", "torch", "onnx"])  # None fails an import
    script = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    code = f"import sys; sys.modules.update({blocked})\n{script}"
    played = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (played.stdout, played.returncode) == ("500.0\n", 0), played.stderr
    assert names(onnx.load("cartpole.onnx").graph.input) == ["observation"]
    session = onnxruntime.InferenceSession("cartpole.onnx")
    shown = map(json.loads, re.search(r"```json\n(.*?)```", page, re.DOTALL)[1].splitlines())
    assert [*shown] == [metadata(session)[f"{kind}_space"] for kind in ("observation", "action")]
    release = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert session.get_modelmeta().custom_metadata_map["troupe_version"] == release


def test_a_new_export_has_the_layout_of_the_stored_one_of_its_format(troupe):
    assert troupe("--export a.onnx --load", FORMATS / "v1/pendulum")[0] == 0
    new = onnxruntime.InferenceSession("a.onnx")
    old = onnxruntime.InferenceSession(FORMATS / f"onnx/v{metadata(new)['format_version']}.onnx")
    assert metadata(new) == metadata(old)
    [(observation, action)] = json.loads((FORMATS / "v1/pendulum/acts.json").read_text()).values()
    for session in (new, old):
        assert names(session.get_outputs()) == ["action", "sampled_action"]
        outputs = session.run(None, {"observation": np.float32([observation])})
        assert outputs[0][0] == pytest.approx(action, rel=1e-4)


def every_algorithm():
    """One algorithm for each class of policy is in the default tests."""
    seen = set()
    for name in algorithms.CLASSES:
        cls = algorithms.find(name)
        may_recur = "rnn" in fields(cls.Settings) and name not in ("qs", "advil")
        for actions in cls.actions:
            for rnn in (False, True) if may_recur else (False,):
                marks = pytest.mark.slow if cls.Policy in seen else ()
                seen.add(cls.Policy)
                yield pytest.param(name, actions, rnn, marks=marks)


@pytest.mark.parametrize(("name", "actions", "rnn"), [*every_algorithm()])
def test_every_algorithms_model_acts_as_its_policy_does(name, actions, rnn):
    sensor = Sensor((8, 8, 1), "uint8") if name in FROM_IMAGES else Sensor((3,))
    kinds = {"discrete": {"branches": (3, 4)}, "continuous": {"low": (0, -3), "high": (2, 1)}}
    spec = Spec({"observation": sensor}, **kinds[actions])
    assert_agrees(stir(build(name, spec, **{"rnn": True} if rnn else {}).policy, 0.1), steps=12)


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        *((SPECS[name], {}) for name in ("rays", "entities", "cameras", "gymnasium")),
        (HYBRID, {"distribution": "beta", "discrete": "gumbel_softmax"}),
        (HYBRID, {"rnn": True, "cell": "lstm", "normalize_at": "after"}),
        (Spec({"eye": Sensor((9, 9, 3), "uint8", misread="dimmed")}, (-1,), (1,)), {"rnn": True}),
        (Spec({"map": Sensor((4, 5, 3), form="grid", misread="scrambled")}, (-1,), (1,)), {}),
    ],
)
def test_every_kind_of_sensor_and_distribution_is_exported(spec, settings):
    assert_agrees(make(spec, **settings))


KEYS = ["action", "action_masks", "recurrent_in", "input_1", "7", "é /:", "policy.log_std"]


def random_space(random, observed, depth=0):
    shape = tuple(random.integers(1, 4, random.integers(1, 3)).tolist())
    low = random.integers(-9, 9, shape)
    high = low + random.integers(1, 9, shape)
    if depth < 2 and random.random() < 0.6 - 0.3 * depth:
        parts = [random_space(random, observed, depth + 1) for _ in range(random.integers(1, 4))]
        keys = random.permutation(KEYS).tolist()
        is_tuple = random.random() < 0.4
        return spaces.Tuple(parts) if is_tuple else spaces.Dict([*zip(keys, parts, strict=False)])
    choices = [
        spaces.Box(np.float32(low), np.float32(high)),
        spaces.Box(np.float32(low), np.float32(np.where(high % 2, np.inf, high))),
        spaces.Box(0, 255, (5, 4, 3), np.uint8) if observed else spaces.Box(-2, 5, ()),
        spaces.Box(low, high, dtype=np.int64),
        spaces.Discrete(int(random.integers(1, 5)), start=int(low.flat[0])),
        spaces.MultiDiscrete(high - low, start=low),
        spaces.MultiDiscrete(high - low),
        spaces.MultiBinary(shape),
    ]
    return choices[random.integers(len(choices))]


def rebuilt(described):
    """The Gymnasium space that the manual says an action's metadata describes."""
    kind, shape = described["type"], described["shape"]
    if kind == "Box":
        low, high = (np.array(described[key], float) for key in ("low", "high"))
        low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        dtype = described["dtype"]
        return spaces.Box(low.astype(dtype), high.astype(dtype), tuple(shape), dtype)
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape)
    return getattr(spaces, kind)(described["n"], start=described["start"])


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 100))]
)
def test_any_spaces_observations_go_in_by_name_and_its_actions_come_out_first(seed):
    random = np.random.default_rng(seed)
    observation_space, action_space = random_space(random, True), random_space(random, False)
    observation_space.seed(seed)
    policy = policy_for(observation_space, action_space, rnn=seed % 3 == 0)
    session, state = opened(policy), {}
    paths = {
        ".".join(map(str, path)) or "observation": path for path, _ in leaves(observation_space)
    }
    assert names(session.get_inputs()) == [*paths]
    described, parts = metadata(session), [*leaves(action_space)]
    assert [*described["action_space"]] == names(session.get_outputs())[: len(parts)]
    assert [(tuple(it["path"]), rebuilt(it)) for it in described["action_space"].values()] == parts
    for _ in range(3):
        observation = observation_space.sample()
        feed = {
            name: np.array([at(observation, paths[name])], space["dtype"])
            for name, space in described["observation_space"].items()
        }
        outputs = session.run(None, feed | state)
        expected = policy.act({name: values[0] for name, values in feed.items()})
        for index, (path, space) in enumerate(parts):
            action, sampled = outputs[index][0], outputs[len(parts) + index][0]
            acted, own_type = at(expected, path), action.astype(space.dtype)
            np.testing.assert_allclose(own_type, acted, atol=1e-4, strict=True)
            assert np.asarray(action) in space
            assert np.asarray(sampled) in space
        if described["state_size"]:
            state = {session.get_overridable_initializers()[-1].name: outputs[-1]}


def test_the_observations_keys_keep_their_names_and_the_models_own_give_way():
    keys = ["action", "action_", "action_masks", "policy.network.mlp.layers.0.weight"]
    actions = spaces.Dict(arm=spaces.Tuple([VECTOR]), move=spaces.Discrete(3))
    observations = spaces.Dict([(key, VECTOR) for key in keys])
    session = opened(policy_for(observations, spaces.Discrete(3)))
    assert names(session.get_inputs()) == keys
    assert names(session.get_overridable_initializers()) == ["action_masks_"]
    assert names(session.get_outputs()) == ["action__", "sampled_action"]
    nested = names(opened(policy_for(VECTOR, actions)).get_outputs())
    assert nested == ["action.arm.0", "action.move", "sampled_action.arm.0", "sampled_action.move"]


def test_sampled_actions_follow_the_policys_distribution():
    policy = policy_for(VECTOR, spaces.Tuple([spaces.Box(2, 6, (1,)), spaces.Discrete(3, start=5)]))
    seen = np.full((40_000, 3), 3, np.float32)
    drawn = opened(policy).run(["sampled_action.0", "sampled_action.1"], {"observation": seen})
    wanted = policy.actor(np.random.default_rng(0))({"": seen}, None)[1] + [0, 5]
    for statistic in (np.mean, np.std):
        assert statistic(np.column_stack(drawn), 0) == pytest.approx(statistic(wanted, 0), abs=0.04)


def test_an_infinite_observation_is_clipped_as_the_policy_clips_it():
    policy, seen = policy_for(VECTOR, VECTOR), np.float32([[np.inf, 0, -np.inf]])
    action = opened(policy).run(None, {"observation": seen})[0]
    np.testing.assert_allclose(action, policy.act(seen), atol=1e-5, equal_nan=False)


def test_preprocessing_is_named_in_a_warning_and_in_the_metadata(troupe):
    line = "-e CartPole-v1 -n a -c 1 -t 1 --set rollout=4 --set video_seconds=0"
    assert troupe(f"{line} --set frame_stack=3 --set action_repeat=2")[0] == 0
    status, _, err = troupe("--load a --export a.onnx")
    assert (status, "frame_stack=3, action_repeat=2" in err) == (0, True)
    described = metadata(onnxruntime.InferenceSession("a.onnx"))
    assert described["preprocessing"] == {"frame_stack": 3, "action_repeat": 2}
    assert described["observation_space"]["observation"]["shape"] == [3, 4]
    assert metadata(opened(policy_for(VECTOR, VECTOR)))["preprocessing"] is None


def test_a_stored_policy_is_for_unity_only_if_it_was_trained_there():
    answers = set()
    for path in [*FORMATS.rglob("last.pt"), ROOT / "save_model/pretrained/walker.pt"]:
        checkpoint = Checkpoint.read(path)
        answers.add(expected := checkpoint.config["env"] == "unity")
        for behavior, policy in checkpoint.policies().items():
            for settings in (checkpoint.settings(behavior), None):
                assert is_for_unity(policy, settings, None) == expected, path
    assert answers == {True, False}


def test_a_clone_of_a_unity_recording_is_exported_for_unity(troupe):
    Path("Me.demo").write_bytes(demo(LATE))
    assert troupe("-a bc --demos Me.demo -n me -t 1")[0] == 0
    assert troupe("--load me --export a.onnx")[:2] == (0, "Brain: a.onnx\n")
    [brain] = Path("save_model/me").glob("*.onnx")
    assert Path("a.onnx").read_bytes() == to_model(trainers.load("me")) == brain.read_bytes()


def test_a_task_whose_keys_look_like_unitys_sensors_still_gets_a_plain_model():
    policy = policy_for(spaces.Dict(obs_0=VECTOR), spaces.Box(-1, 1, (2,)))
    assert names(opened(policy, {"env": "mine.py:Task"}).get_outputs())[0] == "action"


def test_a_package_version_gives_any_policy_unitys_layout_and_leaves_the_policy_alone(troupe):
    line = "--load cartpole --export a.onnx --set package_version=4.0.1"
    assert troupe(line)[:2] == (0, "Brain: a.onnx\n")
    session = onnxruntime.InferenceSession("a.onnx")
    assert names(session.get_inputs()) == ["obs_0", "action_masks"]
    policy = trainers.load("cartpole")
    assert to_model(policy, package_version="4.0.1") == Path("a.onnx").read_bytes()
    assert policy.spec.package_version is None
