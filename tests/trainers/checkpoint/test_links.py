"""No write follows a link out of a run, and nothing is deleted on a guess."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from envs.unity.process.logs import PlayerLog
from tests.trainers.command.test_runs import POLE, column, names, users_task
from tests.trainers.runs import contents, points
from trainers import UserError
from trainers.files import AppendOnlyFile, write_atomic

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="links need privileges there")
RUN, SECRET = Path("save_model/a"), b"not troupe's to touch or to copy\n"


@pytest.fixture
def outside(troupe):
    """A run of two updates, and a file that is not part of it."""
    troupe(f"{POLE} -t 2 -s 1 -n a --set keep_checkpoints=1")
    Path("outside").mkdir()
    (path := Path("outside/file").absolute()).write_bytes(SECRET)
    return path


def test_links_at_names_that_are_replaced_or_ignored_do_no_harm(troupe, outside):
    links = ["logs/events.out.tfevents.1", "logs/events.out.tfevents.1.000000000", "progress.xlsx"]
    links += [".progress.csv.partial", ".config.yaml.partial", "checkpoints/.last.pt.partial"]
    for name in links:
        (RUN / name).unlink(missing_ok=True)
        (RUN / name).symlink_to(outside)
    (RUN / "data").symlink_to(outside.parent)
    outside.with_name(".last.pt.partial").touch()
    before = contents("outside")
    assert (troupe("--resume -t 3")[0], column("a", "updates")) == (0, ["1", "2", "3"])
    assert contents("outside") == before
    copies = [path for path, text in contents(RUN).items() if SECRET in text]
    assert all(path.is_symlink() for path in copies)


def test_a_link_that_would_be_written_through_or_copied_in_is_refused(troupe, outside):
    files = ["history.dat", "progress.csv", "about.yaml", "config.yaml", ".lock", "player-0.log"]
    files += ["checkpoints/last.pt", "checkpoints/1.experience", "wandb/id"]
    for name in [*files, "checkpoints", "logs", "videos", "wandb", "seed-0"]:
        path, target = RUN / name, outside.with_name("moved")
        path.parent.mkdir(exist_ok=True)
        if existed := path.exists():
            path.rename(target)
        path.symlink_to(target)
        before = contents("outside")
        status, _, err = troupe("--resume -n a -t 3")
        assert (status, f"{path} is a link out of the run" in err) == (2, True), name
        assert contents("outside") == before
        path.unlink()
        if existed:
            target.rename(path)


def test_a_backup_made_of_hard_links_stays_as_it_was(troupe):
    troupe(f"{POLE} -t 3 -s 1 -n a")
    shutil.copy(RUN / "checkpoints/64.pt", RUN / "checkpoints/last.pt")  # so that logs are cut
    (RUN / "player-0.log").write_text("Loaded")
    shutil.copytree(RUN, "backup", copy_function=os.link)
    before = contents("backup")
    assert troupe("--resume -t 4")[0] == 0
    assert contents("backup") == before
    assert (RUN / "player-0.log").stat().st_nlink == 1
    assert [step for step, tag, _ in points("a") if tag == "agent/kl"] == [64, 128, 192, 256]


def test_the_run_and_the_store_may_themselves_be_links(troupe, outside):
    RUN.rename("outside/run")
    RUN.symlink_to(outside.with_name("run"))
    Path("store").symlink_to("save_model")
    assert troupe("--resume -n a -t 3 --store-dir store")[0] == 0
    assert column("a", "updates") == ["1", "2", "3"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_writers_are_safe_by_themselves(tmp_path, link):
    (outside := tmp_path / "outside").write_bytes(SECRET)
    for name in ("file", ".file.partial", "journal"):
        link(outside, tmp_path / name)
    write_atomic(tmp_path / "file", b"new")
    if link is os.link:
        (journal := AppendOnlyFile(tmp_path / "journal")).add(b"new")
        journal.close()
    else:
        with pytest.raises(UserError, match="is a link"):
            AppendOnlyFile(tmp_path / "journal")
    assert (outside.read_bytes(), (tmp_path / "file").read_bytes()) == (SECRET, b"new")


def test_a_players_log_is_not_written_through_a_link(tmp_path):
    (tmp_path / "player-0.log").symlink_to(tmp_path / "outside")
    (log := PlayerLog(0)).engine.write_text("Loaded")
    with pytest.raises(OSError, match="is a link"):
        log.save(tmp_path)
    log.discard()
    assert not (tmp_path / "outside").exists()


def test_a_resume_deletes_and_truncates_only_its_own_files(troupe, outside):
    (own,) = (RUN / "logs").iterdir()
    shutil.copy(own, own.with_name("events.out.tfevents.1.my-host"))
    damaged = bytearray(own.read_bytes())
    damaged[13] ^= 0xFF
    own.write_bytes(damaged)
    (RUN / ".thesis.partial").write_bytes(SECRET)
    before = contents(RUN / "logs")
    (RUN / ".about.yaml.partial").touch()
    assert troupe("--resume -t 3")[0] == 0
    assert contents(RUN / "logs").items() > before.items()
    assert [path.name for path in RUN.glob(".*.partial")] == [".thesis.partial"]


def test_only_real_drafts_are_swept_from_the_store(troupe):
    for name in (".new-ideas", f".new-{'0' * 32}"):
        Path("save_model", name, "run").mkdir(parents=True)
        os.utime(Path("save_model", name), (0, 0))
    troupe(f"{POLE} -t 1 -n a")
    assert names("save_model") == [".new-ideas", "a"]


def test_a_run_that_fails_at_once_keeps_its_folder_if_something_else_is_in_it(troupe):
    line = users_task(
        "    def step(self, action):\n"
        "        import pathlib\n"
        "        if pathlib.Path('save_model/a').exists():\n"
        "            pathlib.Path('save_model/a/crash.txt').write_text('why')\n"
        "            raise ValueError\n"
        "        return super().step(action)"
    )
    assert (troupe(line)[0], (RUN / "crash.txt").read_text()) == (2, "why")
