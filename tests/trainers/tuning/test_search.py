import importlib.util
import itertools
import json
import math
import shutil
import statistics
from pathlib import Path

import pytest
import yaml

from envs import UserError
from tests.trainers.runs import contents
from tests.trainers.tuning.scripted import scoring, trials
from trainers.checkpoint.run_folder import RunFolder
from trainers.command import seeds
from trainers.files import WriteError

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("optuna"), reason="needs optuna")
SEARCH = "-e Acrobot-v1 -n s --space space.yaml"
DIVERGED = "Learning diverged for 'agent' at update 1: loss is NaN or infinite."


@pytest.fixture(autouse=True)
def space(troupe):
    Path("space.yaml").write_text("lr: {low: 1e-5, high: 1, log: true}")


def best():
    return yaml.safe_load(Path("save_model/s/best.yaml").read_text())


def peaked(settings, seed):
    """Best at a learning rate of 0.01."""
    return seed - abs(math.log10(settings.lr) + 2)


def raising(error):
    raise error


def test_a_search_finds_the_peak_and_reports_its_scores_on_fresh_seeds(troupe, monkeypatch):
    runs = scoring(monkeypatch, peaked)
    status, out, _ = troupe(f"{SEARCH} --tune 20 --seed 7 --set clip=0.3 --json")
    found = json.loads(out.splitlines()[-1])
    assert (status, found["seeds"], trials()[0]["settings"]) == (0, [8, 9, 10], {})
    assert 0.005 < best()["lr"] == found["settings"]["lr"] < 0.02
    assert found["return_mean"] == pytest.approx(9 - abs(math.log10(best()["lr"]) + 2))
    assert found["default_return_mean"] == pytest.approx(9 + 2 + math.log10(3e-4))
    assert (len(found["trials"]), len(found["finalists"])) == (20, 4)
    assert len([name for name in runs if "confirm" in name]) == 12
    assert f"# It scored {found['return_mean']:.2f} +- 1.00" in Path(found["best"]).read_text()

    usual = yaml.safe_load(troupe("-e Acrobot-v1 --set clip=0.3 --print-config")[1])
    tuned = yaml.safe_load(troupe("--config-file save_model/s/best.yaml --print-config")[1])
    assert tuned == usual | found["settings"]


def test_a_trial_below_the_median_is_pruned_and_the_first_few_never_are(troupe, monkeypatch):
    scoring(monkeypatch, peaked)
    troupe(f"{SEARCH} --tune 15")
    complete = []
    for trial in trials():
        score = trial["steps"][0][1]
        is_pruned = len(complete) >= 3 and score < statistics.median(complete)
        assert (trial["state"], len(trial["steps"])) == (
            ("pruned", 2) if is_pruned else ("complete", 4)
        )
        complete += [] if is_pruned else [score]
    assert 3 < len(complete) < 15
    assert not [*Path("save_model/s").glob("trial-*/checkpoints")]


def test_a_trial_that_was_only_lucky_does_not_beat_the_defaults(troupe, monkeypatch):
    scoring(monkeypatch, lambda settings, seed: 0 if settings.lr == 3e-4 else -1 if seed else 99)
    status, out, _ = troupe(f"{SEARCH} --tune 4")
    assert (status, best()["lr"], "best.yaml holds the defaults" in out) == (0, 3e-4, True)


def test_a_gain_within_the_noise_is_called_so(troupe, monkeypatch):
    scoring(monkeypatch, lambda settings, seed: 10 * seed + (settings.lr != 3e-4))
    assert "by 1.00 on fresh seeds. That is under two standard" in troupe(f"{SEARCH} --tune 2")[1]


def test_a_finalist_that_fails_on_one_fresh_seed_cannot_win(troupe, monkeypatch):
    def score(settings, seed):
        return 0 if settings.lr == 3e-4 else raising(UserError(DIVERGED)) if seed == 2 else 9

    scoring(monkeypatch, score)
    status, out, _ = troupe(f"{SEARCH} --tune 2")
    assert (status, best()["lr"], "failed on 1 of 3 seeds" in out) == (0, 3e-4, True)


def test_settings_that_come_up_twice_are_trained_once(troupe, monkeypatch):
    Path("space.yaml").write_text("lr: [0.01, 0.1]")
    runs = scoring(monkeypatch, peaked)
    assert (troupe(f"{SEARCH} --tune 9 -m 1")[0], len(trials()), len(runs)) == (0, 9, 3 + 3)


@pytest.mark.parametrize("error", [UserError(DIVERGED), UserError("Too big."), ValueError("nan")])
def test_a_trial_that_fails_counts_and_the_search_goes_on(troupe, monkeypatch, error):
    scoring(
        monkeypatch, lambda settings, seed: raising(error) if settings.lr > 4e-4 else settings.lr
    )
    status, _, err = troupe(f"{SEARCH} --tune 12")
    failed = [trial["state"] == "failed" for trial in trials()]
    assert (status, len(failed), str(error) in err, any(failed)) == (0, 12, True, True)
    assert failed == [trial["settings"].get("lr", 0) > 4e-4 for trial in trials()]


def test_defaults_that_diverge_are_beaten_by_any_trial_that_does_not(troupe, monkeypatch):
    scoring(monkeypatch, lambda own, seed: raising(UserError(DIVERGED)) if own.lr == 3e-4 else -5)
    status, out, _ = troupe(f"{SEARCH} --tune 2")
    assert (status, "Trial 1 wins, and the defaults failed on 3 of 3 seeds." in out) == (0, True)


def test_a_search_in_which_all_diverge_writes_no_best(troupe, monkeypatch):
    scoring(monkeypatch, lambda *_: raising(UserError(DIVERGED)))
    status, _, err = troupe(f"{SEARCH} --tune 5")
    assert (status, f"Error: Every trial has failed. The last: {DIVERGED}" in err) == (2, True)
    assert not Path("save_model/s/best.yaml").exists()


def test_a_draw_that_the_checks_refuse_is_a_failed_trial(troupe, monkeypatch):
    Path("space.yaml").write_text("reward_clip: [null, 1]\nreward_clip_end: {low: 1, high: 9}")
    scoring(monkeypatch, lambda *_: 0)
    assert troupe(f"{SEARCH} --tune 8")[0] == 0
    endings = {(trial["settings"]["reward_clip"], trial["state"]) for trial in trials()[1:]}
    assert endings == {(None, "failed"), (1, "complete")}


def test_an_error_that_the_defaults_have_stops_at_once_and_leaves_nothing(troupe, monkeypatch):
    runs = scoring(monkeypatch, lambda *_: raising(UserError("No licence.")), cores=2)
    status, out, err = troupe(f"{SEARCH} --tune 50")
    assert (status, out, runs, err.count("No licence.")) == (2, "", ["trial-0"], 1)
    assert not Path("save_model/s").exists()


@pytest.mark.parametrize(("error", "calls"), [(UserError("Gone."), 8), (WriteError("Gone."), 5)])
def test_an_error_that_sets_in_later_stops_it_and_costs_no_trial(troupe, monkeypatch, error, calls):
    count = itertools.count()
    runs = scoring(monkeypatch, lambda *run: peaked(*run) if next(count) < 4 else raising(error))
    status, _, err = troupe(f"{SEARCH} --tune 12")
    assert (status, "Error: Gone." in err, len(runs)) == (2, True, calls)
    scoring(monkeypatch, peaked)
    assert troupe("--resume")[0] == 0
    assert (len(trials()), "failed" in {trial["state"] for trial in trials()}) == (12, False)


@pytest.mark.parametrize("stop", [5, 13])
def test_an_interrupted_search_ends_as_an_unbroken_one(troupe, monkeypatch, stop):
    unbroken = scoring(monkeypatch, peaked)
    expected = troupe(f"{SEARCH} --tune 11 -m 2")[1], trials(), best()
    shutil.rmtree("save_model")
    count = itertools.count()
    runs = scoring(
        monkeypatch,
        lambda *run: raising(KeyboardInterrupt) if next(count) == stop else peaked(*run),
    )
    status, _, err = troupe(f"{SEARCH} --tune 11 -m 2")
    assert (status, "Continue with --resume -n s" in err) == (130, True)
    assert not Path("save_model/s/best.yaml").exists()
    Path("space.yaml").unlink()
    assert (troupe("--resume")[1], trials(), best()) == expected
    assert runs == [*unbroken[: stop + 1], *unbroken[stop:]]


def test_a_larger_total_adds_trials_and_keeps_an_edited_best(troupe, monkeypatch):
    runs = scoring(monkeypatch, peaked)
    out = troupe(f"{SEARCH} --tune 2 -m 1")[1]
    assert (troupe("--resume -n s")[1], len(runs)) == (out, 4)
    troupe(f"{SEARCH} --resume --tune 3")
    assert runs[4:] == ["trial-2", "confirm-2/seed-1"]
    assert not Path("save_model/s/best-edited.yaml").exists()
    Path("save_model/s/best.yaml").write_text("mine")
    troupe("--resume -n s -m 2")
    assert sorted(runs[6:]) == [f"confirm-{number}/seed-2" for number in range(3)]
    assert Path("save_model/s/best-edited.yaml").read_text() == "mine"


def test_a_resume_that_would_spoil_the_search_changes_nothing(troupe, monkeypatch):
    scoring(monkeypatch, peaked)
    troupe(f"{SEARCH} --tune 2")
    before = contents("save_model")
    Path("other.yaml").write_text("lr: [1]")
    for flags, message in {
        "--train-frame 5": "began with frames 1000000",
        "--set clip=0.1": "began with clip 0.2",
        "-e CartPole-v1": "began with env",
        "--seed 1": "",
        "--space other.yaml": "another space",
    }.items():
        status, _, err = troupe(f"--resume -n s {flags}")
        assert (status, message in err) == (2, True), flags
    with RunFolder(Path("save_model/s")).locked():
        assert "Another trainer is writing" in troupe("--resume -n s")[2]
    assert "exists already" in troupe(f"{SEARCH} --tune 2")[2]
    assert contents("save_model") == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "Upgrade troupe"),
        ('"trials": [', '"trials": ', "is damaged"),
        ('"number": 1', '"number": "../a"', "is damaged"),
        ('"settings": {}', '"settings": {"network": "a.py:A"}', "is damaged"),
        ('"high": 1.0', '"high": 1.1e-5', "is damaged"),
        ('"lr":', '"reward_bonus":', "names code"),
    ],
)
def test_a_record_that_cannot_be_used_gets_a_message(troupe, monkeypatch, old, new, message):
    scoring(monkeypatch, peaked)
    troupe(f"{SEARCH} --tune 2")
    record = json.loads((path := Path("save_model/s/search.json")).read_text())
    path.write_text(json.dumps({**record, "config": {}}).replace(old, new))
    status, _, err = troupe("--resume -n s")
    assert (status, message in err) == (2, True)


def test_nothing_is_removed_through_a_link_out_of_the_search(troupe, monkeypatch):
    scoring(monkeypatch, peaked)
    troupe(f"{SEARCH} --tune 2")
    Path("other/checkpoints").mkdir(parents=True)
    shutil.rmtree("save_model/s/trial-1")
    Path("save_model/s/trial-1").symlink_to(Path("other").absolute())
    assert "is a link out of the search" in troupe("--resume -n s")[2]
    assert Path("other/checkpoints").exists()


@pytest.mark.parametrize(
    ("flags", "count"),
    [("", 4), ("--set workers=3", 3), ("-c 1", 4), ("-e a.py:A -c 1", 1)],
)
def test_there_is_a_trial_for_each_core_unless_there_is_one_instance(
    troupe, monkeypatch, flags, count
):
    Path("a.py").write_text("import gymnasium\nclass A(gymnasium.Env): pass")
    scoring(monkeypatch, peaked, cores=4)
    env = "" if "-e" in flags else "-e Acrobot-v1"
    status, _, err = troupe(f"{env} {flags} --tune 6 -n s")
    assert (status, f" {count} at a time" in err, len(trials())) == (0, True, 6)


def test_a_cut_score_cannot_win(troupe, monkeypatch):
    scoring(monkeypatch, lambda settings, seed: -10 if settings.lr == 3e-4 else -1)
    whole = seeds.train_one

    def cut(*arguments, **keywords):
        result = whole(*arguments, **keywords)
        return result | {"incomplete": float(result["return_mean"] == -1)}

    monkeypatch.setattr(seeds, "train_one", cut)
    troupe(f"{SEARCH} --tune 3")
    assert [trial["state"] for trial in trials()] == ["complete", "failed", "failed"]
    assert best()["lr"] == 3e-4


def test_a_range_of_whole_numbers_need_not_hold_the_default(troupe, monkeypatch):
    Path("space.yaml").write_text("lr: {low: 0, high: 2, type: int}")
    scoring(monkeypatch, lambda settings, seed: settings.lr)
    assert troupe(f"{SEARCH} --tune 6")[0] == 0
    assert best()["lr"] in (1, 2)
