"""What tells Ape-X from prioritized DQN, and R2D2 from Ape-X."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from envs import Step
from tests.trainers.algorithms.test_replay_learning import learn
from tests.trainers.networks.test_recurrent import Recall
from tests.trainers.toys import build, spec, stir, transitions
from trainers.algorithms.r2d2 import rescaled, unscaled
from trainers.experience.recurrent_state import RecurrentState

TWO = spec(3, 0, (2,))
SMALL = {"hidden": (4,), "prefill_steps": 0, "normalize_rewards": False, "gamma": 0.5}


def step(slots, reward=0.0, terminated=()):
    seen = {"observation": np.ones((len(slots), 3), "f")}
    return Step(np.array(slots), seen, np.full(len(slots), reward, "f"), np.bool_(terminated))


@pytest.mark.parametrize(
    ("worker", "slots", "powers"),
    [((0, 1), [3, 0, 1, 2], [2.5, 1, 2, 1.5]), ((1, 2), [0, 1], [2, 2.5])],
)
def test_each_actor_has_its_own_fixed_epsilon(worker, slots, powers):
    policy = build("apex", TWO, **SMALL, epsilon=0.5, epsilon_power=2).policy
    state, (best,) = RecurrentState(policy.state_width), policy.act(np.ones((1, 3), "f")).ravel()
    for frames in (0, 10**9):
        policy.schedule_exploration(frames)
        actor = policy.actor(np.random.default_rng(0))
        actor.worker = worker
        _, _, actions = actor.act(step(slots * 5000), state)
        rates = 2 * (actions.reshape(5000, -1) != best).mean(0)  # half of the random ones are best
        assert rates == pytest.approx(0.5 ** np.array(powers), rel=0.12)


def test_an_actor_stores_the_values_of_its_action_and_of_the_best():
    policy = stir(build("apex", TWO, **SMALL).policy)
    values = (
        policy.returns(policy.inputs({"observation": torch.ones(1, 3)})).detach().numpy().ravel()
    )
    _, choices, _ = policy.actor(np.random.default_rng(0)).act(step([0] * 50), RecurrentState(1))
    assert {*choices[:, 0]} == {0, 1}
    assert choices[:, 1] == pytest.approx(values[choices[:, 0].astype(int)], rel=1e-5)
    assert choices[:, 2] == pytest.approx([values.max()] * 50, rel=1e-5)


def filled(name, values, is_terminal=True, pauses=(), **settings):
    """One episode that pays 1 a step. `values` are those of each action, and of the best."""
    algorithm = build(name, TWO, **SMALL | settings, priority_power=1)
    buffer = algorithm.Buffer(algorithm.policy.buffer_spec(), algorithm.policy, algorithm.settings)
    memory = np.zeros((1, algorithm.settings.recurrent_width), "f")
    for time, each in enumerate(values):
        buffer.add(step([0], reward=time > 0), memory)
        if time in pauses:
            buffer.give_first_priorities()
        buffer.record(np.zeros(1, int), np.float32([[0, *each]]))
    buffer.add(step([0], 1, [is_terminal]), memory)
    return buffer, buffer.batches(0, 1, None)


@pytest.mark.parametrize("pauses", [(), (1, 2, 3), (2,)])
def test_new_rows_arrive_with_their_own_priorities(pauses):
    buffer, _ = filled("apex", [(0, 9), (1, 9), (7, 8), (3, 4)], pauses=pauses, n_step=2)
    errors = [1.5 + 8 / 4 - 0, 1.5 + 4 / 4 - 1, 7 - 1.5, 3 - 1, 0]
    assert buffer.priorities[np.arange(5)] == pytest.approx(errors, abs=1e-5)


def test_a_first_priority_bootstraps_past_a_time_limit():
    buffer, _ = filled("apex", [(0, 4)], is_terminal=False)
    assert buffer.priorities[np.arange(1)] == pytest.approx([1 + 4 / 2], abs=1e-5)


def test_value_rescaling_inverts_exactly():
    x = torch.logspace(-6, 6, 200) * torch.tensor([1, -1]).repeat(100)
    exact = x.sign() * ((x.double().abs() + 1).sqrt() - 1) + 1e-3 * x
    assert_close(rescaled(x), exact.float(), rtol=1e-6, atol=0)
    assert_close(unscaled(rescaled(x)), x, rtol=2e-6, atol=0)
    assert unscaled(rescaled(np.array([0.0, -3, 1e9]))) == pytest.approx([0, -3, 1e9], rel=1e-12)


def test_r2d2s_target_is_rescaled_after_the_reward_is_added():
    """h(8) is 2.008, and h(11 + 8 / 2) is 3.015. A row with no weight has no error."""
    batch = transitions([[0]] * 2, rewards=[11.0] * 2, discounts=[0.5] * 2, weights=[1.0, 0])
    q, next_q = torch.zeros(2, 1, 1), torch.full((2, 1, 1), 2.008)
    _, errors = build("r2d2", TWO).td_losses(q, next_q, batch, None)
    assert errors.tolist() == pytest.approx([3.015, 0])


def test_a_sequences_priority_mixes_its_largest_and_mean_errors():
    """With no discount, each target is h(1)."""
    values, lengths = [(rescaled(1) + error, 0) for error in (1, 4)], {"sequence_length": 3}
    buffer, batches = filled("r2d2", values, gamma=0, batch_size=3, **lengths)
    assert buffer.priorities[np.arange(2)] == pytest.approx([1, 0.9 * 4 + 0.1 * 2.5], rel=1e-5)
    while next(batches).weights[1] == 0:  # until it starts at the first row
        batches = buffer.batches(0, 1, None)
    buffer.feedback({"error": torch.tensor([10.0, 2, 0])})
    assert buffer.priorities[np.arange(3)] == pytest.approx([9.6, 9.6, 0], rel=1e-5)


def test_r2d2_recalls_a_cue_where_apex_stays_at_chance():
    memory = {"sequence_length": 6, "burn_in": 2, "gamma": 0.9}
    assert learn(Recall(), "r2d2", updates=300, **memory)[1] > 0.9
    assert learn(Recall(), "apex", updates=300, **memory)[1] < 0.7
