import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import trainers
from tests.trainers.crews import Contest, report, spec
from tests.trainers.toys import Echo, build, layout, vector
from trainers.session.layers import Layer, merge
from trainers.session.rivals import LATEST, Rivals
from trainers.session.run_settings import Run
from trainers.session.sides import Sides
from trainers.session.stage import Local
from trainers.session.training import Training


class Learners(dict):
    """One, whose action is the number of frames that it has played, in hundredths."""

    meet = dict.__getitem__

    def after(self, frames):
        brain = build("ppo", layout(1, 1), log_std=-10, hidden=())
        brain.policy.network.mlp.layers[0].weight.data.zero_()
        brain.policy.network.mlp.layers[0].bias.data.fill_(frames / 100)
        self["a"] = SimpleNamespace(frames=frames, algorithm=brain)
        return self


def made_at(rivals, place):
    _, action = rivals.actor(place, "a")({"observation": np.zeros((1, 1), "f")}, None)
    return round(100 * action.item())


def test_the_pool_keeps_the_newest_saves_and_an_opponent_is_one_of_them_or_the_latest():
    run = Run(self_play_pool=3, self_play_save=10, self_play_swap=1, self_play_latest=0.25)
    rivals, ages = Rivals(run), []
    for frames in range(96):
        rivals.follow(Learners().after(frames))
        made = made_at(rivals, rivals.opponent)
        assert made == frames if rivals.opponent == LATEST else made % 10 == 0
        ages += [frames - made] * (rivals.opponent != LATEST)
    assert sorted(made_at(rivals, it) for it in (1, 2, 3)) == [70, 80, 90]
    assert (len(rivals.pool), max(ages) in range(20, 30), len(ages) in range(60, 85)) == (4, 1, 1)


@pytest.mark.parametrize(("reward", "change"), [(7, 10 / 11), (0, 4.5 / 11), (-0.1, -1 / 11)])
def test_a_rating_moves_by_the_result_less_what_was_expected(reward, change):
    rivals = Rivals(Run())
    rivals.follow(Learners().after(0))
    rivals.pool[1]["elo"] = 1600  # ten to one
    rivals.rate(1, reward)
    assert (rivals.elo, rivals.pool[1]["elo"]) == pytest.approx((1200 + change, 1600 - change))


def test_sides_swap_between_episodes_and_rivals_play_the_other():
    ticks = [
        [report([(0, 1, 10, 0), (1, 2, 11, 0)]), report([(0, 3, 20, 0), (1, 4, 21, 0)])],
        [  # the first table begins again, once the other side is to learn
            report([(0, 1, 13, 0), (1, 2, 14, 0)], ended=[(0, 1, 12, 1)]),
            report([(0, 3, 23, 0), (1, 4, 24, 0)], ended=[(0, 3, 22, -1)]),
        ],
        [],
    ]
    specs, answers = {"a": spec(1), "a?team=1": spec(1, team=1)}, []

    def tick(actions=None):
        answers.append(actions and [it.round(2).ravel().tolist() for it in actions.values()])
        return dict(zip(specs, ticks.pop(0), strict=False))

    rivals = Rivals(Run(self_play_side=50, self_play_latest=0, self_play_swap=1))
    sides = Sides(SimpleNamespace(specs=specs, reset=tick, step=tick), rivals)
    rivals.follow(Learners().after(25))
    assert [*sides.specs] == ["a"]
    assert sides.reset()["a"].observations["observation"].ravel().tolist() == [10, 11]
    rivals.follow(Learners().after(50))
    step = sides.step({"a": np.array([[-1], [1]])})["a"]
    assert step.observations["observation"].ravel().tolist() == [12, 14, 23]
    assert (step.slots.tolist(), step.rewards.tolist(), rivals.elo) == (
        [0, 1, 0],
        [1, 0, 0],
        1200.5,
    )
    assert sides.step({"a": np.array([[-1], [1]])}) == {}
    assert answers[1:] == [[[-1, 1], [0.25, 0.25]], [[0.25, -1], [1, 0.25]]]


SETTINGS = {"self_play": True, "self_play_save": 1000, "self_play_swap": 100, "hidden": [8]}
SETTINGS |= {"self_play_side": 1000, "rollout": 16, "epochs": 4, "lr": 1e-2, "frames": 12_000}


@pytest.mark.parametrize(("other", "brains"), [("player_1", 1), ("keeper_1", 2)])
def test_the_final_brains_beat_the_first_and_their_rating_shows_it(other, brains):
    env = Contest(other)
    training = Training(Local(env), merge("toy", "gymnasium", [Layer(SETTINGS)]))
    first = trainers.train(env, frames=1, lr=0, progress=False).policies
    rows = [row for rows in training.ticks() for row in rows]
    final = training.policies()
    assert [*final] == ["player", "keeper"][:brains]
    assert rows[-1]["elo"] > rows[0]["elo"] + 50
    for policy, name in zip(final.values(), env.specs, strict=False):
        lineup, wins = first | {name: policy}, []
        for _ in range(10):
            seen = {it: step.observations["observation"] for it, step in env.reset().items()}
            steps = env.step({it: lineup[it].act(seen[it]) for it in seen})
            wins.append(steps[name].rewards[:16] > 0)
        assert np.mean(wins) > 0.75
    assert trainers.evaluate(final, env, episodes=16).episodes == 32


@pytest.mark.parametrize(("hunts", "learner"), [(True, "hunter"), (False, "prey")])
def test_learning_goes_on_though_the_next_team_never_begins_an_episode(hunts, learner):
    agent = [(0, 0, 0, 0)]
    steps = {"prey": report(agent, agent)} | ({"hunter?team=1": report(agent)} if hunts else {})
    specs = {"prey": spec(1), "hunter?team=1": spec(1, team=1)}
    first = {name: report(agent) for name in specs}
    env = SimpleNamespace(specs=specs, kind="gymnasium", reset=lambda: first, step=lambda _: steps)
    settings = {"self_play": True, "self_play_side": 5, "frames": 8, "rollout": 1, "epochs": 1}
    training = Training(Local(env), merge("toy", "gymnasium", [Layer(settings)]))
    assert len([*itertools.islice(training.ticks(), 999)]) < 999
    assert training.learners[learner].frames >= (1 if hunts else 8)


@pytest.mark.parametrize("self_play", [False, True])
def test_brains_are_lent_into_and_out_of_self_play(self_play, caplog):
    def training(start=None, **settings):
        layer = Layer({"frames": 1, "rollout": 1, **settings})
        return Training(Local(Contest("keeper_1")), merge("toy", "gymnasium", [layer]), start)

    old = training(self_play=self_play)
    list(old.ticks())
    assert ("keeper has had no turn to learn" in caplog.text) == self_play
    new = training(old.checkpoint(), self_play=not self_play, seed=1)
    for pair in zip(old.policies().values(), new.policies().values(), strict=True):
        assert torch.equal(*map(vector, pair))


def test_with_one_team_everyone_learns_as_without_self_play(caplog):
    settings = {"updates": 2, "rollout": 8, "progress": False}
    with_it, without = (trainers.train(Echo(), self_play=it, **settings) for it in (True, False))
    assert "self-play has no rival" in caplog.text
    assert torch.equal(with_it.policy.log_std, without.policy.log_std)


def test_only_a_checkpoint_that_can_be_resumed_holds_the_past_brains():
    training = Training(Local(Echo()), merge("toy", "gymnasium", [Layer({"self_play": True})]))
    assert ["rivals" in training.checkpoint(it).run for it in (True, False)] == [True, False]


def test_one_name_with_other_sizes_on_another_team_is_refused():
    env = Contest()
    env.specs["player?team=1"] = spec(2, team=1)
    with pytest.raises(trainers.UserError, match=r"does not fit 'player\?team=1'"):
        trainers.train(env, progress=False, **SETTINGS)
