import numpy as np
import pytest

from benchmarks.untuned import __main__ as untuned
from benchmarks.untuned.aggregate import normalized, stratified_iqm
from benchmarks.untuned.tasks import HELD_OUT, TUNING


def test_no_task_is_both_tuned_on_and_reported():
    tuning, held_out = ({task.id for task in tasks.values()} for tasks in (TUNING, HELD_OUT))
    assert (len(tuning), len(held_out), tuning & held_out) == (6, 6, set())


def test_scores_run_from_a_random_policy_to_each_tasks_best_run():
    scores = np.array([[[-10, 30], [10, -50]], [[1, 2], [0, 1]]])
    shares = normalized(scores, random=np.array([-10, 2]))
    assert shares.tolist() == [[[0, 1], [0.5, 0]], [[0, 0], [0, 0]]]


def test_the_interval_comes_from_the_seeds_and_not_from_the_tasks():
    assert stratified_iqm(np.repeat([[0], [0.2], [0.6], [1]], 3, 1)) == pytest.approx([0.4] * 3)
    value, low, high = stratified_iqm(np.array([[0, 0.5, 1]] * 4))
    assert low < value == 0.5 < high


@pytest.mark.parametrize(
    ("seconds", "again"),
    [
        ({"troupe": 10, "peer": 40}, ("peer", 25_000)),
        ({"troupe": 40, "peer": 10}, ("troupe", 100_000, 10)),
    ],
)
def test_the_slower_library_trains_again_in_the_faster_ones_time(seconds, again, monkeypatch):
    monkeypatch.setattr(untuned.Seed, "run", lambda _, *run: untuned.Run(run, seconds.get(run[0])))
    ours, theirs, *timed, _ = untuned.Seed("ppo", "DoorKey", 0, None).compare()
    expected = [ours.score, again] if again[0] == "peer" else [again, theirs.score]
    assert [run.score for run in timed] == expected
