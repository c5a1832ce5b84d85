"""No way of ending `train` loses the policy."""

import signal

import pytest

import trainers
from tests.trainers.api.small import StopAt, same, train
from tests.trainers.toys import Echo


class At(trainers.Callback):
    def __init__(self, hook, action):
        setattr(self, hook, lambda run, *_: action() if run.updates >= 2 else None)


def after_two_updates():
    return train(Echo(), updates=9, callbacks=StopAt(2)).policy


@pytest.mark.parametrize("name", [None, "a"])
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_returns_the_policy_so_far(name, presses, caplog):
    def press():
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)

    result = train(Echo(), updates=9, name=name, callbacks=At("on_update", press))
    assert result.interrupted
    assert len(result.history) == 2
    assert same(result.policy, after_two_updates())
    assert caplog.text.count("Interrupted at 128 frames") == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_after_the_last_update_returns_it_too():
    press = At("on_end", lambda: signal.raise_signal(signal.SIGINT))
    assert train(Echo(), updates=2, callbacks=press).interrupted
    assert not train(Echo(), updates=2, callbacks=StopAt(1)).interrupted


@pytest.mark.parametrize("hook", ["on_update", "on_end"])
def test_sigterm_saves_and_then_ends_the_process(hook):
    kill = At(hook, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143") as caught:
        train(Echo(), updates=2, name="a", callbacks=kill)
    assert same(trainers.load("a"), caught.value.result.policy)


def test_an_error_holds_the_policy_of_a_run_with_no_folder():
    with pytest.raises(ZeroDivisionError, match=r"in this error's `result\.policy`") as caught:
        train(Echo(), updates=9, callbacks=At("on_update", lambda: 1 / 0))
    assert same(trainers.load(caught.value.result.policy.save("a.pt")), after_two_updates())
