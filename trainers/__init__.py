"""Batches in, policies out.

The public names load on first use, so that the command line can answer without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .contract import UserError

if TYPE_CHECKING:
    from .api import evaluate, load, train
    from .critics.value import Critic
    from .optim.adam import Adam
    from .policies.policy import Policy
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
    **dict.fromkeys(["evaluate", "load", "train"], ".api"),
    # For users' own algorithms.
    "Adam": ".optim.adam",
    "Critic": ".critics.value",
    "Policy": ".policies.policy",
    **dict.fromkeys(["OnPolicy", "setting"], ".settings"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
