"""Format 10 adds the settings `critic_only` and `critic_hidden`."""

from .early import Data
from .sections import in_every_section


def from_format_9(data: Data) -> Data:
    config = {"critic_only": ()} | in_every_section(data["config"], _with_critic_hidden)
    return data | {"config": config}


def _with_critic_hidden(settings: Data) -> Data:
    """Only algorithms with a critic have it, and all of those have `critic_lr`."""
    return {"critic_hidden": None} | settings if "critic_lr" in settings else settings
