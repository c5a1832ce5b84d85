"""A failed write never replaces a good file, and never passes for success."""

import contextlib
import errno
import itertools
import sys
import types
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import xlsxwriter

import envs
import trainers
from envs.gymnasium.vector import VectorEnv
from tests.trainers.command.test_runs import POLE, column, names, pictures
from tests.trainers.runs import contents, learned
from tests.trainers.toys import Toy
from trainers import UserError, files
from trainers.files import AppendOnlyFile
from trainers.reports import mp4
from trainers.reports.tensorboard import TensorBoardLogger
from trainers.reports.wandb import WandbLogger

RUN = Path("save_model/a")


@contextlib.contextmanager
def file_size_limit(size):
    """No file may grow past `size`, in this process or those that it starts."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def disk_full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def noise(count):
    return np.random.default_rng(0).integers(256, size=(count, 256, 256, 3), dtype=np.uint8)


@pytest.mark.parametrize("count", [1, 80])  # ffmpeg fails as it closes, or while it is being fed
def test_a_video_that_does_not_fit_leaves_the_old_one(tmp_path, count):
    (path := tmp_path / "a.mp4").write_bytes(b"old")
    with file_size_limit(8192), pytest.raises(UserError, match=r"Cannot write .*a\.mp4"):
        mp4.encode(noise(count), path, 30)
    assert contents(tmp_path) == {path: b"old"}
    mp4.encode(noise(3), path, 30)
    assert len(pictures(path)) == 3


def test_an_error_in_drawing_leaves_the_old_video_and_is_not_blamed_on_the_disk(tmp_path):
    def drawn():
        yield from noise(2)
        raise OSError("no libGL")

    (path := tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(OSError, match="no libGL"):
        mp4.encode(drawn(), path, 30)
    assert contents(tmp_path) == {path: b"old"}


def test_a_plot_that_does_not_fit_leaves_the_old_one(troupe):
    troupe(f"{POLE} -t 1 -n a")
    troupe("--plot a")
    before = contents(RUN)
    with file_size_limit(8192):
        status = troupe("--plot a")[0]
    assert (status, contents(RUN)) == (2, before)


def test_an_append_only_file_takes_all_of_an_entry_or_none(tmp_path):
    with contextlib.closing(AppendOnlyFile(tmp_path / "a")) as file:
        file.add(b"first,")
        with file_size_limit(8), pytest.raises(UserError, match="Cannot write"):
            file.add(b"second,")
        file.add(b"third")
    assert (tmp_path / "a").read_bytes() == b"first,third"


@pytest.mark.parametrize(
    ("owner", "method", "named"),
    [
        (xlsxwriter.Workbook, "add_format", "progress.xlsx"),
        (VectorEnv, "save_logs", "a player's log"),
    ],
)
def test_training_survives_a_failed_report_and_then_fails(
    troupe, monkeypatch, owner, method, named
):
    troupe(f"{POLE} -t 1 -n a")
    before = (RUN / "progress.xlsx").read_bytes()
    monkeypatch.setattr(owner, method, disk_full)
    status, out, err = troupe("--resume -t 3")
    assert (status, out.split()[0], err.count("No space left")) == (2, "Checkpoint:", 1)
    assert f"Error: The checkpoint is saved, but {named} could not be written." in err
    assert (learned("a")["agent.state.updates"], len(column("a", "updates"))) == (3, 3)
    if owner is not VectorEnv:
        assert (RUN / "progress.xlsx").read_bytes() == before
        assert troupe("--resume")[0] == 2


def test_training_survives_a_failed_video_makes_the_next_and_then_fails(tmp_path, monkeypatch):
    class Drawn(Toy):
        def make_eval_env(self, seed):
            return Drawn()

        def render(self):
            return np.zeros((8, 8, 3), np.uint8)

    programs = [imageio_ffmpeg.get_ffmpeg_exe(), str(tmp_path / "missing")]
    monkeypatch.setattr(imageio_ffmpeg, "get_ffmpeg_exe", programs.pop)
    settings = {"updates": 2, "rollout": 4, "video_frequency": 1, "video_seconds": 0.1}
    with pytest.raises(UserError, match="is saved, but a video could not be written"):
        trainers.train(Drawn(), name="a", store_dir=tmp_path, progress=False, **settings)
    assert names(tmp_path / "a/videos") == ["64.mp4"]


def test_training_survives_weights_and_biases_and_then_fails(troupe, monkeypatch):
    def start(self, *_):
        self._run, self._logged = types.SimpleNamespace(log=disk_full, finish=disk_full), 0

    monkeypatch.setattr(WandbLogger, "__init__", start)
    monkeypatch.setattr("trainers.plan.check.require_extra", lambda *_: None)
    with envs.make("CartPole-v1", 1) as env, pytest.raises(UserError, match="Weights & Biases"):
        trainers.train(env, name="a", wandb=True, updates=2, rollout=4, video_seconds=0)
    assert learned("a")["agent.state.updates"] == 2


def refusing(monkeypatch, name, after):
    """The file cannot be replaced, once it has been written so many times."""
    replace, count = files._replace, itertools.count()

    def replacing(source, target):
        if target.name == name and next(count) >= after:
            disk_full()
        replace(source, target)

    monkeypatch.setattr(files, "_replace", replacing)


@pytest.mark.parametrize("lost", ["best.pt", "the log of TensorBoard"])
def test_no_failure_of_another_file_prevents_the_last_checkpoint(troupe, monkeypatch, lost):
    if lost == "best.pt":
        refusing(monkeypatch, lost, after=0)
    else:
        for method in ("add", "sync"):
            monkeypatch.setattr(
                TensorBoardLogger, method, lambda *_: files.write_atomic(RUN / "logs", b"")
            )
    status, _, err = troupe(f"{POLE} -t 3 -s 1 -n a --set video_seconds=0")
    assert (status, f"but {lost} could not be written" in err) == (2, True)
    assert learned("a")["agent.state.updates"] == 3


def test_a_checkpoint_that_is_behind_is_reported_as_such(troupe, monkeypatch):
    refusing(monkeypatch, "last.pt", after=3)
    status, _, err = troupe(f"{POLE} -t 3 -s 1 -n a --set video_seconds=0")
    assert (status, "That holds 64 of 128 frames" in err) == (2, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["--version", "--print-config", "-i --load cartpole --iter 1"])
def test_results_that_cannot_be_printed_are_a_failure(troupe, monkeypatch, line):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Path("/dev/full").open("w"))  # noqa: SIM115 (troupe closes it)
        status, _, err = troupe(line)
    assert (status, "Cannot write the output" in err) == (2, True)
