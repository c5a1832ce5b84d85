"""The whole contract between environments and trainers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from .errors import UserError

Array = NDArray[Any]
# A number, or ("uniform", low, high), ("gaussian", mean, spread), ("multirange", low, high, ...).
Parameter = float | tuple[Any, ...]


@dataclass(frozen=True)
class Sensor:
    """One observation: float32 numbers, a uint8 picture [H, W, C], or an int64 category."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    categories: tuple[int, int] | None = None  # for int64: values lie in range(*categories)
    # Numbers are "flat", a "grid" [H, W, C], or "entities" [most, features] padded with zero rows.
    form: str = "flat"
    channels_first: bool = False  # an exported brain takes it as [C, H, W]
    one_tag_grid: bool | None = False  # a Unity PNG that fills only red; None if it may be one
    # Only in a stored policy from before Unity package versions were recorded: how its pictures
    # were decoded then, and so must still be. "scrambled", "in order", "dimmed" or "unknown".
    misread: str | None = None

    @property
    def is_flat(self) -> bool:
        """Whether it joins the input vector. Any other sensor has an encoder of its own."""
        return self.form == "flat" and self.dtype != "uint8"

    @property
    def is_picture(self) -> bool:
        """Or a grid, which is encoded the same way."""
        return not self.is_flat and self.form != "entities"

    @property
    def is_table(self) -> bool:
        """Whether it has rows and columns, as a buffer sensor has."""
        return len(self.shape) == 2 and min(self.shape) > 1

    @property
    def width(self) -> int:
        """Its columns in a network's input vector. Categories are one-hot."""
        each = len(range(*self.categories)) if self.categories else 1
        return math.prod(self.shape) * each if self.is_flat else 0

    def __str__(self) -> str:
        """All that decides whether a network can read it."""
        notes = [self.dtype] * (self.dtype == "uint8") + [self.form] * (self.form != "flat")
        if self.categories:
            notes.append(f"from {self.categories[0]} to {self.categories[1] - 1}")
        return " ".join([str(list(self.shape)), *notes])


@dataclass(frozen=True)
class ActionPart:
    """Where one leaf of a nested action is in a row of actions."""

    path: tuple[str | int, ...]  # keys of dictionaries, and indices of tuples
    column: int
    shape: tuple[int, ...]
    firsts: tuple[int, ...]  # added to each of its columns
    whole: bool


@dataclass(frozen=True)
class Spec:
    """What the agents of one behavior sense, and what they can do."""

    observations: Mapping[str, Sensor]
    low: tuple[float, ...] = ()  # bounds of each continuous action; may be infinite
    high: tuple[float, ...] = ()
    branches: tuple[int, ...] = ()  # choices in each discrete branch
    # How the source spells one action, for programs that call a trained policy directly:
    action_shape: tuple[int, ...] | None = None  # None is a flat vector, () a scalar
    first_choice: int = 0
    whole_numbers: bool = False  # its continuous actions are rounded
    team: int = 0
    switches: int = 0  # so many of the last branches are only on or off
    parts: tuple[ActionPart, ...] = ()  # how the source spells an action that the above cannot
    # Versions of com.unity.ml-agents:
    package_version: str | None = None  # the one to export for
    player_version: str | None = None
    learned_on: str | None = None  # that of a stored brain that does not say, if the user has

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        sensors = {name: Sensor(**sensor) for name, sensor in data["observations"].items()}
        parts = tuple(ActionPart(**part) for part in data.get("parts", ()))
        return cls(**{**data, "observations": sensors, "parts": parts})

    @property
    def continuous(self) -> int:
        return len(self.low)

    @property
    def action_width(self) -> int:
        return len(self.low) + len(self.branches)

    @property
    def one_hot_width(self) -> int:
        """Of an action whose branches are one-hot."""
        return len(self.low) + sum(self.branches)

    @property
    def width(self) -> int:
        return sum(sensor.width for sensor in self.observations.values())

    @property
    def encoded(self) -> list[Sensor]:
        return [sensor for sensor in self.observations.values() if not sensor.is_flat]

    @property
    def is_bounded(self) -> bool:
        """Many environments spell "unbounded" as the largest float."""
        return all(abs(bound) < 1e30 for bound in (*self.low, *self.high))

    @property
    def action_kinds(self) -> set[str]:
        return {kind for kind, n in (("continuous", self.low), ("discrete", self.branches)) if n}

    def fits(self, other: "Spec") -> bool:
        """Whether one network serves both."""
        return not self.differences(other)

    def differences(self, other: "Spec") -> list[str]:
        """What `other` has that a network for this one cannot take.

        Sensors go by order, as sources name them freely.
        """
        pairs: list[tuple[str, object, object]] = [
            ("the number of sensors", len(self.observations), len(other.observations)),
            ("the number of continuous actions", self.continuous, other.continuous),
            ("the list of discrete branches", [*self.branches], [*other.branches]),
            ("the number of switches", self.switches, other.switches),
        ]
        if len(self.observations) == len(other.observations):
            sensors = zip(self.observations.values(), other.observations.items(), strict=True)
            pairs[:1] = [
                (f"the sensor '{name}'", str(mine), str(theirs)) for mine, (name, theirs) in sensors
            ]
        return [f"{what} is {theirs}, not {mine}" for what, mine, theirs in pairs if mine != theirs]

    def __str__(self) -> str:
        sensors = " + ".join(
            f"{sensor.width} categories" if sensor.categories else str(list(sensor.shape))
            for sensor in self.observations.values()
        )
        actions = [f"{self.continuous} continuous"] * bool(self.low)
        actions += [f"discrete {list(self.branches)}"] * bool(self.branches)
        return f"observations {sensors}, actions {' + '.join(actions) or 'none'}"


@dataclass(frozen=True, slots=True)
class Step:
    """One behavior's agents that have something to say this tick, a row each.

    The first `len(terminated)` rows end an episode and hold its true last observation. The rest
    wait for an action. A slot may be in both parts, once in each: it ended and began again.
    The arrays are the receiver's to keep, but not to change.
    """

    slots: Array  # int64 [rows]: small integers, reused once an agent's episode ends
    observations: Mapping[str, Array]  # [rows, *shape], in the order of the spec
    rewards: Array  # float32 [rows], earned since the agent's last row; 0 in its first
    terminated: Array  # bool [endings]: False where the episode was only cut short
    masks: Array | None = None  # bool [rows, sum(branches)]: True where a choice is allowed
    shaping: Array | None = None  # float32 [rows]: a hint for learning, left out of returns
    groups: Array | None = None  # int64 [rows]: who shares a group reward; 0 is no group
    group_rewards: Array | None = None  # float32 [rows], as `rewards` and apart from them
    costs: Array | None = None  # float32 [rows], as `rewards`: what a safe policy keeps low


class Env(Protocol):
    """Any number of agents, grouped by behavior. Episodes restart by themselves."""

    name: str  # what `envs.make` takes to make it again
    kind: str  # "walker", "mujoco", "gymnasium", "unity" (a build) or "editor"
    specs: Mapping[str, Spec]  # holds a behavior by the time a step first names it
    fps: float  # ticks per second of simulated time
    options: Mapping[str, Any] = {}  # the rest of how it was made, as a run's config spells it

    def reset(self) -> Mapping[str, Step]:
        """Abandon every episode and begin new ones. No row of the result is an ending."""

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        """Answer each waiting row, in order, and run until some agent reports.

        A behavior's actions are float32 [waiting, len(low) + len(branches)]: continuous values
        within their bounds, then one index from 0 for each branch. A behavior with no waiting
        row needs no entry, and one with nothing to report has none in the result.
        If a person stops the game, this raises a UserError that is also an EOFError.
        """

    def render(self) -> Array:
        """A uint8 [H, W, 3] picture of this tick, or a UserError that says why there is none."""

    def twin(self, seed: int) -> "Env | None":
        """A separate small instance to film, or None where there can be only one."""
        recipe = self.twin_recipe(seed)
        return recipe() if recipe else None

    def twin_recipe(self, seed: int) -> "Callable[[], Env] | None":
        """A call that builds the twin, and can be pickled for another process to make."""
        return None

    def snapshot(self) -> Any:
        """Arrays and plain data from which `rewind` returns to this tick, or None if it cannot."""
        return None

    def rewind(self, snapshot: Any) -> bool:
        """In place of the first `reset`, go to where an Env made alike took `snapshot`.

        The rows that waited then wait again. If that fails, this gives False and `reset` follows.
        """
        return False

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        """Change the game's own settings. With `restart`, open episodes are cut short."""
        raise UserError(f"{self.name} has no environment parameters. They are for Unity scenes.")

    def statistics(self) -> Mapping[str, float]:
        """What the game has reported about itself since the last call."""
        return {}

    def save_logs(self, folder: Path) -> None:
        """Add to `folder` what the game has logged since the last call."""
        return

    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def without_team(behavior: str) -> str:
    """A behavior's name without the "?team=N" that Unity appends."""
    return behavior.partition("?team=")[0]
