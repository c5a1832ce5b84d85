"""Users' own encoders, networks and algorithms, starting with those of docs/extending.md."""

import json
import re
import shutil
from pathlib import Path

import pytest

import trainers
from tests.envs.gymnasium import test_task_options as test_tweaks
from tests.trainers import toys
from tests.trainers.algorithms import test_learning
from tests.trainers.command.test_runs import POLE, config, names
from tests.trainers.runs import assert_same, signal_at

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
EXAMPLES = re.findall(
    r"```python\n# (\S+)\n(.*?)```\n\n```\npython run.py (.*?)\n", PAGE, re.DOTALL
)
QUICK = "-c 8 --set rollout=32 --set epochs=4 --set lr=3e-3 --set gamma=0.5 --set video_seconds=0"


@pytest.fixture(autouse=True)
def files(troupe):
    for name, code, _ in EXAMPLES:
        Path(name).write_text(code)


def test_the_page_has_three_short_examples():
    assert [code.count("\n") < 39 for _, code, _ in EXAMPLES] == [True] * 3


@pytest.mark.parametrize("line", [it[2] for it in EXAMPLES])
def test_an_example_learns_resumes_exactly_and_exports(troupe, monkeypatch, line):
    task = f"{test_learning.__file__}:Lamp" if "encoder" in line else f"{toys.__file__}:Sign"
    line = f"{re.sub(r'-e [^ ]+|--set resize=48', '', line)} -e {task} {QUICK} -t 12"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 100)
    assert (troupe(f"{line} -n a")[0], troupe("--resume")[0]) == (130, 0)
    assert_same("a", "alone")
    assert json.loads(troupe("-i --load a --json")[1].splitlines()[-1])["return_mean"] > 4.5
    assert troupe("--load a --export a.onnx")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("line", [it[2] for it in EXAMPLES])
def test_an_examples_own_command_runs_with_seeds_memory_and_videos(troupe, line):
    if "CarRacing" in line:
        pytest.importorskip("Box2D")
    small = "-c 2 -t 2 -m 2 -r -n a --set rollout=8 --video-frequency 1 --set video_seconds=0.1"
    assert troupe(f"{line} {small}")[0] == 0
    assert names("save_model/a/seed-1/videos") == ["16.mp4", "32.mp4"]


def test_an_algorithm_may_use_torchs_optimizers_and_plain_settings(troupe, monkeypatch):
    Path("own.py").write_text(
        "from __future__ import annotations\n"
        "import collections, dataclasses, math, torch\n"
        "from troupe import trainers\n"
        "class Own:\n"
        "    @dataclasses.dataclass(frozen=True)\n"
        "    class Settings(trainers.OnPolicy):\n"
        "        shift: float = 0.5\n"
        "        sizes: list[int] | None = None\n"
        "    def __init__(self, layout, settings, generator):\n"
        "        self.policy, self.seen = trainers.Policy(layout, settings, generator), []\n"
        "        self.optimizer = torch.optim.RMSprop(self.policy.parameters())\n"
        "        self.settings, self.best, self.last = settings, -math.inf, None\n"
        "        self.decay = torch.optim.lr_scheduler.StepLR(self.optimizer, 1)\n"
        "        self.all, self.counts = torch.zeros(0), collections.defaultdict(int)\n"
        "    def update(self, rollout, progress):\n"
        "        self.seen.append(progress)\n"
        "        self.last = rollout.rewards.numpy() if self.last is None else self.last.copy()\n"
        "        self.all = torch.cat([self.all, rollout.rewards[: self.settings.sizes[0]]])\n"
        "        self.counts[progress] += 1\n"
        "        choose = self.policy.distribution(rollout.inputs, None)\n"
        "        chance = choose.log_prob(rollout.choices)\n"
        "        self.optimizer.zero_grad()\n"
        "        chance.mean().backward()\n"
        "        self.optimizer.step(), self.decay.step()\n"
        "        return {'n': len(self.seen) + self.settings.shift, 'chance': chance.mean()}\n"
    )
    line = f"{POLE} -a own.py:Own -t 4 --set shift=-2e0 --set sizes=[3,4]"
    troupe(f"{line} -n alone")
    signal_at(monkeypatch, 50)
    assert (troupe(f"{line} -n a")[0], troupe("--resume")[0], config("a")["shift"]) == (130, 0, -2)
    assert_same("a", "alone")


def test_an_encoder_may_flatten_with_view(troupe):
    Path("flat.py").write_text(
        "from torch import nn\n"
        "class Flat(nn.Identity):\n"
        "    def forward(self, x): return x.view(len(x), -1)"
    )
    line = f"-e {test_tweaks.SCREEN} -c 2 -t 1 --set rollout=4 --set video_seconds=0"
    assert troupe(f"{line} --set encoder=flat.py:Flat")[0] == 0


@pytest.mark.parametrize(
    "line",
    ["Algorithm: trap.py:A", "behaviors: {z: {algorithm: trap.py:A}}", "ppo: {network: trap.py:A}"],
)
def test_a_run_from_elsewhere_cannot_name_code_in_its_config(troupe, line):
    troupe(f"{POLE} -t 1 -n a")
    shutil.copytree("save_model/a", "gift")
    Path("gift/config.yaml").write_text(f"env: CartPole-v1\n{line}")
    Path("trap.py").write_text("open('sprung', 'w').close()")
    assert "is a program. If you trust it" in troupe("--resume -n gift -t 2")[2]
    assert not Path("sprung").exists()


def test_a_checkpoint_from_elsewhere_runs_only_code_that_is_named(troupe):
    troupe(f"{POLE} -t 1 -n a -a awr.py:AWR --set network=residual.py:Residual")
    shutil.copy("save_model/a/checkpoints/last.pt", "gift.pt")
    Path("moved").mkdir()
    Path("residual.py").rename("moved/residual.py")
    own = "network=moved/residual.py:Residual"
    for line in (
        "-i --load gift.pt",
        f"-i --load gift.pt --set {own}",
        "--load gift.pt --export a.onnx",
    ):
        assert "is a program. If you trust it" in troupe(line)[2]
    with pytest.raises(trainers.UserError, match="is a program"):
        trainers.load("gift.pt")
    assert "There is no file" in troupe("-i --load a")[2]
    assert troupe(f"-i --load gift.pt --set {own} -a awr.py:AWR")[0] == 0
    assert troupe(f"--load gift.pt --export a.onnx --set {own}")[0] == 0
    assert troupe(f"--load gift.pt -a ppo -t 1 {POLE} --set {own}")[0] == 0
    assert troupe(f"--resume -n a -t 2 --set {own}")[0] == 0
    assert trainers.load("gift.pt", network="moved/residual.py:Residual").act([0] * 4) in (0, 1)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--set network=bad.py", "", "as file.py:Class"),
        ("--set network=gone.py:Net", "", "There is no file"),
        ("--set network=residual.py:residual", "", "The nearest is 'Residual'"),
        ("--set network=bad.py:Net", "x = 1\n1 / 0", "on import, at line 3. ZeroDivisionError"),
        ("--set network=bad.py:Net", "Net = 3", "must be a subclass of torch.nn.Module"),
        ("--set network=bad.py:Net", "class Net(nn.Tanh): pass", "failed when given (4, 2)"),
        (
            "--set network=bad.py:Net",
            "class Net(nn.Identity): pass",
            "[2, 2] for 2 rows, not [2, 4]",
        ),
        ("--set encoder=tiny.py:Tiny", "", "encoder is for pictures"),
        (
            "-a bad.py:Own",
            "from troupe.trainers.algorithms.ppo import PPO\nclass Own(PPO):\n"
            " def __init__(self, *it): super().__init__(*it); self.kinds = {1}",
            "Own.kinds holds a set, which cannot be saved. If it never changes, call it _kinds.",
        ),
        ("-a bad.py:Own", "class Own: pass", "needs an `update` method"),
        (
            "-a bad.py:Own",
            "from awr import AWR\nclass Own(AWR):\n def loss(*_): [][0]",
            "in update(), at line 4",
        ),
    ],
)
def test_a_mistake_in_one_gets_one_message_and_leaves_no_run(troupe, flags, code, message):
    Path("bad.py").write_text(f"from torch import nn\n{code}")
    status, _, err = troupe(f"{POLE} -t 1 {flags}")
    assert (status, message in err, [*Path().glob("save_model/*")]) == (2, True, []), err
