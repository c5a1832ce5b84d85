"""The speed benchmarks give troupe and its peers the same work."""

from dataclasses import replace

import pytest

import envs
from benchmarks import off_policy, speed, trial
from benchmarks.comparison import choose
from benchmarks.workload import MEMORY_SIZE, Trial
from trainers.config.merge import Layer, merge
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer


def weights(*modules):
    return sum(weight.numel() for module in modules for weight in module.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("row", speed.ROWS)
def test_the_peer_has_as_many_weights_as_troupe(row):
    pytest.importorskip("sb3_contrib")
    from benchmarks import peers

    work, _ = speed.ROWS[row]
    with envs.make(work.env, work.copies) as env:
        config = merge(env.name, env.kind, [Layer(trial.settings(work))], preset=False)
        [learner] = Trainer(LocalCollector(env), config).learners.values()
    ours = weights(learner.algorithm.policy, learner.algorithm.critic.network)
    reading_the_state = work.lstm * 2 * MEMORY_SIZE * work.hidden[0]
    theirs = weights(peers.make_model(Trial("sb3", work, vector="dummy")).policy)
    assert theirs == ours - reading_the_state


@pytest.mark.slow
@pytest.mark.parametrize("work", [speed.HOPPER, off_policy.DQN], ids=["on-policy", "off-policy"])
def test_exactly_the_workloads_frames_are_timed(work):
    metrics = trial.troupe(replace(work, updates=2, warm_up=1))  # which checks the count
    assert metrics["physics"] + metrics["acting"] + metrics["learning"] == pytest.approx(1)


def test_rows_are_chosen_by_the_start_of_their_names():
    assert choose(off_policy.ROWS, ["dqn", "sac"]) == ["sac", "dqn-4", "dqn-16"]
    assert choose(off_policy.ROWS, []) == [*off_policy.ROWS]
    with pytest.raises(SystemExit, match=r"No row is named ppo\. Choose from sac, td3"):
        choose(off_policy.ROWS, ["ppo"])
