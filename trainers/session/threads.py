"""How many threads the arithmetic gets."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from ..networks.policy import Policy

_LARGE = 250_000  # weights


@contextmanager
def threads_for(policies: Iterable[Policy]) -> Iterator[None]:
    """Small networks get one thread: more gain nothing, and spin on the cores that physics needs.

    Large ones get half of the cores, since the policy and the critic learn side by side.
    """
    large = any(
        policy.layout.encoded or sum(it.numel() for it in policy.parameters()) > _LARGE
        for policy in policies
    )
    before = torch.get_num_threads()
    with threadpool_limits(1, "blas"):
        torch.set_num_threads(max(before // 2, 1) if large else 1)
        try:
            yield
        finally:
            torch.set_num_threads(before)
