"""Each format that `--demos` reads, and the messages for invalid files."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import trainers
from envs import Sensor, Spec
from tests.trainers.toys import Toy, build, spec, stir
from tests.trainers.training.test_hardware import Everything
from trainers.demonstrations import episodes, npz, reading
from trainers.demonstrations.episodes import Demonstrations, episodes_for
from trainers.training.evaluation import Evaluation

PILLBOX = Path(__file__).resolve().parents[4] / "shared" / "data" / "pillbox"
SHAPE = spec(2, 0, (3,))


def recorded(env, policy, count):
    recorders = {}
    (evaluation := Evaluation({"agent": policy}, env, None)).play(count, 1000, recorders)
    played = evaluation.episodes["agent"]
    demos = recorders["agent"].episodes()
    return Demonstrations("a.npz", demos, recorders["agent"].spec, "agent"), played


def fitted(path, shape=SHAPE):
    return reading.read(str(path)).fitted("agent", shape)


def pickled(folder, data):
    (folder / "a.pkl").write_bytes(pickle.dumps(data))
    return folder / "a.pkl"


def saved(folder, **changes):
    arrays = {"version": 1, "lengths": [1, 2], "terminated": [True, False], "actions": [0, 1, 2]}
    arrays |= {"observations_0": np.arange(10).reshape(5, 2), **changes}
    np.savez(
        folder / "a.npz", **{name: values for name, values in arrays.items() if values is not None}
    )
    return folder / "a.npz"


def test_a_recording_has_every_sensor_and_what_the_policy_did_there(tmp_path):
    env = Everything()
    policy = stir(build("ppo", shape := env.specs["agent"], hidden=(4,)).policy)
    demos, played = recorded(env, policy, 7)
    npz.write(tmp_path / "a.npz", demos)
    assert reading.read(str(tmp_path / "a.npz")).spec == shape
    for episode, counted in zip(fitted(tmp_path / "a.npz", shape), played, strict=True):
        observations = dict(
            zip(shape.observations, (sensor[:-1] for sensor in episode.observations), strict=True)
        )
        np.testing.assert_allclose(
            policy.act(observations, episode.masks[:-1]), episode.actions, atol=1e-5
        )
        assert episode.rewards.sum() == pytest.approx(counted.total, abs=1e-5)
        assert (len(episode.actions), episode.terminated) == (5, True)
        assert not episode.masks[:-1, -1].any()


def test_short_episodes_are_not_favoured_in_a_recording():
    env = Toy(paces=(1, 1), length=(1, 9), terminal=False)
    demos, _ = recorded(env, build("ppo", spec(2, 1)).policy, 4)
    assert sorted(len(episode.actions) for episode in demos.episodes) == [1, 1, 9, 9]
    assert not any(episode.terminated for episode in demos.episodes)


def test_a_file_written_by_hand_needs_only_five_entries(tmp_path):
    first, second = fitted(saved(tmp_path))
    assert (first.observations[0].tolist(), first.terminated) == ([[0, 1], [2, 3]], True)
    assert (second.actions.tolist(), second.terminated) == ([[1], [2]], False)


@pytest.mark.parametrize("convert", [np.array, list, lambda rows: [*map(np.array, rows)]])
@pytest.mark.parametrize("kind", [list, tuple])
def test_a_pickled_episode_shorter_than_the_longest_has_terminated(tmp_path, convert, kind):
    data = [([[1, 2]], [7], [0.0]), ([[3, 4], [5, 6], [7, 8]], [8, 9], [0.0, 0.0])]
    shape = Spec({"observation": Sensor((2,))}, branches=(3,), first_choice=7)
    first, second = fitted(
        pickled(tmp_path, kind(kind(map(convert, record)) for record in data)), shape
    )
    assert (first.observations[0].tolist(), first.terminated) == ([[1, 2], [1, 2]], True)
    assert (second.actions.tolist(), second.terminated) == ([[1], [2]], False)
    assert second.observations[0][-1].tolist() == [7, 8]


@pytest.mark.skipif(not PILLBOX.is_dir(), reason="pillbox's experts are not here")
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v0", "HalfCheetahBulletEnv-v0"])
def test_pillboxs_files_are_read_as_numpy_reads_them(task):
    demos = reading.read(str(path := PILLBOX / task / "demos.npz"))
    with np.load(path, allow_pickle=True) as archive:
        assert (demos.task, len(demos.episodes)) == ({"env": task}, archive["num_trajs"])
        for number, episode in enumerate(demos.episodes):
            expected = archive[str(number)].item()
            np.testing.assert_array_equal(episode.observations[0][:-1], expected["states"])
            np.testing.assert_array_equal(episode.actions, expected["actions"])
            assert not episode.terminated


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 9}, "has format 9, and this troupe reads up to 2"),
        ({"version": None}, "not a file of demonstrations"),
        ({"lengths": None}, "has no entry 'lengths'"),
        ({"actions": [0, 1]}, "has 2 rows in 'actions', and needs 3"),
        ({"actions": ["a", "b", "c"]}, "other than numbers in 'actions'"),
        ({"actions": [0, 1, 3]}, "has 3 in a discrete action, which runs from 0 to 2"),
        ({"actions": [0, 1, 0.5]}, "has 0.5 in a discrete action"),
        ({"actions": np.zeros((3, 2))}, "other spaces: an action is 2 numbers"),
        ({"lengths": [0, 3]}, "lengths that are not whole numbers from 1"),
        ({"terminated": [True]}, "has 2 lengths, and 1 flags"),
        ({"observations_0": np.zeros((5, 3))}, r"other spaces: its observations are \[3\]"),
        ({"observations_0": np.full((5, 2), 1e39)}, "NaN or infinity in an observation"),
        ({"observations_1": np.zeros(5)}, "has 2 sensors"),
        ({"masks": np.ones((5, 2))}, r"masks of shape \[2\]"),
        ({"about": "{"}, "not as docs/reference/formats.md describes it"),
        ({"about": '{"layout": {"observations": 1}}'}, "not as docs/reference/formats.md"),
        ({"lengths": [], "terminated": [], "actions": [], "observations_0": []}, "no episodes"),
    ],
)
def test_a_faulty_archive_is_refused_with_the_cause(tmp_path, changes, message):
    with pytest.raises(trainers.UserError, match=rf"a\.npz .*{message}"):
        fitted(saved(tmp_path, **changes))


def test_a_branch_with_no_choice_left_where_an_episode_is_cut_short_allows_all(tmp_path):
    masks = np.ones((5, 4), bool)
    masks[-1] = True, False, False, False
    path = saved(tmp_path, actions=np.zeros((3, 2)), masks=masks)
    assert fitted(path, spec(2, 0, (2, 2)))[1].masks[-1].tolist() == [True, False, True, True]


def nested_lists(depth, width):
    nest = 0
    for _ in range(depth):
        nest = [nest] * width
    return [[nest, [0], [0]]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "has no episodes"),
        ({"a": 1}, "is not a list of"),
        ([[[[0, 0]] * 4, [0], [0]]], "has 4 observations for 1 actions in episode 1"),
        ([[[[0, 0], [0]], [0, 0], [0, 0]]], "uneven shapes"),
        ([[[{"a": 0}], [0], [0]]], "not plain numbers"),
        (nested_lists(5, 1000), "the limit is 4 GB"),
        (nested_lists(50, 1), "nested over 6 deep"),
    ],
)
def test_a_faulty_pickle_is_refused_with_the_cause(tmp_path, data, message):
    with pytest.raises(trainers.UserError, match=message):
        fitted(pickled(tmp_path, data))


@pytest.mark.parametrize("kind", ["npz", "pickle"])
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, kind):
    path = saved(tmp_path) if kind == "npz" else pickled(tmp_path, [[np.ones((1, 2)), [0], [0]]])
    whole = path.read_bytes()
    for end in [0, *range(2, len(whole), 7)]:
        path.write_bytes(whole[:end])
        with pytest.raises(trainers.UserError, match="cut short" if end else "is empty"):
            fitted(path)


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", version=np.zeros(10**6))
    monkeypatch.setattr(episodes, "MAX_BYTES", 10**6)
    with pytest.raises(trainers.UserError, match="the limit is"):
        fitted(tmp_path / "a.npz")


def test_a_recording_with_other_bounds_is_refused():
    demos, _ = recorded(Toy(), build("ppo", spec(2, 1)).policy, 1)
    with pytest.raises(trainers.UserError, match="other bounds"):
        demos.fitted("agent", Spec({"observation": Sensor((2,))}, (-1.0,), (2.0,)))


def test_a_behavior_gets_its_own_files_or_else_unclaimed_ones_that_fit():
    def file(behavior, width, mark):
        episode = episodes.Episode([np.zeros((2, width))], np.array([[mark]]), False)
        return Demonstrations("a.npz", [episode], spec(width, 0, (3,)), behavior)

    files, scene = [file("A?team=1", 2, 0), file("Old", 2, 1), file("Older", 5, 2)], {"A", "B", "C"}
    taken = [
        [episode.actions.item() for episode in episodes_for(name, SHAPE, files, scene)]
        for name in "AB"
    ]
    assert taken == [[0], [1]]
    with pytest.raises(trainers.UserError, match="no demonstrations for 'C'"):
        episodes_for("C", spec(9, 0, (3,)), files, scene)
    with pytest.raises(trainers.UserError, match=r"sensor 'observation' is \[2\], not \[5\]"):
        episodes_for("A", SHAPE, files, {"A"})


def test_the_archive_of_stable_baselines_is_split_where_its_episodes_start(tmp_path):
    observations, starts = np.arange(10.0).reshape(5, 2), [True, False, False, True, False]
    columns = {"actions": [[0], [1], [2], [0], [1]], "episode_starts": starts}
    columns |= {"rewards": np.ones(5), "episode_returns": [3.0, 2.0]}
    np.savez(tmp_path / "a.npz", obs=observations, **columns)
    first, second = fitted(tmp_path / "a.npz")
    assert (first.actions.tolist(), second.actions.tolist()) == ([[0], [1], [2]], [[0], [1]])
    assert second.observations[0].tolist() == [[6, 7], [8, 9], [8, 9]]
    np.savez(tmp_path / "a.npz", obs=[f"images/{step}.jpg" for step in range(5)], **columns)
    with pytest.raises(trainers.UserError, match="names of image files"):
        fitted(tmp_path / "a.npz")
