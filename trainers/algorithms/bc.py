"""Behavioral cloning (Pomerleau 1991), with early stopping."""

import math
from dataclasses import dataclass

import torch

from ..batches import OfflineBatch
from ..experience.offline import OfflineBuffer
from ..policies.cloning import BehaviorCloner
from ..policies.policy import Policy
from ..setting_fields import setting
from ..settings import Offline
from .base import Algorithm, Metrics, Spec, state_keys


class BC(Algorithm):
    """Behavioral cloning with early stopping on held-out episodes (Pomerleau 1991)."""

    @dataclass(frozen=True)
    class Settings(Offline):
        held_out: float = setting(0.1, "Fraction of episodes held out for validation", 0, 0.9)
        patience: int = setting(10, "Early stopping patience, in rounds of 100 updates", 1)
        least_log_std: float = setting(-2.0, "Minimum log std, so fine-tuning can explore", -10, 3)

    Buffer = OfflineBuffer
    STATE = state_keys("policy", "cloner", "best_score", "stale_rounds")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings = settings
        self.policy = Policy(spec, settings, generator)  # the cloner's weights at their best score
        self.cloner = BehaviorCloner(self.policy, settings)
        self.best_score = -math.inf
        self.stale_rounds = 0  # rounds since that score

    def stops_early(self) -> bool:
        return self.stale_rounds >= self.settings.patience

    def update(self, batch: OfflineBatch, progress: float) -> Metrics:
        settings, cloner = self.settings, self.cloner
        if not cloner.optimizer.steps:  # the normalizer and any loaded weights are in place
            cloner.policy.load_state_dict(self.policy.state_dict())
        lr = settings.lr * settings.annealing(progress)
        loss = cloner.optimizer.step((batch.transitions,), lr)
        metrics: Metrics = {"lr": lr, "likelihood": -loss, **cloner.optimizer.metrics()}
        if cloner.policy.head.learns_log_std:
            cloner.policy.log_std.data.clamp_min_(settings.least_log_std)
        if batch.ends_round and batch.validation:
            with torch.no_grad():
                score = -torch.stack([*map(cloner.loss, batch.validation)]).mean().item()
            self.stale_rounds = 0 if score > self.best_score else self.stale_rounds + 1
            self.best_score, metrics["held_out_likelihood"] = max(score, self.best_score), score
        if batch.ends_round and not self.stale_rounds:
            self.policy.load_state_dict(cloner.policy.state_dict())
        return metrics
