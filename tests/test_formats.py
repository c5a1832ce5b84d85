"""Runs that released versions stored. Add a folder for each new version, and never edit one."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import trainers
from tests.envs.unity.scripted import (
    ScriptedPlayer,
    actions,
    decides,
    free_port,
    parameters_in,
    png,
    vector,
)
from tests.trainers.command.test_runs import column
from tests.trainers.toys import DISCRETE_REPLAY, IMITATION, SKILLS, TEAMS
from trainers import algorithms, presets
from trainers.checkpoint import migrations
from trainers.checkpoint.run_folder import RunFolder
from trainers.config import schema
from trainers.demonstrations import npz, reading

FORMATS = Path(__file__).with_name("formats")
RUNS = sorted(path.parent for path in FORMATS.glob("*/*/acts.json"))
WATCHING = ["acer", "acktr", "apex", "darqn", "r2d2"]


def scene():
    """What the runs named `scene` were trained on: a behavior for each algorithm."""
    for tick in range(100):
        picture = png([[[tick] * 3] * 2] * 2, shape=[3, 2, 2], dimension_properties=[1, 2, 2])
        crowd = vector(tick, 1, 0, 0, shape=[2, 2], dimension_properties=[4, 1])
        sensors = {"ppo": [vector(tick), picture], "trpo": [crowd], "npg": [vector(tick)]}
        sensors["vpg"] = sensors["npg"]
        yield {
            f"{name}?team=0": [decides(1, reward=1, observations=sensors[name])] for name in sensors
        }


def replay_scene():
    """For the run named `replay`. Its behaviors take discrete actions."""
    names = [name for name in DISCRETE_REPLAY if name not in WATCHING]
    for tick in range(100):
        yield {f"{name}?team=0": [decides(1, tick / 9, reward=1)] for name in names}


def watching_scene():
    """For the run named `watching`, whose agents have a camera."""
    for tick in range(100):
        picture = png([[[tick] * 3] * 2] * 2, shape=[3, 2, 2], dimension_properties=[1, 2, 2])
        report = decides(1, reward=1, observations=[picture], done=tick % 5 == 4)
        yield {f"{name}?team=0": [report] for name in WATCHING}


def continuous_scene():
    """For the run named `continuous`."""
    for tick in range(100):
        report = decides(1, tick / 9, reward=1, done=tick % 5 == 4)
        yield {f"{name}?team=0": [report] for name in ("td7", "xqc")}


def curl_scene():
    for tick in range(100):
        picture = png([[[tick] * 3] * 2] * 2, shape=[3, 2, 2], dimension_properties=[1, 2, 2])
        yield [decides(1, reward=1, observations=[picture])]


def team_scene():
    """For the run named `teams`, which plays itself. All are in one group, and one has a rival."""
    for tick in range(100):
        report = decides(1, tick / 9, reward=1, group_id=1, done=tick % 5 == 4)
        yield {
            name: [report]
            for name in [*(f"{name}?team=0" for name in TEAMS + SKILLS), "poca?team=1"]
        }


def duel_scene():
    """For the run named `duel`, in which only POCA plays itself."""
    for tick in range(100):
        report = decides(1, tick / 9, reward=1, group_id=1, done=tick % 5 == 4)
        yield {name: [report] for name in ("poca?team=0", "poca?team=1", "sac?team=0")}


def privileged_scene():
    """For the run named `privileged`, whose policies do not read the sensor Truth."""
    for tick in range(100):
        sensors = [vector(tick % 3, name="Truth"), vector(tick / 9)]
        report = decides(1, reward=tick % 3, observations=sensors)
        yield {f"{name}?team=0": [report] for name in ("aoc", "td3")}


def test_the_current_versions_have_a_stored_run_and_every_algorithm_has_one():
    stored = [yaml.safe_load((run / "config.yaml").read_text()) for run in RUNS]
    sections = [
        section for config in stored for section in config.get("behaviors", {"": config}).values()
    ]
    assert {section["algorithm"] for section in sections} == {*algorithms.CLASSES}
    assert max(config["version"] for config in stored) == schema.VERSION
    assert FORMATS / f"v{migrations.VERSION}" in {run.parent for run in RUNS}


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_policy_acts_as_it_did(run):
    for behavior, (observation, action) in json.loads((run / "acts.json").read_text()).items():
        assert trainers.load(run, behavior).act(observation) == pytest.approx(action, rel=1e-4)


@pytest.mark.parametrize("name", ["replay", "curl"])
def test_a_stored_replay_is_learned_from_again(troupe, name):
    shutil.copytree(FORMATS / "v3" / name, "save_model/a")
    before, scenes = column("a", "error"), {"replay": replay_scene(), "curl": curl_scene()}
    behavior = actions(branches=[2]) if name == "replay" else None
    (player := ScriptedPlayer(free_port(), scenes[name], behavior)).start()
    assert troupe(f"--resume -t {2 * len(before)} -p {player.port}")[0] == 0
    after = column("a", "error")
    assert (after[: len(before)], len(after)) == (before, 2 * len(before))


@pytest.mark.parametrize(
    "run",
    [run for run in RUNS if run.parent.name in ("v1", "v2")],
    ids=lambda run: f"{run.parent.name}-{run.name}",
)
def test_a_stored_run_resumes_and_keeps_its_rows(troupe, run):
    shutil.copytree(run, "save_model/a")
    before, player = column("a", "entropy"), ScriptedPlayer(free_port(), scene())
    if run.name == "scene":
        player.start()
    port = f"-p {player.port}" if run.name == "scene" else ""
    status, _, err = troupe(f"--resume -t {len(before) + 4} {port}")
    assert (status, "afresh" in err) == (0, run.parent.name == "v1")
    after = column("a", "entropy")
    assert (after[: len(before)], len(after)) == (before, len(before) + 4)
    if run.name == "scene":
        assert parameters_in(player.opening)["wall"] == 2


def test_stored_teams_and_skills_go_on_with_their_pool(troupe):
    shutil.copytree(FORMATS / "v4/teams", "save_model/a")
    before = column("a", "elo")
    (player := ScriptedPlayer(free_port(), team_scene())).start()
    assert troupe(f"--resume --train-frame 200 -p {player.port}")[0] == 0
    after = column("a", "elo")
    assert after[: len(before)] == before
    assert float(after[len(before)]) >= float(before[-1]) > 1200
    assert {*column("a", "behavior")[len(before) :]} >= {"poca", "oc", "aoc", "ppoc", "ioc"}


@pytest.mark.parametrize("version", ["v5", "v6", "v7", "v8", "v9", "v10"])
def test_a_stored_run_resumes_with_its_history_and_its_experience(troupe, version):
    shutil.copytree(FORMATS / version / "duel", "save_model/a")
    before = column("a", "updates")
    Path("save_model/a/progress.csv").unlink()
    (player := ScriptedPlayer(free_port(), duel_scene())).start()
    status, _, err = troupe(f"--resume --train-frame 60 -p {player.port}")
    assert (status, "anew" in err) == (0, False)
    assert column("a", "updates")[: len(before)] == before
    assert {*column("a", "behavior")[len(before) :]} == {"poca", "sac"}


def test_a_stored_run_with_privileged_critics_resumes(troupe):
    shutil.copytree(FORMATS / "v10/privileged", "save_model/a")
    (player := ScriptedPlayer(free_port(), privileged_scene())).start()
    status, _, err = troupe(f"--resume --train-frame 40 -p {player.port}")
    assert (status, err.count("not by the policy")) == (0, 2)
    for name in ("aoc", "td3"):
        before, after = (trainers.load(run, name) for run in (FORMATS / "v10/privileged", "a"))
        assert before.act([0.5]) != after.act([0.5])


def test_stored_runs_of_td7_and_xqc_resume(troupe):
    shutil.copytree(FORMATS / "v10/continuous", "save_model/a")
    (player := ScriptedPlayer(free_port(), continuous_scene())).start()
    assert troupe(f"--resume --train-frame 60 -p {player.port}")[0] == 0
    for name in ("td7", "xqc"):
        before, after = (trainers.load(run, name) for run in (FORMATS / "v10/continuous", "a"))
        assert before.act([0.5]) != after.act([0.5])


def test_stored_runs_of_acer_acktr_apex_darqn_and_r2d2_resume(troupe):
    shutil.copytree(FORMATS / "v10/watching", "save_model/a")
    (player := ScriptedPlayer(free_port(), watching_scene(), actions(branches=[2]))).start()
    assert troupe(f"--resume --train-frame 150 -p {player.port}")[0] == 0
    for name in WATCHING:
        before, after = (trainers.load(run, name) for run in (FORMATS / "v10/watching", "a"))
        assert not all(map(torch.equal, before.parameters(), after.parameters()))


@pytest.mark.parametrize(("version", "is_scaled"), [("v9", False), ("v10", True)])
@pytest.mark.parametrize("start", ["--resume -n a", "--load a -n b"])
def test_stored_critics_keep_the_units_that_they_learned_in(troupe, version, is_scaled, start):
    shutil.copytree(FORMATS / version / "duel", "save_model/a")
    behaviors = yaml.safe_load(troupe(f"{start} --print-config")[1])["behaviors"]
    assert behaviors["sac"]["normalize_rewards"] is is_scaled


def test_a_stored_mujoco_task_resumes_in_the_middle_of_its_episodes(troupe):
    shutil.copytree(FORMATS / "v10/task", "save_model/a")
    status, _, err = troupe("--resume -t 3")
    assert (status, "afresh" in err, column("a", "updates")[-1]) == (0, False, "3")


def test_a_stored_run_resumes_with_its_evaluations_and_its_best_policy(troupe):
    shutil.copytree(FORMATS / "v7/pole", "save_model/a")
    before = column("a", "eval_return_mean")
    assert troupe("--resume -t 3")[0] == 0
    after = column("a", "eval_return_mean")
    assert (after[:2], len(after), all(after)) == (before, 3, True)
    assert [path.name for path in Path("save_model/a/checkpoints").glob("best*")] == ["best.pt"]


def test_a_best_policy_from_before_evaluations_is_kept(troupe):
    shutil.copytree(FORMATS / "v4/best", "save_model/a")
    checkpoints = Path("save_model/a/checkpoints")
    old = (checkpoints / "best.pt").read_bytes()
    assert troupe("--resume -t 6")[0] == 0
    assert [path.read_bytes() == old for path in checkpoints.glob("best-*.pt")] == [True]


@pytest.mark.parametrize("name", IMITATION)
def test_a_stored_imitation_goes_on_with_its_stored_demonstrations(troupe, name):
    shutil.copytree(FORMATS / "v4" / name, "save_model/a")
    shutil.copy(FORMATS / "demonstrations/v1.npz", "a.npz")
    before = column("a", "updates")
    status, _, err = troupe("--resume -t 4")
    assert (status, "afresh" in err) == (0, False)
    after = column("a", "updates")
    assert (after[: len(before)], after[-1]) == (before, "4")


@pytest.mark.parametrize("version", range(1, npz.VERSION + 1))
def test_stored_demonstrations_are_read_whole(version):
    demos = reading.read(str(FORMATS / f"demonstrations/v{version}.npz"))
    assert (demos.task["env"], demos.spec.branches) == ("CartPole-v1", (2,))
    assert [episode.rewards.tolist() for episode in demos.episodes] == [[1] * 4] * 2
    for episode in demos.episodes:
        wanted = trainers.load("cartpole").act(episode.observations[0][:-1])
        assert episode.actions.ravel().tolist() == wanted.tolist()


def test_stored_demonstrations_without_actions_have_the_same_observations():
    whole, seen = (
        reading.read(str(FORMATS / f"demonstrations/{name}.npz")).episodes
        for name in ("v2", "v2-no-actions")
    )
    for old, new in zip(whole, seen, strict=True):
        assert old.observations[0].tolist() == new.observations[0].tolist()
        assert (new.has_actions, len(new.actions)) == (False, 4)


@pytest.mark.parametrize("run", ["v3/replay", "v4/teams", "v4/bc", "v8/duel"])
def test_a_stored_run_without_its_config_file_has_the_same_networks(troupe, run):
    def networks():
        status, out, _ = troupe("--resume --print-config")
        config = yaml.safe_load(out)
        names = ("activation", "visual_encoder", "cell_bypass", "max_log_std", "critic_warmup")
        sections = [config, *config.get("behaviors", {}).values()]
        return status, [[section.get(name) for name in names] for section in sections]

    shutil.copytree(FORMATS / run, "save_model/a")
    shutil.copy(FORMATS / "demonstrations/v1.npz", "a.npz")
    with_file = networks()
    Path("save_model/a/config.yaml").unlink()
    assert networks() == with_file
    assert with_file[0] == 0


def test_a_unity_run_of_format_8_takes_nothing_new_from_its_preset(troupe):
    shutil.copytree(FORMATS / "v8/duel", "save_model/a")
    stored = yaml.safe_load(Path("save_model/a/config.yaml").read_text())["behaviors"]["poca"]
    poca = yaml.safe_load(troupe("--resume --print-config")[1])["behaviors"]["poca"]
    assert poca.items() >= stored.items()
    assert poca["std_end"] is None


@pytest.mark.parametrize("run", ["v2/group/seed-0", "v3/replay", "v9/duel"])
@pytest.mark.parametrize("has_file", [True, False])
def test_a_preset_gives_an_earlier_run_no_other_critic(troupe, monkeypatch, run, has_file):
    shutil.copytree(FORMATS / run, "save_model/a")
    if not has_file:
        Path("save_model/a/config.yaml").unlink()
    new = {"critic_only": ["privileged"], "critic_hidden": [9]}
    monkeypatch.setattr(presets, "matching", lambda *_: [new | {"ppo": new, "sac": new}])
    status, out, _ = troupe("--resume --print-config")
    config = yaml.safe_load(out)
    assert status == 0
    for section in [config, *config.get("behaviors", {}).values()]:
        assert not any(map(section.get, new))


def test_a_run_of_format_1_keeps_all_of_its_checkpoints(troupe):
    shutil.copytree(FORMATS / "v1/pendulum", "save_model/a")
    troupe("--resume -t 10 -s 1")
    assert len(RunFolder(Path("save_model/a")).numbered()) == 8


def test_a_preset_does_not_fill_in_what_format_1_lacks(troupe, monkeypatch):
    shutil.copytree(FORMATS / "v1/pendulum", "save_model/a")
    monkeypatch.setattr(presets, "matching", lambda *_: [{"frame_stack": 2, "reward_scale": 3}])
    settings = yaml.safe_load(troupe("--resume --print-config")[1])
    assert (settings["frame_stack"], settings["reward_scale"]) == (1, 1)


def test_a_config_file_of_format_1_keeps_its_task_as_it_was(troupe, monkeypatch):
    monkeypatch.setattr(presets, "matching", lambda *_: [{"frame_stack": 2, "reward_scale": 3}])
    out = troupe("--print-config --config-file", str(FORMATS / "v1/pendulum/config.yaml"))[1]
    assert [yaml.safe_load(out)[key] for key in ("frame_stack", "reward_scale")] == [1, 1]
    assert yaml.safe_load(troupe("--print-config -e Pendulum-v1")[1])["frame_stack"] == 2


@pytest.mark.slow
def test_a_stored_group_resumes_and_plots(troupe):
    shutil.copytree(FORMATS / "v2/group", "save_model/g")
    assert troupe("--resume -n g -t 3")[0] == troupe("--plot g")[0] == 0
    assert [column(f"g/seed-{seed}", "updates") for seed in (0, 1)] == [["1", "2", "3"]] * 2
    starts = yaml.safe_load(Path("save_model/g/seed-0/about.yaml").read_text())["starts"]
    assert [start["frames"] for start in starts] == [0, 8]


def test_a_team_from_before_it_could_have_memory_does_not_inherit_another_behaviors():
    config = {"algorithm": "ppo", "rnn": True, "behaviors": {"a": {"algorithm": "ma_td3"}}}
    config["behaviors"]["b"] = {"algorithm": "ma_td3", "rnn": True}
    sections = migrations.upgraded({"version": 10, "config": config})["config"]["behaviors"]
    assert (sections["a"]["rnn"], sections["b"]["rnn"]) == (False, True)
