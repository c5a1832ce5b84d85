"""Batches in, policies out.

The public names load on first use, so that the command line can answer without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .networks.adam import Adam
    from .networks.critic import Critic
    from .networks.policy import Policy
    from .session.library import evaluate, load, train
    from .settings import OnPolicy, setting

__all__ = [
    "Adam",
    "Critic",
    "OnPolicy",
    "Policy",
    "UserError",
    "evaluate",
    "load",
    "setting",
    "train",
]
_HOMES = {
    **dict.fromkeys(["evaluate", "load", "train"], ".session.library"),
    # For users' own algorithms.
    **{name: f".networks.{name.lower()}" for name in ("Adam", "Critic", "Policy")},
    **dict.fromkeys(["OnPolicy", "setting"], ".settings"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
