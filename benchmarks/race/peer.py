"""One run of a peer's PPO, until it reaches the target, or its frames or seconds run out.

Usage:
  peer LIBRARY TASK SEED DEADLINE THREADS VECTOR [SETTINGS]

SETTINGS are troupe's, as JSON. Without them it has RL Zoo's, which are those for the v3 tasks in
hyperparams/ppo.yml of DLR-RM/rl-baselines3-zoo.
"""

import json
import time
from typing import Any

import torch
from docopt import docopt
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from ..peers import vector_env
from ..workload import Trial, Workload
from .target import FRAMES, TARGETS, is_reached

ZOO = {  # for each of the tasks
    "n_steps": (512, 512),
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
RENAMED = {"n_steps": "rollout", "n_epochs": "epochs", "clip_range": "clip", "ent_coef": "entropy"}


def zoo_settings(task: str, relu: Any) -> dict[str, Any]:
    network = {"log_std_init": -2, "ortho_init": False, "activation_fn": relu}
    tuned = {name: values[[*TARGETS].index(task)] for name, values in ZOO.items()}
    return tuned | {"policy_kwargs": network | {"net_arch": [256, 256]}}


def translated(ours: dict[str, Any]) -> dict[str, Any]:
    """troupe's settings by the peers' names. Their `vf_coef` keeps its default."""
    names = ZOO.keys() - {"learning_rate", "vf_coef"}
    network = {"log_std_init": ours["log_std"], "ortho_init": True, "net_arch": ours["hidden"]}
    return {name: ours[RENAMED.get(name, name)] for name in names} | {
        "learning_rate": lambda left: ours["lr"] * left,
        "policy_kwargs": network,
    }


def main() -> None:
    flags = docopt(__doc__)
    library, task, seed = flags["LIBRARY"], flags["TASK"], int(flags["SEED"])
    algorithm, relu, threads = PPO, torch.nn.ReLU, int(flags["THREADS"])
    if library == "sbx":
        import jax
        import sbx

        algorithm, relu = sbx.PPO, jax.nn.relu
    torch.set_num_threads(threads if library == "sb3" else 1)
    ours = json.loads(flags["SETTINGS"] or "{}")
    settings = translated(ours) if ours else zoo_settings(task, relu)
    work = Workload("ppo", task, 0, copies=ours.get("copies", 1))
    env = vector_env(Trial(library, work, threads, flags["VECTOR"]), seed)
    # The peers scale rewards where troupe scales its critic's targets.
    env = VecNormalize(VecMonitor(env), gamma=settings["gamma"])
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings)

    def has_reached() -> bool:
        return is_reached(task, [episode["r"] for episode in model.ep_info_buffer])

    def goes_on(*_: Any) -> bool:
        if model.num_timesteps % (model.n_steps * work.copies):
            return True
        return not has_reached() and time.time() < float(flags["DEADLINE"])

    model.learn(FRAMES, goes_on)
    env.close()
    print(json.dumps({"frames": model.num_timesteps, "reached": has_reached()}))


if __name__ == "__main__":
    main()
