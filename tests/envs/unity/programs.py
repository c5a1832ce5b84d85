"""Builds for tests to start."""

import json
import subprocess
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[3]

# Its agent sees the seed, then each action that it was given. `script` may change any of this.
_ECHO = """
import json, os, signal, sys, time
sys.path.insert(0, {checkout!r})
from tests.envs.unity.scripted import *

port = int(sys.argv[sys.argv.index("--mlagents-port") + 1])
with open(sys.argv[sys.argv.index("-logFile") + 1], "w") as log:
    print("Loaded the scene", file=log)

def sensors():
    return []

def before(tick):
    pass

def after():
    pass

def ticks():
    seen = player.greeting.seed
    launch = {{"pid": os.getpid(), "arguments": sys.argv[1:], "port": port, "seed": seen}}
    launch |= {{"display": os.environ.get("DISPLAY"), "parameters": parameters_in(player.opening)}}
    with open(__file__ + ".launches", "a") as notes:
        notes.write(json.dumps(launch) + "\\n")
    for tick in range(10**9):
        before(tick)
        yield [decides(1, observations=[vector(seen), *sensors()])]
        [[seen]] = player.received(-1) or [[seen]]

{script}
player = ScriptedPlayer(port, ticks())
player.run()
after()
"""
CAMERA = """
def sensors():
    return [png([[[0, 0, 0] if "-nographics" in sys.argv else [1, 2, 3]]], shape=[1, 1, 3])]
"""


def echo(folder, script=""):
    build = folder / "echo.py"
    build.write_text(_ECHO.format(checkout=str(CHECKOUT), script=script))
    return build


def launches(build):
    """What each launch of an echo was given, by the time that it had connected."""
    return [json.loads(line) for line in Path(f"{build}.launches").read_text().splitlines()]


def shell_script(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(mode)
    return path


def has_ended(pid, patience=30):
    """An orphan may linger as a zombie, so `kill -0` would not do."""
    for _ in range(patience * 20):
        command = ["ps", "-o", "stat=", "-p", str(pid)]
        if subprocess.run(command, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.05)
    return False
