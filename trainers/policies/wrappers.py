"""The statistics of the wrappers that a policy learned behind, such as NormalizeObservation."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor

from ..contract import Env, Spec, Step, UserError, WrapperState, warn

# Mean squares of a standardized observation, which are near 1 in training.
_USUAL, _IMPLAUSIBLE = 4, 12


class Wrapped(Protocol):
    def wrapper_state(self) -> WrapperState | None: ...
    def load_wrappers(self, state: WrapperState) -> None: ...


def standardized(spec: Spec, observations: dict[str, Tensor]) -> dict[str, Tensor]:
    """Raw observations as the wrappers would give them, if the policy can stand in for those."""
    if not (spec.wrappers and (clip := spec.wrappers.standardization)):
        return observations
    [(name, raw)], [sensor] = observations.items(), spec.observations.values()
    mean, std = map(torch.from_numpy, spec.wrappers.mean_and_std(sensor.shape))
    values = (raw - mean) / std
    if math.isfinite(clip.low) or math.isfinite(clip.high):
        values = values.clamp(max(clip.low, -1e30), min(clip.high, 1e30))
    return {name: values}


def left_out(spec: Spec) -> dict[str, dict[str, tuple[float, ...]]]:
    """The statistics that observations depend on, if `standardized` cannot apply them."""
    if not spec.wrappers or spec.wrappers.standardization:
        return {}
    moments = spec.wrappers.observation_moments.items()
    return {name: {"mean": each.mean, "variance": each.variance} for name, each in moments}


def for_act(spec: Spec, raw: dict[str, Tensor]) -> dict[str, Tensor]:
    """As `standardized`, for observations from a user, which may have been so already."""
    if missing := left_out(spec):
        _warn_once(
            f"The policy learned behind wrappers that act cannot apply ({min(missing)}). Give them "
            "the statistics in policy.spec.wrappers.moments, and pass their observations to act "
            "with normalized=True. trainers.evaluate needs none of that."
        )
    if (result := standardized(spec, raw)) is not raw:
        [given], [values] = raw.values(), result.values()
        if given.square().mean() < _USUAL and values.square().mean() > _IMPLAUSIBLE:
            _warn_once(
                "That observation seems to have come through NormalizeObservation, which act "
                "applies itself. Give the one from inside that wrapper, or add normalized=True."
            )
    return result


@functools.cache
def _warn_once(message: str) -> None:
    warn(message)


def _lacking(spec: Spec, present: WrapperState | None) -> list[str]:
    """The statistics that the policy's observations depended on, and an environment has not."""
    needed = spec.wrappers.observation_moments if spec.wrappers else {}
    sizes = {name: len(each.mean) for name, each in present.moments.items()} if present else {}
    return [name for name, each in needed.items() if sizes.get(name) != len(each.mean)]


def _missing_wrapper(names: list[str]) -> UserError:
    return UserError(
        f"The policy learned behind a wrapper with running statistics ({names[0]}), such as "
        "NormalizeObservation, and this environment has none. Give it the same wrappers."
    )


@contextlib.contextmanager
def frozen(specs: Iterable[Spec], env: Env) -> Iterator[None]:
    """Hold the environment's wrappers at the statistics of the policy that is to act in it.

    Rewards are not scaled, since scores in a unit that changes in training cannot be compared.
    """
    if not (state := next((spec.wrappers for spec in specs if spec.wrappers), None)):
        yield
        return
    env.freeze_wrappers(state.with_plain_rewards())
    try:
        yield
    finally:
        env.freeze_wrappers(None)


def must_stand_in(spec: Spec, env: Env) -> bool:
    """Whether the policy must standardize for itself, since the environment lacks the wrapper."""
    if not (spec.wrappers and (names := _lacking(spec, present := env.wrapper_state()))):
        return False
    if not spec.wrappers.standardization or (present and present.observation_moments):
        raise _missing_wrapper(names)
    return True


def standardized_step(spec: Spec, step: Step) -> Step:
    raw = {name: torch.tensor(values) for name, values in step.observations.items()}
    return replace(step, observations={k: v.numpy() for k, v in standardized(spec, raw).items()})


def continue_in(env: Wrapped, specs: Iterable[Spec]) -> None:
    """Before a stored policy trains on, give the environment's wrappers its statistics."""
    for spec in specs:
        if spec.wrappers:
            if names := _lacking(spec, env.wrapper_state()):
                raise _missing_wrapper(names)
            env.load_wrappers(spec.wrappers)
