import itertools
import statistics
from types import SimpleNamespace

import numpy as np
import pytest

from tests.trainers.crews import report, spec
from trainers.config.merge import Layer, merge
from trainers.training.collector import LocalCollector
from trainers.training.scores.episodes import EpisodeTracker
from trainers.training.trainer import Trainer


def lessons(**criteria):
    first = {"value": 1, "completion_criteria": {"signal_smoothing": False, **criteria}}
    return {"curriculum": [first, {"value": 2}]}


def trainer(rewards, parameters, start=None, group_reward=0, **settings):
    """One agent, whose episodes take one step and earn `rewards`. An update follows every ten."""
    agent, rewards = (0, 1, 0, 0), iter(rewards)

    def step(_):
        return {"a": report([agent], [(0, 1, 0, next(rewards))], group_rewards=[group_reward, 0])}

    env = SimpleNamespace(specs={"a": spec(1)}, kind="editor", step=step, snapshot=lambda: None)
    env.reset, env.set_parameters = lambda: {"a": report([agent])}, lambda *_: None
    env.statistics = env.wrapper_state = dict
    settings |= {"environment_parameters": parameters, "hidden": [], "rollout": 10, "epochs": 1}
    return Trainer(
        LocalCollector(env), merge("unity", "editor", [Layer(settings)]), start, bool(start)
    )


def advances_at(trainer, name="wall", limit=400):
    """After how many episodes."""
    for _ in itertools.islice(trainer.ticks(), limit + 1):
        if trainer.curriculum.lessons()[name]:
            return trainer.total("episodes")
    return None


@pytest.mark.parametrize(("length", "window"), [(5, 5), (30, 30), (250, 250), (0, 100)])
def test_a_lesson_averages_the_last_episodes_of_its_length(length, window):
    rewards = (np.arange(400) / 100 + np.random.default_rng(length).normal(size=400)).tolist()
    checks = [count for count in range(10, 401, 10) if count >= length]
    wanted = next(count for count in checks if statistics.fmean(rewards[:count][-window:]) > 1.5)
    wall = lessons(threshold=1.5, min_lesson_length=length)
    assert advances_at(trainer(rewards, {"wall": wall})) == wanted


def test_a_config_of_format_4_still_averages_a_hundred():
    wall = {"wall": lessons(threshold=0.95, min_lesson_length=5)}
    assert advances_at(trainer([0] * 50 + [1] * 200, wall, version=4)) == 150


@pytest.mark.parametrize(("own", "group", "advances"), [(0, 5, False), (2, -5, True)])
def test_group_rewards_do_not_count_toward_a_lesson(own, group, advances):
    run = trainer(itertools.repeat(own), {"wall": lessons(threshold=1)}, group_reward=group)
    rows = [row for rows in itertools.islice(run.ticks(), 21) for row in rows]
    assert (run.curriculum.lessons()["wall"], rows[0]["return_mean"]) == (advances, own + group)


def test_a_long_lesson_remembers_its_episodes_over_a_resume():
    wall = {"wall": lessons(threshold=0.51, min_lesson_length=200)}
    first = trainer([0] * 150, wall)
    assert advances_at(first, limit=150) is None
    assert advances_at(trainer(itertools.repeat(1), wall, first.checkpoint())) == 150 + 110


def test_once_any_lesson_has_changed_earlier_episodes_count_for_none():
    parameters = {"mass": lessons(min_lesson_length=10), "wall": lessons(min_lesson_length=20)}
    assert advances_at(trainer(itertools.repeat(1), parameters)) == 10 + 20


def test_an_episodes_group_total_is_the_sum_of_its_group_rewards():
    random, tracker, sums = np.random.default_rng(0), EpisodeTracker(), {}
    for _ in range(300):
        ended = [slot for slot in sums if random.random() < 0.2]
        waiting = [slot for slot in range(4) if random.random() < 0.9] or [0]
        rewards = random.integers(5, size=len(ended) + len(waiting)).tolist()
        rows = ([(slot, 1, 0, 7) for slot in slots] for slots in (waiting, ended))
        episodes = tracker.add(report(*rows, group_rewards=rewards))
        wanted = [sums.pop(slot) + reward for slot, reward in zip(ended, rewards, strict=False)]
        assert [episode.group_total for episode in episodes] == wanted
        for slot, reward in zip(waiting, rewards[len(ended) :], strict=True):
            sums[slot] = sums.get(slot, 0) + reward
