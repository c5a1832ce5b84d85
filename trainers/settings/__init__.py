"""The settings that algorithms share: small groups, and the families that are composed of them.

An algorithm's `Settings` extends one family, and adds its own settings and defaults.
"""

from ..setting_fields import Setting, fields
from .base import AlgorithmSettings as AlgorithmSettings
from .base import OptimizerSettings as OptimizerSettings
from .networks import AUTO as AUTO
from .networks import FEW_ACTIONS as FEW_ACTIONS
from .networks import MAY_BE_AUTO as MAY_BE_AUTO
from .networks import CriticLayers as CriticLayers
from .networks import NetworkSettings as NetworkSettings
from .networks import PolicySettings as PolicySettings
from .off_policy import ActorCritic as ActorCritic
from .off_policy import DeterministicActorCritic as DeterministicActorCritic
from .off_policy import OffPolicy as OffPolicy
from .off_policy import ValueBased as ValueBased
from .offline import Offline as Offline
from .on_policy import OnPolicy as OnPolicy
from .on_policy import OptionSettings as OptionSettings
from .rewards import SIGNALS as SIGNALS
from .rewards import ImitationSettings as ImitationSettings
from .rewards import NoCloning as NoCloning
from .rewards import OneDiscount as OneDiscount
from .rewards import RewardSettings as RewardSettings
from .rewards import SignalDiscounts as SignalDiscounts
from .rewards import SignalHead as SignalHead

FAMILIES = {family.FAMILY: family for family in (OnPolicy, OffPolicy, Offline)}


def policy_fields(group: type) -> dict[str, Setting]:
    """The settings of a group that its policy may read, and so a checkpoint must have."""
    unread = {*fields(SignalDiscounts, RewardSettings, ImitationSettings)}
    unread |= {"reward_updates_per_frame", "save_replay", "time_horizon", "her", "her_goals"}
    return {name: field for name, field in fields(group).items() if name not in unread}
