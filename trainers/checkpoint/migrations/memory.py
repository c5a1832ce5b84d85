"""A fixed setting is not stored, and `rnn` was fixed for SQIL, AdRIL and the team learners."""

from .early import Data
from .sections import in_every_section

_ALGORITHMS = ("sqil", "adril", "ma_dpg", "ma_ddpg", "ma_td3")


def with_rnn(data: Data) -> Data:
    """It changes nothing that has the setting, so it serves every format."""
    config = in_every_section(data["config"], _with_rnn)
    return data | {"config": config}


def _with_rnn(settings: Data) -> Data:
    return {"rnn": False} | settings if settings.get("algorithm") in _ALGORITHMS else settings
