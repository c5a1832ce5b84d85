import json
import shutil
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import run
from envs.seeds import copy_seeds
from tests.trainers.command.test_runs import POLE, config, names, users_task
from tests.trainers.runs import assert_same, learned, rows
from trainers.checkpoint.run_folder import RunFolder


def test_each_seed_is_the_run_that_it_would_be_alone_and_the_report_pools_them(troupe):
    status, out, err = troupe(f"{POLE} -t 3 -m 2 --seed 7 -n g --json")
    troupe(f"{POLE} -t 3 --seed 8 -n alone")
    assert (status, "seed-8: Training ppo" in err) == (0, True)
    assert_same("g/seed-8", "alone")
    returns = [float(rows(f"g/seed-{seed}")[-1]["eval_return_mean"]) for seed in (7, 8)]
    mean, std = statistics.fmean(returns), abs(returns[0] - returns[1]) / 2**0.5
    *_, pooled, summary = out.splitlines()
    summary = json.loads(summary)
    assert std > 0
    assert pooled.startswith(f"2 seeds: return {mean:.2f} +- {std:.2f}, from")
    assert [summary[key] for key in ("frames", "return_mean", "return_std")] == pytest.approx(
        [384, mean, std]
    )
    assert "Name one, as in g/seed-7" in troupe("-i --load g --video a.mp4")[2]
    assert troupe("--plot g")[1] == f"Plot: {Path('save_model/g/curves.png')}\n"


def test_a_test_of_a_group_scores_each_seed_on_the_same_episodes(troupe):
    def tested(flags):
        status, out, _ = troupe(f"-i --iter 5 --json {flags}")
        assert status == 0
        return out.splitlines()[:-1], json.loads(out.splitlines()[-1])

    for seed in (7, 8):
        troupe(f"{POLE} -t 2 --seed {seed} -n seed-{seed} --store-dir save_model/g")
    RunFolder(Path("save_model/g")).mark_as_group()
    for flags, seed in (("--load g", 7), ("-n g --seed 3 --sample", 3)):
        lines, group = tested(flags)
        same = f"--seed {seed} {'--sample' * (seed == 3)}"
        alone = [tested(f"--load g/seed-{each} {same}")[1]["return_mean"] for each in (7, 8)]
        assert [own["return_mean"] for own in group["seeds"].values()] == alone
        assert (group["return_mean"], group["episodes"]) == (pytest.approx(sum(alone) / 2), 10)
        assert [line.partition(":")[0] for line in lines] == ["seed-7", "seed-8", "2 seeds"]


@pytest.mark.slow
def test_a_group_resumes_as_one_and_begins_the_seeds_that_had_not(troupe):
    troupe(f"{POLE} -t 1 -n first")
    troupe(f"{POLE} -t 1 -m 2 -n g --load first --set anneal=false")
    troupe(f"{POLE} -t 3 --seed 1 -n alone --load first --set anneal=false")
    shutil.rmtree("save_model/g/seed-1")
    shutil.rmtree("save_model/first")
    assert troupe("--resume -n g -t 3")[0] == 0
    assert (len(rows("g/seed-0")), config("g")["updates"]) == (3, 3)
    assert_same("g/seed-1", "alone")
    assert "would leave out seed-1" in troupe("--resume -n g -m 1")[2]
    assert "That run has one seed" in troupe("--resume -n alone -m 2")[2]


def test_a_task_that_cannot_start_gets_one_message_and_leaves_nothing(troupe):
    status, out, err = troupe(users_task("    def __init__(self): 1 / 0") + " -m 2")
    assert (status, out, err.count("ZeroDivisionError"), names("save_model")) == (2, "", 1, [])


@pytest.mark.slow
@pytest.mark.parametrize("episode", [1, 5])
def test_a_seed_that_fails_leaves_the_others_to_finish(troupe, episode):
    line = users_task(
        "    def reset(self, *, seed=None, options=None):\n"
        "        self.episodes = getattr(self, 'episodes', 0) + 1\n"
        "        self.seed = seed or self.seed\n"
        f"        if (self.episodes, self.seed) == {episode, copy_seeds(1, 1)[0]}: 1 / 0\n"
        "        return super().reset(seed=seed)"
    )
    status, out, err = troupe(f"{line} -m 2 -t 50")
    assert (status, out.split()[0], len(rows("a/seed-0"))) == (2, "seed-0:", 50)
    assert "Error: seed-1: " in err
    assert "Continue with --resume -n a" in err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize("stop", ["SIGTERM", pytest.param("SIGKILL", marks=pytest.mark.slow)])
def test_every_seed_saves_however_the_command_is_stopped(tmp_path, monkeypatch, stop):
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, run.__file__, *f"{POLE} -m 2 -n g -t 1e9".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        learning = set()
        while len(learning) < 2:
            line = next(process.stderr)
            learning |= {line[:6]} if "frames/s" in line else set()
        process.send_signal(getattr(signal, stop))
        err = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in err) == (
        {"SIGTERM": 130, "SIGKILL": -9}[stop],
        False,
    )
    for seed in RunFolder(Path("save_model/g")).seeds():
        with FileLock(seed.path / ".lock", timeout=120):
            name = f"g/{seed.path.name}"
            assert learned(name)["agent.state.updates"] == len(rows(name)) > 0
