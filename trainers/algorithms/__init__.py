"""The algorithms, one file each, and what the loop asks of them."""

from __future__ import annotations

import importlib
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from .. import plugins
from ..contract import Spec, UserError
from ..errors import unknown
from ..settings import OnPolicy, fields

if TYPE_CHECKING:
    import torch

    from ..experience.replay import ReplayBuffer
    from ..experience.rollout import RolloutBuffer
    from ..policies.policy import Policy

    # What an algorithm feeds on. `OfflineBuffer` stands in for these where no agent acts.
    Experience = RolloutBuffer | ReplayBuffer

CLASSES = {
    "ppo": "ppo.PPO",
    "trpo": "trpo.TRPO",
    "npg": "npg.NPG",
    "vpg": "vpg.VPG",
    "a2c": "a2c.A2C",
    "vmpo": "vmpo.VMPO",
    "qs": "qs.algorithm.Tabular",
    "dqn": "dqn.DQN",
    "ddqn": "dqn.Double",
    "dddqn": "dqn.Dueling",
    "bootstrappeddqn": "bootstrappeddqn.Bootstrapped",
    "sql": "sql.SoftQ",
    "maxsqn": "maxsqn.MaxSQN",
    "c51": "c51.C51",
    "qrdqn": "qrdqn.QRDQN",
    "iqn": "iqn.IQN",
    "rainbow": "c51.Rainbow",
    "ac": "ac.AC",
    "dpg": "ddpg.DPG",
    "ddpg": "ddpg.DDPG",
    "pd_ddpg": "pd_ddpg.PrimalDual",
    "td3": "td3.TD3",
    "sac": "sac.SAC",
    "sac_v": "sac_v.SACV",
    "tac": "tac.TAC",
    "curl": "curl.CURL",
    "bc": "bc.BC",
    "gail": "gail.GAIL",
    "sqil": "sqil.algorithm.SQIL",
    "adril": "sqil.algorithm.AdRIL",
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


class Algorithm(Protocol):
    """Its attributes are its whole state. Those without a leading underscore are saved.

    If its policy is of a subclass, it names that as `Policy`, for checkpoints to build.
    """

    Settings: ClassVar[type[Any]]  # a frozen dataclass
    # Given the policy and the settings. One that serves an expert's rows is given the expert too.
    Buffer: ClassVar[Callable[..., Experience]]
    actions: ClassVar[tuple[str, ...]]  # which of "continuous" and "discrete" it can learn
    policy: Policy

    def __init__(self, spec: Spec, settings: Any, generator: torch.Generator) -> None: ...

    def update(self, batch: Any, progress: float) -> dict[str, float]:
        """Learn from one batch, with `progress` of the budget spent. Returns what to log."""


def is_known(name: str) -> bool:
    return name.lower() in (*CLASSES, *_ALIASES)


def canonical(name: str) -> str:
    """The algorithm's own name, from any spelling of it."""
    if plugins.names_code(name):
        return plugins.canonical(name)
    spelt = _ALIASES.get(name.lower(), name.lower())
    if spelt not in CLASSES:
        raise unknown("algorithm", name, [*CLASSES, *_ALIASES], f"Choose {', '.join(CLASSES)}.")
    return spelt


def find(name: str) -> type[Algorithm]:
    name = canonical(name)
    if plugins.names_code(name):
        return _users(name)
    module, _, kind = CLASSES[name].rpartition(".")
    found: type[Algorithm] = getattr(importlib.import_module(f".{module}", __name__), kind)
    return found


def sees_other_behaviors(name: str) -> bool:
    """Whether its critics see the agents of other behaviors.

    Its constructor is then given their layouts as `team`, and its `join` their algorithms.
    """
    return not plugins.names_code(name) and hasattr(find(name), "join")


def _users(name: str) -> type[Algorithm]:
    """It needs only `Settings`, a constructor and `update`."""
    from ..experience.rollout import RolloutBuffer

    kind: Any = plugins.load(name)
    settings = getattr(kind, "Settings", None)
    if not (
        isinstance(settings, type) and issubclass(settings, OnPolicy) and hasattr(kind, "update")
    ):
        raise UserError(
            f"{name} needs an `update` method, and a frozen dataclass `Settings` that extends "
            "troupe.trainers.OnPolicy."
        )
    with plugins.explaining("to give its settings' types", name):
        for setting, type_ in typing.get_type_hints(settings).items():
            if setting in fields(settings):  # under `from __future__ import annotations`, a text
                fields(settings)[setting].type = type_
    kind.Buffer = getattr(kind, "feeds_on", RolloutBuffer)
    kind.actions = getattr(kind, "actions", ("continuous", "discrete"))
    found: type[Algorithm] = kind
    return found
