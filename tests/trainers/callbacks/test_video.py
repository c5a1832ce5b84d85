"""Videos that are due during training."""

import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import envs
import trainers
from tests.trainers.command.test_runs import names, pictures
from tests.trainers.command.test_runs import users_task as one_copy_task
from tests.trainers.reports.test_video_logs import animations
from tests.trainers.toys import Sign, Toy

VIDEOS = "--video-frequency 1 --set video_seconds=0.1"
SETTINGS = {"updates": 2, "rollout": 4, "video_frequency": 1, "video_seconds": 0.1}


class Drawn(Sign):
    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


def users_task(body):
    """With two copies, since an environment that has one never gets a second instance."""
    line = one_copy_task(body).replace("-c 1 --set rollout=8", "-c 2 --set rollout=4")
    return f"{line} --set eval_episodes=0"


def logged(folder):
    return [step for step, _ in animations(Path(folder, "logs"))]


def test_training_goes_on_while_a_video_is_made(troupe):
    line = users_task(
        "    def render(self):\n"
        "        import pathlib, time\n"
        "        while not pathlib.Path('save_model/a/progress.xlsx').exists():  # training's end\n"
        "            time.sleep(0.05)\n"
        "        return np.zeros((8, 8, 3), np.uint8)"
    )
    assert troupe(f"{line} -t 3 {VIDEOS}")[0] == 0
    assert names("save_model/a/videos") == ["16.mp4", "24.mp4", "8.mp4"]
    assert logged("save_model/a") == [8, 16, 24]


def test_a_task_that_cannot_be_drawn_gets_one_line_and_trains_on(troupe):
    line = users_task("    def render(self): import a_missing_renderer")
    status, _, err = troupe(f"{line} -t 3 {VIDEOS}")
    assert (status, err.count("No video."), err.count("pip install a_missing_renderer")) == (
        0,
        1,
        1,
    )


def test_an_id_that_only_this_process_knows_is_recorded_here(tmp_path, monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "Drawn-v0", gymnasium.envs.registration.EnvSpec("Drawn-v0", Drawn)
    )
    with envs.make("Drawn-v0", 2) as env:
        trainers.train(env, name="a", store_dir=tmp_path, progress=False, **SETTINGS)
    assert names(tmp_path / "a/videos") == ["16.mp4", "8.mp4"]


def test_one_copy_or_an_instance_gets_its_final_video(tmp_path):
    for name, arguments in {"copy": (Drawn, 1), "instance": (Drawn(),)}.items():
        with envs.make(*arguments) as env:
            trainers.train(env, name=name, store_dir=tmp_path, progress=False, **SETTINGS)
        assert (names(tmp_path / name / "videos"), logged(tmp_path / name)) == (["8.mp4"], [8])


def test_a_factory_that_cannot_be_pickled_is_called_here(tmp_path):
    class Local(Toy):
        render = Drawn.render

        def eval_env_factory(self, seed, copies=None):
            return lambda: Local()

    trainers.train(Local(), name="a", store_dir=tmp_path, progress=False, **SETTINGS)
    assert logged(tmp_path / "a") == [32, 64]


@pytest.mark.slow
def test_a_maker_that_cannot_be_pickled_gets_its_videos(tmp_path):
    lock = threading.Lock()
    with envs.make(lambda: lock and Drawn(), 2) as env:
        trainers.train(env, name="a", store_dir=tmp_path, progress=False, **SETTINGS)
    assert logged(tmp_path / "a") == [8, 16]


@pytest.mark.parametrize(("sample", "expected"), [(None, 1), (True, 2)])
def test_a_video_samples_its_actions_only_if_the_run_does(tmp_path, sample, expected):
    class Watched(Toy):
        def reward(self, seen, actions):
            self.actions = actions
            return np.zeros(len(seen))

        def render(self):
            taken.update(self.actions.flatten().tolist() if self.tick else ())
            return np.zeros((8, 8, 3), np.uint8)

        def report(self, due):  # the same observation each time
            steps = super().report(due)
            steps["agent"].observations["observation"][:] = 1
            return steps

    taken, settings = set(), SETTINGS | {"video_seconds": 0.3, "sample": sample}
    trainers.train(Watched(0, (2,)), name="a", store_dir=tmp_path, progress=False, **settings)
    assert len(taken) == expected


def test_an_env_without_a_twin_gets_only_its_final_video(tmp_path):
    class Plain(Toy):
        def render(self):
            return np.zeros((8, 8, 3), np.uint8)

    settings = {"updates": 2, "rollout": 4, "video_frequency": 1, "video_seconds": 0.3}
    result = trainers.train(Plain(), name="a", store_dir=tmp_path, progress=False, **settings)
    assert (Path(result.video).name, len(pictures(result.video))) == ("64.mp4", 3)
    assert names(tmp_path / "a/videos") == ["64.mp4"]


def test_a_crash_in_drawing_the_last_video_keeps_the_result(troupe):
    status, out, err = troupe(
        users_task("    def render(self): import os; os._exit(7)") + f" -t 1 {VIDEOS}"
    )
    assert (status, out.split()[0], "No video. Its process ended with status 7" in err) == (
        0,
        "Checkpoint:",
        True,
    )


@pytest.mark.slow
def test_no_video_is_skipped_when_they_are_due_faster_than_they_are_made(troupe):
    line = users_task("    def render(self): return np.zeros((8, 8, 3), np.uint8)")
    assert troupe(f"{line} -t 20 --set epochs=1 {VIDEOS}")[0] == 0
    assert {*names("save_model/a/videos")} == {f"{8 * update}.mp4" for update in range(1, 21)}
