"""Scores of Unity scenes: in a build's second player, or from training in the editor."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

from envs.unity.serving import serve
from tests.envs.unity.programs import echo, has_ended, launches
from tests.envs.unity.scripted import ScriptedPlayer, free_port
from tests.test_formats import duel_scene
from tests.trainers.command.test_runs import column
from tests.trainers.runs import rows
from tests.trainers.toys import Toy
from trainers.checkpoint.format import Checkpoint

QUICK = "--set rollout=20 --set epochs=1 --set video_seconds=0 --set hidden=[]"
LESSONS = """
wall:
  curriculum:
    - {value: 1, completion_criteria: {measure: progress, threshold: 0.4}}
    - {value: 2}
"""


class Balls(Toy):
    """48 agents earn 0.1 a step. They fall after 5, until from tick 60 on they last all 300."""

    def __init__(self):
        super().__init__(paces=(1,) * 48, length=5)
        self.total = 0

    def reward(self, seen, actions):
        self.total += 1
        self.length = np.full(48, 5 if self.total <= 60 else 300)
        return np.full(len(seen), 0.1)


class Restless(Toy):
    """Pays the size of the action, which is about 0 for a new policy's likeliest one."""

    def reward(self, seen, actions):
        return np.abs(actions[:, 0])


class Harder(Toy):
    """Pays 1 a step for its first 40 ticks, and then half of that."""

    def reward(self, seen, actions):
        return np.full(len(seen), 1.0 if self.tick < 40 else 0.5)


@pytest.fixture
def editor(troupe):
    def call(env, line):
        port = free_port()
        threading.Thread(target=serve, args=(lambda seed: env, port), daemon=True).start()
        status, out, err = troupe(f"-u -p {port} {line} --json")
        assert status == 0, err
        return json.loads(out.splitlines()[-1]), out

    return call


def test_a_target_is_met_by_the_first_whole_episodes_of_a_good_policy(editor):
    result, out = editor(Balls(), f"{QUICK} --target-score 27")
    assert (result["frames"], result["source"]) == (48 * 360, "training")
    assert result["return_mean"] == result["train_return_mean"] == pytest.approx(30)
    assert "Training score of agent" in out


def test_a_policy_that_has_finished_no_episode_yet_plays_one_at_the_end(editor):
    result, _ = editor(Balls(), f"{QUICK} -t 5")
    assert (result["frames"], result["source"]) == (48 * 100, "evaluation")
    assert result["return_mean"] == pytest.approx(30)


def test_a_test_samples_as_the_game_will_unless_it_is_told_not_to(editor):
    editor(Restless(), f"{QUICK} -t 1 -n a --set lr=1e-9")
    assert editor(Restless(), "-i --load a")[0]["return_mean"] > 1
    assert editor(Restless(), "-i --load a --deterministic")[0]["return_mean"] < 0.2


def test_each_lesson_has_a_best_of_its_own(editor):
    Path("lessons.yaml").write_text(LESSONS)
    result, _ = editor(Harder(), f"{QUICK} -t 4 -n a --sampler lessons.yaml --set overlap=false")
    folder = Path("save_model/a/checkpoints")
    best = {path.name: Checkpoint.read(path).run["best"]["score"] for path in folder.glob("best*")}
    assert (best, result["return_mean"]) == ({"best-160.pt": 5, "best.pt": 2.5}, 2.5)


def test_self_play_reports_elo_and_keeps_the_best_by_it(troupe):
    def duel(line):
        (player := ScriptedPlayer(free_port(), duel_scene())).start()
        out = troupe(f"-u -p {player.port} {line} --json")[1]
        return json.loads(out.splitlines()[-1])["behaviors"], out

    line = "--set rollout=5 --set video_seconds=0 --set self_play=true --set self_play_latest=0"
    behaviors, out = duel(f"{line} --train-frame 160 -n a")
    ratings = [float(row["elo"]) for row in rows("a") if row["behavior"] == "poca"]
    assert behaviors["poca"]["elo"] == pytest.approx(ratings[-1])
    assert ratings[-1] > 1200
    assert f"Elo {ratings[-1]:.0f}" in out
    assert Checkpoint.read(Path("save_model/a/checkpoints/best.pt")).run["best"]["score"] > 1200
    tested, _ = duel("-i --load a --iter 2")
    assert tested["poca"]["elo"] == tested["poca?team=1"]["elo"] == behaviors["poca"]["elo"]


def test_a_build_is_evaluated_in_one_more_player_with_the_current_lesson(troupe, tmp_path):
    Path("lessons.yaml").write_text("wall: 3")
    build = echo(tmp_path)
    line = f"{QUICK} -t 3 --eval-frequency 1 --max-step 4 -n a -p {free_port()} -e {build}"
    status, out, _ = troupe(f"{line} --sampler lessons.yaml --json")
    assert (status, json.loads(out.splitlines()[-1])["source"]) == (0, "evaluation")
    assert column("a", "eval_length_mean") == ["4", "", "4"]  # the last two rows come together
    training, evaluating = launches(build)
    assert training["seed"] != evaluating["seed"]
    assert training["parameters"] == evaluating["parameters"] == {"wall": 3}
    assert has_ended(evaluating["pid"])


def test_only_the_last_lesson_can_meet_a_target(editor):
    Path("lessons.yaml").write_text(LESSONS)
    line = f"{QUICK} -t 20 --target-score 1"
    without, _ = editor(Harder(), line)
    result, _ = editor(Harder(), f"{line} --sampler lessons.yaml")
    assert without["frames"] < 0.4 * 3200 < result["frames"] < 3200
