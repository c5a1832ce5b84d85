"""A user's own reward bonus, named by the setting `reward_bonus`."""

import dataclasses

import torch

from .. import plugins
from ..batches import Rollout
from ..contract import UserError
from ..networks.custom import seeded
from ..policies.policy import Policy
from ..settings import RewardSettings
from ..state_keys import state_keys


class CustomBonus:
    STATE = state_keys("bonus")

    def __init__(
        self, policy: Policy, settings: RewardSettings, generator: torch.Generator, expert: object
    ) -> None:
        self._name = name = settings.reward_bonus or ""
        cls = plugins.load(name)
        if not (isinstance(cls, type) and callable(getattr(cls, "bonus", None))):
            raise UserError(f"{name} must be a class with a method bonus(rollout, metrics).")
        plugins.adopt(cls)
        with seeded(generator), plugins.explaining("to start", name):
            self.bonus = cls(policy.spec, settings, generator)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        with plugins.explaining("in bonus()", self._name):
            bonuses = torch.as_tensor(self.bonus.bonus(rollout, metrics)).detach()
            for name, value in metrics.items():  # here, so that a bad one is blamed on the bonus
                metrics[name] = torch.as_tensor(value, dtype=torch.float64).mean().item()
        if bonuses.shape != rollout.rewards.shape:
            raise UserError(
                f"{self._name} must give one bonus for each row, with shape "
                f"{[*rollout.rewards.shape]}, not {[*bonuses.shape]}."
            )
        bonuses = bonuses.to(rollout.rewards)
        if not bonuses.isfinite().all():
            raise UserError(f"{self._name} gave a bonus of NaN or infinity. Make it finite.")
        metrics["reward_bonus"] = bonuses.mean().item()
        return dataclasses.replace(rollout, rewards=rollout.rewards + bonuses)
