"""The version of a player's com.unity.ml-agents package, which decides its image layout."""

import re

from ..errors import UserError

Release = tuple[int, int, int]

FIRST_TO_LOAD_MODELS = 2, 0, 0  # earlier ones refuse a model of version 3
FIRST_TO_DECLARE_CHW = 3, 0, 0
FIRST_TO_SEND_CHW = 4, 0, 1  # ml-agents pull request 6239


def release(version: str | None) -> Release | None:
    """Parse "4.0.1" or "3.0.0-exp.1". A pre-release counts as the release that it leads to."""
    match = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)([-+].+)?", (version or "").strip())
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def require_valid(name: str, setting: object) -> None:
    given = release(setting) if isinstance(setting, str) else None
    if setting is not None and not (given and given >= FIRST_TO_LOAD_MODELS):
        raise UserError(
            f"{name} must be a version of com.unity.ml-agents from 2.0.0 on, such as "
            f"4.0.1 or 3.0.0-exp.1, not {setting!r}. Unity's Package Manager shows it."
        )
