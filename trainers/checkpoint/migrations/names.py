"""Format 6 renames keys, and adds the setting `reward_bonus`."""

import re
from collections.abc import Mapping
from typing import Any

Data = dict[str, Any]

_LEARNER = {"aids": "imitation", "rewards": "reward_transforms"}
_TRANSFORMS = {"scale": "normalization", "discriminator": "gail"}
_IN_FLIGHT = {"experience": "buffer", "tally": "tracker", "memories": "recurrent_state"}
_BUFFER = {"register": "membership", "served": "updates", "paid": "manager_reward_metrics"}
_REPLAY = {"fresh": "new_frames", "owed": "pending_updates", "seen": "normalized_rows"}
# A user's algorithm may hold built-in objects anywhere, so each is recognized by all of its keys.
_OBJECTS = {
    "sums": {"sums": "returns"},
    "student": {"student": "cloner"},
    "copy optimizer": {"copy": "policy"},
    "best policy stale student": {
        "best": "best_score",
        "stale": "stale_rounds",
        "student": "cloner",
    },
    "generator judge optimizer": {"judge": "discriminator"},
    "critic_optimizer generator judge optimizer policy": {"judge": "discriminator"},
    "generator judge optimizer returns": {"judge": "network"},
}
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
    behaviors = {name: _behavior(saved) for name, saved in data["behaviors"].items()}
    run = _renamed(data["run"], {"rivals": "opponent_pool"})
    if "opponent_pool" in run:
        run["opponent_pool"] = _nested(run["opponent_pool"])
    config = {"reward_bonus": None} | data["config"]
    data = _renamed(data, {"underway": "in_flight"})
    data |= {"config": config, "behaviors": behaviors, "run": run}
    if isinstance(data["in_flight"], dict):
        data["in_flight"] = _in_flight(data["in_flight"], has_self_play="opponent_pool" in run)
    return data


def _behavior(saved: Data) -> Data:
    state = _renamed(saved["state"], _LEARNER)
    transforms = _nested(_renamed(state.get("reward_transforms", {}), _TRANSFORMS))
    if curiosity := transforms.get("curiosity"):
        curiosity["models"] = _with_prefixes(curiosity["models"], _CURIOSITY)
    state |= {key: _nested(state[key]) for key in ("algorithm", "imitation")}
    return _renamed(saved, {"layout": "spec"}) | {
        "state": state | {"reward_transforms": transforms}
    }


def _nested(saved: Any) -> Any:
    """With new names for the objects and weights in it, at any depth."""
    if isinstance(saved, list):
        return [_nested(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    saved = _renamed(saved, _OBJECTS.get(" ".join(sorted(map(str, saved))), {}))
    prefixes = _GROUP_VALUES if "attention.questions.weight" in saved else _WEIGHTS
    return {key: _nested(value) for key, value in _with_prefixes(saved, prefixes).items()}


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
