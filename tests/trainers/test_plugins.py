"""Users' own encoders, networks and algorithms, starting with those of docs/extending.md."""

import json
import re
import shutil
from pathlib import Path

import pytest

import trainers
from tests.envs.gymnasium import test_task_options
from tests.trainers import toys
from tests.trainers.algorithms import test_learning
from tests.trainers.command.test_runs import POLE, config, names
from tests.trainers.runs import assert_same, learned, rows, signal_at

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
EXAMPLES = re.findall(
    r"```python\n# (\S+)\n(.*?)```\n\n```\npython run.py (.*?)\n", PAGE, re.DOTALL
)
QUICK = "-c 8 --set rollout=32 --set epochs=4 --set lr=3e-3 --set gamma=0.5 --set video_seconds=0"
REPLAY = "-c 2 --prefill-steps 100 --set hidden=[32,32] --set batch_size=64 --set video_seconds=0"
SIGN = f"{toys.__file__}:Sign"
COMMANDS = {name: line for name, _, line in EXAMPLES}
# For each example, a task that it can learn within the budget.
TASKS = {
    "tiny.py": f"-e {test_learning.__file__}:Lamp {QUICK} -t 12",
    "td3_bc.py": f"-e {toys.__file__}:Mirror {REPLAY} --set gamma=0.5 -t 600",
    **dict.fromkeys(["residual.py", "awr.py", "counts.py"], f"-e {SIGN} {QUICK} -t 12"),
}


@pytest.fixture(autouse=True)
def files(troupe):
    for name, code, _ in EXAMPLES:
        Path(name).write_text(code)


def test_every_example_on_the_page_is_run():
    assert len(COMMANDS) == PAGE.count("```python")
    assert COMMANDS.keys() == {*TASKS, "clone.py", "plateau.py"}


def score(troupe, run):
    return json.loads(troupe(f"-i --load {run} --json")[1].splitlines()[-1])["return_mean"]


@pytest.mark.parametrize("name", TASKS)
def test_an_example_learns_resumes_exactly_and_exports(troupe, monkeypatch, name):
    line = f"{re.sub(r'-e [^ ]+|--set resize=48', '', COMMANDS[name])} {TASKS[name]}"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 100)
    assert (troupe(f"{line} -n a")[0], troupe("--resume")[0]) == (130, 0)
    assert_same("a", "alone")
    assert score(troupe, "a") > 4.5
    if name not in ("tiny.py", "residual.py"):  # a policy needs only those
        Path(name).unlink()
    assert troupe("--load a --export a.onnx")[0] == 0


def test_the_offline_example_clones_an_expert(troupe):
    troupe(f"-e {SIGN} {QUICK} -t 12 -n expert")
    troupe("-i --load expert --iter 50 --record expert.npz")
    line = f"{COMMANDS['clone.py']} -e {SIGN} --set video_seconds=0"
    assert troupe(f"{line} -t 200 -n alone")[0] == 0
    assert (troupe(f"{line} -t 100 -n a")[0], troupe("--resume -t 200")[0]) == (0, 0)
    assert learned("a") == learned("alone")
    assert score(troupe, "a") > 4.5


def test_the_callback_example_stops_a_run_that_has_stopped_improving(troupe):
    line = f"{COMMANDS['plateau.py']} -c 1 -t 99 -n a --max-step 2 --set rollout=4"
    assert troupe(f"{line} --set video_seconds=0")[0] == 0
    assert rows("a")[-1]["updates"] == "21"  # every return is 2, so only the first improves


@pytest.mark.parametrize("more", ["--set prioritized=true --set n_step=3", "-r"])
def test_an_off_policy_algorithm_and_a_bonus_work_with_the_shared_options(troupe, more):
    Path("imported.py").write_text("from counts import CountBonus")
    line = f"{COMMANDS['td3_bc.py']} {REPLAY} --set reward_bonus=imported.py:CountBonus {more}"
    line += " --set priority_correction=1"  # or it would follow the budget
    assert troupe(f"{line} -t 8 -n alone")[0] == 0
    assert (troupe(f"{line} -t 4 -n a")[0], troupe("--resume -t 8")[0]) == (0, 0)
    assert learned("a") == learned("alone")
    assert 0 < float(rows("a")[-1]["reward_bonus"]) <= 0.1


@pytest.mark.parametrize(
    ("settings", "policy", "task"),
    [
        ("ValueBased", "QPolicy", "CartPole-v1"),
        ("ActorCritic", "SquashedGaussianPolicy", "Pendulum-v1"),
        ("DeterministicActorCritic", "DeterministicPolicy", "Pendulum-v1"),
    ],
)
def test_an_off_policy_algorithms_settings_decide_its_policy(troupe, settings, policy, task):
    code = (
        "from troupe import trainers\n"
        f"class Own:\n Settings = trainers.{settings}\n"
        " def __init__(self, *given): self.policy = trainers.POLICY(*given)\n"
        " def update(self, batch, progress): pass\n"
    )
    Path("right.py").write_text(code.replace("POLICY", policy))
    other = "DeterministicPolicy" if "Squashed" in policy else "SquashedGaussianPolicy"
    Path("wrong.py").write_text(code.replace("POLICY", other))
    line = f"-e {task} {REPLAY} -t 2"
    assert troupe(f"{line} -a right.py:Own -n a")[0] == 0
    status, _, err = troupe(f"{line} -a right.py:Own --set prioritized=true")
    assert (status, "needs update() to return 'error'" in err) == (2, True)
    Path("right.py").unlink()
    assert type(trainers.load("a")).__name__ == policy
    status, _, err = troupe(f"{line} -a wrong.py:Own")
    assert (status, "wrong.py:Own" in err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TASKS, "plateau.py"])
def test_an_examples_own_command_runs_with_seeds_memory_and_videos(troupe, name):
    if "CarRacing" in (line := COMMANDS[name]):
        pytest.importorskip("Box2D")
    small = "-c 2 -t 2 -m 2 -r -n a --video-frequency 1 --set video_seconds=0.1"
    if name == "td3_bc.py":
        small += " --prefill-steps 0 --set updates_per_frame=0.0625"
    assert troupe(f"{line} {small} --set rollout=8")[0] == 0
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
        "    def __init__(self, spec, settings, generator):\n"
        "        self.policy, self.seen = trainers.Policy(spec, settings, generator), []\n"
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
    line = f"-e {test_task_options.SCREEN} -c 2 -t 1 --set rollout=4 --set video_seconds=0"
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
        ("--set encoder=tiny.py:Tiny", "", "encoder is for images"),
        (
            "-a bad.py:Own",
            "from troupe.trainers.algorithms.ppo import PPO\nclass Own(PPO):\n"
            " def __init__(self, *given): super().__init__(*given); self.kinds = {1}",
            "Own.kinds holds an object of type set, which cannot be saved. Use numbers, text, "
            "tuples, lists or arrays. If it never changes, call it _kinds.",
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


def bonus(start, line):
    Path("mine.py").write_text(
        "import collections, numpy as np, torch\n"
        "class Mine:\n"
        f"    def __init__(self, spec, settings, generator): self.seen = {start}\n"
        "    def bonus(self, rollout, metrics):\n"
        "        key = tuple(np.arange(2))\n"
        "        metrics['is_new'] = key not in self.seen\n"
        f"        {line}\n"
        "        return torch.zeros(len(rollout.rewards))\n"
    )
    return f"-e {SIGN} {QUICK} -n a -t 1 --set reward_bonus=mine.py:Mine"


@pytest.mark.parametrize(
    ("start", "line"),
    [("collections.Counter()", "self.seen[key] += 1"), ("[]", "self.seen.append(key)")],
)
def test_a_tuple_of_numpy_numbers_is_the_same_key_after_a_resume(troupe, start, line):
    assert troupe(bonus(start, line))[0] == troupe("--resume -t 2")[0] == 0
    assert [float(row["is_new"]) for row in rows("a")] == [1, 0]


def test_a_key_that_could_not_be_read_back_is_not_written(troupe):
    status, _, err = troupe(bonus("{}", "self.seen[frozenset(key)] = 1"))
    assert (status, "Mine.seen holds a key of type frozenset" in err) == (2, True)
    assert trainers.load("a").spec.width == 1


def test_a_new_run_may_replace_the_bonus_of_the_run_that_it_loads(troupe):
    for name in "ab":
        Path(f"{name}.py").write_text(
            "import torch\n"
            "class Bonus(torch.nn.Module):\n"
            f"    def __init__(self, *_): super().__init__(); self.{name} = torch.nn.Linear(1, 1)\n"
            "    def bonus(self, rollout, metrics): return rollout.rewards * 0\n"
        )
    assert troupe(f"-e {SIGN} {QUICK} -n a -t 1 --set reward_bonus=a.py:Bonus")[0] == 0
    assert troupe("--load a -n b -t 1 --set reward_bonus=b.py:Bonus")[0] == 0


@pytest.mark.parametrize("removed", ["@dataclass(frozen=True)", ": float"])
def test_a_default_that_is_not_a_field_is_refused(troupe, removed):
    code = Path("awr.py").read_text().replace("temperature: float = setting(", "lr: float = max(")
    code = code.replace('"Temperature of the weights", ', "").replace(removed, "")
    Path("awr.py").write_text(code)
    status, _, err = troupe(f"-e {SIGN} -a awr.py:AWR -t 1")
    assert (status, "sets lr in its Settings" in err) == (2, True)


def test_a_users_metric_does_not_replace_a_counter(troupe):
    Path("awr.py").write_text(
        Path("awr.py").read_text().replace('"loss": loss.item()', '"updates": 7')
    )
    assert troupe(f"-e {SIGN} {QUICK} -a awr.py:AWR -t 1 -n a")[0] == 0
    assert [(row["updates"], float(row["own_updates"])) for row in rows("a")] == [("1", 7)]


def test_a_tensor_that_starts_at_infinity_is_not_blamed_on_learning(troupe):
    status, _, err = troupe(bonus("torch.tensor(-np.inf)", "pass"))
    assert (status, "bonus.seen starts as NaN or infinity" in err) == (2, True)
