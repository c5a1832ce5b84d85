"""Many simulations of one model, as a task sees them."""

import contextlib
import copy
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import DATA_FIELDS, MODEL_FIELDS, Batch, SimulationError

from ..batch import Array
from ..errors import UserError
from ..runtime import system
from ..seeds import copy_seeds
from ..typos import intended

_NOTHING, _KINEMATICS = mujoco.mjtStage.mjSTAGE_NONE.value, mujoco.mjtStage.mjSTAGE_VEL.value
_DYNAMICS, _ENERGY = mujoco.mjtStage.mjSTAGE_ACC.value, mujoco.mjtEnableBit.mjENBL_ENERGY.value
# These fields depend only on positions and velocities.
_KINEMATIC = re.compile(r"(\w+_)?x[a-z]+|cinert|cvel|subtree_com|(ten|actuator)_(length|velocity)")
_NOT_COMPUTED = {
    "energy": 'Add <option><flag energy="enable"/></option> to the model.',
    "qfrc_inverse": "Read qfrc_actuator, or call mujoco.mj_inverse on sim.get_data(copy).",
}
# A step computes these fields only for a sensor that needs them.
_FORCES, _MOMENTA = ("cacc", "cfrc_int", "cfrc_ext"), ("subtree_linvel", "subtree_angmom")
_KINDS = "actuator body camera equality geom joint keyframe light material numeric pair sensor"


class _Fields:
    """Arrays under their names. Finding one is slow, so each is found once."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        vars(self)["_find"] = find

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, vars(self)["_find"](name))

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)[...] = value


class Simulation(Batch):  # type: ignore[misc]
    """MjData's and MjModel's fields under their own names, with a leading axis of copies.

    A field costs nothing until it is first used. From then on, a derived one such as `xpos` is kept
    current, and one of the model such as `body_mass` may differ between copies.
    """

    def __init__(
        self, model: mujoco.MjModel, copies: int, seed: int = 0, persistent: bool = True
    ) -> None:
        super().__init__(model, copies, min(system.cores(), copies), persistent)
        self.copies = copies
        self.dt: float = model.opt.timestep  # seconds for each action
        self.random, self._seed = np.random.default_rng(seed), seed
        self.parameters: dict[str, Array] = {}
        self.errors: dict[int, str] = {}  # MuJoCo's, by copy, until their episodes are ended
        self.ticks = 0  # actions since the start
        self.first_ticks = np.zeros(copies, np.int64)  # of the episodes
        self.opt = _Fields(lambda name: self.expand(f"opt.{name}"))
        self._derived: dict[str, Array] = {}  # writable
        self._requested: list[str] = []  # the derived fields that we compute ourselves
        # Each of those, with its counterpart in the scratch MjData:
        self._filled: dict[tuple[str, ...], list[tuple[Array, Array]]] = {_FORCES: [], _MOMENTA: []}
        self._stage = _NOTHING  # of mj_forward, up to which those fields need it
        self._rest_fields: dict[str, Array] = {}  # of the model
        self._rest_derived: dict[str, Array] = {}
        self._rest_state = self.state.copy()
        self._scratch = mujoco.MjData(model)
        for kind in (*_KINDS.split(), "site", "tendon"):
            self.__dict__[kind] = _Objects(getattr(self, kind)).find

    def __getattr__(self, name: str) -> Any:
        field = self.expand(name) if name in MODEL_FIELDS else super().__getattr__(name)
        return self.__dict__.setdefault(name, field)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in DATA_FIELDS or name in MODEL_FIELDS:
            getattr(self, name)[...] = value
        elif name not in vars(self) and "_scratch" in vars(self) and name[0] != "_":
            meant = intended(name, DATA_FIELDS | MODEL_FIELDS)
            advice = f"Did you mean '{meant}'?" if meant else "Keep your own values in self."
            raise AttributeError(f"sim has no field '{name}'. {advice}")
        else:
            self.__dict__[name] = value

    @property
    def steps(self) -> Array:
        """The number of actions in each episode so far, [copies]."""
        return self.ticks - self.first_ticks

    @cached_property
    def generators(self) -> list[np.random.Generator]:
        """A generator for each copy, whose numbers do not depend on how many copies there are."""
        return [*map(np.random.default_rng, copy_seeds(self._seed, self.copies))]

    def step(self, ids: Array | None = None, nstep: int = 1, stage: int = _NOTHING) -> None:
        try:
            Batch.step(self, ids, nstep, stage)
        except SimulationError as error:
            self._note(error)

    def forward(self, ids: Array | None = None, stage: int = _DYNAMICS) -> None:
        try:
            super().forward(ids, stage)
        except SimulationError as error:
            self._note(error)

    def bind(self, name: str) -> Array:
        if name == "qfrc_inverse" or (
            name == "energy" and not self.model.opt.enableflags & _ENERGY
        ):
            raise ValueError(f"A step does not compute {name}. {_NOT_COMPUTED[name]}")
        if name in _FORCES or name in _MOMENTA:
            if not self.persistent:
                raise UserError(f"sim.{name} needs an MjData for each copy. Set persistent = True.")
            if name not in self._derived:
                self._derived[name] = np.zeros((self.copies, *getattr(self._scratch, name).shape))
                self._requested.append(name)
                pair = self._derived[name], getattr(self._scratch, name)
                self._filled[_FORCES if name in _FORCES else _MOMENTA].append(pair)
                self._stage = max(self._stage, self._stage_of(name))
                self._compute(_MOMENTA, mujoco.mj_subtreeVel)
            return self._derived[name]
        field: Array = super().bind(name)
        if not field.flags.writeable and name not in self._derived:
            self._derived[name] = field.view()
            self._derived[name].flags.writeable = True
            self._stage = max(self._stage, self._stage_of(name))
            self.forward(None, _KINEMATICS)  # or it would be zero until the next step
        return field

    def expand(self, name: str) -> Array:
        field: Array = super().expand(name)
        if name not in self._rest_fields:
            self._rest_fields[name] = field.copy()
        return field

    def advance(self, steps: int = 1, lagging: bool = False) -> None:
        """Take physics steps. With `lagging`, derived fields stay one behind, as in Gymnasium."""
        stage = _NOTHING if lagging or not self._derived else _KINEMATICS
        if not self._requested:
            self.step(None, steps, stage)
            return
        self.step(None, steps)
        self._compute(_FORCES, mujoco.mj_rnePostConstraint)  # while the contacts have their forces
        if stage:
            self.forward(None, stage)
        self._compute(_MOMENTA, mujoco.mj_subtreeVel)

    def reseed(self, seed: int) -> None:
        """Restart the random numbers in place, since a task may have kept the generator."""
        self._seed, generators = seed, [self.random, *vars(self).get("generators", ())]
        for generator, own in zip(generators, [seed, *copy_seeds(seed, self.copies)], strict=False):
            generator.bit_generator.state = np.random.default_rng(own).bit_generator.state

    def keep_as_rest(self) -> None:
        """Make the present state and model fields those that `restart` restores."""
        self._rest_state, self._rest_derived = self.state.copy(), {}
        self._rest_fields = {name: self.expand(name).copy() for name in self._rest_fields}
        if self._rest_fields:
            self.set_const()

    def restart(self, ids: Array, prepare: Callable[[Array], None]) -> None:
        """Put some copies at rest, let `prepare` change them, and derive all else from that."""
        rows = ids.item() if len(ids) == 1 else ids  # a number is a much quicker index
        self.state[rows] = self._rest_state[rows]  # Batch.reset, without its threads
        self.first_ticks[rows] = self.ticks
        for name, rest in self._rest_fields.items():
            self.expand(name)[rows] = rest[rows]
        if len(self._rest_derived) + len(self._requested) < len(self._derived):
            self._derive_at_rest(ids)
        else:
            for name, rest in self._rest_derived.items():
                self._derived[name][rows] = rest[rows]
        prepare(ids)
        if self._rest_fields:
            self.set_const(ids)
        if self._derived:
            self.forward(ids, self._stage)
        if self._requested:
            for name in filter(_FORCES.__contains__, self._requested):
                self._derived[name][rows] = 0.0
            if self._senses_forces:  # as after mj_resetData and mj_forward
                self._compute(_FORCES, mujoco.mj_rnePostConstraint, ids)
            self._compute(_MOMENTA, mujoco.mj_subtreeVel, ids)

    def snapshot(self) -> dict[str, Any]:
        return {
            "physics": self.state.copy(),
            "derived": {name: field.copy() for name, field in self._derived.items()},
            "model": {name: self.expand(name).copy() for name in self._rest_fields},
            "parameters": {name: values.copy() for name, values in self.parameters.items()},
            "steps": self.steps,
            "random": self.random.bit_generator.state,
            "generators": [each.bit_generator.state for each in vars(self).get("generators", ())],
        }

    def rewind(self, snapshot: Mapping[str, Any]) -> None:
        for name, values in snapshot["model"].items():
            self.expand(name)[...] = values
        if snapshot["model"]:
            self.set_const()
        self.state[:] = snapshot["physics"]
        for name in snapshot["derived"]:  # first, since binding one computes the others afresh
            self.bind(name)
        for name, values in snapshot["derived"].items():
            self._derived[name][...] = values
        for name in self.parameters.keys() & snapshot["parameters"]:
            self.parameters[name][:] = snapshot["parameters"][name]
        self.first_ticks[:] = self.ticks - snapshot["steps"]
        self.random.bit_generator.state = snapshot["random"]
        for index, state in enumerate(snapshot["generators"]):
            self.generators[index].bit_generator.state = state

    @cached_property
    def _senses_forces(self) -> bool:
        mujoco.mj_forward(self.model, data := mujoco.MjData(self.model))
        return bool(data.flg_rnepost)

    @cached_property
    def _scratch_model(self) -> mujoco.MjModel:
        return copy.copy(self.model)

    def _stage_of(self, name: str) -> int:
        if name == "sensordata":
            return int(self.model.sensor_needstage.max(initial=_KINEMATICS))
        is_zeroed = name in _FORCES and not self._senses_forces
        is_kinematic = is_zeroed or name in _MOMENTA or _KINEMATIC.fullmatch(name)
        return int(_KINEMATICS if is_kinematic else _DYNAMICS)

    def _derive_at_rest(self, ids: Array) -> None:
        """Compute the derived fields of copies at rest, and keep them for later episodes."""
        if self._rest_fields:
            self.set_const(ids)
        self.forward(ids, self._stage)
        if len(ids) == self.copies:
            bound = self._derived.keys() - self._requested
            self._rest_derived = {name: self._derived[name].copy() for name in bound}

    def _note(self, error: SimulationError) -> None:
        """One copy's error must not keep the others from the rest of their step."""
        self.errors |= {index: self.error(index) for index in error.ids.tolist()}

    def _compute(
        self, names: tuple[str, ...], function: Callable[..., None], ids: Array | None = None
    ) -> None:
        """Fill those of these fields that are in use, one copy at a time."""
        if fields := self._filled[names]:
            data, model, varies = self._scratch, self.model, bool(self._rest_fields)
            get_data = self.get_data
            for index in range(self.copies) if ids is None else ids.tolist():
                get_data(index, data)
                function(self.get_model(index, self._scratch_model) if varies else model, data)
                for field, computed in fields:
                    field[index] = computed


class _Objects:
    """The named views of one kind of object, such as bodies. Their model fields are writable."""

    def __init__(self, view: Callable[[str | int], Any]) -> None:
        self._view = view
        self._found: dict[str | int, _Fields] = {}

    def find(self, key: str | int) -> Any:
        if key not in self._found:
            view = self._view(key)
            self._found[key] = _Fields(lambda name: _writable(view, name))
        return self._found[key]


def _writable(view: Any, name: str) -> Any:
    value = getattr(view, name)
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        with contextlib.suppress(ValueError):  # a derived field, or the model's structure
            setattr(view, name, value)
    return getattr(view, name)
