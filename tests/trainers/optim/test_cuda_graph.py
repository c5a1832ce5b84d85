"""The run that precedes a capture works on any device. Graphs themselves need a GPU."""

import pytest
import torch
from torch import nn

from tests.trainers import elsewhere
from trainers.optim.compile import cuda_graph

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def ones(*shape):
    return torch.ones(shape, device="cuda")


def test_a_dry_run_gives_the_result_and_undoes_every_write():
    weights, total, norm = torch.tensor([1.0, 2.0]), torch.zeros(()), nn.BatchNorm1d(2)

    def step(x):
        weights[:1].mul_(10)
        torch._foreach_add_([weights], [x[0]])
        torch.sum(weights, 0, out=total)
        norm(x)
        return total

    assert cuda_graph.dry_run(step, (torch.tensor([[3.0, 4.0], [5.0, 6.0]]),)) == 19
    assert (weights.tolist(), total, norm.num_batches_tracked) == ([1, 2], 0, 0)
    assert (norm.running_mean.tolist(), norm.running_var.tolist()) == ([0, 0], [1, 1])


def test_a_dry_run_stops_before_it_draws_a_random_number():
    weights, before = torch.zeros(2), torch.get_rng_state()
    with pytest.raises(RuntimeError, match="random"):
        cuda_graph.dry_run(lambda x: weights.add_(x) * torch.rand(2), (torch.ones(2),))
    assert weights.tolist() == [0, 0]
    assert torch.equal(torch.get_rng_state(), before)


SCALE = torch.tensor(2.0)
NEEDS_HOST = {
    "item": lambda x: x * x.sum().item(),
    "shape": lambda x: x[x > 0],
    "upload": lambda x: x + torch.ones(2).to(x.device),
    "download": lambda x: x.cpu().to(x.device),
    "list": lambda x: x + torch.tensor([1.0, 2.0], device="cuda" if x.is_cuda else "cpu").to(x),
    "scalar": lambda x: x * SCALE,
}


@pytest.mark.parametrize("name", NEEDS_HOST)
def test_a_dry_run_finds_a_step_that_needs_the_host(name):
    with elsewhere.Elsewhere():
        x = torch.ones(2).to(elsewhere.DEVICE)
        assert cuda_graph.dry_run(NEEDS_HOST[name], (x,)) is None


@gpu
def test_a_graph_reads_new_arguments_changes_live_tensors_and_returns_new_ones():
    weights = 0 * ones(2)
    graph = cuda_graph.compiled(
        lambda pair, _: weights.add_(pair[0] * pair[1]).sum(), ((ones(2), ones(2)), None)
    )
    assert weights.tolist() == [0, 0]
    results = [graph([x * ones(2), 10 * ones(2)]) for x in (2, 3)]
    assert [result.item() for result in results] == [40, 100]


@gpu
@pytest.mark.parametrize("fault", [*NEEDS_HOST.values(), torch.rand_like])
def test_a_step_that_cannot_be_a_graph_leaves_no_effect(fault):
    weights = ones(2)
    assert cuda_graph.compiled(lambda x: fault(weights.add_(x)), (ones(2),)) is None
    assert weights.tolist() == [1, 1]
    assert torch.rand(2, device="cuda").max() < 1
    assert cuda_graph.compiled(torch.neg, (ones(2),))([weights]).tolist() == [-1, -1]


@gpu
def test_graphs_for_many_shapes_share_their_memory():
    def step(x):
        return (x[:, None] * x).sum()  # by way of 64 MB

    graphs = {4000: cuda_graph.compiled(step, (ones(4000),))}
    before = torch.cuda.memory_reserved()
    graphs |= {rows: cuda_graph.compiled(step, (ones(rows),)) for rows in range(3960, 4000)}
    assert torch.cuda.memory_reserved() - before < 200e6
    assert all(graph([ones(rows)]) == rows**2 for rows, graph in graphs.items())


@gpu
def test_no_more_graphs_are_made_once_memory_is_short(monkeypatch):
    graph = cuda_graph.compiled(torch.neg, (ones(2**20),))
    total = torch.cuda.get_device_properties(0).total_memory
    monkeypatch.setattr(cuda_graph, "_MAX_MEMORY", 2**21 / total)
    other = cuda_graph.compiled(torch.neg, (ones(2),))
    assert (graph in cuda_graph._GRAPHS, other in cuda_graph._GRAPHS) == (True, False)
    assert other([3 * ones(2)]).tolist() == [-3, -3]
