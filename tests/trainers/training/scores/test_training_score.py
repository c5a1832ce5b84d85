"""The training score, on streams of episodes whose true mean is known."""

import numpy as np
import pytest

from envs import Step
from tests.trainers.crews import report, spec
from trainers.checkpoint import state
from trainers.config.merge import Layer, merge
from trainers.training.learner import Learner
from trainers.training.scores.groups import GroupTracker
from trainers.training.scores.recent import survival_weights


class Crowd:
    """Agents that earn `pay()` a step, in episodes of `draw()` steps, with a learner watching."""

    def __init__(self, agents, draw, pay=lambda: 1.0, turns=1):
        config = merge("toy", "gymnasium", [Layer({"hidden": []})])
        self.learner = Learner("agent", spec(1), config)
        self.learner.buffer.add = lambda *_: None
        self.draw, self.pay, self.tick = draw, pay, 0
        self.turns = np.array_split(np.arange(agents), turns)
        self.left = np.array([draw() for _ in range(agents)])
        self.report(np.arange(0), np.arange(agents), np.zeros(agents))

    def report(self, ended, waiting, rewards):
        slots = np.concatenate([ended, waiting])
        seen = {"observation": np.zeros((len(slots), 1), "f")}
        self.learner.observe(Step(slots, seen, rewards.astype("f"), np.ones(len(ended), bool)))

    def play(self, steps):
        for _ in range(steps):
            self.tick += 1
            for slots in self.turns:
                self.left[slots] -= 1
                ended = slots[self.left[slots] == 0]
                rewards = np.concatenate([np.ones(len(ended)), self.left[slots] > 0]) * self.pay()
                self.left[ended] = [self.draw() for _ in ended]
                self.report(ended, slots, rewards)
        return self.learner.recent.scores(self.learner.in_flight.tracker.open_episodes())


def test_the_weights_are_those_of_a_worked_kaplan_meier_table():
    # At step 2, 1 of 5 ends. At step 5, 1 of the 3 still watched does, and two outlive it.
    weights = survival_weights(np.zeros(5), np.array([2, 5, 3, 6, 9]), ended=2)
    assert weights == pytest.approx([1 / 5, 4 / 15, 0, 4 / 15, 4 / 15])


def test_an_episode_is_at_risk_only_from_when_it_was_first_watched():
    weights = survival_weights(np.array([0, 0, 7.0]), np.array([2, 9, 9]), ended=3)
    assert weights == pytest.approx([1 / 2, 1 / 4, 1 / 4])


@pytest.mark.parametrize("turns", [1, 5])
def test_a_thousand_agents_give_no_complete_score_that_favors_short_episodes(turns):
    random = np.random.default_rng(0)
    crowd = Crowd(1000, lambda: random.integers(1, 101), pay=lambda: -1, turns=turns)
    scores = [crowd.play(10) for _ in range(25)]
    assert scores[0].incomplete == pytest.approx(0.9, abs=0.03)
    assert all(each.incomplete == 0 for each in scores[10:])
    for each in scores[9:]:
        assert each.return_mean == pytest.approx(-50.5, abs=3)
        assert each.length_mean == pytest.approx(-each.return_mean)


@pytest.mark.parametrize("agents", [1, 4, 48])
def test_on_average_the_score_is_the_true_mean_of_very_unequal_episodes(agents):
    random = np.random.default_rng(agents)
    crowd = Crowd(agents, lambda: 2 if random.random() < 0.7 else 20)
    crowd.play(40)
    scores = [crowd.play(20).return_mean for _ in range(300 if agents < 48 else 30)]
    std = 18 * (0.7 * 0.3) ** 0.5  # the bias of a window of ten is up to a tenth of this
    assert np.mean(scores) == pytest.approx(0.7 * 2 + 0.3 * 20, abs=0.15 * std / agents**0.25)


@pytest.mark.parametrize("agents", [1, 4, 1000])
def test_the_score_forgets_an_earlier_policy(agents):
    crowd = Crowd(agents, lambda: 20, pay=lambda: float(crowd.tick > 400))
    assert crowd.play(400).return_mean == 0
    assert crowd.play(20 * -(-10 // agents)).return_mean == 20


def test_the_first_long_episodes_outweigh_hundreds_of_earlier_failures():
    lengths = iter([5] * 48 * 10 + [200] * 1000)
    crowd = Crowd(48, lambda: next(lengths))
    assert crowd.play(150).incomplete == pytest.approx(0.5)
    assert crowd.play(100).return_mean == 200


def test_short_episodes_are_averaged_by_the_hundred_and_not_kept_for_ever():
    crowd = Crowd(4, lambda: 1)
    assert crowd.play(1000).episodes == 100
    assert len(crowd.learner.recent.ended) <= 200


def totals(tracker, **steps):
    return [(sorted(names), episode.total) for names, episode in tracker.add(steps)]


def test_a_group_earns_what_comes_after_a_members_death_in_any_behavior():
    tracker, member = GroupTracker(), (0, 7, 0, 0)
    for _ in range(2):
        start = report([member], group_rewards=[0])
        assert totals(tracker, scout=start, guard=start) == []
        scout, guard = report([], [member], group_rewards=[2]), report([member], group_rewards=[2])
        assert totals(tracker, scout=scout, guard=guard) == []
        end = report([], [member], group_rewards=[1])
        assert totals(tracker, guard=end) == [(["guard", "scout"], 3)]


@pytest.mark.parametrize("seed", range(5))
def test_a_groups_return_is_the_sum_of_its_rewards_however_its_members_come_and_go(seed):
    random, tracker, playing, earned = np.random.default_rng(seed), GroupTracker(), [], 0
    for _ in range(300):
        reward = int(random.integers(5)) if playing else 0
        rate = 1 if random.random() < 0.1 else 0.3
        ended = [slot for slot in playing if random.random() < rate]
        staying = [slot for slot in playing if slot not in ended]
        joining = [slot for slot in range(4) if slot not in staying and random.random() < 0.3]
        if not (playing or joining):
            continue
        rows = ([(slot, 1, 0, 0) for slot in slots] for slots in (staying + joining, ended))
        step = report(*rows, group_rewards=[reward] * len(playing) + [0] * len(joining))
        earned, is_over = earned + reward, playing and not staying
        assert totals(tracker, a=step) == ([(["a"], earned)] if is_over else [])
        earned, playing = 0 if is_over else earned, staying + joining
        tracker = state.restore(GroupTracker(), state.capture(tracker))
