"""Optuna's sampler and pruner.

Each decision gets a new study, filled from the search's own record. So there is no other state to
store, and a resumed search draws what an unbroken one would have.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from .folder import COMPLETE, FAILED, PRUNED, RUNNING, Trial
from .space import Dimension, Range, Space, is_ordered

RANDOM_TRIALS = 8  # that end before TPE has a model
UNPRUNED_TRIALS = 3  # that complete before any is pruned
FIRST_PRUNED_STEP = 2  # earlier scores mostly tell how fast a trial starts
# TPE ignores a failed trial, and would draw it again. It ranks a pruned one with no score last.
_STATES = {RUNNING: TrialState.RUNNING, COMPLETE: TrialState.COMPLETE}
_STATES |= dict.fromkeys((PRUNED, FAILED), TrialState.PRUNED)

optuna.logging.set_verbosity(optuna.logging.WARNING)


def draw(
    space: Space, trials: Sequence[Trial], defaults: Mapping[str, Any], seed: int
) -> dict[str, Any]:
    """The next trial's settings, by TPE (Bergstra et al. 2011). `defaults` are those of trial 0."""
    own_seed = int(np.random.SeedSequence([seed, len(trials)]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=own_seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {name: _distribution(dimension) for name, dimension in space.items()}
    for trial in trials:
        values = trial.settings or defaults
        if all(values.get(name) in dimension for name, dimension in space.items()):
            params = {name: _encoded(dimension, values[name]) for name, dimension in space.items()}
            study.add_trial(_frozen(trial, params=params, distributions=distributions))
    drawn = study.ask(distributions).params
    return {name: _decoded(dimension, drawn[name]) for name, dimension in space.items()}


def should_prune(trial: Trial, trials: Sequence[Trial]) -> bool:
    """Whether its best score so far is below the median of the complete trials at this step."""
    study = optuna.create_study(direction="maximize")
    study.add_trials([_frozen(other) for other in trials if other.state == COMPLETE])
    pruner = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, FIRST_PRUNED_STEP)
    return bool(pruner.prune(study, _frozen(trial)))


def _frozen(trial: Trial, **more: Any) -> Any:
    steps = {} if trial.state == FAILED else dict(trial.steps)
    return optuna.trial.create_trial(
        state=_STATES[trial.state], value=trial.score, intermediate_values=steps, **more
    )


def _distribution(dimension: Dimension) -> Any:
    """A choice is drawn by its index. Among numbers, TPE can then learn from its neighbours."""
    if isinstance(dimension, Range):
        low, high, log, step = dimension.low, dimension.high, dimension.log, dimension.step
        if isinstance(low, int):
            return IntDistribution(low, high, log, step or 1)
        return FloatDistribution(low, high, log, step)
    if is_ordered(dimension):
        return IntDistribution(0, len(dimension) - 1)
    return CategoricalDistribution(range(len(dimension)))


def _encoded(dimension: Dimension, value: Any) -> Any:
    return value if isinstance(dimension, Range) else dimension.index(value)


def _decoded(dimension: Dimension, drawn: Any) -> Any:
    if not isinstance(dimension, Range):
        return dimension[drawn]
    if isinstance(dimension.low, int):
        return int(drawn)
    # People read and retype these, so keep only the digits that matter within the range.
    scale = dimension.high - dimension.low
    scale = (
        dimension.step * 1e-6 if dimension.step else min(scale, drawn) if dimension.log else scale
    )
    rounded = round(drawn, 2 - int(np.floor(np.log10(scale))))
    return min(max(float(rounded), dimension.low), dimension.high)
