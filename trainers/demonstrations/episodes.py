"""What a file of demonstrations holds, and whether that suits a behavior."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..contract import Sensor, Spec, UserError, without_team
from ..experience.ring import with_a_way_out

MOST_BYTES = 4 * 10**9  # of one file, and of what it unpacks to
# A Gaussian policy's samples often pass their bounds, and the environment clips them. Actions in
# other units pass them by far more. Both distances are in lengths of the action's range.
_FAR, _SHARE_FAR, _FARTHEST = 1, 0.05, 10


class Flaw(Exception):
    """What is wrong with a file, as the rest of a sentence that begins with its name."""


class TooLarge(Flaw):
    """Of the whole file, wherever that comes to light."""


class Episode(NamedTuple):
    """T decisions. Observations and masks have one row more, for where the last one led."""

    observations: list[np.ndarray]  # for each sensor
    actions: np.ndarray  # [T, continuous + branches], in the environment's units
    terminated: bool
    masks: np.ndarray | None = None
    rewards: np.ndarray | None = None  # [T], which nothing learns from
    in_space_order: bool = False  # the parts of a Tuple or Dict action, and not continuous first

    def part(self, start: int, stop: int) -> "Episode":
        """Those decisions, as an episode that was cut short."""
        masks = None if self.masks is None else self.masks[start : stop + 1]
        seen = [it[start : stop + 1] for it in self.observations]
        return Episode(seen, self.actions[start:stop], False, masks)


@dataclass(frozen=True)
class Demonstrations:
    """Without a `spec`, actions are spelt as the environment's are."""

    source: str  # the file's name
    episodes: Sequence[Episode]
    spec: Spec | None = None
    behavior: str | None = None
    task: Mapping[str, Any] = field(default_factory=dict)  # the settings that make its environment
    digest: str = ""  # of the file

    def fitted(self, behavior: str, spec: Spec) -> list[Episode]:
        """Its episodes, checked, in the shapes and types of `spec`."""
        try:
            if self.spec and (differences := self.spec.differences(spec)):
                raise Flaw(f"was made for other spaces: there, {'; '.join(differences)}")
            if (own := self.spec) and (own.low, own.high) != (spec.low, spec.high):
                raise Flaw("was made for other spaces: its actions have other bounds")
            episodes = [_fitted(it, spec, spelt=not self.spec) for it in self.episodes]
            _require_near_bounds(np.concatenate([it.actions for it in episodes]), spec)
            return episodes
        except Flaw as flaw:
            raise UserError(
                f"{self.source} {flaw}. '{behavior}' has {spec}. "
                "Give -e the environment that it was recorded in, or record it again."
            ) from None


def shown_to(
    behavior: str, spec: Spec, files: Sequence[Demonstrations], others: Collection[str]
) -> list[Episode]:
    if not (own := files_for(behavior, spec, files, others)):
        raise UserError(f"There are no demonstrations for '{behavior}'. Give some with --demos.")
    return [episode for it in own for episode in it.fitted(behavior, spec)]


def files_for(
    behavior: str, spec: Spec, files: Sequence[Demonstrations], others: Collection[str]
) -> Sequence[Demonstrations]:
    """Among `others`, a behavior takes the files that name it, or else any stray one that fits."""
    if others := {*map(without_team, others)} - {without_team(behavior)}:
        named = [it for it in files if without_team(it.behavior or "") == without_team(behavior)]
        stray = [it for it in files if without_team(it.behavior or "") not in others]
        files = named or [it for it in stray if not it.spec or it.spec.fits(spec)]
    return files


def require_size(size: float) -> None:
    if size > MOST_BYTES:
        raise TooLarge(
            f"holds {size / 1e9:,.1f} GB, and the limit is {MOST_BYTES / 1e9:g} GB a file"
        )


def as_flags(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        raise Flaw(f"has something other than true and false as its '{name}' flags")
    return values.astype(bool)


def _fitted(episode: Episode, spec: Spec, spelt: bool) -> Episode:
    if len(episode.observations) != len(spec.observations):
        raise Flaw(f"has {len(episode.observations)} sensor{'s' * bool(episode.observations[1:])}")
    sensors = zip(episode.observations, spec.observations.values(), strict=True)
    observations = [_sensed(*pair) for pair in sensors]
    actions, masks = _actions(episode, spec, spelt), episode.masks
    if masks is not None:
        if masks.shape[1:] != (sum(spec.branches),):
            raise Flaw(f"has masks of shape {[*masks.shape[1:]]}")
        columns = actions[:, spec.continuous :] + np.cumsum([0, *spec.branches])[:-1]
        masks = masks.astype(bool)  # what the expert did was allowed, whatever the file says
        masks[np.arange(len(actions))[:, None], columns.astype(int)] = True
        masks[-1:] = with_a_way_out(masks[-1:], spec.branches) | episode.terminated
    return Episode(observations, actions, episode.terminated, masks, episode.rewards)


def _sensed(values: np.ndarray, sensor: Sensor) -> np.ndarray:
    if [it for it in values.shape[1:] if it != 1] != [it for it in sensor.shape if it != 1]:
        raise Flaw(f"was made for other spaces: its observations are {[*values.shape[1:]]}")
    if sensor.dtype == "float32":
        _require_finite(values, "an observation")
    elif values.dtype != np.uint8 or sensor.categories:
        _require_among(values, *(sensor.categories or (0, 256)), "an observation")
    return values.reshape(len(values), *sensor.shape).astype(sensor.dtype, copy=False)


def _actions(episode: Episode, spec: Spec, spelt: bool) -> np.ndarray:
    values = episode.actions
    if (width := math.prod(values.shape[1:])) != spec.action_width:
        raise Flaw(f"was made for other spaces: an action is {width} number{'s' * (width != 1)}")
    _require_finite(values, "an action")
    rows = values.reshape(len(values), width).astype(np.float32)
    if spelt and spec.parts:
        columns = [it.column + at for it in spec.parts for at in range(len(it.firsts))]
        if episode.in_space_order:
            rows[:, columns] = rows.copy()
        rows[:, columns] -= [first for part in spec.parts for first in part.firsts]
    elif spelt:
        rows -= spec.first_choice
    for column, size in enumerate(spec.branches, spec.continuous):
        _require_among(rows[:, column], 0, size, "a discrete action")
    return rows


def _require_near_bounds(actions: np.ndarray, spec: Spec) -> None:
    for values, low, high in zip(actions.T, spec.low, spec.high, strict=False):
        length = max(high - low, 1e-6) if high - low < 1e30 else 1
        beyond = np.abs(values - values.astype(float).clip(low, high)) / length
        if beyond.max() > _FARTHEST or (beyond > _FAR).mean() > _SHARE_FAR:
            raise Flaw(
                f"has {values[beyond.argmax()]:g} in an action that runs from {low:g} to {high:g}, "
                "so its actions are not in the environment's units"
            )


def _require_finite(values: np.ndarray, what: str) -> None:
    if values.dtype.kind == "f" and not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise Flaw(f"has NaN or infinity in {what}")


def _require_among(values: np.ndarray, low: int, high: int, what: str) -> None:
    wrong = ~((values >= low) & (values < high) & (np.floor(values) == values))
    if wrong.any():
        raise Flaw(f"has {values[wrong][0]:g} in {what}, which runs from {low} to {high - 1}")
