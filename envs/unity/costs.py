"""Matching the costs that a game records as statistics to its agents' reports.

A statistic names no agent. But ML-Agents calls CollectObservations once for each report, in the
order in which it sends them, so values that are recorded there arrive in that order too.
"""

import math
from collections.abc import Mapping, Sequence, Sized

from ..errors import UserError
from .channels import COST


def by_behavior(
    recorded: Mapping[str, Sequence[float]], reports: Mapping[str, Sized]
) -> dict[str, Sequence[float]]:
    """A cost for each of one message's reports, by Unity's name of any behavior that has them."""
    costs = {}
    for name, values in recorded.items():
        full_name = name if "?team=" in name else f"{name}?team=0"
        if len(values) != (count := len(reports.get(full_name, ()))):
            raise UserError(
                f"The game recorded {COST}{name[:60]} {len(values)} times, for {count} reports of "
                "that behavior's agents. Record it once in each CollectObservations, only for "
                "agents that train, and end its name with ?team=N unless their Team Id is 0. "
                "With an older package, give them at least one vector observation."
            )
        if not all(map(math.isfinite, values)):
            raise UserError(f"A value of {COST}{name[:60]} is NaN or infinite. Record finite ones.")
        costs[full_name] = values
    return costs
