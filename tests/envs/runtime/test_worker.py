import contextlib
import io
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from envs import UserError
from envs.runtime.worker import Worker, read, write

SERVED = """
import os, pathlib, signal, sys, time
from envs import UserError

class Counter:
    def __init__(self, count, note=None):
        if count < 0:
            raise UserError("Count from zero.")
        self.count, self.note = count, note
    def add(self, more):
        self.count += more
        return self.count
    def chatter(self):
        print("from Python")
        os.write(1, b"from C")
        return sys.stdin.read()
    def variable(self, name):
        return os.environ[name]
    def refuse(self):
        raise UserError("Not like that.")
    def die(self):
        os._exit(3)
    def interrupt(self):
        signal.raise_signal(signal.SIGINT)
        return "alive"
    def hang(self):
        time.sleep(600)
    def close(self):
        if self.note:
            pathlib.Path(self.note).write_text("closed")
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "served.py").write_text(SERVED)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "served", raising=False)
    from served import Counter

    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            worker = Worker(Counter, *arguments, **options)
            stack.callback(worker.close)
            worker.receive()
            return worker

        yield start


def call(worker, method, *arguments):
    worker.send(method, *arguments)
    return worker.receive()


def test_calls_are_answered_in_order_by_one_object_with_its_own_environment_variables(start):
    worker = start(10, environ={"COLOUR": "teal"})
    worker.send("add", 1)
    worker.send("add", 2)
    assert [worker.receive(), worker.receive()] == [11, 13]
    assert call(worker, "variable", "COLOUR") == "teal"


def test_errors_reach_the_caller_and_the_worker_survives(start):
    worker = start(0)
    with pytest.raises(UserError, match=r"^Not like that\.$"):
        call(worker, "refuse")
    with pytest.raises(RuntimeError, match=r"(?s)served\.py.*in add.*TypeError"):
        call(worker, "add", "one")
    assert call(worker, "add", 1) == 1


def test_a_failure_to_build_is_the_first_answer(start):
    with pytest.raises(UserError, match="Count from zero"):
        start(-1)


def test_prints_go_to_standard_error_and_standard_input_is_empty(start, capfd):
    assert call(start(0), "chatter") == ""
    assert capfd.readouterr() == ("", "from Python\nfrom C")


def test_a_dead_worker_is_reported_with_its_status_every_time(start):
    worker = start(0)
    for method in ("die", "refuse"):
        with pytest.raises(UserError, match="status 3"):
            call(worker, method)


def test_ctrl_c_is_left_to_the_parent(start):
    assert call(start(0), "interrupt") == "alive"


def test_closing_a_worker_closes_its_object(start, tmp_path):
    start(0, tmp_path / "note").close()
    assert (tmp_path / "note").read_text() == "closed"


def test_a_hung_worker_is_killed_on_close(start):
    worker = start(0)
    worker.send("hang")
    worker.close(timeout=0.1)
    assert worker.process.poll() not in (None, 0)


@pytest.mark.usefixtures("start")
def test_a_worker_ends_when_its_parent_vanishes(tmp_path):
    parent = f"""
        import os
        from envs.runtime.worker import Worker
        from served import Counter
        worker = Worker(Counter, 0, {str(tmp_path / "note")!r})
        worker.receive()
        os._exit(0)
    """
    # The worker inherits standard error, so this returns only once the worker has gone too.
    subprocess.run(
        [sys.executable, "-c", textwrap.dedent(parent)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stderr=subprocess.PIPE,
        timeout=60,
    )
    assert (tmp_path / "note").read_text() == "closed"


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3),
        np.arange(6).reshape(2, 3).T,
        np.arange(6)[::2],
        np.array([1, 2], ">i2"),
        np.array(True),
        np.zeros((0, 3)),
        np.array([None, "a"]),
        np.ma.array([1.0, 2.0], mask=[0, 1]),
    ],
)
def test_an_array_arrives_as_it_was_sent_and_can_be_written_to(array):
    write(pipe := io.BytesIO(), [array, array])
    pipe.seek(0)
    received, again = read(pipe)
    assert repr(received) == repr(array) and received.dtype == array.dtype
    assert received is again and received.flags.writeable
