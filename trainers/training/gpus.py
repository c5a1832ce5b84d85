"""Which GPUs the installed torch can use, and how to fix one that it cannot."""

import re
import subprocess
import warnings
from typing import NamedTuple

import torch


class _Gpu(NamedTuple):
    name: str
    capability: float  # NVIDIA's compute capability
    driver: int  # its major version


class _Build(NamedTuple):
    cuda: str
    lowest: float  # compute capability
    highest: float
    min_driver: int


# The CUDA builds of the torch that troupe accepts, from PyTorch's RELEASE.md and NVIDIA's
# CUDA compatibility guide. The first that suits a GPU is recommended.
_BUILDS = (_Build("13.0", 7.5, 12.9, 580), _Build("12.6", 5.0, 9.0, 525))
_CHECK = "Check nvidia-smi and CUDA_VISIBLE_DEVICES"


def listed() -> list[str]:
    """The GPUs that torch sees. It may still have no kernels for them."""
    with warnings.catch_warnings():  # about an old driver, which `why_none` explains
        warnings.simplefilter("ignore")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(count)]


def failure(device: str) -> str | None:
    """Why a listed GPU cannot be used, and the fix. None if it has run a kernel."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ones = torch.ones(2, 2, device=device)
            (ones @ ones).sum().item()
    except Exception as error:  # from the driver, cuBLAS or torch's own checks
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        return f"torch cannot run on {device} ({cause}). {_advice(_query_driver())}"
    return None


def why_none() -> str | None:
    """Why torch lists no GPU on a machine that has NVIDIA's driver, and the fix."""
    if (gpu := _query_driver()) is None:
        return None
    built = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    name = "a GPU" if isinstance(gpu, str) else f"the {gpu.name}"
    return f"torch was built {built}, and cannot use {name}. {_advice(gpu)}"


def _query_driver() -> _Gpu | str | None:
    """The first GPU, whatever torch is installed, or nvidia-smi's error. None without a driver."""
    query = ["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        result = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    line = f"{result.stdout}\n{result.stderr}".strip().partition("\n")[0]
    if found := re.fullmatch(r"(.+), (\d+\.\d+), (\d+)[.\d]*", line):
        return _Gpu(found[1], float(found[2]), int(found[3]))
    return line


def _advice(gpu: _Gpu | str | None) -> str:
    if isinstance(gpu, str):
        return f"nvidia-smi says {gpu!r}. Restart the machine, or update NVIDIA's driver"
    if gpu is None:
        return _CHECK
    builds = [build for build in _BUILDS if build.lowest <= gpu.capability <= build.highest]
    if not builds:
        return f"No build of this torch supports its compute capability, {gpu.capability}"
    ready = [build for build in builds if gpu.driver >= build.min_driver]
    steps = [] if ready else [f"Update NVIDIA's driver to version {builds[0].min_driver} or later"]
    if torch.version.cuda not in [build.cuda for build in ready or builds]:
        tag = f"cu{(ready or builds)[0].cuda.replace('.', '')}"
        release = f"torch=={torch.__version__.partition('+')[0]}+{tag}"
        steps.append(
            f"Run: pip install {release} --index-url https://download.pytorch.org/whl/{tag}"
        )
    return ". ".join(steps) or _CHECK
