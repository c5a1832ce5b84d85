"""Choosing the device that networks learn on, and the number of threads.

Both affect rounding, so they follow a fixed rule and never a timing, and a resumed run keeps them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import loky
import torch
from threadpoolctl import threadpool_limits

from ..config.run_settings import RunSettings
from ..contract import UserError, warn
from ..optim.compile.step import compiled_threads
from ..policies.policy import Policy
from . import gpus

_LARGE_NETWORK = 250_000  # weights
_LARGE_OFF_POLICY = 50_000  # weights
_MAX_OFF_POLICY_THREADS = 4


class Hardware(NamedTuple):
    device: str
    threads: int
    reason: str = ""  # why the device was chosen, if the user did not name it
    # Whether only compiled steps get the threads. After each operator that they share, torch's
    # own threads spin for milliseconds, on the cores that the next step needs.
    is_compiled: bool = False

    def __str__(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        place = f"the CPU, with {threads} for each network" if self.device == "cpu" else self.device
        return f"{place}, since {self.reason}" if self.reason else place

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(1, "blas"))
            stack.enter_context(torch_threads(1 if self.is_compiled else self.threads))
            if self.is_compiled:
                stack.enter_context(compiled_threads(self.threads))
            if self.device.startswith("cuda"):
                stack.enter_context(torch.cuda.device(self.device))
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
                # Autograd orders its nodes by a count for each thread, so with a thread of its own
                # the sums in a second derivative would depend on the process's history.
                stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            yield


def choose(
    run: RunSettings,
    policies: Iterable[Policy],
    stored: Mapping[str, Any] | None = None,
    always_compiles: bool = False,
) -> Hardware:
    """Small networks get one CPU thread. More gain nothing, and take cores from the physics.

    Large ones get a GPU, or else half of the cores, since policy and critic learn in parallel.
    Off-policy ones learn in turn, and for nearly all of the time, so threads help at a smaller
    size. A resumed run keeps its `stored` choice, if this machine allows that.
    """
    sizes = {policy: sum(map(torch.numel, policy.parameters())) for policy in policies}
    large = any(policy.spec.encoded or size > _LARGE_NETWORK for policy, size in sizes.items())
    large_off_policy = any(sizes[key] > _LARGE_OFF_POLICY for key in sizes if key.is_off_policy)
    cores = min(torch.get_num_threads(), loky.cpu_count())
    device, reason = require_device(run.device), ""
    if device == "auto":
        device, reason = _auto_device(large, stored["device"] if stored else None)
    threads = max(cores // 2, 1) if large and device == "cpu" else 1
    if large_off_policy and device == "cpu":
        threads = max(threads, min(cores, _MAX_OFF_POLICY_THREADS))
    if stored and stored["device"] == device and stored["threads"] <= loky.cpu_count():
        threads = stored["threads"]
    has_short_steps = all(policy.is_off_policy and not policy.spec.encoded for policy in sizes)
    is_compiled = always_compiles and has_short_steps and run.precision == "float32"
    chosen = Hardware(device, run.threads or threads, reason, is_compiled)
    if stored and (before := Hardware(stored["device"], stored["threads"]))[:2] != chosen[:2]:
        warn(
            "The run was on %s. From here, rounding makes it differ from an unbroken run.",
            before,
        )
    return chosen


def _auto_device(large: bool, before: str | None) -> tuple[str, str]:
    """A device, and the reason for it."""
    if before == "cpu" or (before and before in gpus.listed() and not gpus.failure(before)):
        return before, "the run was there before"
    if not large:
        return "cpu", "small networks are faster there"
    listed = gpus.listed()
    if working := next((device for device in listed if not gpus.failure(device)), None):
        return working, "the networks are large"
    if problem := gpus.failure(listed[0]) if listed else gpus.why_none():
        warn("These networks would suit a GPU, but %s", problem)
        return "cpu", "torch cannot use the GPU"
    return "cpu", "torch finds no GPU"


def uses_bf16(run: RunSettings, device: str) -> bool:
    """Without instructions for it, bf16 is many times slower, so the run uses float32."""
    if run.precision != "bf16":
        return False
    if not (has_it := _has_bf16(device)):
        place = "This CPU" if device == "cpu" else device
        warn("%s has no bf16 instructions that torch can use, so the run learns in float32.", place)
    return has_it


def _has_bf16(device: str) -> bool:
    if device != "cpu":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features = torch.cpu.get_capabilities()
    is_listed = any(map(features.get, ("avx512_bf16", "amx_bf16", "bf16")))
    return is_listed and torch.backends.mkldnn.is_available()


def spell_device(name: str) -> str:
    if not (match := re.fullmatch(r"(auto|cpu)|cuda(?::(\d{1,4}))?", name.strip().lower())):
        raise UserError(f"The device must be auto, cpu, cuda or cuda:N, not {name[:60]!r}.")
    return match[1] or f"cuda:{int(match[2] or 0)}"


def require_device(name: str) -> str:
    """Return the device's full name, or refuse a device that does not work here."""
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
