"""Messages that real Unity players wrote, replayed over gRPC."""

from pathlib import Path

import numpy as np
import pytest
from google.protobuf.proto import parse_length_prefixed

from envs.batch import Sensor
from envs.unity.transport import compat
from tests.envs.unity.scripted import history, playing

DEMOS = Path(__file__).resolve().parents[4] / "shared" / "data" / "ml-agents" / "demos"
pytestmark = pytest.mark.skipif(not DEMOS.is_dir(), reason="Unity's recordings are not here")

Meta = compat.load("communicator_objects.demonstration_meta_pb2").DemonstrationMetaProto
Brain = compat.load("communicator_objects.brain_parameters_pb2").BrainParametersProto
Pair = compat.load("communicator_objects.agent_info_action_pair_pb2").AgentInfoActionPairProto

CAMERA = Sensor((84, 84, 3), "uint8", channels_first=True)
RECORDINGS = {
    "Expert3DBall": ("3DBallLearning", [Sensor((8,))], 2, ()),
    "ExpertBasic": ("BasicLearning", [Sensor((20,))], 0, (3,)),
    "ExpertPyramid": ("Pyramids", [*[Sensor((56,))] * 3, Sensor((4,))], 0, (5,)),
    "test": ("3DBall", [Sensor((8,))], 2, ()),
    "testdcvis": ("VisualFoodCollectorLearning", [CAMERA, Sensor((0,))], 0, (3, 3, 3, 2)),
    "testhybridvis": ("VisualFoodCollector", [CAMERA, Sensor((1,))], 3, (2,)),
}


def read(name, limit=200):
    """A recording's first reports, the ticks that replay them, and its behavior's parameters."""
    with (DEMOS / f"{name}.demo").open("rb") as file:
        count = parse_length_prefixed(Meta, file).number_steps
        file.seek(33)
        brain = parse_length_prefixed(Brain, file)
        infos = [parse_length_prefixed(Pair, file).agent_info for _ in range(min(count, limit))]
    parameters = {field.name: value for field, value in brain.ListFields()}
    return infos, [{brain.brain_name: [info]} for info in infos], parameters


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_real_scene_gets_its_spec(name):
    behavior, sensors, continuous, branches = RECORDINGS[name]
    _, ticks, brain = read(name, limit=1)
    with playing(ticks, brain=brain) as (env, _):
        spec = env.specs[behavior]
    assert list(spec.observations.values()) == sensors
    assert (spec.high, spec.branches) == ((1,) * continuous, branches)


@pytest.mark.parametrize("name", RECORDINGS)
def test_real_reports_arrive_as_they_were_recorded(name):
    process_pixels = compat.load("rpc_utils").process_pixels
    infos, ticks, brain = read(name)
    steps = [step[RECORDINGS[name][0]] for step in history(ticks, brain=brain)]
    is_first = True
    for info, step in zip(infos, steps, strict=True):
        assert step.slots.tolist() == [0]
        assert step.terminated.tolist() == [not info.max_step_reached] * info.done
        assert step.rewards.tolist() == [0 if is_first else info.reward]
        for sent, [row] in zip(info.observations, step.observations.values(), strict=True):
            if sent.compressed_data:
                np.testing.assert_allclose(row / 255, process_pixels(sent.compressed_data, 3), 1e-6)
            else:
                assert row.tolist() == sent.float_data.data[:]
        is_first = info.done
