"""Whole command lines, against scripted Unity players."""

import gc
import itertools
import math
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import envs
import trainers
from tests.envs.unity.programs import echo, launches
from tests.envs.unity.scripted import (
    ScriptedPlayer,
    actions,
    decides,
    ends,
    free_port,
    parameters_in,
    playing,
    png,
    records,
    vector,
)
from tests.envs.unity.test_recordings import DEMOS, RECORDINGS, read
from tests.trainers.command.test_runs import column, config, names, pictures
from tests.trainers.runs import curve
from tests.trainers.toys import vector as weights
from trainers.callbacks.logging import RowRecorder
from trainers.checkpoint.format import Checkpoint

QUICK = "--set rollout=4 --set epochs=1 --set hidden=4"


@pytest.fixture
def editor(troupe):
    """Runs a command line while an editor plays `ticks`. Gives the player as well."""

    def call(line, ticks, file=None, brain=None):
        player = ScriptedPlayer(free_port(), ticks, brain)
        player.start()
        if file:
            Path("c.yaml").write_text(file)
        result = troupe(f"-u -p {player.port} {line}" + (" --config-file c.yaml" if file else ""))
        player.join(60)
        return *result, player

    return call


def episodes(reward=lambda tick: 1.0):
    """One agent, whose episodes take one step."""
    yield [decides(1)]
    for tick in itertools.count():
        yield [ends(1, reward=reward(tick)), decides(1, tick)]


def values_sent(player, name):
    """By the tick that they answered. The handshake is tick -1."""
    commands = enumerate([player.opening, *player.commands], -1)
    sent = {tick: parameters_in(command) for tick, command in commands}
    return {tick: values[name] for tick, values in sent.items() if name in values}


def state(run, behavior="Ball"):
    return Checkpoint.read(Path("save_model", run, "checkpoints/last.pt")).behaviors[behavior][
        "state"
    ]


def test_stopping_the_editor_saves_exports_records_a_video_and_exits_cleanly(editor):
    def ticks():
        for tick in range(10):
            yield records(("Game/Coins", tick, 1))
            yield [decides(1, observations=[png(np.full((4, 6, 3), 25 * tick), shape=[4, 6, 3])])]

    status, out, err, _ = editor(f"{QUICK} -n a", ticks())
    assert (status, state("a")["updates"]) == (0, 2)
    assert "The Unity editor stopped playing." in err
    paths = dict(line.split(": ") for line in out.splitlines())
    assert len(set(pictures(paths["Video"]))) == 10
    assert curve("a", "Game/Coins") == {8: 8, 10: 9}  # the first row comes with the second update
    assert Path(paths["Brain"]) == Path("save_model/a/Ball.onnx")
    picture = np.full((1, 4, 6, 3), 51, np.uint8)
    session = onnxruntime.InferenceSession(paths["Brain"])
    [action] = session.run(
        ["deterministic_continuous_actions"],
        {"obs_0": np.moveaxis(picture, -1, 1) / np.float32(255)},
    )
    assert action == pytest.approx(trainers.load("a").act(picture), abs=1e-5)


def test_a_test_that_is_stopped_reports_the_episodes_so_far(editor):
    editor(f"{QUICK} -n a -t 1", episodes())
    status, out, _, _ = editor("-i -n a", itertools.islice(episodes(), 4))
    assert (status, out[:30]) == (0, "Ball: 3 episodes: return 1.00 ")


def two_behaviors(late="Late?team=1"):
    for tick in itertools.count():
        yield {"Ball?team=0": [decides(1, tick)], late: [decides(2, tick)] * (tick >= 6)}


def test_behaviors_have_their_own_algorithm_budget_and_policy_and_resume(editor, troupe):
    file = (
        "rollout: 4\nepochs: 1\nbehaviors:\n  Ball: {hidden: [3], frames: 8}\n"
        "  Late: {algorithm: trpo, hidden: [5], frames: 12}"
    )
    status, _, err, _ = editor("-n a", two_behaviors(), file)
    assert status == 0
    assert "The config also names Late, which may yet appear." in err
    assert [state("a", name)["updates"] for name in ("Ball", "Late?team=1")] == [2, 3]
    rows = zip(column("a", "behavior"), column("a", "step_share"), strict=True)
    assert {behavior for behavior, share in rows if share} == {"Late?team=1"}
    assert {"Ball.onnx", "Late-team1.onnx"} <= set(names("save_model/a"))

    assert editor("--resume -t 9", two_behaviors())[0] == 0
    assert column("a", "behavior").count("Ball") > 2
    assert editor("--load a -n b -t 3 --set rollout=4", two_behaviors())[0] == 0
    assert [section["hidden"] for section in config("b")["behaviors"].values()] == [[3], [5]]
    assert troupe("-n a --export out/x.onnx")[0] == 0
    assert names("out") == ["x-Ball.onnx", "x-Late-team1.onnx"]


def test_default_settings_give_each_other_behavior_a_budget_of_its_own(editor):
    file = (
        "default_settings: {max_steps: 16, hyperparameters: {buffer_size: 4}}\n"
        "behaviors: {Ball: {max_steps: 12}}"
    )
    assert editor("-n a", two_behaviors(), file)[0] == 0
    assert [state("a", name)["updates"] for name in ("Ball", "Late?team=1")] == [3, 4]


def test_a_behavior_that_never_appears_or_goes_unnamed_is_mentioned(editor):
    *_, err, _ = editor(f"{QUICK} -t 1", episodes(), "behaviors: {Ball: {}, Boss: {}}")
    assert "Boss never appeared." in err
    *_, err, _ = editor(f"{QUICK} -t 3", two_behaviors(), "behaviors: {Ball: {}}")
    assert "The config does not name Late?team=1" in err


def test_a_test_covers_every_behavior_and_load_lets_a_new_one_start_afresh(editor):
    def turns(opponent):
        for _ in range(500):
            yield {"Ball?team=0": [ends(1, reward=1), decides(1)]}
            yield {f"{opponent}?team=0": [ends(2, reward=-1), decides(2)]} if opponent else []

    editor(f"{QUICK} -t 2 -n a", turns("Rival"))
    _, out, _, _ = editor("-i -n a --iter 2", turns("Rival"))
    assert [line.split()[:5:4] for line in out.splitlines()] == [
        ["Ball:", "1.00"],
        ["Rival:", "-1.00"],
    ]
    assert "Rival never appeared." in editor("-i -n a --iter 2", turns(None))[2]
    status, _, err, _ = editor("--load a -t 2 --set rollout=4", turns("New"))
    assert (status, "no policy for New, so that starts afresh" in err) == (0, True)


@pytest.mark.parametrize(
    ("brain", "sensor", "message"),
    [
        (actions(1, [2, 0]), vector(1), "Discrete branch 1 of 'Ball' has size 0"),
        (actions(1), vector(shape=[0]), "'Ball' has no observations"),
        (actions(), vector(1), "'Ball' has no actions"),
    ],
)
def test_an_unfinished_agent_is_explained(editor, brain, sensor, message):
    status, _, err, _ = editor("", [[decides(1, observations=[sensor])]], brain=brain)
    assert (status, message in err) == (2, True)


def test_a_misspelt_behavior_is_an_error_that_lists_the_scenes(editor, tmp_path):
    ticks = [{"Ball?team=0": [decides(1)], "Goalie?team=0": [decides(2)]}]
    status, _, err, _ = editor("", ticks, "behaviors: {Ball: {max_steps: 9}, Golie: {}}")
    assert status == 2
    assert "'Golie'. The nearest is 'Goalie'. The scene has Ball, Goalie." in err
    assert names(tmp_path) == ["c.yaml"]


def test_a_late_behavior_reveals_a_misspelling_and_the_run_is_saved(editor):
    status, _, err, _ = editor(f"{QUICK} -n a", two_behaviors(), "behaviors: {Ball: {}, Lat: {}}")
    assert (status, state("a")["updates"]) == (2, 1)
    assert "'Lat'. The nearest is 'Late?team=1'" in err


def test_a_behaviors_name_cannot_lead_out_of_the_run_folder(editor, tmp_path):
    editor(f"{QUICK} -n a -t 1", ({"../../x?team=0": [decides(1)]} for _ in range(9)))
    [brain], [numbered] = (tmp_path.glob(f"save_model/a/{name}.onnx") for name in ("*", "*/*"))
    assert {*tmp_path.rglob("*.onnx")} == {brain, numbered}


def test_nan_is_named_and_the_last_good_policy_is_kept(editor):
    ticks = [
        [decides(1, observations=[vector(value, name="Rays")])] for value in [*range(6), math.nan]
    ]
    status, _, err, _ = editor(f"{QUICK} -n a", ticks)
    assert (status, state("a")["updates"]) == (2, 1)
    assert "Sensor obs_0 (Rays) of Ball holds NaN" in err
    assert weights(trainers.load("a")).isfinite().all()
    assert Path("save_model/a/Ball.onnx").exists()


def test_masks_are_never_violated_on_the_wire(editor):
    forbidden = np.random.default_rng(0).random((200, 5)) < 0.5
    forbidden[:, [1, 4]] = False
    ticks = [[decides(1, reward=1, action_mask=row)] for row in forbidden.tolist()]
    *_, player = editor(f"{QUICK} --set lr=0.1", ticks, brain=actions(1, [2, 3]))
    chosen = [
        command.agent_actions["Ball?team=0"].value[0].discrete_actions
        for command in player.commands
    ]
    columns = np.array(chosen) + np.array([0, 2])
    assert len(np.unique(columns)) == 5
    assert not np.take_along_axis(forbidden, columns, axis=1).any()


def test_a_group_reward_is_learned_from_and_counted():
    def ticks(player):
        yield [decides(1)]
        while True:
            [[action]] = player().received(-1)
            yield [{**ends(1), "group_id": 1, "group_reward": action}, decides(1)]

    with playing(ticks(lambda: player)) as (env, player):
        result = trainers.train(env, updates=15, rollout=32, lr=1e-2, hidden=[4], progress=False)
    assert result.return_mean > 0.5


def test_a_sampler_without_an_interval_is_drawn_by_the_player(editor):
    Path("s.yaml").write_text(
        "environment_parameters:\n"
        "  mass: {sampler_type: uniform, sampler_parameters: {min_value: 0.5, max_value: 10}}"
    )
    *_, player = editor(f"{QUICK} -t 2 --sampler s.yaml", episodes())
    [(tick, (kind, _, *ends))] = values_sent(player, "mass").items()
    assert (tick, kind, ends) == (-1, "uniform", [0.5, 10])


def test_a_sampler_with_an_interval_is_drawn_every_so_many_resets(editor):
    Path("s.yaml").write_text(
        "resampling-interval: 5\nmass: {sampler-type: uniform, min_value: 2, max_value: 3}"
    )
    *_, player = editor(f"{QUICK} -t 4 --sampler s.yaml", episodes())
    sent = values_sent(player, "mass")
    assert [*sent] == [-1, 5, 10, 15]
    assert len(set(sent.values())) == 4
    assert all(2 <= value <= 3 for value in sent.values())


CURRICULUM = """
environment_parameters:
  wall:
    curriculum:
      - {name: Low, value: 1, completion_criteria: {behavior: Ball, %s}}
      - {name: Middle, value: 2, completion_criteria: {measure: reward, threshold: 100}}
      - {name: High, value: 3}
"""


@pytest.mark.parametrize(
    ("criteria", "update"),
    [
        ("measure: progress, threshold: 0.5", 5),
        ("measure: progress, threshold: 0.1, min_lesson_length: 9", 3),
        # The last 2 episodes have 2.5, 6.5, 10.5, and all of them 1.5, 3.5, 5.5.
        ("threshold: 6, min_lesson_length: 2, signal_smoothing: false", 2),
        # After each update the mean return is 1.5, 3.5, 5.5, 7.5, 9.5.
        ("measure: reward, threshold: 5, signal_smoothing: false", 3),
        ("measure: reward, threshold: 5", 4),  # smoothed: 1.5, 3, 4.875
    ],
)
def test_a_lesson_advances_when_its_goal_is_met(editor, criteria, update):
    _, _, err, player = editor(
        f"{QUICK} --train-frame 32 -n a", episodes(lambda tick: tick), CURRICULUM % criteria
    )
    assert values_sent(player, "wall") == {-1: 1, 4 * update: 2}
    assert "wall is at Middle." in err
    assert curve("a", "lesson/wall")[4 * update] == 1
    assert all(column("a", "return_mean"))


def test_a_lesson_survives_a_resume_and_is_the_one_that_is_tested(editor):
    editor(f"{QUICK} -t 2 -n a", episodes(), CURRICULUM % "measure: progress, threshold: 0.4")
    assert values_sent(editor("-i -n a --iter 2", episodes())[-1], "wall") == {-1: 2}
    *_, player = editor("--resume -t 4", episodes(lambda _: 1000))
    assert values_sent(player, "wall") == {-1: 2, 4: 3}


def test_a_curriculum_by_progress_needs_a_budget(troupe):
    Path("c.yaml").write_text(CURRICULUM % "measure: progress")
    assert "the run has no budget" in troupe("-u --config-file c.yaml")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="the build sends itself a signal")
def test_training_goes_on_when_a_build_dies_and_its_log_reaches_the_run(troupe, tmp_path):
    build = echo(tmp_path, "def before(tick): tick == 10 and os.kill(os.getpid(), 9)")
    line = f"{QUICK} -t 4 -n a -p {free_port()} --unity-env-seed 7 -e {build}"
    line += " --set eval_episodes=0 --player-args"
    assert troupe(line, r'--level "C:\a b"')[0] == 0
    assert [launch["seed"] for launch in launches(build)] == [7, 8]
    assert launches(build)[1]["arguments"][-4:-2] == ["--level", r"C:\a b"]
    assert Path("save_model/a/player-0.log").read_text() == "Loaded the scene\n" * 2


@pytest.mark.skipif(not DEMOS.is_dir(), reason="Unity's recordings are not here")
@pytest.mark.parametrize("name", RECORDINGS)
def test_a_real_players_messages_train_and_export(editor, name):
    infos, ticks, brain = read(name, limit=12)
    status, *_ = editor(f"{QUICK} -n a", itertools.islice(itertools.cycle(ticks), 12), brain=brain)
    session = onnxruntime.InferenceSession(f"save_model/a/{RECORDINGS[name][0]}.onnx")
    shapes = [node.shape[1:] for node in session.get_inputs() if node.name != "action_masks"]
    wanted = [
        [3, 84, 84] if sensor.compressed_data else sensor.shape[:]
        for sensor in infos[0].observations
    ]
    assert (status, shapes) == (0, wanted)
    assert state("a", RECORDINGS[name][0])["updates"] > 0


@pytest.mark.parametrize("agents", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_memory_stays_flat_as_agents_come_and_go(agents, monkeypatch):
    monkeypatch.setattr(RowRecorder, "on_update", lambda *_: None)  # the history grows with updates
    crowd, sizes = 500, []

    def ticks():
        for first in range(0, agents + 1, crowd):
            scripted.commands.clear()
            if first in (agents // 4, agents):
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
            yield [
                *map(ends, range(first - crowd, first)),
                *map(decides, range(first, first + crowd)),
            ]

    scripted = ScriptedPlayer(free_port(), ticks())
    tracemalloc.start()
    try:
        scripted.start()
        with envs.make("unity", port=scripted.port) as env:
            result = trainers.train(
                env, rollout=2, epochs=1, hidden=[2], batch_size=1000, progress=False
            )
    finally:
        tracemalloc.stop()
    assert result.episodes == agents
    assert sizes[1] - sizes[0] < 100_000  # bytes; 8 for each id would be more
