"""Reading what a run left in save_model, and stopping one on cue."""

import csv
import itertools
import signal
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from trainers.checkpoint import recovery, state
from trainers.training.learner import Learner

TIMED = ("seconds", "frames_per_second")


def rows(run):
    """Without the clock, which never repeats."""
    with Path("save_model", run, "progress.csv").open() as file:
        return [row | dict.fromkeys(TIMED) for row in csv.DictReader(file)]


def points(run):
    """Every scalar in its logs, repeats included, as TensorBoard's own reader gives them."""
    logs = sorted(Path("save_model", run, "logs").iterdir())
    events = [event for log in logs for event in LegacyEventFileLoader(str(log)).Load()]
    return [
        (event.step, value.tag, value.simple_value)
        for event in events
        for value in event.summary.value
        if value.HasField("simple_value") and not value.tag.endswith(TIMED)
    ]


def curve(run, tag):
    return {step: value for step, name, value in points(run) if name == tag}


def learned(run, label="last"):
    """Weights, optimizers, normalizers, random streams and counters, bit for bit."""
    checkpoint = recovery.read(Path("save_model", run, "checkpoints", f"{label}.pt"))
    return {
        name: value.numpy().tobytes() if isinstance(value, torch.Tensor) else value
        for name, value in state.leaves(checkpoint.behaviors)
        if ".state." in name
    }


def assert_same(one, other):
    assert learned(one) == learned(other)
    assert learned(one, "best") == learned(other, "best")
    assert rows(one) == rows(other) != []
    assert points(one) == points(other) != []


def signal_at(monkeypatch, *ticks):
    """Send SIGTERM as these steps are observed, counting over all runs from now."""
    count, observe = itertools.count(1), Learner.observe

    def counted(*arguments):
        if next(count) in ticks:
            signal.raise_signal(signal.SIGTERM)
        observe(*arguments)

    monkeypatch.setattr(Learner, "observe", counted)


def before_updates(monkeypatch, actions):
    """Call each of `actions` just before the update that it is listed under."""
    learn = Learner.learn

    def preceded(self, *arguments):
        actions.pop(self.updates + 1, lambda: None)()
        return learn(self, *arguments)

    monkeypatch.setattr(Learner, "learn", preceded)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
