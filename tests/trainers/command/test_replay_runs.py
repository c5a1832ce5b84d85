"""Runs that learn from replay, from the command line."""

import pytest

from tests.trainers.command.test_runs import column
from tests.trainers.runs import assert_same, learned, signal_at
from tests.trainers.toys import REPLAY
from trainers import algorithms
from trainers.training import collector

SMALL = "-c 3 --max-step 9 --prefill-steps 20 --set batch_size=8 --set video_seconds=0"
SMALL += " --set buffer_size=50 --set updates_per_frame=0.3 --set rollout=2"
PARTS = "-r --set memory_size=2 --set sequence_length=3 --set burn_in=1 --set curiosity=0.1"
PARTS += " --set prioritized=true --set n_step=2"
LAMP = """
import gymnasium, numpy
def make(task="Pendulum-v1"):
    shade = lambda seen: numpy.full((4, 4, 1), 127 + 99 * seen[0], numpy.uint8)
    space = gymnasium.spaces.Box(0, 255, (4, 4, 1), numpy.uint8)
    return gymnasium.wrappers.TransformObservation(gymnasium.make(task), shade, space)
def discrete():
    return make("CartPole-v1")
"""


def line(algorithm):
    env = "Pendulum-v1" if "continuous" in algorithms.find(algorithm).actions else "CartPole-v1"
    env = {"curl": "lamp.py:make", "darqn": "lamp.py:discrete"}.get(algorithm, env)
    hidden = "" if algorithm == "qs" else "--set hidden=4"
    return f"-a {algorithm} -e {env} {SMALL} {hidden}"


QUICK = [
    ("rainbow", ""),
    ("bootstrappeddqn", ""),
    ("qs", "--set curiosity=0.1"),
    ("pd_ddpg", ""),
    ("sac", PARTS),
]
OWN_PARTS = {"qs": "", "td7": "--set assessment_start=0.3 --set assessment_episodes=2"}
OWN_PARTS["acer"] = PARTS.removesuffix(" --set n_step=2")
OTHERS = [(name, OWN_PARTS.get(name, PARTS)) for name in REPLAY]


@pytest.mark.parametrize(
    ("algorithm", "more"),
    [
        *QUICK,
        *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHERS if case not in QUICK),
    ],
    ids=lambda value: value[:15],
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, tmp_path, monkeypatch, algorithm, more):
    (tmp_path / "lamp.py").write_text(LAMP)
    command = f"{line(algorithm)} {more} --train-frame 100"
    assert troupe(f"{command} -n alone")[0] == 0
    signal_at(monkeypatch, 4, 24)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a")[0] == 130  # in the prefill
    assert troupe("--resume -n a")[0] == 130  # once the ring has wrapped
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert troupe("-i -n a --iter 2")[0] == 0


def test_a_row_is_written_every_500_updates_and_at_the_end(troupe):
    assert troupe(f"{line('qs')} -t 1100 -n a --set updates_per_frame=10")[0] == 0
    assert [int(updates) // 100 for updates in column("a", "updates")] == [5, 10, 11]


def test_a_budget_that_ends_within_the_prefill_holds_and_says_so(troupe):
    status, _, err = troupe(f"{line('dqn')} --train-frame 9 -n a")
    assert (status, "within the prefill" in err) == (0, True)
    assert learned("a")["agent.state.frames"] == 9


def test_fine_tuning_takes_the_networks_and_their_shape(troupe):
    troupe(f"{line('c51')} -t 2 -n a --set atoms=5 --set dueling=true")
    assert troupe(f"--load a -n b {SMALL} -t 1 --set lr=0")[0] == 0
    weights = "agent.state.algorithm.policy.output_layers.means.0.weight"
    assert learned("a")[weights] == learned("b")[weights]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--load a -a ddqn", "is of dqn, whose networks ddqn cannot use"),
        ("--load a -a ppo", "is of dqn, whose networks ppo cannot use"),
        ("--load cartpole -a dqn", "is of ppo, whose networks dqn cannot use"),
        ("--load a --set noisy=true", "has noisy False, not True"),
        ("--resume --set prioritized=true", "has prioritized False, not True"),
        ("-e CartPole-v1 --prefill-steps 5", "is for algorithms that learn from replay"),
        ("-e CartPole-v1 --set reward_clip_end=3", "Give reward_clip too"),
        ("-e Pendulum-v1 -a dqn", "dqn cannot learn the continuous actions"),
        ("-e Pendulum-v1 -a curl", "curl learns from images"),
        ("-e Pendulum-v1 -a sac --set distribution=beta", "Unknown sac setting"),
        ("-e CartPole-v1 -a c51 --set support=3,1", "support is the lowest return"),
        ("-e CartPole-v1 -a dqn --set hidden=[]", "need a hidden layer"),
        ("-e CartPole-v1 -a qs -r", "no room for a memory"),
        ("-e CartPole-v1 -a qs --set bins=100", "over 16,777,216 entries"),
    ],
)
def test_what_cannot_work_is_refused(troupe, command, message):
    if "a" in command.split() or "--resume" in command:
        troupe(f"{line('dqn')} -t 1 -n a")
    status, _, err = troupe(command)
    assert (status, message in err) == (2, True), err
