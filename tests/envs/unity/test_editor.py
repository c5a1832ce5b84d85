import _thread
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import envs
from envs import unity
from envs.errors import UserError
from envs.unity.process import connection, pool
from tests.envs.unity.scripted import (
    RESET,
    ScriptedPlayer,
    crashes,
    decides,
    ends,
    falls_silent,
    free_port,
    history,
    idle,
    playing,
)

CHECKOUT = Path(__file__).parents[3]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=120)


def test_importing_the_package_loads_no_grpc():
    code = "import sys, envs.unity; print({'grpc', 'mlagents_envs', 'torch'} & set(sys.modules))"
    assert python(code).stdout == "set()\n"


def test_the_player_gets_the_seed_and_a_reset(caplog):
    with playing([[decides(1)]], seed=7) as (env, player):
        assert (env.name, env.kind) == ("unity", "editor")
    assert f"Waiting for Play in the Unity editor on port {player.port}" in caplog.messages
    assert (player.greeting.seed, player.greeting.communication_version) == (7, "1.5.0")
    assert player.opening.command == RESET


def test_with_no_editor_the_error_says_to_press_play(monkeypatch):
    assert pool.EDITOR_PORT == 5004
    monkeypatch.setattr(pool, "EDITOR_PORT", port := free_port())
    with pytest.raises(
        UserError, match=f"No Unity editor connected to port {port} in 0.1 s. Press"
    ):
        unity.connect(None, timeout=0.1)
    socket.create_server(("127.0.0.1", port)).close()


def test_a_second_trainer_cannot_share_the_port():
    with (
        playing([[decides(1)]]) as (_, player),
        pytest.raises(UserError, match=f"Port {player.port} is in use"),
    ):
        unity.connect(None, port=player.port, timeout=1)


@on_linux
def test_the_trainer_listens_on_loopback_only():
    with playing([[decides(1)]]) as (_, player):
        tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    sockets = [line.split() for table in tables for line in table.splitlines()]
    bound = [s[1] for s in sockets if s[3] == "0A" and s[1].endswith(f":{player.port:04X}")]
    assert [address[-13:-5] for address in bound] == ["0100007F"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copies": 2}, "editor plays one copy"),
        ({"copies": 0}, "copies must be a whole number, 1 or more"),
        ({"port": 70000}, "no port 70000"),
        ({"speed": 2}, "takes no 'speed'"),
        ({"max_steps": 0}, "max_steps must be a whole number, 1 or more"),
    ],
)
def test_an_impossible_option_is_refused_at_once(options, message):
    with pytest.raises(UserError, match=message):
        envs.make("unity", **options)


def test_another_major_version_is_refused():
    with pytest.raises(UserError, match=r"version 2\.0\.0 .* troupe speaks 1\.5\.0"):
        history([[decides(1)]], version="2.0.0")


@pytest.mark.parametrize(
    "ticks",
    [[falls_silent], iter(list, None), [[ends(1, cut=True)], falls_silent]],
    ids=["silent", "empty", "only an ending"],
)
def test_a_scene_where_no_agent_decides_times_out(ticks, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_DECISION_TIMEOUT", 1)
    with pytest.raises(UserError, match=r"No agent .* decision in 1 s.* Decision Requester"):
        history(ticks, count=1, timeout=None)


def test_play_may_be_pressed_late_and_the_editor_paused_for_any_time(monkeypatch, caplog):
    for limit in ("BUILD_TIMEOUT", "FIRST_DECISION_TIMEOUT", "WARN_AFTER"):
        monkeypatch.setattr(connection, limit, 0.75)
    ticks = [[decides(1)], lambda _: time.sleep(2), [decides(1, 5)]]
    threading.Timer(2, ScriptedPlayer(port := free_port(), ticks).run).start()
    with unity.connect(None, port=port) as env:
        assert idle(env, env.reset())["Ball"].observations["obs_0"].tolist() == [[5]]
    assert "Still waiting for Unity. Press Play, and check" in caplog.text
    assert "Still waiting for Unity. Is it paused?" in caplog.messages


def test_a_stopped_editor_is_an_error_from_then_on():
    with playing([[decides(1)]]) as (env, _):
        with pytest.raises(UserError, match="editor stopped"):
            idle(env, env.reset())
        with pytest.raises(UserError, match="editor stopped"):
            env.reset()


@on_linux
def test_an_editor_that_crashes_silently_is_warningd():
    with pytest.raises(UserError, match="editor stopped"):
        history([[decides(1)], crashes])


def test_a_second_player_is_refused():
    def another_presses_play(player):
        other = ScriptedPlayer(player.port, [[decides(5, 99)]])
        other.run()
        greetings.append(other.greeting)

    greetings = []
    steps = history([[decides(1)], another_presses_play, [decides(1, 2)]], count=2)
    assert steps[1]["Ball"].observations["obs_0"].tolist() == [[2]]
    assert greetings == [None]


def test_ctrl_c_breaks_into_a_wait_and_a_reset_then_recovers():
    interrupted = threading.Event()

    def user_presses_ctrl_c(_):
        threading.Timer(0.1, _thread.interrupt_main).start()
        interrupted.wait(30)

    ticks = [[decides(1)], user_presses_ctrl_c, [decides(1, 1)], [decides(1, 2)]]
    with playing(ticks) as (env, _):
        with pytest.raises(KeyboardInterrupt):
            idle(env, env.reset())
        interrupted.set()
        assert env.reset()["Ball"].observations["obs_0"].tolist() == [[2]]


def test_closing_tells_the_player_to_quit_and_may_be_repeated():
    with playing([[decides(1)]] * 3) as (env, player):
        env.close()
    assert player.dismissed
    assert not player.commands
    with pytest.raises(UserError, match="has been closed"):
        idle(env, env.reset())


def test_a_program_that_forgets_to_close_still_exits():
    result = python(
        "from envs import unity\n"
        "from tests.envs.unity.scripted import ScriptedPlayer, decides, free_port\n"
        "ScriptedPlayer(port := free_port(), [[decides(1)]]).start()\n"
        "unity.connect(None, port=port)"
    )
    assert result.returncode == 0, result.stderr
