"""How often a behavior writes summaries and checkpoints, translated into troupe's settings."""

import math
from dataclasses import replace
from typing import Any

from ...contract import UserError
from ..parse import Layer, strongest
from .context import KNOWN, take_all
from .keys import BOOLEAN, KeyReader

_PERIODS = {
    "summary_freq": ("summary_freq", 50_000),
    "checkpoint_interval": ("checkpoint_interval", 500_000),
}


def translate(keys: KeyReader, max_steps: int) -> dict[str, Any]:
    values = take_all(keys, _PERIODS)
    count = keys.take("keep_checkpoints", replace(KNOWN["keep_checkpoints"], low=-math.inf), 5)
    values["keep_checkpoints"] = count if count and count > 0 else None  # all of them
    if keys.take("even_checkpoints", BOOLEAN):
        if not values["keep_checkpoints"]:
            raise UserError(
                f"even_checkpoints of {keys.label} divides max_steps by keep_checkpoints. "
                "Make that 1 or more."
            )
        values["checkpoint_interval"] = max(max_steps // count, 1)
    return values


def keeping_no_fewer(translated: Layer, stored: Layer) -> Layer:
    """On a resume, a trainer file must not remove the checkpoints that the run has kept."""
    sections = {}
    for name, own in translated.section("behaviors").items():
        before = strongest("keep_checkpoints", [stored, stored.behavior(name)])
        is_fewer = (own.get("keep_checkpoints") or math.inf) < (before or math.inf)
        sections[name] = own | {"keep_checkpoints": before} if is_fewer else own
    return translated._replace(values={**translated.values, "behaviors": sections})
