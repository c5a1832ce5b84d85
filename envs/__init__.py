"""Unity, MuJoCo and Gymnasium environments behind one batched interface."""

from .batch import Env, Sensor, Spec, Step
from .catalog import Source as Source
from .catalog import locate as locate
from .catalog import make
from .errors import UserError
from .mujoco.task import MujocoTask
from .unity import read_demo as read_demo

__all__ = ["Env", "MujocoTask", "Sensor", "Spec", "Step", "UserError", "make"]
