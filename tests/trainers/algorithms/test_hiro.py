"""HIRO: its parts on numbers worked out by hand, and the whole on a task with a known answer."""

import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import trainers
from benchmarks.bend import Bend
from envs import Sensor, Spec
from tests.trainers.command.test_replay_runs import LAMP, SMALL
from tests.trainers.export.test_export import MODELS, with_unitys_models
from tests.trainers.runs import assert_same, learned, rows, signal_at
from tests.trainers.toys import Toy, build, spec, stir, transitions
from tests.trainers.training.test_hardware import device  # noqa: F401 (a fixture)
from trainers.algorithms.hiro.algorithm import goal_transition, relabeled_goals
from trainers.algorithms.hiro.buffer import GoalSegments
from trainers.batches import Inputs
from trainers.config.merge import Layer, merge
from trainers.export.unity_model import to_onnx
from trainers.training import collector
from trainers.training.collector import LocalCollector
from trainers.training.trainer import Trainer

PENDULUM = f"-a hiro -e Pendulum-v1 {SMALL} --set hidden=4 --set goal_steps=4"
PARTS = "--set prioritized=true --set curiosity=0.1 --set noise_correlation=0.5"


def column(*numbers):
    return torch.tensor(numbers, dtype=torch.float32)[..., None]


def copying(state, goal):
    return goal


def on_a_line(positions):
    return Inputs(positions, achieved_goal=positions)


def segment(positions, actions, valid, goal=0.0, end=0.0, copies=1):
    """Along a line, where the state is the position."""
    positions, actions = (
        column(*each)[:, None].expand(-1, copies, 1) for each in (positions, actions)
    )
    manager = transitions([[0]] * copies)._replace(
        inputs=on_a_line(positions[0]),
        next_inputs=on_a_line(torch.full((copies, 1), float(end))),
        extras={"goal": torch.full((copies, 1), float(goal))},
    )
    valid = torch.tensor(valid)[:, None].expand(-1, copies)
    return GoalSegments(manager, on_a_line(positions), actions, valid)


def test_the_goal_transition_keeps_the_same_target():
    position, goal, next_position = torch.tensor([[1.0, 2], [3, -1], [2, 4]])
    assert goal_transition(position, goal, next_position).tolist() == [2, -3]  # to (4, 1)


def test_the_workers_reward_is_minus_its_distance_from_the_target_in_units_of_goal_range():
    hiro = build("hiro", spec(3, 1), goal_columns=(2, 0), goal_range=(10, 2), worker_gamma=0.75)
    hiro.policy.normalizer.update(torch.tensor([[0.0, 0, 0], [4, 4, 4]]))  # mean 2, std 2
    now, later = (
        hiro.policy.inputs({"": torch.tensor([seen] * 2)}) for seen in ([2.0, 4, 10], [4.0, 8, 12])
    )
    # The position goes from (1, 1) to (1.2, 2), and the target is (1.5, 1.6).
    steps = transitions([[0.7]] * 2, rewards=[99.0, 99], discounts=[0.75, 0])
    steps = steps._replace(extras={"goal": torch.tensor([[0.5, 0.6]] * 2)})
    batch = hiro.worker_batch(steps._replace(inputs=now, next_inputs=later))
    assert batch.inputs.vector[0].tolist() == pytest.approx([0, 1, 4, 0.5, 0.6])
    assert batch.next_inputs.vector[0].tolist() == pytest.approx([1, 3, 5, 0.3, -0.4])
    assert batch.choices[0].tolist() == pytest.approx([0.7])
    assert batch.rewards.tolist() == pytest.approx(
        [-0.5, -2]
    )  # a terminal state lasts 1 / (1 - 0.75)


@pytest.mark.parametrize(("valid", "best"), [([True] * 3, 0.8), ([True, True, False], 0.5)])
def test_relabeling_picks_the_goal_that_best_explains_the_stored_actions(valid, best):
    # A worker that copies its goal g would act g, g - 0.2 and g - 0.4. The squared errors are
    # 0.09, 0.09 and 1.44 for 0.2; 0, 0 and 0.81 for 0.5; and 0.09, 0.09 and 0.36 for 0.8.
    stored = segment([1, 1.2, 1.4], [0.5, 0.3, 1.0], valid)
    goal = relabeled_goals(column([0.2], [0.5], [0.8]), stored, copying)
    assert goal.item() == pytest.approx(best)


def relabeled(acted, goal, achieved, copies=1):
    hiro = build("hiro", spec(1, 1), hidden=(2,))
    hiro.policy.worker_actions = copying
    return hiro.manager_batch(segment([3], [acted], [True], goal, 3 + achieved, copies)).choices


def test_the_old_goal_and_the_achieved_change_are_candidates_and_none_is_out_of_range():
    assert relabeled(-0.75, goal=-0.75, achieved=0.25).item() == -0.75
    assert relabeled(0.25, goal=-0.75, achieved=0.25).item() == 0.25
    assert relabeled(3, goal=-0.75, achieved=3).item() == 1


def test_the_other_candidates_are_eight_draws_around_the_achieved_change():
    # The highest wins. That of eight standard normals has the median 1.385, as 0.917^8 = 0.5.
    goals = relabeled(1, goal=-1, achieved=-0.5, copies=4000)
    assert goals.median().item() == pytest.approx(-0.5 + 0.5 * 1.385, abs=0.02)


def test_a_goal_is_set_every_goal_steps_and_is_carried_in_between():
    policy = build("hiro", spec(1, 1), hidden=(), goal_steps=3, goal_range=(10,)).policy
    policy.manager.network.mlp.layers[0].weight.data[:] = 0
    policy.manager.network.mlp.layers[0].bias.data[:] = np.arctanh(0.5)
    policy.worker.network.mlp.layers[0].weight.data[:] = torch.tensor([0.0, 1])
    goals = [np.arctanh(policy.act([position]).item()) for position in (0, 1, 7, 8, 10)]
    assert goals == pytest.approx([0.5, 0.4, -0.2, 0.5, 0.3], abs=1e-5)
    policy.reset()
    assert np.arctanh(policy.act([12]).item()) == pytest.approx(0.5, abs=1e-5)


class Counting(Toy):
    """Each agent sees its number and its age, and a decision at age k earns k + 1."""

    def reward(self, seen, actions):
        return self.ages[self.waiting] + 1

    def report(self, due):
        step = super().report(due)["agent"]
        ended = step.slots[: len(step.terminated)]
        seen = np.float32([step.slots, [*self.length[ended], *self.ages[due]]]).T
        return {"agent": dataclasses.replace(step, observations={"observation": seen})}


def trainer_for(env, **settings):
    settings = {"algorithm": "hiro", "hidden": [4], "prefill_steps": 8, **settings}
    return Trainer(LocalCollector(env), merge("toy", "gymnasium", [Layer(settings)]))


def served_batches(env, **settings):
    """Each update's steps and segments, and the agents' ages then."""
    trainer, batches = trainer_for(env, normalize=False, normalize_rewards=False, **settings), []

    def update(batch, progress):
        batches.append((*batch, env.ages.copy()))
        return {"error": torch.ones(len(batch[0].rewards))}

    trainer.learners["agent"].algorithm.update = update
    list(trainer.ticks())
    return batches


@pytest.mark.parametrize(("buffer_size", "terminal"), [(1000, False), (29, True)])
def test_segments_follow_each_agent_as_they_interleave_end_early_and_the_ring_wraps(
    buffer_size, terminal
):
    lengths = 7, 5, 3, 2
    env = Counting(paces=(1, 2, 3, 5), length=lengths, terminal=terminal)
    settings = {"goal_steps": 3, "gamma": 0.5, "manager_period": 1, "batch_size": 8, "updates": 150}
    sums = {0: [1, 2, 2.75], 3: [4, 6.5, 8], 6: [7]}  # by first age, after 1, 2 and 3 steps
    met = set()
    for _, (manager, inputs, _, valid), ages in served_batches(
        env, buffer_size=buffer_size, **settings
    ):
        for row, (agent, first) in enumerate(manager.inputs.vector.int().tolist()):
            count = int(valid[:, row].sum())
            last = first + count
            assert inputs.vector[:count, row].tolist() == [
                [agent, age] for age in range(first, last)
            ]
            assert manager.next_inputs.vector[row].tolist() == [agent, last]
            assert count == 3 or last in (lengths[agent], ages[agent], ages[agent] - 1)
            assert manager.rewards[row] == sums[first][count - 1]
            assert manager.discounts[row] == 0.5**count * (last < lengths[agent] or not terminal)
            met.add((agent, first, last))
    assert met >= {(0, 0, 3), (0, 3, 6), (0, 6, 7), (1, 0, 3), (1, 3, 5), (2, 0, 3), (3, 0, 2)}


def test_a_segment_holds_the_actions_and_the_target_that_the_workers_steps_do():
    env = Counting(paces=(1, 2), length=1000)
    settings = {"goal_steps": 3, "manager_period": 2, "worker_gamma": 0.25, "batch_size": 64}
    batches = served_batches(env, updates=21, updates_per_frame=0.5, **settings)
    assert [batch[1] is not None for batch in batches] == [True, False] * 10 + [True]
    stored = {}
    for steps, _, _ in batches:
        columns = zip(steps.choices, steps.extras["goal"], steps.extras["steps_left"], strict=True)
        stored |= zip(map(tuple, steps.inputs.vector.tolist()), columns, strict=True)
        assert set(steps.discounts.tolist()) == {0.25}
    manager, inputs, actions, valid = batches[10][1]
    achieved, first_goals = inputs.achieved_goal, manager.extras["goal"]
    assert valid[2].any()
    for step, row in valid.nonzero().tolist():
        action, goal, left = stored[tuple(inputs.vector[step, row].tolist())]
        assert (action, left) == (actions[step, row], 2 - step)
        torch.testing.assert_close(achieved[step, row] + goal, achieved[0, row] + first_goals[row])


def test_the_manager_waits_while_the_ring_holds_no_segments_start():
    env = Counting(paces=(1,), length=1000)
    batches = served_batches(env, goal_steps=50, buffer_size=4, manager_period=1, updates=10)
    assert [batch[1] for batch in batches] == [None] * 10


class Reach(Toy):
    """A point starts at 0, moves by up to 0.25, and earns 1 less its distance from -1 or 1.

    In eight steps, the best return is 0.25 + 0.5 + 0.75 + 5 = 6.5. Standing still earns 0.
    """

    def __init__(self):
        super().__init__(paces=(1, 1, 2, 3) * 8, length=8, terminal=False)
        self.now = np.zeros((len(self.paces), 2), np.float32)

    def reward(self, seen, actions):
        self.now[self.waiting, 0] += 0.25 * actions[:, 0]
        return 1 - np.abs(np.diff(self.now[self.waiting])[:, 0])

    def report(self, due):
        step = super().report(due)["agent"]
        last, born = self.now[step.slots[: len(step.terminated)]], due[self.ages[due] == 0]
        self.now[born, 0], self.now[born, 1] = 0, self.random.choice([-1, 1], len(born))
        seen = {"observation": np.concatenate([last, self.now[due]])}
        return {"agent": dataclasses.replace(step, observations=seen)}


def test_it_learns_from_agents_on_different_ticks_and_exports_what_it_learned():
    settings = {"hidden": [32], "lr": 1e-2, "anneal": True, "batch_size": 64, "updates": 1000}
    settings |= {"updates_per_frame": 0.1, "rollout": 4, "gamma": 0.7, "worker_gamma": 0.5}
    settings |= {"goal_steps": 3, "goal_columns": [0], "manager_period": 2}
    settings |= {"tau": 0.05, "action_noise": 0.3}
    policy = trainers.train(env := Reach(), "hiro", progress=False, **settings).policy
    assert trainers.evaluate(policy, env, episodes=32).return_mean > 5
    session = onnxruntime.InferenceSession(to_onnx(policy))
    names = ["continuous_actions", "deterministic_continuous_actions", "recurrent_out"]
    seen, memory = np.float32([[0, -1], [0, 1]]), np.zeros((2, 1, 2), "f")
    for _ in range(8):
        played, actions, memory = session.run(names, {"obs_0": seen, "recurrent_in": memory})
        np.testing.assert_array_equal(played, actions)
        np.testing.assert_allclose(actions, policy.act(seen), atol=1e-4)
        seen[:, :1] += 0.25 * actions


@with_unitys_models
def test_its_export_has_the_operators_of_unitys_own_models_and_relu():
    sensors = {"rays": Sensor((2, 3)), "speed": Sensor((2,))}
    policy = build("hiro", Spec(sensors, (-1.0,), (1.0,)), goal_columns=(1, 7)).policy
    stir(policy).normalizer.update(torch.arange(16.0).view(2, 8))
    model = onnx.load_from_string(to_onnx(policy))
    used = {node.op_type for path in MODELS.glob("*.onnx") for node in onnx.load(path).graph.node}
    assert {node.op_type for node in model.graph.node} <= used | {"Relu"}


@pytest.mark.parametrize(
    "more", ["", pytest.param(PARTS, marks=pytest.mark.slow)], ids=["plain", "with parts"]
)
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, monkeypatch, more):
    command = f"{PENDULUM} {more} --train-frame 100"
    assert troupe(f"{command} -n alone")[0] == 0
    signal_at(monkeypatch, 4, 24)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a")[0] == 130  # in the prefill, and within a segment
    assert troupe("--resume -n a")[0] == 130  # once the ring has wrapped
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert ("curiosity" in rows("a")[-1]) == bool(more)
    assert troupe("-i -n a --iter 2")[0] == 0


def test_fine_tuning_takes_both_levels_and_their_goals(troupe):
    troupe(f"{PENDULUM} -t 9 -n a --set goal_columns=2 --set goal_range=4")
    assert troupe(f"--load a -n b {SMALL} -t 1 --set lr=0 --seed 1")[0] == 0
    before, after = learned("a"), learned("b")
    weights = [key for key in before if key.endswith(".weight") and "target" not in key]
    assert [before[key] for key in weights] == [after[key] for key in weights] != []
    status, _, err = troupe("--resume -n a --set goal_range=2")
    assert (status, "has goal_range [4.0], not [2.0]" in err) == (2, True), err


def test_it_learns_on_another_device(device):  # noqa: F811
    settings = {"prioritized": True, "curiosity": 0.1, "epsilon": 0.5, "manager_period": 1}
    trainer = trainer_for(Reach(), device=device, updates=2, batch_size=4, **settings)
    list(trainer.ticks())
    manager = trainer.learners["agent"].algorithm.manager
    assert (manager.optimizer.steps, str(manager.policy.device)) == (1, device)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("-e CartPole-v1", "hiro cannot learn the discrete actions"),
        ("-e lamp.py:make", "has a sensor [4, 4, 1] uint8"),
        ("-e Pendulum-v1 -r", "hiro does not take"),
        ("-e Pendulum-v1 --set n_step=2", "hiro does not take"),
        ("-e Pendulum-v1 --set goal_columns=0,3", "Choose from 0 to 2"),
        ("-e Pendulum-v1 --set goal_range=1,2", "goal_range has 2 numbers, and a goal has 3"),
    ],
)
def test_what_cannot_work_is_refused(troupe, tmp_path, more, message):
    (tmp_path / "lamp.py").write_text(LAMP)
    status, _, err = troupe(f"-a hiro -c 1 {more}")
    assert (status, message in err) == (2, True), err


@pytest.mark.parametrize(
    ("legs", "total"), [([(0, 1)] * 4, 0), ([(1, 0), (0, 1), (-1, 0), (0, 0)], 1)]
)
def test_the_mazes_test_rewards_1_for_going_around_the_wall(legs, total):
    (maze := Bend(test=True)).reset(seed=0)
    earned = 0
    for action in np.repeat(np.float32(legs), 25, axis=0):
        _, reward, arrived, is_late, _ = maze.step(action)
        earned += reward
        if arrived:
            break
    assert (earned, is_late) == (total, not total)
