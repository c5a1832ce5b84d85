"""The folder that a Ray node's run is copied back to. None of this needs Ray."""

import contextlib
import sys

import pytest

from tests.trainers.runs import contents
from trainers import UserError
from trainers.cluster.mirror import Mirror, listing, write_files
from trainers.files import DeferredErrors
from trainers.reports.metrics_log import MetricsLog


def train(folder, update):
    """The node's files after one more update."""
    with contextlib.closing(MetricsLog(folder, {"agent": update - 1})) as log:
        log.add({"behavior": "agent", "updates": update})
        log.sync(update)
        log.finish(DeferredErrors())
    return {name: (folder / name).read_bytes() for name in listing(folder)}


@pytest.fixture
def mirror(tmp_path):
    train(tmp_path / "home", 1)
    write_files((mirror := Mirror(tmp_path / "home")).pack(), tmp_path / "node")
    return mirror


def local_files(tmp_path):
    return {path.name: content for path, content in contents(tmp_path / "home").items()}


def test_an_untouched_folder_ends_as_the_nodes(tmp_path, mirror):
    for update in (2, 3):
        mirror.update(files := train(tmp_path / "node", update))
    assert local_files(tmp_path) == files


def test_edits_that_are_made_locally_meanwhile_survive(tmp_path, mirror):
    for name in ("progress.csv", "progress.xlsx", "about.yaml"):
        (tmp_path / "home" / name).write_bytes(b"mine")
    mirror.update(files := {**train(tmp_path / "node", 2), "about.yaml": b"new"})
    mine = dict.fromkeys(["progress-edited.csv", "progress.xlsx", "about-edited.yaml"], b"mine")
    assert local_files(tmp_path) == {**files, **mine, "progress-new.xlsx": files["progress.xlsx"]}


def test_a_video_that_cannot_be_written_holds_up_no_checkpoint_and_is_retried(tmp_path, mirror):
    (obstacle := tmp_path / "home/videos").touch()
    mirror.update({"videos/8.mp4": b"video", "checkpoints/last.pt": b"weights"})
    assert local_files(tmp_path)["last.pt"] == b"weights"
    with pytest.raises(UserError, match=r"Cannot write .*8\.mp4"):
        mirror.finish()
    obstacle.unlink()
    mirror.update({})
    assert local_files(tmp_path)["8.mp4"] == b"video"


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges there")
def test_nothing_is_copied_through_a_link_either_way(tmp_path, mirror):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_bytes(b"secret")
    (tmp_path / "home/data").symlink_to(outside)
    (tmp_path / "home/notes").symlink_to(outside / "secret")
    assert b"secret" not in mirror.pack().values()
    for content in (b"new", None):
        with pytest.raises(UserError, match="is a link"):
            mirror.update({"data/secret": content})
    assert contents(outside) == {outside / "secret": b"secret"}
