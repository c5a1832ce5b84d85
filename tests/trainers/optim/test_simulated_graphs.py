"""Every built-in step as a graph, with a stand-in for CUDA's capture. Real ones need a GPU."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from tests.trainers import elsewhere
from tests.trainers.optim.test_compiled_steps import cases, trained
from trainers.batches import tensors
from trainers.optim.compile import cuda_graph
from trainers.optim.compile.step import CompiledStep, layout_of
from trainers.training import hardware


class Graph(cuda_graph._DryRun):
    """As CUDA's, it changes nothing in a capture, and replays kernels in the same memory."""

    def __init__(self):
        super().__init__(torch.device("cpu"))
        self.calls = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(kernel, types, args, kwargs)
        if not (kernel.is_view or torch.Tag.inplace_view in kernel.tags):
            self.calls.append((kernel, args, kwargs or {}, result))
        return result

    def capture_begin(self, pool, capture_error_mode):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        self.writes.undo()

    @torch.no_grad()
    def replay(self):
        for kernel, args, kwargs, result in self.calls:
            for old, new in zip(tensors([result]), tensors([kernel(*args, **kwargs)]), strict=True):
                old.copy_(new)

    def pool(self):
        return None


@pytest.mark.parametrize(("name", "more"), cases("gail", "sac"))
def test_replayed_graphs_learn_the_same_bits_as_plain_torch(name, more, monkeypatch):
    stand_ins = {
        "CUDAGraph": Graph,
        "device": nullcontext,
        "stream": nullcontext,
        "current_stream": lambda: "stream",
        "memory_reserved": lambda: 0,
        "get_device_properties": lambda _: SimpleNamespace(total_memory=1),
    }
    for attribute, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, attribute, stand_in)
    monkeypatch.setattr(cuda_graph, "_capture_stream", str)

    made = []

    def as_graph(self, *arguments):
        if (layout := layout_of(arguments)) not in self.compiled:
            self.compiled[layout] = cuda_graph.compiled(self._step, arguments)
            made.append(self.compiled[layout])
        return self.compiled[layout]([*tensors(arguments)])

    monkeypatch.setattr(CompiledStep, "__call__", as_graph)
    replayed = trained(name, more | {"updates": 4})
    assert {type(each) for each in made} == {cuda_graph._Graph}
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: 1)  # which leaves none for graphs
    assert replayed == trained(name, more | {"updates": 4})


@pytest.mark.parametrize(("name", "more"), cases("ppo", "dqn"))
def test_no_built_in_step_needs_the_host(name, more, monkeypatch):
    """Such a step would give the right results on a GPU, but slowly."""
    needs_host = {}

    def checked(self, *arguments):
        if self not in needs_host and next(tensors(arguments)).is_meta:
            needs_host[self] = cuda_graph.dry_run(self._step, arguments) is None
        return self._step(*arguments)

    monkeypatch.setattr(CompiledStep, "__call__", checked)
    monkeypatch.setattr(hardware, "require_device", str)
    monkeypatch.setattr(cuda_graph, "_address", lambda tensor: tensor.untyped_storage()._cdata)
    monkeypatch.setattr("tests.trainers.optim.test_compiled_steps.state.leaves", lambda _: [])
    with elsewhere.Elsewhere():
        trained(name, more | {"device": elsewhere.DEVICE, "updates": 2})
    assert {*needs_host.values()} == {False}
