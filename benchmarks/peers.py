"""The workload on Stable-Baselines3, and on SBX with EnvPool."""

import time
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize

from .workload import BATCH_SIZE, CG_STEPS, COPIES, EPOCHS, LR, ROLLOUT, WARM_UP, Trial


def measure(trial: Trial) -> dict[str, float]:
    torch.set_num_threads(trial.threads if trial.trainer == "sb3" else 1)
    if trial.vector == "envpool":
        copies = EnvPool(trial.env, trial.threads)
    else:
        kind = SubprocVecEnv if trial.vector == "subproc" else DummyVecEnv
        copies = make_vec_env(trial.env, COPIES, seed=0, vec_env_cls=kind)
    env = VecNormalize(copies, norm_reward=False)
    shared = {"n_steps": ROLLOUT, "batch_size": BATCH_SIZE, "learning_rate": LR, "seed": 0}
    shared_model: dict[str, Any] = {"policy": "MlpPolicy", "env": env, **shared}
    shared_model["device"] = trial.device
    shared_model["policy_kwargs"] = {"net_arch": {"pi": [*trial.hidden], "vf": [*trial.hidden]}}
    if trial.trainer == "sbx":
        import sbx

        model = sbx.PPO(n_epochs=EPOCHS, **shared_model)
    elif trial.algorithm == "trpo":
        import sb3_contrib

        model = sb3_contrib.TRPO(n_critic_updates=EPOCHS, cg_max_steps=CG_STEPS, **shared_model)
    else:
        import stable_baselines3

        model = stable_baselines3.PPO(n_epochs=EPOCHS, **shared_model)

    model.learn(WARM_UP * COPIES * ROLLOUT)
    start = time.perf_counter()
    model.learn(trial.updates * COPIES * ROLLOUT, reset_num_timesteps=False)
    seconds = time.perf_counter() - start
    env.close()
    return {"rate": trial.rate(seconds)}


class EnvPool(VecEnv):  # type: ignore[misc]
    """EnvPool behind the interface that SBX wants, with as little in between as it allows."""

    def __init__(self, name: str, threads: int) -> None:
        import envpool  # which a GPU machine need not have

        self._pool = envpool.make_gymnasium(name, num_envs=COPIES, num_threads=threads, seed=0)
        super().__init__(COPIES, self._pool.observation_space, self._pool.action_space)

    def reset(self) -> Any:
        return self._pool.reset()[0]

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._pool.step(self._actions)
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(COPIES)]
        if len(ended := np.flatnonzero(done).astype(np.int32)):
            for copy in ended:
                infos[copy]["terminal_observation"] = observations[copy].copy()
                infos[copy]["TimeLimit.truncated"] = not terminated[copy]
            observations[ended] = self._pool.reset(ended)[0]
        return observations, rewards, done, infos

    def close(self) -> None:
        self._pool.close()

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * COPIES

    set_attr = env_method = env_is_wrapped = get_attr
