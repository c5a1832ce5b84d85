"""A score is of the task that was meant, and is never ranked against another task's."""

import pickle
from pathlib import Path

import pytest

import trainers
from envs.gymnasium import vector
from envs.runtime.module_values import ModuleValues
from tests.trainers.api.small import train
from tests.trainers.callbacks import tasks
from trainers.checkpoint.format import Checkpoint

SCORED = {"copies": 2, "frames": 32, "eval_episodes": 2}


class Lasting(tasks.Fixed):
    def __init__(self, length=5):
        self.length = length

    def steps(self):
        return self.length


def bests(name):
    files = Path("save_model", name, "checkpoints").glob("best*")
    return {path.name: Checkpoint.read(path).run["best"]["score"] for path in files}


def test_a_cut_evaluation_does_not_outrank_a_whole_one():
    settings = {"copies": 2, "rollout": 600, "eval_episodes": 1, "eval_frequency": 1200}
    result = train(tasks.Toil, name="a", frames=2400, **settings)
    scores = [(row["eval_return_mean"], row["eval_incomplete"]) for row in result.history]
    assert scores == [(-2000, 1), (-2100, 0)]
    assert bests("a") == {"best.pt": -2100}


def test_an_evaluation_waits_for_the_time_limit_that_was_given():
    result = train(tasks.Toil, copies=2, frames=8, eval_episodes=1, max_steps=2050)
    assert (result.return_mean, result.incomplete) == (-2050, 0)


def test_a_result_keeps_the_maker_that_it_trained_on(monkeypatch):
    monkeypatch.setattr(tasks, "PAY", 10.0)
    result = train(tasks.Paid, **SCORED)
    assert result.return_mean == trainers.evaluate(result).return_mean == 50
    assert train(load=result, rollout=8, **SCORED).return_mean == 50


def test_workers_that_would_import_other_values_are_not_used(monkeypatch, caplog):
    monkeypatch.setattr(tasks, "PAY", 10.0)
    monkeypatch.setattr(vector, "_fastest_processes", lambda *_: 2)
    result = train(tasks.Paid, copies=2, frames=32)
    assert result.train_return_mean == 50
    assert "tasks.PAY is 10.0, but 1.0 in a new process" in caplog.text


def test_module_values_unpickle_only_where_they_are_the_same(monkeypatch):
    monkeypatch.setattr(tasks, "CONFIG", {"mass": 1}, raising=False)
    content = pickle.dumps(pickle.loads(pickle.dumps(ModuleValues())))
    tasks.CONFIG["mass"] = 2
    with pytest.raises(ValueError, match=r"CONFIG\['mass'\] is 1, but 2"):
        pickle.loads(content)


@pytest.mark.parametrize("given", [lambda steps: lambda: Lasting(steps), Lasting])
def test_only_the_same_object_is_the_task_that_was_trained_on(given):
    first = given(50)
    result = train(first, frames=16, max_steps=5)
    assert trainers.evaluate(result, first, 2).return_mean == 5
    assert trainers.evaluate(result, given(100), 2).return_mean == 100


def test_evaluate_acts_as_the_run_was_evaluated_and_points_out_a_gap(caplog):
    result = train(tasks.Alternates, copies=16, frames=640, sample=True, name="a")
    assert trainers.evaluate(result).return_mean > 10 < trainers.evaluate("a").return_mean
    assert not caplog.text
    assert trainers.evaluate(result, deterministic=True).return_mean <= 1
    assert "give `deterministic=False`." in caplog.text


def test_a_resume_with_another_maker_keeps_the_old_best():
    train(tasks.Fixed, name="a", **SCORED)
    train(lambda: Lasting(2), name="a", resume=True, **SCORED | {"frames": 64})
    assert bests("a") == {"best-32.pt": 5, "best.pt": 2}


def test_a_finished_run_is_evaluated_again_under_new_settings():
    def resumed(**settings):
        return trainers.train(name="a", resume=True, progress=False, **settings)

    assert train(tasks.Alternates, name="a", copies=2, frames=96).source == "training"
    assert resumed(eval_episodes=2).return_mean <= 1
    assert resumed(sample=True).return_mean > 10
    assert (resumed(max_steps=7).length_mean, resumed().frames) == (7, 96)
