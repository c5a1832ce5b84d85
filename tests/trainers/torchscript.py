"""A torch from which TorchScript and its ONNX exporter have been removed."""

import importlib

import torch

_ENTRIES = {
    "torch.jit": "trace trace_module script freeze load _get_trace_graph",
    # What those call, which also stops a name that was imported earlier.
    "torch._C": "_create_function_from_trace _create_graph_by_tracing _jit_script_compile",
    "torch.onnx._internal.torchscript_exporter.utils": "export _export",
}


def remove(monkeypatch):
    """Return a list of what is then asked for, since a caller may hide the error."""
    asked = []

    def removed(name):
        def refuse(*_, **__):
            asked.append(name)
            raise AttributeError(f"torch {torch.__version__} has no {name}")

        return refuse

    for module, names in _ENTRIES.items():
        for name in names.split():
            monkeypatch.setattr(importlib.import_module(module), name, removed(name))
    return asked
