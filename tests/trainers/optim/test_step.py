"""What a compiled step keeps live, and when it runs in plain torch."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.nn.utils import vector_to_parameters
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close

from envs import Sensor, Spec
from tests.trainers.toys import build, spec, step_singly, stir, vector
from trainers.batches import Inputs
from trainers.networks.mlp import MLP
from trainers.optim.adam import Adam
from trainers.optim.compile import blocks, compilable, rollout_pass
from trainers.optim.compile import step as steps
from trainers.optim.compile.cpu import job, program, threads
from trainers.optim.compile.step import CompiledStep
from trainers.optim.target import TargetNetwork
from trainers.settings import OnPolicy
from trainers.training.hardware import torch_threads


def traced_each_time(step, prepare=None):
    """It rounds as a compiled step does, but can keep no value from an earlier call."""
    return lambda *arguments: CompiledStep(step, prepare)(*arguments)


def test_a_compiled_step_sees_and_changes_captured_tensors_once_a_call():
    total, scale, calls = torch.zeros(2), torch.ones(()), []
    step = CompiledStep(lambda x: calls.append(1) or total.add_(scale * x).sum())
    first = step(torch.ones(2))
    scale.fill_(10)
    assert (first, step(torch.tensor([1.0, 2.0]))) == (2, 32)
    assert total.tolist() == [11, 21]
    assert len(calls) == 1


def test_statistics_that_torch_updates_inside_a_step_change_once_a_call():
    mean, variance = torch.zeros(1), torch.ones(1)
    step = CompiledStep(
        lambda x: torch.batch_norm(x, None, None, mean, variance, True, 0.5, 1, False)
    )
    for expected in (2, 3):
        step(torch.tensor([[3.0], [5.0]]))
        assert mean == expected


def test_a_tensor_that_was_passed_twice_is_still_two_arguments():
    step, x = CompiledStep(lambda a, b: a - b), torch.ones(1)
    assert step(x, x) == 0
    assert step(3 * x, x) == 2


def test_arguments_may_be_views_anywhere_in_a_larger_tensor():
    step, whole = CompiledStep(lambda x: (x[1:] * 2).cumsum(0) + x.flip(0)[1:]), torch.arange(12.0)
    for x in (whole[:3], whole[5:8], whole[1::4], whole[2::4]):
        assert_close(step(x), (x[1:] * 2).cumsum(0) + x.flip(0)[1:])


def test_an_argument_that_the_step_changes_is_changed_once():
    step, x = CompiledStep(lambda x: x.add_(1)), torch.zeros(2)
    assert [step(x).tolist(), step(x).tolist(), x.tolist()] == [[1, 1], [2, 2], [2, 2]]


@pytest.mark.parametrize("start", [lambda: torch.tensor([0.0, 1]), lambda: torch.arange(2.0)])
def test_a_constant_that_the_step_makes_and_changes_is_new_in_each_call(start):
    step = CompiledStep(lambda x: start().add_(x))
    assert [step(torch.ones(2)).tolist() for _ in range(3)] == [[1, 2]] * 3


@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: x * 2 if x.sum() > 0 else x * 3,
        lambda x, _: x[x > 0],
        lambda x, generator: x + torch.randn(2, generator=generator),
        lambda x, _: torch.add(x, 1, out=torch.empty(0)),
        lambda x, _: (x * 1j).abs(),
        lambda x, _: torch.inference_mode()(lambda: x.double() * 2)(),
        lambda x, _: torch.as_strided_scatter(x.exp(), x[:1], (1,), (1,), 1),
        lambda x, _: x[:1].clone().addbmm_(x.expand(1, 2, 2), x.expand(1, 2, 2)),
        lambda x, _: pack_padded_sequence(x[:, None], (x[:1] > 0) + 1).data,
    ],
)
def test_a_step_that_cannot_be_repeated_runs_in_torch_once_a_call(function):
    ours, theirs = (torch.Generator().manual_seed(0) for _ in range(2))
    calls = torch.zeros(())
    step = CompiledStep(lambda x: function(x + 0 * calls.add_(1), ours))
    for x in torch.tensor([[1.0, 2], [-1, -2], [3, -1]]):
        assert torch.equal(step(x), function(x, theirs))
    assert calls == 3
    assert [*step.compiled.values()] == [None]


def test_a_step_may_change_an_argument_that_it_also_captures():
    x = torch.zeros(300)
    step = CompiledStep(lambda same: same.add_(1) * x)
    assert [step(x)[0], step(x)[0], x[0]] == [1, 4, 2]


def test_a_captured_tensor_stays_live_when_it_moves_to_shared_memory():
    total = torch.zeros(3)
    step = CompiledStep(lambda x: total.add_(x))
    step(torch.ones(3))
    total.share_memory_()
    step(torch.ones(3))
    assert total.tolist() == [2, 2, 2]


@pytest.mark.parametrize("learns", [False, True])
def test_an_lstm_keeps_the_gradient_mode_of_the_step_and_not_the_callers(learns):
    lstm = torch.nn.LSTM(3, 4)
    step = CompiledStep(torch.set_grad_enabled(learns)(lambda x: lstm(x)[0].detach()))
    with torch.set_grad_enabled(not learns):
        for x in torch.randn(2, 5, 2, 3):
            assert_close(step(x), lstm(x)[0].detach())


class Fitting:
    def __init__(self, is_guarded=False):
        self.net = MLP([3, 4, 1], 1.0, torch.Generator().manual_seed(0))
        self.target, self.outputs = TargetNetwork(self.net), rollout_pass(self.forward, OnPolicy())
        self.adam = Adam(self.net, self.unmarked if is_guarded else self.loss, OnPolicy())

    def forward(self, inputs):
        return self.net(inputs.vector)

    def unmarked(self, x):
        return (self.net(x) - self.target.module(x).detach() - 1).square().mean()

    @compilable
    def loss(self, x):
        return self.unmarked(x)

    def learn(self):
        x = torch.linspace(-1, 1, 768).view(256, 3)
        for _ in range(2):
            self.adam.step((x,), 0.1)
            self.target.update(0.5)
        return self.outputs(Inputs(x))


@pytest.mark.parametrize("is_guarded", [False, True])
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_learns_apart_from_its_original(copied, is_guarded):
    original = Fitting(is_guarded)
    original.learn()
    before = vector(original.net).clone()
    after = (twin := copied(original)).learn()
    assert not torch.equal(vector(twin.net), before)
    assert torch.equal(vector(original.net), before)
    assert torch.equal(after, original.learn())


def test_learning_goes_on_after_the_weights_data_is_replaced():
    moved, unmoved = Fitting(), Fitting()
    assert torch.equal(moved.learn(), unmoved.learn())
    for module in (moved.net, moved.target.module):
        vector_to_parameters(vector(module).detach().clone(), module.parameters())
    assert torch.equal(moved.learn(), unmoved.learn())


@pytest.mark.parametrize("ending", [torch.abs, lambda x: x.flip(0)], ids=["compiled", "torch"])
@pytest.mark.parametrize("most_bytes", [1, 200, 2**24])
def test_a_series_of_calls_has_each_ones_result_and_effect(ending, most_bytes, monkeypatch):
    monkeypatch.setattr(program, "_SERIES_BYTES", most_bytes)

    def horner(total, x):
        return ending(total.mul_(2).add_(x.sum()) * x)

    totals = torch.zeros(()), torch.zeros(())
    step, plain = CompiledStep(partial(horner, totals[0])), partial(horner, totals[1])
    parts = torch.arange(17.0).remainder(3).split([2, 2, 2, 2, 3, 3, 1, 2])
    for _ in range(3):
        for total in totals:
            total.zero_()
        assert_close(step.series((x,) for x in parts), [*map(plain, parts)], rtol=0, atol=0)
        assert torch.equal(step(parts[1]), plain(parts[1]))
    assert step.series([]) == []


def test_steps_on_each_batch_are_single_steps_with_fewer_returns_to_python(monkeypatch):
    networks = [MLP([3, 4, 1], 1.0, torch.Generator().manual_seed(0)) for _ in range(2)]
    together, singly = (
        Adam(network, compilable(lambda x, network=network: network(x).mean()), OnPolicy())
        for network in networks
    )
    rows = torch.randn(22, 3, generator=torch.Generator().manual_seed(1))
    batches = [(x,) for x in rows.split(4)]
    for epoch in range(4):
        if epoch == 2:
            for network in networks:
                vector_to_parameters(vector(network) / 2, network.parameters())
        step_singly(singly, batches, 0.1)
        if epoch == 3:
            monkeypatch.delattr(job.Job, "run")
        together.step_on_each(batches, 0.1)
        assert torch.equal(*map(vector, networks))
    assert together.steps == 24


def test_an_interrupted_call_finishes_its_job_first(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    results = [0, 1]
    monkeypatch.setattr(threads, "runner", lambda: lambda *_: results.pop(0))
    monkeypatch.setattr(threads, "time", SimpleNamespace(sleep=interrupt))
    with pytest.raises(KeyboardInterrupt):
        threads.Workers().run(0, 1, 1, None)
    assert not results


def test_a_thread_works_alone_once_python_is_exiting(monkeypatch):
    (pool := ThreadPoolExecutor()).shutdown()
    monkeypatch.setattr(threads, "_POOL", pool)
    monkeypatch.setattr(job, "_WORKERS", threads.Workers())
    with torch_threads(2):
        assert CompiledStep(lambda x: x + 1)(torch.ones(2**16)).eq(2).all()


def test_shapes_that_were_dropped_compile_again_to_the_same_bits(monkeypatch):
    monkeypatch.setattr(steps, "_MAX_SHAPES", 2)
    step, x = CompiledStep(lambda x: x.tanh().sum()), torch.randn(99)
    first, second = ([step(x[:size]) for size in (99, 5, 70)] for _ in range(2))
    assert first == second
    assert len(step.compiled) == 2


@pytest.mark.parametrize("stall", [(1, 0.002), (0, 0.004)], ids=["naps", "is slow"])
def test_a_thread_works_alone_for_longer_the_more_often_its_workers_stall(stall, monkeypatch):
    workers, helped, clock = threads.Workers(), [], [0.0]

    def finish(job, run, mailbox):
        naps, seconds = stall if 1 <= run <= 600 else (0, 0.002)
        helped.append(mailbox > 0)
        clock.append(clock[-1] + seconds)
        return naps

    monkeypatch.setattr(workers, "_wake", lambda *_: None)
    monkeypatch.setattr(threads, "_finish", finish)
    monkeypatch.setattr(threads, "time", SimpleNamespace(perf_counter=lambda: clock[-1]))
    for run in range(1200):
        workers.run(0, run, 2, finish)
    assert 5 < sum(helped[:600]) < 15
    assert all(helped[-300:])


@pytest.mark.parametrize("rnn", [False, True])
@pytest.mark.parametrize("rows", [255, 512, 777])
def test_a_pass_in_blocks_gives_the_outputs_of_a_whole_one(rnn, rows):
    ppo = build("ppo", spec(), hidden=(8,), rnn=rnn, memory_size=4, sequence_length=7)
    network, inputs = stir(ppo.policy).network, Inputs(torch.randn(rows, 3))
    if rnn:
        memory = torch.randn(rows, ppo.policy.memory_width)
        inputs = inputs._replace(memory=memory, continues=torch.rand(rows, 1) < 0.9)
    assert_close(rollout_pass(network, ppo.settings)(inputs), network(inputs))


def test_a_pass_over_images_takes_a_second_thread_unless_a_game_needs_it(monkeypatch):
    images = Spec({"observation": Sensor((20, 20, 1), "uint8")}, branches=(2,))
    ppo, counts, run = build("ppo", images, hidden=(8,)), [], job._WORKERS.run
    pixels = torch.randint(255, (256, 20, 20, 1), dtype=torch.uint8)
    inputs = ppo.policy.inputs({"observation": pixels})
    monkeypatch.setattr(job._WORKERS, "run", lambda *x: counts.append(x[2]) or run(*x))

    def outputs(is_in_background):
        blocks.is_in_background.set(is_in_background)
        with torch_threads(1):
            return rollout_pass(ppo.policy.network, ppo.settings)(inputs)

    beside_a_game = copy_context().run(outputs, True)
    assert max(counts) == 1
    assert torch.equal(copy_context().run(outputs, False), beside_a_game)
    assert max(counts) == 2


def test_the_mlp_has_the_values_and_both_derivatives_of_plain_tanh_layers():
    mlp = MLP([3, 4, 4, 2], 1.0, torch.Generator().manual_seed(0)).double()
    first, second, last = mlp.layers
    x = torch.linspace(-9, 9, 15, dtype=torch.float64).reshape(5, 3).requires_grad_()
    assert_close(mlp(x), last(second(first(x).tanh()).tanh()))
    assert torch.autograd.gradcheck(mlp, x)
    assert torch.autograd.gradgradcheck(mlp, x)


def test_adam_follows_torchs_own_with_gradient_clipping():
    generator = torch.Generator().manual_seed(0)
    ours = MLP([3, 4, 1], 1.0, generator)
    theirs = copy.deepcopy(ours)
    adam = Adam(ours, lambda x: ours(x).square().mean(), OnPolicy(max_grad_norm=0.5))
    peer = torch.optim.Adam(theirs.parameters(), lr=0.01)
    for step in range(1, 30):
        x = torch.randn(8, 3, generator=generator)
        adam.step((x,), lr=0.01)
        peer.param_groups[0]["eps"] = 1e-5 / (1 - 0.999**step) ** 0.5  # the paper's epsilon-hat
        peer.zero_grad()
        theirs(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        peer.step()
    assert_close(vector(ours), vector(theirs), rtol=1e-4, atol=1e-5)
