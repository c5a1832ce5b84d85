"""What tells XQC from SAC, and TD7 from TD3."""

import numpy as np
import pytest
import torch
from torch import nn

import trainers
from envs import Sensor, Spec, Step, UserError
from tests.trainers.toys import Toy, build, spec, transitions, vector
from trainers.algorithms.td7.buffer import Assessment
from trainers.algorithms.xqc.batch_norm import BatchNorm
from trainers.batches import Inputs

ONE = spec(3, 1)
XQC = {"hidden": (), "critic_hidden": (8, 8), "lr": 0.05}
TD7 = {"hidden": (8,), "embedding_size": 4, "lr": 0.05}


def random_batch(rows=16, **columns):
    generator = torch.Generator().manual_seed(0)
    now, later, actions = (torch.randn(rows, n, generator=generator) for n in (3, 3, 1))
    columns = {"rewards": [5.0] * rows, "discounts": [0.5] * rows} | columns
    return transitions(actions.tanh(), now, **columns)._replace(next_inputs=Inputs(later + 10))


def td7_update(algorithm, verdict="replace", was_accepted=False):
    extras = {"verdict": verdict, "was_accepted": was_accepted}
    return algorithm.update(random_batch()._replace(extras=extras), 0)


def test_batch_normalization_equals_torchs():
    ours, theirs = BatchNorm(3), nn.BatchNorm1d(3, eps=1e-3, momentum=0.01)
    x = 2 + 3 * torch.randn(4096, 3, generator=torch.Generator().manual_seed(0))
    for is_training in (True, False):
        expected = theirs.train(is_training)(x)
        torch.testing.assert_close(ours(x, is_training), expected, rtol=1e-4, atol=1e-4)


def test_xqcs_batch_statistics_come_from_current_and_next_rows_together():
    algorithm, batch = build("xqc", ONE, **XQC), random_batch()
    algorithm.update(batch, 0)
    both = torch.cat([batch.inputs.vector, batch.next_inputs.vector]).mean(0)
    for head in algorithm.critics.heads:
        torch.testing.assert_close(head.norms[0].mean[:3], 0.01 * both)


def test_xqcs_weights_return_to_unit_norm_after_each_step():
    algorithm = build("xqc", ONE, **XQC)
    for _ in range(3):
        before = vector(algorithm.critics)
        algorithm.update(random_batch(), 0)
        assert (vector(algorithm.critics) - before).abs().max() > 0.01
        for layer in (layer for head in algorithm.critics.heads for layer in head.layers):
            torch.testing.assert_close(layer.weight.norm(dim=1), torch.ones(len(layer.weight)))


def test_xqcs_target_is_the_lower_twins_distribution_shifted_by_reward_and_entropy():
    settings = {"atoms": 5, "support": (0, 4), "alpha": 0.25, "tune_alpha": False}
    algorithm = build("xqc", ONE, **XQC | settings)
    for head, atom in zip(algorithm.critic_target.module.heads, (4, 2), strict=True):
        head.layers[-1].weight.data.zero_()
        head.layers[-1].bias.data[atom] = 50
    batch = random_batch(2, rewards=[1.0, 1.0], discounts=[0.5, 0])
    targets = algorithm.target_distribution(batch, batch.choices, entropy=torch.full((2,), 2.0))
    expected = [[0, 0, 0.75, 0.25, 0], [0, 1, 0, 0, 0]]  # 1 + 0.5 (2 + 0.25 * 2), and 1
    torch.testing.assert_close(targets, torch.tensor(expected))


def test_td7s_embeddings_learn_to_predict_the_next_one():
    algorithm = build("td7", ONE, **TD7 | {"lr": 0.01})
    losses = [td7_update(algorithm)["embedding_loss"].item() for _ in range(100)]
    assert losses[-1] < 0.1 * losses[0]


def test_td7s_embeddings_get_no_gradient_from_the_critics_or_the_actor():
    first, second = (build("td7", ONE, **TD7, target_period=2) for _ in range(2))
    extras = {"verdict": "replace", "was_accepted": False}
    for _ in range(4):
        for algorithm, reward in ((first, 5.0), (second, -5.0)):
            algorithm.update(random_batch(rewards=[reward] * 16)._replace(extras=extras), 0)
    assert torch.equal(vector(first.embeddings), vector(second.embeddings))
    assert not torch.equal(vector(first.actor), vector(second.actor))


def test_td7s_critics_read_embeddings_one_period_old_and_their_targets_two():
    algorithm, seen = build("td7", ONE, **TD7, target_period=2), []
    for _ in range(5):
        td7_update(algorithm)
        seen.append(vector(algorithm.embeddings))
    assert torch.equal(vector(algorithm.fixed.module), seen[3])
    assert torch.equal(vector(algorithm.fixed_target.module), seen[1])


def test_td7s_next_value_stays_in_the_range_of_earlier_targets():
    algorithm, batch = build("td7", ONE, **TD7, target_period=1), random_batch()
    for expected in (5, 5 + 0.5 * 5, 5 + 0.5 * 7.5):
        for head in algorithm.critic_target.module.heads:
            head.layers[-1].bias.data.fill_(1000)
        assert algorithm.td_target(batch, 0 * batch.choices).tolist() == [expected] * 16
        td7_update(algorithm)


def test_td7s_priorities_have_a_floor_and_its_rows_no_importance_weights():
    algorithm = build("td7", ONE, **TD7, batch_size=64, prefill_steps=0, huber=0.5)
    policy, settings = algorithm.policy, algorithm.settings
    buffer = algorithm.Buffer(policy.buffer_spec(), policy, settings)
    for _ in range(2):
        seen = {"observation": np.zeros((2, 3), "f")}
        buffer.add(Step(np.arange(2), seen, np.zeros(2, "f"), np.zeros(0, bool)))
        buffer.record(np.arange(2), np.float32([[0], [1]]))
    batches = buffer.batches(1, 2, None)
    buffer.feedback({"error": 0.01 + 15.99 * next(batches).choices[:, 0]})
    assert buffer.priorities[np.arange(2)] == pytest.approx([1, 4])  # (16 / 0.5) ** 0.4
    assert next(batches).weights.tolist() == [1] * 64


def test_the_tested_policy_of_td7_is_the_last_candidate_that_was_accepted():
    algorithm, seen = build("td7", ONE, **TD7, actor_period=1), np.ones(3, "f")
    policy = algorithm.policy

    def candidates_action():
        return policy.network(Inputs(torch.ones(1, 3))).tanh().item()

    td7_update(algorithm)
    assert policy.act(seen)[0] == (assessed := candidates_action())
    td7_update(algorithm, "hold")
    assert policy.act(seen)[0] != assessed == candidates_action()
    for verdict in ("accept", "hold", "replace"):
        td7_update(algorithm, verdict, was_accepted=True)
        assert policy.act(seen)[0] == assessed != candidates_action()


def test_a_candidate_is_judged_by_its_worst_whole_episode():
    assessment = Assessment()
    assessment.has_begun = True

    def verdicts(*returns):
        for reward in returns:
            rewards = np.float32([reward, 0])
            assessment.add(Step(np.zeros(2, int), {}, rewards, np.array([True])))
            yield assessment.verdict(episodes=2)

    # Each candidate's first episode was begun by the one before it.
    assert [*verdicts(-99, 5, 7)] == ["hold", "hold", "accept"]
    assert [*verdicts(-99, 4)] == ["hold", "replace"]
    assert [*verdicts(99, 9, 6)] == ["hold", "hold", "accept"]
    assert assessment.best == 6


def test_a_policy_that_gets_worse_late_in_a_run_is_not_the_one_that_td7_returns():
    env = Toy(length=2)
    env.reward = lambda seen, actions: (
        -abs(actions[:, 0] - 0.7) if env.tick < 300 else -3 - 3 * abs(actions[:, 0] + 0.7)
    )
    settings = TD7 | {"lr": 3e-3, "gamma": 0.1, "prefill_steps": 64, "buffer_size": 600}
    settings |= {"updates_per_frame": 0.125, "batch_size": 32, "frames": 6400, "eval_episodes": 0}
    actions = [
        trainers.train(env, "td7", assessment_start=start, progress=False, **settings).policy.act(
            [0, 0]
        )[0]
        for start in (0.2, 1)
    ]
    assert actions[0] > 0.4 > -0.4 > actions[1]


def test_td7_refuses_images():
    with pytest.raises(UserError, match="Choose -a xqc"):
        build("td7", Spec({"camera": Sensor((8, 8, 3), "uint8")}, (-1.0,), (1.0,)))
