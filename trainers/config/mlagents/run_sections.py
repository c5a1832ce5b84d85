"""The keys of a trainer file that concern the whole run. `mlagents-learn` has a flag for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...setting_fields import Setting, fields, setting
from ..run_settings import MAX_SEED, RunSettings, UnitySettings
from ..values import absolute, expanded
from .keys import BOOLEAN, TEXT

Take = Callable[[str, Setting], Any]  # gives a key's value in the setting's type, or None

# What `mlagents-learn` does with a player unless it is told otherwise, even in a resumed run.
PLAYER_DEFAULTS = {
    **{"copies": 1, "areas": 1, "player_args": (), "graphics": None, "width": None, "height": None},
    **{"quality": 5, "time_scale": 20, "target_frame_rate": -1, "capture_frame_rate": 60},
    **{"restarts": 10, "restarts_per_copy": True, "restart_rate": 1, "restart_period": 60},
}
_SETTINGS = {
    "env_settings/env_path": "env",
    "env_settings/env_args": "player_args",
    "env_settings/num_envs": "copies",
    "env_settings/num_areas": "areas",
    "env_settings/timeout_wait": "timeout",
    "env_settings/restarts_rate_limit_period_s": "restart_period",
    "engine_settings/width": "width",
    "engine_settings/height": "height",
    "engine_settings/quality_level": "quality",
    "engine_settings/time_scale": "time_scale",
    "engine_settings/target_frame_rate": "target_frame_rate",
    "engine_settings/capture_frame_rate": "capture_frame_rate",
    "torch_settings/device": "device",
}
_LIMIT, _SEED = Setting("", int, 0, low=-1), Setting("", int, 0, low=-1, high=MAX_SEED)
ANY_SEED = -1


@dataclass(frozen=True)
class JobKeys:
    """Which run it is, and what to do with it. None of this is stored in the run's config."""

    run_id: str | None = None
    results_dir: str | None = None
    initialize_from: str | None = None
    resume: bool = False
    force: bool = False
    inference: bool = False
    debug: bool = False
    base_port: int | None = setting(None, "The first build's port", 1, 65535)


def job(take: Take) -> JobKeys:
    paths = {
        key: expanded(path)
        for key in ("run_id", "results_dir", "initialize_from")
        if (path := take(f"checkpoint_settings/{key}", TEXT))
    }
    is_on = {
        key: bool(take(f"checkpoint_settings/{key}", BOOLEAN))
        for key in ("resume", "load_model", "force", "inference", "train_model")
    }
    return JobKeys(
        run_id=paths.get("run_id"),
        results_dir=paths.get("results_dir"),
        initialize_from=paths.get("initialize_from"),
        resume=is_on["resume"] or is_on["load_model"],
        force=is_on["force"],
        inference=is_on["inference"],
        debug=bool(take("debug", BOOLEAN)),
        base_port=take("env_settings/base_port", fields(JobKeys)["base_port"]),
    )


def settings(take: Take) -> dict[str, Any]:
    known = fields(RunSettings, UnitySettings)
    taken = {name: take(key, known[name]) for key, name in _SETTINGS.items()}
    values = {name: value for name, value in taken.items() if value is not None}
    if values.get("env"):  # always a build, even if it has the name of a built-in task
        values["env"] = absolute(values["env"])
    if (seed := take("env_settings/seed", _SEED)) not in (None, ANY_SEED):
        values["seed"] = seed
    # For these two, -1 means no limit.
    if (restarts := take("env_settings/max_lifetime_restarts", _LIMIT)) is not None:
        values |= {"restarts": restarts if restarts >= 0 else 10**9, "restarts_per_copy": True}
    if (rate := take("env_settings/restarts_rate_limit_n", _LIMIT)) is not None:
        values["restart_rate"] = rate if rate >= 0 else None
    has_monitor = take("engine_settings/no_graphics_monitor", BOOLEAN)
    if take("engine_settings/no_graphics", BOOLEAN):
        values |= {"graphics": False, "monitor": False}
    elif has_monitor:
        values["monitor"] = True
    return values
