"""What `train` and `evaluate` take as an environment."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import pytest
import torch
import yaml

import envs
import trainers
from tests.trainers.api.small import same, train
from tests.trainers.runs import learned
from tests.trainers.toys import Sign
from trainers import UserError


def config(name):
    return yaml.safe_load(Path("save_model", name, "config.yaml").read_text())


class Watched(gymnasium.Wrapper):
    """Pays 7 for each of an episode's 5 steps."""

    is_closed = False

    def __init__(self):
        super().__init__(Sign())

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, 7.0, *rest

    def close(self):
        self.is_closed = True


def test_an_id_trains_and_scores_exactly_as_the_command_does(troupe):
    line = "-e Pendulum-v1 -a sac --seed 1 --train-frame 1200 --set video_seconds=0 -n command"
    assert troupe(f"{line} --set eval_episodes=0")[0] == 0
    quiet = {"video_seconds": 0, "eval_episodes": 0, "progress": False}
    result = trainers.train("Pendulum-v1", "sac", seed=1, frames=1.2e3, name="call", **quiet)
    assert learned("call") == learned("command")
    assert config("call") == config("command")
    assert config("call")["gamma"] == 0.98  # the preset's
    printed = json.loads(troupe("-i --load command --iter 5 --json")[1].splitlines()[-1])
    assert trainers.evaluate(result, "Pendulum-v1", 5).return_mean == printed["return_mean"]


@pytest.mark.parametrize(
    "given",
    [
        lambda: Watched,
        lambda: lambda: Watched(),
        Watched,
        lambda: gymnasium.vector.SyncVectorEnv([Watched] * 3),
        lambda: envs.make(Watched, 2),
    ],
    ids=["class", "maker", "instance", "vector", "ready"],
)
def test_every_kind_of_environment_keeps_its_wrappers(given):
    env = given()
    result = train(env, updates=2, name="a")
    assert result.return_mean == trainers.evaluate(result.policy, env, 2).return_mean == 35
    assert train(env, name="a", resume=True, updates=3).history[-1]["updates"] == 3


def test_train_closes_what_it_made_and_nothing_else():
    made = []

    def make():
        made.append(Watched())
        return made[-1]

    trainers.evaluate(train(make, updates=1, copies=2), make, 2)
    assert made
    assert all(env.is_closed for env in made)
    trainers.evaluate(train(own := Watched(), updates=1), own, 2)
    assert not own.is_closed


def test_an_instance_takes_the_presets_of_its_id():
    train(gymnasium.make("Pendulum-v1"), "sac", updates=1, name="a")
    assert (config("a")["gamma"], config("a")["copies"]) == (0.98, 1)


def test_a_ready_environment_takes_no_more_options():
    with envs.make("CartPole-v1", 2) as env, pytest.raises(UserError, match="Give frame_stack to"):
        train(env, frame_stack=2)


def test_evaluate_preprocesses_as_training_did_and_repeats():
    result = train("CartPole-v1", updates=1, copies=2, frame_stack=3, max_steps=4, name="a")
    assert trainers.evaluate("a").length_mean == 4
    assert trainers.evaluate(result, gymnasium.make("CartPole-v1"), 2).length_mean > 4

    def score(seed):
        return trainers.evaluate(result, max_steps=500, seed=seed, deterministic=False)

    assert score(1) == score(1) != score(2)


def test_train_works_off_the_main_thread():
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(train, "CartPole-v1", updates=2, copies=2, name=n) for n in "ab"]
    assert same(*(run.result().policy for run in runs))


def test_messages_name_arguments_and_not_flags():
    train(Sign, updates=1, copies=1, name="a")
    with pytest.raises(UserError, match="Continue it with `resume=True`, or choose"):
        train(Sign, name="a")
    with pytest.raises(UserError, match="`--print-config -a ppo` lists them all"):
        train(Sign, nonsense=1)


@pytest.mark.slow
def test_ray_takes_a_class_of_layers_from_a_function():
    pytest.importorskip("ray")

    class Layers(torch.nn.Linear):
        pass

    result = train("CartPole-v1", ray="local", workers=1, copies=2, updates=2, network=Layers)
    assert result.history[-1]["updates"] == 2
