"""A behavior's `network_settings`, translated into troupe's settings."""

from typing import Any

from ...contract import UserError
from ...setting_fields import Setting
from .context import KNOWN, CommandContext, take_all
from .keys import BOOLEAN, KeyReader

_ENCODERS = {
    "network_settings/vis_encode_type": ("visual_encoder", "simple"),
    "network_settings/goal_conditioning_type": ("goal_conditioning", "hyper"),
}


def translate(keys: KeyReader, command: CommandContext) -> dict[str, Any]:
    units = keys.take("network_settings/hidden_units", Setting("", int, 128, low=1), 128)
    layers = keys.take("network_settings/num_layers", Setting("", int, 2, low=0), 2)
    size = keys.take("network_settings/memory/memory_size", KNOWN["memory_size"], 128)
    length = keys.take("network_settings/memory/sequence_length", KNOWN["sequence_length"], 64)
    values: dict[str, Any] = {"hidden": [units] * min(max(layers, 1), 100)}
    encoders = take_all(keys, _ENCODERS) | {"visual_features": units}
    if not command.loads:  # a stored policy keeps its own, whichever trainer made it
        values |= encoders
    values["greedy"] = keys.take("network_settings/deterministic", BOOLEAN, False)
    if not keys.has("network_settings/memory"):
        return values
    if command.allows_memory:  # ML-Agents uses an LSTM, and its size counts both states
        values |= {"rnn": True, "cell": "lstm", "memory_size": max(size // 2, 1)}
        values["sequence_length"] = length
    elif command.trains:
        raise UserError(
            f"{keys.label} asks for memory, and the stored policy is not recurrent. "
            "Train a new one, or add --set rnn=false to go on without."
        )
    return values
