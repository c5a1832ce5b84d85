"""How each space is read, and which values are refused."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import envs
from envs import UserError
from envs.gymnasium.spaces import Spaces
from tests.envs.spaces.habits import Shown, Signal

COIN = Discrete(2)


def pixels(*shape, high=255):
    return Box(0, high, shape, np.uint8)


def sensor_of(space):
    return Spaces("Toy", space, COIN).spec.observations["observation"]


def read(space, *observations):
    spaces = Spaces("Toy", space, COIN)
    return spaces.stack([*map(spaces.read, observations)])["observation"]


@pytest.mark.parametrize(
    ("space", "words"),
    [
        (Box(-1, 1, (1,)), "[1], read as 1 number"),
        (pixels(128), "[128], read as 128 numbers"),
        (pixels(4, 128), "[4, 128], read as 512 numbers"),
        (pixels(84, 64), "image of 84 x 64 with 1 channel, from 0 to 255"),
        (pixels(8, 6, 3), "image of 8 x 6 with 3 channels (last), from 0 to 255"),
        (pixels(84, 64, 12), "image of 84 x 64 with 12 channels (last), from 0 to 255"),
        (pixels(3, 48, 64), "image of 48 x 64 with 3 channels (first), from 0 to 255"),
        (pixels(4, 84, 84), "image of 84 x 84 with 4 channels (first), from 0 to 255"),
        (pixels(48, 32, 32), "image of 32 x 32 with 48 channels (first), from 0 to 255"),
        (pixels(4, 84, 64, 3), "84 x 64 with 4 frames, 12 channels in all (last), from 0 to 255"),
        (pixels(4, 3, 84, 64), "84 x 64 with 4 frames, 12 channels in all (first), from 0 to 255"),
        (pixels(6, 6, 2, high=1), "[6, 6, 2] bytes, read as 72 numbers"),
        (pixels(17, 19, 19, high=1), "[17, 19, 19], read as 6,137 numbers"),
        (pixels(64, 64, 1, high=7), "image of 64 x 64 with 1 channel (last), from 0 to 7"),
        (Box(0, 1, (4, 84, 84)), "image of 84 x 84 with 4 channels (first)"),
        (Box(0, 255, (40, 40, 3), np.int32), "with 3 channels (last), from 0 to 255"),
        (Box(-np.inf, np.inf, (3, 40, 40)), "read as 4,800 numbers"),
        (Box(0, 1, (50, 40)), "read as 2,000 numbers"),
        (MultiDiscrete([2, 1000], start=[10**9, 0]), "read as categories: 1,002 one-hot inputs"),
    ],
)
def test_a_space_is_read_as_it_was_meant(space, words):
    assert sensor_of(space).reading().endswith(words)


@pytest.mark.parametrize("seed", range(5))
def test_every_layout_gives_the_same_image_with_the_newest_frame_last(seed):
    random = np.random.default_rng(seed)
    stack, colors, height, width = *random.integers(1, 5, 2), *random.integers(16, 30, 2)
    frames = random.integers(256, size=(stack, height, width, colors), dtype=np.uint8)
    expected = np.dstack([*frames])
    for given in (frames, np.moveaxis(frames, 3, 1), expected, np.moveaxis(expected, 2, 0)):
        images = sensor_of(pixels(*given.shape)).as_images(given[None])
        np.testing.assert_array_equal(images, expected[None], strict=True)


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (pixels(2, 2, 1), np.full((2, 2, 1), 0.9), "0.9 in a space of bytes"),
        (pixels(4, 16, 16), np.full((4, 16, 16), -1.0), "-1 in a space of bytes"),
        (pixels(2, 2, 1), np.full((2, 2, 1), 300), "300 in a space of bytes"),
        (pixels(2, 2, 1), np.full((2, 2, 1), np.nan), "nan in a space of bytes"),
        (pixels(2, 2, 1, high=20), np.full((2, 2, 1), 10.5), "10.5 in a space of bytes"),
        (Box(0, 1, (32, 32, 3)), np.full((32, 32, 3), 200), "200, in an image up to 1"),
        (pixels(3, 16, 16), np.zeros((16, 16, 3)), r"has shape \(16, 16, 3\)"),
        (Box(0, 9, (3,)), [1], r"has shape \(1,\)"),
        (Discrete(3), 0.5, "is 0.5, which is not a whole number"),
        (MultiDiscrete([2, 9]), [5, 5], "is 5 in entry 0, outside 0 to 1"),
    ],
)
def test_what_cannot_be_right_is_an_error(space, observation, message):
    with pytest.raises(UserError, match=message):
        read(space, observation)


@pytest.mark.parametrize(
    ("space", "given", "expected"),
    [
        (Box(0, 9, (1,)), [3], [[3]]),
        (Box(0, 9, (2,)), [[[3, 4]]], [[3, 4]]),
        (Box(0, 9, (2, 1)), [(3, 4)], [[[3], [4]]]),
        (Box(0, 9, (2,)), [0, [1, 2]], [[0, 0], [1, 2]]),
        (pixels(1, 1, 3), [[[[7]]]], [[[[7, 7, 7]]]]),
        (Discrete(9), [np.array([3]), 4.0, True], [3, 4, 1]),
        (pixels(1, 2, 1), [[127.5, 3], [0.5, 0]], [[[[127], [3]]], [[[0], [0]]]]),
    ],
)
def test_a_sloppy_observation_with_one_meaning_is_read(space, given, expected):
    assert read(space, *given).tolist() == expected


def same_types(one, other):
    if isinstance(one, dict):
        return [*one] == [*other] and same_types(tuple(one.values()), tuple(other.values()))
    if isinstance(one, tuple):
        return type(other) is tuple and all(map(same_types, one, other))
    return (type(one), one.dtype, one.shape) == (type(other), other.dtype, other.shape)


@pytest.mark.parametrize(
    "space",
    [
        *(Discrete(3, start=-1), Discrete(3, dtype=np.int8), MultiDiscrete([2, 3], np.int32)),
        *(MultiBinary([2, 2]), Box(-1, 1, ()), Box(-1, 1, (2,), np.float64), pixels(2)),
        Dict(arm=Tuple([Discrete(2), Box(0, 1, ())]), keys=MultiBinary(3)),
    ],
    ids=str,
)
def test_an_action_has_the_type_that_its_space_samples(space):
    spaces = Spaces("Toy", COIN, space)
    [action] = spaces.to_env_actions(np.ones((1, spaces.spec.action_width), np.float32))
    assert same_types(space.sample(), action)


def ending_with(last, terminated):
    class Walk(Signal):
        observation_space = Dict(cell=Discrete(3), speed=Box(0, 9, (1,)))

        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return [{"cell": 0, "speed": 0}, None if terminated else []]

        def step(self, action):
            self.steps += 1
            if self.steps < 2:
                return {"cell": 2, "speed": 7}, np.ones(1), 0, None, {}
            return last, 1, terminated, not terminated, {}

    with envs.make(Walk, 1, frame_stack=2) as env:
        env.reset()
        return [env.step({"agent": np.zeros((1, 1), np.float32)})["agent"] for _ in range(2)][1]


@pytest.mark.parametrize(
    ("last", "terminated"),
    [
        *((None, True), (None, False), ([], True)),
        *(({"cell": 3, "speed": 0}, True), ({"cell": 1, "speed": np.nan}, True)),
    ],
)
def test_the_observation_before_stands_in_for_a_last_one_that_is_not_valid(last, terminated):
    step = ending_with(last, terminated)
    assert step.terminated.tolist() == [terminated]
    assert step.observations["cell"].tolist() == [[2, 2], [0, 0]]


def test_a_wrong_observation_at_a_time_limit_is_an_error_since_it_is_learned_from():
    with pytest.raises(UserError, match="is 3, outside 0 to 2"):
        ending_with({"cell": 3, "speed": 0}, terminated=False)


def test_frame_stack_adds_frames_to_an_image_with_channels_first_and_resize_is_refused():
    def make():
        return Shown(pixels(3, 16, 20), 200)

    with envs.make(make, 1, frame_stack=2) as env:
        assert env.specs["agent"].encoded[0].image_shape == (16, 20, 6)
        assert env.reset()["agent"].observations["observation"].shape == (1, 2, 3, 16, 20)
    with pytest.raises(UserError, match="resize takes single images of bytes with channels last"):
        envs.make(make, 1, resize=8)
