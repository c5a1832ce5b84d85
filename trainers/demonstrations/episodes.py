"""The contents of a file of demonstrations, and their validation against a behavior's spaces."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..batches import Episode
from ..contract import Sensor, Spec, UserError, without_team
from ..experience.ring import unmask_empty_branches

FORMATS_PAGE = "docs/reference/formats.md"
MAX_BYTES = 4 * 10**9  # for one file, and for what it unpacks to
EPISODE_BYTES = 1000  # the overhead of an episode's Python objects
# A Gaussian policy's samples often exceed their bounds, and the environment clips them. Actions in
# other units exceed them by far more. Both excesses are multiples of the action's range.
_OUTLIER_EXCESS, _MAX_OUTLIER_SHARE, _MAX_EXCESS = 1, 0.05, 10


class InvalidFile(Exception):
    """What is wrong with a file, as the rest of a sentence that begins with its name."""


class FileTooLarge(InvalidFile):
    """The whole file is over the size limit, so the message names no episode."""


@dataclass(frozen=True)
class Demonstrations:
    """Without a `spec`, the actions are as the environment's `step` takes them."""

    source: str  # the file's name
    episodes: Sequence[Episode]
    spec: Spec | None = None
    behavior: str | None = None
    task: Mapping[str, Any] = field(default_factory=dict)  # the settings that make its environment
    digest: str = ""  # of the file
    sensors: tuple[str, ...] = ()  # the names of an episode's observations, if only they are known

    def fitted(self, behavior: str, spec: Spec) -> list[Episode]:
        """The episodes, validated and converted to the shapes and types of `spec`."""
        try:
            # Either may have the basic reading of an array, as a stored policy or recording does.
            if self.spec and not (self.spec.fits(spec) or spec.fits(self.spec)):
                differences = "; ".join(self.spec.differences(spec))
                raise InvalidFile(f"was made for other spaces: there, {differences}")
            if self.spec and (self.spec.low, self.spec.high) != (spec.low, spec.high):
                raise InvalidFile("was made for other spaces: its actions have other bounds")
            chosen = [_by_name(episode, self.sensors, spec) for episode in self.episodes]
            episodes = [_converted(episode, spec, raw=not self.spec) for episode in chosen]
            if actions := [episode.actions for episode in episodes if episode.has_actions]:
                _require_near_bounds(np.concatenate(actions), spec)
            return episodes
        except InvalidFile as problem:
            raise UserError(
                f"{self.source} {problem}. '{behavior}' has {spec}. "
                "Give -e the environment that it was recorded in, or record it again."
            ) from None


def episodes_for(
    behavior: str, spec: Spec, files: Sequence[Demonstrations], others: Collection[str]
) -> list[Episode]:
    if not (matching := files_for(behavior, spec, files, others)):
        raise UserError(f"There are no demonstrations for '{behavior}'. Give some with --demos.")
    return [episode for file in matching for episode in file.fitted(behavior, spec)]


def files_for(
    behavior: str, spec: Spec, files: Sequence[Demonstrations], others: Collection[str]
) -> Sequence[Demonstrations]:
    """If there are `others`, a behavior gets the files that name it, or unclaimed ones that fit."""
    if others := {*map(without_team, others)} - {without_team(behavior)}:
        owners = [(without_team(file.behavior or ""), file) for file in files]
        named = [file for owner, file in owners if owner == without_team(behavior)]
        unclaimed = [file for owner, file in owners if owner not in others]
        files = named or [file for file in unclaimed if not file.spec or file.spec.fits(spec)]
    return files


def require_actions(files: Sequence[Demonstrations], learner: str, fix: str) -> None:
    for file in files:
        if lacking := sum(not episode.has_actions for episode in file.episodes):
            total = len(file.episodes)
            where = f" in {lacking} of its {total} episodes" if lacking < total else ""
            raise UserError(f"{file.source} has no actions{where}, and {learner} needs them. {fix}")


def no_actions(steps: int) -> np.ndarray:
    """The `actions` of an episode that holds only observations."""
    return np.zeros((steps, 0), np.float32)


def require_size(size: float) -> None:
    if size > MAX_BYTES:
        limit = f"{MAX_BYTES / 1e9:g} GB a file"
        raise FileTooLarge(f"holds {size / 1e9:,.1f} GB, and the limit is {limit}")


def as_flags(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        raise InvalidFile(f"has something other than true and false as its '{name}' flags")
    return values.astype(bool)


def _by_name(episode: Episode, names: Sequence[str], spec: Spec) -> Episode:
    """If it has all the sensors of `spec` by name, take those, and its action masks."""
    parts = dict(zip(names, episode.observations, strict=False))
    if not parts.keys() >= spec.observations.keys():
        return episode
    observations = [parts.pop(name) for name in spec.observations]
    masks = parts.get("action_mask") if spec.branches else None
    return episode._replace(observations=observations, masks=masks)


def _converted(episode: Episode, spec: Spec, raw: bool) -> Episode:
    if (count := len(episode.observations)) != len(spec.observations):
        raise InvalidFile(f"has {count} {'sensors' if count > 1 else 'sensor'}")
    sensors = zip(episode.observations, spec.observations.values(), strict=True)
    observations = [_observations(*pair) for pair in sensors]
    if not episode.has_actions:
        return Episode(observations, no_actions(len(episode.actions)), episode.terminated)
    actions, masks = _actions(episode, spec, raw), episode.masks
    if masks is not None:
        if masks.shape[1:] != (sum(spec.branches),):
            raise InvalidFile(f"has masks of shape {[*masks.shape[1:]]}")
        columns = actions[:, spec.continuous :] + np.cumsum([0, *spec.branches])[:-1]
        masks = masks.astype(bool)  # the expert's action was legal, whatever the file says
        masks[np.arange(len(actions))[:, None], columns.astype(int)] = True
        masks[-1:] = unmask_empty_branches(masks[-1:], spec.branches) | episode.terminated
    return Episode(observations, actions, episode.terminated, masks, episode.rewards)


def _observations(values: np.ndarray, sensor: Sensor) -> np.ndarray:
    shape = [*values.shape[1:]]
    if [size for size in shape if size != 1] != [size for size in sensor.shape if size != 1]:
        raise InvalidFile(f"was made for other spaces: its observations are {shape}")
    if sensor.dtype == "float32":
        _require_finite(values, "an observation")
    elif values.dtype != np.uint8 or sensor.categories:
        _require_integers(values, *(sensor.categories or (0, 256)), "an observation")
    return values.reshape(len(values), *sensor.shape).astype(sensor.dtype, copy=False)


def _actions(episode: Episode, spec: Spec, raw: bool) -> np.ndarray:
    values = episode.actions
    if (width := math.prod(values.shape[1:])) != spec.action_width:
        unit = "number" if width == 1 else "numbers"
        raise InvalidFile(f"was made for other spaces: an action is {width} {unit}")
    _require_finite(values, "an action")
    rows = values.reshape(len(values), width).astype(np.float32)
    if raw and spec.parts:
        columns = [part.column + index for part in spec.parts for index in range(len(part.firsts))]
        if episode.in_space_order:
            rows[:, columns] = rows.copy()
        rows[:, columns] -= [first for part in spec.parts for first in part.firsts]
    elif raw:
        rows -= spec.first_choice
    for column, size in enumerate(spec.branches, spec.continuous):
        _require_integers(rows[:, column], 0, size, "a discrete action")
    return rows


def _require_near_bounds(actions: np.ndarray, spec: Spec) -> None:
    for values, low, high in zip(actions.T, spec.low, spec.high, strict=False):
        length = max(high - low, 1e-6) if high - low < 1e30 else 1
        excess = np.abs(values - values.astype(float).clip(low, high)) / length
        if excess.max() > _MAX_EXCESS or (excess > _OUTLIER_EXCESS).mean() > _MAX_OUTLIER_SHARE:
            raise InvalidFile(
                f"has {values[excess.argmax()]:g} in an action that runs from {low:g} to {high:g}, "
                "so its actions are not in the environment's units"
            )


def _require_finite(values: np.ndarray, what: str) -> None:
    if values.dtype.kind == "f" and not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise InvalidFile(f"has NaN or infinity in {what}")


def _require_integers(values: np.ndarray, low: int, high: int, what: str) -> None:
    wrong = values[~((values >= low) & (values < high) & (np.floor(values) == values))]
    if wrong.size:
        raise InvalidFile(f"has {wrong[0]:g} in {what}, which runs from {low} to {high - 1}")
