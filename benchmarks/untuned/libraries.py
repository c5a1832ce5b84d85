"""Train one seed with one library's defaults on one thread, and print its score as JSON.

Usage:
  libraries LIBRARY ALGORITHM TASK SEED FRAMES [SECONDS]
"""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from docopt import docopt
from gymnasium.wrappers import FrameStackObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC

import trainers

from .tasks import TASKS, Task

EPISODES = 30
STACK = 4  # frames, for DQN on a memory task, since the peer has no recurrent DQN
Act = Callable[[Any, bool], Any]  # from an observation, and whether it begins an episode


def environment(task: Task, algorithm: str) -> gymnasium.Env[Any, Any]:
    env = task.make()
    return FrameStackObservation(env, STACK) if task.memory and algorithm == "dqn" else env


def troupe(task: Task, algorithm: str, seed: int, **settings: Any) -> Act:
    policy = trainers.train(
        lambda: environment(task, algorithm),
        algorithm,
        seed=seed,
        rnn=task.memory and algorithm == "ppo",
        eval_episodes=0,
        progress=False,
        **settings,
    ).policy

    def act(observation: Any, is_first: bool) -> Any:
        if is_first:
            policy.reset()
        return policy.act(observation)

    return act


def peer(task: Task, algorithm: str, seed: int, frames: int) -> Act:
    kind: Any = {"ppo": RecurrentPPO if task.memory else PPO, "dqn": DQN, "sac": SAC}[algorithm]
    network = "MlpLstmPolicy" if kind is RecurrentPPO else "MlpPolicy"
    model = kind(network, environment(task, algorithm), seed=seed, device="cpu").learn(frames)
    state = None

    def act(observation: Any, is_first: bool) -> Any:
        nonlocal state
        action, state = model.predict(observation, state, np.array([is_first]), deterministic=True)
        return action

    return act


def at_random(task: Task, algorithm: str, seed: int, frames: int) -> Act:
    actions = task.make().action_space
    actions.seed(seed)
    return lambda observation, is_first: actions.sample()


def score(env: gymnasium.Env[Any, Any], act: Act, seed: int) -> float:
    returns = []
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=1_000_000 + EPISODES * seed + episode)
        rewards: list[float] = []
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(act(observation, not rewards))
            rewards.append(float(reward))
        returns.append(sum(rewards))
    return statistics.fmean(returns)


LIBRARIES: dict[str, Callable[..., Act]] = {"troupe": troupe, "peer": peer, "random": at_random}


def measure(library: str, algorithm: str, name: str, seed: int, **budget: Any) -> dict[str, float]:
    """The time includes making environments and compiling, but not importing."""
    torch.set_num_threads(1)
    env = environment(TASKS[name], algorithm)
    start = time.perf_counter()
    act = LIBRARIES[library](TASKS[name], algorithm, seed, **budget)
    return {"seconds": time.perf_counter() - start, "score": score(env, act, seed)}


def main() -> None:
    flags = docopt(__doc__)
    limit: dict[str, Any] = {"seconds": float(flags["SECONDS"])} if flags["SECONDS"] else {}
    run = flags["LIBRARY"], flags["ALGORITHM"], flags["TASK"], int(flags["SEED"])
    print("\n" + json.dumps(measure(*run, frames=int(flags["FRAMES"]), **limit)))


if __name__ == "__main__":
    main()
