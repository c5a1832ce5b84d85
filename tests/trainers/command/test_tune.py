"""Searches whose trials really train. tests/trainers/tuning has those with scripted scores."""

import importlib.util
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import run
import trainers
from tests.envs.unity.programs import echo, has_ended, launches
from tests.envs.unity.scripted import free_port
from tests.trainers.api.small import same
from tests.trainers.command.test_runs import config, names, users_task
from tests.trainers.runs import learned
from tests.trainers.tuning.scripted import in_process, scoring, trials

needs_optuna = pytest.mark.skipif(not importlib.util.find_spec("optuna"), reason="needs optuna")
FORMATS = Path(__file__).parents[2] / "formats"
POLE = "-e CartPole-v1 -c 2 --set rollout=16 --set epochs=1 --set eval_episodes=2"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tune 0", "--tune must be a whole number from 1 up to 1000"),
        ("--space a.yaml", "Add --tune"),
        ("--tune 2 -i", "do not go together"),
        ("--tune 2 -g", "do not go together"),
        ("--tune 2 -u", "--tune needs a Unity build"),
        ("--tune 2 --gym --set self_play=true", "cannot rank trials of self-play"),
        ("--tune 2 --gym --target-score 9", "cannot stop at a target"),
        ("--tune 2 --gym --set frames=null", "needs a budget"),
        ("--tune 2 --gym --space missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_anything_is_written(troupe, flags, message):
    status, _, err = troupe(flags)
    assert (status, message in err, Path("save_model").exists()) == (2, True, False)


def test_trials_that_would_end_in_different_lessons_are_refused(troupe, tmp_path):
    lessons = "[{value: 1, completion_criteria: {measure: reward, threshold: 3}}, {value: 2}]"
    Path("lessons.yaml").write_text(f"wall: {{curriculum: {lessons}}}")
    status, _, err = troupe(f"--tune 2 -t 1 --sampler lessons.yaml -e {echo(tmp_path)}")
    assert (status, "different lessons of wall" in err) == (2, True)


def test_without_optuna_the_message_says_what_to_install(troupe, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    status, _, err = troupe("--gym --tune 2")
    assert (status, "pip install optuna" in err, Path("save_model").exists()) == (2, True, False)


def test_an_ordinary_run_cannot_be_resumed_as_a_search(troupe):
    shutil.copytree(FORMATS / "v2/group", "save_model/g")
    assert "is not a search" in troupe("--resume -n g --tune 2")[2]


@needs_optuna
def test_best_yaml_alone_trains_what_was_confirmed_and_the_search_names_it(troupe, monkeypatch):
    in_process(monkeypatch)
    status, out, _ = troupe(f"{POLE} --train-frame 160 --tune 2 -m 1 -n s --json")
    found = json.loads(out.splitlines()[-1])
    assert (status, [step for step, _ in trials()[1]["steps"]]) == (0, [1, 2, 3, 4])
    assert not {"checkpoints", "videos"} & {*names("save_model/s/trial-1")}
    out = troupe(f"--config-file {found['best']} --seed 1 -n a --set video_seconds=0 --json")[1]
    winner = f"s/confirm-{found['trial']}"
    assert learned("a") == learned(f"{winner}/seed-1")
    assert json.loads(out.splitlines()[-1])["return_mean"] == found["return_mean"]
    status, _, err = troupe("--load s --export a.onnx")
    assert (status, f"{winner}/seed-1" in err, Path("a.onnx").exists()) == (0, True, True)
    assert same(trainers.load("s"), trainers.load("a"))
    assert troupe("--plot s s/trial-1 a.png")[:2] == (0, "Plot: a.png\n")


@needs_optuna
@pytest.mark.parametrize("budget", ["-t 10", "--train-episode 40"])
def test_trials_are_scored_at_each_fifth_of_any_budget(troupe, monkeypatch, budget):
    in_process(monkeypatch)
    assert troupe(f"{POLE} {budget} --tune 1 -m 1 -n s")[0] == 0
    assert [step for step, _ in trials()[0]["steps"]] == [1, 2, 3, 4]


@needs_optuna
def test_real_divergence_is_a_bad_trial_even_for_the_defaults(troupe, monkeypatch):
    in_process(monkeypatch)
    Path("space.yaml").write_text("lr: [1e-3]")
    line = "-e Pendulum-v1 -c 2 --max-step 4 --set rollout=8 --set eval_episodes=1 -t 3"
    assert troupe(f"{line} --set lr=1e29 --space space.yaml --tune 2 -m 1 -n s")[0] == 0
    assert [trial["state"] for trial in trials()] == ["failed", "complete"]


@needs_optuna
def test_a_stored_search_resumes_without_repeating_a_trial(troupe, monkeypatch):
    shutil.copytree(FORMATS / "search/v1", "save_model/s")
    before, runs = trials(), scoring(monkeypatch, lambda *_: 0)
    assert "no winner yet" in troupe("-i --load s")[2]
    assert troupe("--resume")[0] == 0
    assert [name for name in runs if "confirm" not in name] == ["trial-3", "trial-4"]
    assert [each["steps"] for each in trials()[:3]] == [each["steps"] for each in before[:3]]
    assert trials()[3]["settings"] == before[3]["settings"]


@needs_optuna
@pytest.mark.slow
def test_a_task_that_cannot_start_gets_one_message_and_leaves_nothing(troupe):
    status, out, err = troupe(users_task("    def __init__(self): 1 / 0") + " --tune 9")
    assert (status, out, names("save_model")) == (2, "", [])
    assert "ZeroDivisionError" in next(line for line in err.splitlines() if line[:6] == "Error:")


@needs_optuna
@pytest.mark.slow
def test_an_offline_algorithm_is_searched_by_evaluation(troupe, monkeypatch):
    in_process(monkeypatch)
    troupe(f"{POLE} -t 1 -n a --set video_seconds=0")
    troupe("--load a --record a.npz --iter 4")
    assert troupe("-a bc --demos a.npz -t 500 --set held_out=0 --tune 2 -m 1 -n s")[0] == 0
    assert [[step for step, _ in trial["steps"]] for trial in trials()] == [[1, 2, 3, 4]] * 2
    assert "needs eval_episodes" in troupe("-a bc --demos a.npz --set eval_episodes=0 --tune 2")[2]


@needs_optuna
@pytest.mark.slow
def test_every_trial_of_a_search_from_loaded_weights_starts_from_them(troupe, monkeypatch):
    in_process(monkeypatch)
    troupe(f"{POLE} -t 1 -n a --seed 9 --set video_seconds=0")
    troupe(f"{POLE} -t 2 -n b --seed 1 --load a --set video_seconds=0")
    assert troupe(f"{POLE} -t 2 --load a --tune 1 -m 1 -n s")[0] == 0
    assert learned("s/confirm-0/seed-1") == learned("b")


@needs_optuna
@pytest.mark.slow
def test_parallel_trials_of_a_build_each_get_a_port_and_leave_no_player(troupe, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    build = echo(Path.cwd())
    flags = f"-p {free_port()} --max-step 5 --set rollout=16 --train-frame 400 --tune 2 -m 1 -n s"
    status, _, err = troupe(f"-e {build} {flags}")
    assert (status, [trial["state"] for trial in trials()]) == (0, ["complete"] * 2), err
    assert len({launch["port"] for launch in launches(build)}) > 1
    assert all(has_ended(launch["pid"]) for launch in launches(build))
    assert [*Path("save_model/s").glob("trial-*/*.onnx")] == []
    assert config("s")["env"] == str(build)


@needs_optuna
@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize(
    ("stop", "run_name"),
    [("SIGINT", "trial-1"), ("SIGKILL", "trial-1"), ("SIGKILL", "confirm-1/seed-1")],
)
def test_a_search_that_is_killed_resumes_to_the_same_result(troupe, monkeypatch, stop, run_name):
    line = f"{POLE} --train-frame 4000 --tune 2 -m 1"
    with subprocess.Popen([sys.executable, run.__file__, *line.split(), "-n", "s"]) as process:
        table = Path("save_model/s", run_name, "progress.csv")
        while not (table.exists() and table.stat().st_size > 2000):
            assert process.poll() is None
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(getattr(signal, stop))
    assert process.returncode == {"SIGINT": 130, "SIGKILL": -9}[stop]
    assert not Path("save_model/s/best.yaml").exists()
    status, _, err = troupe("--resume")
    assert (status, "Resuming ppo" in err) == (0, True)
    assert children
    assert all(has_ended(child.pid) for child in children)
    in_process(monkeypatch)
    troupe(f"{line} -n unbroken")
    results = [
        [(each["score"], each["confirmed"]) for each in trials(s)] for s in ("s", "unbroken")
    ]
    assert results[0] == results[1]
    assert (
        Path("save_model/s/best.yaml").read_text()
        == Path("save_model/unbroken/best.yaml").read_text()
    )
