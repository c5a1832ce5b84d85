"""Unity's `.demo` files: made here, and as real players wrote them."""

import io
import itertools

import numpy as np
import pytest
from google.protobuf.proto import serialize_length_prefixed

import envs
from tests.envs.unity.scripted import actions, decides, ends
from tests.envs.unity.test_recordings import DEMOS, RECORDINGS, Brain, Meta, Pair, read
from trainers.demonstrations import reading

with_unitys_files = pytest.mark.skipif(not DEMOS.is_dir(), reason="Unity's recordings are not here")


def demo(records, name="Ball?team=0", field="continuous_actions"):
    """Each record is a report and one continuous action."""
    file = io.BytesIO()
    serialize_length_prefixed(Meta(api_version=1, number_steps=len(records)), file)
    file.seek(33)
    serialize_length_prefixed(Brain(brain_name=name, **actions(1)), file)
    for info, action in records:
        pair = Pair(agent_info=info, action_info={field: [action]})
        serialize_length_prefixed(pair, file)
    return file.getvalue()


# In both, an action is a quarter of what the agent saw.
LATE = [(decides(1, 1), 0), (decides(1, 2, 5), 0.25), (ends(1, 9, 6), 0.5)]
LATE += [(decides(2, 3), 0), (ends(2, 9, 7, cut=True), 0.75)]
BESIDE = [(decides(1, 1), 0.25), (decides(1, 2, 5), 0.5), (ends(1, 3, 6), 0.75)]
BESIDE += [(decides(1, 4, 7), 1)]


def pairs(data):
    return [
        (episode["observations"][0][:-1, 0].tolist(), (4 * episode["actions"][:, 0]).tolist())
        for episode in data["episodes"]
    ]


ONE_ID = [({**info, "id": 1}, action) for info, action in LATE]


@pytest.mark.parametrize(
    ("records", "name"),
    [*itertools.product([LATE, ONE_ID], ["Ball", "Ball?team=0"]), (BESIDE, "Ball")],
)
def test_each_observation_gets_the_action_that_followed_it(tmp_path, records, name):
    (tmp_path / "a.demo").write_bytes(demo(records, name) + b"stray bytes")
    data = envs.read_demo(tmp_path / "a.demo")
    assert (data["behavior"], data["late"]) == ("Ball", records is not BESIDE)
    assert pairs(data) == [([1, 2], [1, 2]), ([3], [3])]
    assert [episode["rewards"].tolist() for episode in data["episodes"]] == [[5, 6], [7]]
    assert [episode["terminated"] for episode in data["episodes"]] == [True, False]
    assert pairs(envs.read_demo(tmp_path / "a.demo", late=records is BESIDE)) != pairs(data)


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    whole = demo(LATE)
    for end in range(len(whole)):
        (tmp_path / "a.demo").write_bytes(whole[:end])
        with pytest.raises(envs.UserError, match=r"a\.demo\. It is cut short"):
            envs.read_demo(tmp_path / "a.demo")


def test_a_recording_that_unpacks_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a.demo").write_bytes(demo(LATE))
    with pytest.raises(envs.UserError, match="which is the limit"):
        envs.read_demo(tmp_path / "a.demo", max_bytes=19)


def test_a_recording_that_was_never_closed_says_so(tmp_path):
    (tmp_path / "a.demo").write_bytes(demo([]))
    with pytest.raises(envs.UserError, match="did not close properly"):
        envs.read_demo(tmp_path / "a.demo")


@with_unitys_files
@pytest.mark.parametrize("name", RECORDINGS)
def test_a_real_recording_has_its_scenes_spec(name):
    behavior, sensors, continuous, branches = RECORDINGS[name]
    data = envs.read_demo(DEMOS / f"{name}.demo")
    assert (data["behavior"], [*data["spec"].observations.values()]) == (behavior, sensors)
    assert {episode["actions"].shape[1] for episode in data["episodes"]} == {
        continuous + len(branches)
    }
    assert data["late"] == (name in ("ExpertPyramid", "test", "testhybridvis"))


@with_unitys_files
@pytest.mark.parametrize("name", ["Expert3DBall", "test"])
def test_a_real_platform_tilts_as_the_action_beside_it_says(name):
    def match(late):
        episodes = envs.read_demo(DEMOS / f"{name}.demo", late)["episodes"]
        tilts = np.concatenate(
            [np.diff(episode["observations"][0][:-1, 0]) for episode in episodes]
        )
        actions = np.concatenate([episode["actions"][:-1, 0] for episode in episodes])
        return np.corrcoef(tilts, actions)[0, 1]

    assert match(None) > 0.99 > 0.7 > match(name != "test")


def test_a_recording_that_names_a_team_is_late_whatever_its_actions_look_like(tmp_path):
    (tmp_path / "a.demo").write_bytes(demo([(info, action or 1) for info, action in LATE]))
    data = envs.read_demo(tmp_path / "a.demo")
    assert (pairs(data), data["guessed"]) == ([([1, 2], [1, 2]), ([3], [3])], False)


def test_a_last_action_that_an_early_recorder_lost_is_not_made_up(tmp_path):
    stale = [(decides(1, 1), 0), (decides(1, 2), 0.25), (ends(1, 9), 0.25)]
    stale += [(decides(1, 3), 0), (ends(1, 9), 0)]
    (tmp_path / "a.demo").write_bytes(demo(stale, field="vector_actions_deprecated"))
    data = envs.read_demo(tmp_path / "a.demo")
    assert (pairs(data), data["episodes"][0]["terminated"]) == ([([1], [1])], False)
    (tmp_path / "a.demo").write_bytes(demo(stale))  # a later recorder, and a key that was held
    assert pairs(envs.read_demo(tmp_path / "a.demo")) == [([1, 2], [1, 1]), ([3], [0])]


@with_unitys_files
@pytest.mark.parametrize(("name", "endings"), [("test", 21), ("ExpertPyramid", 9)])
def test_a_real_recording_that_has_its_last_actions_keeps_them(name, endings):
    infos, *_ = read(name, limit=10_000)
    episodes = envs.read_demo(DEMOS / f"{name}.demo")["episodes"]
    last_rewards = [episode["rewards"][-1] for episode in episodes[:endings]]
    assert last_rewards == [info.reward for info in infos[1:] if info.done]


@with_unitys_files
@pytest.mark.parametrize("name", RECORDINGS)
def test_only_a_recording_from_before_teams_is_guessed_at(name, caplog):
    reading.read(str(DEMOS / f"{name}.demo"))
    assert ("late_actions" in caplog.text) == (name in ("Expert3DBall", "ExpertBasic", "testdcvis"))
