import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import envs
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from tests.envs.spaces.habits import MaskInInfo, MaskInObservation, MaskMethod, Signal

SPELLINGS = [MaskMethod, MaskInInfo, MaskInObservation]


def check_masks(env):
    """Plays a few episodes with legal actions. The second branch's mask is the observed bit."""
    with env:
        step = env.reset()["agent"]
        for _ in range(10):
            waiting = slice(len(step.terminated), None)
            bits = step.observations.get("bit", step.observations.get("observation"))[waiting, 0]
            expected = [[1, 1, 0, bit, 1 - bit] for bit in bits]
            assert not expected or step.masks[waiting].tolist() == expected
            step = env.step({"agent": np.stack([bits, 1 - bits], 1)})["agent"]


@pytest.mark.parametrize("task", SPELLINGS)
def test_a_mask_is_found_inside_any_wrappers(task):
    check_masks(envs.make(lambda: gymnasium.wrappers.TimeLimit(task(), 3), 3))


def test_masks_come_from_every_worker():
    check_masks(VectorEnv(EnvFactory("Toy", maker=MaskMethod), 3, processes=2))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("task", SPELLINGS)
def test_a_vector_environment_gives_masks_in_every_mode(task, mode):
    check_masks(envs.make(SyncVectorEnv([task] * 3, autoreset_mode=mode)))


@pytest.mark.slow
def test_an_async_vector_environment_is_asked_for_its_masks():
    vector = AsyncVectorEnv([MaskMethod] * 2, context="spawn")
    check_masks(envs.make(vector))
    vector.close()


def first_mask(space, mask):
    class Task(Signal):
        action_space = space

        def action_masks(self):
            return mask() if callable(mask) else mask

    with envs.make(Task, 1) as env:
        return env.reset()["agent"].masks


def test_a_nested_mask_follows_its_action_space():
    space = Dict(fire=MultiBinary(1), gear=Discrete(3), speed=Box(0, 1), turn=Discrete(2))
    mask = {"fire": [1, 0], "gear": np.int8([0, 1, 1]), "speed": None, "turn": None}
    assert first_mask(space, mask).tolist() == [[0, 1, 1, 1, 1, 1, 0]]  # gear, turn and fire


def test_a_mask_means_nothing_to_continuous_actions():
    assert first_mask(Box(0, 1), [1, 0]) is None


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 0], "each of its 3 choices"),
        ([0, -np.inf, 0], "Give a 0 or a 1"),
        (lambda: 1 / 0, r"in action_masks\(\)"),
    ],
)
def test_a_wrong_mask_is_an_error(mask, message):
    with pytest.raises(UserError, match=message):
        first_mask(Discrete(3), mask)


def test_a_placeholder_or_a_method_with_arguments_gives_no_mask():
    def placeholder():
        raise NotImplementedError

    class Game(Signal):
        def action_masks(self, player):
            return [player, 1]

    assert first_mask(Discrete(2), placeholder) is None
    with envs.make(Game, 1) as env:
        assert env.reset()["agent"].masks is None


def test_taxi_gives_the_mask_of_its_info():
    with envs.make("Taxi", 4) as env:
        step = env.reset()["agent"]
        taxi = gymnasium.make(env.name).unwrapped
    assert step.masks.tolist() == [
        taxi.action_mask(state).tolist() for state in step.observations["observation"]
    ]


def test_a_mask_of_the_actions_beneath_a_wrapper_is_ignored(caplog):
    def fewer_actions():
        return gymnasium.wrappers.TransformAction(MaskInInfo(), lambda one: [one, 0], Discrete(2))

    with envs.make(fewer_actions, 1) as env:
        assert env.reset()["agent"].masks is None
    assert "does not fit the actions of its wrapper" in caplog.text
