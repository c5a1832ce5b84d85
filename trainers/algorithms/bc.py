"""Behavioral cloning (Pomerleau 1991), with early stopping."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..contract import Spec
from ..experience.offline import OfflineBatch, OfflineBuffer
from ..policies.cloning import BehaviorCloner
from ..policies.policy import Policy
from ..settings import Offline, setting
from ..state_keys import state_keys


class BC:
    """The expert's actions become likelier, for as long as those of held-out episodes do too."""

    @dataclass(frozen=True)
    class Settings(Offline):
        held_out: float = setting(0.1, "The share of episodes that only judge it", 0, 0.9)  # type: ignore[misc]
        patience: int = setting(10, "Rounds of 100 updates with no gain on those, to stop at", 1)
        least_log_std: float = setting(-2.0, "Leaves some exploration for fine-tuning", -10, 3)

    Buffer = OfflineBuffer
    actions = ("continuous", "discrete")
    STATE = state_keys("policy", "student", "best", "stale")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings = settings
        self.policy = Policy(spec, settings, generator)  # the student, as it was at its best
        self.student = BehaviorCloner(self.policy, settings)
        self.best = -math.inf
        self.stale = 0  # rounds since then

    @property
    def is_done(self) -> bool:
        return self.stale >= self.settings.patience

    def update(self, drill: OfflineBatch, progress: float) -> dict[str, float | Tensor]:
        settings, student = self.settings, self.student
        if not student.optimizer.steps:  # by now the policy has its normalizer, or loaded weights
            student.copy.load_state_dict(self.policy.state_dict())
        lr = settings.lr * settings.annealing(progress)
        loss = student.optimizer.step((drill.batch,), lr)
        metrics: dict[str, float | Tensor] = {"lr": lr, "likelihood": -loss}
        if student.copy.head.learns_log_std:
            student.copy.log_std.data.clamp_min_(settings.least_log_std)
        if drill.ends_round and drill.exam:
            with torch.no_grad():
                score = -torch.stack([student.loss(it) for it in drill.exam]).mean().item()
            self.stale = 0 if score > self.best else self.stale + 1
            self.best, metrics["held_out_likelihood"] = max(score, self.best), score
        if drill.ends_round and not self.stale:
            self.policy.load_state_dict(student.copy.state_dict())
        return metrics
