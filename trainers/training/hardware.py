"""Where the arithmetic runs, and on how many threads.

Both change a result's last bits. So they follow a rule and never a timing, and a run keeps them.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import loky
import torch
from threadpoolctl import threadpool_limits

from ..config.run_settings import Run
from ..contract import UserError
from ..policies.policy import Policy
from . import gpus

_LARGE = 250_000  # weights
_WORTH_THREADS = 50_000  # weights, in replay
_MOST_THREADS = 4  # for those


class Hardware(NamedTuple):
    device: str
    threads: int
    reason: str = ""  # for the device, where it was not named

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)} for each network"
        place = f"the CPU, with {threads}" if self.device == "cpu" else self.device
        return f"{place}, since {self.reason}" if self.reason else place

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(1, "blas"))
            stack.enter_context(torch_threads(self.threads))
            if self.device.startswith("cuda"):
                stack.enter_context(torch.cuda.device(self.device))
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
            yield


def choose(
    run: Run, policies: Iterable[Policy], stored: Mapping[str, Any] | None = None
) -> Hardware:
    """Small networks get one CPU thread. More gain nothing, and spin on the physics' cores.

    Large ones get a GPU, or else half of the cores, as policy and critic learn side by side.
    In replay they take turns, and learning is nearly all of the time, so threads pay sooner.
    What a resumed run has `stored` holds, if this machine has it.
    """
    sizes = {policy: sum(it.numel() for it in policy.parameters()) for policy in policies}
    large = any(policy.spec.encoded or size > _LARGE for policy, size in sizes.items())
    replays = any(it.is_off_policy and size > _WORTH_THREADS for it, size in sizes.items())
    cores = min(torch.get_num_threads(), loky.cpu_count())
    device, reason = require_device(run.device), ""
    if device == "auto":
        device, reason = _automatic(large, stored["device"] if stored else None)
    threads = max(cores // 2, 1) if large and device == "cpu" else 1
    if replays and device == "cpu":
        threads = max(threads, min(cores, _MOST_THREADS))
    if stored and stored["device"] == device and stored["threads"] <= loky.cpu_count():
        threads = stored["threads"]
    chosen = Hardware(device, run.threads or threads, reason)
    if stored and (before := Hardware(stored["device"], stored["threads"]))[:2] != chosen[:2]:
        logging.getLogger("troupe").warning(
            "The run was on %s. From here, rounding makes it differ from one left alone.", before
        )
    return chosen


def _automatic(large: bool, before: str | None) -> tuple[str, str]:
    """A device, and the reason for it."""
    if before == "cpu" or (before and before in gpus.listed() and not gpus.failure(before)):
        return before, "the run was there before"
    if not large:
        return "cpu", "small networks are faster there"
    listed = gpus.listed()
    if working := next((device for device in listed if not gpus.failure(device)), None):
        return working, "the networks are large"
    if problem := gpus.failure(listed[0]) if listed else gpus.why_none():
        logging.getLogger("troupe").warning("These networks would suit a GPU, but %s", problem)
        return "cpu", "torch cannot use the GPU"
    return "cpu", "torch finds no GPU"


def spell_device(name: str) -> str:
    if not (match := re.fullmatch(r"(auto|cpu)|cuda(?::(\d{1,4}))?", name.strip().lower())):
        raise UserError(f"The device must be auto, cpu, cuda or cuda:N, not {name[:60]!r}.")
    return match[1] or f"cuda:{int(match[2] or 0)}"


def require_device(name: str) -> str:
    """The device's full name, if it works here."""
    if (device := spell_device(name)) in ("auto", "cpu"):
        return device
    if (listed := gpus.listed()) and device not in listed:
        raise UserError(f"There is no {device}. Give --device one of {', '.join(listed)}.")
    if problem := gpus.failure(device) if listed else gpus.why_none():
        raise UserError(f"Give --device cpu in place of {device}, or fix the cause: {problem}")
    if not listed:
        raise UserError(f"Cannot use {device}, since there is no NVIDIA GPU. Give --device cpu.")
    return device


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
