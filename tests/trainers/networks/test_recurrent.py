import numpy as np
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Sensor, Spec, Step
from tests.trainers.toys import Echo, Toy, spec, stir
from trainers import UserError
from trainers.batches import minibatches
from trainers.config.merge import Layer, merge
from trainers.export.unity_model import to_onnx
from trainers.policies.policy import Policy
from trainers.settings import PolicySettings
from trainers.training.learner import Learner

cells = pytest.mark.parametrize("cell", ["gru", "lstm"])


def make(cell, shape=None):
    settings = PolicySettings(hidden=(4,), rnn=True, cell=cell, memory_size=3)
    return stir(Policy(shape or spec(), settings, torch.Generator().manual_seed(0)))


@cells
def test_the_cell_matches_torchs(cell):
    ours, theirs = make(cell).network, getattr(torch.nn, f"{cell.upper()}Cell")(3, 3)
    theirs.weight_ih, theirs.bias_ih = ours.from_input.parameters()
    theirs.weight_hh, theirs.bias_hh = ours.from_memory.parameters()
    x, h, c = torch.randn(3, 5, 3, generator=torch.Generator().manual_seed(0))
    memory, wanted = (
        (h, theirs(x, h))
        if cell == "gru"
        else (torch.cat([h, c], 1), torch.cat(theirs(x, (h, c)), 1))
    )
    assert_close(ours.cell(ours.from_input(x), memory), wanted)


@cells
@pytest.mark.parametrize("length", [1, 3, 7, 200])
def test_learning_over_sequences_sees_what_each_agent_saw_in_acting(cell, length):
    """Agents decide on different ticks, and their episodes straddle rollouts and sequences."""
    env = Echo(paces=(1, 2, 3, 1), length=(4, 9, 2, 30))
    settings = {
        "rnn": True,
        "cell": cell,
        "sequence_length": length,
        "memory_size": 3,
        "rollout": 11,
    }
    config = merge("toy", "gymnasium", [Layer({**settings, "normalize": False, "log_std": -10})])
    learner = Learner("agent", env.specs["agent"], config)
    policy, buffer = learner.algorithm.policy, learner.buffer
    stir(policy.network)
    steps, checked = env.reset(), 0
    while checked < 4:
        learner.observe(steps["agent"])
        if learner.ready():
            with buffer.rollout() as rollout:
                columns = rollout.inputs, rollout.choices
                for inputs, choices in rollout.minibatches(columns, 16, torch.Generator()):
                    assert_close(policy.distribution(inputs, None).mean, choices, rtol=0, atol=1e-3)
                memory, continues = rollout.inputs.memory, rollout.inputs.continues
                firsts = (memory == 0).all(1)
                assert firsts.any() and not continues[firsts].any()
                assert continues.sum() > len(continues) / 2
            checked += 1
        steps = env.step({"agent": learner.act(steps["agent"])})


@pytest.mark.parametrize(("rows", "size"), [(24, 8), (23, 8), (23, 2), (3, 8), (23, 100)])
def test_minibatches_keep_sequences_whole_and_aligned(rows, size):
    parts = [part for (part,) in minibatches((torch.arange(rows),), size, torch.Generator(), 4)]
    assert sorted(torch.cat(parts).tolist()) == [*range(rows)]
    assert max(map(len, parts)) <= max(size, 4)
    for sequence in (piece for part in parts for piece in part.split(4)):
        first = sequence[0].item()
        assert (first % 4, sequence.tolist()) == (0, [*range(first, min(first + 4, rows))])


def test_act_remembers_each_row_until_it_is_reset():
    policy, seen = make("lstm"), np.ones((2, 3))
    first, second = policy.act(seen), policy.act(seen)
    policy.reset([1])
    third = policy.act(seen)
    assert third[1].tolist() == first[1].tolist() != second[1].tolist() != third[0].tolist()
    with pytest.raises(UserError, match="remembers 2 agents, not 1"):
        policy.act(seen[0])
    policy.reset()
    assert policy.act(seen[0]) == pytest.approx(first[0])


class Recall(Toy):
    """A cue shows on the first of six steps. On the last, the action should repeat it."""

    def __init__(self):
        super().__init__(0, (2,), paces=(1, 1, 1, 2) * 8, length=6)
        self.cues = np.zeros(len(self.paces))

    def reward(self, seen, actions):
        return (self.ages[self.waiting] == 5) * self.marks(actions, self.cues[self.waiting])

    def marks(self, actions, cues):
        return actions[:, 0] == (cues > 0)

    def report(self, due):
        step = super().report(due)["agent"]
        new = due[self.ages[due] == 0]
        self.cues[new] = self.random.choice([-1, 1], len(new))
        ages = np.concatenate([np.full(len(step.terminated), 6), self.ages[due]])
        seen = np.stack([self.cues[step.slots] * (ages == 0), ages == 5], 1).astype("f")
        return {
            "agent": Step(
                step.slots, self.show(seen), step.rewards, step.terminated, self.masks(seen)
            )
        }

    def show(self, seen):
        return {"observation": seen}


def recalled(env, algorithm="ppo", **settings):
    quick = {
        "rollout": 12,
        "epochs": 4,
        "lr": 5e-3,
        "hidden": [16],
        "memory_size": 16,
        "updates": 30,
    }
    settings = {**quick, "sequence_length": 12, **settings}
    policy = trainers.train(env, algorithm, progress=False, **settings).policy
    return policy, trainers.evaluate(policy, env, episodes=400).return_mean


@pytest.mark.parametrize(
    ("algorithm", "cell"), [("ppo", "gru"), ("ppo", "lstm"), ("trpo", "gru"), ("vmpo", "gru")]
)
def test_a_recurrent_policy_solves_recall(algorithm, cell):
    assert recalled(Recall(), algorithm, rnn=True, cell=cell)[1] > 0.95


def test_without_recurrence_recall_stays_at_chance():
    assert recalled(Recall())[1] == pytest.approx(0.5, abs=0.08)


class FullRecall(Recall):
    """The cue is in a picture, and both kinds of action should repeat it. One choice is masked."""

    def __init__(self):
        super().__init__()
        sensors = {"camera": Sensor((8, 8, 1), "uint8"), "bell": Sensor((1,))}
        self.specs = {"agent": Spec(sensors, (-1.0,), (1.0,), (3,))}

    def show(self, seen):
        picture = np.zeros((len(seen), 8, 8, 1), np.uint8)
        picture[seen[:, 0] > 0, :4], picture[seen[:, 0] < 0, 4:] = 255, 255
        return {"camera": picture, "bell": seen[:, 1:]}

    def masks(self, seen):
        return np.tile([True, False, True], (len(seen), 1))

    def marks(self, actions, cues):
        assert (actions[:, 1] != 1).all()
        return ((actions[:, 0] * cues > 0) * 1.0 + (actions[:, 1] == cues + 1)) / 2


@cells
def test_an_exported_policy_solves_recall_from_images_with_masks_and_hybrid_actions(cell):
    policy, score = recalled(env := FullRecall(), rnn=True, cell=cell)
    session = onnxruntime.InferenceSession(to_onnx(policy))
    (width,) = session.run(
        ["memory_size"],
        {value.name: np.ones([1, *value.shape[1:]], "f") for value in session.get_inputs()},
    )
    cues, memory = np.array([-1, 1]), np.zeros((2, 1, int(width[0])), "f")
    for age in range(6):
        seen = np.stack([cues * (age == 0), [age == 5] * 2], 1).astype("f")
        camera, bell = env.show(seen).values()
        feed = {"obs_0": camera / np.float32(255), "obs_1": bell, "recurrent_in": memory}
        names = [
            "deterministic_continuous_actions",
            "deterministic_discrete_actions",
            "recurrent_out",
        ]
        *actions, memory = session.run(names, feed | {"action_masks": env.masks(seen).astype("f")})
        assert np.hstack(actions) == pytest.approx(
            policy.act(env.show(seen), env.masks(seen)), abs=1e-4
        )
    assert score > 0.95
    assert env.marks(np.hstack(actions), cues).tolist() == [1, 1]
