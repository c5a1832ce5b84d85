import math
import struct
import uuid

import pytest

from envs.errors import UserError
from tests.envs.unity.scripted import (
    ENGINE,
    RESET,
    STEP,
    decides,
    ends,
    history,
    idle,
    parameters_in,
    playing,
    records,
    side_messages,
)

AVERAGE, MOST_RECENT, SUM, HISTOGRAM = range(4)


def test_engine_settings_and_areas_reach_the_player():
    settings = {"time_scale": 5, "quality": 2, "width": 640, "height": 480, "areas": 3}
    with playing([[decides(1)]], **settings) as (_, player):
        assert player.greeting.num_areas == 3
    assert list(side_messages(player.opening.side_channel, ENGINE)) == [
        struct.pack("<iii", 0, 640, 480),
        struct.pack("<ii", 1, 2),
        struct.pack("<if", 2, 5),
        struct.pack("<ii", 3, -1),
        struct.pack("<ii", 4, 60),
    ]


def test_by_default_the_game_runs_at_twenty_times_and_keeps_its_quality_and_window():
    with playing([[decides(1)]]) as (_, player):
        first = next(side_messages(player.opening.side_channel, ENGINE))
    assert first == struct.pack("<if", 2, 20)


def test_parameters_reach_the_player_before_the_first_episodes_that_count():
    samplers = {"a": ("uniform", 1, 2), "b": ("gaussian", 3, 4), "c": ("multirange", 5, 6, 7, 8)}
    with playing([[decides(1, 1)], [decides(1, 2)], [decides(1)]]) as (env, player):
        env.set_parameters({"mass": 0.5, **samplers})
        steps = env.reset()
        idle(env, steps)
    sent = parameters_in(player.commands[0])
    assert (player.commands[0].command, sent.pop("mass")) == (RESET, 0.5)
    assert {name: (fields[0], *fields[2:]) for name, fields in sent.items()} == samplers
    assert len({fields[1] for fields in sent.values()}) == 3  # each has a seed of its own
    assert steps["Ball"].observations["obs_0"].tolist() == [[2]]
    assert not player.commands[1].side_channel


def test_new_parameters_can_restart_the_scene_and_truncate_its_episodes():
    with playing([[decides(1, tick)] for tick in range(3)]) as (env, player):
        steps = env.reset()
        env.set_parameters({"wall": 4}, restart=True)
        steps = idle(env, steps)
        assert steps["Ball"].terminated.tolist() == [False]
        assert idle(env, steps)["Ball"].observations["obs_0"].tolist() == [[2]]
    assert [reply.command for reply in player.commands] == [STEP, RESET]
    assert parameters_in(player.commands[0]) == {"wall": 4}


def test_statistics_add_up_by_their_own_rule_until_they_are_taken():
    rules = {"mean": AVERAGE, "last": MOST_RECENT, "sum": SUM, "spread": HISTOGRAM}
    first, second, bad = (
        records(*((n, value, r) for n, r in rules.items())) for value in (1, 4, math.nan)
    )
    with playing([first, [decides(1)], second, bad, [decides(1)]]) as (env, _):
        idle(env, env.reset())
        assert env.statistics() == {"mean": 2.5, "last": 4, "sum": 5, "spread": 2.5}
        assert env.statistics() == {}


def test_a_games_own_channel_gets_one_warning(caplog):
    def chatter(player):
        player.side_channel = uuid.UUID(int=7).bytes_le + struct.pack("<i2s", 2, b"hi")

    history([chatter, [decides(1)]] * 2, count=2)
    assert caplog.text.count(f"Ignoring the game's own side channel {uuid.UUID(int=7)}") == 1


def test_a_truncated_message_is_explained():
    def tears(player):
        player.side_channel = uuid.UUID(int=7).bytes_le + struct.pack("<i", -5)

    with pytest.raises(UserError, match="side-channel message that is cut short"):
        history([tears, [decides(1)]], count=1)


def costs(*values, behavior="Ball"):
    return records(*((f"troupe/cost/{behavior}", value, SUM) for value in values))


def test_each_recorded_cost_goes_to_the_report_in_the_same_place():
    """Endings come first in a step, and an episode's first report follows no action."""
    ticks = [costs(9, 9), [decides(1), decides(2)]]
    ticks += [costs(1, 2, 9), [decides(1), ends(2), decides(2)], [decides(1), decides(2)]]
    with playing(ticks) as (env, _):
        first = env.reset()
        second = idle(env, first)
        assert first["Ball"].costs is None
        assert (second["Ball"].slots.tolist(), second["Ball"].costs.tolist()) == (
            [1, 0, 1],
            [2, 1, 0],
        )
        assert idle(env, second)["Ball"].costs is None


def test_each_team_has_its_own_costs():
    both = {f"Ball?team={team}": [decides(team)] for team in (0, 1)}
    with playing([both, costs(5, behavior="Ball?team=1"), costs(3), both]) as (env, _):
        steps = idle(env, env.reset())
    assert {name: step.costs.tolist() for name, step in steps.items()} == {
        "Ball": [3],
        "Ball?team=1": [5],
    }


@pytest.mark.parametrize(
    ("recorded", "message"),
    [
        (costs(1), "troupe/cost/Ball 1 times, for 2 reports"),
        (costs(1, 1, behavior="Bal"), "troupe/cost/Bal 2 times, for 0 reports"),
        (costs(1, math.nan), "NaN or infinite"),
    ],
)
def test_costs_that_do_not_fit_the_reports_are_refused(recorded, message):
    with pytest.raises(UserError, match=message):
        history([recorded, [decides(1), decides(2)]], count=1)
