"""Fitting a learner's stored state to reward signals that have changed since it was stored."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..contract import warn
from ..settings import SIGNALS

State = dict[str, Any]
# After a signal's name, the settings of its models, and the values that add nothing.
_NETWORK = ("hidden", "normalize", "vail", "visual_encoder", "goal_conditioning")
_UNSET: tuple[Any, ...] = (None, False, [], "same")
_CRITIC = {"critic", "critics", "critic_optimizer", "critic_target", "target"}  # stored keys


def reshape(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> bool:
    """Whether the settings may give the signals' models, or the critic, other shapes."""

    def shaping(values: Mapping[str, Any]) -> list[Any]:
        names = [f"{signal}_{name}" for signal in SIGNALS for name in _NETWORK]
        heads = [
            s for s in SIGNALS if values.get(SIGNALS[s]) and values.get(f"{s}_gamma") is not None
        ]
        own = {name: values[name] for name in names if values.get(name) not in _UNSET}
        return [heads, values.get("normalize"), own]

    return shaping(stored) != shaping(settings)


def adapted(saved: State, fresh: State, behavior: str) -> State:
    """`saved`, with the shapes of a new learner's state, `fresh`.

    A signal whose models no longer fit starts afresh. A critic keeps its first value heads.
    """
    transforms, wanted = dict(saved.get("reward_transforms", {})), fresh["reward_transforms"]
    for signal in SIGNALS:
        if signal in wanted and _shapes(transforms.get(signal, wanted[signal])) != _shapes(
            wanted[signal]
        ):
            warn(f"The {signal} of {behavior} has other networks now, so those start afresh.")
            del transforms[signal]
    algorithm = dict(saved["algorithm"])
    for key in _CRITIC & algorithm.keys() & fresh["algorithm"].keys():
        algorithm[key] = _with_heads(algorithm[key], fresh["algorithm"][key])
    return saved | {"reward_transforms": transforms, "algorithm": algorithm}


def for_demonstrations(saved: State, current: Mapping[str, Any], behavior: str) -> State:
    """`saved`, without its discriminator if that in `current` has other inputs."""
    transforms, gail = dict(saved.get("reward_transforms", {})), current.get("gail")
    if not (gail and "discriminator" in (stored := transforms.pop("gail", {}))):
        return saved
    if _shapes(stored["discriminator"]) == _shapes(gail.discriminator.state_dict()):
        return saved
    warn(f"The discriminator of {behavior} has other inputs now, so it starts afresh.")
    return saved | {"reward_transforms": transforms}


def _with_heads(saved: Any, fresh: Any) -> Any:
    """Each head has consecutive rows of an output layer, and of its returns' statistics."""
    if _shapes(saved) == _shapes(fresh):
        return saved
    if isinstance(saved, dict) and isinstance(fresh, dict):
        if "steps" in fresh:  # an optimizer, whose moments are of all weights as one vector
            return fresh
        return {key: _with_heads(part, fresh.get(key, part)) for key, part in saved.items()}
    if (
        isinstance(saved, Tensor)
        and isinstance(fresh, Tensor)
        and saved.shape[1:] == fresh.shape[1:]
    ):
        return torch.cat([saved[: len(fresh)], fresh[len(saved) :]])
    return saved


def _shapes(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _shapes(part) for key, part in state.items()}
    return getattr(state, "shape", None)  # of a tensor, which may still be in its file
