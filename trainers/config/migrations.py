"""What differs in older formats of a config. No other code here looks at its version."""

from collections.abc import Mapping
from typing import Any

from ..contract import UserError
from .values import spelling

VERSION = 10


def require_known(version: object, label: str) -> None:
    if str(version) not in map(str, range(1, VERSION + 1)):
        raise UserError(
            f"{label} is {version}, and this troupe reads up to {VERSION}. Upgrade troupe."
        )


def lacks_later_settings(config: Mapping[str, Any]) -> bool:
    """Format 1 has no preprocessing, among other settings, and presets must not fill those in."""
    return _version(config) == "1"


def lesson_window(config: Mapping[str, Any]) -> int | None:
    """Up to format 4, every lesson averaged its reward over 100 episodes."""
    return 100 if _version(config) in ("1", "2", "3", "4") else None


def for_resuming(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 1 kept every checkpoint, and a run's owner may count on them.

    Whatever a preset now says, up to format 8 the noise never faded, and up to format 9 a critic
    had the observations and the layers of its policy, replayed rewards were not scaled, and no
    layer was normalized.
    """
    config = _with_default(with_task(config), "keep_checkpoints", None)
    if _version(config) in [*map(str, range(1, 10))]:
        config = _with_default(_with_default(config, "critic_only", ()), "critic_hidden", None)
        config = _with_default(config, "activation", None)
        config = _with_default(config, "off_policy", {"normalize_rewards": False})
    is_earlier = _version(config) in [*map(str, range(1, 9))] and "std_end" not in config
    return _with_default(config, "ppo", {"std_end": None}) if is_earlier else config


def with_task(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """What was stored without `atari_preprocessing` saw raw frames, whatever a preset now says."""
    return _with_default(config, "atari_preprocessing", False)


def _with_default(config: Mapping[str, Any], name: str, value: object) -> Mapping[str, Any]:
    return config if name in map(spelling, config) else {**config, name: value}


def _version(config: Mapping[str, Any]) -> str | None:
    return next((str(value) for key, value in config.items() if spelling(key) == "version"), None)
