"""Reading demonstrations that hold only observations."""

import random

import numpy as np
import pytest

import trainers
from tests.trainers.algorithms.test_imitation import expert_buffer
from tests.trainers.demonstrations.test_files import fitted, pickled, saved
from tests.trainers.toys import build, spec

SEEN = np.arange(5.0).repeat(2).reshape(5, 2)


def steps(path):
    """Each (s, s', terminal) that the discriminator gets, with s as its row in `SEEN`."""
    batch = expert_buffer(fitted(path), build("gail", spec(2, 0, (3,))).policy).sample(500)
    columns = batch.inputs.vector[:, 0], batch.next_inputs.vector[:, 0], batch.discounts == 0
    return sorted({*zip(*(column.tolist() for column in columns), strict=True)})


def test_troupes_archive_needs_no_actions(tmp_path):
    path = saved(tmp_path, actions=None, observations_0=SEEN, masks=np.ones((5, 3)))
    assert steps(path) == [(0, 1, True), (2, 3, False), (3, 4, False)]


WHOLE = [(0, 1, False), (1, 2, False), (2, 3, False), (3, 4, False)]
CUT = [(0, 1, False), (2, 3, False), (3, 4, False)]


@pytest.mark.parametrize("kind", ["npz", "pickle"])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, WHOLE),
        ({"actions": None}, WHOLE),
        ({"rewards": [0] * 5}, WHOLE),
        ({"terminated": True}, [*WHOLE[:3], (3, 4, True)]),
        ({"terminated": [0, 0, 0, 1]}, [*WHOLE[:3], (3, 4, True)]),
        ({"terminated": [0, 0, 0, 0, 1]}, [*WHOLE, (4, 4, True)]),
        ({"timeouts": [0, 1, 0, 0, 1]}, CUT),
        ({"episode_lengths": [2, 3], "terminated": False}, CUT),
        ({"episode_id": [7, 7, 8, 8, 8], "terminated": False}, CUT),
        ({"episode_starts": [1, 0, 1, 0, 0]}, [CUT[0], (1, 1, True), *CUT[1:]]),
        ({"next_obs": SEEN + 9}, [(row, row + 9, False) for row in range(5)]),
    ],
)
def test_columns_give_the_steps_that_the_expert_took(tmp_path, kind, columns, expected):
    np.savez(path := tmp_path / "a.npz", obs=SEEN, **columns)
    assert steps(path if kind == "npz" else pickled(tmp_path, {"obs": SEEN, **columns})) == expected


def test_a_list_has_none_in_place_of_its_actions(tmp_path):
    assert steps(pickled(tmp_path, [SEEN, None])) == WHOLE
    data = [(SEEN[:2], None, [0], [True]), (SEEN[2:], None, [0] * 3, [False] * 3)]
    assert steps(pickled(tmp_path, data)) == [(0, 1, True), *CUT[1:]]


@pytest.mark.parametrize("seed", range(10))
def test_removing_the_actions_changes_nothing_else(tmp_path, seed):
    rng, records = random.Random(seed), []
    for _ in range(6):
        count, key = rng.randint(1, 6), rng.choice(["dones", "terminated", "timeouts", "rewards"])
        seen = [[rng.random(), 0] for _ in range(count + rng.randint(0, 1))]
        records.append({"obs": seen, key: rng.choices([0, 0, 1], k=count), "acts": [0] * count})
    before = fitted(pickled(tmp_path, records))
    for record in records:
        del record["acts"]
    for old, new in zip(before, fitted(pickled(tmp_path, records)), strict=True):
        np.testing.assert_array_equal(old.observations, new.observations)
        assert (old.terminated, old.has_actions, new.has_actions) == (new.terminated, True, False)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"actons": [0] * 5}, "a key 'actons'"),
        ({"dones": [0, 1]}, "2 done flags for 4 steps"),
        ({"lengths": [1, 2]}, "5 observations, but 'lengths' adds up to 3"),
        ({"obs": SEEN[:1]}, "has no episodes"),
        ({"obs": SEEN[:0]}, "has no episodes"),
        ({"obs": 1}, "no list of observations"),
        ({"obs": SEEN * np.nan}, "NaN"),
    ],
)
def test_what_cannot_be_understood_is_refused(tmp_path, columns, message):
    with pytest.raises(trainers.UserError, match=message):
        fitted(pickled(tmp_path, {"obs": SEEN, **columns}))
