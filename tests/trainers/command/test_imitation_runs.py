"""From a recording to a fine-tuned brain, on the command line."""

import json
import pickle
import shutil
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import envs
import trainers
from tests.envs.unity.scripted import ScriptedPlayer, actions, decides, free_port
from tests.envs.unity.test_demo import DEMOS, LATE, demo, with_unitys_files
from tests.trainers.command.test_runs import column
from tests.trainers.runs import assert_same, signal_at
from trainers.demonstrations import reading
from trainers.experience.offline import OfflineBuffer
from trainers.settings import OnPolicy
from trainers.training import collector

QUIET = "--set video_seconds=0"
TINY = f"--demos a.npz --set hidden=4 --set batch_size=8 {QUIET}"


@pytest.fixture
def recording(troupe):
    status, out, _ = troupe("--load cartpole --record a.npz --iter 4 --max-step 50")
    assert (status, out.splitlines()[-1]) == (0, "Demonstrations: a.npz")


def settings(run):
    return yaml.safe_load(Path("save_model", run, "config.yaml").read_text())


def mean_return(troupe, run):
    return json.loads(troupe(f"-i --load {run} --iter 4 --json")[1].splitlines()[-1])["return_mean"]


@pytest.mark.usefixtures("recording")
def test_a_recording_is_cloned_in_its_own_environment_and_then_fine_tuned(troupe):
    assert [len(episode.actions) for episode in reading.read("a.npz").episodes] == [50] * 4
    assert troupe(f"-a bc --demos a.npz -t 200 -n clone {QUIET}")[0] == 0
    assert (settings("clone")["env"], column("clone", "frames")) == ("CartPole-v1", ["0", "0"])
    assert Path("save_model/clone/checkpoints/200.pt").exists()
    assert mean_return(troupe, "clone") == 50
    assert troupe(f"-a ppo --load clone -n tuned -t 1 -c 2 --max-step 50 {QUIET}")[0] == 0
    assert (settings("tuned")["demos"], settings("tuned")["hidden"]) == ([], [128, 128])
    assert mean_return(troupe, "tuned") == 50


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize(
    "algorithm",
    [
        "gail --set rollout=8 --set cloning=1",
        "adril --set round_frames=20 --prefill-steps 9",
        pytest.param("sqil --prefill-steps 9", marks=pytest.mark.slow),
    ],
    ids=lambda flags: flags[:5],
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, tmp_path, algorithm):
    command = f"-a {algorithm} {TINY} -c 3 --train-frame 100"
    assert troupe(f"{command} -n alone")[0] == 0
    signal_at(monkeypatch, 20)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a")[0] == 130
    (tmp_path / "elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        assert troupe("--resume -n a --store-dir ../save_model")[0] == 0
    assert_same("a", "alone")


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize("algorithm", ["bc", "advil"])
def test_a_resumed_offline_run_equals_an_uninterrupted_one(troupe, monkeypatch, algorithm):
    monkeypatch.setattr(OfflineBuffer, "REPORT_EVERY", 5)
    command, batches = f"-a {algorithm} {TINY} -t 20", OfflineBuffer.batches
    assert troupe(f"{command} -n alone")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(
            OfflineBuffer,
            "batches",
            lambda *args: signal.raise_signal(signal.SIGTERM) or batches(*args),
        )
        assert troupe(f"{command} -n a")[0] == 130
    assert column("a", "updates") == ["5"]
    shutil.move("a.npz", "b.npz")
    assert "There is no file" in troupe("--resume -n a")[2]
    assert troupe("--resume -n a --demos b.npz")[0] == 0
    assert_same("a", "alone")


@pytest.mark.usefixtures("recording")
def test_files_add_up_and_only_so_many_episodes_are_used(troupe):
    shutil.copy("a.npz", "b.npz")
    counts = []
    for name, more in (("all", ""), ("some", "--set demo_episodes=5")):
        assert troupe(f"-a advil {TINY} --demos b.npz -t 1 -n {name} {more}")[0] == 0
        counts.append(trainers.load(name).normalizer.count)
    assert counts == [400, 250]


@pytest.mark.parametrize(("flags", "stack"), [("", 2), ("-e pendulum-v1", 2), ("-e Acrobot-v1", 1)])
def test_a_recordings_tweaks_hold_in_its_own_task(troupe, flags, stack):
    troupe(f"-e Pendulum-v1 -c 1 -t 1 -n a --set frame_stack=2 --set rollout=2 {QUIET}")
    troupe("-i -n a --record a.npz --iter 1 --max-step 3")
    printed = troupe(f"-a bc --demos a.npz --print-config {flags}")[1]
    assert yaml.safe_load(printed)["frame_stack"] == stack


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize("algorithm", ["bc", "advil", "gail --set rollout=4"])
def test_imitation_starts_from_a_ppo_policy_and_notices_other_demonstrations(troupe, algorithm):
    assert troupe(f"-a {algorithm} --load cartpole --demos a.npz -t 1 -n a {QUIET}")[0] == 0
    assert trainers.load("a").act([[0, 0, angle, angle] for angle in (-0.1, 0.1)]).tolist() == [
        0,
        1,
    ]
    assert "have changed" not in troupe("--resume -t 2")[2]
    troupe("--load cartpole --record a.npz --iter 2 --max-step 5")
    status, _, err = troupe("--resume -t 3")
    assert (status, "demonstrations have changed" in err) == (2, True)
    assert troupe("--resume -t 3 --demos a.npz")[0] == 0


def test_gail_reads_ppos_section_beneath_its_own(troupe):
    Path("c.yaml").write_text("gail: {epochs: 2}\nppo: {epochs: 3, entropy: 0.5}\ndemos: [a.npz]")
    config = yaml.safe_load(troupe("-a gail -e walker --config-file c.yaml --print-config")[1])
    assert (config["epochs"], config["entropy"], config["gail_weight"]) == (2, 0.5, 1)
    status, _, err = troupe("-a sac -e walker --config-file c.yaml --print-config")
    assert (status, "sac does not learn from demonstrations" in err) == (2, True)


def test_cloning_or_gail_makes_an_on_policy_algorithm_need_demonstrations():
    variants = OnPolicy(), OnPolicy(cloning=1), OnPolicy(gail_weight=1)
    assert [settings.imitates for settings in variants] == [False, True, True]


def scene():
    return ([decides(1, tick % 3, reward=1)] for tick in range(100))


def test_a_demo_file_becomes_a_policy_with_no_unity_and_is_fine_tuned_in_it(troupe):
    Path("unity").mkdir()  # which is no program
    Path("Me.DEMO").write_bytes(demo(LATE))
    status, out, err = troupe("-a bc --demos Me.DEMO -t 300 -n me --set held_out=0")
    assert (status, "late_actions" in err, "Ball.onnx" in out) == (0, False, True)
    brain = onnxruntime.InferenceSession("save_model/me/Ball.onnx")
    [acts] = brain.run(["deterministic_continuous_actions"], {"obs_0": np.float32([[1], [2], [3]])})
    assert acts[:, 0] == pytest.approx([0.25, 0.5, 0.75], abs=0.03)
    (player := ScriptedPlayer(free_port(), scene(), actions(1))).start()
    assert troupe(f"-a ppo --load me -t 1 --set rollout=8 -p {player.port} {QUIET}")[0] == 0


def test_a_trainer_file_mixes_gail_and_cloning_into_ppo(troupe):
    Path("Demos").mkdir()
    Path("Demos/a.demo").write_bytes(demo(LATE, "OldName"))
    Path("c.yaml").write_text(
        "behaviors:\n  Ball:\n    max_steps: 16\n    hyperparameters: {buffer_size: 8}\n"
        "    reward_signals: {extrinsic: {strength: 2}, gail: {strength: 0.01, demo_path: Demos}}\n"
        "    behavioral_cloning: {demo_path: Demos/a.demo, steps: 12, strength: 0.5}\n"
    )
    (player := ScriptedPlayer(free_port(), scene(), actions(1))).start()
    status, _, err = troupe(f"-u --config-file c.yaml -n a -p {player.port} {QUIET}")
    assert (status, "cannot honour" in err) == (0, False)
    names = "reward_scale", "gail_weight", "gail_actions", "cloning", "cloning_frames"
    assert [settings("a")["behaviors"]["Ball"][name] for name in names] == [2, 0.01, False, 0.5, 12]
    assert len(settings("a")["demos"]) == 1
    assert all(column("a", "gail_loss")) and all(column("a", "cloning_loss"))
    assert troupe("--config-file c.yaml -a bc -t 1")[0] == 0


@with_unitys_files
def test_a_clone_of_3dballs_expert_acts_much_as_unitys_own_policy(troupe):
    assert troupe("-a bc -n a -t 500 --demos", DEMOS / "Expert3DBall.demo")[0] == 0
    [episode] = envs.read_demo(DEMOS / "Expert3DBall.demo")["episodes"]
    ours, theirs = (
        onnxruntime.InferenceSession(path).run(
            ["deterministic_continuous_actions"], {"obs_0": episode["observations"][0]}
        )[0]
        for path in ("save_model/a/3DBallLearning.onnx", DEMOS.parent / "onnx/3DBall.onnx")
    )
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.7


@pytest.mark.usefixtures("recording")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("-a gail -e CartPole-v1", "Give a file with --demos"),
        ("--demos a.npz", "ppo does not learn from demonstrations"),
        ("-a bc --demos b.npz", "There is no file"),
        ("-a bc --demos a.npz -e Acrobot-v1", "a.npz was made for other spaces"),
        ("-a bc --demos a.npz --train-frame 9", "cannot stop by frames"),
        ("-a bc --demos a.pkl", "does not say where it was recorded"),
        ("-a bc --demos program.npz", "'mine.py:Mine' is a program"),
        ("-a bc --demos notes.txt", "is not a .npz archive"),
        ("-a sqil --demos a.npz --set reward_clip=1", "sqil does not take reward_clip"),
        ("-a bc --demos a.npz --ray local", "bc has no copies to share out"),
        ("-a advil --demos a.npz -r", "has no memory"),
        ("--demos a.npz --config-file mixed.yaml", "cannot share a run with ppo"),
        ("--load cartpole --record a.pkl", "ends in .npz"),
        ("-i --load cartpole --demos a.npz", "do not go together"),
    ],
)
def test_what_cannot_work_is_refused(troupe, command, message):
    Path("a.pkl").write_bytes(pickle.dumps([[np.zeros((2, 4)), [0, 1], [1, 1]]]))
    Path("notes.txt").write_text("hello")
    Path("mixed.yaml").write_text("behaviors: {agent: {algorithm: bc}}")
    with np.load("a.npz") as entries:
        np.savez("program.npz", **{**entries, "about": '{"task": {"env": "mine.py:Mine"}}'})
    status, _, err = troupe(command)
    assert (status, message in err) == (2, True), err
    assert not [*Path("save_model").glob("*/")]


@pytest.mark.slow
@pytest.mark.usefixtures("recording")
def test_several_seeds_share_the_demonstrations(troupe):
    assert troupe(f"-a bc {TINY} -t 5 -m 2 -n g")[0] == 0
    assert column("g/seed-0", "likelihood") != column("g/seed-1", "likelihood")
