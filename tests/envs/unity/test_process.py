import json
import os
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from envs import unity
from envs.errors import UserError
from envs.unity import launch, player
from tests.envs.unity.scripted import free_port, idle

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and shell scripts")

# Its agent sees the seed, then each action that it was given.
ECHO = f"""
import json, os, sys, time
sys.path.insert(0, {str(Path(__file__).parents[3])!r})
from tests.envs.unity.scripted import ScriptedPlayer, decides, png, vector

port = int(sys.argv[sys.argv.index("--mlagents-port") + 1])
with open(sys.argv[sys.argv.index("-logFile") + 1], "w") as log:
    print("Loaded the scene", file=log)
with open(f"{{__file__}}.{{port}}.json", "w") as note:
    json.dump({{"pid": os.getpid(), "arguments": sys.argv[1:]}}, note)

def ticks():
    seen = player.greeting.seed
    while True:
        yield [decides(1, observations=[vector(seen), png([[[1, 2, 3]]], shape=[1, 1, 3])])]
        [[seen]] = player.received(-1)

player = ScriptedPlayer(port, ticks())
player.run()
"""


@pytest.fixture
def echo(tmp_path):
    (build := tmp_path / "echo.py").write_text(ECHO)
    return build


def launches(build):
    """The process id and arguments of each copy, by port."""
    notes = build.parent.glob("*.json")
    return {int(note.suffixes[-2][1:]): json.loads(note.read_text()) for note in notes}


def shell_script(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(mode)
    return path


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_copies_share_a_behavior_skip_busy_ports_and_leave_no_process(echo, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(launch, "FIRST_BUILD_PORT", taken := busy.getsockname()[1])
        with unity.connect(echo, copies=2, seed=5) as env:
            first = env.reset()["Ball"]
            second = env.step({"Ball": np.float32([[0.25], [0.5]])})["Ball"]
    assert (env.name, env.kind) == (str(echo), "unity")
    assert first.observations["obs_0"].tolist() == [[5], [6]]
    assert second.observations["obs_0"].tolist() == [[0.25], [0.5]]
    assert second.slots.tolist() == [0, 1]
    assert [port > taken for port in launches(echo)] == [True, True]
    assert not any(is_running(copy["pid"]) for copy in launches(echo).values())


def test_a_build_runs_headless_and_out_of_reach_of_ctrl_c(echo, caplog):
    with unity.connect(echo, port=(port := free_port()), scene="Hills") as env:
        started = launches(echo)[port]
        assert os.getpgid(started["pid"]) != os.getpgid(0)
        with pytest.raises(UserError, match=r"-nographics pictures are blank\. Use -g\.$"):
            env.render()
    assert "-batchmode -nographics --mlagents-scene-name Hills" in " ".join(started["arguments"])
    assert "Ball has a camera, which sees nothing without -g." in caplog.messages


def test_a_build_with_graphics_is_filmed_and_one_that_hangs_is_killed(echo, monkeypatch):
    monkeypatch.setattr(player, "SECONDS_TO_QUIT", 0.1)
    echo.write_text(ECHO + "time.sleep(600)")
    with unity.connect(echo, port=(port := free_port()), graphics=True) as env:
        assert env.render().tolist() == [[[1, 2, 3]]]
    assert not {"-batchmode", "-nographics"} & set(launches(echo)[port]["arguments"])
    assert not is_running(launches(echo)[port]["pid"])


def test_a_build_that_is_killed_in_mid_run_shows_its_log(echo):
    with unity.connect(echo, port=(port := free_port())) as env:
        os.kill(launches(echo)[port]["pid"], signal.SIGKILL)
        with pytest.raises(UserError, match=r"killed by signal 9\. Its log ends:\n  Loaded the"):
            idle(env, env.reset())


@pytest.mark.parametrize("program", ["Game.x86_64", "Game.app/Contents/MacOS/My Game"])
def test_a_build_that_exits_at_once_shows_the_end_of_its_output(tmp_path, program):
    shell_script(tmp_path / program, "seq 1000; echo no libGL >&2; exit 3")
    with pytest.raises(UserError, match="exited with status 3 before it connected") as error:
        unity.connect(tmp_path / Path(program).parts[0], port=free_port())
    assert str(error.value).endswith("1000\n  no libGL")
    assert len(str(error.value).splitlines()) < 20


def test_a_build_that_never_connects_is_stopped(tmp_path):
    build = shell_script(tmp_path / "Game.x86_64", "echo $$; exec sleep 600")
    with pytest.raises(UserError, match=r"Game\.x86_64 did not connect to port") as error:
        unity.connect(build, port=free_port(), timeout=1)
    assert not is_running(int(str(error.value).split()[-1]))


def test_a_build_without_its_run_bit_gets_the_fix_and_frees_the_port(tmp_path):
    with pytest.raises(UserError, match=r"chmod \+x"):
        unity.connect(shell_script(tmp_path / "Game.x86_64", "", 0o644), port=(port := free_port()))
    socket.create_server(("127.0.0.1", port)).close()


def test_a_build_for_another_system_says_so(tmp_path):
    (build := tmp_path / "Game.exe").write_bytes(b"\0not a program")
    with pytest.raises(UserError, match="Build the scene for this operating system"):
        unity.connect(build, port=free_port())


def test_a_port_that_was_asked_for_is_not_skipped_when_busy(echo):
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(UserError, match="in use"):
        unity.connect(echo, port=busy.getsockname()[1])
