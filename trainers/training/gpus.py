"""Which GPUs the installed torch can really use, and what to do about one that it cannot."""

import re
import subprocess
import warnings
from typing import NamedTuple

import torch


class Card(NamedTuple):
    name: str
    capability: float  # NVIDIA's compute capability
    driver: int  # its major version


class Build(NamedTuple):
    cuda: str
    capabilities: tuple[float, float]  # the lowest and the highest
    least_driver: int


# The CUDA builds of the torch that troupe accepts, from PyTorch's RELEASE.md and NVIDIA's
# CUDA compatibility guide. The first that suits a card is recommended.
_BUILDS = (Build("13.0", (7.5, 12.9), 580), Build("12.6", (5.0, 9.0), 525))
_CHECK = "Check nvidia-smi and CUDA_VISIBLE_DEVICES"


def listed() -> list[str]:
    """Those that torch sees, which is not yet to say that it has code for them."""
    with warnings.catch_warnings():  # about an old driver, which `why_none` puts plainly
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
        return f"torch cannot run on {device} ({cause}). {_advice(_driver())}"
    return None


def why_none() -> str | None:
    """Why torch lists no GPU on a machine that has NVIDIA's driver, and the fix."""
    if (card := _driver()) is None:
        return None
    built = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    name = f"the {card.name}" if isinstance(card, Card) else "a GPU"
    return f"torch was built {built}, and cannot use {name}. {_advice(card)}"


def _driver() -> Card | str | None:
    """The first card, whatever torch is installed, or else what is wrong. None with no driver."""
    query = ["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    line = f"{answer.stdout}\n{answer.stderr}".strip().partition("\n")[0]
    if found := re.fullmatch(r"(.+), (\d+\.\d+), (\d+)[.\d]*", line):
        return Card(found[1], float(found[2]), int(found[3]))
    return line


def _advice(card: Card | str | None) -> str:
    if isinstance(card, str):
        return f"nvidia-smi says {card!r}. Restart the machine, or update NVIDIA's driver"
    if card is None:
        return _CHECK
    builds = [it for it in _BUILDS if it.capabilities[0] <= card.capability <= it.capabilities[1]]
    if not builds:
        return f"No build of this torch supports its compute capability, {card.capability}"
    ready = [build for build in builds if card.driver >= build.least_driver]
    steps = (
        [] if ready else [f"Update NVIDIA's driver to version {builds[0].least_driver} or later"]
    )
    if torch.version.cuda not in [build.cuda for build in ready or builds]:
        tag = f"cu{(ready or builds)[0].cuda.replace('.', '')}"
        release = f"torch=={torch.__version__.partition('+')[0]}+{tag}"
        steps.append(
            f"Run: pip install {release} --index-url https://download.pytorch.org/whl/{tag}"
        )
    return ". ".join(steps) or _CHECK
