"""Self-play in turn-based games."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import envs
import trainers
from tests.trainers.runs import assert_same, signal_at
from tests.trainers.toys import build
from tests.trainers.training.test_self_play import Learners
from trainers.config.merge import Layer, merge
from trainers.training import collector
from trainers.training.scores.gap import warn_of_gap
from trainers.training.scores.summary import Scores
from trainers.training.self_play.env import SelfPlayEnv
from trainers.training.self_play.opponents import OpponentPool

NIM = f"{Path(__file__).parents[2] / 'envs/gymnasium/turn_toys.py'}:Nim"
SMALL = {"self_play": True, "progress": False, "lr": 0.02, "rollout": 16, "normalize": False}


def test_self_play_learns_the_winning_moves_of_nim():
    result = trainers.train(NIM, frames=5000, entropy=0.05, hidden=[16], **SMALL)
    stones = np.array([1, 2, 3, 5, 6, 7])
    taken = 1 + result.policy.act(stones, np.arange(3) < stones[:, None])
    assert taken.tolist() == (stones % 4).tolist()


def test_the_learner_plays_each_side_in_half_of_the_games_and_the_other_side_next():
    with envs.make(NIM, 4, env_kwargs={"stones": 7}) as game:
        pool = OpponentPool(merge(NIM, "gymnasium", [Layer({"self_play": True})]))
        policy = build("ppo", game.specs["player"]).policy
        pool.attach(Learners(player=SimpleNamespace(frames=0, policy=policy, acting_policy=policy)))
        env = SelfPlayEnv(game, pool)
        for first_in in ([1, 3], [2, 4]):
            opening = env.reset()["player"]
            reply = env.step({"player": np.zeros((2, 1), np.float32)})["player"]
            games = [((step.groups + 1) // 2).tolist() for step in (opening, reply)]
            assert games == [first_in, [number for number in range(1, 5) if number not in first_in]]
            assert len({*opening.slots, *reply.slots}) == 4
            pool.next_turn()


@pytest.mark.parametrize("flags", ["--set self_play=true", ""])
def test_a_resumed_run_equals_an_uninterrupted_one_and_can_be_tested(troupe, monkeypatch, flags):
    command = f"-c 3 --set rollout=8 --set hidden=8 --set video_seconds=0 --train-frame 200 {flags}"
    assert troupe(f"{command} -n alone -e", NIM)[0] == 0
    signal_at(monkeypatch, 50)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a -e", NIM)[0] == 130
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert troupe("-i -n a")[0] == 0


@pytest.mark.parametrize(("elo", "advises"), [(None, True), (1200, False)])
def test_a_side_that_loses_its_test_against_itself_is_not_told_to_sample(caplog, elo, advises):
    tested, trained = (
        Scores.of_behaviors({"player": Scores(100, 400, mean, 0, mean, 4, 1, elo=elo)}, {})
        for mean in (-1, 1)
    )
    warn_of_gap(tested, trained, {"player": SimpleNamespace(is_stochastic=True)})
    assert ("--sample" in caplog.text) == advises
