"""What a run prints, returns, stops on and keeps as best is its frozen policy's score."""

import json
import random
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import envs
import trainers
from tests.trainers.command.test_runs import POLE, SMALL, column, names
from tests.trainers.crews import report, spec
from tests.trainers.runs import assert_same, curve, learned, rows, signal_at
from tests.trainers.toys import Toy, vector
from trainers.checkpoint.format import Checkpoint
from trainers.training import evaluation

TASKS = Path(__file__).with_name("tasks.py")
QUICK = f"{SMALL} --set video_seconds=0 --set hidden=8"


@pytest.fixture
def scored(troupe):
    """Runs a command line on one of the tasks, and gives its JSON and everything it printed."""

    def call(task, line):
        status, out, err = troupe(f"{line} --json", *(["-e", f"{TASKS}:{task}"] if task else []))
        assert status == 0, err
        return json.loads(out.splitlines()[-1]), out + err

    return call


class Watcher(trainers.Callback):
    def __init__(self):
        self.seen = []

    def on_evaluation(self, run, scores):
        self.seen.append((run.frames, scores, vector(*run.policies.values()).clone()))


def evaluated(run):
    return {
        int(row["frames"]): row["eval_return_mean"] for row in rows(run) if row["eval_return_mean"]
    }


def test_a_run_reports_the_policy_that_it_leaves_and_not_its_exploration(scored):
    line = "-a dqn -c 2 -n a -t 300 --set prefill_steps=20 --set video_seconds=0 --set hidden=8"
    trained, text = scored("Alternates", line)
    tested, _ = scored(None, "-i --load a")
    assert trained["return_mean"] == tested["return_mean"] <= 1
    assert trained["train_return_mean"] == tested["train_return_mean"] > 10
    assert (trained["source"], trained["incomplete"]) == ("evaluation", 0)
    assert "Evaluation of agent: 10 episodes" in text
    assert float(column("a", "eval_return_mean")[-1]) == trained["return_mean"]


@pytest.mark.parametrize("algorithm", ["ppo --set rollout=32", "dqn --prefill-steps 8"])
def test_evaluations_come_at_their_frequency_and_at_the_end(troupe, algorithm):
    line = f"--gym -c 2 -a {algorithm} -n a --train-frame 448 --eval-frequency 128"
    assert troupe(f"{line} --set video_seconds=0")[0] == 0
    assert [*evaluated("a")] == [*curve("a", "agent/eval_return_mean")] == [128, 256, 384, 448]


def test_by_default_evaluations_play_a_small_share_of_the_frames(monkeypatch):
    played, original = [], evaluation.Evaluation.scores
    monkeypatch.setattr(
        evaluation.Evaluation, "scores", lambda self: played.append(self.frames) or original(self)
    )
    with envs.make(f"{TASKS}:Errand") as env:
        result = trainers.train(env, frames=50_000, epochs=1, hidden=[], progress=False)
    assert len(played) >= 3
    assert sum(played) < 0.05 * result.frames


@pytest.mark.parametrize("task", ["CartPole-v1", "Hopper-v5", f"{TASKS}:GlobalDice"])
def test_evaluating_changes_nothing_in_training(troupe, task):
    for name, flags in {"a": "--eval-frequency 1 --sample", "b": "--set eval_episodes=0"}.items():
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        assert troupe(f"{QUICK} -t 3 -n {name} {flags} -e", task)[0] == 0
    assert learned("a") == learned("b")
    assert (len(evaluated("a")), "eval_return_mean" in rows("b")[0]) == (3, False)


@pytest.mark.parametrize("tick", [20, 33, 65, 97, 129])  # all but the first end a rollout
def test_a_stopped_run_evaluates_as_an_unbroken_one(troupe, monkeypatch, tick):
    line = f"{POLE} -t 4 --eval-frequency 128 --sample --set eval_episodes=3 --json"
    whole = json.loads(troupe(f"{line} -n a")[1].splitlines()[-1])
    signal_at(monkeypatch, tick)
    assert troupe(f"{line} -n b")[0] == 130
    for _ in range(2):  # and then once more, when it has nothing left to do
        resumed = json.loads(troupe("--resume -n b --json")[1].splitlines()[-1])
        assert resumed | {"seconds": 0} == whole | {"seconds": 0}
    assert_same("a", "b")
    assert not [*Path("save_model/b").glob("*edited*")]


def test_ctrl_c_in_an_evaluation_saves_at_once_and_the_resume_repeats_it(troupe, monkeypatch):
    line, add = f"{POLE} -t 3 --eval-frequency 128", evaluation._Quotas.add
    troupe(f"{line} -n a")
    with monkeypatch.context() as patch:
        patch.setattr(
            evaluation._Quotas,
            "add",
            lambda *each: signal.raise_signal(signal.SIGINT) or add(*each),
        )
        assert troupe(f"{line} -n b")[0] == 130
    assert (column("b", "updates"), "eval_return_mean" in rows("b")[0]) == (["1", "2"], False)
    assert troupe("--resume -n b")[0] == 0
    assert_same("a", "b")


@pytest.mark.parametrize("flags", ["-c 2", "-c 300 --set eval_episodes=0", "-c 1"])
def test_luck_and_short_episodes_never_meet_a_target(scored, flags):
    line = f"{flags} --set rollout=4 --set epochs=1 --set video_seconds=0 --set hidden=[]"
    line += " --eval-frequency 32 --seed 1"
    frames = 30_000 if "300" in flags else 1600
    assert (
        scored("Errand", f"{line} --target-score -15 --train-frame {frames}")[0]["frames"] == frames
    )
    met, _ = scored("Errand", f"{line} --target-score -33 --train-frame {frames}")
    assert met["frames"] < frames
    assert met["return_mean"] >= -33


def test_a_run_that_met_its_target_stays_finished_until_the_target_rises(scored):
    first, _ = scored("Fixed", f"{QUICK} -n a --eval-frequency 64 --target-score 5")
    again, text = scored(None, "--resume")
    assert (first["frames"], again["frames"], "has met its budget" in text) == (64, 64, True)
    assert scored(None, "--resume --target-score 6 -t 3")[0]["frames"] == 192


def test_best_is_the_latest_of_the_best_that_were_evaluated(tmp_path):
    with envs.make("CartPole-v1", 2) as env:
        settings = {"updates": 8, "rollout": 32, "lr": 0.1, "eval_frequency": 64, "epochs": 1}
        result = trainers.train(
            env,
            name="a",
            store_dir=tmp_path,
            callbacks=[watcher := Watcher()],
            video_seconds=0,
            **settings,
        )
    returns = [scores.return_mean for _, scores, _ in watcher.seen]
    best = max(range(8), key=lambda index: (returns[index], index))
    assert returns[-1] == result.return_mean < returns[best]
    assert torch.equal(
        vector(trainers.load(tmp_path / "a/checkpoints/best.pt")), watcher.seen[best][2]
    )
    assert [row["eval_return_mean"] for row in result.history] == pytest.approx(returns)


@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2)])
def test_another_task_gets_a_best_of_its_own_and_the_old_one_is_kept(scored, before, after):
    scored("Fixed", f"{QUICK} -n a -t 1 --max-step {before}")
    folder = Path("save_model/a/checkpoints")
    old = (folder / "best.pt").read_bytes()
    result, text = scored(None, f"--resume -t 2 --max-step {after}")
    assert result["return_mean"] == result["train_return_mean"] == after
    assert (folder / "best-64.pt").read_bytes() == old
    assert "best-64.pt" in text
    assert Checkpoint.read(folder / "best.pt").run["best"]["score"] == after


def test_an_unchanged_task_keeps_one_best(scored):
    scored("Fixed", f"{QUICK} -n a -t 1")
    scored(None, "--resume -t 2 --set lr=0.01 --set eval_episodes=3")
    assert names("save_model/a/checkpoints") == ["128.pt", "64.pt", "best.pt", "last.pt"]


def test_long_episodes_count_as_far_as_they_came_and_are_marked(scored, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_STEPS", 3000)
    trained, text = scored("Lifetimes", "-n a -t 1 -c 10 --set rollout=8 --set video_seconds=0")
    tested, message = scored(None, "-i --load a --iter 10")
    for result, limit in ((trained, 2000), (tested, 3000)):
        assert 0.1 < (share := result["incomplete"]) < 0.9
        assert result["return_mean"] == pytest.approx(share * limit + (1 - share) * 10, rel=0.01)
    assert "% incomplete" in text
    assert "Not every episode of agent ended" in message


def test_success_is_read_at_an_episodes_end_and_other_numbers_are_averaged(scored):
    trained, text = scored("Arrives", f"{QUICK} -n a -t 1")
    assert (trained["success_rate"], trained["info"]) == (1, {"is_success": 1, "speed": 3})
    assert "100% succeeded" in text
    assert column("a", "success_rate") == column("a", "eval_success_rate") == ["1"]
    assert scored(None, "-i --load a")[0]["success_rate"] == 1
    assert scored(None, "-i --load a --max-step 4")[0]["success_rate"] == 0
    assert scored("Fixed", "-i --load a")[0]["success_rate"] is None


def test_a_policy_that_needs_its_randomness_is_pointed_out(scored):
    trained, text = scored("Alternates", f"{QUICK} -n a -t 8")
    likeliest, message = scored(None, "-i --load a")
    sampled, silence = scored(None, "-i --load a --sample")
    assert trained["return_mean"] == likeliest["return_mean"] <= 1
    assert sampled["return_mean"] == pytest.approx(20, abs=3)
    assert ["give --sample" in each for each in (text, message, silence)] == [True, True, False]
    assert scored(None, "-i --load a --sample")[0]["return_mean"] == sampled["return_mean"]


def test_a_run_that_samples_is_tested_so_unless_told_otherwise(scored):
    assert scored("Alternates", f"{QUICK} -n a -t 1 --sample")[0]["return_mean"] > 10
    assert scored(None, "-i --load a")[0]["return_mean"] > 10
    assert scored(None, "-i --load a --deterministic")[0]["return_mean"] <= 1


def test_with_one_copy_there_is_no_second_and_the_training_score_is_labelled(scored):
    result, text = scored("Counted", "-c 1 -t 2 --set rollout=64 --set epochs=1 -n a")
    assert Path("instances").read_text() == "one\n"
    assert (result["source"], result["return_mean"], result["train_return_mean"]) == (
        "training",
        5,
        5,
    )
    assert "Training score of agent" in text
    assert "eval_return_mean" not in rows("a")[0]


def test_an_environment_that_allows_no_more_instances_trains_on(scored, monkeypatch):
    monkeypatch.setattr("envs.runtime.system.cores", lambda: 1)
    Path("two.yaml").write_text("env_kwargs: {limit: 4}")  # two for the check, and two to train
    result, text = scored("Counted", f"{QUICK} -t 3 --eval-frequency 1 --config-file two.yaml")
    assert (result["source"], result["frames"], text.count("The port is taken")) == (
        "training",
        192,
        1,
    )


def test_a_callback_gets_no_scores_when_evaluation_is_off():
    trainers.train(Toy(), updates=2, eval_episodes=0, callbacks=[off := Watcher()], progress=False)
    trainers.train(Toy(), updates=2, callbacks=[on := Watcher()], progress=False)
    assert (off.seen, [scores.source for _, scores, _ in on.seen]) == ([], ["training"] * 2)


def test_a_run_that_a_callback_stops_has_its_evaluation_in_its_last_row():
    class Stop(trainers.Callback):
        def on_update(self, run, metrics):
            if run.updates == 2:
                run.stop()

    with envs.make(f"{TASKS}:Fixed", 2) as env:
        result = trainers.train(env, rollout=8, callbacks=[Stop()], progress=False)
    assert [row["eval_return_mean"] for row in result.history] == [None, 5]


class Trio(Toy):
    """A group of three earns 1 on its third step. The first member dies on the first."""

    def __init__(self):
        self.specs = {"agent": spec(0, (2,))}

    def members(self, *slots):
        return [(slot, 1, 0, 0) for slot in slots]

    def reset(self):
        self.tick = 0
        return {"agent": report(self.members(0, 1, 2), group_rewards=[0] * 3)}

    def step(self, actions):
        self.tick += 1
        waiting, ended, rewards = [
            ((0, 1, 2), (1, 2), [1, 1, 0, 0, 0]),
            ((1, 2), (0,), [0] * 3),
            ((1, 2), (), [0] * 2),
        ][self.tick % 3]
        return {
            "agent": report(self.members(*waiting), self.members(*ended), group_rewards=rewards)
        }


def test_a_groups_return_does_not_fall_when_a_member_dies_early():
    result = trainers.train(Trio(), "poca", updates=2, rollout=8, hidden=[8], progress=False)
    assert result.group_return_mean == result.history[-1]["group_return_mean"] == 1
    for episodes in (1, 9):
        assert trainers.evaluate(result.policy, Trio(), episodes).group_return_mean == 1
