import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from envs import unity
from envs.errors import UserError
from envs.runtime import system
from envs.unity.process import pool
from tests.envs.unity.programs import CAMERA, CHECKOUT, echo, has_ended, launches, shell_script
from tests.envs.unity.scripted import free_port, idle

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and shell scripts")


def connect(build, **options):
    return unity.connect(build, port=free_port(), **options)


def seen(steps):
    return steps["Ball"].observations["obs_0"][:, 0].tolist()


@pytest.fixture
def a_display(monkeypatch):
    monkeypatch.setattr(system, "has_display", lambda: True)


@pytest.fixture
def no_display(monkeypatch):
    monkeypatch.setattr(system, "has_display", lambda: False)


def test_copies_share_a_behavior_skip_busy_ports_and_leave_no_process(tmp_path, caplog):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = busy.getsockname()[1]
        with unity.connect(build := echo(tmp_path), copies=2, seed=5, port=taken) as env:
            steps = env.reset()
            answers = {slot: seed + 0.5 for slot, seed in zip((0, 1), seen(steps), strict=True)}
            assert sorted(seen(steps)) == [5, 6]
            heard = {}
            while len(heard) < 2:
                slots = steps["Ball"].slots.tolist()
                steps = env.step({"Ball": np.float32([[answers[slot]] for slot in slots])})
                heard |= zip(steps["Ball"].slots.tolist(), seen(steps), strict=True)
    assert heard == answers
    assert (env.name, env.kind) == (str(build), "unity")
    assert [launch["port"] > taken for launch in launches(build)] == [True, True]
    assert f"Port {taken} is in use, so the build gets the next free one." in caplog.messages
    assert all(has_ended(launch["pid"], patience=1) for launch in launches(build))


def test_no_copy_waits_for_the_slowest(tmp_path):
    stuck = f"""
def before(tick):
    while tick and player.greeting.seed and not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.01)
"""
    with connect(echo(tmp_path, stuck), copies=2) as env:
        steps = env.reset()
        quick = steps["Ball"].slots[seen(steps).index(0)]
        for _ in range(50):
            steps = idle(env, steps)
            assert steps["Ball"].slots.tolist() == [quick]
        (tmp_path / "go").touch()
        while 1 - quick not in steps["Ball"].slots:  # until the slow one is heard again
            steps = idle(env, steps)


def test_a_build_runs_headless_with_its_arguments_and_out_of_reach_of_ctrl_c(tmp_path):
    with connect(build := echo(tmp_path), scene="Hills", player_args=["-x", "a b"]):
        [started] = launches(build)
        assert os.getpgid(started["pid"]) != os.getpgid(0)
    expected = ["-batchmode", "-nographics", "--mlagents-scene-name", "Hills", "-x", "a b"]
    assert started["arguments"][2:8] == expected


def test_a_shown_build_is_rendered_and_one_that_hangs_is_killed(tmp_path, monkeypatch, a_display):
    monkeypatch.setattr(pool, "QUIT_TIMEOUT", 0.1)
    with connect(
        build := echo(tmp_path, f"{CAMERA}def after(): time.sleep(600)"), show=True
    ) as env:
        assert env.render().tolist() == [[[1, 2, 3]]]
    [started] = launches(build)
    assert not {"-batchmode", "-nographics"} & set(started["arguments"])
    assert has_ended(started["pid"], patience=1)


def test_closing_a_shown_builds_window_stops_the_game(tmp_path, a_display):
    build = echo(tmp_path, "def before(tick): tick and player.exchange(None, status=400)")
    with connect(build, show=True) as env, pytest.raises(EOFError, match="was closed"):
        idle(env, env.reset())


def test_showing_needs_a_display(tmp_path, no_display):
    with pytest.raises(UserError, match="-g needs a display"):
        connect(echo(tmp_path), show=True)


def test_a_build_with_a_camera_starts_again_with_graphics(tmp_path, a_display):
    with connect(build := echo(tmp_path, CAMERA), copies=2) as env:
        assert env.reset()["Ball"].observations["obs_1"].tolist() == [[[[1, 2, 3]]]] * 2
    assert "-batchmode" in launches(build)[-1]["arguments"]


@pytest.mark.parametrize("tick", [0, 2])
def test_a_camera_that_crashes_a_headless_build_gets_graphics_too(tmp_path, a_display, tick):
    crash = f"""
def before(tick):
    if tick == {tick} and "-nographics" in sys.argv:
        print("GraphicsDeviceType is Null" * tick, flush=True)
        os._exit(139)
"""
    with connect(build := echo(tmp_path, crash), restarts=0) as env:
        steps = env.reset()
        for _ in range(5):
            steps = idle(env, steps)
    assert ["-nographics" in launch["arguments"] for launch in launches(build)] == [True, False]


def test_a_build_bypasses_any_proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "example.test")
    with pytest.raises(UserError, match=r"example\.test,localhost,127\.0\.0\.1$"):
        connect(shell_script(tmp_path / "Game.x86_64", "echo $no_proxy"))


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Xvfb is not installed")
def test_on_a_server_a_camera_gets_a_virtual_display(tmp_path, no_display):
    with connect(build := echo(tmp_path, CAMERA)) as env, socket.socket(socket.AF_UNIX) as client:
        assert env.render().any()
        address = f"/tmp/.X11-unix/X{launches(build)[-1]['display'].removeprefix(':')}"
        client.connect(address)
    assert not Path(address).exists()


@pytest.mark.parametrize(
    ("xvfb", "message"), [(None, "sudo apt install xvfb"), ("exit 1", "Xvfb did not start")]
)
def test_with_no_virtual_display_a_camera_is_an_error(
    tmp_path, monkeypatch, no_display, xvfb, message
):
    program = xvfb and str(shell_script(tmp_path / "Xvfb", xvfb))
    monkeypatch.setattr(shutil, "which", lambda _: program)
    with pytest.raises(UserError, match=message):
        connect(echo(tmp_path, CAMERA))


def test_graphics_can_be_refused_and_then_nothing_blank_is_rendered(tmp_path, no_display, caplog):
    with (
        connect(echo(tmp_path, CAMERA), graphics=False) as env,
        pytest.raises(UserError, match="images are blank"),
    ):
        env.render()
    assert "is a camera, it is blank: --set graphics=true" in caplog.text


def test_a_killed_build_is_restarted_a_bounded_number_of_times(tmp_path, caplog):
    with connect(build := echo(tmp_path), restarts=1, seed=3) as env:
        steps = env.reset()
        env.set_parameters({"mass": 2})
        os.kill(launches(build)[0]["pid"], signal.SIGKILL)
        steps = idle(env, steps)
        assert steps["Ball"].terminated.tolist() == [False]  # cut short, so it bootstraps
        steps = idle(env, steps)
        assert (seen(steps), launches(build)[1]["parameters"]) == ([4], {"mass": 2})
        os.kill(launches(build)[1]["pid"], signal.SIGKILL)
        with pytest.raises(UserError, match=r"signal 9\. All 1 restarts.* log ends:\n  Loaded the"):
            idle(env, steps)
        for _ in range(2):
            env.save_logs(tmp_path)
    assert "was killed by signal 9. Restart 1 of at most 1." in caplog.text
    assert (tmp_path / "player-0.log").read_text() == "Loaded the scene\n" * 2


def test_a_build_that_hangs_in_mid_run_is_replaced(tmp_path):
    build = echo(tmp_path, "def before(tick): time.sleep(600 * tick)")
    with connect(build) as env:
        env._pool.connections[0].timeout = 0.5
        assert seen(idle(env, idle(env, env.reset()))) == [1]
        assert has_ended(launches(build)[0]["pid"], patience=1)


def test_no_player_outlives_a_trainer_that_is_killed(tmp_path):
    stubborn = f"""
import subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open({str(tmp_path / "child")!r}, "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
def after(): time.sleep(600)
"""
    build = echo(tmp_path, stubborn)
    code = (
        f"import envs, os; envs.make({str(build)!r}, port={free_port()}); os.kill(os.getpid(), 9)"
    )
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    trainer = subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, env=variables, timeout=120)
    assert trainer.returncode == -9
    assert has_ended(launches(build)[0]["pid"])
    assert has_ended((tmp_path / "child").read_text())


@pytest.mark.parametrize("program", ["Game.x86_64", "Game.app/Contents/MacOS/My Game"])
def test_a_build_that_exits_at_once_shows_the_end_of_its_output(tmp_path, monkeypatch, program):
    build = tmp_path / Path(program).parts[0]
    monkeypatch.setattr(system, "build_suffix", lambda: build.suffix)
    shell_script(tmp_path / program, "seq 1000; echo no libGL >&2; exit 3")
    with pytest.raises(UserError, match="exited with status 3 before it connected") as error:
        connect(build)
    assert str(error.value).endswith("1000\n  no libGL")
    assert len(str(error.value).splitlines()) < 20


def test_a_build_that_never_connects_is_stopped(tmp_path):
    build = shell_script(tmp_path / "Game.x86_64", "echo $$; exec sleep 600")
    with pytest.raises(UserError, match=r"Game\.x86_64 did not connect to port") as error:
        connect(build, timeout=1)
    assert has_ended(str(error.value).split()[-1], patience=1)


def test_a_build_without_its_run_bit_gets_the_fix_and_frees_the_port(tmp_path):
    with pytest.raises(UserError, match=r"chmod \+x"):
        unity.connect(shell_script(tmp_path / "Game.x86_64", "", 0o644), port=(port := free_port()))
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.parametrize("name", ["Game.exe", "Game.x86_64"])
def test_a_build_for_another_system_says_so(tmp_path, name):
    (build := tmp_path / name).write_bytes(b"MZ\0not for this system")
    build.chmod(0o755)
    with pytest.raises(UserError, match="Build the scene for this operating system"):
        connect(build)
