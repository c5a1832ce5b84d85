"""ML-Agents' summaries. Their tags and meanings are those of mlagents-learn 1.1.0's event files."""

import itertools
import math
import random
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from envs.statistic import AVERAGE, HISTOGRAM, MAX_SAMPLES, MOST_RECENT, SUM, Statistic
from tests.envs.unity.scripted import actions, decides, records
from tests.trainers.command.test_scenes import QUICK, editor, episodes  # noqa: F401
from tests.trainers.runs import curve, learned, rows
from trainers.checkpoint.run_folder import RunFolder

# ruff: noqa: F811
SHARED = "max_steps: 120, summary_freq: %d, hyperparameters: {buffer_size: 20, num_epoch: 1}"
FILE = f"""
behaviors:
  Ball: {{{SHARED % 40}, reward_signals: {{extrinsic: {{strength: 2}}, rnd: {{}}}}}}
  Team: {{{SHARED % 60}, trainer_type: poca, self_play: {{}}}}
environment_parameters:
  mass: 2
  wall:
    curriculum:
      - {{value: 1, completion_criteria: {{measure: progress, behavior: Ball, threshold: 0.5}}}}
      - {{value: 2}}
"""
RULES = {"mean": AVERAGE, "last": MOST_RECENT, "sum": SUM, "spread": HISTOGRAM}


def scene():
    """Episodes take five steps. Each team is a group of two, and team 0 always wins."""
    teams = ("Ball?team=0", 1, 0, 0), ("Team?team=0", 3, 1, 1), ("Team?team=1", 5, 2, -1)
    for tick in itertools.count():
        yield records(*((f"My Game/{name}", tick % 4, rule) for name, rule in RULES.items()))
        reports = {name: [] for name, *_ in teams}
        for (name, first, group, prize), second in itertools.product(teams, (0, 1)):
            if tick and not tick % 5:
                last = 0.1 if group else 0.25 * (1 + second)
                ending = {"done": True, "group_id": group, "group_reward": prize}
                reports[name].append(decides(first + second, reward=last, **ending))
            reward = 0.1 * bool(tick % 5)
            reports[name].append(decides(first + second, tick % 5, reward, group_id=group))
        yield reports


def read(folder):
    events = EventAccumulator(f"save_model/{folder}", {"histograms": 0}, purge_orphaned_data=False)
    events.Reload()
    scalars = {
        tag: [(event.step, pytest.approx(event.value, 1e-5)) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }
    return scalars, events


def test_each_behavior_has_the_tags_values_and_steps_of_mlagents_learn(editor):
    line = "-n a --set hidden=4 --set lr=1e-9 --set clip_end=0.1"
    status, _, err, _ = editor(line, scene(), FILE, actions(3, [2]))
    assert status == 0, err
    assert "summary_freq" not in err
    (ball, events), (team, _) = read("a/Ball"), read("a/Team")
    for tag, value in {
        "Environment/Cumulative Reward": 0.775,
        "Environment/Episode Length": 4,
        "Environment/Lesson Number/mass": 0,
        "Policy/Extrinsic Reward": 1.55,
    }.items():
        assert ball[tag] == [(40, value), (80, value), (120, value)], tag
    assert ball["Environment/Lesson Number/wall"] == [(40, 0), (80, 1), (120, 1)]
    for name, value in {"mean": 1.5, "last": 0, "sum": 30, "spread": 1.5}.items():
        assert ball[f"My Game/{name}"][1] == (80, value), name
    entropy = events.Scalars("Policy/Entropy")[0].value
    assert entropy == pytest.approx(math.log(math.tau * math.e) / 2 + math.log(2), abs=0.005)
    learning = {"Losses/Policy Loss", "Losses/Value Loss", "Policy/Extrinsic Value Estimate"}
    assert learning | {"Policy/Learning Rate", "Policy/Beta"} <= ball.keys()
    assert {"Policy/Rnd Value Estimate", "Policy/Rnd Reward", "Losses/RND Loss"} <= ball.keys()
    assert ball["Policy/Epsilon"][0] == (40, 0.2 - 0.1 * 20 / 120)  # of the update at 20 frames
    returns = events.Histograms("Environment/Cumulative Reward_hist")[1].histogram_value
    assert (returns.num, returns.min, returns.max) == pytest.approx((8, 0.65, 0.9))
    assert sum(events.Histograms("My Game/spread_hist")[1].histogram_value.bucket) == 20

    assert team["Environment/Cumulative Reward"] == [(60, 0.5), (120, 0.5)]
    assert team["Environment/Group Cumulative Reward"] == [(60, 1), (120, 1)]
    assert team["My Game/sum"][1] == (120, sum(tick % 4 for tick in range(31, 61)))
    assert learning | {"Self-play/ELO", "Losses/Baseline Loss"} <= team.keys()
    assert "Environment/Group Cumulative Reward" not in ball
    assert curve("a", "Ball/return_mean")


@pytest.mark.parametrize(
    ("algorithm", "unit"), [("ppo", 3), pytest.param("sac", 96, marks=pytest.mark.slow)]
)
def test_neither_summaries_nor_checkpoints_change_what_is_learned(editor, algorithm, unit):
    line = f"-a {algorithm} --set hidden=4 --train-frame {8 * unit} "
    line += QUICK if algorithm == "ppo" else "--prefill-steps 4 --set batch_size=4"
    periods = f"--set summary_freq={unit} --set checkpoint_interval={3 * unit}"
    editor(f"{line} -n a {periods}", episodes(math.sin))
    editor(f"{line} -n b", episodes(math.sin))
    assert learned("a") == learned("b")
    assert rows("a")[-1] == rows("b")[-1]
    assert len(read("a/Ball")[0]["Environment/Episode Length"]) == 8
    assert len([*Path("save_model/a/Ball").glob("*.onnx")]) == 3


def test_a_resume_from_an_earlier_checkpoint_repeats_no_summary(editor):
    editor(f"{QUICK} -n a --train-frame 8 --set summary_freq=4", episodes())
    shutil.copytree("save_model/a/checkpoints", "earlier")
    editor("--resume --train-frame 24", episodes(lambda _: 2))
    shutil.rmtree("save_model/a/checkpoints")
    shutil.move("earlier", "save_model/a/checkpoints")
    assert editor("--resume --train-frame 16", episodes(lambda _: 3))[0] == 0
    assert read("a/Ball")[0]["Environment/Cumulative Reward"] == [(4, 1), (8, 1), (12, 3), (16, 3)]


@pytest.mark.parametrize("name", ["Logs", "checkpoints", "config.yaml", "seed-1", "../up"])
def test_a_behaviors_folder_is_in_the_run_and_takes_no_name_of_the_runs(tmp_path, name):
    folder = RunFolder(tmp_path).of_behavior(name)
    assert (folder.parent, folder.name == name) == (tmp_path, False)


@pytest.mark.parametrize("method", RULES.values())
def test_a_statistic_is_the_same_however_its_values_are_split(method):
    dice = random.Random(method)
    values = [dice.gauss() for _ in range(3 * MAX_SAMPLES)]
    whole, cuts = Statistic(), [0, *sorted(dice.sample(range(1, len(values)), 5)), len(values)]
    for start, end in itertools.pairwise(cuts):
        part = Statistic()
        for value in values[start:end]:
            part.add(value, method)
        whole.merge(part)
    expected = {MOST_RECENT: values[-1], SUM: sum(values)}.get(method, sum(values) / len(values))
    assert whole.value == pytest.approx(expected)
    assert [*whole.samples[-5:]] == (values[-5:] if method == HISTOGRAM else [])
    assert len(whole.samples) <= 2 * MAX_SAMPLES
