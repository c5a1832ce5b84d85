import numpy as np
import pytest
import torch

from tests.trainers.crews import report
from tests.trainers.toys import build, spec
from trainers.algorithms.ma_ddpg.buffer import TeamReplayBuffer
from trainers.algorithms.poca.buffer import GroupRolloutBuffer
from trainers.checkpoint import state
from trainers.checkpoint.migrations import early
from trainers.experience.groups import Members


@pytest.mark.parametrize("seed", range(20))
def test_a_member_is_grouped_with_exactly_the_rows_of_its_group(seed):
    random = np.random.default_rng(seed)
    here, there = (
        Members(random.permutation(count), random.integers(4, size=count))
        for count in random.integers(9, size=2)
    )
    for group, found in zip(there.groups, here.grouped_with(there), strict=True):
        assert {*found} - {-1} == {row for row, own in zip(*here, strict=True) if own == group != 0}


def rollouts(*steps):
    algorithm = build("poca", spec(1, 1), normalize=False)
    policy = algorithm.policy
    buffer = GroupRolloutBuffer(policy.buffer_spec(), policy, algorithm.settings)
    for step in steps:
        buffer.add(step)
    return buffer


def groups_and_rewards(buffer):
    """By each row's observation: those of its group's present members, and its reward."""
    with buffer.rollout() as rollout:
        seen = torch.cat([rollout.inputs.vector, rollout.last_inputs.vector])[:, 0].int()
    rows = zip(seen.tolist(), *rollout.group_rows(torch.arange(len(seen))), strict=True)
    members = {own: {*seen[seats[there]].tolist()} for own, seats, there in rows}
    return members, dict(zip(seen.tolist(), rollout.rewards.tolist(), strict=False))


def test_a_row_knows_its_group_as_members_leave_and_join():
    members, _ = groups_and_rewards(
        rollouts(
            report([(0, 7, 10, 0), (1, 7, 11, 0), (2, 8, 12, 0), (3, 0, 13, 0), (4, 0, 14, 0)]),
            report([(1, 7, 21, 0)], ended=[(0, 0, 20, 0)]),  # which no longer names its group
            report([(0, 8, 30, 0), (1, 7, 31, 0)]),
            report([(0, 8, 43, 0), (1, 7, 44, 0)], ended=[(1, 7, 41, 0)], cut=[(0, 8, 40, 0)]),
        )
    )
    assert members == {
        **{10: {10, 11}, 11: {10, 11}, 12: {12}, 13: {13}, 14: {14}},
        **{20: {21}, 21: {21}, 30: {30, 12}, 31: {31}},
        **{41: set(), 40: {40, 12}, 43: {43, 12}, 44: {44}},
    }


def test_a_member_earns_what_its_group_does_while_it_waits():
    _, rewards = groups_and_rewards(
        rollouts(
            report([(0, 1, 10, 0), (1, 1, 11, 0), (2, 0, 12, 0), (3, 0, 13, 0)]),
            report([(0, 1, 20, 1), (2, 0, 22, 32), (3, 0, 23, 64)]),
            report([(0, 1, 30, 2), (1, 1, 31, 4)], group_rewards=[8, 8]),
            report([(0, 1, 41, 0)], ended=[(0, 1, 40, 16)]),
            report([(0, 1, 50, 0), (1, 1, 51, 0)]),
        )
    )
    assert rewards == {10: 1, 12: 32, 13: 64, 20: 14, 11: 15, 30: 16, 31: 16, 41: 0}


def test_the_rows_that_are_kept_for_the_next_rollout_keep_their_group():
    buffer = rollouts(*(report([(0, 1, seen, 0), (1, 1, seen + 1, 0)]) for seen in (10, 20)))
    groups_and_rewards(buffer)
    buffer.add(report([(1, 1, 31, 0)]))
    assert groups_and_rewards(buffer)[0] == {20: {20, 21}, 21: {20, 21}, 31: {20, 31}}


def replays(**more):
    shape, team = spec(1, 1), {}
    for name in ("one", "many"):
        settings = {"normalize": False, "buffer_size": 12, "prefill_steps": 0, "n_step": 2}
        algorithm = build("ma_ddpg", shape, hidden=(2,), **settings, **more)
        policy = algorithm.policy
        team[name] = TeamReplayBuffer(policy.buffer_spec(), policy, algorithm.settings)
    for replay in team.values():
        replay.join(team)
    for tick in range(9):  # "many" holds the last four ticks
        team["one"].add(report([(0, 5, tick, 0)]))
        team["many"].add(report([(slot, 5 + slot // 2, 100 * slot + tick, 0) for slot in range(3)]))
        for replay in team.values():
            replay.link(team)
        team["many"].record(np.arange(3), np.full((3, 1), -tick))
    return team


def served(replay):
    [batch] = replay.batches(progress=0, limit=1, relabel=None)
    replay.feedback({"error": batch.rewards + 1})
    return batch


def test_priorities_skip_rows_whose_teammates_are_overwritten():
    replay = replays(prioritized=True)["one"]
    assert (served(replay).weights > 0).float().mean() < 0.5
    assert (served(replay).weights > 0).float().mean() > 0.98


def test_a_replayed_row_has_its_teammates_or_no_weight_once_they_are_overwritten():
    batch = served(replays()["one"])
    ticks, (own_kind, now) = batch.inputs.vector, batch.inputs.teammates
    _, later = batch.next_inputs.teammates
    assert own_kind is None
    assert batch.weights.tolist() == (ticks[:, 0] >= 5).tolist()
    held = batch.weights > 0
    assert {*ticks[held, 0].tolist()} == {5, 6, 7}
    mates = torch.tensor([0, 100])
    assert now.inputs.vector[held, :, 0].equal(ticks[held] + mates)
    assert now.actions[held, :, 0].equal(-ticks[held].expand(-1, 2))
    assert later.inputs.vector[held, :, 0].equal((ticks[held] + 2).clamp_max(8) + mates)


def test_format_4s_table_of_teammates_gives_the_same_groups():
    steps = [
        report([(0, 7, 10, 0), (1, 7, 11, 0), (2, 7, 12, 0), (3, 0, 13, 0)]),
        report([(1, 7, 21, 0)], ended=[(0, 7, 20, 0)], cut=[(2, 7, 22, 0)]),
    ]
    mates = [[2, 1], [2, 0], [1, 0], [-1, -1], [6, 5], [6, -1], [-1, -1], [-1, -1]]
    stored = state.capture(rollouts(*steps))
    del stored["lists"]
    stored["links"] = state.capture({"table": np.array(mates)})
    restored = state.restore(rollouts(), early.with_group_lists(stored))
    assert groups_and_rewards(restored) == groups_and_rewards(rollouts(*steps))
