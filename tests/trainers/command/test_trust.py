"""A file from elsewhere starts no program, and what a user gave is never dropped."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import trainers
from tests.envs.unity.programs import echo, launches, shell_script
from tests.envs.unity.scripted import free_port
from tests.test_formats import FORMATS

QUICK = "-c 1 -t 1 --max-step 5 --set rollout=4 --set epochs=1 --set video_seconds=0"
POLE = f"-e CartPole-v1 {QUICK}"
DEMOS = FORMATS / "demonstrations/v1.npz"
TRAP = "open('ran', 'w')  # --mlagents-port\nHelper = print\n"


@pytest.fixture
def traps(troupe):
    """Programs that leave a file called `ran`."""
    for name in ("dl/helper.py", "dl/game/game.py", "unity_builds/Cartpole.py", "helper.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(TRAP)
    for name in ("dl/native.x86_64", "unity_builds/Walker.x86_64", "tool"):
        shell_script(Path(name), "touch ran")


def write_untrusted_files(troupe, env):
    """A run called `gift` and a recording, both of which name `env`."""
    troupe(f"{POLE} -n own --store-dir runs")
    shutil.copytree("runs/own", "gift")
    data = torch.load("gift/checkpoints/last.pt")
    data["config"]["env"] = env
    torch.save(data, "gift/checkpoints/last.pt")
    Path("gift/config.yaml").write_text(yaml.safe_dump(data["config"]))
    entries = dict(np.load(DEMOS))
    about = json.loads(entries["about"].item())
    np.savez("gift.npz", **{**entries, "about": json.dumps({**about, "task": {"env": env}})})


PROGRAMS = ["dl/helper", "dl/helper.py", "dl/game", "dl/native", "Cartpole", "Walker"]
PROGRAMS += ["helper:Helper", "dl/helper.py:Helper", *([] if sys.platform == "win32" else ["tool"])]


@pytest.mark.parametrize("env", PROGRAMS)
def test_no_spelling_of_a_program_lets_an_untrusted_file_start_it(troupe, traps, env):
    write_untrusted_files(troupe, env)
    lines = ["-i --load gift", "--load gift", "--resume -n gift -t 2", "-a bc --demos gift.npz"]
    for line in [*lines, "--load gift --print-config", "--load gift --video a.mp4"]:
        status, _, err = troupe(line, "--set", "timeout=5")
        assert (status, "is a program. If you trust" in err) == (2, True), line
    assert not Path("ran").exists()


def test_an_untrusted_file_may_name_a_task_that_is_no_program(troupe, traps):
    write_untrusted_files(troupe, "CartPole-v1")
    assert troupe("-i --load gift --iter 1")[0] == 0
    assert troupe("-a bc --demos gift.npz -t 1 --set video_seconds=0")[0] == 0


BONUS = """
open("ran", "w").close()
class Bonus:
    def __init__(self, spec, settings, generator): pass
    def bonus(self, rollout, metrics): return rollout.rewards * 0
class Other(Bonus): pass
class Callback: pass
"""


def printed_config(troupe, line):
    status, out, err = troupe(f"{line} --print-config")
    assert status == 0, err
    return yaml.safe_load(out)


@pytest.fixture
def bonus_run(troupe):
    """A run `a` with a reward bonus and a callback, and an untrusted copy of it, `gift`."""
    Path("own.py").write_text(BONUS)
    assert troupe(f"{POLE} -n a --set reward_bonus=own.py:Bonus")[0] == 0
    data = torch.load("save_model/a/checkpoints/last.pt")
    data["config"]["callbacks"] = [f"{Path('own.py').resolve()}:Callback"]
    torch.save(data, "save_model/a/checkpoints/last.pt")
    Path("save_model/a/config.yaml").write_text(yaml.safe_dump(data["config"]))
    shutil.copytree("save_model/a", "gift")
    # Anything that needs the file must then be told its new place, and leaves `ran` again.
    Path("ran").unlink()
    Path("moved").mkdir()
    Path("own.py").rename("moved/own.py")


@pytest.mark.parametrize(
    "line",
    [
        "reward_bonus: trap.py:A",
        "Reward-Bonus: trap.py:A",
        "on_policy: {reward-bonus: trap.py:A}",
        "behaviors: {agent: {ppo: {reward_bonus: trap.py:A}}}",
        "callbacks: trap.py:A",
        "CALLBACKS: [trap.py:A]",
        "ppo: {callbacks: '[trap.py:A, trap.py:B]'}",
    ],
)
def test_an_untrusted_run_cannot_choose_a_reward_bonus_or_a_callback(troupe, line):
    write_untrusted_files(troupe, "CartPole-v1")
    Path("trap.py").write_text(TRAP)
    Path("gift/config.yaml").write_text(f"env: CartPole-v1\n{line}")
    status, _, err = troupe("--resume -n gift -t 2")
    assert (status, "is a program. If you trust it" in err) == (2, True)
    config = printed_config(troupe, "--resume -n gift --set reward_bonus=none --set callbacks=")
    assert "trap.py" not in str(config)
    assert not Path("ran").exists()


def test_yaml_escapes_do_not_hide_an_untrusted_callback(troupe):
    write_untrusted_files(troupe, "CartPole-v1")
    Path("gift/config.yaml").write_text("env: CartPole-v1\ncallbacks: '[\"trap\\x2epy:A\"]'")
    status, _, err = troupe("--resume -n gift --print-config")
    assert (status, "Name your own class as file.py:Class" in err) == (2, True)


def test_using_a_policy_needs_neither_its_reward_bonus_nor_its_callbacks(troupe, bonus_run):
    for run in ("a", "gift"):
        assert troupe(f"-i --load {run} --iter 1")[0] == 0
        assert troupe(f"--load {run} --export a.onnx")[0] == 0
        assert trainers.load(run).act([0, 0, 0, 0]) in (0, 1)
        config = printed_config(troupe, f"--load {run}")
        assert (config["reward_bonus"], config["callbacks"]) == (None, [])
    assert not Path("ran").exists()
    assert troupe(f"{QUICK} --load gift --set reward_bonus=moved/own.py:Other")[0] == 0


def test_a_resume_takes_a_moved_reward_bonus_and_callback_once_they_are_named(troupe, bonus_run):
    bonus, moved = "--set reward_bonus=moved/own.py", Path("moved/own.py").resolve()
    assert "--set callbacks=own.py:Callback" in troupe(f"--resume -n gift {bonus}:Bonus")[2]
    assert "There is no file" in troupe("--resume -n a -t 2 --set callbacks=none")[2]
    for run in ("a", "gift"):
        resume = f"--resume -n {run} -t 2"
        config = printed_config(troupe, f"{resume} {bonus}:Bonus --set callbacks={moved}:Callback")
        assert config["reward_bonus"] == f"{moved}:Bonus"
        assert config["callbacks"] == [f"{moved}:Callback"]
        resume += " --set callbacks=none"
        assert (
            "has reward_bonus own.py:Bonus, not own.py:Other"
            in troupe(f"{resume} {bonus}:Other")[2]
        )
        assert troupe(f"{resume} {bonus}:Bonus")[0] == 0
        assert troupe(f"--resume -n {run} -t 3 --set callbacks= --set reward_bonus=")[0] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="the build is watched with ps")
def test_a_builds_arguments_hold_wherever_its_run_goes_or_a_message_says_why_not(troupe, tmp_path):
    build = echo(tmp_path)

    def build_gets_argument(line, *more):
        status, _, err = troupe(f"{line} -p {free_port()}", *more)
        return "-hard" in launches(build)[-1]["arguments"] if status == 0 else err

    assert build_gets_argument(f"{QUICK} -n a -e {build} --player-args=-hard") is True
    Path("save_model/a").rename("save_model/b")
    assert build_gets_argument("-i --iter 1 --load b") is True
    assert build_gets_argument(f"{QUICK} --load b") is True
    shutil.copytree("save_model/b", "gift")
    for line in ("-i --iter 1 --load gift", "--resume -n gift -t 2"):
        assert "gives the build the arguments '-hard'" in build_gets_argument(f"{line} -e {build}")
    assert build_gets_argument(f"-i --iter 1 --load gift -e {build} --set player_args=") is False
    Path("moved").mkdir()
    build = build.rename(tmp_path / "moved/echo.py")
    assert build_gets_argument(f"-i --iter 1 --load b -e {build}") is True


@pytest.fixture
def home(troupe, tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    yield folder
    assert not Path("~").exists()


def test_a_tilde_means_the_home_folder_in_every_path(troupe, home):
    (home / "c.yaml").write_text("gamma: 0.5")
    assert troupe(f"{POLE} -n a --store-dir=~/runs --config-file=~/c.yaml")[0] == 0
    assert troupe("--resume --name=~/runs/a -t 3")[0] == troupe("--plot ~/runs/a ~/a.png")[0] == 0
    outputs = "--record=~/a.npz --export=~/a.onnx --video=~/a.mp4 --set video_seconds=0.1"
    assert troupe(f"--load=~/runs/a --iter 1 {outputs}")[0] == 0
    assert troupe("-a bc --demos=~/a.npz -t 1 --set video_seconds=0")[0] == 0
    assert {path.suffix for path in home.glob("a.*")} == {".png", ".npz", ".onnx", ".mp4"}
    assert trainers.load("~/runs/a").act([0, 0, 0, 0]) in (0, 1)


@pytest.mark.parametrize(
    ("given", "files"),
    [
        ('"my demo.npz"', ["my demo.npz"]),
        ("it's mine.npz", ["it's mine.npz"]),
        ("[my demo.npz, 1e3]", ["my demo.npz", "1e3"]),
        ("~/a b.npz", ["home/a b.npz"]),
    ],
)
def test_a_path_with_spaces_is_one_path(troupe, home, given, files):
    Path("c.yaml").write_text(f"demos: {given}")
    for source in (["--config-file", "c.yaml"], ["--set", "demos=" + given.strip('"')]):
        out = troupe("-a bc -e CartPole-v1 --print-config", *source)[1]
        assert yaml.safe_load(out)["demos"] == [str(Path(name).absolute()) for name in files]


def test_the_last_set_of_a_key_wins_even_if_it_repeats_the_first(troupe):
    out = troupe("--set gamma=0.5 --set gamma=0.6 --set gamma=0.5 --print-config")[1]
    assert yaml.safe_load(out)["gamma"] == 0.5


def test_a_recordings_task_holds_under_any_spelling_of_its_environment(troupe):
    troupe(f"{POLE} -n a --set env_kwargs.sutton_barto_reward=true")
    troupe("--load a --record a.npz --iter 1")
    out = troupe("-a bc --demos a.npz -e cartpole --print-config")[1]
    assert yaml.safe_load(out)["env_kwargs"] == {"sutton_barto_reward": True}


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("-e CartPole-v1 --unity-env-seed 3", "Give --gym-env-seed"),
        ("-u --gym-env-seed 3", "Give --unity-env-seed"),
        ("-u --render-episode 3", "Give -g"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(troupe, line, fix):
    status, _, err = troupe(line)
    assert (status, fix in err) == (2, True)


def test_a_run_whose_config_could_not_be_read_back_never_starts(troupe):
    deep = "[" * 11 + "]" * 11
    Path("task.py").write_text(
        "import gymnasium\nmake = lambda deep: gymnasium.make('CartPole-v1')"
    )
    status, _, err = troupe(f"{QUICK} -n a -e task.py:make --set env_kwargs.deep={deep}")
    assert (status, "config.yaml" in err, Path("save_model/a").exists()) == (2, True, False)


@pytest.mark.parametrize(
    "change",
    [
        "self.policy.__class__ = type('Mine', (Policy,), {})",
        "self.policy.network.register_forward_hook(lambda module, x, y: -y)",
    ],
)
def test_a_policy_that_its_checkpoint_could_not_rebuild_never_starts(troupe, change):
    Path("mine.py").write_text(
        "from troupe.trainers import OnPolicy, Policy\n"
        "class Mine:\n"
        "    Settings, update = OnPolicy, print\n"
        "    def __init__(self, *given):\n"
        f"        self.policy = Policy(*given); {change}\n"
    )
    status, _, err = troupe(f"{POLE} -a mine.py:Mine")
    assert (status, "has subclassed or changed its Policy" in err) == (2, True)
