"""Small brains whose actions can be worked out by hand, and a scripted editor to play them in."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port, vector

node = helper.make_node


def model(inputs, nodes, constants, outputs):
    """`outputs` is a dictionary from names to whether they are integers."""
    declare, real, whole = helper.make_tensor_value_info, 1, onnx.TensorProto.INT64
    graph = helper.make_graph(
        nodes,
        "brain",
        [declare(name, real, ["batch", *shape]) for name, shape in inputs.items()],
        [declare(name, whole if is_whole else real, None) for name, is_whole in outputs.items()],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=4, opset_imports=[helper.make_opsetid("", 9)])


def linear(factor=0.5, **constants):
    """Its one action is its one observation times `factor`."""
    known = {"version_number": [3], "continuous_action_output_shape": [1], "factor": [factor]}
    nodes = [node("Mul", ["obs_0", "factor"], ["continuous_actions"])]
    return model({"obs_0": [1]}, nodes, known | constants, {"continuous_actions": False})


def one_step_episodes(*observations, **fields):
    seen = {"observations": [*observations] or [vector(0.5)], **fields}
    for tick in itertools.count():
        yield [{**ends(1, reward=1), **seen}] * bool(tick) + [decides(1, **seen)]


def in_editor(troupe, line, ticks, status=0, **options):
    """Run a command against a scene. Gives the player, the output and the messages."""
    (player := ScriptedPlayer(free_port(), ticks, **options)).start()
    result, out, err = troupe(f"-p {player.port} {line}")
    player.join(60)
    assert result == status, err
    return player, out, err


def answers(player, behavior="Ball?team=0"):
    """For each tick that got actions, a row for each agent: continuous, and then discrete."""
    ticks = [command.agent_actions[behavior].value for command in player.commands]
    return [[[*a.continuous_actions, *a.discrete_actions] for a in tick] for tick in ticks if tick]
