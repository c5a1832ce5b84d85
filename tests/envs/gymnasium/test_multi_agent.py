import dataclasses
import importlib
from pathlib import Path

import numpy as np
import pytest

import envs
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.seeds import copy_seeds

TOYS = Path(__file__).with_name("parallel_toys.py")
SPEAKER, SPREAD = "mpe2.simple_speaker_listener_v4", "mpe2.simple_spread_v4"


def toy(name, copies=1, max_steps=None, **arguments):
    return envs.make(f"{TOYS}:{name}", copies, max_steps=max_steps, env_kwargs=arguments)


def crowd(*agents, copies=1, **arguments):
    return toy("Shifts", copies, shifts=[(agent, 0, 9) for agent in agents], **arguments)


def mpe(module, copies=3, seed=0, **arguments):
    pytest.importorskip("mpe2")
    return envs.make(f"{module}:parallel_env", copies, seed, env_kwargs=arguments)


def act(env, **actions):
    return env.step(
        {name: np.array(values, np.float32)[:, None] for name, values in actions.items()}
    )


def rows(steps):
    """Slots, observations, rewards and endings."""
    return {
        name: tuple(
            column.tolist()
            for column in (
                step.slots,
                step.observations["observation"],
                step.rewards,
                step.terminated,
            )
        )
        for name, step in steps.items()
    }


def play(env, steps, ticks, seed):
    """Act at random. Gives the last steps, and every column of all."""
    random, seen = np.random.default_rng(seed), []
    for _ in range(ticks):
        actions = {}
        for name, step in steps.items():
            spec, count = env.specs[name], len(step.slots) - len(step.terminated)
            moves = random.uniform(spec.low, spec.high, (count, len(spec.low)))
            choices = random.integers(spec.branches, size=(count, len(spec.branches)))
            actions[name] = np.hstack([moves, choices], dtype=np.float32)
        steps = env.step(actions)
        for name, step in steps.items():
            columns = dataclasses.asdict(step)
            columns |= columns.pop("observations")
            seen.append({"name": name} | {k: np.asarray(v).tolist() for k, v in columns.items()})
    return steps, seen


@pytest.mark.parametrize(
    ("agents", "wide", "slots"),
    [
        (["red_0", "blue_0", "red_1"], [], {"red": 2, "blue": 1}),
        (["p1", "p-2", "p 10", "chief"], [], {"p": 3, "chief": 1}),
        (["a_0", "a_1", "a_2", "b_0"], ["a_1"], {"a_0": 2, "a_1": 1, "b": 1}),
        ([0, 1, 2], [], {"agent": 3}),
        ([0, 1], [1], {"agent_0": 1, "agent_1": 1}),
        ([("red", 0), ("red", 1), ("blue", 0)], [], {"red": 2, "blue": 1}),
        (["../up/0", "x?team=1", ""], [], {"up": 1, "x_team": 1, "agent": 1}),
        (["a/b", "a:b"], ["a:b"], {"a_b": 1, "a_b_": 1}),
    ],
)
def test_agents_with_one_stem_and_equal_spaces_are_one_behavior(agents, wide, slots):
    with crowd(*agents, wide=wide) as env:
        assert [*env.specs] == [*slots]
        assert {name: len(step.slots) for name, step in env.reset().items()} == slots


def test_teams_split_a_behavior_and_groups_join_a_copys_team_across_behaviors():
    teams = {"a_0": 0, "a_1": 7, "a_2": 0, "b_0": 7}
    with crowd(*teams, copies=2, teams=teams) as env:
        steps = env.reset()
    assert {name: spec.team for name, spec in env.specs.items()} == {
        "a": 0,
        "a?team=7": 7,
        "b?team=7": 7,
    }
    assert [step.groups.tolist() for step in steps.values()] == [[1, 1, 3, 3], [2, 4], [2, 4]]
    assert [step.slots.tolist() for step in steps.values()] == [[0, 1, 2, 3], [0, 1], [0, 1]]
    assert all(step.group_rewards is None and step.masks is None for step in steps.values())


def test_teams_that_name_no_agent_are_ignored_and_partial_ones_are_refused():
    with crowd("a_0", "a_1", teams={"red": ["a_0"], "blue": ["a_1"]}) as env:
        assert [*env.specs] == ["a"]
    with pytest.raises(UserError, match=r"puts 'a_1' on team None.*whole number"):
        crowd("a_0", "a_1", teams={"a_0": 1})


def test_agents_join_and_leave_and_the_copy_restarts_when_none_is_left():
    with toy("Shifts") as env:
        assert [*env.specs] == ["a", "b"]
        assert rows(env.reset()) == {"a": ([0, 1], [[0, 0], [0, 1]], [0, 0], [])}
        assert rows(act(env, a=[2, 1])) == {
            "a": ([0, 1], [[1, 0], [1, 1]], [2, 1], [True]),
            "b": ([0], [[1, 2]], [0], []),
        }
        assert rows(act(env, a=[1], b=[0])) == {
            "a": ([1], [[2, 1]], [1], [False]),
            "b": ([0], [[2, 2]], [0], []),
        }
        assert rows(act(env, b=[1])) == {
            "a": ([0, 1], [[0, 0], [0, 1]], [0, 0], []),
            "b": ([0], [[3, 2]], [1], [False]),
        }
        assert env.statistics() == {"info/paid": (2 + 1 + 50 + 1 + 0 + 1) / 6}


def test_each_action_reaches_its_own_agent_when_copies_have_different_ones():
    with crowd("a_0", "a_1", copies=2, wide=["a_0", "a_1"]) as env:
        env.reset()
        assert act(env, a=[2, 0, 0, 0])["a"].slots.tolist() == [0, 1, 2, 3]
        step = act(env, a=[4, 1, 3])["a"]
    assert (step.slots.tolist(), step.rewards.tolist()) == ([1, 2, 3], [4, 1, 3])


def test_max_steps_truncates_every_agent_and_admits_no_agent():
    with toy("Shifts", max_steps=1) as env:
        env.reset()
        assert rows(act(env, a=[2, 1])) == {
            "a": ([0, 1, 0, 1], [[1, 0], [1, 1], [0, 0], [0, 1]], [2, 1, 0, 0], [True, False])
        }


def test_an_agent_that_vanishes_silently_is_truncated_where_it_was_last_seen():
    def vanish(env, *results):
        env.agents.remove("a_0")
        return [{key: value for key, value in part.items() if key != "a_0"} for part in results]

    with toy("Corrupted", corrupt=vanish) as env:
        env.reset()
        assert rows(act(env, a=[1, 1]))["a"] == ([0, 1], [[0, 0], [1, 1]], [0, 1], [False])


@pytest.mark.parametrize(
    ("ending", "terminated"),
    [
        (({"__all__": True}, {}), [True, True]),
        (({}, {"__all__": True}), [False, False]),
        (({"__all__": True}, {"a_1": True}), [True, False]),
        (({"a_0": True}, {"__all__": True}), [True, False]),
        ((True, False), [True, True]),
        ((False, True), [False, False]),
    ],
)
def test_one_flag_may_end_the_episodes_of_all(ending, terminated):
    with toy("Loose", ending=ending) as env:
        env.reset()
        endings = [act(env, a=[0, 0])["a"].terminated.tolist() for _ in range(6)]
    assert endings == [[], [], terminated] * 2


def test_an_agent_acts_only_when_it_is_given_an_observation_and_misses_no_reward():
    with toy("Loose", alternate=True) as env:
        assert [rows(steps)["a"] for steps in (env.reset(), *(act(env, a=[0]) for _ in "123"))] == [
            ([0], [0], [0], []),
            ([1], [1], [0], []),
            ([0], [2], [1 + 2], []),
            ([0, 1, 0], [2, 3, 0], [3, 1 + 2 + 3, 0], [True, True]),
        ]


def test_an_agent_that_has_ended_may_stay_in_the_list():
    with toy("Unpruned") as env:
        env.reset()
        steps = [act(env, a=[0, 0]), act(env, a=[0]), act(env, a=[0])]
    assert [step["a"].slots.tolist() for step in steps] == [[0, 1], [1], [1, 0, 1]]


@pytest.mark.parametrize("where", ["observation", "info", "undeclared"])
def test_an_action_mask_is_a_mask_and_no_sensor(where):
    with toy("Masked", 2, where=where) as env:
        assert [*env.specs["a"].observations] == ["observation"]
        steps = [env.reset(), *(act(env, a=[tick, tick]) for tick in range(3))]
    masks = [tick["a"].masks[::2].astype(int).tolist() for tick in steps]
    assert masks == [[[1, 0, 0]], [[0, 1, 0]], [[0, 0, 1]], [[1, 1, 1], [1, 0, 0]]]


def test_timing_a_copy_respects_its_masks(monkeypatch):
    monkeypatch.setattr(envs.runtime.system, "cores", lambda: 2)
    with toy("Masked", 2) as env:
        assert env.reset()["a"].slots.tolist() == [0, 1]


def test_each_agent_has_its_own_stack_of_frames_from_when_it_joins():
    with envs.make(f"{TOYS}:Shifts", 1, frame_stack=2) as env:
        assert env.specs["b"].observations["observation"].shape == (2, 2)
        env.reset()
        steps = rows(act(env, a=[0, 0]))
    assert steps["a"][1] == [[[0, 0], [1, 0]], [[0, 1], [1, 1]]]
    assert steps["b"][1] == [[[1, 2], [1, 2]]]


@pytest.mark.parametrize("option", ["action_repeat", "idle_steps", "resize"])
def test_an_option_that_cannot_apply_is_refused(option):
    with pytest.raises(UserError, match=rf"{option}.*Leave it out"):
        envs.make(f"{TOYS}:Shifts", 1, **{option: 2})


def test_workers_give_the_same_bits_as_one_process_and_take_over_its_snapshots():
    name = f"{TOYS}:Bazaar"
    with (
        VectorEnv(EnvFactory(name), 3, 1, processes=1) as one,
        VectorEnv(EnvFactory(name), 3, 1, processes=2) as two,
    ):
        steps, seen = play(one, one.reset(), 60, seed=0)
        assert play(two, two.reset(), 60, seed=0)[1] == seen
        assert one.statistics() == two.statistics() == {"info/cost": 2}
        play(two, steps, 5, seed=1)
        assert two.rewind(one.snapshot())
        assert play(one, steps, 30, seed=2)[1] == play(two, steps, 30, seed=2)[1]
    masks = {tuple(row) for step in seen for row in step["masks"] or ()}
    assert masks == {(False, True, True, False, True), (True,) * 5}
    assert {cost for step in seen for cost in step["costs"] or ()} == {0, 2}
    assert 60 < len(seen) < 180  # some behaviors were silent on some ticks


@pytest.mark.parametrize("ticks", [0, 1])
def test_a_snapshot_of_other_agents_does_not_rewind(ticks):
    with crowd("a_0", "a_1") as one, crowd("a_0", "b_0") as two, crowd(0, 1, 2) as three:
        play(one, one.reset(), ticks, seed=1)
        assert not two.rewind(one.snapshot())
        assert not three.rewind(one.snapshot())


@pytest.mark.parametrize("name", ["Rendered", "rendered"])
def test_the_first_copy_is_drawn_even_if_its_constructor_takes_bare_keywords(name):
    with toy(name, 2) as env:
        env.reset()
        act(env, a=[0] * 4)
        assert (env.fps, env.render().tolist()) == (7, [[[1] * 3] * 4] * 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("BareReset", r"reset\(\) must return \(observations, infos\)"),
        ("Nameless", "with no possible_agents"),
    ],
)
def test_another_api_is_named_with_the_fix(name, message):
    with pytest.raises(UserError, match=message), toy(name) as env:
        env.reset()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            lambda env, *result: result[:4],
            r"step\(\) must return \(observations, rewards, terminations",
        ),
        (lambda env, *result: (result[0], 1.0, *result[2:]), "each a dict by agent"),
        (lambda env, *result: (result[0], {"a_1": None}, *result[2:]), "gave 'a_1' reward None"),
        (
            lambda env, *result: ({}, *result[1:]),
            "'a_0' is in `agents`, so it must get an observation",
        ),
        (
            lambda env, *result: ({"a_0": [1]}, *result[1:]),
            r"from 'a' of .* shape \(1,\), not \(2,\)",
        ),
        (
            lambda env, *result: (*result[:4], {"a_0": {"action_mask": [1]}}),
            "each of its 3 choices",
        ),
        (
            lambda env, *result: (result[0], {0: 1, 1: 1}, *result[2:]),
            "keys of its rewards must be agents, such as 'a_0', and not 0",
        ),
        (
            lambda env, *result: (*result[:2], {"all": True}, *result[3:]),
            "keys of its terminations must be agents, such as 'a_0', and not 'all'",
        ),
        (lambda env, *result: env.agents.append("c") or result, "'c' must be in possible_agents"),
        (
            lambda env, *result: 1 / 0,
            r"in step\(\), at .*test_multi_agent.py, line \d+. ZeroDivision",
        ),
    ],
)
def test_a_mistake_in_a_step_is_named(corrupt, message):
    with toy("Corrupted", corrupt=corrupt) as env:
        env.reset()
        with pytest.raises(UserError, match=message):
            act(env, a=[0, 0])


def test_copies_play_mpes_own_episodes_from_their_seeds():
    with mpe(SPEAKER, 2, seed=5) as env:
        assert {name: spec.branches for name, spec in env.specs.items()} == {
            "speaker": (3,),
            "listener": (5,),
        }
        steps = [env.reset()] + [act(env, speaker=[0, 2], listener=[1, 4]) for _ in range(25)]
    original = importlib.import_module(SPEAKER).parallel_env()
    expected = [(original.reset(seed=copy_seeds(5, 2)[1])[0], {"listener_0": 0})]
    expected += [original.step({"speaker_0": 2, "listener_0": 4})[:2] for _ in range(25)]
    for step, (seen, rewards) in zip(steps, expected, strict=True):
        assert rows(step)["listener"][1][1] == seen["listener_0"].tolist()
        assert step["listener"].rewards[1] == np.float32(rewards["listener_0"])
    assert steps[-1]["speaker"].terminated.tolist() == [False, False]
    assert rows(steps[-1])["listener"][1][3] == original.reset()[0]["listener_0"].tolist()


@pytest.mark.parametrize(("module", "continuous"), [(SPEAKER, False), (SPREAD, True)])
def test_a_rewound_mpe_task_repeats_the_original(module, continuous):
    options = {"continuous_actions": continuous, "max_cycles": 6}
    with mpe(module, seed=1, **options) as one, mpe(module, seed=2, **options) as two:
        assert all(bool(spec.low) == continuous for spec in one.specs.values())
        steps, _ = play(one, one.reset(), 15, seed=0)
        assert two.rewind(one.snapshot())
        assert play(one, steps, 12, seed=1)[1] == play(two, steps, 12, seed=1)[1]


def test_mpe_is_drawn():
    with mpe(SPREAD, 1) as env:
        env.reset()
        before = env.render()
        act(env, agent=[1, 2, 3]), act(env, agent=[1, 2, 3])
        assert before.shape == (700, 700, 3)
        assert (env.render() != before).any()


def test_a_wrong_name_in_mpe_gets_the_name_that_works():
    pytest.importorskip("mpe2")
    with pytest.raises(UserError, match=f"Did you mean '{SPREAD}'"):
        envs.make("mpe2.simple_spread_v3:parallel_env", 1)
