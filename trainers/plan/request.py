"""What a command line or a call of the library asks for. This module does not load torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..config.run_settings import MAX_SEED
from ..contract import Env
from ..setting_fields import setting


@dataclass(frozen=True)
class Request:
    """A flag or a keyword argument that gives no setting is the field of the same name."""

    settings: dict[str, Any]  # the strongest layer
    assignments: dict[str, str] = field(default_factory=dict)  # from --set, still as text
    command: tuple[str, ...] = ()  # as it was typed
    env_object: Any = None  # a maker, an instance or an `Env`, in place of the setting `env`
    is_same_object: bool = False  # whether the policy that it starts from trained on `env_object`
    channel_objects: tuple[Any, ...] = ()  # instances, beside the setting `side_channels`
    has_folder: bool = True  # whether a new run writes one
    name: str | None = None
    store_dir: str = "save_model"
    load: str | None = None
    config_file: str | None = None
    sampler: str | None = None
    ray: str | None = None
    host: str = "127.0.0.1"
    port: int | None = setting(None, "Port for Unity", 1, 65535)
    iter: int = setting(16, "Episodes to test", 1)
    render_episode: int | None = setting(None, "First episode to render")
    gym_env_seed: int | None = setting(None, "Seed of the environment", 0, MAX_SEED)
    unity_env_seed: int | None = setting(None, "Seed of the environment", 0, MAX_SEED)
    graphic: bool = False
    resume: bool = False
    inference: bool = False
    print_config: bool = False
    debug: bool = False

    # As in `mlagents-learn`. A trainer file may give these too: see job.py.
    is_mlagents: bool = False  # whether it has that command's defaults
    has_trainer_file: bool = False  # whether `config_file` is known to be one
    config_data: Mapping[str, Any] | None = None  # what `config_file` holds, once it is read
    curriculum: str | None = None
    base_port: int | None = None  # `port`, but only for builds
    force: bool = False  # whether an earlier run of its name is moved aside
    initialize_from: str | None = None
    init_paths: Mapping[str, str | None] = field(default_factory=dict)  # by section
    takes_over: bool = False  # whether it goes on from where the run in `load` stopped

    @property
    def has_ready_env(self) -> bool:
        return is_ready(self.env_object)

    @property
    def tests(self) -> bool:
        """Whether it runs a stored policy without training it."""
        return self.inference

    @property
    def trains(self) -> bool:
        return not self.tests


def is_ready(env: object) -> bool:
    """Whether it is an `Env`. `isinstance` does not work with that protocol."""
    return Env in type(env).__mro__
