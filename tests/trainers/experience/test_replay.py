"""Every observation here is (agent, episode, step), so a row shows where it came from."""

import numpy as np
import pytest
import torch

import trainers
from envs import Sensor, Spec, Step
from tests.trainers.toys import Toy, build, spec, stir
from trainers.algorithms.dqn import DQN
from trainers.experience import memory_limit
from trainers.experience.priorities import Priorities
from trainers.experience.recurrent_state import RecurrentState
from trainers.experience.replay import ReplayBuffer

SMALL = {"hidden": (4,), "normalize": False, "normalize_rewards": False, "prefill_steps": 0}


def length(agent, episode):
    return 1 + (3 * agent + 5 * episode) % 7


def reward(agent, episode, step):
    """For the decision at that step."""
    return (agent + 2 * episode + 3 * step) % 11


def replay_for(algorithm):
    return ReplayBuffer(algorithm.policy.buffer_spec(), algorithm.policy, algorithm.settings)


def play(seed, ticks=150, **settings):
    """Agents report on random ticks. Even episodes terminate, and odd ones are truncated."""
    dqn, random = build("dqn", spec(3, 0, (2,)), **SMALL | settings), np.random.default_rng(seed)
    policy = stir(dqn.policy, 0.2)
    replay, recurrent_state = replay_for(dqn), RecurrentState(policy.state_width)
    actor, where, chose = policy.actor(random), dict.fromkeys(range(4), (0, -1)), {}
    for _ in range(ticks):
        endings, waiting = [], []
        for agent in np.flatnonzero(random.random(4) < [1, 0.5, 0.3, 0.04]).tolist():
            episode, step = where[agent][0], where[agent][1] + 1
            if step == length(agent, episode):
                endings.append((agent, episode, step))
                episode, step = episode + 1, 0
            waiting.append((agent, episode, step))
            where[agent] = episode, step
        seen = np.float32(endings + waiting)
        rewards = np.float32([reward(a, e, s - 1) * (s > 0) for a, e, s in endings + waiting])
        terminated = np.array([ending[1] % 2 == 0 for ending in endings], bool)
        step = Step(
            seen[:, 0].astype(int), {"observation": seen}, rewards, terminated, costs=2 * rewards
        )
        replay.add(step, recurrent_state.observe(step))
        policy.schedule_exploration(replay.frames)
        slots, choices, _ = actor.act(step, recurrent_state)
        replay.record(slots, recurrent_state.store(slots, choices))
        chose |= dict(zip(waiting, choices.tolist(), strict=True))
    return replay, policy, chose


def served(replay, updates=1, progress=0, error=lambda batch: batch.rewards):
    batches = []
    replay.new_frames = 10**6
    for batch in replay.batches(progress, updates, relabel=None):
        replay.feedback({"error": error(batch)})
        batches.append(batch)
    return batches


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("buffer_size", [23, 1000])
def test_returns_follow_each_agents_own_steps_as_agents_interleave_and_the_ring_wraps(
    seed, prioritized, buffer_size
):
    settings = {"prioritized": prioritized, "buffer_size": buffer_size, "n_step": 3, "gamma": 0.5}
    replay, _, chose = play(seed, **settings)
    ring = replay.tape
    held = {tuple(row) for row in ring.observations[0][: ring.size].astype(int).tolist()}
    assert len(held) == ring.size  # each is stored once
    drawn = set()
    for batch in served(replay, updates=3):
        for row, seen in enumerate(batch.inputs.vector.int().tolist()):
            agent, episode, step = seen
            count = sum((agent, episode, step + ahead) in held for ahead in (1, 2, 3))
            total = sum(0.5**ahead * reward(agent, episode, step + ahead) for ahead in range(count))
            ends = step + count == length(agent, episode) and episode % 2 == 0
            assert count > 0
            assert batch.next_inputs.vector[row].tolist() == [agent, episode, step + count]
            assert (batch.rewards[row], batch.costs[row]) == (total, 2 * total)
            assert batch.discounts[row] == (0 if ends else 0.5**count)
            assert batch.choices[row].tolist() == chose[tuple(seen)]
            drawn.add(tuple(seen))
    assert ring.decisions == sum((a, e, s + 1) in held for a, e, s in held)
    assert buffer_size > 23 or len(drawn) == ring.decisions


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize(("burn_in", "buffer_size"), [(0, 1000), (2, 1000), (3, 40)])
def test_a_sequence_gives_the_recurrent_states_that_the_agents_had(cell, burn_in, buffer_size):
    memory = {"rnn": True, "cell": cell, "memory_size": 3, "sequence_length": 3, "burn_in": burn_in}
    replay, policy, chose = play(0, n_step=2, buffer_size=buffer_size, **memory)
    [batch], compared = served(replay), 0
    for inputs in (batch.inputs, batch.next_inputs):
        after_burn_in = inputs.vector[len(inputs.memory) * burn_in :]
        seen = after_burn_in[inputs.window.output_rows].int().tolist()
        remembered = policy.network.step(inputs)[1][0].tolist()
        for place, got, weight in zip(map(tuple, seen), remembered, batch.weights, strict=True):
            if weight and place in chose:
                assert got == pytest.approx(chose[place][1:], abs=1e-5)
                compared += 1
    assert compared > len(batch.weights)
    assert batch.weights.mean() == pytest.approx(1)


def test_the_burn_in_shapes_the_memory_and_has_no_gradient():
    replay, policy, _ = play(0, rnn=True, memory_size=3, sequence_length=2, burn_in=2)
    inputs = served(replay)[0].inputs
    seen, burn_in = inputs.vector.requires_grad_(), 2 * len(inputs.memory)
    outputs = policy.network(inputs)
    outputs.sum().backward()
    assert (seen.grad[:burn_in].any(), seen.grad[burn_in:].any()) == (False, True)
    other = torch.cat([-seen[:burn_in], seen[burn_in:]])
    assert not torch.allclose(policy.network(inputs._replace(vector=other)), outputs)


@pytest.mark.parametrize("capacity", [5, 600, 100_000])
def test_rows_are_drawn_in_proportion_to_their_priorities(capacity):
    priorities, rows = Priorities(capacity), np.array([0, 2, capacity // 2 + 1, capacity - 1])
    priorities[np.arange(capacity)] = 7.0
    priorities[np.arange(capacity)] = 0.0
    priorities[rows] = np.array([1, 2, 3, 4])
    drawn, counts = np.unique(
        priorities.sample(40_000, np.random.default_rng(0)), return_counts=True
    )
    assert drawn.tolist() == rows.tolist()
    assert counts / 40_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


@pytest.mark.parametrize(("progress", "power"), [(0, 0.4), (1, 1)])
def test_frequencies_and_weights_follow_the_errors(progress, power):
    replay, *_ = play(0, ticks=30, prioritized=True, priority_power=0.5, batch_size=8000)

    def error(batch):
        return 1.0 + 8 * (batch.inputs.vector[:, 0] == 0)  # so the first agent's priority is 3

    _, batch = served(replay, 2, progress, error)
    ring, first = replay.tape, batch.inputs.vector[:, 0] == 0
    own = ((ring.observations[0][:, 0] == 0) & (ring.next >= 0)).sum()
    assert first.float().mean() == pytest.approx(3 * own / (2 * own + ring.decisions), abs=0.02)
    assert batch.weights[first].tolist() == pytest.approx([3**-power] * first.sum(), rel=1e-4)
    assert (batch.weights[~first] == 1).all()


@pytest.mark.parametrize("error", [None, 0.5, torch.zeros(3), np.zeros(128)])
def test_prioritized_replay_refuses_an_update_without_a_tensor_of_errors(error):
    replay, *_ = play(0, ticks=10, prioritized=True, batch_size=128)
    with pytest.raises(trainers.UserError, match="a tensor with each row's TD error"):
        served(replay, error=lambda _: error)


def test_images_are_kept_as_bytes_in_little_more_than_their_own_size():
    shape = Spec({"camera": Sensor((8, 8, 3), "uint8")}, branches=(2,))
    replay = replay_for(build("dqn", shape, buffer_size=1000, prioritized=True, hidden=(4,)))
    seen = {"camera": np.ones((1, 8, 8, 3), "u1")}
    replay.add(Step(np.array([0]), seen, np.zeros(1, "f"), np.zeros(0, bool)))
    held = [*vars(replay.tape).values(), *replay.tape.observations, *replay.priorities.levels]
    assert (
        192_000
        < sum(array.nbytes for array in held if isinstance(array, np.ndarray))
        < 1.1 * 192_000
    )


def test_a_branch_that_a_final_state_masks_entirely_is_unmasked():
    replay = replay_for(build("dqn", spec(3, 0, (2, 2)), **SMALL))
    one = np.array([0]), {"": np.ones((1, 3), "f")}
    replay.add(Step(*one, np.zeros(1, "f"), np.zeros(0, bool)))
    replay.add(Step(*one, np.zeros(1, "f"), np.zeros(1, bool), np.array([[0, 0, 0, 1]], bool)))
    [batch] = served(replay)
    assert (batch.masks.all(), batch.next_masks[0].tolist()) == (True, [True, True, False, True])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"buffer_size": 10**12}, r"1,000,000,000,000 rows takes 27,000.0 GB.*buffer_size below"),
        ({"buffer_size": 9}, "holds 9 rows, and one step brings 8"),
    ],
)
def test_a_buffer_that_cannot_serve_is_refused_at_the_start(settings, message):
    with pytest.raises(trainers.UserError, match=message):
        trainers.train(Toy(0, (2,)), "dqn", progress=False, **settings)


def test_a_containers_limit_counts_in_place_of_its_hosts_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_limit, "LIMITS", (tmp_path / "absent", limit := tmp_path / "limit"))
    for unlimited in ("max\n", f"{2**63 - 4096}\n"):
        limit.write_text(unlimited)
        memory_limit.require_memory([memory_limit.Footprint(1_600_001, 100)])
    limit.write_text("200000000\n")
    memory_limit.require_memory([memory_limit.Footprint(1_600_000, 100)])
    with pytest.raises(trainers.UserError, match=r"container's 200 MB.*below 1,600,000"):
        memory_limit.require_memory([memory_limit.Footprint(1_600_001, 100)])


@pytest.mark.parametrize(("rate", "updates"), [(0.01, 4), (0.25, 100), (2, 800)])
def test_updates_keep_pace_with_the_frames_after_the_prefill(monkeypatch, rate, updates):
    calls = []
    monkeypatch.setattr(
        DQN, "update", lambda _, batch, __: calls.append(1) or {"error": batch.rewards}
    )
    settings = {"prefill_steps": 80, "updates_per_frame": rate, "rollout": 1, "hidden": [4]}
    trainers.train(Toy(0, (2,)), "dqn", frames=480, progress=False, **settings)
    assert len(calls) == updates


def test_a_budget_of_updates_is_met_exactly(monkeypatch):
    calls = []
    monkeypatch.setattr(
        DQN, "update", lambda _, batch, __: calls.append(1) or {"error": batch.rewards}
    )
    trainers.train(Toy(0, (2,)), "dqn", updates=13, prefill_steps=0, progress=False)
    assert len(calls) == 13


def test_curiosity_rewards_each_step_of_a_return(monkeypatch):
    seen, env = [], Toy(0, (2,), length=1000)
    monkeypatch.setattr(
        DQN, "update", lambda _, batch, __: seen.append(batch) or {"error": batch.rewards}
    )
    env.reward = lambda rows, _: 0 * rows[:, 0]
    settings = {"curiosity": 0.1, "n_step": 3, "gamma": 1, "normalize_rewards": False}
    result = trainers.train(env, "dqn", updates=1, progress=False, **settings)
    assert seen[0].rewards.mean() == pytest.approx(0.3, rel=0.3)
    assert not result.return_mean
