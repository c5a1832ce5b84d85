"""Polling for a worker's message, and giving that up on a busy machine."""

import itertools
import os
import sys

import pytest

from envs.runtime import spinning, system


class Sender:
    """Its message comes after so many polls, each of which takes 10 microseconds."""

    def __init__(self, monkeypatch):
        ticks = itertools.count()
        monkeypatch.setattr(spinning, "clock", lambda: 1e-5 * next(ticks))
        self._spinner = spinning.Spinner(self._has_message)

    def polls_in_a_wait(self, delay):
        self._polls, self._delay = 0, delay
        self._spinner.wait()
        return self._polls

    def _has_message(self):
        self._polls += 1
        return self._polls > self._delay


def test_a_wait_lasts_until_a_prompt_message_comes(monkeypatch):
    sender = Sender(monkeypatch)
    assert [sender.polls_in_a_wait(delay) for delay in (0, 20, 5)] == [1, 21, 6]


def test_one_late_message_does_not_stop_the_polling(monkeypatch):
    sender = Sender(monkeypatch)
    for _ in range(10):  # as an update comes between two rollouts
        assert sender.polls_in_a_wait(10**6) < 60
        assert sender.polls_in_a_wait(5) == 6


@pytest.mark.parametrize("delays", [[10**6], [0, 10**6, 0]], ids=["late", "sharing a core"])
def test_it_seldom_polls_for_a_slow_sender_and_recovers_with_it(delays, monkeypatch):
    sender = Sender(monkeypatch)
    polls = [sender.polls_in_a_wait(delay) for delay in delays * 2000]
    assert sum(count > 1 for count in polls) < 0.01 * len(polls)
    assert [sender.polls_in_a_wait(5) for _ in range(300)][-40:] == [6] * 40


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot poll a pipe")
def test_a_pipe_is_ready_once_it_has_a_message_or_is_closed():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        is_ready = system.readiness(pipe)
        assert not is_ready()
        os.write(writing, b"x")
        assert is_ready()
        pipe.read(1)
        assert not is_ready()
        os.close(writing)
        assert is_ready()
