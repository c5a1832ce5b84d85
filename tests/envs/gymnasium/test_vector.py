import os
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import envs
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.runtime import system
from envs.seeds import copy_seeds

TOYS = Path(__file__).with_name("toys.py")


def processes_of(env):
    return 1 + len(env._workers)


def act(env, *actions):
    return env.step({"agent": np.array(actions, np.float32).reshape(len(actions), -1)})["agent"]


def rows(step):
    observations = {name: values.tolist() for name, values in step.observations.items()}
    return step.slots.tolist(), observations, step.rewards.tolist(), step.terminated.tolist()


def test_copies_play_gymnasiums_own_episodes_from_their_seeds():
    original = gymnasium.make("CartPole-v1")
    expected, endings = [original.reset(seed=copy_seeds(5, 2)[1])[0]], 0
    with envs.make("CartPole-v1", 2, seed=5) as env:
        steps = [env.reset()["agent"]] + [act(env, 0, 1) for _ in range(30)]
    for _ in range(30):
        observation, _, terminated, _, _ = original.step(1)
        expected += [observation, original.reset()[0]] if terminated else [observation]
        endings += terminated
    seen = np.concatenate([step.observations["observation"][step.slots == 1] for step in steps])
    np.testing.assert_array_equal(seen, expected)
    assert endings >= 2


class Costly(gymnasium.Env):
    """An action costs its own number, and a 2 ends the episode."""

    observation_space = action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, action == 2, False, {"cost": action}


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_costs_come_from_the_info_in_the_rows_of_their_rewards(processes):
    with VectorEnv(EnvFactory(f"{__file__}:Costly"), 4, processes=processes) as env:
        env.reset()
        assert act(env, 0, 0, 1, 2).costs.tolist() == [2, 0, 0, 1, 0]
        assert act(env, 0, 0, 0, 0).costs is None


def test_endings_come_first_with_their_last_observation_though_the_buffer_is_reused():
    with VectorEnv(EnvFactory(f"{TOYS}:Counter"), 4, processes=1) as env:
        first, second, third = env.reset()["agent"], act(env, 0, 0, 0, 0), act(env, 0, 1, 2, 3)
    assert rows(first) == ([0, 1, 2, 3], {"observation": [[0]] * 4}, [0] * 4, [])
    assert rows(second) == ([0, 1, 2, 3], {"observation": [[1]] * 4}, [10] * 4, [])
    assert rows(third) == (
        [1, 2, 3, 0, 1, 2, 3],
        {"observation": [[2]] * 4 + [[0]] * 3},
        [20] * 4 + [0] * 3,
        [True, False, True],
    )


@pytest.mark.parametrize(("max_steps", "length"), [(None, 200), (7, 7), (230, 230)])
def test_max_steps_replaces_the_time_limit(max_steps, length):
    with envs.make("MountainCar-v0", 1, max_steps=max_steps) as env:
        env.reset()
        flags = [act(env, 1).terminated.tolist() for _ in range(2 * length)]
    assert flags == ([[]] * (length - 1) + [[False]]) * 2


def test_workers_give_the_same_bits_as_one_process():
    def play(processes):
        with VectorEnv(
            EnvFactory(f"{TOYS}:Dice", max_steps=4), 5, seed=1, processes=processes
        ) as env:
            assert processes_of(env) == processes
            steps = [env.reset()["agent"]]
            steps += [act(env, *np.linspace(-1, 1, 5)) for _ in range(40)]
            return [rows(step) for step in [*steps, env.reset()["agent"]]]

    alone = play(1)
    assert play(3) == alone
    assert {flag for *_, flags in alone for flag in flags} == {True, False}
    assert len({tuple(noise) for noise in alone[0][1]["noise"]}) == 5


def test_workers_are_used_only_for_slow_steps(monkeypatch):
    monkeypatch.setattr(system, "cores", lambda: 2)
    with envs.make(f"{TOYS}:Counter", 2) as quick, envs.make(f"{TOYS}:Slow", 4) as slow:
        assert (processes_of(quick), processes_of(slow)) == (1, 2)


def test_an_id_that_only_this_process_knows_runs_here(monkeypatch, caplog):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", runpy.run_path(str(TOYS))["Counter"])
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    with VectorEnv(EnvFactory("Mine-v0"), 2, processes=2) as env:
        assert (processes_of(env), env.reset()["agent"].slots.tolist()) == (1, [0, 1])
    assert "in one process" in caplog.text


def test_an_exception_is_reported_with_its_line_from_any_process_and_a_reset_recovers():
    lines = TOYS.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "wheels" in text)
    message = rf"in step\(\), at .*toys.py, line {line}. ValueError: the wheels came off"
    with VectorEnv(EnvFactory(f"{TOYS}:Counter"), 2, processes=2) as env:
        env.reset()
        for actions in [(4, 0), (0, 4)]:
            with pytest.raises(UserError, match=message):
                act(env, *actions)
            assert env.reset()["agent"].observations["observation"].tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("toy", "message"),
    [
        ("OldStep", r"old Gym API.*terminated, truncated"),
        ("wrapped_old_step", r"old Gym API.*terminated, truncated"),
        ("OldReset", r"old Gym API.*seed=None"),
        ("BareReset", r"old Gym API.*\(observation, info\)"),
        ("WrongShape", r"has shape \(2,\), not \(1,\)"),
        ("NoReward", "returned reward None"),
        ("NeedsSize", "failed to start.*'size'"),
        ("nothing", "made a NoneType with no observation_space"),
    ],
)
def test_a_mistake_in_an_environment_is_named(toy, message):
    with pytest.raises(UserError, match=message), envs.make(f"{TOYS}:{toy}", 2) as env:
        env.reset()
        act(env, 0, 0)


def test_render_shows_copy_zero_and_a_twin_is_independent():
    with (
        VectorEnv(EnvFactory(f"{TOYS}:Rendered"), 2, processes=1) as env,
        env.make_eval_env(seed=1) as eval_env,
    ):
        env.reset()
        act(env, 0, 1)
        assert eval_env.reset()["agent"].slots.tolist() == [0]
        np.testing.assert_array_equal(env.render(), np.ones((4, 6, 3), np.uint8), strict=True)
        assert not eval_env.render().any()


@pytest.mark.parametrize("toy", ["Counter", "RefusesRenderMode"])
def test_an_environment_that_cannot_draw_says_so(toy):
    with envs.make(f"{TOYS}:{toy}", 1) as env:
        env.reset()
        with pytest.raises(UserError, match="renders no images"):
            env.render()


@pytest.mark.parametrize("name", ["CartPole-v1", "Pusher-v5", "HalfCheetah-v5"])
def test_images_need_no_display_and_leave_no_trace(name, tmp_path):
    code = f"""if True:
        import logging, envs
        logging.disable()
        with envs.make({name!r}, 1) as env:
            env.reset()
            picture = env.render()
        print(picture.dtype, picture.shape[2], picture.std() > 5)
    """
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_", "PYGAME_")
    environ = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    environ["PYTHONPATH"] = str(Path(envs.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environ, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("uint8 3 True\n", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("actions", [(1, 0), (0, 1), (2, 0), (0, 2)])
def test_a_hang_here_or_in_a_worker_is_reported_with_its_line(actions):
    with VectorEnv(EnvFactory(f"{TOYS}:Stuck", timeout=1.5), 2, processes=2) as env:
        env.reset()
        with pytest.raises(UserError, match=r"no answer in 1.5 s, at .*toys.py, line \d+\. If it"):
            act(env, *actions)


def test_a_worker_too_stuck_to_report_times_out_and_is_killed():
    with VectorEnv(EnvFactory(f"{TOYS}:Stuck", timeout=1), 2, processes=2) as env:
        env.reset()
        process = env._workers[0].process
        with pytest.raises(UserError, match=r"A worker for .*Stuck gave no answer in 2 s\. If"):
            act(env, 0, 3)
    assert process.poll() is not None


def test_many_quick_steps_do_not_add_up_to_a_hang():
    with VectorEnv(EnvFactory(f"{TOYS}:Slow", timeout=1), 1) as env:
        env.reset()
        assert [act(env, 0) for _ in range(800)][-1].rewards == [8000]


def test_a_long_wait_gets_one_warning_with_its_line(monkeypatch, caplog):
    monkeypatch.setattr("envs.runtime.watchdog.WARN_AFTER", 0.1)
    with VectorEnv(EnvFactory(f"{TOYS}:Stuck", timeout=1), 1) as env, pytest.raises(UserError):
        env.reset()
        act(env, 1)
    (notice,) = caplog.messages
    assert "Still waiting for" in notice
    assert "toys.py, line" in notice


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send it")
def test_a_worker_outlives_the_sigterm_that_its_whole_job_gets():
    with VectorEnv(EnvFactory(f"{TOYS}:Counter"), 2, processes=2) as env:
        env.reset()
        env._workers[0].process.terminate()
        assert act(env, 0, 0).rewards.tolist() == [10, 10]


def test_a_hang_in_starting_drawing_or_closing_is_reported_too(caplog):
    name, hang = f"{TOYS}:StuckAtTheEnds", r"no answer in 0.5 s, at .*toys.py, line"
    with pytest.raises(UserError, match=hang):
        envs.make(name, 1, timeout=0.5, env_kwargs={"early": True})
    with envs.make(name, 1, timeout=0.5) as env, pytest.raises(UserError, match=hang):
        env.render()
    assert "gave no answer" in caplog.text
