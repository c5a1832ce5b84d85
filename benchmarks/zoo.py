"""One run of Stable-Baselines3's PPO with RL Zoo's tuned settings, for `race`.

The values are those for the v3 tasks in hyperparams/ppo.yml of DLR-RM/rl-baselines3-zoo.
"""

import json
import statistics
import sys
import time
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

TASKS = ("Hopper-v5", "HalfCheetah-v5")
TUNED = {  # for each of those
    "batch_size": (32, 64),
    "n_epochs": (5, 20),
    "gamma": (0.999, 0.98),
    "gae_lambda": (0.99, 0.92),
    "learning_rate": (9.80828e-05, 2.0633e-05),
    "clip_range": (0.2, 0.1),
    "ent_coef": (0.00229519, 0.000401762),
    "vf_coef": (0.835671, 0.58096),
    "max_grad_norm": (0.7, 0.8),
}
ROLLOUT = 512  # of its one copy
POLICY = {
    "log_std_init": -2,
    "ortho_init": False,
    "activation_fn": torch.nn.ReLU,
    "net_arch": {"pi": [256, 256], "vf": [256, 256]},
}


def main() -> None:
    task, seed, threads, target, frames, deadline = sys.argv[1:]
    torch.set_num_threads(int(threads))
    tuned = {name: values[TASKS.index(task)] for name, values in TUNED.items()}
    env = VecNormalize(make_vec_env(task, 1, seed=int(seed)), gamma=tuned["gamma"])
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=ROLLOUT,
        policy_kwargs=POLICY,
        seed=int(seed),
        device="cpu",
        **tuned,
    )

    def score() -> float:
        """The mean return of the last 100 episodes, as troupe's."""
        return statistics.fmean([episode["r"] for episode in model.ep_info_buffer] or [0])

    def should_continue(*_: Any) -> bool:
        if model.num_timesteps % ROLLOUT:
            return True
        return score() < float(target) and time.time() < float(deadline)

    model.learn(int(frames), should_continue)
    print(json.dumps({"frames": model.num_timesteps, "return_mean": score()}))


if __name__ == "__main__":
    main()
