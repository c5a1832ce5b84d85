"""The library's functions: `train`, `evaluate` and `load`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .callbacks.base import Callback
from .callbacks.custom import UserCallback, load_callback
from .checkpoint import recovery, trust
from .checkpoint.store import Store
from .config import demos
from .config.merge import Layer, merge
from .config.run_settings import PREPROCESSING, RunSettings, UnitySettings
from .config.values import expanded
from .contract import Env, UserError
from .demonstrations import reading
from .errors import unknown
from .fit import Result, create_folder, fit, only_policy
from .policies.policy import Policy
from .setting_fields import fields
from .training import hardware
from .training.collector import LocalCollector, OfflineCollector
from .training.evaluation import score_policies
from .training.scores.summary import Scores
from .training.trainer import Trainer


def train(
    env: Env,
    algorithm: str = "ppo",
    *,
    name: str | None = None,
    store_dir: str | os.PathLike[str] = "save_model",
    progress: bool = True,
    callbacks: Sequence[Callback | str] = (),
    **settings: Any,
) -> Result:
    """Train a new policy. `settings` are those of a config file, such as `frames` and `lr`.

    With a `name`, the run writes its folder in `store_dir`. Without one it writes nothing.
    """
    _require_env(env)
    fixed = {"env", "copies", "env_seed", "max_steps", "scene", "timeout", *PREPROCESSING}
    if given := settings.keys() & (fixed | fields(UnitySettings).keys() - {"recorded_on"}):
        raise UserError(f"The environment is made already. Give {given.pop()} to `envs.make`.")
    if isinstance(files := settings.get("demos"), str | os.PathLike | list | tuple):
        settings["demos"] = [
            os.fspath(file) if isinstance(file, os.PathLike) else file for file in _as_list(files)
        ]
    callbacks = _as_list(callbacks)
    if wrong := [item for item in callbacks if not isinstance(item, Callback | str)]:
        raise UserError(
            f"callbacks takes a list of trainers.Callback instances, not {wrong[0]!r:.80}."
        )
    settings["callbacks"] = [item for item in callbacks if isinstance(item, str)]
    layers = [Layer(env.options), Layer({"algorithm": algorithm, **settings})]
    config = demos.settled(merge(env.name, env.kind, layers, preprocess=False), named=bool(files))
    if config.run.models > 1:
        raise UserError("One call trains one seed. Call it for each, or use the command's -m.")
    if config.run.wandb and name is None:
        raise UserError("wandb needs a run folder. Give the run a name.")
    own = [*map(load_callback, config.run.callbacks)]
    own += [UserCallback(item) for item in callbacks if isinstance(item, Callback)]
    demonstrations = demos.read_all(config, reading.read)
    collector = OfflineCollector(env) if config.is_offline else LocalCollector(env)
    trainer = Trainer(collector, config, demos=demonstrations)
    if name is None:
        return fit(trainer, None, progress, callbacks=own)
    folder = create_folder(Store(Path(expanded(store_dir))), name, trainer)
    with folder.locked():
        return fit(trainer, folder, progress, callbacks=own)


def evaluate(policy: Policy | Mapping[str, Policy], env: Env, episodes: int = 10) -> Scores:
    """Score new episodes, played with deterministic actions. Several behaviors are pooled."""
    _require_env(env)
    if not isinstance(episodes, int) or episodes < 1:
        raise UserError(f"episodes must be a whole number from 1, not {episodes!r}.")
    policies = policy if isinstance(policy, Mapping) else {"": policy}
    with hardware.choose(RunSettings(device="cpu"), policies.values()).in_use():
        return score_policies(policies, env, episodes)


def load(
    run: str | os.PathLike[str],
    behavior: str | None = None,
    *,
    encoder: str | None = None,
    network: str | None = None,
) -> Policy:
    """The policy of a run folder, a checkpoint file, a run in `save_model` or a pretrained name.

    `encoder` and `network` name your own classes, if they have moved or the run is from elsewhere.
    """
    store = Store(Path("save_model"))
    path = store.checkpoint(expanded(run), or_pretrained=True)
    named = {key: name for key, name in (("encoder", encoder), ("network", network)) if name}
    policies = trust.with_named_code(recovery.read(path), path, store, named).policies()
    if behavior is None:
        return only_policy(policies, "Choose one with `behavior=`.")
    if behavior not in policies:
        raise unknown("behavior", behavior, policies)
    return policies[behavior]


def _require_env(env: object) -> None:
    if Env not in type(env).__mro__:  # `isinstance` does not work with this protocol
        raise UserError(
            f"The environment must inherit from envs.Env, and {type(env).__name__} does not. "
            "Subclass envs.Env, or make the environment with envs.make."
        )


def _as_list(value: Any) -> list[Any]:
    return [*value] if isinstance(value, list | tuple) else [value]
