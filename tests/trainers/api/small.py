"""Runs that take a moment."""

import torch

import trainers
from tests.trainers.toys import vector

QUIET = {"progress": False, "video_seconds": 0, "eval_episodes": 0}
PPO = {"rollout": 8, "epochs": 1, "hidden": [4]}
REPLAY = {"prefill_steps": 16, "batch_size": 8, "hidden": [4], "rollout": 1}


def train(env=None, algorithm=None, **settings):
    continues = "load" in settings or "resume" in settings
    small = {} if continues else REPLAY if algorithm in ("dqn", "sac", "td3") else PPO
    return trainers.train(env, algorithm, **QUIET | small | settings)


def same(one, other):
    return torch.equal(vector(one), vector(other))


class StopAt(trainers.Callback):
    def __init__(self, updates):
        self.updates = updates

    def on_update(self, run, metrics):
        if run.updates >= self.updates:
            run.stop()
