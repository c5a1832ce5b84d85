"""Settings as functions of progress."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import yaml

import trainers
from tests.trainers import toys
from tests.trainers.api.small import QUIET, StopAt, same, train
from tests.trainers.optim.test_step import traced_each_time
from tests.trainers.runs import learned
from tests.trainers.toys import FROM_IMAGES, Echo
from trainers import UserError, algorithms
from trainers.checkpoint import provenance, state
from trainers.optim import compile as compiling
from trainers.setting_fields import fields

POLE = {"env": "CartPole-v1", "copies": 2}


def falling(progress):
    return 0.01 * (1 - progress)


def test_the_logged_rate_is_the_functions_value():
    result = train(Echo(), frames=256, lr=falling, anneal=True)
    assert [row["lr"] for row in result.history] == pytest.approx([0.0075, 0.005, 0.0025, 0])


@pytest.mark.parametrize(("algorithm", "frames"), [("ppo", 256), ("sac", 40)])
def test_a_schedule_replaces_the_annealing_of_its_own_rate_only(algorithm, frames):
    def annealed(progress):
        return 0.01 * max(1 - progress, 0.02)

    def policy(**rates):
        return train(Echo(), algorithm, frames=frames, anneal=True, **rates).policy

    builtin = policy(lr=0.01, critic_lr=0.01)
    for rates in {"lr": annealed}, {"lr": annealed, "critic_lr": 0.01}:
        assert same(policy(**rates), builtin)
    assert same(policy(lr=0.01, critic_lr=annealed), builtin)


def test_epsilon_is_the_share_of_random_actions():
    class Counted(Echo):
        def reward(self, seen, actions):
            taken.append(actions[:, 0] != chosen(seen)[:, 0])
            return np.zeros(len(seen))

    taken, settings = [], {"lr": 0, "normalize": False, "updates_per_frame": 0.01}
    chosen = train(Echo(0, (2,)), "dqn", updates=1, **settings).policy.act
    result = train(
        Counted(0, (2,)), "dqn", frames=4000, epsilon=lambda p: 0.8 * (p > 0.5), **settings
    )
    assert np.mean(taken[5:245]) == 0
    assert np.mean(taken[255:]) == pytest.approx(0.4, abs=0.04)
    assert result.history[-1]["epsilon"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("ppo", ["clip", "entropy"]), ("dqn", ["epsilon", "gamma"])]
)
def test_a_resume_needs_the_functions_again_and_is_then_exact(algorithm, settings, troupe):
    schedules = dict.fromkeys(settings, lambda progress: 0.5 * (1 - progress))
    whole = {**POLE, "algorithm": algorithm, "updates": 4, "save_frequency": 2, **schedules}
    train(**whole, name="whole")
    train(**whole, name="a", callbacks=StopAt(2))
    assert yaml.safe_load(Path("save_model/a/config.yaml").read_text())[settings[0]] == "scheduled"
    with pytest.raises(UserError, match=f"{settings[0]} in .* was a function of progress"):
        train(name="a", resume=True, **{settings[1]: 0.1})
    assert troupe("--resume -n a")[0] == troupe("--config-file save_model/a/config.yaml")[0] == 2
    train(name="a", resume=True, **schedules)
    assert learned("a") == learned("whole")
    assert troupe("-i --iter 1 --load a")[0] == 0
    assert troupe("--resume -n a -t 5", *(f"--set={name}=0.1" for name in settings))[0] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr": lambda progress: 0.5 - progress}, "lr at progress 0.6 must be a number from 0"),
        ({"gamma": lambda progress: float("nan")}, "gamma at progress 0 must be a number"),
        ({"lr": lambda: 0.1}, "schedule of lr failed at progress 0"),
        ({"kl_stop": lambda progress: None}, "kl_stop at progress 0 must be a number"),
        ({"epochs": lambda progress: 1}, "epochs cannot follow a schedule"),
        ({"log_std": lambda progress: 0}, "log_std cannot follow a schedule"),
        ({"lr": falling, "adapt_kl": 0.01}, "lr cannot follow a schedule"),
        ({"lr": falling, "target_score": 5}, "needs a budget"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused_at_once(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(Echo(), name="a", **settings)
    assert not any(tmp_path.iterdir())


def test_a_value_out_of_range_ends_the_run_with_a_checkpoint():
    with pytest.raises(UserError, match=r"lr at progress 0\.75") as caught:
        train(Echo(), frames=256, lr=lambda progress: -1 if progress == 0.75 else 0.1, name="a")
    assert same(trainers.load("a"), caught.value.result.policy)


def final_state(algorithm, env=None, **settings):
    cls = algorithms.find(algorithm)
    known = fields(cls.Settings)
    small = {"hidden": [4], "batch_size": 8, "rollout": 2, "epochs": 2, "prefill_steps": 8}
    small |= {"anneal": False, "epsilon_frames": 0, "prioritized": True, "normalize_rewards": True}
    small |= {"updates_per_frame": 0.25, "curiosity": 0.1, "actor_period": 1, "goal_steps": 2}
    small = {name: value for name, value in small.items() if name in known}
    env = env or (Echo(1) if "continuous" in cls.actions else Echo(0, (2,)))
    small |= {"updates": 4} if cls.Settings.FAMILY == "offline" else {"frames": 48}
    result = trainers.train(env, algorithm, **QUIET | small | settings)
    behaviors = provenance.checkpoint_of(result.policies).behaviors
    if not getattr(cls.Settings, "tune_alpha", True):  # then this is never read
        del behaviors["agent"]["state"]["algorithm"]["temperature"]
    leaves = state.leaves(behaviors)
    return {name: str(leaf.tolist() if hasattr(leaf, "tolist") else leaf) for name, leaf in leaves}


def schedulable(algorithm):
    settings = algorithms.find(algorithm).Settings
    floats = [each for each in fields(settings).values() if each.type in (float, float | None)]
    left_out = {"gail_weight", "cloning", "augment", "reward_clip_end"}  # which need more
    left_out |= {"adapt_kl", "priority_correction", *settings().constant_settings()}
    return [each.name for each in floats if not (each.is_structural or each.name in left_out)]


ONLINE = [name for name in algorithms.CLASSES if name not in (*toys.IMITATION, *FROM_IMAGES)]
EVERY = [name if name == "ppo" else pytest.param(name, marks=pytest.mark.slow) for name in ONLINE]


def built_with_another():
    """A learner is built with a schedule's largest value, which here never comes again."""
    calls = itertools.count()
    return lambda progress: 0.6 if next(calls) == 0 else 0.3


@pytest.fixture
def eager(monkeypatch):
    """A step with a scheduled setting is eager, and so rounds unlike a compiled one."""
    monkeypatch.setattr(compiling, "CompiledStep", lambda step, prepare: step)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [*toys.IMITATION, "ppo"])
def test_imitation_follows_schedules_too(algorithm, troupe, eager):
    train(toys.Mirror, updates=1, copies=2, name="expert")
    assert troupe("-i --load expert --record expert.npz")[0] == 0
    names = schedulable(algorithm) + ["gail_weight", "cloning"] * (algorithm in ("gail", "ppo"))
    shared = {"env": toys.Mirror, "copies": 2, "demos": Path("expert.npz")}
    scheduled = final_state(algorithm, **shared, **{name: built_with_another() for name in names})
    assert scheduled == final_state(algorithm, **shared, **dict.fromkeys(names, 0.3))


@pytest.mark.parametrize("algorithm", EVERY)
def test_no_part_keeps_the_value_that_it_was_built_with(algorithm, eager):
    names = schedulable(algorithm)
    scheduled = final_state(algorithm, **{name: built_with_another() for name in names})
    assert scheduled == final_state(algorithm, **dict.fromkeys(names, 0.3))


@pytest.mark.parametrize("algorithm", EVERY)
def test_no_compiled_step_keeps_a_scheduled_value(algorithm, monkeypatch):
    names = schedulable(algorithm)
    groups = [names, [name for name in names if name in compiling._OUTSIDE_STEPS]]

    def states():
        return [
            final_state(algorithm, **dict.fromkeys(each, lambda p: 0.5 - 0.4 * p))
            for each in groups
        ]

    compiled = states()
    monkeypatch.setattr(compiling, "CompiledStep", traced_each_time)
    assert compiled == states()
