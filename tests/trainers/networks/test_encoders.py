import numpy as np
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Sensor, Spec, Step
from tests.trainers.toys import Toy, stir
from trainers.networks.encoders.entities import EntityAttention


@pytest.mark.parametrize("count", range(6))
def test_attention_ignores_the_order_of_entities_and_their_padding(count):
    generator = torch.Generator().manual_seed(count)
    sensor = Sensor((5, 3), form="entities")
    attention = stir(EntityAttention(sensor, 2, generator, orthogonal=True), 0.1)
    entities, own = torch.randn(1, 5, 3, generator=generator), torch.ones(1, 2)
    entities[:, count:] = 0
    features = attention(entities, own)
    assert features.isfinite().all()
    assert_close(attention(entities[:, torch.randperm(5, generator=generator)], own), features)
    assert_close(attention(torch.cat([entities, 0 * entities], 1), own), features)


class Crowd(Toy):
    """Among a varying number of entities one is marked, and the action should give its sign."""

    def __init__(self):
        super().__init__(0, (2,), paces=(1,) * 32)
        self.specs = {"agent": Spec({"crowd": Sensor((6, 2), form="entities")}, branches=(2,))}

    def reward(self, seen, actions):
        return actions[:, 0] == (seen[:, 0] > 0)

    def report(self, due):
        step = super().report(due)["agent"]
        rows = np.arange(len(step.slots))
        crowd = self.random.uniform(-1, 1, (len(rows), 6, 2)).astype(np.float32)
        crowd[:, :, 1] = 0
        counts = self.random.integers(1, 7, len(rows))
        crowd[np.arange(6) >= counts[:, None]] = 0
        marked = self.random.integers(counts)
        crowd[rows, marked, 0], crowd[rows, marked, 1] = step.observations["observation"][:, 0], 1
        return {"agent": Step(step.slots, {"crowd": crowd}, step.rewards, step.terminated)}


def test_attention_learns_to_pick_out_one_entity_in_a_crowd():
    settings = {"rollout": 8, "epochs": 3, "lr": 3e-3, "gamma": 0, "hidden": [16], "updates": 50}
    policy = trainers.train(Crowd(), progress=False, **settings).policy
    assert trainers.evaluate(policy, Crowd(), episodes=200).return_mean > 4.4  # of 5
