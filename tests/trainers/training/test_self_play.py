import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import trainers
from tests.trainers import toys
from tests.trainers.crews import Contest, report, spec
from tests.trainers.runs import TIMED
from tests.trainers.toys import Echo, build, vector
from trainers.config.merge import Layer, merge
from trainers.config.run_settings import SelfPlaySettings
from trainers.training.collector import LocalCollector
from trainers.training.self_play.env import SelfPlayEnv
from trainers.training.self_play.opponents import LATEST, OpponentPool, SnapshotPool
from trainers.training.trainer import Trainer


def learner(frames):
    """Its action is the number of frames that it has played, in hundredths."""
    algorithm = build("ppo", toys.spec(1, 1), log_std=-10, hidden=())
    algorithm.policy.network.mlp.layers[0].weight.data.zero_()
    algorithm.policy.network.mlp.layers[0].bias.data.fill_(frames / 100)
    return SimpleNamespace(frames=frames, policy=algorithm.policy, acting_policy=algorithm.policy)


class Learners(dict):
    for_behavior = dict.__getitem__


def pool(**settings):
    values = {f"self_play_{name}": value for name, value in settings.items()}
    return SnapshotPool(
        SelfPlaySettings.of({"self_play": True, **values}), np.random.default_rng(0)
    )


def made_at(pool, index):
    actor = pool.actor(index, learner(0).policy)
    _, action = actor({"observation": np.zeros((1, 1), "f")}, None)
    return round(100 * action.item())


def test_the_pool_keeps_the_newest_saves_and_an_opponent_is_one_of_them_or_the_latest():
    past, ages = pool(pool=3, save=10, swap=1, latest=0.25), []
    for frames in range(96):
        past.opponent_steps += 1
        past.update(learner(frames))
        made = made_at(past, past.opponent)
        assert made == frames if past.opponent == LATEST else made % 10 == 0
        ages += [frames - made] * (past.opponent != LATEST)
    assert sorted(made_at(past, index) for index in (1, 2, 3)) == [70, 80, 90]
    assert len(past.snapshots) == 4
    assert max(ages) in range(20, 30) and len(ages) in range(60, 85)


@pytest.mark.parametrize(("reward", "change"), [(7, 10 / 11), (0, 4.5 / 11), (-0.1, -1 / 11)])
def test_a_rating_moves_by_the_result_less_what_was_expected(reward, change):
    own, other = pool(), pool(elo=1600)  # ten to one
    other.update(learner(0))
    own.rate(other, 1, reward)
    assert (own.elo, other.snapshots[1]["elo"], other.elo) == pytest.approx(
        (1200 + change, 1600 - change, 1600)
    )
    own.elo = 1200
    own.rate(other, LATEST, reward)
    own.rate(own, LATEST, reward)  # which says nothing about it
    assert (own.elo, other.elo) == pytest.approx((1200 + change, 1600 - change))


def scripted(specs, ticks, sent_actions=None, **settings):
    """Self-play on those ticks, by learners that have played 25 frames."""

    def tick(actions=None):
        if actions and sent_actions is not None:
            sent_actions.append([values.round(2).ravel().tolist() for values in actions.values()])
        return dict(zip(specs, ticks.pop(0), strict=False))

    layer = Layer({"self_play": True, "self_play_latest": 0, **settings})
    opponent_pool, learners = (
        OpponentPool(merge("toy", "gymnasium", [layer])),
        Learners(a=learner(25)),
    )
    opponent_pool.attach(learners)
    return (
        SelfPlayEnv(
            SimpleNamespace(specs=specs, kind="gymnasium", reset=tick, step=tick), opponent_pool
        ),
        opponent_pool,
        learners,
    )


TWO_TEAMS = {"a": spec(1), "a?team=1": spec(1, team=1)}


def test_teams_swap_between_episodes_and_opponents_play_the_other():
    ticks = [
        [report([(0, 1, 10, 0), (1, 2, 11, 0)]), report([(0, 3, 20, 0), (1, 4, 21, 0)])],
        [  # the first table begins again, once the other side is to learn
            report([(0, 1, 13, 0), (1, 2, 14, 0)], ended=[(0, 1, 12, 1)]),
            report([(0, 3, 23, 0), (1, 4, 24, 0)], ended=[(0, 3, 22, -1)]),
        ],
        [],
    ]
    sent_actions = []
    env, opponent_pool, learners = scripted(TWO_TEAMS, ticks, sent_actions, self_play_side=50)
    assert [*env.specs] == ["a"]
    assert env.reset()["a"].observations["observation"].ravel().tolist() == [10, 11]
    learners["a"] = learner(50)
    opponent_pool.update(lambda: 0)
    step = env.step({"a": np.array([[-1], [1]])})["a"]
    assert step.observations["observation"].ravel().tolist() == [12, 14, 23]
    assert (step.slots.tolist(), step.rewards.tolist()) == ([0, 1, 0], [1, 0, 0])
    assert opponent_pool.pools["a"].elo == 1200.5
    assert env.step({"a": np.array([[-1], [1]])}) == {}
    assert sent_actions == [[[-1, 1], [0.25, 0.25]], [[0.25, -1], [1, 0.25]]]


@pytest.mark.parametrize(
    ("group", "endings", "elo"),
    [
        (1, {"ended": [(0, 1, 0, -1)], "waiting": [(1, 1, 0, 0)]}, 1200),
        (1, {"ended": [(0, 0, 0, -1)], "waiting": [(1, 1, 0, 0)]}, 1200),  # it has left its group
        (1, {"ended": [(0, 1, 0, -1)]}, 1200),  # the other has not reported
        (1, {"cut": [(0, 1, 0, 1), (1, 1, 0, 1)]}, 1200),
        (0, {"cut": [(0, 0, 0, 1)]}, 1200),
        (0, {"ended": [(0, 0, 0, -1)], "waiting": [(1, 0, 0, 0)]}, 1199.5),
        (1, {"ended": [(0, 1, 0, 1), (1, 1, 0, 1)], "waiting": [(0, 1, 0, 0)]}, 1201),
    ],
)
def test_only_an_uninterrupted_ending_of_a_whole_group_is_rated(group, endings, elo):
    first = [report([(0, group, 0, 0), (1, group, 0, 0)]), report([(0, 9, 0, 0)])]
    env, opponent_pool, _ = scripted(TWO_TEAMS, [first, [report(**endings)]])
    env.reset()
    env.step({"a": np.zeros((2, 1))})
    assert opponent_pool.pools["a"].elo == pytest.approx(elo, abs=0.01)


def two_against_one(behaviors, reward=1, **settings):
    """Two strikers meet a goalie, in episodes of one step. The strikers earn `reward`."""
    pair, one = [(0, 1, 0, 0), (1, 1, 0, 0)], [(0, 2, 0, 0)]
    first = {"striker": report(pair), "goalie?team=1": report(one)}
    later = {
        "striker": report(pair, [(0, 1, 0, reward), (1, 1, 0, reward)]),
        "goalie?team=1": report(one, [(0, 2, 0, -reward)]),
    }
    specs = {"striker": spec(1), "goalie?team=1": spec(1, team=1)}
    env = SimpleNamespace(specs=specs, kind="gymnasium", reset=lambda: first, step=lambda _: later)
    env.statistics = env.wrapper_state = dict
    layer = Layer({"behaviors": behaviors, "hidden": [2], "rollout": 1000, **settings})
    return Trainer(LocalCollector(env), merge("toy", "gymnasium", [layer]))


def after(ticks, trainer):
    list(itertools.islice(trainer.ticks(), ticks + 1))
    return {name: learner.frames for name, learner in trainer.learners.items()}


def test_each_team_learns_for_its_own_behaviors_frames():
    sections = {"striker": {"self_play_side": 20}, "goalie": {"self_play_side": 5}}
    # With the episode that is open when its turn ends, that is 11 ticks and then 6.
    assert after(17, two_against_one(sections, self_play=True)) == {"striker": 22, "goalie": 6}


def test_an_opponent_is_drawn_again_after_so_many_of_its_own_decisions(monkeypatch):
    swaps, swap = [], SnapshotPool.swap
    monkeypatch.setattr(SnapshotPool, "swap", lambda *args: (swaps.append(args[0]), swap(*args)))
    trainer = two_against_one({"goalie": {"self_play_swap": 4}, "*": {}}, self_play=True)
    after(20, trainer)
    pools = trainer.opponent_pool.pools
    assert [swaps.count(pools[name]) for name in ("striker", "goalie")] == [1, 1 + 20 // 4]


def test_each_behavior_has_a_rating_of_its_own():
    elos = {"striker": {"self_play_elo": 1000}, "goalie": {"self_play_elo": 1400}}
    trainer = two_against_one(elos, self_play=True, self_play_latest=1)
    after(1, trainer)
    # Each of two strikers wins, where one win in eleven was expected.
    assert [pool.elo for pool in trainer.opponent_pool.pools.values()] == pytest.approx(
        [1000 + 20 / 11, 1400 - 20 / 11], abs=0.01
    )


@pytest.mark.parametrize("has_it", ["striker", "goalie", "duelist"])
def test_a_behavior_without_self_play_learns_all_the_time(has_it):
    sections = {"striker": {}, "goalie": {}, has_it: {"self_play": True, "self_play_side": 3}}
    assert [*after(10, two_against_one(sections)).values()] == [20, 10]


def test_an_absent_behaviors_self_play_changes_no_bit(caplog):
    def rows(**more):
        trainer = two_against_one({"striker": {}, "goalie": {}, **more}, rollout=4, frames=30)
        return [row | dict.fromkeys(TIMED) for rows in trainer.ticks() for row in rows]

    assert rows(duelist={"self_play": True}) == rows() != []
    assert "self-play" not in caplog.text


def test_a_budget_shorter_than_a_turn_is_shared_between_the_teams():
    trainer = two_against_one({}, self_play=True, frames=120, rollout=2)
    assert after(999, trainer) == pytest.approx({"striker": 60, "goalie": 60}, abs=4)


def test_the_next_team_learns_though_no_episode_ever_ends():
    steps = {"prey": report([(0, 0, 0, 0)]), "hunter?team=1": report([(0, 0, 0, 0)])}
    specs = {"prey": spec(1), "hunter?team=1": spec(1, team=1)}
    env = SimpleNamespace(specs=specs, kind="gymnasium", reset=lambda: steps, step=lambda _: steps)
    layer = Layer({"self_play": True, "self_play_side": 5, "rollout": 1000})
    assert (
        after(150, Trainer(LocalCollector(env), merge("toy", "gymnasium", [layer])))["hunter"] > 0
    )


SETTINGS = {"self_play": True, "self_play_save": 1000, "self_play_swap": 100, "hidden": [8]}
SETTINGS |= {"self_play_side": 1000, "rollout": 16, "epochs": 4, "lr": 1e-2, "frames": 12_000}


@pytest.mark.parametrize(("other", "count"), [("player_1", 1), ("keeper_1", 2)])
def test_the_final_policies_beat_the_first_and_their_rating_shows_it(other, count):
    env = Contest(other)
    trainer = Trainer(LocalCollector(env), merge("toy", "gymnasium", [Layer(SETTINGS)]))
    first = trainers.train(env, frames=1, lr=0, progress=False).policies
    rows = [row for rows in trainer.ticks() for row in rows]
    final = trainer.policies()
    assert [*final] == ["player", "keeper"][:count]
    assert rows[-1]["elo"] > rows[0]["elo"] + 50
    for policy, name in zip(final.values(), env.specs, strict=False):
        lineup, wins = first | {name: policy}, []
        for _ in range(10):
            seen = {
                behavior: step.observations["observation"] for behavior, step in env.reset().items()
            }
            steps = env.step({behavior: lineup[behavior].act(seen[behavior]) for behavior in seen})
            wins.append(steps[name].rewards[:16] > 0)
        assert np.mean(wins) > 0.75
    assert trainers.evaluate(final, env, episodes=16).episodes == 32


@pytest.mark.parametrize(("hunts", "learner"), [(True, "hunter"), (False, "prey")])
def test_learning_continues_though_the_next_team_never_begins_an_episode(hunts, learner):
    agent = [(0, 0, 0, 0)]
    steps = {"prey": report(agent, agent)} | ({"hunter?team=1": report(agent)} if hunts else {})
    specs = {"prey": spec(1), "hunter?team=1": spec(1, team=1)}
    first = {name: report(agent) for name in specs}
    env = SimpleNamespace(specs=specs, kind="gymnasium", reset=lambda: first, step=lambda _: steps)
    env.statistics = env.wrapper_state = dict
    settings = {"self_play": True, "self_play_side": 5, "frames": 8, "rollout": 1, "epochs": 1}
    trainer = Trainer(LocalCollector(env), merge("toy", "gymnasium", [Layer(settings)]))
    assert len([*itertools.islice(trainer.ticks(), 999)]) < 999
    assert trainer.learners[learner].frames >= (1 if hunts else 8)


@pytest.mark.parametrize("self_play", [False, True])
def test_policies_load_into_and_out_of_self_play(self_play, caplog):
    def trainer(start=None, **settings):
        layer = Layer({"frames": 1, "rollout": 1, **settings})
        return Trainer(
            LocalCollector(Contest("keeper_1")), merge("toy", "gymnasium", [layer]), start
        )

    old = trainer(self_play=self_play)
    list(old.ticks())
    assert ("keeper has had no turn to learn" in caplog.text) == self_play
    new = trainer(old.checkpoint(), self_play=not self_play, seed=1)
    for pair in zip(old.policies().values(), new.policies().values(), strict=True):
        assert torch.equal(*map(vector, pair))


def test_with_one_team_everyone_learns_as_without_self_play(caplog):
    settings = {"updates": 2, "rollout": 8, "progress": False}
    with_it, without = (
        trainers.train(Echo(), self_play=enabled, **settings) for enabled in (True, False)
    )
    assert "has self-play, so it has no opponent" in caplog.text
    assert torch.equal(with_it.policy.log_std, without.policy.log_std)


def test_only_a_checkpoint_that_can_be_resumed_holds_the_past_policies():
    trainer = Trainer(
        LocalCollector(Echo()), merge("toy", "gymnasium", [Layer({"self_play": True})])
    )
    assert [
        "opponent_pool" in trainer.checkpoint(resumable).run for resumable in (True, False)
    ] == [True, False]


def test_one_name_with_other_sizes_on_another_team_is_refused():
    env = Contest()
    env.specs["player?team=1"] = spec(2, team=1)
    with pytest.raises(trainers.UserError, match=r"does not fit 'player\?team=1'"):
        trainers.train(env, progress=False, **SETTINGS)
