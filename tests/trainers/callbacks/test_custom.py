"""Users' own callbacks, from the library and from the command line."""

from pathlib import Path

import numpy as np
import pytest
import torch

import trainers
from tests.trainers.command.test_runs import POLE, names
from tests.trainers.runs import TIMED, assert_same, learned, rows
from tests.trainers.toys import Echo, Toy, vector
from trainers import UserError

STOPPER = """
from troupe import trainers

class Stopper(trainers.Callback):
    def __init__(self):
        self.seen = set()  # which no checkpoint could store

    def on_update(self, run, metrics):
        self.seen.add(metrics["updates"])
        if len(self.seen) == 2:
            run.stop()
"""
FAULTY = """from troupe import trainers
class Faulty(trainers.Callback):
    def {hook}(self, *arguments):
        if len(arguments) < 2 or arguments[0].updates == 2:
            1 / 0
class Plain: pass
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(env, *callbacks, **settings):
    small = {"rollout": 8, "epochs": 1, "hidden": [4], "video_seconds": 0, "callbacks": callbacks}
    return trainers.train(env, progress=False, **small | settings)


class Spy(trainers.Callback):
    """Records its calls, and does `action` at the second update."""

    def __init__(self, action=lambda run: None):
        self.action, self.calls, self.metrics = action, [], []

    def on_start(self, run):
        self.calls.append(("start", run.frames, run.updates, run.episodes))
        self.folder = run.folder

    def on_update(self, run, metrics):
        self.calls.append(("update", run.frames, run.updates, run.episodes))
        self.metrics.append(dict(metrics))
        metrics.clear()  # which must affect nothing else
        if run.updates == 2:
            self.action(run)

    def on_end(self, run):
        self.calls.append(("end", run.frames, run.updates, run.episodes))
        self.files = run.folder and {path.name for path in run.folder.rglob("*")}


class Reporting(Toy):
    def statistics(self):
        return {"info/tick": float(self.tick)}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.mark.parametrize(("name", "folder"), [(None, None), ("a", Path("save_model/a"))])
def test_the_hooks_are_called_in_order_with_the_runs_counters(name, folder):
    train(Reporting(), spy := Spy(), trainers.Callback(), updates=2, name=name)
    # Eight agents make eight decisions for each update, in episodes of five.
    assert spy.calls == [
        ("start", 0, 0, 0),
        ("update", 64, 1, 8),
        ("update", 128, 2, 24),
        ("end", 128, 2, 24),
    ]
    assert (spy.folder, [row["info/tick"] for row in spy.metrics]) == (folder, [8, 16])


@pytest.mark.parametrize(
    "settings", [{"updates": 3}, {"algorithm": "dqn", "updates": 600, "prefill_steps": 8}]
)
def test_every_callback_gets_each_row_of_the_csv(settings):
    spies = Spy(), Spy()
    settings |= {"name": "a", "hidden": [4], "video_seconds": 0, "progress": False}
    trainers.train(Reporting(0, (2,)), callbacks=spies, **settings)
    assert spies[0].metrics == spies[1].metrics
    assert len(spies[0].metrics) > 1
    for metrics, row in zip(spies[0].metrics, rows("a"), strict=True):
        assert metrics.pop("behavior") == row.pop("behavior")
        written = {name: float(cell) for name, cell in row.items() if cell}
        assert all(metrics.pop(name) > 0 for name in TIMED)
        assert metrics == pytest.approx(written)


def test_stop_ends_the_run_with_its_checkpoint_and_video_before_on_end():
    spy = Spy(lambda run: run.stop())
    result = train(Reporting(), spy, name="a", video_seconds=0.1)
    assert (result.frames, result.video.name) == (128, "128.mp4")
    assert {"128.pt", "128.mp4", "progress.xlsx"} <= spy.files


def test_stop_in_on_start_takes_no_step():
    class Refuser(trainers.Callback):
        def on_start(self, run):
            run.stop()

    assert train(Toy(), Refuser(), name="a").frames == 0


def test_using_the_current_policy_does_not_change_the_run():
    class Evaluator(trainers.Callback):
        def on_update(self, run, metrics):
            trainers.evaluate(run.policies, Echo(), episodes=2)
            actions.append(run.policies["agent"].act([0.5, 0.5]).item())

    actions = []
    watched, plain = train(Echo(), Evaluator(), updates=3), train(Echo(), updates=3)
    assert torch.equal(vector(watched.policy), vector(plain.policy))
    assert (len({*actions}), actions[-1]) == (3, plain.policy.act([0.5, 0.5]).item())


def test_an_instances_exception_is_raised_as_it_is_after_saving():
    with pytest.raises(ZeroDivisionError):
        train(Toy(), spy := Spy(lambda run: 1 / 0), name="a")
    assert learned("a")["agent.state.updates"] == len(rows("a")) == 2
    assert spy.calls[-1][0] == "update"


@pytest.mark.parametrize("value", [[print], 3, "nonsense", "missing.py:Mine"])
def test_a_wrong_value_is_refused_before_anything_is_written(value):
    with pytest.raises(UserError, match=r"Callback instances|file\.py:Class|no file"):
        train(Toy(), callbacks=value, name="a")
    assert not Path("save_model").exists()


def test_the_library_takes_a_name_beside_an_instance():
    Path("mine.py").write_text(STOPPER)
    train(Toy(), "mine.py:Stopper", spy := Spy())
    assert len(spy.metrics) == 2


def test_a_stopped_run_resumes_exactly_and_loads_its_callback_again(troupe):
    Path("mine.py").write_text(STOPPER)
    line = f"{POLE} -t 5 --eval-frequency 128"
    troupe(f"{line} -n alone")
    status, out, _ = troupe(f"{line} -n a --set callbacks=mine.py:Stopper")
    assert (status, out.split()[0], len(rows("a"))) == (0, "Checkpoint:", 2)
    assert (troupe("--resume -n a")[0], len(rows("a"))) == (0, 4)
    assert troupe("--resume -n a")[0] == 0
    assert_same("a", "alone")


def test_a_test_loads_no_callback(troupe):
    Path("mine.py").write_text(STOPPER)
    troupe(f"{POLE} -n a --set callbacks=mine.py:Stopper")
    Path("mine.py").unlink()
    assert troupe("-i -n a --iter 1")[0] == 0
    assert "There is no file" in troupe("--resume -n a")[2]


@pytest.mark.slow
def test_each_seed_has_a_callback_of_its_own(troupe):
    Path("mine.py").write_text(STOPPER)
    assert troupe(f"{POLE} -m 2 -n g --set callbacks=mine.py:Stopper")[0] == 0
    assert [len(rows(f"g/seed-{seed}")) for seed in (0, 1)] == [2, 2]


@pytest.mark.parametrize(
    ("hook", "updates"), [("__init__", 0), ("on_start", 0), ("on_update", 2), ("on_end", 3)]
)
def test_an_error_is_one_message_with_the_file_and_line_and_nothing_is_lost(troupe, hook, updates):
    Path("mine.py").write_text(FAULTY.format(hook=hook))
    status, _, err = troupe(f"{POLE} -t 3 -n a --set callbacks=mine.py:Faulty")
    doing = "to start" if hook == "__init__" else f"in {hook}()"
    assert (status, err.count(f"mine.py:Faulty failed {doing}, at line 5. ZeroDivision")) == (2, 1)
    if updates:
        assert learned("a")["agent.state.updates"] == len(rows("a")) == updates
    else:
        assert not Path("save_model/a").exists()


@pytest.mark.parametrize("flags", ["", "-m 2"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py:Plain", "Make it a subclass of trainers.Callback"),
        ("mine.py:Falty", "The nearest is 'Faulty'"),
        ("mine", "as file.py:Class"),
    ],
)
def test_a_name_that_is_no_callback_is_refused(troupe, flags, name, message):
    Path("mine.py").write_text(FAULTY.format(hook="on_end"))
    status, _, err = troupe(f"{POLE} {flags} --set callbacks={name}")
    assert (status, err.count(message), "save_model" in names(".")) == (2, 1, False)
