import pytest
import torch

from tests.trainers.toys import ON_POLICY, REPLAY, bandit_rollout, build, layout, transitions
from trainers.networks import pinned
from trainers.networks.recording import Recorded
from trainers.session import state


@pytest.fixture
def pins(monkeypatch):
    """For each attempt, whether it was taken up. A step is pinned at its second replay."""
    taken, faster = [], pinned.faster

    def watched(replay, *rest):
        chosen = faster(replay, *rest)
        taken.append(chosen is not replay)
        return chosen

    monkeypatch.setattr(pinned, "faster", watched)
    monkeypatch.setattr(Recorded, "PIN_AFTER", 2)
    return taken


def trained(name):
    shape = layout(3, int(name in ON_POLICY or REPLAY.index(name) >= REPLAY.index("ac")), (2, 3))
    brain, generator = build(name, shape, hidden=(8, 8)), torch.Generator().manual_seed(0)
    for seed in range(10):
        if name in ON_POLICY:
            batch = bandit_rollout(brain.policy, seed=seed)
        else:
            seen, later = torch.randn(2, 16, 3, generator=generator)
            choices = torch.randint(2, (16, brain.policy.stored), generator=generator)
            batch = transitions(choices, seen, rewards=seen[:, 0], discounts=seen[:, 1].sigmoid())
            batch = batch._replace(next_inputs=(later,))
        brain.update(batch, seed / 10)
    return state.capture(brain)


def some(*quick):
    names = [it for it in ON_POLICY + REPLAY if it not in ("qs", "curl")]
    return [it if it in quick else pytest.param(it, marks=pytest.mark.slow) for it in names]


@pytest.mark.parametrize("name", some("ppo", "dqn", "sac"))
def test_pinned_updates_give_the_same_bits(name, pins, monkeypatch):
    fast = trained(name)
    assert any(pins)
    monkeypatch.setattr(Recorded, "PIN_AFTER", 10**9)
    assert_same(fast, trained(name))


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for name in ours:
            assert_same(ours[name], theirs[name])
    else:
        assert torch.equal(ours, theirs) if isinstance(ours, torch.Tensor) else ours == theirs


def test_outside_tensors_stay_live_and_results_are_the_callers_own(pins):
    total, scale = torch.zeros(2), torch.ones(())
    step = Recorded(lambda x: total.add_(scale * x).sum())
    results = []
    for number in range(1, 6):
        scale.fill_(number)
        results.append(step(torch.ones(2)))
    assert pins == [True]
    assert torch.stack(results).tolist() == [2, 6, 12, 20, 30]


def test_a_constant_that_is_written_to_starts_afresh_each_time(pins):
    step = Recorded(lambda x: torch.ones(2).add_(x).sum())
    assert [step(torch.full((2,), float(it))).item() for it in range(6)] == [2, 4, 6, 8, 10, 12]
    assert pins == [True]


def test_a_step_that_writes_to_its_argument_is_not_pinned(pins):
    step, count = Recorded(lambda x: x.add_(1).sum()), torch.zeros(1)
    step(torch.zeros(1))
    assert [step(count).item() for _ in range(4)] == [1, 2, 3, 4]
    assert pins == [False]


def test_a_pinned_step_that_differs_is_dropped(pins, monkeypatch):
    monkeypatch.setattr(pinned, "_needed", lambda calls, ends: calls[:-1])
    total = torch.zeros(1)
    step = Recorded(lambda x: total.add_(2 * x))
    assert [step(torch.ones(1)).item() for _ in range(5)] == [2, 4, 6, 8, 10]
    assert pins == [False]
