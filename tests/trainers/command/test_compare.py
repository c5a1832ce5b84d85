"""--compare, on runs whose final scores are known."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.trainers.reports.test_plot import figures, store, store_rows  # noqa: F401
from trainers.reports import plot

POLE = "env: Pole\nframes: 100\n"


def group(name, scores, config=POLE, frames=100):
    for seed, score in enumerate(scores):
        store_rows(f"{name}/seed-{seed}", f"10,1,2 {frames},-5,{score}", f"{config}seed: {seed}")


@pytest.fixture
def compare(troupe, monkeypatch):
    """Gives the JSON. Drawing would take most of the time, so it is left out."""
    monkeypatch.setattr(plot, "draw_comparison", lambda *_: None)
    monkeypatch.setattr(plot, "write", lambda *_: None)

    def call(runs):
        status, out, err = troupe(f"--compare {runs} --json")
        assert status == 0, err
        result = json.loads(out.splitlines()[-1])
        assert re.findall("^Note: (.*)", out, re.MULTILINE) == result["notes"]
        return result

    return call


def test_the_table_the_plot_and_the_json_have_the_same_numbers(troupe, figures):  # noqa: F811
    group("wide", [0, 1] * 10)
    group("skewed", [1, 2, 3, 7, 100], f"{POLE}lr: 2\n")
    status, out, _ = troupe("--compare wide skewed --json")
    header, first, second, note, path, last = out.splitlines()
    assert re.split("  +", header) == [
        *("Run", "Environment", "Score", "Seeds", "Frames"),
        *("Mean", "95% interval", "IQM", "95% interval"),
    ]
    expected = ["wide", "Pole", "evaluation", "20", "100", "0.50", "0.30 to 0.70", "0.50"]
    assert (status, re.split("  +", first)[:8]) == (0, expected)
    skewed = json.loads(last)["runs"][1]
    assert (skewed["mean"], skewed["iqm"], skewed["scores"]) == (22.6, 4, [1, 2, 3, 7, 100])
    assert second.endswith("{:.2f} to {:.2f}".format(*skewed["iqm_interval"]))
    assert note == "Note: With fewer than 10 seeds, the intervals are too narrow: skewed."
    assert path == f"Plot: {Path('save_model/compare-wide-vs-skewed.png')}"
    assert Image.open(path.removeprefix("Plot: ")).format == "PNG"
    curves, means, _ = figures[0].axes
    assert curves.lines[0].get_xydata().tolist() == [[10, 2], [100, 0.5]]
    assert [*means.lines[0].get_xdata()] == [0.3, 0.7]


def test_single_runs_that_differ_only_in_seed_and_evaluation_settings_are_pooled(compare):
    store_rows("a", "100,0,1", f"{POLE}seed: 0\neval_episodes: 5")
    store_rows("b", "100,0,3", f"{POLE}seed: 1\neval_frequency: 50")
    store_rows("c", "100,0,9", f"{POLE}seed: 2\nlr: 3")
    result = compare("a b c")
    pooled, single = result["runs"]
    assert (pooled["name"], pooled["mean"], pooled["mean_interval"]) == ("a, b", 2, [1, 3])
    assert (single["iqm"], single["mean_interval"], single["iqm_interval"]) == (9, None, None)
    assert "One seed gives no interval over seeds: c. Train several with -m." in result["notes"]


def test_a_seeds_score_is_the_mean_of_its_behaviors_last_evaluations(compare):
    rows = "x,20,1,50\ny,20,1,60\nx,48,1,2\ny,50,1,6\nx,50,1,\n"
    store("a", [], POLE, transform=lambda header: f"{header.strip()},eval_return_mean\n{rows}")
    [row] = compare("a")["runs"]
    assert (row["mean"], row["frames"], row["source"]) == (4, 100, "evaluation")


@pytest.mark.parametrize(
    ("rows", "config", "notes"),
    [
        ("100,1,2", POLE, []),
        ("100,1,", POLE, ["training score stands in where there is no evaluation: b.", "mixed"]),
        ("100,1,2", "env: Cart\nframes: 100", ["differ in env, so"]),
        ("100,1,2", f"{POLE}max_steps: 5\nsample: true", ["differ in max_steps, sample, so"]),
        ("100,1,2", f"{POLE}max_steps: null\nsample: false", []),
        ("200,1,2", "env: Pole\nframes: 200", ["budgets differ, from 100 to 200 frames"]),
        ("99,1,2", POLE, ["Unfinished"]),
        ("99,1,2", f"{POLE}target_score: 2", []),
        ("99,1,2", "env: Pole\nbehaviors: {agent: {frames: 100}}", ["Unfinished"]),
        ("10,1,2 100,1,", POLE, ["Trained further since the evaluation"]),
        ("100,1,2", None, ["no config.yaml"]),
    ],
)
def test_what_makes_a_comparison_unfair_is_said(compare, rows, config, notes):
    group("a", range(10))
    store_rows("b", rows, config or "")
    if config is None:
        Path("save_model/b/config.yaml").unlink()
    *found, last = compare("a b")["notes"]
    assert last.startswith("One seed")
    assert all(part in note for part, note in zip(notes, found, strict=True))


def test_seeds_without_a_score_are_left_out_and_counted(compare):
    group("g", [4, 4])
    store_rows("g/seed-2", "10,,", POLE)
    Path("save_model/g/config.yaml").write_text("models: 5")
    result = compare("g")
    assert (result["runs"][0]["seeds"], result["runs"][0]["frames"]) == (2, 100)
    assert result["notes"][0] == "Left out, with no score yet: 3 of the 5 seeds of g."
    assert result["notes"][-1].startswith("Every seed has the same score")


def test_self_play_returns_are_said_not_to_rank_runs(compare):
    store_rows("a", "100,0,1300", POLE, "frames,return_mean,elo")
    assert any("self-play" in note for note in compare("a")["notes"])


def test_names_stay_text_and_small_scores_keep_their_digits(troupe, figures):  # noqa: F811
    store_rows(name := "_$^$\u202e", "100,0,0.00123", 'env: "a\\e[2Jb"')
    status, out, _ = troupe("--compare", name, "my.png")
    assert (status, out.splitlines()[-1]) == (0, "Plot: my.png")
    cells = out.splitlines()[1].split()
    assert cells[:2] + cells[5:7] == ["_$^$\\u202e", "a\\x1b[2Jb", "0.00123", "none"]
    assert figures[0].axes[1].get_yticklabels()[0].get_text() == name


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--compare", "--compare takes one or more runs"),
        ("--compare nothing", "Unknown run"),
        ("--compare a early", "No episode of early has ended"),
        ("--compare save_model/a/progress.csv", "--compare takes runs' names"),
    ],
)
def test_what_cannot_be_compared_is_explained(troupe, line, message):
    store("a", [1])
    store("early", [""], "lr: 2")
    status, out, err = troupe(line)
    assert (status, out, message in err) == (2, "", True)


def test_stored_runs_are_compared_without_torch(tmp_path):
    root = Path(__file__).parents[3]
    line = ["--compare", "tests/formats/v2/lake", "tests/formats/v6/duel", f"{tmp_path}/a.png"]
    code = f"import run, sys; print(run.main({line}), 'torch' in sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert out.endswith("0 False\n")
    assert "cannot be ranked" in out


def test_runs_of_lambdas_are_not_pooled_and_lessons_and_cut_episodes_are_noted(compare):
    config = "env: '<python>:lambda'\nenvironment_parameters: {wall: {curriculum: []}}\n"
    store_rows("a", "100,0,1", f"{config}seed: 0")
    rows = "eval_return_mean,eval_incomplete\nagent,100,0,-3,0.5\n"
    store("b", [], f"{config}seed: 1", transform=lambda header: f"{header.strip()},{rows}")
    result = compare("a b")
    assert [row["mean"] for row in result["runs"]] == [1, -3]
    notes = " ".join(result["notes"])
    assert "may be of different tasks" in notes and "the lesson that its run reached" in notes
    assert f"return so far: {Path('save_model/b')}." in notes
