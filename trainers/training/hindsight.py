"""Asking an environment for the relabeled episodes that hindsight experience replay needs."""

from ..config.run_settings import UNITY
from ..config.schema import Config
from ..contract import UserError
from .collector import Collector


def request_goals(collector: Collector, config: Config) -> None:
    """Call this before the environment is reset or rewound."""
    env = collector.env
    # In Unity, a behavior may appear at any time.
    behaviors = config.all_behaviors() if env.kind in UNITY else map(config.behavior, env.specs)
    for own in behaviors:
        if not getattr(settings := own.settings, "her", False):
            continue
        if not settings.reward_scale:
            raise UserError(
                f"her works out the environment's rewards again, and {own.algorithm} learns from "
                "none of them here, as its reward_scale is 0. Leave out her."
            )
        assert collector.local_env  # a plan refuses Ray
        collector.local_env.relabel_goals(settings.her_goals, settings.her_window)
