import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest

import trainers
from tests.envs.tasks import toys
from tests.envs.tasks.toys import Ball, write_example
from tests.trainers.cluster.conftest import cluster  # noqa: F401
from tests.trainers.command.test_runs import pictures
from tests.trainers.runs import assert_same, curve, rows, signal_at

slow = pytest.mark.slow
SMALL = "-c 3 --set hidden=8 --set video_seconds=0"
SHORT = f"{SMALL} --set rollout=16 --set epochs=1"
LESSONS = """
size:
  curriculum:
    - value: 2
      completion_criteria: {measure: progress, threshold: 0.4, require_reset: true}
    - value: {sampler_type: uniform, min_value: 4, max_value: 6}
action_delay: {sampler_type: uniform, min_value: 0, max_value: 3}
"""
LOGGED = """
from balance import Balance, np

class Logged(Balance):
    parameters = {"size": 1.0}

    def reward(self, sim, actions):
        return {"alive": 2, "cost": -0.5}

    def terminated(self, sim):
        return sim.steps == 20

    def succeeded(self, sim):
        return np.ones(sim.copies)

    def info(self, sim):
        return {"size": sim.parameters["size"], "unknown": np.nan}

    def final_info(self, sim):
        return {"length": sim.steps}

    def metadata(self):
        return {"gains": np.arange(2)}
"""


@pytest.fixture(autouse=True)
def files(troupe, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_example()
    Path("logged.py").write_text(LOGGED)
    Path("lessons.yaml").write_text(LESSONS)
    yield
    sys.modules.pop("balance", None)


def test_terms_info_and_lessons_reach_the_logs_and_the_export_has_the_metadata(troupe):
    line = f"-e logged.py:Logged {SHORT} -t 4 -n a --sampler lessons.yaml --set frame_stack=2"
    status, out, err = troupe(f"{line} --json")
    summary, logged = json.loads(out.splitlines()[-1]), rows("a")
    assert (status, summary["return_mean"], summary["success_rate"]) == (0, 20 * 1.5, 1), err
    assert 4 < summary["info"].pop("size") < 6
    assert summary["info"] == {"reward/alive": 2, "reward/cost": -0.5, "length": 20, "unstable": 0}
    assert [float(row["reward/cost"]) for row in logged] == [-0.5] * 4
    assert "info/unknown" not in logged[0]
    assert curve("a", "reward/alive") == {48: 2, 96: 2, 144: 2, 192: 2}
    sizes = [float(row["info/size"]) for row in logged]
    assert sizes[:2] == [2, 2]
    assert sizes[2] >= (2 + 15 * 4) / 16  # require_reset ends the old lesson after one step

    assert troupe("--load a --export a.onnx")[0] == 0
    session = onnxruntime.InferenceSession("a.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["task"]) == {"gains": [0, 1]}
    assert json.loads(metadata["preprocessing"]) == {"frame_stack": 2}
    stack = np.arange(8, dtype=np.float32).reshape(2, 4) / 10
    [action] = session.run(["action"], {"observation": stack[None]})[0]
    assert action == pytest.approx(trainers.load("a").act(stack), abs=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        f"{SHORT} -t 6",
        pytest.param(f"{SHORT} -t 6 -r --set memory_size=4 --set frame_stack=2", marks=slow),
        pytest.param(f"{SHORT} -t 6 --set overlap=true --set critic_only=kept", marks=slow),
        pytest.param(f"{SMALL} -a sac --prefill-steps 60 --train-frame 200", marks=slow),
    ],
)
def test_a_run_resumes_exactly(troupe, monkeypatch, flags):
    line = f"-e {toys.__file__}:Busy {flags} --sampler lessons.yaml --eval-frequency 100"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 27, 55)
    assert [troupe(f"{line} -n a")[0], troupe("--resume")[0]] == [130, 130]
    status, _, err = troupe("--resume")
    assert (status, "afresh" in err, "cannot be saved" in err) == (0, False, False)
    assert_same("a", "alone")


@slow
def test_the_example_learns_and_is_tested_filmed_recorded_and_loaded(troupe):
    line = "-e balance.py:Balance -n a --train-frame 6e4 --set video_seconds=0.1 --json"
    status, out, err = troupe(f"{line} --video-frequency 20")
    assert (status, "No video" in err) == (0, False), err
    assert json.loads(out.splitlines()[-1])["return_mean"] > 450
    assert len([*Path("save_model/a/videos").glob("*.mp4")]) > 1
    status, out, err = troupe("-i --load a --iter 2 --video a.mp4 --record a.npz --max-step 20")
    assert (status, len({*pictures("a.mp4")}) > 1) == (0, True), err
    assert troupe("-a bc -e balance.py:Balance --demos a.npz -t 2 --set video_seconds=0")[0] == 0
    assert troupe("--load a -e logged.py:Logged -t 1 --set video_seconds=0 -n b")[0] == 0
    assert float(rows("b")[0]["reward/alive"]) == 2
    status, _, err = troupe(f"--load a -e {toys.__file__}:Ball")
    assert (status, "observation" in err) == (2, True), err


@slow
def test_seeds_and_trials_train_in_other_processes(troupe):
    pytest.importorskip("optuna")
    line = f"-e logged.py:Logged {SHORT} --train-frame 96 --set env_kwargs.size=3"
    assert troupe(f"{line} -m 2 -n a")[0] == 0
    assert float(rows("a/seed-1")[0]["info/size"]) == 3
    assert troupe(f"{line} --tune 2 -m 1 -n b")[0] == 0
    assert Path("save_model/b/best.yaml").exists()


@pytest.mark.parametrize(
    "task", [Ball(), *(pytest.param(it, marks=slow) for it in (partial(Ball), lambda: Ball()))]
)
def test_the_library_trains_evaluates_and_resumes_an_object(task):
    settings = {"copies": 2, "rollout": 4, "hidden": 8, "max_steps": 5, "video_seconds": 0}
    result = trainers.train(task, updates=1, name="a", **settings)
    assert trainers.evaluate(result.policy, task, episodes=2, max_steps=7).return_mean == 7
    assert trainers.train(task, name="a", resume=True, updates=2).frames == 16


SCRIPT = """
import sys, trainers, envs, numpy as np

class Scripted(envs.MujocoTask):
    model, time_limit = "pole.xml", 5

    def observe(self, sim):
        return sim.qpos

    def reward(self, sim, actions):
        return np.ones(sim.copies)

settings = dict(copies=2, rollout=4, updates=2, video_seconds=0.02, video_frequency=1)
print(trainers.train(Scripted, name="a", ray=sys.argv[1] or None, **settings).frames)
"""


@slow
def test_a_scripts_class_finds_its_model_from_any_process_and_folder(cluster, monkeypatch):  # noqa: F811
    Path("script.py").write_text(SCRIPT)
    Path("elsewhere").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path(trainers.__file__).parents[1]))
    command = [sys.executable, "../script.py", cluster.address]
    done = subprocess.run(command, cwd="elsewhere", capture_output=True, text=True, check=False)
    assert (done.stdout.split()[-1:], "video" in done.stderr) == (["16"], False), done.stderr
    assert len([*Path("elsewhere/save_model/a/videos").glob("*.mp4")]) == 2


ON_NODES = """
from logged import Logged, np

class OnNodes(Logged):
    model, data = "robot/scene.xml", ""

    def setup(self, sim):
        self.bonus = np.loadtxt(self.data)

    def simulate(self, sim):
        sim.qvel[0] += np.nan if sim.ticks % 16 == 8 else 0
        sim.advance()

    def reward(self, sim, actions):
        return {"bonus": self.bonus, "upright": np.cos(sim.qpos[:, 1])}
"""


@slow
def test_a_task_with_its_files_trains_on_two_nodes_and_resumes(troupe, cluster, monkeypatch):  # noqa: F811
    Path("robot").mkdir()
    Path("robot/tip.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n")
    scene = '<mujoco><include file="../pole.xml"/><asset><mesh file="tip.obj"/></asset></mujoco>'
    Path("robot/scene.xml").write_text(scene)
    Path("bonus.txt").write_text("7")
    Path("nodes.py").write_text(ON_NODES)
    ray = f"--ray {cluster.address}"
    line = f"-e nodes.py:OnNodes {SHORT} -t 6 --sampler lessons.yaml {ray}"
    line += " --set env_kwargs.data=bonus.txt"
    status, _, err = troupe(f"{line} -n alone")
    assert (status, "2 Ray workers" in err, "failed" in err) == (0, True, False), err
    logged = rows("alone")
    assert {(float(row["reward/bonus"]), float(row["info/unstable"])) for row in logged} == {(7, 2)}
    assert float(logged[0]["info/size"]) == 2 < 4 < float(logged[-1]["info/size"])
    signal_at(monkeypatch, 60)
    assert [troupe(f"{line} -n a")[0], troupe(f"--resume {ray}")[0]] == [130, 0]
    assert_same("a", "alone")


@slow
@pytest.mark.parametrize("flags", ["-e ant.xml", "-e mimic --motion walk.txt"])
def test_a_robot_and_a_clip_train_on_two_nodes(troupe, cluster, flags):  # noqa: F811
    shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/ant.xml", ".")
    ball = [1, 0, 0, 0]
    standing = [0.5, 0, 0.9, 0, *ball * 3, *[*ball, 0, *ball, *ball, 0] * 2]
    Path("walk.txt").write_text(json.dumps({"Loop": "wrap", "Frames": [standing] * 2}))
    status, _, err = troupe(f"{flags} {SHORT} -t 2 --max-step 5 -n a --ray {cluster.address}")
    assert (status, "2 Ray workers" in err, "failed" in err) == (0, True, False), err
    assert any(name.startswith("reward/") for name in rows("a")[1])
