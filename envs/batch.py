"""The interface between environments and trainers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from .errors import UserError
from .hindsight import RelabeledSteps
from .sensor import Sensor as Sensor
from .statistic import Statistic
from .wrapper_state import WrapperState

Array = NDArray[Any]
# A number, or ("uniform", low, high), ("gaussian", mean, std), ("multirange", low, high, ...).
Parameter = float | tuple[Any, ...]


@dataclass(frozen=True)
class ActionPart:
    """The position of one leaf of a nested action space in a row of actions."""

    path: tuple[str | int, ...]  # keys of dictionaries, and indices of tuples
    column: int
    shape: tuple[int, ...]
    firsts: tuple[int, ...]  # the offset that is added to each of its columns
    whole: bool  # whether its values are integers
    dtype: str | None = None  # as `Spec.action_dtype`


@dataclass(frozen=True)
class Spec:
    """The observations and actions of one behavior's agents."""

    observations: Mapping[str, Sensor]
    low: tuple[float, ...] = ()  # bounds of each continuous action; may be infinite
    high: tuple[float, ...] = ()
    branches: tuple[int, ...] = ()  # choices in each discrete branch
    # The environment's own action format, for programs that call a trained policy directly:
    action_shape: tuple[int, ...] | None = None  # None is a flat vector, () a scalar
    first_choice: int = 0
    whole_numbers: bool = False  # whether continuous actions are rounded
    team: int = 0
    takes_turns: bool = False  # a player of a turn-based game, whose slot is the number of its game
    switches: int = 0  # the number of trailing branches that are binary
    parts: tuple[ActionPart, ...] = ()  # for an action space that the fields above cannot describe
    # Versions of com.unity.ml-agents:
    package_version: str | None = None  # the one to export for
    player_version: str | None = None
    learned_on: str | None = None  # the user's answer, for a stored policy that records none
    action_dtype: str | None = None  # the environment's, unless that is int64 or float32
    metadata: str | None = None  # JSON that a program needs beside the policy, to deploy it
    # Only a policy's spec has these, which it gains in training:
    wrappers: WrapperState | None = None
    is_masked: bool = False  # whether some choice was ever forbidden

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild a Spec from the result of `dataclasses.asdict`."""
        sensors = {name: Sensor(**sensor) for name, sensor in data["observations"].items()}
        parts = tuple(ActionPart(**part) for part in data.get("parts", ()))
        wrappers = WrapperState.from_data(data["wrappers"]) if data.get("wrappers") else None
        return cls(**{**data, "observations": sensors, "parts": parts, "wrappers": wrappers})

    @property
    def continuous(self) -> int:
        return len(self.low)

    @property
    def action_width(self) -> int:
        return len(self.low) + len(self.branches)

    @property
    def one_hot_width(self) -> int:
        """The width of an action whose branches are one-hot encoded."""
        return len(self.low) + sum(self.branches)

    @property
    def width(self) -> int:
        return sum(sensor.width for sensor in self.observations.values())

    @property
    def encoded(self) -> list[Sensor]:
        return [sensor for sensor in self.observations.values() if not sensor.is_flat]

    @property
    def is_bounded(self) -> bool:
        """Whether all bounds are finite. Many environments use the largest float for infinity."""
        return all(abs(bound) < 1e30 for bound in (*self.low, *self.high))

    @property
    def action_kinds(self) -> set[str]:
        return {kind for kind, n in (("continuous", self.low), ("discrete", self.branches)) if n}

    def as_read_by(self, stored: "Spec") -> Self:
        """This spec, with what a policy that fits it has kept from its own training."""
        pairs = zip(self.observations.items(), stored.observations.values(), strict=True)
        sensors = {name: sensor.as_read_by(old) for (name, sensor), old in pairs}
        learned: dict[str, Any] = {"wrappers": stored.wrappers, "is_masked": stored.is_masked}
        return replace(self, observations=sensors, **learned)

    def fits(self, other: "Spec") -> bool:
        """Return whether one network can serve both specs."""
        return not self.differences(other)

    def differences(self, other: "Spec") -> list[str]:
        """List what makes `other` incompatible. Sensors are matched by order, not by name."""
        pairs: list[tuple[str, object, object]] = [
            ("the number of sensors", len(self.observations), len(other.observations)),
            ("the number of continuous actions", self.continuous, other.continuous),
            ("the list of discrete branches", [*self.branches], [*other.branches]),
            ("the number of switches", self.switches, other.switches),
        ]
        if len(self.observations) == len(other.observations):
            read = other.as_read_by(self).observations
            sensors = zip(self.observations.values(), read.items(), strict=True)
            pairs[:1] = [
                (f"the sensor '{name}'", str(mine), str(theirs)) for mine, (name, theirs) in sensors
            ]
        return [f"{what} is {theirs}, not {mine}" for what, mine, theirs in pairs if mine != theirs]

    def __str__(self) -> str:
        sensors = " + ".join(
            f"{sensor.width} categories" if sensor.categories else str(list(sensor.shape))
            for sensor in self.observations.values()
        )
        actions = [f"{self.continuous} continuous"] if self.low else []
        actions += [f"discrete {list(self.branches)}"] if self.branches else []
        return f"observations {sensors}, actions {' + '.join(actions) or 'none'}"


@dataclass(slots=True)  # a frozen one takes ten times as long to make, on every tick
class Step:
    """One tick of one behavior, with a row for each agent that reports.

    The first `len(terminated)` rows end an episode and hold its true last observation. The rest
    wait for an action. A slot may be in both parts, once in each: it ended and began again.
    The receiver may keep the arrays, but must not modify them.
    """

    slots: Array  # int64 [rows]: small integers, reused once an agent's episode ends
    observations: Mapping[str, Array]  # [rows, *shape], in the order of the spec
    rewards: Array  # float32 [rows], earned since the agent's last row; 0 in its first
    terminated: Array  # bool [endings]: False where the episode was truncated
    masks: Array | None = None  # bool [rows, sum(branches)]: True where a choice is allowed
    shaping: Array | None = None  # float32 [rows]: a shaping reward, left out of reported returns
    groups: Array | None = None  # int64 [rows]: the id of the agent's group, or 0 for none
    group_rewards: Array | None = None  # float32 [rows], timed like `rewards`, separate from them
    costs: Array | None = None  # float32 [rows], timed like `rewards`, for constrained RL
    successes: Array | None = None  # bool [rows]: True in an ending whose episode succeeded
    final_info: Mapping[str, Array] | None = None  # [endings] each: what an evaluation averages
    hindsight: Sequence[RelabeledSteps] | None = None  # after `Env.relabel_goals`, up to this tick

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        """Workers send one on every tick, and a dataclass's own way inspects its fields twice."""
        return type(self), _STEP_FIELDS(self)


_STEP_FIELDS = attrgetter(*(field.name for field in fields(Step)))


class Env(Protocol):
    """Any number of agents, grouped by behavior. Episodes restart by themselves."""

    name: str  # what a run stores. With `can_remake`, `envs.make` takes it to make this again.
    kind: str  # "walker", "mujoco", "legged", "mimic", "gymnasium", "unity" (a build) or "editor"
    specs: Mapping[str, Spec]  # holds a behavior by the time a step first names it
    fps: float  # ticks per second of simulated time
    options: Mapping[str, Any] = {}  # the other arguments of `make`, under their config keys
    can_remake: bool = False
    task_id: str | None = None  # the Gymnasium id whose presets suit it, if `name` is not that id
    is_builtin: bool = False  # whether it is known to be harmless to copy, and quick to step

    def reset(self) -> Mapping[str, Step]:
        """Abandon every episode and begin new ones. No row of the result is an ending."""

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        """Apply an action to each waiting row, in order, and run until some agent reports.

        A behavior's actions are float32 [waiting, len(low) + len(branches)]: continuous values
        within their bounds, then one index from 0 for each branch. A behavior with no waiting
        row needs no entry, and one with nothing to report has none in the result.
        If a person stops the game, this raises a UserError that is also an EOFError.
        """

    def render(self) -> Array:
        """Return this tick as a uint8 [H, W, 3] image, or raise a UserError that says why not."""

    def reseed(self, seed: int) -> None:
        """From the next `reset` on, behave as a new Env made with `seed`, if that is possible."""
        return

    def make_eval_env(self, seed: int, copies: int | None = None) -> "Env | None":
        """Build a separate instance, or return None if there can be only one.

        It is for evaluations, with about that many `copies`, or without them for videos.
        """
        factory = self.eval_env_factory(seed, copies)
        return factory() if factory else None

    def eval_env_factory(self, seed: int, copies: int | None = None) -> "Callable[[], Env] | None":
        """Return a picklable function that does `make_eval_env`'s work in any process."""
        return None

    def snapshot(self) -> Any:
        """Return the arrays and plain data that `rewind` needs, or None if it cannot rewind."""
        return None

    def rewind(self, snapshot: Any) -> bool:
        """In place of the first `reset`, restore the `snapshot` of an identically made Env.

        The same rows then wait for actions. On failure this returns False, and `reset` follows.
        """
        return False

    def wrapper_state(self) -> WrapperState | None:
        """Return the statistics of any wrappers such as NormalizeObservation, over all copies."""
        return None

    def load_wrappers(self, state: WrapperState) -> None:
        """Make every copy's wrappers continue from these statistics."""
        return

    def share_wrappers(self, state: WrapperState) -> None:
        """As `load_wrappers`, but a copy may wait for its next episode, so that it can rewind.

        Copies with statistics of their own would each show the policy one state in another way.
        """
        self.load_wrappers(state)

    def freeze_wrappers(self, state: WrapperState | None) -> None:
        """Hold the wrappers at these statistics, until None gives them back their own."""
        return

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        """Change the game's own settings. With `restart`, open episodes are truncated."""
        users = "Unity scenes and MujocoTasks"
        raise UserError(f"{self.name} has no environment parameters. They are for {users}.")

    def relabel_goals(self, goals: int, window: int) -> None:
        """From the next `reset` until any `reseed`, give episodes other goals, in `Step.hindsight`.

        Each step gets so many `goals`, and for each the outcomes of `window` steps.
        """
        raise UserError(
            f"her needs a Gymnasium goal environment whose copies troupe steps, and {self.name} is "
            "not one. Leave out her, or in place of a vector environment, give the id, class or "
            "function that makes one copy."
        )

    def statistics(self) -> Mapping[str, float]:
        """Return the metrics that the environment has reported since the last call."""
        return {}

    def recorded_statistics(self) -> Mapping[str, Statistic]:
        """Return a Unity game's statistics since the last call of this, with how each adds up."""
        return {}

    def side_channels(self) -> Sequence[Any]:
        """Return the instances of the user's side channels that serve its Unity players now."""
        return ()

    def save_logs(self, folder: Path) -> None:
        """Append to `folder` what the environment has logged since the last call.

        While that folder exists, it may append more by itself, up to and including `close`.
        """
        return

    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def without_team(behavior: str) -> str:
    """Strip the "?team=N" that Unity appends to a behavior's name."""
    return behavior.partition("?team=")[0]
