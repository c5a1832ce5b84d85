import math

import numpy as np
import pytest

from envs.batch import Sensor
from envs.errors import UserError
from envs.unity import camera
from tests.envs.unity.scripted import decides, ends, history, idle, playing, png, vector

FIRST, SECOND = np.random.default_rng(0).integers(256, size=(2, 4, 5, 3), dtype=np.uint8)
GREY = FIRST[..., :1].repeat(3, axis=2)
CHW, HWC = {"dimension_properties": [1, 2, 2]}, {"dimension_properties": [2, 2, 1]}


def sees(*observations, agent=1):
    return decides(agent, observations=observations)


def test_sensors_are_numbered_and_told_apart_by_their_dimensions():
    six, buffer = range(6), {"dimension_properties": [4, 1]}
    sent = [vector(1, 2), vector(*six, shape=[3, 2]), vector(*six, shape=[3, 2], **buffer)]
    sent += [vector(*six, shape=[1, 2, 3], **HWC), vector(*six, shape=[3, 1, 2], **CHW)]
    with playing([[sees(*sent)]], package="") as (env, _):
        observations = env.reset()["Ball"].observations
    assert env.specs["Ball"].observations == {
        "obs_0": Sensor((2,)),
        "obs_1": Sensor((3, 2)),
        "obs_2": Sensor((3, 2), form="entities"),
        "obs_3": Sensor((1, 2, 3), form="grid", channels_first=True),
        "obs_4": Sensor((1, 2, 3), form="grid", channels_first=True),
    }
    assert observations["obs_2"].tolist() == [[[0, 1], [2, 3], [4, 5]]]
    assert observations["obs_3"].tolist() == [[[[0, 1, 2], [3, 4, 5]]]]
    assert observations["obs_4"].tolist() == [[[[0, 2, 4], [1, 3, 5]]]]


PICTURES = {
    "channels last": (png(FIRST, shape=[4, 5, 3], **HWC), FIRST, FIRST),
    "channels first": (png(FIRST, shape=[3, 4, 5], **CHW), FIRST, FIRST),
    "order not given": (png(FIRST, shape=[3, 4, 5]), FIRST, FIRST),
    "grey": (png(GREY, shape=[1, 4, 5], **CHW), GREY[..., :1], GREY),
    "stacked": (png(FIRST, SECOND, shape=[6, 4, 5], **CHW), np.dstack([FIRST, SECOND]), SECOND),
    "stacked grey": (
        png(0 * GREY, GREY, shape=[4, 5, 2], compressed_channel_mapping=[0, 0, 0, 1, 1, 1], **HWC),
        np.dstack([0 * GREY[..., 0], GREY[..., 0]]),
        GREY,
    ),
    "padded": (
        png(SECOND, GREY, shape=[4, 5, 4], compressed_channel_mapping=[0, 1, 2, 3, -1, -1], **HWC),
        np.dstack([SECOND, GREY[..., 0]]),
        GREY,
    ),
}


@pytest.mark.parametrize(("sent", "expected", "filmed"), PICTURES.values(), ids=PICTURES)
def test_a_png_camera_becomes_bytes_with_channels_last(sent, expected, filmed):
    with playing([[sees(vector(0), sent)]]) as (env, _):
        images = env.reset()["Ball"].observations["obs_1"]
        sensor = Sensor(expected.shape, "uint8", channels_first=True)
        assert env.specs["Ball"].observations["obs_1"] == sensor
        np.testing.assert_array_equal(images, expected[None], strict=True)
        np.testing.assert_array_equal(env.render(), filmed, strict=True)


def test_an_uncompressed_camera_is_rendered_too():
    values = np.moveaxis(FIRST, -1, 0).ravel() / 255
    with playing([[sees(vector(*values, shape=[3, 4, 5], name="CameraSensor", **CHW))]]) as (
        env,
        _,
    ):
        np.testing.assert_array_equal(env.render(), FIRST, strict=True)


def test_a_message_may_exceed_four_megabytes():
    noise = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    image = png(noise, shape=noise.shape)
    [steps] = history([[sees(image, agent=agent) for agent in range(20)]])
    assert 20 * len(image["compressed_data"]) > 4 * 2**20
    np.testing.assert_array_equal(steps["Ball"].observations["obs_0"][19], noise)


def test_the_video_stays_with_one_agent_until_that_is_gone(monkeypatch):
    monkeypatch.setattr(camera, "MAX_ABSENCES", 2)
    one, two = (sees(png(p, shape=[4, 5, 3]), agent=a) for a, p in [(1, FIRST), (2, SECOND)])
    ticks = [[one, two], [two, one], [two], [{**one, "done": True}], [two], [two], [two]]
    with playing(ticks) as (env, _):
        steps, shows_first = env.reset(), []
        for _ in ticks[1:]:
            steps = idle(env, steps)
            shows_first.append(np.array_equal(env.render(), FIRST))
    assert shows_first == [True] * 5 + [False]


def test_a_scene_without_a_camera_says_why_there_is_no_video():
    with playing([[sees(vector(0), png(FIRST, shape=[4, 5, 3], name="GridSensor"))]]) as (env, _):
        assert env.make_eval_env(seed=0) is env.make_eval_env(seed=0, copies=4) is None
        with pytest.raises(UserError, match="has no camera sensor"):
            env.render()


FAULTS = {
    "NaN": (sees(vector(math.nan)), r"obs_0 \(Eyes\) of Ball holds NaN"),
    "size": (sees(vector(1, 2)), "has 2 numbers where it declared 1"),
    "count": (sees(vector(1), vector(2)), "different numbers of sensors"),
    "reward": (ends(1, reward=math.inf), "reward of Ball is NaN or infinite"),
}


@pytest.mark.parametrize(("report", "message"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_report_is_an_error_that_names_its_source(report, message):
    with pytest.raises(UserError, match=message):
        history([[sees(vector(0, name="Eyes"))], [report]])
