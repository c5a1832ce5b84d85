"""What a search prints at its end."""

import collections
import math
from typing import Any

from .confirmation import Finalist, fresh_seeds
from .folder import STATES
from .search import Search, describe


def lines(search: Search, finalists: list[Finalist]) -> list[str]:
    """A table of the finalists, best first, and what follows from it."""
    states = collections.Counter(trial.state for trial in search.record.trials)
    counts = ", ".join(f"{states[state]} {state}" for state in STATES if states[state])
    rows = [("Trial", "Search", "Fresh seeds", "Settings")]
    for each in finalists:
        score = "failed" if each.trial.score is None else f"{each.trial.score:,.2f}"
        rows.append((str(each.trial.number), score, str(each), describe(each.trial)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        f"Trials: {counts}.",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        _verdict(finalists[0], next(each for each in finalists if not each.trial.number)),
        f"Best: {search.folder.best}",
    ]


def as_data(search: Search, finalists: list[Finalist]) -> dict[str, Any]:
    """What --json prints."""

    def entry(each: Finalist) -> dict[str, Any]:
        scores = {"return_mean": each.mean, "return_std": each.std, "returns": each.scores}
        return {"trial": each.trial.number, "settings": each.trial.settings, **scores}

    return {
        "best": str(search.folder.best),
        **entry(finalists[0]),
        "default_return_mean": next(each.mean for each in finalists if not each.trial.number),
        "seeds": fresh_seeds(search),
        "finalists": [*map(entry, finalists)],
        "trials": [
            {
                "trial": each.number,
                "settings": each.settings,
                "state": each.state,
                "score": each.score,
            }
            for each in search.record.trials
        ],
    }


def _verdict(winner: Finalist, defaults: Finalist) -> str:
    if winner is defaults:
        return "No trial beat the defaults on fresh seeds, so best.yaml holds the defaults."
    if winner.mean is None or defaults.mean is None:
        return f"Trial {winner.trial.number} wins, and the defaults {defaults}."
    gain = winner.mean - defaults.mean
    verdict = f"Trial {winner.trial.number} beat the defaults by {gain:,.2f} on fresh seeds."
    if winner.std is None or defaults.std is None:
        return f"{verdict} One seed cannot tell that from luck: --resume with a larger -m."
    if gain < 2 * math.hypot(winner.std, defaults.std) / math.sqrt(len(winner.scores)):
        return f"{verdict} That is under two standard errors: --resume with a larger -m to be sure."
    return verdict
