import pickle
import sys
import time

import pytest

from envs import unity
from envs.runtime import system
from envs.unity.process.build import without_log_file
from tests.envs.unity.programs import CAMERA, echo, has_ended, launches
from tests.envs.unity.scripted import free_port, idle

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses ps")


@pytest.fixture(autouse=True)
def a_display(monkeypatch):
    monkeypatch.setattr(system, "has_display", lambda: True)


def test_evaluation_gets_one_more_player_like_the_others_but_with_no_window(tmp_path, caplog):
    build, log = echo(tmp_path), str(tmp_path / "mine.log")
    options = {"player_args": ["-hard", "-logFile", log], "show": True, "max_steps": 2}
    with unity.connect(build, port=free_port(), timeout=None, **options) as env:
        assert env.eval_env_factory(9) is None
        env.set_parameters({"wind": 3.0})
        factory = pickle.loads(pickle.dumps(env.eval_env_factory(9, copies=8)))
        with factory() as eval_env:
            steps = eval_env.reset()
            assert steps["Ball"].observations["obs_0"].tolist() == [[9]]
            steps = idle(eval_env, idle(eval_env, steps))
            assert steps["Ball"].terminated.tolist() == [False]
        first, second = launches(build)
        assert has_ended(second["pid"], patience=1)
        assert idle(env, env.reset())["Ball"].slots.tolist() == [0]
    assert second["port"] != first["port"]
    assert second["parameters"] == {"wind": 3.0}
    assert {"-hard", "-batchmode", "-nographics"} <= {*second["arguments"]}
    assert log not in second["arguments"]
    assert not caplog.messages


def test_the_evaluation_player_starts_with_the_graphics_that_a_camera_needs(tmp_path, caplog):
    build = echo(tmp_path, CAMERA)
    with unity.connect(build, port=free_port(), package_version="2.0.1") as env:
        assert caplog.messages
        caplog.clear()
        with env.make_eval_env(9, copies=1):
            pass
    assert ["-nographics" in launch["arguments"] for launch in launches(build)] == [1, 0, 0]
    assert not caplog.messages


@pytest.mark.slow
def test_a_player_may_wait_for_longer_than_the_timeout(tmp_path):
    build = echo(tmp_path)
    with unity.connect(build, port=free_port(), timeout=5) as env, env.make_eval_env(9, 1) as other:
        other.reset()
        time.sleep(6)
        idle(other, other.reset())
        idle(env, env.reset())
    assert len(launches(build)) == 2


@pytest.mark.parametrize(
    "arguments", [["-logFile", "a.log", "-x"], ["-LOGFILE", "-", "-x"], ["-logfile", "-x"]]
)
def test_only_the_log_file_is_dropped_from_a_players_arguments(arguments):
    assert without_log_file(["-y", "1", *arguments]) == ["-y", "1", "-x"]
