"""Files that are no brains, uses that a brain does not have, and Unity's own example models."""

import contextlib
import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest

import trainers
from tests.envs.unity.scripted import actions, decides, ends, free_port, vector
from tests.trainers.inference.models import answers, in_editor, linear, node

DATA = Path(__file__).resolve().parents[4] / "shared" / "data" / "ml-agents"
needs_examples = pytest.mark.skipif(not DATA.is_dir(), reason="needs ML-Agents' example files")
# Sensors, continuous actions and branches, as in their scenes.
EXAMPLES = {
    "3DBall": ([(8,)], 2, []),
    "Basic": ([(20,)], 0, [3]),
    "Hallway": ([(105,), (3,)], 0, [5]),
    "Sorter": ([(20, 23), (10,), (8,)], 0, [3, 3, 3]),
    "Walker": ([(243,)], 39, []),
    "hybrid0vis8vec_2c_2_3d_v2_0": ([(8,)], 2, [2, 3]),
}


def changed(change):
    change((model := linear()).graph)
    return model.SerializeToString()


def with_external(tensor):
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.data")
    return tensor


def external_constant(graph):
    value = with_external(onnx.numpy_helper.from_array(np.float32([1])))
    graph.node.append(node("Constant", [], ["extra"], value=value))


def recurrent_of_version_2(graph):
    graph.CopyFrom(linear(version_number=[2]).graph)
    graph.input.append(onnx.helper.make_tensor_value_info("recurrent_in", 1, ["batch", 1, 8]))


LOOP = node("Loop", ["", ""], ["never"], body=linear().graph)
BAD_FILES = {
    "is no ONNX model": b"",
    "it is damaged": linear().SerializeToString()[:60],
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "weights in another file": changed(lambda graph: with_external(graph.initializer[2])),
    "which troupe does not read": changed(external_constant),
    "no operator 'Loop'": changed(lambda graph: graph.node.append(LOOP)),
    "no operator 'Mul'": changed(lambda graph: setattr(graph.node[0], "domain", "com.example")),
    "no valid version_number": changed(lambda graph: graph.initializer.pop(0)),
    "version 4": linear(version_number=[4]).SerializeToString(),
    "no valid continuous": linear(continuous_action_output_shape=[1e12]).SerializeToString(),
    "no actions": changed(lambda graph: graph.output.pop()),
    "its input 'x'": changed(lambda graph: setattr(graph.input[0], "name", "x")),
    "recurrent brain from": changed(recurrent_of_version_2),
    "does not run": changed(lambda graph: setattr(graph.node[0], "op_type", "Unheard")),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_before_unity_is_awaited(troupe, message):
    Path("b.onnx").write_bytes(BAD_FILES[message])
    Path("weights.data").write_bytes(bytes(4))
    status, _, err = troupe(f"-i --load b.onnx --set timeout=1 -p {free_port()}")
    assert status == 2 and message in err and len(err.splitlines()) == 1


def test_any_damage_gives_an_action_or_a_message(tmp_path):
    random, whole = np.random.default_rng(0), linear().SerializeToString()
    for _ in range(300):
        data = bytearray(whole)
        data[random.integers(len(data))] = random.integers(256)
        (tmp_path / "b.onnx").write_bytes(data)
        with contextlib.suppress(trainers.UserError):
            assert np.isfinite(trainers.load(tmp_path / "b.onnx").act([0.5])).all()


def test_a_missing_file_and_other_kinds_of_model_are_named_as_such(troupe):
    Path("b.sentis").write_bytes(bytes(9))
    assert "Only Unity reads b.sentis" in troupe("-i --load b.sentis")[2]
    assert "There is no file b.onnx" in troupe("-i --load b.onnx")[2]
    assert troupe("--load cartpole --export b.onnx")[0] == 0
    assert "b.onnx is a plain model" in troupe("-i --load b.onnx")[2]


def test_a_brain_cannot_be_trained_or_exported(troupe):
    onnx.save(linear(), "b.onnx")
    for line in ("-u", "--export c.onnx", "-i --export c.onnx"):
        status, _, err = troupe(f"--load b.onnx {line}")
        assert status == 2 and "-a bc --demos" in err
    brain = trainers.load("b.onnx")
    for use in (
        lambda: trainers.train("Pendulum-v1", load="b.onnx"),
        lambda: trainers.train("Pendulum-v1", load=brain),
        lambda: brain.save("c.pt"),
        lambda: brain.export("c.onnx"),
    ):
        with pytest.raises(trainers.UserError, match="brain"):
            use()
    assert [path.name for path in Path().iterdir()] == ["b.onnx"]


@needs_examples
@pytest.mark.parametrize("name", EXAMPLES)
def test_unitys_example_models_play_several_agents_and_obey_masks(troupe, name):
    shapes, continuous, branches = EXAMPLES[name]
    forbidden = [choice == 0 for size in branches for choice in range(size)]

    def scene(agents):
        for tick in itertools.count():
            reports = []
            for agent in agents:
                random = np.random.default_rng([tick, agent])
                sensors = [vector(*random.random(shape).flat, shape=shape) for shape in shapes]
                seen = {"observations": sensors, "action_mask": forbidden}
                reports += [ends(agent) | seen] * (tick == 5) + [decides(agent, **seen)]
            yield reports

    def play(agents, flags):
        line = f"-i --load {DATA / 'onnx' / name}.onnx --iter {len(agents)} {flags}"
        player, *_ = in_editor(troupe, line, scene(agents), brain=actions(continuous, branches))
        return np.array(answers(player)[:5])

    together, sampled = play([1, 2, 3], "--deterministic"), play([1, 2, 3], "")
    assert together[:, 1:2] == pytest.approx(play([2], "--deterministic"), abs=1e-5)
    assert sampled.shape == (5, 3, continuous + len(branches))
    assert (sampled[..., continuous:] > 0).all() and (together[..., continuous:] > 0).all()
    assert not continuous or (sampled != together).any()


@needs_examples
@pytest.mark.parametrize("name", ["3DBall", "Basic", "Sorter"])
def test_without_its_deterministic_outputs_a_brain_has_the_same_likeliest_actions(name, tmp_path):
    model = onnx.load(original := DATA / "onnx" / f"{name}.onnx")
    assert model.graph.output.pop().name.startswith("deterministic_")
    onnx.save(model, tmp_path / "b.onnx")
    random = np.random.default_rng(0)
    seen = {
        f"obs_{i}": random.normal(size=(50, *shape)) for i, shape in enumerate(EXAMPLES[name][0])
    }
    expected = trainers.load(original).act(seen)
    assert np.ptp(expected) and trainers.load(tmp_path / "b.onnx").act(seen) == pytest.approx(
        expected
    )
