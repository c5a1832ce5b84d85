"""Many simulations of one model, as a task sees them."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import DATA_FIELDS, MODEL_FIELDS, Batch, SimulationError

from ..batch import Array
from ..runtime import system
from ..typos import intended

_NOTHING, _KINEMATICS = mujoco.mjtStage.mjSTAGE_NONE.value, mujoco.mjtStage.mjSTAGE_VEL.value
_DYNAMICS, _ENERGY = mujoco.mjtStage.mjSTAGE_ACC.value, mujoco.mjtEnableBit.mjENBL_ENERGY.value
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

    def __init__(self, model: mujoco.MjModel, copies: int, seed: int = 0) -> None:
        super().__init__(model, copies, min(system.cores(), copies), persistent=True)
        self.copies = copies
        self.dt: float = model.opt.timestep  # seconds for each action
        self.random = np.random.default_rng(seed)
        self.parameters: dict[str, Array] = {}
        self.errors: dict[int, str] = {}  # MuJoCo's, by copy, until their episodes are ended
        self.ticks = 0  # actions since the start
        self.first_ticks = np.zeros(copies, np.int64)  # of the episodes
        self.opt = _Fields(lambda name: self.expand(f"opt.{name}"))
        self._derived: dict[str, Array] = {}  # writable
        self._requested: list[str] = []  # the derived fields that we compute ourselves
        self._rest_fields: dict[str, Array] = {}  # of the model
        self._rest_state = self.state.copy()
        self._scratch = mujoco.MjData(model)
        for kind in (*_KINDS.split(), "site", "tendon"):
            vars(self)[kind] = _Objects(getattr(self, kind)).find

    def __getattr__(self, name: str) -> Any:
        field = self.expand(name) if name in MODEL_FIELDS else super().__getattr__(name)
        return vars(self).setdefault(name, field)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in DATA_FIELDS or name in MODEL_FIELDS:
            getattr(self, name)[...] = value
        elif name not in vars(self) and "_scratch" in vars(self) and name[0] != "_":
            meant = intended(name, DATA_FIELDS | MODEL_FIELDS)
            advice = f"Did you mean '{meant}'?" if meant else "Keep your own values in self."
            raise AttributeError(f"sim has no field '{name}'. {advice}")
        else:
            vars(self)[name] = value

    @property
    def steps(self) -> Array:
        """The number of actions in each episode so far, [copies]."""
        return self.ticks - self.first_ticks

    def step(self, ids: Array | None = None, nstep: int = 1, stage: int = _NOTHING) -> None:
        try:
            super().step(ids, nstep, stage)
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
            if name not in self._derived:
                self._derived[name] = np.zeros((self.copies, *getattr(self._scratch, name).shape))
                self._requested.append(name)
                self._compute(_MOMENTA, mujoco.mj_subtreeVel)
            return self._derived[name]
        field: Array = super().bind(name)
        if not field.flags.writeable and name not in self._derived:
            self._derived[name] = field.view()
            self._derived[name].flags.writeable = True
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
        self.random.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def keep_as_rest(self) -> None:
        """Make the present state and model fields those that `restart` restores."""
        self._rest_state = self.state.copy()
        self._rest_fields = {name: self.expand(name).copy() for name in self._rest_fields}
        if self._rest_fields:
            self.set_const()

    def restart(self, ids: Array, prepare: Callable[[], None]) -> None:
        """Put some copies at rest, let `prepare` change them, and derive all else from that."""
        self.state[ids] = self._rest_state[ids]  # Batch.reset, without its threads
        self.first_ticks[ids] = self.ticks
        for name, rest in self._rest_fields.items():
            self.expand(name)[ids] = rest[ids]
        if self._derived:
            self.forward(ids, _KINEMATICS)
        prepare()
        if self._rest_fields:
            self.set_const(ids)
        if self._derived:
            self.forward(ids)
        if self._requested:
            for name in filter(_FORCES.__contains__, self._requested):
                self._derived[name][ids] = 0.0
            self._compute(_MOMENTA, mujoco.mj_subtreeVel, ids)

    def snapshot(self) -> dict[str, Any]:
        return {
            "physics": self.state.copy(),
            "derived": {name: field.copy() for name, field in self._derived.items()},
            "model": {name: self.expand(name).copy() for name in self._rest_fields},
            "parameters": {name: values.copy() for name, values in self.parameters.items()},
            "steps": self.steps,
            "random": self.random.bit_generator.state,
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

    def _note(self, error: SimulationError) -> None:
        """One copy's error must not keep the others from the rest of their step."""
        self.errors |= {copy: self.error(copy) for copy in error.ids.tolist()}

    def _compute(
        self, names: tuple[str, ...], function: Callable[..., None], ids: Array | None = None
    ) -> None:
        """Fill those of these fields that are in use, one copy at a time."""
        if wanted := [name for name in self._requested if name in names]:
            data = self._scratch
            fields = [(self._derived[name], getattr(data, name)) for name in wanted]
            for copy in range(self.copies) if ids is None else ids.tolist():
                self.get_data(copy, data)
                function(self.get_model(copy) if self._rest_fields else self.model, data)
                for field, computed in fields:
                    field[copy] = computed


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
