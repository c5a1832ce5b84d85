"""A run that is stopped and resumed is the same run."""

import itertools
import math
from pathlib import Path

import pytest
import torch

from tests.envs.gymnasium import toys
from tests.envs.unity.scripted import free_port
from tests.trainers.runs import assert_same, learned, points, rows, signal_at
from tests.trainers.toys import ON_POLICY
from trainers.callbacks import checkpoint
from trainers.checkpoint import recovery
from trainers.checkpoint.format import Checkpoint
from trainers.training import collector

SMALL = "-c 3 --max-step 23 --set rollout=16 --set epochs=2 --set hidden=8 --set video_seconds=0"
POLE = f"-e CartPole-v1 {SMALL}"


def frames(run):
    return learned(run)["agent.state.frames"]


PARTS = "-r --set curiosity=0.1 --set normalize_rewards=true --set normalize_at=after"
PARTS += (
    " --set distribution=beta --set sequence_length=5 --set frame_stack=2 --set action_repeat=2"
)


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        *((name, "CartPole-v1") for name in ON_POLICY),
        *(
            pytest.param(name, env, marks=() if name in ("ppo", "trpo") else pytest.mark.slow)
            for name, env in itertools.product(ON_POLICY, ["Hopper-v5", "walker"])
        ),
        pytest.param("ppo", f"Pendulum-v1 {PARTS}", id="every part"),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, algorithm, env):
    line = f"-a {algorithm} -e {env} {SMALL} --train-frame 280"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 21, 60)
    monkeypatch.setattr(collector, "PATIENCE", math.inf)
    assert troupe(f"{line} -n a")[0] == 130  # at an update's end
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe("--resume -n a")[0] == 130  # in the middle of a rollout
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err, "budget" in err) == (0, False, False)
    assert_same("a", "alone")


@pytest.mark.parametrize(("patience", "saved"), [(math.inf, 96), (0, 60)])
def test_a_signal_waits_for_the_updates_end_if_that_is_near(troupe, monkeypatch, patience, saved):
    monkeypatch.setattr(collector, "PATIENCE", patience)
    signal_at(monkeypatch, 21, 22)
    assert (troupe(f"{POLE} -n a")[0], frames("a")) == (130, saved)


def test_a_signal_gets_through_to_a_run_whose_environment_hangs(troupe, monkeypatch):
    monkeypatch.setattr(collector, "DEADLINE", 0.2)
    Path("task.py").write_text(
        "import os, signal, time, gymnasium\n"
        "class Nap(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        signal.raise_signal(signal.SIGTERM)\n"
        "        time.sleep(1000)\n"
        "make = lambda: Nap(gymnasium.make('CartPole-v1'))\n"
    )
    assert troupe("-e task.py:make -c 1 -n a")[0] == 130
    assert recovery.read(Path("save_model/a/checkpoints/last.pt")).in_flight["collector"] is None


@pytest.mark.slow
def test_videos_and_checkpoints_do_not_change_a_run(troupe):
    Path("task.py").write_text(
        "import gymnasium, numpy\n"
        "class Noisy(gymnasium.ObservationWrapper):\n"
        "    def observation(self, seen): return seen + numpy.random.normal(size=4)\n"
        "    def reset(self, *, seed=None, options=None):\n"
        "        if seed is not None: numpy.random.seed(seed)\n"
        "        return super().reset(seed=seed)\n"
        "def make(render_mode=None):\n"
        "    return Noisy(gymnasium.make('CartPole-v1', render_mode=render_mode))"
    )
    line = f"-e task.py:make {SMALL} -t 4"
    troupe(f"{line} -n plain")
    troupe(f"{line} -n busy -s 1 --video-frequency 1 --set video_seconds=0.2")
    assert len([*Path("save_model/busy/videos").iterdir()]) == 4
    assert_same("busy", "plain")


def test_a_raised_budget_moves_the_schedule_back_with_a_notice(troupe):
    troupe(f"{POLE} -t 4 -n a --set lr=1e-3")
    assert "from 50% of the way" in troupe("--resume -t 8")[2]
    rates = [float(row["lr"]) for row in rows("a")]
    assert rates == pytest.approx([1e-3 * eighths / 8 for eighths in (8, 6, 4, 2, 4, 3, 2, 1)])


def test_without_a_schedule_a_raised_budget_gives_the_longer_run(troupe):
    troupe(f"{POLE} -t 5 -n long --set anneal=false --eval-frequency 96")
    troupe(f"{POLE} -t 2 -n a --set anneal=false --eval-frequency 96")
    troupe("--resume -n a -t 5")
    assert_same("a", "long")


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (POLE, "-c 2", "copies has changed"),
        (POLE, "--max-step 5", "max_steps has changed"),
        (f"-e {toys.__file__}:Entropy {SMALL}", "", "the open ones did not repeat"),
    ],
)
def test_episodes_that_cannot_carry_over_start_afresh_with_the_reason(
    troupe, first, second, reason
):
    troupe(f"{first} -t 2 -n a")
    status, _, err = troupe(f"--resume -t 4 {second}")
    assert (status, f"Episodes start afresh, since {reason}" in err) == (0, True)
    copies = 2 if "-c" in second else 3
    assert [int(row["frames"]) for row in rows("a")] == [48, 96, 96 + 16 * copies, 96 + 32 * copies]


def test_in_unity_the_experience_so_far_carries_over(troupe, monkeypatch):
    signal_at(monkeypatch, 6)
    line = f"-p {free_port()} -t 1 -n a --set rollout=8 --set video_seconds=0"
    assert troupe(f"-e unity_builds/stand_in.py {line}")[0] == 130
    assert learned("a")["Walker.state.frames"] == 5 * 16
    status, _, err = troupe(f"--resume {line}")
    assert (status, "since a Unity scene cannot be rewound" in err) == (0, True)
    assert [row["frames"] for row in rows("a")] == ["128"]


def test_large_experience_is_stored_once(troupe, monkeypatch):
    troupe(f"{POLE} -t 5 -n alone")
    monkeypatch.setattr(checkpoint, "INLINE_BYTES", 100)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    signal_at(monkeypatch, 40)
    troupe(f"{POLE} -t 5 -s 1 -n a")
    folder = Path("save_model/a/checkpoints")
    assert [path.name for path in folder.glob("*.experience")] == ["117.experience"]
    assert [
        Checkpoint.read(folder / f"{label}.pt").in_flight for label in ("96", "last", "best")
    ] == [
        "96.experience",
        "117.experience",
        None,
    ]
    troupe("--resume -n a")
    assert_same("a", "alone")


def test_counters_run_past_two_to_the_31(troupe):
    troupe(f"{POLE} -t 1 -n a")
    path, far = Path("save_model/a/checkpoints/last.pt"), 2**40
    data = torch.load(path)
    saved = data["behaviors"]["agent"]["state"]
    saved |= {"frames": far, "episodes": far, "updates": far}
    saved["algorithm"]["optimizer"]["steps"] = far
    torch.save(data, path)
    Path("save_model/a/history.dat").unlink()  # which knows of no such checkpoint
    assert troupe(f"--resume --train-frame {far + 96} -c 2")[0] == 0
    assert (rows("a")[-1]["frames"], rows("a")[-1]["updates"]) == (str(far + 96), str(far + 3))
    assert points("a")[-1][0] == far + 96
    assert path.with_stem(str(far + 96)).exists()
