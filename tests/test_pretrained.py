"""The brains in save_model/pretrained, held to what their README says."""

import json
import re
import shlex
from pathlib import Path

import pytest
import torch

import trainers
from trainers.checkpoint import pretrained, state
from trainers.checkpoint.format import Checkpoint

README = (pretrained.FOLDER / "README.md").read_text("utf-8")
STATED = {
    name: (float(score.replace(",", "")), command)
    for name, score, command in re.findall(r"^\| `(.+?)` \| (.+?) \| `(.+?)` \|$", README, re.M)
}
SLOW = {"walker-curved", "bipedalwalker", "humanoid", "ant", "lunarlander"}
TINY = "-t 1 -c 2 --set rollout=8 --set video_seconds=0"


def test_the_readme_lists_them_all_and_they_fit_in_10_mb():
    assert sorted(STATED) == pretrained.names()
    assert len(STATED) == 11
    assert sum(path.stat().st_size for path in pretrained.FOLDER.iterdir()) < 10**7


@pytest.mark.parametrize("name", STATED)
def test_each_holds_weights_alone_and_the_command_that_made_it(name):
    checkpoint, command = Checkpoint.read(pretrained.find(name)), STATED[name][1]
    words = shlex.split(command)
    assert checkpoint.config["info"] == command
    for setting, flag in {"algorithm": "-a", "env": "-e", "seed": "--seed"}.items():
        assert str(checkpoint.config[setting]) == words[words.index(flag) + 1]
    [saved] = checkpoint.behaviors.values()
    assert not [value for value, _ in state.leaves(saved["state"]) if "optimizer" in value]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in STATED]
)
def test_each_earns_its_stated_score_on_other_episodes(troupe, name):
    """The margin is for falls, which another processor's rounding deals out differently."""
    task = Checkpoint.read(pretrained.find(name)).config["env"]
    if task.startswith(("Bipedal", "Lunar")):
        pytest.importorskip("Box2D")
    episodes = 32 if task.startswith("walker") else 16
    status, out, _ = troupe(f"-i --load {name} --iter {episodes} --seed 7 --json")
    assert status == 0
    stated = STATED[name][0]
    assert json.loads(out.splitlines()[-1])["return_mean"] >= stated - 0.15 * abs(stated)


@pytest.mark.parametrize("spelling", ["cartpole", "CartPole"])
def test_the_library_loads_one_by_its_name_in_any_case(spelling, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [trainers.load(spelling).act([0, 0, lean, lean]) for lean in (-0.1, 0.1)] == [0, 1]


def test_a_run_of_the_same_name_comes_first(troupe):
    assert "Loading the pretrained hopper" in troupe("-i --load hopper --iter 1 --max-step 2")[2]
    troupe(f"-e CartPole-v1 -n hopper {TINY}")
    assert "pretrained" not in troupe("-i --load hopper --iter 1")[2]
    assert trainers.load("hopper").spec.branches == (2,)
    assert trainers.load("Hopper").spec.branches == (2,)


def test_a_new_run_starts_from_its_policy_and_critic(troupe):
    assert troupe(f"--load hopper -n a --set lr=0 --set critic_lr=0 {TINY}")[0] == 0
    theirs, ours = (
        Checkpoint.read(path).behaviors["agent"]["state"]["algorithm"]
        for path in (pretrained.find("hopper"), Path("save_model/a/checkpoints/last.pt"))
    )
    torch.testing.assert_close(ours["critic"]["network"], theirs["critic"]["network"])
    assert torch.equal(ours["policy"]["log_std"], theirs["policy"]["log_std"])


def test_one_is_filmed_and_exported(troupe):
    line = "--load cartpole --video a.mp4 --export a.onnx --set video_seconds=0.2"
    assert troupe(line)[0] == 0
    assert min(Path(name).stat().st_size for name in ("a.mp4", "a.onnx")) > 1000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-i -n hopper", "For the pretrained one, give --load hopper."),
        ("--resume -n walker", "For the pretrained one, give --load walker."),
        ("-i --load hoper", "The pretrained ones are acrobot, ant, bipedalwalker, cartpole"),
        ("-i --load walker-v2", "Unknown run or checkpoint"),
        ("-i --load ../pretrained/hopper", "Unknown run or checkpoint"),
        (f"--resume -n {pretrained.find('hopper')}", "use --load"),
        (f"-n pretrained --store-dir {pretrained.FOLDER.parent}", "holds the pretrained policies"),
    ],
)
def test_only_load_takes_their_names(troupe, line, message):
    status, _, err = troupe(line)
    assert (status, message in err) == (2, True)
