"""No part of a file of demonstrations is silently dropped, swapped or clipped."""

import io
import itertools
import pickle
import random
import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import trainers
from envs import Sensor, Spec
from envs.gymnasium.actions import translate
from tests.trainers.crews import Pair
from tests.trainers.demonstrations.test_files import PILLBOX, SHAPE, fitted, pickled, saved
from trainers.batches import Episode
from trainers.demonstrations import episodes, npz, reading
from trainers.demonstrations.episodes import Demonstrations, InvalidFile

OBSERVED = np.arange(10.0).reshape(5, 2)
ACTIONS = np.array([0, 1, 2, 0, 1])
TORQUE = Spec({"observation": Sensor((2,))}, (-2.0,), (2.0,))


def dumped(folder, dumps, protocol=None):
    (folder / "a.pkl").write_bytes(b"".join(pickle.dumps(dump, protocol) for dump in dumps))
    return folder / "a.pkl"


def endings(path):
    return [(len(episode.actions), episode.terminated) for episode in fitted(path)]


@pytest.mark.parametrize("seed", range(40))
def test_episodes_read_the_same_however_they_are_spread_over_dumps(tmp_path, seed):
    rng = random.Random(seed)
    convert = rng.choice([np.array, list])
    form = rng.choice(
        [
            lambda observations, actions: [observations, actions],
            lambda observations, actions: (observations, actions, convert([0.0] * len(actions))),
            lambda observations, actions: {"states": observations, "actions": actions},
        ]
    )
    expected = [
        ([[rng.random(), number] for _ in range(length)], [[rng.randrange(3)]] * length)
        for number, length in enumerate([7, *(rng.randint(1, 7) for _ in range(8))])
    ]
    records = [form(convert(observations), convert(actions)) for observations, actions in expected]
    edges = [0, *sorted(rng.choices(range(10), k=3)), 9]
    dumps = records if seed % 2 else [records[a:b] for a, b in itertools.pairwise(edges)]
    read = fitted(dumped(tmp_path, dumps, seed % 6))
    for episode, (observations, actions) in zip(read, expected, strict=True):
        np.testing.assert_array_equal(episode.observations[0][:-1], np.float32(observations))
        assert (episode.actions.tolist(), episode.terminated) == (actions, len(actions) < 7)


@pytest.mark.parametrize("protocol", [2, 4])
def test_the_dumps_of_one_pickler_are_read_whole(tmp_path, protocol):
    with (tmp_path / "a.pkl").open("wb") as file:
        pickler = pickle.Pickler(file, protocol)
        for length in (2, 5, 3):
            pickler.dump({"obs": OBSERVED[:length].copy(), "acts": ACTIONS[:length].copy()})
    assert endings(tmp_path / "a.pkl") == [(2, True), (5, False), (3, True)]


def test_a_last_dump_that_is_cut_anywhere_or_followed_by_junk_is_refused(tmp_path):
    first = pickle.dumps([[OBSERVED, ACTIONS]])
    cut = [first[:end] for end in range(1, len(first))]
    for tail in [*cut, b"\n", b"\0" * 9, b"junk", first[:11] + b"]" + first, pickle.dumps("note")]:
        (tmp_path / "a.pkl").write_bytes(first + tail)
        with pytest.raises(trainers.UserError, match=r"a\.pkl "):
            fitted(tmp_path / "a.pkl")


@pytest.mark.parametrize(
    "key", ["terminals", "terminal", "Dones", "done", "terminated", "terminations", "is_terminal"]
)
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_flags_and_not_lengths_say_how_an_episode_ended(tmp_path, key, dtype):
    data = [
        {"observations": OBSERVED, "actions": ACTIONS, key: np.array([0, 0, 0, 0, 1], dtype)},
        {"observations": OBSERVED[:2], "actions": ACTIONS[:2], key: np.zeros(2, dtype)},
    ]
    assert endings(pickled(tmp_path, data)) == [(5, True), (2, False)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"terminal": True}, [(5, True)]),
        ({"terminals": [0, 1, 0, 0, 0]}, [(2, True), (3, False)]),
        ({"terminals": [[0], [0], [0], [0], [1]]}, [(5, True)]),
        ({"terminals": [0, 0, 0, 0, 1], "timeouts": [1, 0, 0, 0, 0]}, [(1, False), (4, True)]),
        (
            {"dones": [1, 0, 1, 0, 1], "timeouts": [1, 0, 0, 0, 1]},
            [(1, False), (2, True), (2, False)],
        ),
        ({"terminated": True, "truncated": True}, [(5, True)]),
        ({"truncations": [1, 0, 0, 0, 0]}, [(1, False), (4, False)]),
        ({"episode_starts": [1, 0, 1, 0, 0]}, [(2, True), (3, False)]),
        ({"next_obs": OBSERVED[[1, 0, 3, 4, 0]]}, [(2, False), (3, False)]),
        ({"episode_lengths": np.array([2, 3])}, [(2, True), (3, False)]),
        ({"episode_id": [7, 7, 7, 4, 4], "env_id": [0] * 5}, [(3, False), (2, True)]),
        (
            {"dones": [0, 1, 0, 0, 1], "infos": [*[{}] * 4, {"TimeLimit.truncated": True}]},
            [(2, True), (3, False)],
        ),
        ({"rewards": [0] * 5, "infos": [{}] * 5, "episode_return": 1}, [(5, False)]),
    ],
)
def test_one_sequence_is_cut_wherever_an_episode_ends(tmp_path, flags, expected):
    assert endings(pickled(tmp_path, {"obs": OBSERVED, "actions": ACTIONS, **flags})) == expected


def test_interleaved_copies_are_refused(tmp_path):
    with pytest.raises(trainers.UserError, match="interleaved, going by 'env_id'"):
        fitted(pickled(tmp_path, {"obs": OBSERVED, "actions": ACTIONS, "env_id": [0, 1, 0, 1, 0]}))


def test_flags_may_follow_the_rewards(tmp_path):
    rewards, ends = [1.0] * 5, [False, True, False, False, True]
    data = [(OBSERVED, ACTIONS, rewards, ends), (OBSERVED, ACTIONS, rewards, [0] * 5, ends)]
    assert endings(pickled(tmp_path, data)) == [(2, True), (3, True), (2, False), (3, False)]


def test_an_episode_does_not_lead_to_the_next_ones_first_observation(tmp_path):
    data = {"obs": OBSERVED, "actions": ACTIONS[:4], "dones": [0, 1, 0, 1]}
    lasts = [episode.observations[0][-1].tolist() for episode in fitted(pickled(tmp_path, data))]
    assert lasts == [[2, 3], [8, 9]]
    data["next_observations"] = [[2, 3], [-1, -1], [6, 7], [-2, -2]]
    lasts = [episode.observations[0][-1].tolist() for episode in fitted(pickled(tmp_path, data))]
    assert lasts == [[-1, -1], [-2, -2]]


def test_a_pickles_action_masks_are_kept(tmp_path):
    masks = [[True, True, False], [False, True, True]]
    [episode] = fitted(
        pickled(tmp_path, {"obs": OBSERVED[:2], "acts": [0, 1], "action_mask": masks})
    )
    assert episode.masks[:-1].tolist() == masks


def test_a_pickles_tuple_of_actions_is_in_its_spaces_order(tmp_path):
    space = spaces.Tuple([spaces.Discrete(2, start=1), spaces.Box(0, 2, (1,))])
    actions, _ = translate("task", space)
    shape = Spec(**{**vars(actions), "observations": {"observation": Sensor((2,))}})
    [episode] = fitted(pickled(tmp_path, [[OBSERVED[:1], [(1, 2.0)]]]), shape)
    assert episode.actions.tolist() == [[2.0, 0]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"finished": [0] * 5}, "a key 'finished', which docs"),
        ({"states": OBSERVED}, "both 'obs' and 'states'"),
        ({"dones": [0, 1]}, "2 done flags for 5 actions in episode 1"),
        ({"dones": [0.99] * 5}, "other than true and false"),
        ({"next_obs": OBSERVED[:, :1]}, "not shaped as its observations"),
        ([OBSERVED, ACTIONS, [False] * 5], "flags as the third item"),
        ([OBSERVED, ACTIONS, OBSERVED, [1] * 5], "other than rewards as the third item"),
        ([OBSERVED, ACTIONS, [0] * 5, OBSERVED], "other than true and false"),
    ],
)
def test_what_cannot_be_understood_is_refused(tmp_path, data, message):
    record = {"obs": OBSERVED, "actions": ACTIONS, **data} if isinstance(data, dict) else data
    with pytest.raises(trainers.UserError, match=message):
        fitted(pickled(tmp_path, [record]))


def test_flags_cannot_make_more_episodes_than_the_limit_allows(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "MAX_BYTES", 10**6)
    ones = np.ones(10**4, np.uint8)
    with pytest.raises(trainers.UserError, match=r"limit is .* a file\. Give"):
        fitted(pickled(tmp_path, {"obs": ones, "actions": ones, "dones": ones}))


def torques(folder, values):
    return fitted(pickled(folder, [[np.zeros((len(values), 2)), values]]), TORQUE)


@pytest.mark.parametrize(
    "values", [[-180, 180], np.linspace(-10, 10), [*[0] * 999, 90], np.linspace(0, 255)]
)
def test_actions_in_other_units_are_refused(tmp_path, values):
    with pytest.raises(trainers.UserError, match="in an action that runs from -2 to 2"):
        torques(tmp_path, values)


@pytest.mark.parametrize(("mean", "std"), [(0, 2), (3, 1)])
def test_a_gaussian_policys_unclipped_samples_are_taken(tmp_path, mean, std):
    values = np.random.default_rng(0).normal(mean, std, 10_000)
    assert len(torques(tmp_path, values)[0].actions) == 10_000


@pytest.mark.skipif(not PILLBOX.is_dir(), reason="pillbox's experts are not here")
def test_pillboxs_pendulum_v0_fits_pendulum_v1():
    space = gymnasium.make("Pendulum-v1").action_space
    shape = Spec({"observation": Sensor((3,))}, (*space.low,), (*space.high,))
    assert len(fitted(PILLBOX / "Pendulum-v0/demos.npz", shape)) == 25


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truncated": [0, 1]}, "an entry 'truncated', which its format has no place for"),
        ({"observation_1": np.zeros(5)}, "an entry 'observation_1'"),
        ({"terminated": ["True", "False"]}, "other than true and false"),
    ],
)
def test_an_archives_entry_is_never_ignored_or_misread(tmp_path, changes, message):
    with pytest.raises(trainers.UserError, match=message):
        fitted(saved(tmp_path, **changes))


def test_episodes_past_a_pillbox_files_count_are_not_dropped(tmp_path):
    record = {"states": OBSERVED, "actions": ACTIONS}
    np.savez(tmp_path / "a.npz", num_trajs=1, **{"0": record, "1": record})
    with pytest.raises(trainers.UserError, match="an entry '1'"):
        fitted(tmp_path / "a.npz")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archive_that_was_saved_to_twice_is_refused(tmp_path):
    path = saved(tmp_path)
    once, appended = path.read_bytes(), io.BytesIO(path.read_bytes())
    with zipfile.ZipFile(appended, "a") as archive:
        archive.writestr("actions.npy", archive.read("actions.npy"))
    for data in (once + once, appended.getvalue(), once + once[:100]):
        path.write_bytes(data)
        with pytest.raises(trainers.UserError, match=r"more than once|cut short"):
            fitted(path)


def recording(sensor, rows=2):
    shape = Spec({"observation": sensor}, branches=(3,))
    observations, masks = np.zeros((rows, *sensor.shape), sensor.dtype), np.ones((rows, 3), bool)
    episode = Episode(
        [observations], np.zeros((rows - 1, 1), "f"), True, masks, np.zeros(rows - 1, "f")
    )
    return Demonstrations("a.npz", [episode], shape, "agent")


def test_a_recording_of_over_a_million_numbers_a_step_is_read_back(tmp_path):
    npz.write(tmp_path / "a.npz", demos := recording(Sensor((2**20 + 1,))))
    assert reading.read(str(tmp_path / "a.npz")).spec == demos.spec


def test_a_recording_is_read_back_or_else_never_written(tmp_path, monkeypatch):
    demos, outcomes = recording(Sensor((2,)), 1000), set()
    for limit in range(18_000, 40_000, 500):  # its arrays have 20,000 bytes
        monkeypatch.setattr(episodes, "MAX_BYTES", limit)
        path = tmp_path / f"{limit}.npz"
        try:
            npz.write(path, demos)
        except InvalidFile:
            outcomes.add("refused")
            assert not path.exists()
        else:
            outcomes.add(len(fitted(path, SHAPE)[0].actions))
    assert outcomes == {"refused", 999}


@pytest.mark.parametrize("stray", ["fits none", "fits one that has its own"])
def test_a_file_that_no_behavior_would_learn_from_is_refused(tmp_path, stray):
    env, files = Pair(), []
    shapes = env.specs
    unused = SHAPE if stray == "fits none" else shapes["sign"]
    for name, shape in (shapes | {"old": unused}).items():
        observations, masks = (
            np.zeros((2, shape.width), "f"),
            np.ones((2, sum(shape.branches)), bool),
        )
        episode = Episode([observations], np.zeros((1, 1), "f"), True, masks, np.zeros(1, "f"))
        files.append(tmp_path / f"{name}.npz")
        npz.write(files[-1], Demonstrations(name, [episode], shape, name))
    with pytest.raises(trainers.UserError, match=r"No behavior would learn from .*old\.npz"):
        trainers.train(env, "bc", demos=files, updates=1, progress=False)


@pytest.mark.parametrize(
    ("error", "message"),
    [(MemoryError(), "not enough memory"), (OSError(5, "Input/output error"), "Input/output")],
)
def test_a_system_error_is_not_reported_as_a_damaged_archive(troupe, monkeypatch, error, message):
    def failing(*_):
        raise error

    np.savez("a.npz", version=1)
    monkeypatch.setattr(npz, "_entry", failing)
    status, _, err = troupe("-a bc --demos a.npz")
    assert (status, message in err, "damaged" in err) == (2, True, False)
