"""A workload on Stable-Baselines3 and sb3-contrib, or on SBX with EnvPool."""

import multiprocessing
import time
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize

from .catch import Catch
from .peer_networks import Convolutions, LstmPolicy
from .workload import CG_STEPS, LR, PICTURES, PREFILL, Trial


def seconds(trial: Trial) -> float:
    torch.set_num_threads(trial.threads if trial.trainer == "sb3" else 1)
    model = make_model(trial)
    model.learn(trial.work.untimed_frames)
    start = time.perf_counter()
    model.learn(trial.work.frames, reset_num_timesteps=False)
    elapsed = time.perf_counter() - start
    model.env.close()
    return elapsed


def vector_env(trial: Trial, seed: int = 0) -> VecEnv:
    work = trial.work
    if trial.vector == "envpool":
        return EnvPool(work.task_id, work.copies, trial.threads, seed)
    multiprocessing.set_forkserver_preload([__name__])  # or each worker would import torch
    kind = SubprocVecEnv if trial.vector == "subproc" else DummyVecEnv
    task = Catch if work.env == PICTURES else work.task_id
    return make_vec_env(task, work.copies, seed=seed, vec_env_cls=kind)


def make_env(trial: Trial) -> VecEnv:
    work, env = trial.work, vector_env(trial)
    if work.env == PICTURES or work.updates_per_frame:
        return env
    return VecNormalize(env, norm_reward=False)


def make_model(trial: Trial) -> Any:
    work = trial.work
    network: dict[str, Any] = {"net_arch": [*work.hidden]}
    shared: dict[str, Any] = {"policy": "MlpPolicy", "policy_kwargs": network, "seed": 0}
    shared |= {"env": make_env(trial), "batch_size": work.batch_size, "device": work.device}
    if work.updates_per_frame:
        return getattr(stable_baselines3, work.algorithm.upper())(
            learning_starts=PREFILL,
            train_freq=work.rollout,
            gradient_steps=round(work.updates_per_frame * work.rollout * work.copies),
            **shared,
        )
    shared |= {"n_steps": work.rollout, "learning_rate": LR}
    if work.env == PICTURES:  # troupe's actor and critic each have an encoder
        network |= {"features_extractor_class": Convolutions, "share_features_extractor": False}
    if trial.trainer == "sbx":
        import sbx

        return sbx.PPO(n_epochs=work.epochs, **shared)
    if work.algorithm == "trpo":
        return sb3_contrib.TRPO(n_critic_updates=work.epochs, cg_max_steps=CG_STEPS, **shared)
    if work.lstm:
        return sb3_contrib.RecurrentPPO(n_epochs=work.epochs, **shared | {"policy": LstmPolicy})
    return stable_baselines3.PPO(n_epochs=work.epochs, **shared)


class EnvPool(VecEnv):  # type: ignore[misc]
    """EnvPool behind the interface that SBX wants, with as little in between as it allows."""

    def __init__(self, name: str, copies: int, threads: int, seed: int) -> None:
        import envpool  # which a GPU machine need not have

        self._pool = envpool.make_gymnasium(name, num_envs=copies, num_threads=threads, seed=seed)
        super().__init__(copies, self._pool.observation_space, self._pool.action_space)

    def reset(self) -> Any:
        return self._pool.reset()[0]

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._pool.step(self._actions)
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if len(ended := np.flatnonzero(done).astype(np.int32)):
            for copy in ended:
                infos[copy]["terminal_observation"] = observations[copy].copy()
                infos[copy]["TimeLimit.truncated"] = not terminated[copy]
            observations[ended] = self._pool.reset(ended)[0]
        return observations, rewards, done, infos

    def close(self) -> None:
        self._pool.close()

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = get_attr
