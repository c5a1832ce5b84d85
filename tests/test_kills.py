"""SIGKILL at any moment leaves a run that resumes, and that ends as one left alone."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trainers.runs import assert_same

LINE = "-e Hopper-v5 -c 4 -t 60 -s 1 --set rollout=16 --set epochs=2 --set video_seconds=0"
# Kills the process some seconds after it has opened, renamed or removed a file of its run N times.
ASSASSIN = """
import os, signal, sys, threading
sys.path.insert(0, sys.argv[1])
import run
from trainers.callbacks import checkpoint
checkpoint.INLINE_BYTES = 0
pattern, count, delay = sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)

def watch(event, arguments):
    global count
    if event in ("open", "os.rename", "os.remove", "os.truncate"):
        if pattern in f"{event} {arguments[0]}" and not (count := count - 1):
            threading.Timer(delay, kill).start() if delay else kill()

sys.addaudithook(watch)
run.main(sys.argv[5:])
"""
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")


def moments(dice):
    """Five, of which the first is so early that the folder may not be there yet."""
    early = "save_model", dice.randint(1, 25), 0
    writing = "open save_model/a/checkpoints/.", dice.randint(3, 30), dice.uniform(0, 0.003)
    renaming = "os.rename save_model/a/checkpoints", dice.randint(3, 30), 0
    any_file = "save_model", dice.randint(1, 80), 0
    any_time = "progress.csv", 1, dice.uniform(0, 0.4)
    return [early, *dice.sample([writing, renaming, any_file, any_time], 4)]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]
)
def test_a_run_that_is_killed_five_times_ends_as_one_left_alone(troupe, seed):
    def line():
        return "--resume -n a" if Path("save_model/a").exists() else f"{LINE} -n a"

    troupe(f"{LINE} -n alone")
    half_written = []
    for moment in moments(random.Random(seed)):
        arguments = [Path(__file__).parents[1], *moment, *line().split()]
        command = [sys.executable, "-c", ASSASSIN, *map(str, arguments)]
        killed = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (killed.returncode, "afresh" in killed.stderr) == (-9, False), killed.stderr
        half_written += Path("save_model/a").rglob("*.partial")
    assert half_written
    assert troupe(line())[0] == 0
    assert_same("a", "alone")
    assert not [*Path("save_model/a").rglob("*.partial")]
