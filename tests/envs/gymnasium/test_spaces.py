from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from envs import Sensor, Spec, UserError
from envs.gymnasium.spaces import Spaces

COIN = Discrete(2)
RANGES = (-1, 1), (3, 8)


@pytest.mark.parametrize(
    ("space", "sensor"),
    [
        (Box(-1, 1, (3,), np.float64), Sensor((3,))),
        (Box(0, 9, (), np.int32), Sensor(())),
        (Box(0, 255, (128,), np.uint8), Sensor((128,))),
        (Box(0, 255, (8, 6, 3), np.uint8), Sensor((8, 6, 3), "uint8")),
        (Box(0, 255, (8, 6, 5), np.uint8), Sensor((8, 6, 5))),
        (Discrete(3, start=-1), Sensor((), "int64", (-1, 2))),
        (MultiDiscrete([2, 5], start=[-1, 3]), Sensor((2,), "int64", (-1, 8), ranges=RANGES)),
        (MultiBinary([2, 3]), Sensor((2, 3))),
    ],
)
def test_a_plain_space_is_one_sensor(space, sensor):
    spaces = Spaces("Toy", space, COIN)
    assert spaces.spec.observations == {"observation": sensor}
    space.seed(0)
    samples = [space.sample(), space.sample()]
    stacked = spaces.stack([spaces.read(sample) for sample in samples])["observation"]
    np.testing.assert_array_equal(stacked, np.array(samples, sensor.dtype), strict=True)


def test_nested_spaces_are_named_by_key_and_index():
    space = Dict(arm=Tuple([Discrete(4), Dict(grip=Box(0, 1, (1,)))]), goal=Discrete(9))
    spaces = Spaces("Toy", space, COIN)
    stacked = spaces.stack([spaces.read({"goal": 8, "arm": (3, {"grip": [0.5]})})])
    expected = {"arm.0": [3], "arm.1.grip": [[0.5]], "goal": [8]}
    assert {name: values.tolist() for name, values in stacked.items()} == expected
    assert list(spaces.spec.observations) == list(expected)


@pytest.mark.parametrize(
    ("space", "fields", "row", "action"),
    [
        (Discrete(3, start=5), {"branches": (3,), "action_shape": (), "first_choice": 5}, [2], 7),
        (MultiDiscrete([2, 3]), {"branches": (2, 3)}, [1, 2], [1, 2]),
        (
            MultiDiscrete([[2], [3]], start=[[1], [1]]),
            {"branches": (2, 3), "action_shape": (2, 1), "first_choice": 1},
            [0, 2],
            [[1], [3]],
        ),
        (MultiBinary(2), {"branches": (2, 2), "switches": 2}, [1, 0], [1, 0]),
        (Box(-np.inf, np.inf, (1,)), {"low": (-np.inf,), "high": (np.inf,)}, [1e6], [1e6]),
        (Box(0, np.finfo("f").max, (1,)), {"low": (0,), "high": (np.inf,)}, [2], [2]),
        (Box(0, 0.1, (1,), np.float64), {"low": (0,), "high": (0.1,)}, [0.1], [0.1]),
        (Box(0, 9, (1,), np.int64), {"low": (0,), "high": (9,), "whole_numbers": True}, [2.8], [3]),
        (
            Box(0, 4, (2, 1)),
            {"low": (0, 0), "high": (4, 4), "action_shape": (2, 1)},
            [1, 2],
            [[1], [2]],
        ),
    ],
)
def test_an_action_is_converted_to_its_spaces_format(space, fields, row, action):
    spaces = Spaces("Toy", COIN, space)
    assert replace(spaces.spec, action_dtype=None) == Spec(spaces.spec.observations, **fields)
    rows = np.array([row], np.float32)
    (converted,) = spaces.to_env_actions(rows)
    assert space.contains(converted)
    assert np.array(converted).tolist() == action
    assert not np.shares_memory(converted, rows)


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (Dict(mission=Text(5)), COIN, "Toy observes a Text space"),
        (Dict(), COIN, "observes nothing"),
        (COIN, Tuple([COIN, Text(3)]), "Toy acts in a Text space"),
        (COIN, 4, "acts in a builtins.int"),
    ],
)
def test_an_unsupported_space_is_named(observations, actions, message):
    with pytest.raises(UserError, match=message):
        Spaces("Toy", observations, actions)


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (Box(0, 1, (3,)), [0.0], r"has shape \(1,\), not \(3,\)"),
        (Box(0, 1, ()), None, "cannot be read"),
        (Dict(goal=COIN), {"gaol": 1}, "observation 'goal' from Toy cannot be read"),
        (Discrete(3), 3, "is 3, outside 0 to 2"),
    ],
)
def test_an_observation_that_does_not_fit_its_space_is_refused(space, observation, message):
    spaces = Spaces("Toy", space, COIN)
    with pytest.raises(UserError, match=message):
        spaces.stack([spaces.read(observation)])
