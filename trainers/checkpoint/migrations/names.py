"""Format 6 renames keys, and adds the setting `reward_bonus`."""

import re
from collections.abc import Mapping
from typing import Any

from ...config.schema import listed
from .early import Data

_LEARNER = {"aids": "imitation", "rewards": "reward_transforms"}
_TRANSFORMS = {"scale": "normalization", "discriminator": "gail"}
_IN_FLIGHT = {"experience": "buffer", "tally": "tracker", "memories": "recurrent_state"}
_BUFFER = {"register": "membership", "served": "updates", "paid": "manager_reward_metrics"}
_REPLAY = {"fresh": "new_frames", "owed": "pending_updates", "seen": "normalized_rows"}
_BC = {"best": "best_score", "stale": "stale_rounds"}
# The beginnings of the names of weights.
_WEIGHTS = {
    r"senses\.mates\.": "encoder.teammates.",
    r"senses\.(?=network\.)": "encoder.",
    r"each\.(?=\d+\.(layers|module)\.)": "heads.",
    r"top\.means\.": "output_layers.means.",
    r"top\.spreads\.": "output_layers.stds.",
}
_GROUP_VALUES = {
    r"sees\.": "observation_encoder.",
    r"does\.": "action_encoder.",
    r"attention\.questions\.": "attention.qkv.",
    r"attention\.answers\.": "attention.projection.",
    r"top\.": "output_layers.",
}
_CURIOSITY = {r"encode\.": "encoder.", r"infer\.": "inverse_model.", r"predict\.": "forward_model."}


def from_format_5(data: Data) -> Data:
    config, run = data["config"], _renamed(data["run"], {"rivals": "opponent_pool"})
    behaviors = {}
    for name, saved in data["behaviors"].items():
        algorithm = (listed(config.get("behaviors", {}), name) or config)["algorithm"]
        state = _learner(saved["state"], algorithm)
        behaviors[name] = _renamed(saved, {"layout": "spec"}) | {"state": state}
    if "opponent_pool" in run:
        run["opponent_pool"] = _with_weights(run["opponent_pool"])
    data = _renamed(data, {"underway": "in_flight"})
    if isinstance(data["in_flight"], dict):
        data["in_flight"] = _in_flight(data["in_flight"], has_self_play="opponent_pool" in run)
    return data | {"config": {"reward_bonus": None} | config, "behaviors": behaviors, "run": run}


def _learner(saved: Data, algorithm: str) -> Data:
    state = _renamed(saved, _LEARNER)
    transforms = _renamed(state.get("reward_transforms", {}), _TRANSFORMS)
    for key in transforms.keys() & _TRANSFORMS.values():
        transforms[key] = _renamed(transforms[key], {"sums": "returns", "judge": "discriminator"})
    if curiosity := transforms.get("curiosity"):
        models = _with_prefixes(curiosity["models"], _CURIOSITY)
        transforms["curiosity"] = curiosity | {"models": models}
    if cloning := state["imitation"].get("cloning"):
        state["imitation"] = state["imitation"] | {"cloning": _with_cloner(cloning)}
    own = _with_weights(state["algorithm"])
    if algorithm == "bc":
        own = _with_cloner(_renamed(own, _BC))
    elif algorithm == "advil":
        own = _renamed(own, {"judge": "discriminator"})
    return state | {"algorithm": own, "reward_transforms": transforms}


def _with_cloner(saved: Data) -> Data:
    cloner = _renamed(saved["student"], {"copy": "policy"})
    return _renamed(saved, {"student": "cloner"}) | {"cloner": cloner}


def _with_weights(saved: Any) -> Any:
    """At any depth, since a user's algorithm may hold built-in networks under any name."""
    if isinstance(saved, list):
        return [_with_weights(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    if isinstance(group := saved.get("judge"), dict) and "attention.questions.weight" in group:
        network = _with_prefixes(group, _GROUP_VALUES)
        return _renamed(saved, {"judge": "network"}) | {"network": network}
    return {key: _with_weights(value) for key, value in _with_prefixes(saved, _WEIGHTS).items()}


def _with_prefixes(saved: Data, prefixes: Mapping[str, str]) -> Data:
    names = {
        key: re.sub(old, new, key, count=1)
        for key in saved
        for old, new in prefixes.items()
        if re.match(old, str(key))
    }
    return _renamed(saved, names)


def _in_flight(saved: Data, has_self_play: bool) -> Data:
    learners = {name: _renamed(state, _IN_FLIGHT) for name, state in saved["learners"].items()}
    for learner in learners.values():
        own = _REPLAY if "priorities" in learner["buffer"] else {"owed": "pending_rewards"}
        learner["buffer"] = _renamed(learner["buffer"], _BUFFER | own)
    if collector := saved["stage"]:
        collector = _renamed(collector, {"bursts": "requests"})
        if has_self_play:
            collector["env"] = _renamed(collector["env"], {"sides": "teams"})
    return _renamed(saved, {"stage": "collector"}) | {"learners": learners, "collector": collector}


def _renamed(saved: Data, names: Mapping[str, str]) -> Data:
    return {names.get(key, key): value for key, value in saved.items()}
