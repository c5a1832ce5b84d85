"""Numbered checkpoints at each behavior's interval, and their models."""

import itertools
import random
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import trainers
from tests.envs.unity.scripted import decides
from tests.trainers.command.test_runs import names
from tests.trainers.command.test_scenes import QUICK, editor, episodes  # noqa: F401
from trainers.callbacks.numbered import kept
from trainers.callbacks.timer import Timer
from trainers.export import unity_model

# ruff: noqa: F811
SECTION = "{hyperparameters: {buffer_size: 4, num_epoch: 1}, %s}"


def numbers(folder, suffix):
    stems = (path.stem.rpartition("-")[2] for path in Path("save_model", folder).glob(f"*{suffix}"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def test_each_kept_checkpoint_has_its_own_model_and_the_clock_displaces_none(editor, monkeypatch):
    monkeypatch.setattr(Timer, "is_due", lambda timer: timer._seconds == 180)
    keys = "max_steps: 36, checkpoint_interval: 10, keep_checkpoints: 3"
    file = f"behaviors: {{Ball: {SECTION % keys}}}"
    status, _, err, _ = editor("-n a --set hidden=4 --set lr=0.1", episodes(np.sin), file)
    assert (status, "checkpoint_interval" in err) == (0, False)
    assert numbers("a/checkpoints", ".pt") == numbers("a/Ball", ".onnx") == [20, 32, 36]
    acted = []
    for step in (20, 32, 36):
        session = onnxruntime.InferenceSession(f"save_model/a/Ball/Ball-{step}.onnx")
        [action] = session.run(["deterministic_continuous_actions"], {"obs_0": [[1.0]]})
        policy = trainers.load(f"save_model/a/checkpoints/{step}.pt")
        assert action == pytest.approx(policy.act(np.ones((1, 1))), abs=1e-5)
        acted.append(action.item())
    assert len({*acted}) == 3

    Path("save_model/a/Ball/Ball-36.onnx").unlink()  # as if it was killed before the export
    editor("--resume --train-frame 48", episodes())
    assert numbers("a/checkpoints", ".pt") == numbers("a/Ball", ".onnx") == [36, 44, 48]


def test_a_resume_with_a_trainer_file_removes_no_checkpoint_that_the_run_was_told_to_keep(editor):
    file = f"behaviors: {{Ball: {SECTION % 'keep_checkpoints: 1'}}}"
    editor("-n a --set hidden=4 -t 2 -s 1 --set keep_checkpoints=null", episodes(), file)
    before = numbers("a/checkpoints", ".pt")
    assert editor("--resume --set hidden=4 -t 3", episodes(), file)[0] == 0
    assert numbers("a/checkpoints", ".pt") == [*before, 12] != [12]
    editor("--resume --set hidden=4 -t 4 --set keep_checkpoints=1", episodes(), file)
    assert numbers("a/checkpoints", ".pt") == [16]


@pytest.mark.slow
def test_behaviors_keep_their_own_number_on_their_own_steps_across_a_resume(editor):
    def ticks():
        while True:
            yield {"Ball?team=0": [decides(1)], "Pair?team=0": [decides(2), decides(3)]}

    ball, pair = (
        "checkpoint_interval: 8, keep_checkpoints: 2",
        "checkpoint_interval: 99, keep_checkpoints: 1",
    )
    file = f"behaviors: {{Ball: {SECTION % ball}, Pair: {SECTION % pair}}}"
    editor("-n a --set hidden=4 --train-frame 36", ticks(), file)
    assert numbers("a/checkpoints", ".pt") == [24, 36]
    editor("--resume --train-frame 60", ticks())
    assert numbers("a/checkpoints", ".pt") == [48, 60]
    assert (numbers("a/Ball", ".onnx"), numbers("a/Pair", ".onnx")) == ([16, 20], [32, 40])


def test_whatever_is_pruned_on_the_way_each_behavior_has_its_latest_intervals():
    for seed in range(200):
        dice = random.Random(seed)
        intervals = {name: dice.randint(5, 60) for name in "abc"}
        counts = {name: dice.choice([1, 2, 3, None]) for name in intervals}
        now, stored, due = dict.fromkeys(intervals, 0), {}, {name: [] for name in intervals}
        for tick in range(60):
            before, now = now, {name: now[name] + dice.randint(0, 9) for name in now}
            if own := [name for name, n in intervals.items() if now[name] // n > before[name] // n]:
                for name in own:
                    due[name].append(tick)
                staying = kept(stored := stored | {tick: now}, intervals, counts)
                stored = {key: steps for key, steps in stored.items() if key in staying}
        wanted = (due[name][-(counts[name] or 0) :] for name in due)
        assert stored.keys() == {*itertools.chain(*wanted)}, seed


def test_a_failed_export_stops_nothing_and_fails_the_run_at_its_end(editor, monkeypatch):
    calls, export = itertools.count(), unity_model.to_onnx
    monkeypatch.setattr(unity_model, "to_onnx", lambda it: export(it) if next(calls) else 1 / 0)
    status, _, err, _ = editor(f"{QUICK} -n a -t 4 --set checkpoint_interval=8", episodes())
    assert (status, "Cannot export Ball: division by zero" in err) == (2, True)
    assert (numbers("a/checkpoints", ".pt"), numbers("a/Ball", ".onnx")) == ([8, 16], [16])


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_nothing_is_written_or_removed_through_a_link_in_place_of_a_behaviors_folder(editor):
    editor(f"{QUICK} -n a -t 1 --set keep_checkpoints=1 --set summary_freq=2", episodes())
    Path("save_model/a/Ball").rename("outside")
    Path("save_model/a/Ball").symlink_to(Path("outside").absolute())
    before = names("outside")
    status, _, err, _ = editor("--resume -t 2", episodes())
    assert (status, "it is a link out of the run" in err, names("outside")) == (2, True, before)
    assert numbers("a/checkpoints", ".pt") == [8]


def test_an_interval_serves_any_environment(troupe):
    troupe(
        f"-e CartPole-v1 -c 1 -t 5 -n a {QUICK} --set video_seconds=0 --set checkpoint_interval=7"
    )
    assert numbers("a/checkpoints", ".pt") == [8, 16, 20]


@pytest.mark.parametrize(
    ("keys", "flags", "expected"),
    [
        ("max_steps: 9", "", (50_000, 500_000, 5)),
        ("max_steps: 1e3, even_checkpoints: true, keep_checkpoints: 3", "", (50_000, 333, 3)),
        ("summary_freq: 1.0e4, keep_checkpoints: 0", "", (10_000, 500_000, None)),
        ("keep_checkpoints: 9", "--set keep_checkpoints=2", (50_000, 500_000, 2)),
    ],
)
def test_a_trainer_files_keys_mean_what_they_do_in_mlagents(troupe, keys, flags, expected):
    Path("c.yaml").write_text(f"behaviors: {{Ball: {{trainer_type: ppo, {keys}}}}}")
    printed = yaml.safe_load(troupe(f"-u --config-file c.yaml --print-config {flags}")[1])
    own = printed | printed["behaviors"]["Ball"]
    assert (own["summary_freq"], own["checkpoint_interval"], own["keep_checkpoints"]) == expected


@pytest.mark.parametrize(("more", "anneals"), [("", True), (", anneal: false", False)])
def test_summary_freq_alone_marks_a_trainer_file(troupe, more, anneals):
    Path("c.yaml").write_text(f"behaviors: {{Ball: {{summary_freq: 7{more}}}}}")
    own = yaml.safe_load(troupe("-u --config-file c.yaml --print-config")[1])["behaviors"]["Ball"]
    assert (own["summary_freq"], own["anneal"], "keep_checkpoints" in own) == (7, anneals, anneals)


def test_even_checkpoints_need_a_number_to_keep(troupe):
    keys = "max_steps: 9, even_checkpoints: true, keep_checkpoints: -1"
    Path("c.yaml").write_text(f"behaviors: {{Ball: {{{keys}}}}}")
    assert "Make that 1 or more" in troupe("-u --config-file c.yaml")[2]
