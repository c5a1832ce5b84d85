"""Everything that `trainers` takes from `envs`. No other module here imports that package."""

# Every import is a re-export.
# ruff: noqa: F401
# mypy: implicit-reexport
from typing import TYPE_CHECKING

# In a checkout the two are top-level packages. Once installed, they are both inside `troupe`.
if TYPE_CHECKING or __package__ == "trainers":
    from envs.batch import ActionPart, Env, Parameter, Sensor, Spec, Step, without_team
    from envs.catalog import Source, is_unnamed, locate, make
    from envs.errors import UserError, warn, without_warnings
    from envs.hindsight import ACHIEVED, DESIRED, NEVER_ENDS, NO_SUCCESS, RelabeledSteps
    from envs.parameters import draw
    from envs.runtime import user_code
    from envs.runtime.background import BackgroundCall, ProcessDied
    from envs.runtime.isolation import torch_defaults
    from envs.runtime.signals import handling, interruptible
    from envs.runtime.system import has_display, interrupt
    from envs.statistic import HISTOGRAM, Statistic
    from envs.typos import intended
    from envs.unity import package as unity_package
    from envs.unity import read_demo
    from envs.wrapper_state import WrapperState
else:
    from ..envs.batch import ActionPart, Env, Parameter, Sensor, Spec, Step, without_team
    from ..envs.catalog import Source, is_unnamed, locate, make
    from ..envs.errors import UserError, warn, without_warnings
    from ..envs.hindsight import ACHIEVED, DESIRED, NEVER_ENDS, NO_SUCCESS, RelabeledSteps
    from ..envs.parameters import draw
    from ..envs.runtime import user_code
    from ..envs.runtime.background import BackgroundCall, ProcessDied
    from ..envs.runtime.isolation import torch_defaults
    from ..envs.runtime.signals import handling, interruptible
    from ..envs.runtime.system import has_display, interrupt
    from ..envs.statistic import HISTOGRAM, Statistic
    from ..envs.typos import intended
    from ..envs.unity import package as unity_package
    from ..envs.unity import read_demo
    from ..envs.wrapper_state import WrapperState
