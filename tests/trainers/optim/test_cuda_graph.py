"""The choice between a step and its graph, with fakes for CUDA's part."""

import pytest
import torch

from trainers.optim.compile import cuda_graph


@pytest.mark.parametrize(
    ("gain", "seconds", "wins"),
    [(1, 0.5, True), (1, 2.0, False), (1.001, 0.5, False), (None, 0.5, False)],
)
def test_a_graph_wins_only_if_it_is_faster_and_gives_the_same(monkeypatch, gain, seconds, wins):
    weights = torch.tensor([1.0, 2.0])

    def step(x, gain=1):
        weights.add_(gain * x)
        return x.sum()

    def graph(x):
        return step(x, gain)

    def capture(*_):
        if gain is None:
            raise RuntimeError("operation not permitted when stream is capturing")
        return graph

    monkeypatch.setattr(cuda_graph, "_capture", capture)
    monkeypatch.setattr(cuda_graph, "_seconds", lambda call, _: seconds if call is graph else 1.0)
    assert cuda_graph.faster(step, [torch.ones(2)], [weights]) is (graph if wins else step)
    assert weights.tolist() == [1, 2]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_graph_reads_new_arguments_and_changes_live_tensors():
    weights = torch.zeros(2, device="cuda")
    graph = cuda_graph._capture(lambda x: weights.add_(x).sum(), [torch.ones(2, device="cuda")])
    assert [graph(torch.full((2,), x, device="cuda")).item() for x in (2.0, 3.0)] == [4, 10]
