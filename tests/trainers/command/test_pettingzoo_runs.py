"""Runs on PettingZoo environments, from the command line."""

from pathlib import Path

import pytest

from tests.trainers.command.test_runs import column, pictures
from tests.trainers.runs import assert_same, signal_at
from trainers.demonstrations import reading
from trainers.training import collector

SMALL = "-c 2 --set rollout=16 --set epochs=1 --set hidden=8"
QUIET = f"{SMALL} --set video_seconds=0"
BAZAAR = f"{Path(__file__).parents[2] / 'envs/gymnasium/parallel_toys.py'}:Bazaar"
SPEAKER, SPREAD = (f"mpe2.simple_{task}_v4:parallel_env" for task in ("speaker_listener", "spread"))


@pytest.mark.parametrize(
    ("env", "behaviors"),
    [(SPEAKER, {"speaker", "listener"}), (BAZAAR, {"buyer", "seller", "buyer?team=4"})],
    ids=["mpe", "toy"],
)
def test_a_resumed_run_equals_an_uninterrupted_one_and_can_be_tested(
    troupe, monkeypatch, env, behaviors
):
    if env == SPEAKER:
        pytest.importorskip("mpe2")
    command = f"{QUIET} --train-frame 400"
    assert troupe(f"{command} -n alone -e", env)[0] == 0
    signal_at(monkeypatch, 75)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a -e", env)[0] == 130
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert {*column("a", "behavior")} == behaviors
    status, out, _ = troupe("-i -n a --iter 2")
    assert status == 0
    assert all(name in out for name in behaviors)


def test_a_recording_holds_whole_episodes_of_single_agents(troupe):
    pytest.importorskip("mpe2")
    assert troupe(f"-e {SPREAD} {QUIET} -t 1 -n a")[0] == 0
    assert troupe("-i -n a --record a.npz --iter 3 --max-step 7")[0] == 0
    assert [len(episode.actions) for episode in reading.read("a.npz").episodes] == [7] * 3


@pytest.mark.slow
def test_a_run_gets_a_video(troupe):
    pytest.importorskip("mpe2")
    status, out, _ = troupe(f"-e {SPEAKER} {SMALL} -t 1 --set video_seconds=0.5")
    assert status == 0
    assert len(pictures(out.split("Video: ")[1].splitlines()[0])) == 5  # at 10 a second
