"""Learning in the background: one update's lag, the same results however long an update takes."""

import copy
import math
import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from envs import UserError
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, falls_silent, free_port
from tests.trainers import toys
from tests.trainers.checkpoint.test_state import EVERY_PART, trained
from tests.trainers.runs import TIMED, assert_same, learned, rows, signal_at
from tests.trainers.toys import (
    FROM_IMAGES,
    ON_POLICY,
    Echo,
    Toy,
    bandit_rollout,
    build,
    spec,
    stir,
    vector,
)
from trainers import algorithms
from trainers.checkpoint import state
from trainers.config.merge import Layer, merge
from trainers.experience.replay import ReplayBuffer
from trainers.setting_fields import fields
from trainers.training import collector
from trainers.training.collector import LocalCollector
from trainers.training.learner import Learner
from trainers.training.trainer import Trainer

SMALL = "-c 3 --max-step 23 --set hidden=8 --set video_seconds=0 --set eval_episodes=2"
ON_REPLAY = [name for name in toys.REPLAY if name not in FROM_IMAGES]  # which needs images
REPLAY = {"prefill_steps": 16, "batch_size": 8, "updates_per_frame": 0.1}


def trainer_of(env, **settings):
    layer = Layer({"overlap": True, "hidden": [4], "rollout": 4, **settings})
    return Trainer(LocalCollector(env), merge("toy", "gymnasium", [layer]))


def outcome(trainer, on_tick=lambda: None):
    logged = []
    for tick in trainer.ticks():
        logged += [row | dict.fromkeys(TIMED) for row in tick]
        on_tick()
    leaves = state.leaves(trainer.checkpoint().behaviors)
    return logged, {name: np.asarray(leaf).tolist() for name, leaf in leaves if ".state." in name}


def preceding_updates(monkeypatch, action):
    learn_from = Learner.learn_from

    def preceded(learner, buffer, progress, limit, frames, updates):
        action(updates + 1)
        return learn_from(learner, buffer, progress, limit, frames, updates)

    monkeypatch.setattr(Learner, "learn_from", preceded)


def game(ticks, *last):
    script = [[decides(1, tick / 9, reward=1)] for tick in range(ticks)]
    (player := ScriptedPlayer(free_port(), [*script, *last])).start()
    return player


def test_by_default_a_unity_game_plays_a_whole_rollout_during_an_update(troupe, monkeypatch):
    played, answered = threading.Event(), []
    script = [[decides(1, tick / 9, reward=1)] for tick in range(10)]
    script.insert(8, lambda _: played.set())
    (player := ScriptedPlayer(free_port(), script)).start()
    preceding_updates(monkeypatch, lambda _: answered.append(played.wait(30)))
    assert troupe(f"-u -p {player.port} -n a --set rollout=4 --set hidden=2")[0] == 0
    assert answered == [True, True]
    # The editor was stopped during the second update, which still counts.
    assert [(row["frames"], row["updates"]) for row in rows("a")] == [("4", "1"), ("8", "2")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"overlap": None}, None),
        ({"overlap": False}, None),
        ({"algorithm": "ppoc"}, "since ppoc makes no allowance"),
        ({"algorithm": "ma_ddpg", **REPLAY}, "since ma_ddpg makes no allowance"),
        ({"algorithm": "mine.py:Mine"}, "Mine makes no allowance"),
        ({"reward_bonus": "mine.py:Bonus"}, "its reward_bonus would share"),
    ],
)
def test_some_runs_learn_in_turn(tmp_path, monkeypatch, caplog, settings, message):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "from trainers.algorithms.ppo import PPO\n"
        "class Mine(PPO): pass\n"
        "class Bonus:\n"
        "    def __init__(self, *arguments): pass\n"
        "    def bonus(self, rollout, metrics): return rollout.rewards\n"
    )
    threads = set()
    preceding_updates(monkeypatch, lambda _: threads.add(threading.current_thread()))
    list(trainer_of(Toy(), frames=64, **settings).ticks())
    assert threads == {threading.current_thread()}
    assert (message in caplog.text) if message else ("waits" not in caplog.text)


def test_a_rollout_has_the_log_probabilities_of_the_policy_of_one_update_ago():
    class Drifting(Echo):  # so that the normalizer changes with every update
        def report(self, due):
            [step] = super().report(due).values()
            self.shown = step.observations["observation"] + self.tick
            return {"agent": replace(step, observations={"observation": self.shown})}

        def step(self, actions):
            seen.append(torch.tensor(self.shown))
            return super().step(actions)

    trainer = trainer_of(Drifting(length=99), updates=4, epochs=1, lr=0, log_std=-7)
    algorithm, seen, policies, rollouts = trainer.learners["agent"].algorithm, [], [], []
    update, policies = algorithm.update, [copy.deepcopy(algorithm.policy)]

    def recorded(rollout, progress):
        if rollouts:
            policies.append(copy.deepcopy(algorithm.policy))
        rollouts.append(rollout)
        stir(algorithm.policy.network)
        return update(rollout, progress)

    algorithm.update = recorded
    list(trainer.ticks())
    assert (len(rollouts), rollouts[0].behavior_log_probs) == (4, None)
    for index in (1, 2, 3):
        policy, rollout = policies[index - 1], rollouts[index]
        observations = {"observation": torch.cat(seen[4 * index : 4 * index + 4])}
        means = policy.network(policy.inputs(observations)).detach()
        acted = torch.distributions.Normal(means, policy.log_std.detach().exp())
        assert rollout.choices == pytest.approx(means, abs=0.01)
        wanted = acted.log_prob(rollout.choices).sum(1)
        assert rollout.behavior_log_probs == pytest.approx(wanted, abs=0.01)


def test_importance_weights_are_truncated_ratios_without_a_gradient():
    rollout = bandit_rollout(build("ppo", spec()).policy, rows=3)
    terms, log_probs = torch.tensor([1.0, -2, 3]), torch.tensor([0.2, 0.3, 0.9]).log()
    assert rollout.corrected(terms, log_probs) is terms
    lagging = replace(rollout, behavior_log_probs=torch.tensor([0.4, 0.2, 0.001]).log())
    corrected = lagging.corrected(terms, log_probs.requires_grad_())
    assert (corrected.tolist(), corrected.requires_grad) == (pytest.approx([0.5, -3, 12]), False)


@pytest.mark.parametrize("name", ON_POLICY)
def test_an_update_follows_the_current_policys_gradient_and_not_the_older_ones(name):
    """The current policy's mean is 0, and that of the one that acted is 0.5.

    Uncorrected, a gradient points from 0.5 to the best action, and V-MPO is drawn toward 0.5.
    """
    best = -0.05 if name == "vmpo" else 0.25

    def moved(is_corrected):
        algorithm = build(name, spec(continuous=1), hidden=(2,), epochs=1, batch_size=4096)
        acted = torch.distributions.Normal(0.5, math.exp(-0.7))
        rollout = bandit_rollout(algorithm.policy, rows=4096)
        choices, inputs = (
            rollout.choices + 0.5,
            rollout.inputs._replace(vector=torch.zeros(4096, 3)),
        )
        log_probs = acted.log_prob(choices[:, 0]) if is_corrected else None
        rewards = -(choices[:, 0] - best).square()
        changes = {"choices": choices, "rewards": rewards, "behavior_log_probs": log_probs}
        algorithm.update(replace(rollout, inputs=inputs, last_inputs=inputs, **changes), 0)
        return algorithm.policy.network(inputs)[0].item()

    assert best * moved(True) > 0 > best * moved(False)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "algorithm": "ppo",
            "epochs": 1,
            "curiosity": 0.1,
            "clip": lambda progress: 0.3 - progress / 9,
        },
        {"algorithm": "poca", "epochs": 1},
        {"algorithm": "dqn", "prioritized": True, "epsilon_frames": 150, **REPLAY},
        {"algorithm": "td3", "action_noise": lambda progress: 1 - progress, **REPLAY},
    ],
    ids=lambda settings: settings["algorithm"],
)
def test_results_do_not_depend_on_when_an_update_ends(monkeypatch, settings):
    def made():
        shape = {"continuous": 0, "branches": (2,)} if settings["algorithm"] == "dqn" else {}
        return trainer_of(Echo(paces=(1, 1, 2, 3), **shape), frames=100, **settings)

    quick = made()
    wanted = outcome(quick, on_tick=quick.checkpoint)  # which waits for any update
    preceding_updates(monkeypatch, lambda _: time.sleep(0.02))
    assert outcome(made()) == wanted
    assert quick.learners["agent"].lags


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ON_POLICY, *ON_REPLAY, "gail", "sqil", "adril", "hiro"])
def test_every_algorithm_that_allows_a_lag_repeats_its_results(monkeypatch, name):
    known = fields(algorithms.find(name).Settings).keys() | {"updates", "overlap"}
    settings = EVERY_PART | {"overlap": True, "updates": 12, "rnn": name not in ("qs", "hiro")}
    settings = {key: value for key, value in settings.items() if key in known}
    quick = trained(name, settings)
    preceding_updates(monkeypatch, lambda _: time.sleep(0.02))
    assert all(learner.lags for learner in quick.learners.values())
    assert outcome(trained(name, settings)) == outcome(quick)


@pytest.mark.parametrize("budget", [{"frames": 150}, {"updates": 7}, {"episodes": 30}])
@pytest.mark.parametrize("settings", [{"epochs": 1}, {"algorithm": "ddpg", **REPLAY}])
def test_a_budget_buys_as_many_frames_and_updates_as_in_turn(budget, settings):
    def counters(overlap):
        env = Toy(paces=(1, 1, 2, 3))
        logged, _ = outcome(trainer_of(env, overlap=overlap, **budget, **settings))
        return [[row[key] for key in ("frames", "updates", "episodes")] for row in logged]

    assert counters(True) == counters(False) != []


@pytest.mark.parametrize(
    "line",
    [
        "-a ppo -e CartPole-v1 --set rollout=16 --set epochs=1",
        "-a dqn -e CartPole-v1 --set rollout=16 --set prefill_steps=9 --set updates_per_frame=0.1",
        pytest.param("-a ppo -e Pendulum-v1 -r --set rollout=16", marks=pytest.mark.slow),
        pytest.param("-a sac -e Pendulum-v1 --set prefill_steps=20", marks=pytest.mark.slow),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, line):
    line += f" {SMALL} --train-frame 280 --eval-frequency 96 --set overlap=true"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 21, 60)
    monkeypatch.setattr(collector, "PATIENCE", math.inf)
    assert troupe(f"{line} -n a")[0] == 130  # with an update due
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe("--resume -n a")[0] == 130  # with one under way
    assert troupe("--resume -n a")[0] == 0
    assert_same("a", "alone")


@pytest.mark.parametrize("overlap", ["true", "false"])
def test_a_row_that_a_checkpoint_holds_is_logged_once(troupe, monkeypatch, overlap):
    signal_at(monkeypatch, 20)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    troupe(f"-e CartPole-v1 {SMALL} -t 3 -n a --set rollout=16 --set epochs=1 --set overlap=true")
    shutil.copy("save_model/a/checkpoints/last.pt", "early.pt")
    for _ in range(2):  # the second time, as if it had been killed before its next checkpoint
        shutil.copy("early.pt", "save_model/a/checkpoints/last.pt")
        assert troupe(f"--resume --set overlap={overlap}")[0] == 0
        assert [row["updates"] for row in rows("a")] == ["1", "2", "3"]


def test_ctrl_c_in_unity_keeps_the_update_that_is_under_way(troupe, monkeypatch):
    preceding_updates(monkeypatch, lambda _: time.sleep(0.2))
    signal_at(monkeypatch, 7)
    player = game(7, falls_silent)
    assert (
        troupe(f"-u -p {player.port} -n a --set rollout=4 --set hidden=2 --set epochs=3")[0] == 130
    )
    player.hang_up.set()
    assert [row["updates"] for row in rows("a")] == ["1"]
    assert learned("a")["Ball.state.algorithm.optimizer.steps"] == 3


@pytest.mark.parametrize("ending", ["ctrl-c", "crash"])
def test_unity_keeps_the_update_that_spends_one_behaviors_budget(troupe, monkeypatch, ending):
    def port():
        both = {f"{name}?team=0": [decides(1, 0.5, reward=1)] for name in "AB"}
        (player := ScriptedPlayer(free_port(), [both] * 12)).start()
        return player.port

    Path("c.yaml").write_text("behaviors: {A: {frames: 4}, B: {frames: 8}}")
    settings = "--config-file c.yaml --set rollout=4 --set hidden=2 --set epochs=1"
    with monkeypatch.context() as patch:
        signal_at(patch, 9)  # on the fifth tick, which ends the first rollouts
        if ending == "crash":  # so that the checkpoint is as a periodic one would be
            patch.setattr(Trainer, "_last_rows_of_overlap", lambda _: ())
        status, _, err = troupe(f"-u -p {port()} -n a {settings}")
    assert status == 130, err
    assert learned("a")["A.state.updates"] == (ending == "ctrl-c")
    assert troupe(f"--resume -n a -p {port()}")[0] == 0
    assert sorted(row["behavior"] + row["updates"] for row in rows("a")) == ["A1", "B1", "B2"]


def test_a_row_keeps_the_score_that_ended_a_lesson_across_a_resume(troupe, monkeypatch):
    goal = "{measure: progress, threshold: 0.1, behavior: Ball}"
    lessons = f"[{{name: a, value: 1, completion_criteria: {goal}}}, {{name: b, value: 2}}]"
    Path("c.yaml").write_text(f"environment_parameters: {{size: {{curriculum: {lessons}}}}}")
    script = [[decides(1, 0.5)], *[[ends(1, 0.5, reward=7), decides(1, 0.5)]] * 9]
    (player := ScriptedPlayer(free_port(), script)).start()
    signal_at(monkeypatch, 5)
    settings = "--config-file c.yaml --train-frame 8 --set rollout=4 --set hidden=2 --set epochs=1"
    status, _, err = troupe(f"-u -p {player.port} -n a {settings}")
    assert (status, "size is at b" in err) == (130, True), err
    assert troupe(f"--resume -n a -p {game(9).port}")[0] == 0
    assert rows("a")[0]["return_mean"] == "7"


@pytest.mark.parametrize("ticks", [10, 30], ids=["stopped editor", "next update"])
def test_an_update_that_fails_is_reported_and_never_saved(troupe, monkeypatch, ticks):
    ppo = algorithms.find("ppo")
    update = ppo.update

    def failing(self, *arguments):
        metrics = update(self, *arguments)
        if self.optimizer.steps > 1:
            raise UserError("It broke half way.")
        return metrics

    monkeypatch.setattr(ppo, "update", failing)
    line = f"-u -p {game(ticks).port} -n a -s 1 --set rollout=4 --set hidden=2 --set epochs=1"
    status, _, err = troupe(line)
    assert (status, "It broke half way." in err) == (2, True)
    assert learned("a")["Ball.state.algorithm.optimizer.steps"] == 1


def test_a_backlog_that_its_replay_refuses_leaves_a_run_that_resumes(troupe, monkeypatch):
    add = ReplayBuffer.add

    def refusing(buffer, *arguments):
        if buffer.frames >= 15:
            raise UserError("The replay is too small.")
        add(buffer, *arguments)

    line = f"-a dqn -e CartPole-v1 {SMALL} -t 3 -n a --set overlap=true --set rollout=4"
    with monkeypatch.context() as patch:
        patch.setattr(ReplayBuffer, "add", refusing)
        status, _, err = troupe(f"{line} --set prefill_steps=0 --set updates_per_frame=0.1")
    assert (status, "The replay is too small." in err) == (2, True)
    assert troupe("--resume -n a")[0] == 0


def test_behaviors_learn_apart_and_a_checkpoint_has_only_whole_updates(troupe, monkeypatch):
    preceding_updates(monkeypatch, lambda _: time.sleep(0.02))
    script = [{"A?team=0": [decides(1, tick / 9, reward=1)]} for tick in range(14)]
    for tick in script[1:]:
        tick["B?team=0"] = tick["A?team=0"]
    (player := ScriptedPlayer(free_port(), script)).start()
    settings = "--set rollout=4 --set hidden=2 --set epochs=3 --set keep_checkpoints=null"
    assert troupe(f"-u -p {player.port} -n a -s 1 {settings}")[0] == 0
    assert " ".join(row["behavior"] + row["updates"] for row in rows("a")) == "A1 B1 A2 B2 A3 B3"
    saved = [learned("a", path.stem) for path in Path("save_model/a/checkpoints").glob("[0-9]*.pt")]
    assert len(saved) > 2
    for each in saved:
        for name in "AB":
            steps = each[f"{name}.state.algorithm.optimizer.steps"]
            assert steps == 3 * each[f"{name}.state.updates"]


def test_a_behavior_that_has_spent_its_budget_goes_on_to_act_with_its_last_weights():
    class Two(Echo):
        def __init__(self):
            super().__init__()
            self.specs["other"] = self.specs["agent"]

        def report(self, due):
            return dict.fromkeys(self.specs, super().report(due)["agent"])

    budgets = {"agent": {"frames": 32}, "other": {"frames": 96}}
    trainer = trainer_of(Two(), epochs=1, behaviors=budgets)
    first = vector((learner := trainer.learners["agent"]).policy)
    logged, _ = outcome(trainer)
    assert [row["behavior"] for row in logged].count("agent") == learner.updates == 1
    assert (
        vector(learner.acting_policy).tolist() == vector(learner.policy).tolist() != first.tolist()
    )
