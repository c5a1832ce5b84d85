"""Checkpoint files: pruning, damage, a full disk, and values that must never reach them."""

import gc
import math
import random
import shutil
import zipfile
from pathlib import Path

import pytest
import torch

from tests.trainers.command.test_runs import POLE, names, users_task
from tests.trainers.runs import assert_same, learned, rows
from trainers import UserError, algorithms
from trainers.checkpoint import state
from trainers.checkpoint.format import Checkpoint

FOLDER = Path("save_model/a/checkpoints")


@pytest.mark.parametrize(
    ("setting", "first"),
    [("", 4), ("--set keep_checkpoints=2", 7), ("--set keep_checkpoints=null", 1)],
)
def test_only_the_newest_numbered_checkpoints_are_kept(troupe, setting, first):
    troupe(f"{POLE} -t 8 -s 1 -n a {setting}")
    kept = {f"{64 * update}.pt" for update in range(first, 9)}
    assert {*names(FOLDER)} == {*kept, "best.pt", "last.pt"}


@pytest.mark.parametrize("damage", ["cut", "flipped", "deleted"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_gives_the_same_run(troupe, damage):
    troupe(f"{POLE} -t 4 -s 1 -n alone")
    shutil.copytree("save_model/alone", "save_model/a")
    for path in (FOLDER / "last.pt", FOLDER / "256.pt"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1  # in a tensor
        path.write_bytes(content[:-100] if damage == "cut" else content)
        if damage == "deleted":
            path.unlink()
    assert troupe("-i --load a")[2].endswith("give --load save_model/a/checkpoints/192.pt\n")
    status, _, err = troupe("--resume -n a")
    assert (status, f"{FOLDER / 'last.pt'} is" in err) == (2, True)
    assert troupe(err.partition("give ")[2])[0] == 0
    assert_same("a", "alone")


def test_a_finished_run_gets_its_last_checkpoint_back(troupe):
    troupe(f"{POLE} -t 2 -n a")
    expected = learned("a")
    (FOLDER / "last.pt").write_bytes(b"")
    assert troupe(troupe("--resume -n a")[2].partition("give ")[2])[0] == 0
    assert learned("a") == expected


def test_a_flipped_bit_never_gives_other_weights(troupe):
    troupe(f"{POLE} -t 1 -n a --set hidden=4")
    path, expected, refused = FOLDER / "last.pt", learned("a"), 0
    content, generator = path.read_bytes(), random.Random(0)
    for _ in range(150):
        flipped = bytearray(content)
        flipped[generator.randrange(len(content))] ^= 1 << generator.randrange(8)
        path.write_bytes(flipped)
        try:
            assert learned("a") == expected  # it fell in padding
        except UserError:
            refused += 1
    assert refused > 75


def test_a_file_that_would_inflate_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(10**7))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="is damaged"):
        patch.setattr(zipfile.ZipFile, "testzip", lambda _: pytest.fail("read"))
        Checkpoint.read(tmp_path / "bomb.pt")


def test_an_intact_run_is_not_taken_back_to_an_earlier_checkpoint(troupe):
    troupe(f"{POLE} -t 2 -s 1 -n a")
    status, _, err = troupe(f"--resume -n {FOLDER / '64.pt'}")
    assert (status, "use --load" in err, len(rows("a"))) == (2, True, 2)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("room", [300, 20_000])  # too little for a row, or for a checkpoint
def test_a_full_disk_leaves_the_previous_checkpoint_intact(troupe, monkeypatch, room):
    resource = pytest.importorskip("resource")
    troupe(f"{POLE} -t 5 -s 1 -n alone")
    limits, ppo = resource.getrlimit(resource.RLIMIT_FSIZE), algorithms.find("ppo")
    update = ppo.update

    def fill_the_disk(self, rollout, progress):
        if progress > 0.3:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        return update(self, rollout, progress)

    with monkeypatch.context() as patch:
        patch.setattr(ppo, "update", fill_the_disk)
        try:
            status, _, err = troupe(f"{POLE} -t 5 -s 1 -n a")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    gc.collect()  # whatever was left open complains now
    assert (status, "Error: Cannot write save_model" in err) == (2, True)
    assert names(FOLDER) == ["128.pt", "64.pt", "best.pt", "last.pt"]
    assert learned("a") == learned("alone", 128)
    assert troupe("--resume -n a")[0] == 0
    assert_same("a", "alone")


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("np.array([np.nan]), 0", "the sensor 'observation': nan at [0], for agent 0"),
        ("np.array([-1e300]), 0", "the sensor 'observation': -inf at [0], for agent 0"),
        ("self.look(), np.inf", "a reward: inf, for agent 0"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_nan_from_an_environment_is_traced_and_never_saved(troupe, result, message):
    line = users_task(
        "    calls = 0\n"
        "    def step(self, action):\n"
        "        self.calls += 1\n"
        "        if self.calls < 20: return super().step(action)\n"
        f"        return {result}, False, False, {{}}"
    )
    status, _, err = troupe(f"{line} --set reward_clip=1")
    assert (status, message in err, len(rows("a"))) == (2, True, 2)
    assert [state.not_finite(torch.load(path)) for path in FOLDER.iterdir()] == [None] * 3


@pytest.mark.parametrize(
    ("part", "named"),
    [
        (lambda ppo: ppo.critic.optimizer.first_moment, "value_loss"),
        (lambda ppo: ppo.optimizer.first_moment, "kl"),
        (lambda ppo: ppo.optimizer.second_moment.fill_(math.inf)[:0], "algorithm.optimizer.square"),
    ],
)
def test_nan_from_learning_is_traced_and_never_saved(troupe, monkeypatch, part, named):
    ppo = algorithms.find("ppo")
    update = ppo.update

    def corrupt(self, rollout, progress):
        late = progress > 0.3
        if late and "square" not in named:
            part(self).fill_(math.nan)
        metrics = update(self, rollout, progress)
        if late:
            part(self)
        return metrics

    monkeypatch.setattr(ppo, "update", corrupt)
    status, _, err = troupe(f"{POLE} -t 5 -s 1 -n a --set epochs=2")
    assert (status, f"diverged for 'agent' at update 3: {named} is NaN" in err) == (2, True)
    assert [state.not_finite(torch.load(path)) for path in FOLDER.iterdir()] == [None] * 4


def test_a_task_with_a_constant_float64_and_unbounded_actions_is_learned(troupe):
    line = users_task(
        "    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)\n"
        "    action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)\n"
        "    def look(self): return np.append(super().look(), 1800.0)\n"
        "    def step(self, action):\n"
        "        assert self.action_space.contains(action)\n"
        "        reward = -abs(action[0] - 3 * self.number)\n"
        "        return self.look(), reward, True, False, {}\n"
    )
    troupe(f"{line} -t 25 --set rollout=256 --set lr=3e-3")
    policy = Checkpoint.read(FOLDER / "last.pt").policies()["agent"]
    assert policy.act([[-0.8, 1800], [0.8, 1800]])[:, 0] == pytest.approx([-2.4, 2.4], abs=0.5)
