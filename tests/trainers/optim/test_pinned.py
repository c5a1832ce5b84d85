import pytest
import torch

from tests.trainers.toys import bandit_rollout, build, spec, transitions
from trainers.optim.compile import pinned
from trainers.optim.compile.torchscript import TracedStep


@pytest.fixture
def pins(monkeypatch):
    """For each attempt, whether the pinned step was used. A step is pinned at its second replay."""
    taken, faster = [], pinned.faster

    def watched(replay, *rest):
        chosen = faster(replay, *rest)
        taken.append(chosen is not replay)
        return chosen

    monkeypatch.setattr(pinned, "faster", watched)
    monkeypatch.setattr(TracedStep, "PIN_AFTER", 2)
    return taken


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_the_usual_algorithms_steps_are_pinned(name, pins):
    algorithm = build(name, spec(3, int(name != "dqn"), (2, 3)), hidden=(8, 8))
    choices = torch.zeros(16, algorithm.policy.spec.action_width)
    for _ in range(4):
        algorithm.update(
            bandit_rollout(algorithm.policy) if name == "ppo" else transitions(choices), 0
        )
    assert pins and all(pins)


def test_a_step_sees_its_arguments_laid_out_as_they_will_be_once_it_is_pinned():
    seen, rows = [], torch.zeros(8, 9)
    step = TracedStep(lambda x: seen.append((x.data_ptr() % 64, x.stride())) or x.sum())
    step(rows[1:])
    step(rows[:, :3])
    assert seen == [(0, (9, 1)), (0, (3, 1))]


def test_captured_tensors_stay_live_and_results_are_the_callers_own(pins):
    total, scale = torch.zeros(2), torch.ones(())
    step = TracedStep(lambda x: total.add_(scale * x).sum())
    results = []
    for number in range(1, 6):
        scale.fill_(number)
        results.append(step(torch.ones(2)))
    assert pins == [True]
    assert torch.stack(results).tolist() == [2, 6, 12, 20, 30]


def test_a_constant_that_is_written_to_starts_afresh_each_time(pins):
    step = TracedStep(lambda x: torch.ones(2).add_(x).sum())
    assert [step(torch.full((2,), float(x))).item() for x in range(6)] == [2, 4, 6, 8, 10, 12]
    assert pins == [True]


def test_a_step_that_writes_to_its_argument_is_not_pinned(pins):
    step, count = TracedStep(lambda x: x.add_(1).sum()), torch.zeros(1)
    step(torch.zeros(1))
    assert [step(count).item() for _ in range(4)] == [1, 2, 3, 4]
    assert pins == [False]


def test_a_pinned_step_that_differs_is_dropped(pins, monkeypatch):
    monkeypatch.setattr(pinned, "_needed", lambda calls, results: calls[:-1])
    total = torch.zeros(1)
    step = TracedStep(lambda x: total.add_(2 * x))
    assert [step(torch.ones(1)).item() for _ in range(5)] == [2, 4, 6, 8, 10]
    assert pins == [False]
