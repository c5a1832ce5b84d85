"""Whole runs with `her`."""

from functools import partial

import numpy as np
import pytest

import envs
import trainers
from benchmarks.bits import Bits
from envs.gymnasium.goals import relabeler
from tests.trainers.hindsight.goals import EndingLine, Pictured
from tests.trainers.runs import assert_same, signal_at
from tests.trainers.toys import FROM_IMAGES, REPLAY
from trainers import algorithms
from trainers.config.merge import Layer, merge
from trainers.experience.ring.goals import GoalRing
from trainers.training import collector

SMALL = {"hidden": 8, "batch_size": 16, "prefill_steps": 30, "eval_episodes": 0, "copies": 2}
BITS = "-a dqn -e benchmarks.bits:Bits --set env_kwargs.bits=4 -c 3 --set her=true --set hidden=8"
BITS += " --set batch_size=16 --set prefill_steps=30 --set video_seconds=0"
QUICK = ("qs", "dqn", "sac", "ma_ddpg", "hiro")


@pytest.mark.parametrize(
    ("given", "steps"), [({}, 3), ({"her": True}, 1), ({"her": True, "n_step": 2}, 2)]
)
def test_it_takes_one_step_returns_unless_told_otherwise(given, steps):
    assert (
        merge("task", "gymnasium", [Layer({"algorithm": "dqn", **given})]).settings.n_step == steps
    )


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
        for name in (*REPLAY, "ma_dpg", "ma_ddpg", "ma_td3", "hiro")
    ],
)
def test_every_replay_algorithm_learns_from_relabeled_goals(name, monkeypatch):
    endings, relabel = [], GoalRing.relabel

    def counted(*arguments):
        endings.append((paths := relabel(*arguments)).terminal.sum())
        return paths

    monkeypatch.setattr(GoalRing, "relabel", counted)
    continuous = "continuous" in algorithms.find(name).actions
    task = partial(Pictured if name in FROM_IMAGES else EndingLine, continuous=continuous)
    settings = {key: own for key, own in SMALL.items() if (name, key) != ("qs", "hidden")}
    trainers.train(task, name, her=True, frames=60, progress=False, **settings)
    assert endings
    assert name in FROM_IMAGES or sum(endings)  # the task itself never terminates


@pytest.mark.parametrize(
    "more",
    [
        "--set n_step=3 --set prioritized=true --set buffer_size=70 --set overlap=true",
        pytest.param("-r --set curiosity=0.1 --set frame_stack=2", marks=pytest.mark.slow),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, more):
    monkeypatch.setattr(relabeler, "MAX_STEPS", 3)  # so that a rewind passes such a part
    line = f"{BITS} {more} --train-frame 200"
    assert troupe(f"{line} -n alone")[0] == 0
    monkeypatch.setattr(collector, "PATIENCE", 0)
    signal_at(monkeypatch, 8, 40)
    assert troupe(f"{line} -n a")[0] == 130
    assert troupe("--resume -n a")[0] == 130
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")


def test_a_resume_cannot_change_what_the_stored_goals_are_for(troupe):
    assert troupe(f"{BITS} --train-frame 20 -n a")[0] == 0
    for change, message in [
        ("her=false", "The checkpoint has her"),
        ("her_goals=2", "Leave her_goals, n_step and sequence_length as they were"),
        ("n_step=2", "Leave her_goals, n_step and sequence_length as they were"),
    ]:
        status, _, err = troupe(f"--resume -n a --train-frame 40 --set {change}")
        assert (status, message in err) == (2, True), err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-a ppo -e CartPole-v1 --set her=true", "is for algorithms that learn from replay"),
        ("-a dqn -e CartPole-v1 -c 1 --set her=true", "her needs a goal environment"),
        ("-a sac -e Hopper-v5 -c 1 --set her=true", "her needs a Gymnasium goal environment"),
        (f"{BITS} --ray local", "her needs its copies on one machine"),
        ("-a sac -e Pendulum-v1 --set replay_buffer_class=HerReplayBuffer", "set 'her' to true"),
        ("-a sac -e Pendulum-v1 --set n_sampled_goal=4", "troupe calls it 'her_goals'"),
    ],
)
def test_a_run_that_cannot_have_hindsight_says_why(troupe, line, message):
    status, _, err = troupe(line)
    assert (status, message in err) == (2, True), err


def test_an_algorithm_that_never_sees_the_reward_is_refused(tmp_path):
    demos = tmp_path / "demos.npz"
    np.savez(
        demos, version=2, lengths=[1], terminated=[True], actions=[[0]], observations_0=[[0], [1]]
    )
    with pytest.raises(envs.UserError, match="sqil learns from none of them"):
        trainers.train(Bits, "sqil", her=True, demos=demos, copies=1, progress=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "name", "options"),
    [
        ("gymnasium_robotics", "PointMaze_UMaze-v3", {"continuing_task": False}),
        ("highway_env", "parking-v0", {}),
    ],
)
def test_other_packages_goal_environments_are_relabeled(package, name, options, caplog):
    pytest.importorskip(package)
    with envs.make(name, 1, max_steps=12, env_kwargs=options) as env:
        env.relabel_goals(4, 1)
        env.reset()
        steps = [env.step({"agent": np.ones((1, 2), np.float32)})["agent"] for _ in range(12)]
    [relabeled] = [each for step in steps for each in step.hindsight]
    on_goal = relabeled.goals == np.arange(len(relabeled.goals))[:, None]
    # The maze pays 1 at its goal. Parking pays minus a distance, and -5 for a crash.
    assert {*relabeled.rewards[on_goal].ravel()} <= ({1} if options else {0, -5})
    assert "other rewards" not in caplog.text


@pytest.mark.slow
def test_bit_flipping_is_solved_with_hindsight_and_not_without():
    def success_rate(her):
        task = partial(Bits, 15)
        result = trainers.train(task, "dqn", her=her, frames=50_000, progress=False)
        return trainers.evaluate(result.policy, task, episodes=50).success_rate

    assert success_rate(her=True) > 0.8
    assert success_rate(her=False) < 0.2
