"""EnvPool, by name, from a maker and as an instance. Gymnasium's own tasks say what is right."""

import importlib.util
from functools import partial

import gymnasium
import numpy as np
import pytest
import yaml

import envs
from envs import UserError

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered", "error:EnvPool seeds")


@pytest.fixture
def envpool():
    return pytest.importorskip("envpool")


def pool(task="CartPole-v1", **options):
    import envpool

    return envpool.make_gymnasium(task, **{"num_envs": 3, "num_threads": 1} | options)


class Counted(gymnasium.Wrapper):
    """A pool is an Env too, and scripts such as CleanRL's wrap it as one."""

    def __init__(self):
        super().__init__(pool())
        self.num_envs = 3
        self.single_observation_space = self.observation_space
        self.single_action_space = self.action_space


def transitions(env, ticks):
    """Each (observation, action, reward, next observation, ending, steps) under random actions."""
    random, step, latest = np.random.default_rng(0), env.reset()["agent"], {}
    for _ in range(ticks):
        endings = len(step.terminated)
        actions = random.integers(2, size=len(step.slots))
        for row, slot in enumerate(step.slots.tolist()):
            seen, steps = step.observations["observation"][row], 0
            if slot in latest:
                before, action, steps = latest.pop(slot)
                ending = bool(step.terminated[row]) if row < endings else None
                yield before, action, step.rewards[row], seen, ending, steps
            if row >= endings:
                latest[slot] = seen, actions[row], steps + 1
        step = env.step({"agent": np.float32(actions[endings:, None])})["agent"]


SOURCES = {
    "name": lambda: "envpool:CartPole-v1",
    "maker": lambda: pool,
    "instance": pool,
    "wrapped": lambda: Counted,
    "vector wrapper": lambda: lambda: gymnasium.wrappers.vector.RecordEpisodeStatistics(pool()),
}


@pytest.mark.parametrize(
    ("source", "limit"),
    [*((source, None) for source in SOURCES), ("name", 15), ("maker", 15), ("instance", 15)],
)
def test_every_transition_is_one_of_gymnasiums_cartpole_even_the_last(envpool, source, limit):
    cartpole, endings = gymnasium.make("CartPole-v1").unwrapped, []
    with envs.make(SOURCES[source](), 3, max_steps=limit) as env:
        for before, action, reward, after, ending, steps in transitions(env, 120):
            cartpole.reset()
            cartpole.state = before
            expected, paid, has_fallen, *_ = cartpole.step(int(action))
            assert (after, reward) == (pytest.approx(expected, abs=1e-5), paid)
            if steps == limit:  # where EnvPool reports a fall as a truncation
                assert ending is not None
                assert has_fallen or not ending
            else:
                assert ending == (has_fallen or None)
            endings.append(ending)
        assert not [key for key in env.statistics() if not key.startswith("info/episode")]
    assert endings.count(True) >= 3
    assert (False in endings) == bool(limit)


@pytest.mark.parametrize(("task", "limit"), [("CliffWalking-v0", 4), ("MountainCar-v0", 230)])
def test_max_steps_replaces_a_limit_that_is_absent_or_shorter(envpool, task, limit):
    with envs.make(f"envpool:{task}", 2, max_steps=limit) as env:
        ends = [row[-2:] for row in transitions(env, limit + 2) if row[-2] is not None]
    assert ends == [(False, limit)] * 2


@pytest.mark.parametrize("source", ["name", "maker", "wrapped"])
def test_the_seed_decides_the_episodes_and_evaluations_repeat(envpool, source):
    def starts(env):
        return env.reset()["agent"].observations["observation"].tolist()

    make = partial(envs.make, SOURCES[source](), 3)
    with make(seed=0) as env, make(seed=0) as same, make(seed=1) as other:
        first, different = starts(env), starts(other)
        assert starts(same) == first != starts(env)
        assert not {*map(tuple, first)} & {*map(tuple, different)}
        with env.make_eval_env(5, 3) as evaluation:
            starts(evaluation)
            evaluation.reseed(1)
            assert starts(evaluation) == different


def test_a_pool_renders_after_it_is_seeded(envpool):
    with envs.make("envpool:CartPole-v1", 2) as env:
        env.reset()
        assert len(np.unique(env.render())) > 1


def test_drawing_a_mujoco_pool_is_refused_and_does_not_end_the_process(envpool):
    with envs.make("envpool:Hopper-v4", 1) as env, pytest.raises(UserError, match="cannot draw"):
        env.render()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("envpool:CartPol-v1", {}, "Did you mean 'envpool:CartPole-v1'"),
        ("envpool:", {}, "list_all_envs"),
        ("envpool:CartPole-v1", {"env_kwargs": {"gravity": 1}}, "takes no 'gravity'"),
        ("envpool:CartPole-v1", {"env_kwargs": {"batch_size": 2}}, "only 2 of its 16 copies"),
        ("envpool:TicTacToe-v1", {}, "for 2 players"),
        (lambda: gymnasium.Wrapper(pool()), {}, "needs num_envs and single_action_space"),
        (lambda: importlib.import_module("envpool").make_dm("CartPole-v1"), {}, "make_gymnasium"),
    ],
)
def test_what_cannot_be_stepped_is_refused(envpool, source, options, message):
    with pytest.raises(UserError, match=message):
        envs.make(source, **options)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install envpool"):
        envs.make("envpool:CartPole-v1")


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("cartpole-v1", {"env": "envpool:CartPole-v1", "frames": 200_000}),
        ("Pong-v5", {"reward_clip": 1, "frame_stack": 1, "atari_preprocessing": False}),
        ("CarRacing-v3", {"action_repeat": 1}),
    ],
)
def test_a_task_takes_the_presets_that_need_no_preprocessing(envpool, troupe, task, expected):
    config = yaml.safe_load(troupe(f"-e envpool:{task} --print-config")[1])
    assert {key: config[key] for key in expected} == expected


@pytest.mark.slow
def test_ppo_balances_envpools_cartpole(envpool, troupe):
    assert troupe("-e envpool:CartPole-v1 --train-frame 5e4 -n run --set video_seconds=0")[0] == 0
    out = troupe("-i --load run -e CartPole-v1")[1]
    assert float(out.partition("return ")[2].split()[0]) > 400
