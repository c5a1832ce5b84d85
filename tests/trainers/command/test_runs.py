import csv
import json
import shutil
import threading
from pathlib import Path

import imageio_ffmpeg
import pytest
import torch
import yaml

import trainers
from envs.unity.serving import serve
from tests.envs.unity.scripted import free_port
from tests.trainers import toys
from tests.trainers.runs import curve
from tests.trainers.toys import Toy, vector
from trainers.checkpoint.run_folder import RunFolder

SMALL = "-c 2 --set rollout=32 --set epochs=1"
POLE = f"-e CartPole-v1 {SMALL} --set video_seconds=0"


def column(run, name):
    with Path("save_model", run, "progress.csv").open() as file:
        return [row[name] for row in csv.DictReader(file)]


def config(run):
    return yaml.safe_load(Path("save_model", run, "config.yaml").read_text())


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def pictures(path):
    _, *frames = imageio_ffmpeg.read_frames(str(path))
    return frames


def test_a_run_leaves_its_config_checkpoints_curves_and_videos(troupe):
    status, out, _ = troupe(
        f"--gym {SMALL} -n a -t 3 -s 2 --video-frequency 2 --set video_seconds=0.4 --info hi --json"
    )
    checkpoint, video, score, summary = out.splitlines()
    assert status == 0
    assert checkpoint == f"Checkpoint: {Path('save_model/a/checkpoints/last.pt')}"
    assert video == f"Video: {Path('save_model/a/videos/192.mp4')}"
    assert names("save_model/a/checkpoints") == ["128.pt", "192.pt", "best.pt", "last.pt"]
    assert names("save_model/a/videos") == ["128.mp4", "192.mp4"]
    assert len(set(pictures("save_model/a/videos/192.mp4"))) == 10  # 0.4 s at 25 a second
    assert (config("a")["info"], config("a")["rollout"]) == ("hi", 32)
    assert column("a", "frames") == ["64", "128", "192"]
    returns = [float(cell) for cell in column("a", "return_mean") if cell]
    assert [*curve("a", "agent/return_mean").values()] == pytest.approx(returns)
    summary = json.loads(summary)
    assert (summary["frames"], summary["train_return_mean"]) == (192, pytest.approx(returns[-1]))
    assert summary["return_mean"] == pytest.approx(float(column("a", "eval_return_mean")[-1]))
    assert score.startswith(
        f"Evaluation of agent: 10 episodes: return {summary['return_mean']:.2f}"
    )
    assert summary.keys() >= {"seconds", "episodes", "return_std", "length_mean", "success_rate"}


def test_the_default_is_ppo_on_sixteen_walkers(troupe):
    status, out, err = troupe("-t 1 --set rollout=4 --set video_seconds=0.1")
    (run,) = names("save_model")
    assert status == 0
    assert run.startswith("ppo-walker-")
    assert "Walker: observations [212], actions 39 continuous" in err
    assert column(run, "frames") == ["64"]
    assert len(pictures(out.splitlines()[1].removeprefix("Video: "))) == 2


def test_a_runs_config_file_repeats_the_run(troupe):
    troupe(f"{POLE} -a PG -t 2 -n a --seed 5 --gym-env-seed 7 --max-step 9")
    troupe("--config-file save_model/a/config.yaml -n b")
    assert config("a") == config("b")
    assert config("b")["algorithm"] == "vpg"
    assert torch.equal(vector(trainers.load("a")), vector(trainers.load("b")))
    assert max(map(float, column("b", "length_mean"))) <= 9


def test_runs_started_in_one_second_get_folders_of_their_own(troupe, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *_: "noon")
    for _ in range(2):
        troupe(f"{POLE} -t 1")
    assert names("save_model") == ["ppo-CartPole-v1-noon", "ppo-CartPole-v1-noon-2"]


def test_resume_continues_the_newest_run_to_a_total_with_its_settings(troupe):
    troupe(f"{POLE} -t 1 -n old")
    troupe(f"{POLE} -t 2 -n a -a tnpg --set gamma=0.5")
    assert troupe("--resume --train-frame 256")[0] == 0
    assert column("a", "frames") == ["64", "128", "192", "256"]
    stored = config("a")
    assert [stored[key] for key in ("algorithm", "gamma", "updates", "frames")] == [
        "npg",
        0.5,
        None,
        256,
    ]
    status, _, err = troupe("--resume -n a")
    assert status == 0
    assert "has met its budget" in err
    assert len(column("a", "frames")) == 4


def test_resuming_a_killed_run_drops_the_rows_that_came_after_its_checkpoint(troupe):
    troupe(f"{POLE} -t 4 -s 2 -n a")
    folder = Path("save_model/a/checkpoints")
    shutil.copy(min(folder.glob("1*.pt")), folder / "last.pt")
    with Path("save_model/a/progress.csv").open("a") as file:
        file.write("agent,320,1")
    troupe("--resume -t 5")
    assert column("a", "updates") == ["1", "2", "3", "4", "5"]


def test_load_starts_a_new_run_on_hills_from_the_planes_weights_and_normalizer(troupe):
    quick = "-c 2 -t 1 --set rollout=8 --set video_seconds=0"
    troupe(f"{quick} -a vpg -n plane --set hidden=8")
    assert troupe(f"{quick} -e walker-curved -n hills --load plane --set lr=0")[0] == 0
    plane, hills = trainers.load("plane"), trainers.load("hills")
    assert [config("hills")[key] for key in ("algorithm", "env")] == ["vpg", "walker-curved"]
    assert torch.equal(vector(plane), vector(hills))
    assert (plane.normalizer.count, hills.normalizer.count) == (16, 32)
    assert column("hills", "frames") == ["16"]
    assert troupe(f"{quick} -a trpo --load save_model/plane/checkpoints/best.pt")[0] == 0


def test_inference_reports_on_a_checkpoint_and_records_a_video(troupe):
    troupe(f"{POLE} -t 1 -n a --max-step 3")
    status, out, _ = troupe("-i --load a --iter 5 --json --video clips/a.mp4")
    scores, video, summary = out.splitlines()
    assert status == 0
    assert (
        scores == "agent: 5 episodes: return 3.00 +- 0.00, worst 3.00, length 3.0, 0% ended early"
    )
    assert len(pictures(video.removeprefix("Video: "))) > 100
    assert json.loads(summary)["frames"] == 15
    assert names("save_model") == ["a"]


def test_an_old_id_trains_and_resumes_as_itself_with_its_tasks_presets(troupe):
    troupe(f"--algorithm TRPO --env Hopper-v4 {SMALL} -t 1 --set video_seconds=0 -n a")
    assert troupe("--resume -n a -t 2")[0] == 0
    assert (config("a")["env"], config("a")["max_kl"]) == ("Hopper-v4", 0.02)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1", "MountainCarContinuous-v0"])
def test_other_kinds_of_gymnasium_task_train(troupe, env):
    assert troupe(f"{SMALL} -t 2 -n a --set video_seconds=0 -e {env}")[0] == 0
    assert column("a", "updates") == ["1", "2"]


@pytest.mark.parametrize(
    ("line", "env", "notice"),
    [
        ("--gym -u", "CartPole-v1", "Ignoring --unity"),
        ("--gym -e Acrobot-v1", "Acrobot-v1", ""),
        ("--gym --gym-env Taxi -e Acrobot-v1", "Taxi", "Ignoring --env"),
        ("-u -e Acrobot-v1", "unity", "Ignoring --env"),
    ],
)
def test_gym_wins_over_unity_which_wins_over_env(troupe, line, env, notice):
    _, out, err = troupe(f"{line} --print-config")
    assert yaml.safe_load(out)["env"].startswith(env)
    assert notice in err


def test_aliases_and_joined_short_flags_are_understood(troupe):
    _, out, _ = troupe("-uaTRPO --copies=1 --checkpoint_dir x --target-score -2e2 --print-config")
    stored = yaml.safe_load(out)
    assert [stored[key] for key in ("env", "algorithm", "target_score")] == ["unity", "trpo", -200]


def test_version_answers(troupe):
    assert troupe("--version")[1].startswith("troupe 0.")


def test_the_stand_in_trains_as_a_build_and_one_line_says_why_there_is_no_video(troupe):
    status, out, err = troupe(
        f"-e unity_builds/stand_in.py -p {free_port()} -t 2 --set rollout=4 -n a"
    )
    assert (status, column("a", "frames")) == (0, ["64", "128"])
    assert err.count("No video. The Unity scene has no camera sensor") == 1
    assert "Video" not in out


def test_a_scene_in_the_editor_trains_and_is_tested(troupe):
    for line in ("-a ppo -u -n a -t 2 --set rollout=4", "-ui -n a --iter 3"):
        port = free_port()
        editor = threading.Thread(target=serve, args=(lambda _: Toy(), port), kwargs={"wait": 60})
        editor.start()
        status, out, err = troupe(f"{line} -p {port}")
        editor.join()
        assert status == 0
        assert f"Waiting for Play in the Unity editor on port {port}" in err
    assert "3 episodes: return 5.00" in out


def test_a_run_in_use_or_past_the_given_budget_is_left_as_it_is(troupe):
    troupe(f"{POLE} -t 2 -n a")
    with RunFolder(Path("save_model/a")).locked():
        status, out, err = troupe("--resume -t 3")
    assert (status, out, "Another trainer is writing" in err) == (2, "", True)
    assert troupe("--resume -t 1")[0] == 0
    assert (config("a")["updates"], column("a", "updates")) == (2, ["1", "2"])


def test_resuming_an_older_checkpoint_keeps_a_better_best(troupe):
    troupe(f"{POLE} -t 5 -s 1 -n a --max-step 1")
    folder = Path("save_model/a/checkpoints")
    shutil.copy(folder / "64.pt", folder / "last.pt")
    best = (folder / "best.pt").read_bytes()
    troupe("--resume -t 2")
    assert (folder / "best.pt").read_bytes() == best


def users_task(body=""):
    Path("mine/envs").mkdir(parents=True)
    Path("mine/envs/__init__.py").touch()
    shutil.copy(toys.__file__, "mine/envs/base.py")
    Path("mine/envs/task.py").write_text(
        f"from .base import *\nclass Task(Sign):\n    pass\n{body}"
    )
    return "-c 1 --set rollout=8 --set video_seconds=0 -n a -e mine/envs/task.py:Task"


def test_a_task_in_a_users_package_trains_and_resumes_after_a_move(troupe):
    line = users_task("    metadata = None\n    def close(self): 1 / 0")
    status, _, err = troupe(f"{line} -t 1")
    assert (status, "failed in close()" in err) == (0, True)
    Path("mine").rename("moved")
    assert troupe("--resume -t 2 -e moved/envs/task.py:Task")[0] == 0


def test_a_package_that_the_checkout_hides_is_explained(troupe):
    assert "use the `troupe` command" in troupe(users_task("import envs.base"))[2]


def test_a_run_that_fails_before_its_first_update_frees_its_name(troupe):
    status, out, _ = troupe(
        users_task("    def step(self, action): return self.look(), 0, False, {}")
    )
    assert (status, out, names("save_model")) == (2, "", [])


def test_a_loaded_policy_gives_whole_numbers_where_the_task_takes_them(troupe):
    body = "    action_space = gymnasium.spaces.Box(0, 10, (2,), np.int64)"
    troupe(
        users_task(f"{body}\n    def step(self, _): return self.look(), 0, True, False, {{}}")
        + " -t 1"
    )
    action = trainers.load("a").act([0.5])
    assert (action.tolist(), action.dtype) == ([5, 5], "int64")
