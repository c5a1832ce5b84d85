"""Choosing a GPU, against a driver and a torch that the tests fake."""

import subprocess

import pytest
import torch

from tests.trainers.toys import build, spec
from trainers import UserError
from trainers.config.run_settings import RunSettings
from trainers.training import hardware

PIP = "pip install torch==2.13.0+{0} --index-url https://download.pytorch.org/whl/{0}"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nMore."


@pytest.fixture
def machine(monkeypatch):
    """`errors` has, for each GPU that torch lists, what its first kernel raises."""

    def make(card, cuda=None, errors=()):
        ones = torch.ones

        def first_kernel(*shape, device=None, **more):
            if device and (error := errors[torch.device(device).index]):
                raise RuntimeError(error)
            return ones(*shape, **more)

        def nvidia_smi(command, **_):
            if card is None:
                raise FileNotFoundError
            return subprocess.CompletedProcess(command, 0, f"{card}\n", "")

        monkeypatch.setattr(torch, "ones", first_kernel)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(errors))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(subprocess, "run", nvidia_smi)

    return make


@pytest.fixture(scope="module")
def large():
    return [build("ppo", spec(), hidden=(512,) * 3).policy]


@pytest.mark.parametrize(
    ("card", "cuda", "errors", "fix"),
    [
        ("GeForce RTX 4070, 8.9, 581.57", None, (), PIP.format("cu130")),
        ("GeForce RTX 4070, 8.9, 560.94", None, (), PIP.format("cu126")),
        ("A100, 8.0, 535.104.05", "13.0", (), PIP.format("cu126")),
        ("GeForce GTX 1080, 6.1, 580.65.06", "13.0", [NO_KERNEL], PIP.format("cu126")),
        ("GeForce RTX 5090, 12.0, 580.65.06", "12.6", [NO_KERNEL], PIP.format("cu130")),
        ("GeForce RTX 5090, 12.0, 570.86.16", "13.0", (), "driver to version 580"),
        ("GeForce RTX 5090, 12.0, 576.88", None, (), f"or later. Run: {PIP.format('cu130')}"),
        ("Some future card, 14.0, 700.10", "13.0", (), "No build of this torch supports"),
        ("Failed to initialize NVML: version mismatch", "13.0", (), "says 'Failed to initialize"),
        ("H100, 9.0, 580.65.06", "13.0", ["CUDA out of memory. Tried"], "(CUDA out of memory)"),
    ],
)
def test_a_card_that_torch_cannot_use_is_skipped_with_the_fix(
    machine, large, caplog, card, cuda, errors, fix
):
    machine(card, cuda, errors)
    assert hardware.choose(RunSettings(), large).device == "cpu"
    assert fix in caplog.text
    with pytest.raises(UserError) as refusal:
        hardware.require_device("cuda")
    assert fix in str(refusal.value)


def test_auto_takes_the_first_gpu_that_runs_a_kernel(machine, large):
    machine("GeForce GTX 1080, 6.1, 580.65.06", "13.0", [NO_KERNEL, None])
    assert hardware.choose(RunSettings(), large).device == "cuda:1"
    assert (
        hardware.choose(RunSettings(), large, {"device": "cuda:0", "threads": 1}).device == "cuda:1"
    )


def test_a_machine_without_a_card_gets_no_warning(machine, large, caplog):
    machine(None)
    assert (hardware.choose(RunSettings(), large).reason, caplog.text) == ("torch finds no GPU", "")
