import numpy as np
import pytest

from envs.unity.agents import AgentTracker
from envs.unity.transport.protocol import UnityMessage
from tests.envs.unity.scripted import RESET, STEP, actions, decides, ends, history, idle, playing


def rows(steps, behavior="Ball"):
    """(slot, observation, reward, outcome) for each row."""
    step = steps[behavior]
    outcomes = ["terminated" if terminated else "cut" for terminated in step.terminated]
    outcomes += ["waits"] * (len(step.slots) - len(outcomes))
    seen = step.observations["obs_0"][:, 0]
    return list(zip(step.slots, seen, step.rewards, outcomes, strict=True))


def test_the_first_reset_returns_the_first_tick_that_had_agents():
    with playing([[], [ends(3)], [decides(70, 1), decides(90, 2)]]) as (env, player):
        assert list(env.specs) == ["Ball"]
        assert rows(env.reset()) == [(0, 1, 0, "waits"), (1, 2, 0, "waits")]
    assert [command.command for command in player.commands] == [STEP, STEP]


def test_a_step_has_the_types_of_the_contract():
    step = history([[decides(1)], [ends(1), decides(1)]])[1]["Ball"]
    arrays = step.slots, step.observations["obs_0"], step.rewards, step.terminated
    assert [array.dtype for array in arrays] == [np.int64, np.float32, np.float32, bool]
    assert step.masks is None


def test_a_later_reset_resets_the_scene_and_reports_no_ending():
    ticks = [[decides(1), decides(2)], [ends(1, 5, 1), decides(2, 6, reward=3)]]
    with playing(ticks) as (env, player):
        env.reset()
        assert rows(env.reset()) == [(0, 6, 0, "waits")]
    assert player.commands[0].command == RESET


def test_endings_come_first_with_their_last_observation():
    steps = history(
        [
            [decides(1), decides(2), decides(3)],
            [decides(1, 10, 1), ends(2, 20, 2), ends(3, 30, 3, cut=True)],
        ]
    )
    assert rows(steps[1]) == [(1, 20, 2, "terminated"), (2, 30, 3, "cut"), (0, 10, 1, "waits")]


@pytest.mark.parametrize("order", [1, -1])
def test_one_id_can_end_and_decide_in_one_message(order):
    steps = history([[decides(1)], [ends(1, 5, -1), decides(1, 6)][::order]])
    assert rows(steps[1]) == [(0, 5, -1, "terminated"), (0, 6, 0, "waits")]


def test_a_reward_from_before_the_first_decision_is_dropped():
    steps = history([[decides(1, reward=7)], [ends(1, reward=1), decides(1, reward=7)]])
    assert [list(step["Ball"].rewards) for step in steps] == [[0], [1, 0]]


def test_of_two_endings_between_messages_only_the_first_counts():
    steps = history([[decides(1)], [ends(1, 5, 1), ends(1, 6, 9, cut=True), decides(1, 7)]])
    assert rows(steps[1]) == [(0, 5, 1, "terminated"), (0, 7, 0, "waits")]


def test_the_ending_of_an_agent_that_never_decided_is_dropped():
    steps = history([[decides(1)], [ends(8, 5, 1), decides(1, 6)]])
    assert rows(steps[1]) == [(0, 6, 0, "waits")]


def test_a_new_id_takes_over_a_free_slot():
    steps = history([[decides(10), decides(11)], [decides(500, 2), ends(10, 1)]])
    assert rows(steps[1]) == [(0, 1, 0, "terminated"), (0, 2, 0, "waits")]


def test_a_restarted_agent_gets_its_own_slot_back():
    steps = history([[decides(1), decides(2)], [ends(1), ends(2)], [decides(2)], [decides(1)]])
    assert [list(step["Ball"].slots) for step in steps[2:]] == [[1], [0]]


def test_slots_stay_small_and_distinct_as_agents_come_and_go():
    random, tracker, alive = np.random.default_rng(0), AgentTracker(), set()
    for newcomer in range(5000):
        leavers = [agent for agent in alive if len(alive) == 8 or random.random() < 0.2]
        alive = alive - set(leavers) | {newcomer}
        reports = [*map(decides, alive), *map(ends, leavers)]
        output = {"rl_output": {"agentInfos": {"Ball": {"value": reports}}}}
        tracker.next_tick()
        tracker.update(
            0, UnityMessage(unity_output=output).unity_output.rl_output.agentInfos["Ball"].value
        )
        slots = {episode.slot for episode in tracker.waiting}
        assert len(slots) == len(alive)
        assert max(slots) < 8


def test_agents_keep_their_slots_when_they_decide_on_different_ticks():
    steps = history([[decides(1, 1)], [decides(2, 2)], [decides(2, 3, 1)], [decides(1, 4, 2)]])
    assert [row for step in steps for row in rows(step)] == [
        (0, 1, 0, "waits"),
        (1, 2, 0, "waits"),
        (1, 3, 1, "waits"),
        (0, 4, 2, "waits"),
    ]


def test_each_action_reaches_the_agent_of_its_row():
    ticks = [
        [decides(1), decides(2), decides(3)],
        [decides(3, 0.75), ends(2), decides(1, 0.25), decides(2, 0.5)],
        [decides(1)],
    ]
    with playing(ticks) as (env, player):
        step = idle(env, env.reset())["Ball"]
        env.step({"Ball": step.observations["obs_0"][1:]})
    assert player.received(1) == [[0.75], [0.25], [0.5]]


def test_a_tick_with_only_endings_needs_no_actions():
    with playing([[decides(1)], [ends(1, 5)], [decides(1, 6)]]) as (env, player):
        assert rows(idle(env, env.reset())) == [(0, 5, 0, "terminated")]
        assert rows(env.step({})) == [(0, 6, 0, "waits")]
    assert not player.commands[1].agent_actions


def test_a_step_runs_through_ticks_where_no_agent_reports():
    steps = history([[decides(1)], [], {}, [ends(9)], [decides(1, 5, 2)]], count=2)
    assert rows(steps[1]) == [(0, 5, 2, "waits")]


def test_a_behavior_can_appear_late_and_only_team_zero_loses_its_suffix():
    ticks = [{"Ball?team=0": [decides(1)], "Ball?team=10": []}, {"Ball?team=10": [decides(2)]}, []]
    with playing([*ticks, [decides(1)]]) as (env, player):
        assert list(env.specs) == ["Ball"]
        assert list(idle(env, env.reset())) == ["Ball?team=10"]
        assert list(env.specs) == ["Ball", "Ball?team=10"]
        env.step({"Ball?team=10": np.float32([[0.5]])})
    assert player.received(1, "Ball?team=10") == [[0.5]]


def test_teams_groups_and_group_rewards_reach_the_trainer():
    first = [decides(1, group_id=4, group_reward=9), decides(2)]
    second = [{**ends(1, reward=1), "group_id": 4, "group_reward": 2}, decides(2)]
    with playing([{"Ball?team=3": first}, {"Ball?team=3": second}]) as (env, _):
        steps = [opening := env.reset(), idle(env, opening)]
    assert env.specs["Ball?team=3"].team == 3
    assert [tick["Ball?team=3"].groups.tolist() for tick in steps] == [[4, 0], [4, 0]]
    assert [tick["Ball?team=3"].group_rewards.tolist() for tick in steps] == [[0, 0], [2, 0]]
    assert steps[1]["Ball?team=3"].rewards.tolist() == [1, 0]


def test_hybrid_actions_are_split_and_bounded_by_one():
    with playing([[decides(1)]] * 2, brain=actions(2, [3, 4])) as (env, player):
        spec = env.specs["Ball"]
        env.reset()
        env.step({"Ball": np.float32([[0.5, -1, 2, 3]])})
    assert (spec.low, spec.high, spec.branches) == ((-1, -1), (1, 1), (3, 4))
    [action] = player.commands[0].agent_actions["Ball?team=0"].value
    assert (action.continuous_actions[:], action.discrete_actions[:]) == ([0.5, -1], [2, 3])


def test_an_old_player_gets_its_actions_in_the_old_field():
    brain = {"vector_action_size_deprecated": [3, 2]}
    with playing([[decides(1)]] * 2, brain=brain, version="1.0.0") as (env, player):
        assert env.specs["Ball"].branches == (3, 2)
        env.reset()
        env.step({"Ball": np.float32([[2, 1]])})
    [action] = player.commands[0].agent_actions["Ball?team=0"].value
    assert action.vector_actions_deprecated[:] == [2, 1]


def test_too_few_actions_never_reach_the_player():
    with playing([[decides(1), decides(2)]]) as (env, _):
        env.reset()
        with pytest.raises(ValueError, match=r"shape \(2, 1\)"):
            env.step({"Ball": np.float32([[0]])})


def test_a_mask_is_true_where_a_choice_is_allowed():
    tick = [decides(1, action_mask=[True, False, False, False, True]), decides(2)]
    [steps] = history([tick], brain=actions(branches=[3, 2]))
    assert steps["Ball"].masks.tolist() == [[False, True, True, True, False], [True] * 5]


def test_max_steps_resets_the_scene_and_truncates_every_open_episode():
    ticks = [
        [decides(1, 10), decides(2, 20), decides(3, 30)],
        [decides(1, 11, 1), decides(2, 21, 1)],
        [decides(1, 12, 2), ends(3, 31, 3), decides(3, 32)],
        [ends(2), decides(1, 13, 9), decides(2, 22), decides(3, 33)],
    ]
    with playing(ticks, max_steps=2) as (env, player):
        steps = idle(env, idle(env, env.reset()))
        fresh = idle(env, steps)
    assert [command.command for command in player.commands] == [STEP, STEP, RESET]
    assert rows(steps) == [
        (2, 31, 3, "terminated"),
        (0, 12, 2, "cut"),
        (1, 21, 0, "cut"),  # silent on this tick
    ]
    assert rows(fresh) == [(0, 13, 0, "waits"), (1, 22, 0, "waits"), (2, 33, 0, "waits")]


def test_an_episode_that_ends_by_itself_at_max_steps_resets_nothing():
    with playing([[decides(1)], [ends(1), decides(1)], [ends(1)]], max_steps=1) as (env, player):
        assert idle(env, idle(env, env.reset()))["Ball"].terminated.tolist() == [True]
    assert [command.command for command in player.commands] == [STEP, STEP]
