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
from trainers.algorithms.hiro.algorithm import goal_transition, relabeled_goals
from trainers.algorithms.hiro.buffer import GoalSegments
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


def stretch(places, actions, real, goal=0.0, end=0.0, copies=1):
    """Along a line, where the state is the place."""
    places, actions = (column(*it)[:, None].expand(-1, copies, 1) for it in (places, actions))
    whole = transitions([[0, goal, 0]] * copies)._replace(
        inputs=(places[0], places[0]), next_inputs=(torch.full((copies, 1), end),) * 2
    )
    return GoalSegments(
        whole, places, places, actions, torch.tensor(real)[:, None].expand(-1, copies)
    )


def test_a_carried_goal_aims_for_the_same_place():
    place, goal, next_place = torch.tensor([[1.0, 2], [3, -1], [2, 4]])
    assert goal_transition(place, goal, next_place).tolist() == [2, -3]  # to (4, 1)


def test_the_worker_is_paid_minus_its_distance_from_the_aim_in_units_of_the_range():
    brain = build("hiro", spec(3, 1), goal_columns=(2, 0), goal_range=(10, 2), worker_gamma=0.75)
    brain.policy.normalizer.update(torch.tensor([[0.0, 0, 0], [4, 4, 4]]))  # mean 2, spread 2
    now, later = (
        brain.policy.inputs({"": torch.tensor([it] * 2)}) for it in ([2.0, 4, 10], [4.0, 8, 12])
    )
    # The place goes from (1, 1) to (1.2, 2), and the aim is (1.5, 1.6).
    steps = transitions([[0.7, 0.5, 0.6, 9]] * 2, rewards=[99.0, 99], discounts=[0.75, 0])
    batch = brain.for_worker(steps._replace(inputs=now, next_inputs=later))
    assert batch.inputs.vector[0].tolist() == pytest.approx([0, 1, 4, 0.5, 0.6])
    assert batch.next_inputs.vector[0].tolist() == pytest.approx([1, 3, 5, 0.3, -0.4])
    assert batch.choices[0].tolist() == pytest.approx([0.7])
    assert batch.rewards.tolist() == pytest.approx([-0.5, -2])  # an ending lasts 1 / (1 - 0.75)


@pytest.mark.parametrize(("real", "best"), [([True] * 3, 0.8), ([True, True, False], 0.5)])
def test_relabelling_picks_the_goal_that_best_explains_the_stored_actions(real, best):
    # A worker that copies its goal g would act g, g - 0.2 and g - 0.4. The squared errors are
    # 0.09, 0.09 and 1.44 for 0.2; 0, 0 and 0.81 for 0.5; and 0.09, 0.09 and 0.36 for 0.8.
    stored = stretch([1, 1.2, 1.4], [0.5, 0.3, 1.0], real)
    assert relabeled_goals(column([0.2], [0.5], [0.8]), stored, copying).item() == pytest.approx(
        best
    )


def relabelled(acted, goal, achieved, copies=1):
    brain = build("hiro", spec(1, 1), hidden=(2,))
    brain.policy.pursue = copying
    return brain.for_manager(stretch([3], [acted], [True], goal, 3 + achieved, copies)).choices


def test_the_old_goal_and_the_achieved_change_are_candidates_and_none_is_out_of_range():
    assert relabelled(-0.75, goal=-0.75, achieved=0.25).item() == -0.75
    assert relabelled(0.25, goal=-0.75, achieved=0.25).item() == 0.25
    assert relabelled(3, goal=-0.75, achieved=3).item() == 1


def test_the_other_candidates_are_eight_draws_around_the_achieved_change():
    # The highest wins. That of eight standard normals has the median 1.385, as 0.917^8 = 0.5.
    goals = relabelled(1, goal=-1, achieved=-0.5, copies=4000)
    assert goals.median().item() == pytest.approx(-0.5 + 0.5 * 1.385, abs=0.02)


def test_a_goal_is_set_every_so_many_steps_and_is_carried_in_between():
    policy = build("hiro", spec(1, 1), hidden=(), goal_steps=3, goal_range=(10,)).policy
    policy.manager.network.mlp.layers[0].weight.data[:] = 0
    policy.manager.network.mlp.layers[0].bias.data[:] = np.arctanh(0.5)
    policy.worker.network.mlp.layers[0].weight.data[:] = torch.tensor([0.0, 1])
    goals = [np.arctanh(policy.act([it]).item()) for it in (0, 1, 7, 8, 10)]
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


def training_on(env, **settings):
    settings = {"algorithm": "hiro", "hidden": [4], "prefill_steps": 8, **settings}
    return Trainer(LocalCollector(env), merge("toy", "gymnasium", [Layer(settings)]))


def served(env, **settings):
    """Each update's steps and stretches, and the agents' ages then."""
    trainer, batches = training_on(env, normalize=False, **settings), []

    def update(batch, progress):
        batches.append((*batch, env.ages.copy()))
        return {"error": torch.ones(len(batch[0].rewards))}

    trainer.learners["agent"].algorithm.update = update
    list(trainer.ticks())
    return batches


@pytest.mark.parametrize(("buffer_size", "terminal"), [(1000, False), (29, True)])
def test_stretches_follow_each_agent_as_they_interleave_end_early_and_the_ring_wraps(
    buffer_size, terminal
):
    lengths = 7, 5, 3, 2
    env = Counting(paces=(1, 2, 3, 5), length=lengths, terminal=terminal)
    settings = {"goal_steps": 3, "gamma": 0.5, "manager_period": 1, "batch_size": 8, "updates": 150}
    sums = {0: [1, 2, 2.75], 3: [4, 6.5, 8], 6: [7]}  # by first age, after 1, 2 and 3 steps
    met = set()
    for _, (whole, states, _, _, real), ages in served(env, buffer_size=buffer_size, **settings):
        for row, (agent, first) in enumerate(whole.inputs.vector.int().tolist()):
            count = int(real[:, row].sum())
            last = first + count
            assert states[:count, row].tolist() == [[agent, it] for it in range(first, last)]
            assert whole.next_inputs.vector[row].tolist() == [agent, last]
            assert count == 3 or last in (lengths[agent], ages[agent], ages[agent] - 1)
            assert whole.rewards[row] == sums[first][count - 1]
            assert whole.discounts[row] == 0.5**count * (last < lengths[agent] or not terminal)
            met.add((agent, first, last))
    assert met >= {(0, 0, 3), (0, 3, 6), (0, 6, 7), (1, 0, 3), (1, 3, 5), (2, 0, 3), (3, 0, 2)}


def test_a_stretch_holds_the_actions_and_the_aim_that_the_workers_steps_do():
    env = Counting(paces=(1, 2), length=1000)
    settings = {"goal_steps": 3, "manager_period": 2, "worker_gamma": 0.25, "batch_size": 64}
    batches = served(env, updates=21, updates_per_frame=0.5, **settings)
    assert [it[1] is not None for it in batches] == [True, False] * 10 + [True]
    stored = {}
    for steps, _, _ in batches:
        stored |= zip(map(tuple, steps.inputs.vector.tolist()), steps.choices, strict=True)
        assert set(steps.discounts.tolist()) == {0.25}
    whole, states, places, actions, real = batches[10][1]
    assert real[2].any()
    for step, row in real.nonzero().tolist():
        action, goal, left = stored[tuple(states[step, row].tolist())].split([1, 2, 1])
        assert (action, left) == (actions[step, row], 2 - step)
        torch.testing.assert_close(
            places[step, row] + goal, places[0, row] + whole.choices[row, 1:3]
        )


def test_the_manager_waits_while_the_ring_holds_no_stretchs_beginning():
    env = Counting(paces=(1,), length=1000)
    batches = served(env, goal_steps=50, buffer_size=4, manager_period=1, updates=10)
    assert [it[1] for it in batches] == [None] * 10


class Errand(Toy):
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
    policy = trainers.train(env := Errand(), "hiro", progress=False, **settings).policy
    assert trainers.evaluate(policy, env, episodes=32).return_mean > 5
    brain = onnxruntime.InferenceSession(to_onnx(policy))
    names = ["continuous_actions", "deterministic_continuous_actions", "recurrent_out"]
    seen, memory = np.float32([[0, -1], [0, 1]]), np.zeros((2, 1, 2), "f")
    for _ in range(8):
        played, actions, memory = brain.run(names, {"obs_0": seen, "recurrent_in": memory})
        np.testing.assert_array_equal(played, actions)
        np.testing.assert_allclose(actions, policy.act(seen), atol=1e-4)
        seen[:, :1] += 0.25 * actions


@with_unitys_models
def test_its_file_has_the_operators_of_unitys_own_models_and_relu():
    sensors = {"rays": Sensor((2, 3)), "speed": Sensor((2,))}
    policy = build("hiro", Spec(sensors, (-1.0,), (1.0,)), goal_columns=(1, 7)).policy
    stir(policy).normalizer.update(torch.arange(16.0).view(2, 8))
    model = onnx.load_from_string(to_onnx(policy))
    used = {node.op_type for path in MODELS.glob("*.onnx") for node in onnx.load(path).graph.node}
    assert {node.op_type for node in model.graph.node} <= used | {"Relu"}


@pytest.mark.parametrize(
    "more", ["", pytest.param(PARTS, marks=pytest.mark.slow)], ids=["plain", "with parts"]
)
def test_a_resumed_run_ends_as_one_left_alone(troupe, monkeypatch, more):
    command = f"{PENDULUM} {more} --train-frame 100"
    assert troupe(f"{command} -n alone")[0] == 0
    signal_at(monkeypatch, 4, 24)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{command} -n a")[0] == 130  # in the prefill, and within a stretch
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
    weights = [it for it in before if it.endswith(".weight") and "target" not in it]
    assert [before[it] for it in weights] == [after[it] for it in weights] != []
    status, _, err = troupe("--resume -n a --set goal_range=2")
    assert (status, "has goal_range [4.0], not [2.0]" in err) == (2, True), err


def test_it_learns_on_another_device(device):
    settings = {"prioritized": True, "curiosity": 0.1, "epsilon": 0.5, "manager_period": 1}
    trainer = training_on(Errand(), device=device, updates=2, batch_size=4, **settings)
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
def test_the_mazes_test_pays_1_for_going_round_the_wall(legs, total):
    (maze := Bend(test=True)).reset(seed=0)
    paid = 0
    for action in np.repeat(np.float32(legs), 25, axis=0):
        _, reward, arrived, is_late, _ = maze.step(action)
        paid += reward
        if arrived:
            break
    assert (paid, is_late) == (total, not total)
