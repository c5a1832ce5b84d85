"""Teams and self-play, from the command line."""

import importlib.util
import shutil
from pathlib import Path

import pytest
import torch

from benchmarks import duel
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port
from tests.trainers.command.test_runs import column
from tests.trainers.config.test_trainer_file import FILES, with_unitys_files
from tests.trainers.runs import assert_same, learned, signal_at
from trainers.checkpoint import recovery
from trainers.training import collector

with_mpe = pytest.mark.skipif(not importlib.util.find_spec("mpe2"), reason="mpe2 is not installed")
SMALL = "-c 2 --max-step 7 --set hidden=4 --set batch_size=8 --set video_seconds=0"
REPLAY = f"{SMALL} --prefill-steps 9 --set buffer_size=40 --set updates_per_frame=0.3"
LISTENER = f"-e mpe2.simple_speaker_listener_v4:parallel_env {REPLAY}"
SPREAD = "-e mpe2.simple_spread_v4:parallel_env"
ROLLOUTS = f"{SMALL} --set rollout=4 --set epochs=1"
MEMORY = "-r --set memory_size=2 --set sequence_length=2"
DUEL = f"-e {duel.__file__}:Duel --set self_play=true --set self_play_pool=2"
DUEL += " --set self_play_save=9 --set self_play_swap=3 --set self_play_side=15"


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(f"-a ma_td3 {LISTENER} --set prioritized=true", marks=with_mpe),
        pytest.param(f"-a ma_ddpg {LISTENER}", marks=[with_mpe, pytest.mark.slow]),
        pytest.param(
            f"-a ma_dpg {SPREAD} {REPLAY} --set n_step=2", marks=[with_mpe, pytest.mark.slow]
        ),
        pytest.param(f"-a poca {SPREAD} {ROLLOUTS}", marks=with_mpe),
        pytest.param(
            f"-a poca {SPREAD} {ROLLOUTS} {MEMORY} --set curiosity=0.1",
            marks=[with_mpe, pytest.mark.slow],
        ),
        f"-a ppo {DUEL} {ROLLOUTS} {MEMORY}",
        pytest.param(f"-a dqn {DUEL} {REPLAY}", marks=pytest.mark.slow),
    ],
    ids=lambda command: command.split()[1],
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, command):
    command += " --train-frame 200"
    assert troupe(f"{command} -n alone")[0] == 0
    signal_at(monkeypatch, 6, 25)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a")[0] == troupe("--resume -n a")[0] == 130
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert troupe("-i -n a --iter 2")[0] == 0


def test_the_pool_and_the_rating_survive_a_resume_that_loses_its_episodes(troupe):
    def opponent_pool():
        return recovery.read(Path("save_model/a/checkpoints/last.pt")).run["opponent_pool"][
            "pools"
        ]["player"]

    troupe(f"{DUEL} {ROLLOUTS} -t 30 -n a")
    before = opponent_pool()
    flags = "--set rollout=1 --set self_play_save=999 --set self_play_elo=0"
    assert "afresh" in troupe(f"--resume -t 31 -c 3 {flags}")[2]
    assert opponent_pool()["elo"] == pytest.approx(before["elo"], abs=1)
    old, new = (pool["snapshots"][2]["weights"] for pool in (before, opponent_pool()))
    assert all(old[name].equal(new[name]) for name in old)


def test_self_play_of_format_4_continues_with_its_episodes_its_pool_and_its_turn(troupe):
    stored = Path(__file__).parents[2] / "formats/self_play/v4.pt"
    old = torch.load(stored, weights_only=True)["run"]["rivals"]
    (last := Path("save_model/a/checkpoints/last.pt")).parent.mkdir(parents=True)
    shutil.copy(stored, last)
    status, _, err = troupe("--resume -n a -t 6 --set self_play_save=999")
    assert (status, "afresh" in err) == (0, False), err
    opponent_pool = recovery.read(last).run["opponent_pool"]
    pool = opponent_pool["pools"]["player"]
    assert (old["frames"], pool["frames"], opponent_pool["turn"]) == (40, 48, 48 // 15)
    # A game takes from one rating what it adds to another.
    ratings = (
        saved["elo"] + sum(past["elo"] for past in saved[key][1:])
        for saved, key in ((old, "pool"), (pool, "snapshots"))
    )
    assert next(ratings) == pytest.approx(next(ratings))
    for was, now in zip(old["pool"][1:], pool["snapshots"][1:], strict=True):
        assert all(
            weight.equal(now["weights"][name]) for name, weight in was["weights"]["player"].items()
        )


@pytest.mark.parametrize("afresh", [False, True])
def test_fine_tuning_keeps_the_critics_only_for_the_same_team(troupe, afresh):
    def train(flags, *names):
        ticks = (
            {f"{name}?team=0": [decides(1) | {"group_id": 1}] for name in names} for _ in range(99)
        )
        (player := ScriptedPlayer(free_port(), ticks)).start()
        return troupe(f"-u -p {player.port} {REPLAY.removeprefix('-c 2')} -t 2 {flags}")

    train("-a ma_ddpg -n a", "A", "B")
    status, _, err = train("--load a -n b --set lr=0 --seed 1", *("A" if afresh else "AB"))
    assert (status, "critics start afresh" in err) == (0, afresh)
    for part, kept in (("policy.network.mlp", True), ("critics.heads.0", not afresh)):
        name = f"A.state.algorithm.{part}.layers.1.weight"
        assert (learned("a")[name] == learned("b")[name]) == kept


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{DUEL} --ray local", "self_play needs its copies on one machine"),
        ("-a ma_td3 -e Pendulum-v1 --ray local", "ma_td3 needs its copies on one machine"),
        ("--resume --set self_play=true", "began without self_play"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_cannot_work_is_refused(troupe, command, message):
    if "--resume" in command:
        troupe(f"-e CartPole-v1 {ROLLOUTS} -t 1")
    status, _, err = troupe(command)
    assert (status, message in err) == (2, True), err


def match(names):
    """Two a side. One of the first side leaves early, and that side wins."""

    def side(team, make, members=(0, 1), **fields):
        return [make(2 * team + member) | {"group_id": team + 1, **fields} for member in members]

    first, second = names
    while True:
        yield {first: side(0, decides), second: side(1, decides)}
        yield {first: side(0, ends, [0]) + side(0, decides, [1]), second: side(1, decides)}
        yield {first: side(0, ends, [1], group_reward=1), second: side(1, ends, group_reward=-1)}


@with_unitys_files
@pytest.mark.parametrize(
    ("file", "names"),
    [("SoccerTwos", ["SoccerTwos"] * 2), ("StrikersVsGoalie", ["Striker", "Goalie"])],
)
def test_unitys_poca_files_train_a_policy_for_each_name(troupe, file, names):
    behaviors = [f"{name}?team={team}" for team, name in enumerate(names)]
    (player := ScriptedPlayer(free_port(), match(behaviors))).start()
    flags = f"-u -p {player.port} -n a --train-frame 60 {ROLLOUTS.removeprefix('-c 2')}"
    flags += " --set self_play_side=30 --set self_play_latest=0"
    assert troupe(f"{flags} --config-file", FILES / f"poca/{file}.yaml")[0] == 0
    assert {path.stem for path in Path("save_model/a").glob("*.onnx")} == {*names}
    returns, ratings = ([*map(float, column("a", name))] for name in ("return_mean", "elo"))
    assert returns[0] > 0.3 and returns[-1] < 0.1  # once it has played the side that loses
    assert 1200 < max(ratings) > ratings[-1]
    assert f"{names[1]}.state.algorithm.critic.network.action_encoder.weight" in learned("a")
