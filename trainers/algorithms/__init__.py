"""The algorithms by name: a file for each paper, or a folder if it has parts of its own."""

import importlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .. import plugins, privileged
from ..contract import Spec, UserError
from ..errors import unknown
from ..policies.policy import Policy
from ..settings import PolicySettings
from . import custom
from .base import Algorithm

_MAX_CATEGORIES = 2**24
CLASSES = {
    "ppo": "ppo.PPO",
    "trpo": "trpo.TRPO",
    "npg": "npg.NPG",
    "vpg": "vpg.VPG",
    "a2c": "a2c.A2C",
    "acktr": "acktr.ACKTR",
    "vmpo": "vmpo.VMPO",
    "qs": "qs.TabularQ",
    "dqn": "dqn.DQN",
    "ddqn": "dqn.DoubleDQN",
    "dddqn": "dqn.DuelingDQN",
    "bootstrappeddqn": "bootstrappeddqn.BootstrappedDQN",
    "sql": "sql.SoftQ",
    "maxsqn": "maxsqn.MaxSQN",
    "c51": "c51.C51",
    "qrdqn": "qrdqn.QRDQN",
    "iqn": "iqn.IQN",
    "rainbow": "c51.Rainbow",
    "apex": "apex.algorithm.ApeX",
    "r2d2": "r2d2.R2D2",
    "darqn": "darqn.algorithm.DARQN",
    "ac": "ac.AC",
    "acer": "acer.algorithm.ACER",
    "dpg": "ddpg.DPG",
    "ddpg": "ddpg.DDPG",
    "pd_ddpg": "pd_ddpg.PrimalDualDDPG",
    "td3": "td3.TD3",
    "sac": "sac.SAC",
    "sac_v": "sac_v.SACV",
    "tac": "tac.TAC",
    "curl": "curl.CURL",
    "td7": "td7.algorithm.TD7",
    "xqc": "xqc.algorithm.XQC",
    "bc": "bc.BC",
    "gail": "gail.GAIL",
    "sqil": "sqil.SQIL",
    "adril": "sqil.AdRIL",
    "advil": "advil.AdVIL",
    "ma_dpg": "ma_ddpg.algorithm.MADPG",
    "ma_ddpg": "ma_ddpg.algorithm.MADDPG",
    "ma_td3": "ma_ddpg.algorithm.MATD3",
    "poca": "poca.algorithm.POCA",
    "oc": "oc.OC",
    "aoc": "oc.AOC",
    "ppoc": "ppoc.PPOC",
    "ioc": "ioc.IOC",
    "hiro": "hiro.algorithm.HIRO",
}
_ALIASES = {"tnpg": "npg", "pg": "vpg", "v-mpo": "vmpo", "v_mpo": "vmpo"}
_ALIASES |= {"pd-ddpg": "pd_ddpg", "sac-v": "sac_v", "qr-dqn": "qrdqn", "qr_dqn": "qrdqn"}
_ALIASES |= {"madpg": "ma_dpg", "maddpg": "ma_ddpg", "matd3": "ma_td3", "ma-poca": "poca"}
_ALIASES |= {"ape-x": "apex", "ape_x": "apex"}


def is_known(name: str) -> bool:
    return name.lower() in (*CLASSES, *_ALIASES)


def canonical(name: str) -> str:
    """The algorithm's canonical name, from any alias or letter case."""
    if plugins.names_code(name):
        return plugins.canonical(name)
    resolved = _ALIASES.get(name.lower(), name.lower())
    if resolved not in CLASSES:
        raise unknown("algorithm", name, [*CLASSES, *_ALIASES], f"Choose {', '.join(CLASSES)}.")
    return resolved


def name_of(cls: type) -> str:
    """The name of a built-in algorithm's class, or else one that stands for the user's."""
    paths = {f"{__name__}.{path}": name for name, path in CLASSES.items()}
    return paths.get(f"{cls.__module__}.{cls.__qualname__}") or plugins.name_of(cls)


def find(name: str) -> type[Algorithm]:
    name = canonical(name)
    if plugins.names_code(name):
        return custom.load(name)
    module, _, cls = CLASSES[name].rpartition(".")
    found: type[Algorithm] = getattr(importlib.import_module(f".{module}", __name__), cls)
    return found


def is_centralized(name: str) -> bool:
    return find(name).is_centralized


def policy_of(stored: Mapping[str, Any]) -> tuple[Any, Any]:
    """The policy's constructor and its settings class, from a checkpoint's stored settings.

    A user's algorithm is not imported to find them.
    """
    if plugins.names_code(stored["algorithm"]):
        return custom.policy_of(stored)
    algorithm = find(stored["algorithm"])
    return algorithm.Policy, PolicySettings if algorithm.Policy is Policy else algorithm.Settings


def build(
    name: str, behavior: str, spec: Spec, settings: Any, seed: int, team: Sequence[Spec] = ()
) -> Algorithm:
    _require_support(name, behavior, spec)
    privileged.require_usable(settings.critic_only, behavior, spec)
    cls: Any = find(name)
    options = {"team": team} if team else {}
    algorithm: Algorithm = cls(spec, settings, torch.Generator().manual_seed(seed), **options)
    if not isinstance(getattr(algorithm, "policy", None), Policy):
        raise UserError(f"{name} must set self.policy to a troupe.trainers.Policy.")
    return algorithm


def _require_support(name: str, behavior: str, spec: Spec) -> None:
    kinds = spec.action_kinds
    if not kinds:
        raise UserError(f"'{behavior}' has no actions to learn. Give it at least one.")
    if 0 in spec.branches:
        raise UserError(
            f"Discrete branch {spec.branches.index(0)} of '{behavior}' has size 0. "
            "Give it some choices, or remove it."
        )
    if not any(math.prod(sensor.shape) for sensor in spec.observations.values()):
        raise UserError(f"'{behavior}' has no observations. Give it at least one sensor.")
    for label, sensor in spec.observations.items():
        if sensor.categories and sensor.width > _MAX_CATEGORIES:
            raise UserError(
                f"The sensor '{label}' has {sensor.width:,} categories, and each needs an input. "
                f"The limit is {_MAX_CATEGORIES:,}. Declare counts and other quantities as a Box."
            )
    if missing := kinds - set(find(name).actions):
        capable = [other for other in CLASSES if kinds <= set(find(other).actions)]
        raise UserError(
            f"{name} cannot learn the {missing.pop()} actions of '{behavior}'. "
            f"Choose {', '.join(capable)}."
        )
