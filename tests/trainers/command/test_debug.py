from pathlib import Path

import pytest

TASK = """
import gymnasium

def helper():
    return 1 / 0

class Task(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        return helper()
"""


@pytest.mark.parametrize("flags", ["", pytest.param("-m 2", marks=pytest.mark.slow)])
def test_debug_keeps_every_frame_of_the_users_code_and_still_ends_on_the_message(troupe, flags):
    Path("mine.py").write_text(TASK)
    line = f"-e mine.py:Task -c 1 -t 1 --set video_seconds=0 {flags}"
    plain, debugged = troupe(line), troupe(f"{line} --debug")
    assert (plain[0], debugged[0], "Traceback" in plain[2]) == (2, 2, False)
    traceback, _, message = debugged[2].partition("\nError: ")
    assert 'mine.py", line 12, in step' in traceback
    assert 'mine.py", line 5, in helper' in traceback
    assert ("failed in step()" in message, "Traceback" in message) == (True, False)
