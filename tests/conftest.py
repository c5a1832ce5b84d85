import signal
from pathlib import Path

import pytest
import torch

import run


def pytest_addoption(parser):
    parser.addoption("--list-skipped", metavar="FILE", help="write them there, to run as @FILE")


def pytest_terminal_summary(terminalreporter, config):
    if name := config.getoption("--list-skipped"):
        skipped = terminalreporter.stats.get("skipped", [])
        Path(name).write_text("".join(f"{report.nodeid}\n" for report in skipped), "utf-8")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def builtin_print(monkeypatch):
    """Ray replaces it, which must not reach later tests."""
    monkeypatch.setattr("builtins.print", print)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c():
    """A shell's background job ignores it, and so would the processes that tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def troupe(tmp_path, monkeypatch, capsys, caplog):
    """Runs a command line in an empty folder. Gives its status, its output and its messages."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        caplog.clear()
        status = run.main([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return (
            status,
            out,
            err + "".join(f"{text}\n" for text in caplog.messages if text not in err),
        )

    return call
