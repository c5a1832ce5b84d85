"""Runs that released versions stored. Add a folder for each new version, and never edit one."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import trainers
from tests.envs.unity.scripted import ScriptedPlayer, decides, free_port, parameters_in, png, vector
from tests.trainers.command.test_runs import column
from trainers import algorithms
from trainers.session import checkpoint, config

FORMATS = Path(__file__).with_name("formats")
RUNS = sorted(path.parent for path in FORMATS.glob("*/*/config.yaml"))


def scene():
    """What the runs named `scene` were trained on: a behavior for each algorithm."""
    for tick in range(100):
        picture = png([[[tick] * 3] * 2] * 2, shape=[3, 2, 2], dimension_properties=[1, 2, 2])
        crowd = vector(tick, 1, 0, 0, shape=[2, 2], dimension_properties=[4, 1])
        sensors = {"ppo": [vector(tick), picture], "trpo": [crowd], "npg": [vector(tick)]}
        sensors["vpg"] = sensors["npg"]
        yield {f"{it}?team=0": [decides(1, reward=1, observations=sensors[it])] for it in sensors}


def test_the_current_versions_have_stored_runs_with_every_algorithm():
    folder = FORMATS / f"v{checkpoint.VERSION}"
    stored = yaml.safe_load((folder / "scene" / "config.yaml").read_text())
    assert stored["version"] == config.VERSION
    assert {it["algorithm"] for it in stored["behaviors"].values()} == set(algorithms.CLASSES)


@pytest.mark.parametrize("run", RUNS, ids=lambda it: f"{it.parent.name}-{it.name}")
def test_a_stored_brain_acts_as_it_did(run):
    for behavior, (observation, action) in json.loads((run / "acts.json").read_text()).items():
        assert trainers.load(run, behavior).act(observation) == pytest.approx(action, rel=1e-4)


@pytest.mark.parametrize("run", RUNS, ids=lambda it: f"{it.parent.name}-{it.name}")
def test_a_stored_run_resumes_and_keeps_its_rows(troupe, run):
    shutil.copytree(run, "save_model/a")
    before, player = column("a", "entropy"), ScriptedPlayer(free_port(), scene())
    if run.name == "scene":
        player.start()
    assert troupe(f"--resume -t {len(before) + 4} -p {player.port}")[0] == 0
    after = column("a", "entropy")
    assert (after[: len(before)], len(after)) == (before, len(before) + 4)
    if run.name == "scene":
        assert parameters_in(player.opening)["wall"] == 2
