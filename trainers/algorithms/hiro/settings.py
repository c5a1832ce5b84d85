"""HIRO's settings, which its policy and its buffer read too."""

from dataclasses import dataclass

from ...setting_fields import TINY, fixed, setting, structural
from ...settings import NoCloning, OneDiscount
from ..td3 import TD3


@dataclass(frozen=True)
class HIROSettings(OneDiscount, NoCloning, TD3.Settings):
    goal_steps: int = structural(10, "Steps between the manager's goals", 1, 256)
    goal_columns: tuple[int, ...] = structural((), "Observation indices in a goal; default: all")
    goal_range: tuple[float, ...] = structural((1.0,), "Goal scale, shared or per index", TINY)
    goal_noise: float = setting(0.3, "Std of goal noise, as a fraction of goal_range", 0, 1)
    worker_gamma: float = setting(0.9, "Worker's discount factor; gamma is the manager's", 0, 1)
    manager_period: int = setting(4, "Worker updates per manager update", 1)
    rnn: bool = fixed(False)
    n_step: int = fixed(1)
    gail_weight: float = fixed(0.0)
    reward_updates_per_frame: float | None = fixed(None)

    @property
    def her_window(self) -> int:
        return self.goal_steps

    def constant_settings(self) -> set[str]:
        noise = "action_noise", "noise_correlation", "goal_noise"
        others = "worker_gamma", "max_grad_norm"
        return {*super().constant_settings(), *self.BUFFER_SETTINGS, *noise, *others}
