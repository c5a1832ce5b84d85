"""Runs of a search without processes of their own, and with scores that a test chooses."""

import contextlib
import io
import json
from pathlib import Path
from types import SimpleNamespace

import loky

from trainers.checkpoint.run_folder import RunFolder
from trainers.cluster import launcher
from trainers.command import seeds


class InProcess:
    """In place of a `BackgroundCall`. It makes the whole call when it is first polled."""

    def __init__(self, call, environ):
        self.call, self.output = call, None

    def done(self):
        if self.output is None:
            self.output, self.error = io.StringIO(), None
            with contextlib.redirect_stderr(self.output):
                try:
                    self.value = self.call()
                except (Exception, KeyboardInterrupt) as error:
                    self.error = error
        return True

    def lines(self):
        return self.output.getvalue().splitlines()

    def result(self):
        if self.error:
            raise self.error
        return self.value

    def stop(self):
        if self.output is None:
            self.output, self.error = io.StringIO(), KeyboardInterrupt()


def in_process(monkeypatch, cores=1):
    monkeypatch.setattr(launcher, "BackgroundCall", InProcess)
    monkeypatch.setattr(launcher, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(loky, "cpu_count", lambda: cores)


def scoring(monkeypatch, score, cores=1):
    """Each run scores `score(settings, seed)` at every evaluation. Returns the runs' names."""
    names = []

    def train_one(plan, path, more, progress):
        names.append(path.as_posix().split("/", 2)[2])
        value = score(plan.config.settings, plan.config.run.seed)
        RunFolder(path).checkpoint().parent.mkdir(parents=True, exist_ok=True)
        RunFolder(path).checkpoint().touch()
        for step in range(1, 6):
            trainer = SimpleNamespace(budget_spent=lambda step=step: step / 5)
            more[0].on_evaluation(
                SimpleNamespace(trainer=trainer),
                SimpleNamespace(return_mean=value, may_be_too_high=False),
            )
        return {"return_mean": value, "incomplete": 0}

    in_process(monkeypatch, cores)
    monkeypatch.setattr(seeds, "train_one", train_one)
    return names


def trials(name="s"):
    return json.loads(Path("save_model", name, "search.json").read_text())["trials"]
