from types import SimpleNamespace

from trainers.callbacks.progress import Progress


def last_line(capsys, paces):
    """Of a run of 1M frames that makes each of the `paces`, in frames a second, for 10 seconds."""
    run = SimpleNamespace(seconds=0, frames=0, unit="frames", score=lambda: None)
    run.step, run.share = lambda: run.frames, lambda: run.frames / 1e6
    progress = Progress(run, clock=lambda: run.seconds)
    for pace in paces:
        run.seconds, run.frames = run.seconds + 10, run.frames + 10 * pace
        progress.show(updated=True)
    return capsys.readouterr().err.splitlines()[-1]


def test_the_time_left_follows_a_run_that_slows_down(capsys):
    line = last_line(capsys, [7000] * 10 + [128] * 13)  # 283,360 frames are left: 2,213.75 s
    assert line == " 72% 716,640 frames, return -, 128 frames/s, 36:53 left"


def test_a_long_update_keeps_a_time_left_on_show(capsys):
    line = last_line(capsys, [7000] + [0] * 29)  # 70,000 frames in 300 s
    assert line == "  7% 70,000 frames, return -, 233 frames/s, 1:06:25 left"
