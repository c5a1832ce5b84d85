"""Tests that need a real process: imports, signals and the installed package."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from trainers.checkpoint.format import Checkpoint

ROOT = Path(__file__).parents[1]
SHIPPED = ("envs", "trainers", "save_model/pretrained")


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def test_help_answers_without_heavy_imports():
    done = python("-X", "importtime", ROOT / "run.py", "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert done.stdout.index("Examples") < done.stdout.index("--algorithm")
    assert "docopt" in imported
    assert not imported & {"torch", "mujoco", "grpc", "gymnasium", "ray", "matplotlib"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_saves_first_and_exits_with_130(tmp_path, stop):
    command = [sys.executable, ROOT / "run.py", "--gym", "-n", "a", "--train-frame", "1e9"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even under nohup
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        next(line for line in process.stderr if "frames/s" in line)
        process.send_signal(getattr(signal, stop))
        out, err = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "Traceback" not in err
    saved = Checkpoint.read(tmp_path / out.strip().removeprefix("Checkpoint: "))
    assert saved.behaviors["agent"]["state"]["updates"] >= 1


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in ("run.py", "pyproject.toml", "README.md", "unity_builds/stand_in.py"):
        (source / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    for name in SHIPPED:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    done = python("-m", "build", "--wheel", "--no-isolation", cwd=source)
    assert done.returncode == 0, done.stderr
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_file_under_one_name(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = [path for name in SHIPPED for path in (ROOT / name).rglob("[!.]*.*")]
    wanted = {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"}
    assert packed == {f"troupe/{name}" for name in {*wanted, "run.py", "unity_builds/stand_in.py"}}


def test_the_installed_package_works_beside_a_users_own_envs_folder(wheel, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    assert python("-m", "pip", "install", "--no-deps", "--target", site, wheel).returncode == 0
    (project / "envs").mkdir(parents=True)
    (project / "envs/__init__.py").write_text("OWNER = 'user'")
    (project / "envs/task.py").write_text(
        "from envs import OWNER\nimport gymnasium\nmake = lambda: gymnasium.make('CartPole-v1')"
    )
    (project / "script.py").write_text(
        "import envs as own\n"
        "from troupe import envs, trainers\n"
        "with envs.make('Hopper-v5', copies=2) as env:\n"
        "    print(own.OWNER, trainers.train(env, 'ppo', frames=256).frames)\n"
        "envs.make('envs/task.py:make', copies=1).close()\n"
        "print(trainers.load('save_model/a').act([0] * 212).shape)\n"
    )
    options = {"cwd": project, "env": {**os.environ, "PYTHONPATH": str(site)}}
    (command,) = [*site.glob("bin/troupe*"), *site.glob("Scripts/troupe*")]
    line = ["-n", "a", "-t", "1", "--set", "rollout=4", "--set", "video_seconds=0.1"]
    assert "64.mp4\n" in python(command, *line, **options).stdout
    (project / "walker").mkdir()  # which must not be taken for a build that the checkpoint names
    tested = python(command, "-i", "--load", "walker", "--iter", "1", "--max-step", "50", **options)
    assert "Loading the pretrained walker" in tested.stderr
    assert tested.returncode == 0, tested.stderr
    assert python("script.py", **options).stdout == "user 256\n(39,)\n"
