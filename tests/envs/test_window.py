import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pygame
import pytest

from envs import window
from envs.batch import Env, Step
from envs.errors import UserError
from envs.window import Window


class Counter(Env):
    """Two agents whose episodes end every third tick. The picture's red is the tick."""

    name, kind = "counter", "gymnasium"

    def __init__(self, fps=10.0):
        self.specs, self.fps = {}, fps
        self.tick, self.drawn, self.closed = 0, [], False

    def reset(self):
        return {}

    def step(self, actions):
        self.tick += 1
        endings = np.ones(2 * (self.tick % 3 == 0), bool)
        return {"agent": Step(np.arange(2), {}, np.full(2, self.tick), endings)}

    def render(self):
        self.drawn.append(self.tick)
        image = np.zeros((20, 30, 3), np.uint8)
        image[:10, 15:, 0] = self.tick
        return image

    def eval_env_factory(self, seed, copies=None):
        return lambda: Counter(fps=seed * (copies or 1))

    def reseed(self, seed):
        self.tick = seed

    def close(self):
        self.closed = True


class Clock:
    now = 100.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Provide a fake display and a fake clock."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(window, "has_display", lambda: True)
    monkeypatch.setattr(window, "time", Clock())
    yield window.time
    pygame.display.quit()


def run(env, ticks):
    return [env.step({})["agent"].rewards[0] for _ in range(ticks)]


def on_screen():
    return pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)


def test_the_window_shows_the_latest_image_the_right_way_up():
    with Window(Counter()) as shown:
        assert run(shown, 5) == [1, 2, 3, 4, 5]
        np.testing.assert_array_equal(on_screen(), shown.render())


def test_nothing_is_shown_until_enough_episodes_have_ended():
    env = Counter()
    with Window(env, from_episode=4) as shown:
        run(shown, 5)
        assert pygame.display.get_surface() is None
        run(shown, 2)
    assert env.drawn[1:] == [6, 7]  # after one that shows that it can draw


def test_images_are_paced_by_simulated_time_and_a_pause_is_not_made_up_for(clock):
    with Window(Counter(fps=10)) as shown:
        run(shown, 1)
        clock.sleep(60)
        start = clock.now
        run(shown, 21)
    assert clock.now - start == pytest.approx(20 / 10)


def test_a_fast_task_skips_ticks_and_keeps_its_pace(clock):
    env, start = Counter(fps=125), clock.now
    with Window(env) as shown:
        run(shown, 12)
    assert env.drawn[1:] == [4, 8, 12]
    assert clock.now - start == pytest.approx(8 / 125)


def test_closing_the_window_lets_training_go_on_unwatched(caplog):
    env = Counter()
    with Window(env) as shown:
        run(shown, 1)
        pygame.event.post(pygame.event.Event(pygame.QUIT))
        assert run(shown, 3) == [2, 3, 4]
        assert pygame.display.get_surface() is None
    assert env.drawn[1:] == [1, 2]
    assert caplog.messages == ["Going on without a window. It was closed."]


def test_the_window_comes_back_after_another_task_shuts_pygame_down():
    with Window(Counter()) as shown:
        run(shown, 1)
        pygame.quit()
        run(shown, 1)
        assert on_screen().max() == 2


def test_an_env_that_cannot_render_is_refused_at_the_start():
    class NoCamera(Counter):
        def render(self):
            raise UserError("This scene has no camera.")

    with Window(NoCamera(), from_episode=99) as shown, pytest.raises(UserError, match="no camera"):
        shown.reset()


@pytest.mark.parametrize("driver", ["offscreen", "no-such-driver"])
def test_a_display_that_does_not_work_is_refused_at_the_start(monkeypatch, driver):
    monkeypatch.setenv("SDL_VIDEODRIVER", driver)
    with Window(Counter(), 99) as shown, pytest.raises(UserError, match="does not answer"):
        shown.reset()


def test_with_no_display_the_error_offers_a_video(monkeypatch):
    monkeypatch.setattr(window, "has_display", lambda: False)
    with pytest.raises(UserError, match="Drop -g, or use --video"):
        Window(Counter())


def test_the_window_forwards_to_its_env():
    env = Counter()
    env.is_builtin = True
    with Window(env) as shown:
        env.specs = {"latecomer": None}
        shown.reset()
        assert (shown.name, shown.kind, shown.specs) == ("counter", "gymnasium", env.specs)
        assert shown.make_eval_env(seed=7).fps == 7
        shown.reseed(5)
        assert (shown.make_eval_env(7, copies=3).fps, env.tick, shown.is_builtin) == (21, 5, True)
    assert env.closed


def test_pygame_prints_no_banner():
    code = "import numpy, envs.window as w; w._Screen('').show(numpy.zeros((4, 4, 3), 'uint8'))"
    environ = {name: value for name, value in os.environ.items() if "PYGAME" not in name}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=environ
    )
    assert output == b""
