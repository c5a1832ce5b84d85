"""Successes, and the second environment that evaluations play in."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import envs
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv

VERDICTS = [False, True, np.float32(1), np.array([True]), np.zeros((1, 1)), np.nan]


class Judged(gymnasium.Env):
    """Ends on its third step, and reports the verdict that its action picks, or else none."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(len(VERDICTS) + 1)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return [0], {}

    def step(self, action):
        self.steps += 1
        info = {"is_success": VERDICTS[action]} if action < len(VERDICTS) else {}
        return [0], 0, self.steps == 3, False, info

    def render(self):
        return np.zeros((2, 2, 3), np.uint8) if self.render_mode else None


class Race:
    """Each agent leaves after one step, and succeeds if its action was 1."""

    possible_agents = ("runner_0", "runner_1")

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents
        return {agent: [0] for agent in self.agents}, {}

    def step(self, actions):
        self.agents = []
        infos = {agent: {"is_success": action} for agent, action in actions.items()}
        return {}, {}, dict.fromkeys(actions, True), {}, infos


JUDGED = f"{__file__}:Judged"


def act(env, *choices, behavior="agent"):
    return env.step({behavior: np.float32(choices)[:, None]})[behavior]


@pytest.mark.parametrize("processes", [1, 2])
def test_only_an_episodes_last_info_decides_its_success(processes):
    with VectorEnv(EnvFactory(JUDGED), 8, processes=processes) as env:
        env.reset()
        assert [act(env, *[1] * 8).successes for _ in range(2)] == [None, None]
        assert env.statistics() == {}
        step = act(env, 0, 1, 2, 3, 4, 5, 1, 6)
        assert step.successes.dtype == bool
        assert step.successes.tolist() == [0, 1, 1, 1, 0, 0, 1, 0] + [0] * 8
        assert env.statistics() == {"info/is_success": 4 / 7}
        assert [act(env, *[6] * 8).successes for _ in range(3)] == [None] * 3
        step = [act(env, *[6] * 7, 1) for _ in range(3)][-1]
        assert step.successes.nonzero()[0].tolist() == [7]


@pytest.mark.parametrize("options", [{"max_steps": 1}, {"action_repeat": 4}])
def test_a_truncated_or_repeated_step_reports_success(options):
    with envs.make(JUDGED, 2, **options) as env:
        env.reset()
        assert act(env, 0, 1).successes.tolist() == [False, True, False, False]
        assert env.statistics() == {"info/is_success": 0.5}


def test_each_of_several_agents_has_its_own_success():
    with envs.make(f"{__file__}:Race", 2) as env:
        env.reset()
        assert act(env, 1, 0, 1, 1, behavior="runner").successes.tolist() == [1, 0, 1, 1] + [0] * 4
        assert env.statistics() == {"info/is_success": 0.75}


@pytest.mark.parametrize("name", ["walker", "Hopper-v5", "CartPole-v1", "gymnasium:CartPole-v1"])
def test_one_copy_of_a_built_in_task_gets_an_evaluation_environment(name):
    with envs.make(name, 1) as env, env.make_eval_env(3, 5) as other, envs.make(name, 5, 3) as new:
        assert env.is_builtin
        [step], [expected] = other.reset().values(), new.reset().values()
        np.testing.assert_equal(step.observations, expected.observations)


@pytest.mark.parametrize("name", [JUDGED, f"{__file__}:Race"])
def test_one_copy_of_a_users_task_never_gets_a_second(name):
    with envs.make(name, 1) as env:
        assert not env.is_builtin
        assert env.eval_env_factory(0) is env.eval_env_factory(0, copies=4) is None


def test_an_evaluation_plays_whole_episodes_and_does_not_render():
    with envs.make(JUDGED, 2, idle_steps=1) as env, env.make_eval_env(0, 1) as other:
        other.reset()
        assert [len(act(other, 0).terminated) for _ in range(3)] == [0, 0, 1]
        with pytest.raises(envs.UserError, match="renders no images"):
            other.render()


def test_an_evaluation_has_workers_in_proportion_to_its_copies():
    with VectorEnv(EnvFactory(JUDGED), 4, processes=2) as env:
        processes = [env.eval_env_factory(0, copies).args[-1] for copies in (None, 2, 3, 50)]
    assert processes == [1, 1, 2, 2]
