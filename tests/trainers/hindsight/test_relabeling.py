"""What a replay buffer serves with `her`. In `Line`, a state or a goal is (episode, step)."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

import envs
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.goals import outcomes, relabeler
from envs.gymnasium.vector import VectorEnv
from tests.trainers.hindsight.goals import (
    FAR,
    KEYS,
    EndingLine,
    Line,
    Pictured,
    SilentLine,
    filled,
    served,
    transitions,
)
from trainers.experience.tape import NOWHERE


@pytest.fixture(autouse=True)
def warnings_repeat():
    outcomes._warn_once.cache_clear()


def outcomes_of(replay):
    """The relabeled rows' (reaches its goal, reward, discount), and the step that each leads to."""
    return {
        (state == goal, reward, discount, state[1])
        for _, goal, state, _, reward, discount in transitions(replay)
        if goal[0] != FAR
    }


def kinds_of(replay):
    return {outcome[:3] for outcome in outcomes_of(replay)}


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("buffer_size", [13, 50, 1000])  # the first holds no whole episode
@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("task", [Line, EndingLine])
def test_a_goal_is_achieved_later_in_the_episode_and_its_reward_and_ending_are_worked_out_again(
    task, n_step, buffer_size, prioritized
):
    replay = filled(task, 38, n_step=n_step, buffer_size=buffer_size, prioritized=prioritized)
    reached = 0
    for (episode, step), goal, later, next_goal, reward, discount in transitions(replay):
        assert (next_goal, later[0]) == (goal, episode)
        if goal[0] == FAR:
            assert (reward, discount) == (
                -2 + 2 * 0.5 ** (later[1] - step),
                0.5 ** (later[1] - step),
            )
            continue
        assert goal[0] == episode
        assert step < goal[1] <= 6
        last = min(step + n_step, goal[1] if task is EndingLine else 6)
        steps = range(int(step) + 1, int(last) + 1)
        assert later[1] == last
        assert reward == sum(0.5**i * (1 if at == goal[1] else -1) for i, at in enumerate(steps))
        assert discount == (0 if task is EndingLine and last == goal[1] else 0.5 ** len(steps))
        reached += last >= goal[1]
    assert reached


@pytest.mark.parametrize(("goals", "share"), [(1, 1 / 2), (4, 4 / 5)])
def test_k_of_every_k_plus_1_rows_are_relabeled_and_every_later_step_is_as_likely(goals, share):
    rows = [*transitions(filled(partial(Line, 3), 601, her_goals=goals), 60)]
    assert np.mean([goal[0] != FAR for _, goal, *_ in rows]) == pytest.approx(share, abs=0.02)
    from_start = [int(goal[1]) for state, goal, *_ in rows if goal[0] != FAR and state[1] == 0]
    assert np.bincount(from_start)[1:] / len(from_start) == pytest.approx([1 / 3] * 3, abs=0.07)


@pytest.mark.parametrize("task", [Line, EndingLine])
def test_a_sequence_has_one_goal_from_its_burn_in_to_its_targets(task):
    replay = filled(task, rnn=True, sequence_length=4, burn_in=2, n_step=2, batch_size=64)
    for batch in served(replay):
        seen = batch.next_inputs.vector.view(-1, 16, 6)
        assert (seen[:, :, 2:4] == seen[0, :, 2:4]).all()
        assert (batch.inputs.vector == batch.next_inputs.vector[: 6 * 16]).all()
        now = batch.inputs.vector[2 * 16 :]
        later = batch.next_inputs.vector[2 * 16 :][batch.next_inputs.window.output_rows]
        relabeled = now[:, 2] != FAR
        assert relabeled.any()
        assert ((batch.weights > 0) == (now[:, 1] < now[:, 3]))[relabeled].all()
        for row in (relabeled & (batch.weights > 0)).nonzero().ravel().tolist():
            step, goal = int(now[row, 1]), int(now[row, 3])
            last = min(step + 2, goal if task is EndingLine else 6)
            paid = [1 if at == goal else -1 for at in range(step + 1, last + 1)]
            assert (later[row, 1], batch.rewards[row]) == (last, paid[0] + 0.5 * sum(paid[1:]))
            assert (batch.discounts[row] == 0) == (task is EndingLine and last == goal)


@pytest.mark.parametrize(
    ("options", "discount"),
    [
        ({}, 0),
        ({"goal_step": 4, "success_ends": True}, 0),
        ({"goal_step": 4}, 0.5),
    ],
    ids=["no success yet", "success ends", "success goes on"],
)
def test_without_compute_terminated_a_sparse_goal_ends_episodes_unless_real_ones_do_not(
    options, discount
):
    replay = filled(partial(SilentLine, **options))
    assert kinds_of(replay) == {(True, 1, discount), (False, -1, 0.5)}


def test_a_compute_terminated_that_is_left_abstract_counts_as_none():
    class Abstract(Line):
        def compute_terminated(self, *_):
            raise NotImplementedError

    replay = filled(partial(Abstract, goal_step=4, success_ends=True))
    assert kinds_of(replay) == {(True, 1, 0), (False, -1, 0.5)}


def test_a_dense_goal_ends_an_episode_only_from_as_far_as_real_ones_have():
    class Near(SilentLine):
        def step(self, action):
            seen, reward, *_ = super().step(action)
            return seen, reward, reward >= -1, False, {"is_success": reward >= -1}

        def compute_reward(self, achieved_goal, desired_goal, info):
            return -np.abs(achieved_goal - desired_goal).sum()

    kinds = {row[4:] for row in transitions(filled(partial(Near, goal_step=5)))}
    assert kinds == {(0, 0), (-1, 0), (-2, 0.5), (-3, 0.5), (-4, 0.5)}
    assert {row[5] for row in transitions(filled(partial(Near, goal_step=9), 7))} == {0.5}


def test_a_crash_keeps_its_penalty_and_its_ending_under_every_goal(caplog):
    class Crashing(Line):
        def step(self, action):
            seen, reward, _, crashed, info = super().step(action)
            return seen, reward - 5 * crashed, crashed, False, info

    assert outcomes_of(filled(partial(Crashing, 2))) == {
        *((True, 1, 0.5, 1), (False, -1, 0.5, 1)),
        (True, 1 - 5, 0, 2),
    }
    assert "other rewards" not in caplog.text


def test_a_cost_that_compute_reward_leaves_out_is_kept_with_a_warning(caplog):
    class Costly(Line):
        def pay(self, state, info):
            return super().pay(state, info) - 0.25

    assert kinds_of(filled(Costly)) == {(True, 0.75, 0.5), (False, -1.25, 0.5)}
    assert caplog.text.count("gives other rewards than its compute_reward") == 1


@pytest.mark.parametrize("counts_at_once", [False, True])
def test_a_goal_that_changes_within_an_episode_leaves_no_trace_in_other_goals_rewards(
    counts_at_once, caplog
):
    class Moving(Line):
        def step(self, action):
            moved = np.float64([self.episode, self.steps + 1 + self.steps % 2])
            self.goal = moved if counts_at_once else self.goal
            _, *results = super().step(action)
            self.goal = moved
            return self.observe(), *results

    replay = filled(Moving)
    assert {*replay.tape.goal_rewards[replay.tape.known_steps > 0].ravel()} == {-1, 1}
    assert "other rewards" not in caplog.text


class Taxed(Line):
    """It reuses one `info`, and the array in it."""

    def report(self):
        info = vars(self).setdefault("info", {"tax": np.zeros(1)})
        info["tax"][0] = self.steps
        return info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) * info["tax"]


class TaxedInBatches(Taxed):
    def pay(self, state, info):
        return self.compute_reward(state[None], self.goal[None], [info])[0]

    def compute_reward(self, achieved_goal, desired_goal, infos):
        taxes = np.array([info["tax"][0] for info in infos])
        return np.where((achieved_goal == desired_goal).all(axis=1), taxes, -taxes)


@pytest.mark.parametrize("task", [Taxed, TaxedInBatches])
def test_compute_reward_gets_each_steps_own_info_whether_it_takes_rows_or_batches(task):
    found = outcomes_of(filled(task))
    assert len(found) == 11
    assert all(reward == (step if reaches else -step) for reaches, reward, _, step in found)


def test_a_wrappers_compute_reward_comes_before_the_environments():
    class Doubled(gymnasium.Wrapper):
        def step(self, action):
            seen, reward, *rest = self.env.step(action)
            return seen, 2 * reward, *rest

        def compute_reward(self, *arguments):
            return 2 * self.env.compute_reward(*arguments)

    replay = filled(lambda: wrappers.RecordEpisodeStatistics(Doubled(EndingLine())))
    assert kinds_of(replay) == {(True, 2, 0), (False, -2, 0.5)}


def test_the_only_instance_is_left_as_it_was():
    robot = Line()
    assert kinds_of(filled(envs.make(wrappers.RecordEpisodeStatistics(robot))))
    assert "step" not in vars(robot)


def test_relabeled_rewards_are_clipped_and_scaled_as_real_ones_are():
    replay = filled(Line, reward_clip=0.5, reward_scale=6)
    assert kinds_of(replay) == {(True, 3, 0.5), (False, -3, 0.5)}


def test_a_relabeled_bonus_shrinks_as_a_real_one_does():
    class Jackpot(Line):
        def __init__(self):
            super().__init__(length=50, goal_step=50)
            self.action_space = spaces.Box(-1, 1, (12,))

        def compute_reward(self, achieved_goal, desired_goal, info):
            return 1000.0 if np.array_equal(achieved_goal, desired_goal) else 0.1

    ring = filled(Jackpot, 408, "sac", automatic=("reward_clip",)).tape
    rows = ring.newest(150)
    assert ring.goal_rewards[rows[ring.known_steps[rows] > 0]].max() == ring.rewards[rows].max() < 2


def test_rows_with_new_goals_keep_the_highest_priority_in_place_of_their_actors():
    replay = filled(Line, 9, "apex", reward_scale=0.5)
    rows = np.arange(replay.tape.size)
    rows = rows[replay.tape.next[rows] != NOWHERE]
    replay.tape.choices[rows] = 0
    is_relabeled, highest = replay.tape.known_steps[rows] > 0, replay.priorities.highest
    replay.give_first_priorities()
    assert 0 < is_relabeled.mean() < 1
    assert ((replay.priorities[rows] == highest) == is_relabeled).all()


def test_a_task_with_no_real_reward_yet_is_scaled_by_its_relabeled_returns():
    class Prize(EndingLine):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return 0.02 * np.array_equal(achieved_goal, desired_goal)

    rewards = [row[4] for row in transitions(filled(Prize, normalize_rewards=True))]
    assert sorted({*rewards}) == pytest.approx([0, 10])


def test_a_bonus_sees_the_relabeled_goal_and_ending():
    def bonus(steps, _):
        return replace(steps, rewards=100 * steps.inputs.vector[:, 3] + 10 * steps.terminal)

    for _, goal, state, _, reward, _ in transitions(filled(EndingLine), relabel=bonus):
        assert reward == 100 * goal[1] + (11 if state == goal else -1)


def test_the_normalizer_spans_the_relabeled_goals_though_the_real_one_never_changes():
    [batch] = served(filled(Line, normalize=True), 1)
    assert batch.inputs.vector[:, 2:4].abs().max() < 4


def test_hiros_manager_has_hindsight_and_its_worker_has_none():
    replay = filled(partial(EndingLine, continuous=True), algorithm="hiro", goal_steps=4)
    replay.tape.choices[:, -1] = 3  # as if a goal were set at every step
    [(worker, segments)] = served(replay, 1)
    assert (worker.inputs.vector[:, 2] == FAR).all()
    manager = segments.transitions
    later = manager.next_inputs.vector
    assert (reached := (later[:, :2] == later[:, 2:4]).all(1)).any()
    assert ((manager.discounts == 0) == reached).all()


def test_a_discrete_goal_reaches_compute_reward_as_the_environment_gave_it():
    class Cells(Line):
        observation_space = spaces.Dict(dict.fromkeys(KEYS, spaces.Discrete(8)))

        def observe(self):
            self.goal = 7
            return {"observation": 0, "achieved_goal": self.steps, "desired_goal": 7}

        def step(self, action):
            self.steps += 1
            return self.observe(), 0, False, self.steps == 6, {}

        def compute_reward(self, achieved_goal, desired_goal, info):
            return int(desired_goal in {achieved_goal})

    [batch] = served(filled(Cells), 1)
    achieved, desired, _ = batch.next_inputs.vector.view(-1, 3, 8).argmax(2).T
    assert batch.rewards.any()
    assert (achieved <= desired).all()
    assert (batch.rewards == (achieved == desired)).all()


def test_a_relabeled_goal_fills_all_of_its_stacked_frames():
    [batch] = served(filled(envs.make(Line, 2, frame_stack=3)), 1)
    achieved, desired, _ = batch.next_inputs.vector.view(-1, 3, 3, 2).unbind(1)
    assert (desired == desired[:, :1]).all()
    assert ((batch.rewards == 1) == (achieved[:, -1] == desired[:, 0]).all(1)).all()
    [batch] = served(filled(envs.make(Pictured, 2, frame_stack=3)), 1)
    achieved, desired, _ = batch.next_inputs.sensors
    assert (desired == desired[..., :1]).all()
    assert (batch.rewards == 1).any()
    assert ((batch.rewards == 1) == (achieved[:, 0, 0, -1] == desired[:, 0, 0, 0])).all()


def test_an_episode_that_never_ends_is_relabeled_in_parts(monkeypatch):
    monkeypatch.setattr(relabeler, "MAX_STEPS", 5)
    rows = [row for row in transitions(filled(partial(Line, 10**6), n_step=3)) if row[1][0] != FAR]
    assert rows
    for (_, step), (_, goal), (_, later), _, reward, _ in rows:
        end = step - step % 5 + 5
        assert (step < goal <= end, later) == (True, min(step + 3, end))
        assert (reward > 0) == (goal == step + 1)


def test_workers_relabel_as_one_process_does():
    factory = EnvFactory("line", maker=EndingLine)
    one, two = (served(filled(VectorEnv(factory, 3, 0, count)), 1)[0] for count in (1, 2))
    assert torch.equal(one.inputs.vector, two.inputs.vector)
    assert torch.equal(one.rewards, two.rewards)


class Halved(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, reward / 2, *rest


class Shifted(gymnasium.ObservationWrapper):
    def observation(self, observation):
        observation["achieved_goal"] += 1
        return observation


def altered(**members):
    return type("Altered", (Line,), members)


def with_goals(achieved, desired):
    return altered(observation_space=spaces.Dict(achieved_goal=achieved, desired_goal=desired))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: envs.make("CartPole-v1", 1), "observes 'observation'. Add those keys"),
        (lambda: envs.make(wrappers.FlattenObservation(Line())), "wrapper that flattens"),
        (lambda: envs.make(altered(compute_reward=None)()), "has no compute_reward"),
        (lambda: envs.make(Line(), action_repeat=2), "action_repeat sums several"),
        (lambda: envs.make(gymnasium.vector.SyncVectorEnv([Line])), "in place of a vector env"),
        (lambda: envs.make(wrappers.NormalizeReward(Line())), r"\(NormalizeReward\) changes its r"),
        (lambda: envs.make(Halved(Line())), r"\(Halved\) changes its rewards"),
        (lambda: envs.make(Shifted(Line())), r"\(Shifted\) changes its achieved_goal"),
        (lambda: envs.make(wrappers.FrameStackObservation(Line(), 2)), "changes its achieved_goal"),
        (lambda: envs.make(with_goals(spaces.Discrete(2), spaces.Discrete(3))()), "same space"),
        (lambda: envs.make(with_goals(*[Line.observation_space] * 2)()), "are nested"),
        (lambda: envs.make(altered(compute_reward=lambda *_: -1)(2)), "compare its two arguments"),
        (
            lambda: envs.make(altered(pay=lambda *_: 0, compute_reward=lambda *_: np.nan)()),
            "one finite number for each",
        ),
        (
            lambda: envs.make(altered(pay=lambda *_: 0, compute_reward=lambda *_: 1 / 0)()),
            r"failed in compute_reward\(\), which her calls.*ZeroDivisionError",
        ),
    ],
)
def test_a_task_that_cannot_be_relabeled_is_refused(make, message):
    with make() as env, pytest.raises(UserError, match=message):
        env.relabel_goals(4, 1)
        env.reset()
        for _ in range(25):
            env.step({"agent": np.zeros((1, 1), np.float32)})
