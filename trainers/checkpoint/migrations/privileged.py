"""Format 10 adds the settings `critic_only` and `critic_hidden`."""

from .early import Data


def from_format_9(data: Data) -> Data:
    config = {"critic_only": ()} | _with_critic_hidden(data["config"])
    if sections := config.get("behaviors"):
        config["behaviors"] = {name: _with_critic_hidden(own) for name, own in sections.items()}
    return data | {"config": config}


def _with_critic_hidden(settings: Data) -> Data:
    """Only algorithms with a critic have it, and all of those have `critic_lr`."""
    return {"critic_hidden": None} | settings if "critic_lr" in settings else settings
