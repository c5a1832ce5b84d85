from types import SimpleNamespace

from trainers.callbacks import progress
from trainers.training.scores.record import EvaluationRecord


def last_line(capsys, monkeypatch, rates):
    """The display of a run of 1M frames, after 10 seconds at each of these frames a second."""
    trainer = SimpleNamespace(seconds=0, frames=0, unit="frames", training_scores=lambda: None)
    trainer.evaluation = EvaluationRecord()
    trainer.step, trainer.budget_spent = lambda: trainer.frames, lambda: trainer.frames / 1e6
    monkeypatch.setattr(progress, "clock", lambda: trainer.seconds)
    display, run = progress.ProgressDisplay(), SimpleNamespace(trainer=trainer)
    display.on_start(run)
    for rate in rates:
        trainer.seconds, trainer.frames = trainer.seconds + 10, trainer.frames + 10 * rate
        display.on_tick(run, [{}])
    return capsys.readouterr().err.splitlines()[-1]


def test_the_time_left_follows_a_run_that_slows_down(capsys, monkeypatch):
    line = last_line(
        capsys, monkeypatch, [7000] * 10 + [128] * 13
    )  # 283,360 frames are left: 2,213.75 s
    assert line == " 72% 716,640 frames, training return -, 128 frames/s, 36:53 left"


def test_a_long_update_keeps_a_time_left_displayed(capsys, monkeypatch):
    line = last_line(capsys, monkeypatch, [7000] + [0] * 29)  # 70,000 frames in 300 s
    assert line == "  7% 70,000 frames, training return -, 233 frames/s, 1:06:25 left"
