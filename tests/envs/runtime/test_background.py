import os
import subprocess
import sys
import time
from functools import partial

import pytest

from envs import UserError
from envs.runtime import user_code
from envs.runtime.background import BackgroundCall, ProcessDied

CALLS = """
import os, pathlib, time

def shout(name):
    print("from Python")
    os.write(1, b"from C\\n")
    return os.environ[name]

def wait(folder):
    try:
        pathlib.Path(folder, "started").touch()
        time.sleep(600)
    finally:
        print("stopping")
        pathlib.Path(folder, "saved").touch()
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "calls.py").write_text(CALLS)
    return user_code.load_file(tmp_path / "calls.py")


def appears(path):
    deadline = time.monotonic() + 60
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return path.exists()


def test_a_call_gives_its_result_and_its_output(calls):
    call = BackgroundCall(partial(calls.shout, "COLOR"), {"COLOR": "teal"})
    assert call.done(wait=60)
    assert (call.result(), call.lines(), call.lines()) == ("teal", ["from Python", "from C"], [])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (partial(divmod, 1, 0), ZeroDivisionError, "In a child process"),
        (partial(sys.exit, 4), UserError, r"called sys.exit\(4\)"),
        (partial(os._exit, 3), ProcessDied, "status 3"),
        (partial(os._exit, 0), ProcessDied, "status 0"),
    ],
)
def test_a_failed_call_raises_in_the_parent(function, error, message):
    call = BackgroundCall(function)
    assert call.done(wait=60)
    with pytest.raises(error, match=message):
        call.result()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot interrupt a sleep")
def test_stop_interrupts_the_call(calls, tmp_path):
    call = BackgroundCall(partial(calls.wait, tmp_path))
    assert appears(tmp_path / "started")
    assert not call.done()
    call.stop()
    assert call.done(wait=60)
    with pytest.raises(KeyboardInterrupt):
        call.result()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot interrupt a sleep")
def test_a_call_can_print_and_save_after_its_parent_has_died(calls, tmp_path):
    parent = (
        "import os, pickle, sys, time\n"
        "from envs.runtime.background import BackgroundCall\n"
        "BackgroundCall(pickle.load(sys.stdin.buffer))\n"
        "while not os.path.exists('started'): time.sleep(0.02)\n"
        "os._exit(0)"
    )
    request = user_code.dumps(partial(calls.wait, tmp_path))
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}}
    subprocess.run([sys.executable, "-c", parent], input=request, timeout=60, check=True, **options)
    assert appears(tmp_path / "saved")
