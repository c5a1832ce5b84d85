"""One behavior's PPO, SAC or POCA checkpoint, as the settings and state of troupe's algorithm."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ... import algorithms
from ...contract import Sensor, Spec
from ...networks.normalizer import Normalizer
from ...policies.exploration import LOG_STD_OFFSET
from ...setting_fields import fields
from .body import Body, Weights, as_part, mlp, numbered, under

Data = dict[str, Any]
ORIGIN = "mlagents"  # the key that marks a converted behavior, and its settings
_IN_GAME_UNITS = {"popart": True, "normalize_rewards": False}
# What suits its first updates. A new run takes these along, as it does a policy's settings.
TRAINING_SETTINGS = ("critic_warmup", "prefill_choose", *_IN_GAME_UNITS)
_WARMUP = 3  # updates, for a new on-policy critic
_ACTION_RANGE = 3  # PPO and POCA clip their samples to this, and then divide by it
# The file has no temperature. A high one would undo what the policy has learned, and a low one
# is soon tuned upward.
_TEMPERATURE = 0.01
CRITICS = _CRITIC, _TWINS = "Optimizer:critic", "Optimizer:q_network"
_VALUE_HEAD = "value_heads.value_heads.extrinsic"


def convert(modules: Mapping[str, Any]) -> tuple[Data, Data]:
    """The behavior's settings, and its entry in a `Checkpoint`.

    The entry's spec has no sensors unless the weights tell them all. Its `ORIGIN` has what they
    do tell, to compare with a scene.
    """
    actor, body = modules["Policy"], Body(modules["Policy"])
    gaussian = under(actor, "action_model._continuous_distribution")
    branches = numbered(actor, "action_model._discrete_distribution.branches")
    count, sizes = len(gaussian.get("mu.bias", ())), tuple(len(each["bias"]) for each in branches)
    if _TWINS in modules or "log_sigma.bias" in gaussian:
        algorithm, (outputs, own) = "sac", _squashed_gaussian(gaussian, count)
        critics = _action_critics(modules.get(_TWINS, {}), body, sizes)
        state = {"temperature": {"0": torch.tensor(math.log(_TEMPERATURE))}, **critics}
        settings: Data = {"max_log_std": 2.0, "prefill_choose": True, "critic_warmup": 0}
        settings["normalize_rewards"] = False
    else:
        algorithm = "poca" if "Optimizer:adam" in modules else "ppo"
        outputs, own = _clipped_gaussian(gaussian)
        state = critics = _critic(modules.get(_CRITIC, {})) if algorithm == "ppo" else {}
        settings = {**_IN_GAME_UNITS} if critics else {"critic_warmup": _WARMUP}
    settings |= body.settings()
    last = {
        key: torch.cat([part[key] for part in outputs + branches]) for key in ("weight", "bias")
    }
    policy = own | as_part("normalizer", body.normalizer()) | _policy_network(body, last)

    (steps,) = modules["global_step"].values()
    entry = {
        "spec": asdict(Spec(_sensors(body), (-1.0,) * count, (1.0,) * count, sizes)),
        "state": {"algorithm": {"policy": policy, **state}, "reward_transforms": {}, "team": []},
        ORIGIN: {
            "sensors": body.sensors(),
            "vector_width": body.vector_width,
            "goal_width": body.goal_width,
            "has_critic": bool(critics),
            "steps": max(int(steps), 0),
        },
    }
    known = fields(algorithms.find(algorithm).Settings).values()
    defaults = {each.name: each.default for each in known if each.name not in TRAINING_SETTINGS}
    return {"algorithm": algorithm, ORIGIN: True, **defaults, **settings}, entry


def _sensors(body: Body) -> dict[str, Sensor]:
    """All of them or none. No file has an image's size, a buffer's length or which are goals."""
    sizes = [size for form, size in body.sensors() if form == "flat" and size is not None]
    if body.goal_width or len(sizes) < len(body.sensors()):
        return {}
    return {f"obs_{index}": Sensor((size,)) for index, size in enumerate(sizes)}


def _clipped_gaussian(gaussian: Weights) -> tuple[list[Weights], Weights]:
    """The parts of the output layer, and the policy's own weights, for samples a third the size."""
    if not gaussian:
        return [], {"log_std": torch.zeros(0)}
    mean = {key: value / _ACTION_RANGE for key, value in under(gaussian, "mu").items()}
    return [mean], {"log_std": gaussian["log_sigma"][0] - math.log(_ACTION_RANGE)}


def _squashed_gaussian(gaussian: Weights, count: int) -> tuple[list[Weights], Weights]:
    own = {"log_std": torch.full((count,), LOG_STD_OFFSET), "epsilon": torch.zeros(())}
    if not gaussian:
        return [], own
    log_std = under(gaussian, "log_sigma")
    return [under(gaussian, "mu"), log_std | {"bias": log_std["bias"] - LOG_STD_OFFSET}], own


def _policy_network(body: Body, last: Weights) -> Weights:
    if not body.lstm:
        return as_part("network", body.network(last))
    weights = as_part("body", body.network()) | as_part("last", last)
    for ours, theirs in {"from_input": "ih", "from_memory": "hh"}.items():
        weights |= {f"{ours}.{key}": body.lstm[f"{key}_{theirs}_l0"] for key in ("weight", "bias")}
    return as_part("network", weights)


def _critic(critic: Weights) -> Data:
    """PPO's critic of the game's reward, unless it has an LSTM: ours reads the policy's memory."""
    if not (head := under(critic, _VALUE_HEAD)) or (body := Body(critic)).lstm:
        return {}
    returns = Normalizer(1).state_dict()
    return {"critic": {"network": body.network(head), "returns": dict(returns)}}


def _action_critics(twins: Weights, actor: Body, sizes: tuple[int, ...]) -> Data:
    """SAC's critics of the game's reward, if they are plain MLPs, as ours then are."""
    is_plain = all(form == "flat" for form, _ in actor.sensors()) and not actor.goal_width
    if actor.lstm or not (is_plain and under(twins, f"q1_network.{_VALUE_HEAD}")):
        return {}
    weights: Weights = {}
    for index in range(2):
        twin = under(twins, f"q{index + 1}_network")
        head = {key: _by_choice(rows, sizes) for key, rows in under(twin, _VALUE_HEAD).items()}
        weights |= as_part(f"heads.{index}", mlp([*Body(twin).layers, head]))
    return {"critics": weights, "target": {"module": weights}}


def _by_choice(rows: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Its Q is a mean over branches. Ours is a first output plus a sum over padded branches."""
    if not sizes:
        return rows
    table = pad_sequence([*rows.split(sizes)], batch_first=True) / len(sizes)
    return torch.cat([torch.zeros_like(rows[:1]), table.flatten(0, 1)])
