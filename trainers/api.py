"""The calls that programs make: `train`, `evaluate` and `load`."""

import contextlib
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .callbacks import checkpoint
from .callbacks.archive import Archive
from .callbacks.progress import Progress
from .checkpoint import recovery, trust
from .checkpoint.run_folder import RunFolder
from .checkpoint.store import Store
from .config import demos
from .config.merge import Layer, merge
from .config.run_settings import TWEAKS, Player, Run
from .config.values import expanded
from .contract import Env, UserError, interruptible
from .demonstrations import reading
from .errors import unknown
from .policies.policy import Policy
from .setting_fields import fields
from .training import hardware
from .training.collector import LocalCollector
from .training.episodes import Scores
from .training.evaluation import play_episodes
from .training.offline import OfflineCollector
from .training.trainer import Trainer


@dataclass(frozen=True)
class Result:
    """How training ended. Returns and lengths are over each behavior's last 100 episodes."""

    policies: Mapping[str, Policy]  # by behavior
    frames: int
    episodes: int
    seconds: float
    return_mean: float | None
    return_std: float | None
    length_mean: float | None
    checkpoint: Path | None
    video: Path | None

    @property
    def policy(self) -> Policy:
        return _only(self.policies, "Choose one from `policies`.")


def train(
    env: Env,
    algorithm: str = "ppo",
    *,
    name: str | None = None,
    store_dir: str | os.PathLike[str] = "save_model",
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Train a new policy. `settings` are those of a config file, such as `frames` and `lr`.

    With a `name`, the run leaves its folder in `store_dir`. Without one it writes nothing.
    """
    made = {"env", "copies", "env_seed", "max_steps", "scene", "timeout", *TWEAKS, *fields(Player)}
    made.remove("recorded_on")
    if taken := settings.keys() & made:
        raise UserError(f"The environment is made already. Give {taken.pop()} to `envs.make`.")
    if isinstance(files := settings.get("demos"), str | os.PathLike | list | tuple):
        files = files if isinstance(files, list | tuple) else [files]
        settings["demos"] = [os.fspath(it) if isinstance(it, os.PathLike) else it for it in files]
    layers = [Layer(env.options), Layer({"algorithm": algorithm, **settings})]
    config = demos.settled(merge(env.name, env.kind, layers, tweak=False), named=bool(files))
    if config.run.models > 1:
        raise UserError("One call trains one seed. Call it for each, or use the command's -m.")
    if config.run.wandb and name is None:
        raise UserError("wandb needs a run folder. Give the run a name.")
    shown = demos.read_all(
        config, partial(reading.read, read_unity=getattr(env, "read_demo", None))
    )
    trainer = Trainer(
        (OfflineCollector if config.is_offline else LocalCollector)(env), config, demos=shown
    )
    if name is None:
        return fit(trainer, None, progress)
    folder = open_run(Store(Path(expanded(store_dir))), name, trainer)
    with folder.locked():
        return fit(trainer, folder, progress)


def open_run(store: Store, name: str | None, trainer: Trainer) -> RunFolder:
    """A new folder, which can be resumed from the moment that it exists."""
    return store.create(
        name,
        lambda folder: checkpoint.CheckpointWriter(folder, trainer).create(),
        trainer.config.run,
    )


def fit(
    trainer: Trainer, folder: RunFolder | None, progress: bool = True, command: Sequence[str] = ()
) -> Result:
    """Run the training to its end. However that comes, what was learned is saved."""
    video = None
    if not trainer.finished():
        with interruptible(), trainer.hardware.in_use():
            video = _run(trainer, folder, progress, command or sys.argv)

    returns = [total for it in trainer.learners.values() for total in it.returns]
    lengths = [length for it in trainer.learners.values() for length in it.lengths]
    return Result(
        policies=trainer.policies(),
        frames=int(trainer.total("frames")),
        episodes=int(trainer.total("episodes")),
        seconds=trainer.total("seconds"),
        return_mean=statistics.fmean(returns) if returns else None,
        return_std=statistics.pstdev(returns) if returns else None,
        length_mean=statistics.fmean(lengths) if lengths else None,
        checkpoint=folder.checkpoint() if folder else None,
        video=video,
    )


def _run(
    trainer: Trainer, folder: RunFolder | None, progress: bool, command: Sequence[str]
) -> Path | None:
    """Returns the last video."""
    archive, stop = folder and Archive(folder, trainer, command), trainer.collector.stop()
    with contextlib.closing(archive.filming) if archive else contextlib.nullcontext():
        with stop.listening(), contextlib.ExitStack() as stack:
            if archive:
                stack.callback(archive.close)
            bar = stack.enter_context(contextlib.closing(Progress(trainer))) if progress else None
            for rows in trainer.ticks(stop):
                if archive:
                    archive.tick(rows, stop)
                if bar:
                    bar.show(updated=bool(rows))
        return archive.finish() if archive else None


def evaluate(policy: Policy | Mapping[str, Policy], env: Env, episodes: int = 10) -> Scores:
    """Score fresh episodes, played with the likeliest actions. Several behaviors are pooled."""
    if not isinstance(episodes, int) or episodes < 1:
        raise UserError(f"episodes must be a whole number from 1, not {episodes!r}.")
    policies = policy if isinstance(policy, Mapping) else {"": policy}
    with hardware.choose(Run(device="cpu"), policies.values()).in_use():
        played = play_episodes(policies, env, episodes)
    return Scores.of([episode for each in played.values() for episode in each])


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
    named = {key: it for key, it in (("encoder", encoder), ("network", network)) if it}
    policies = trust.with_named_code(recovery.read(path), path, store, named).policies()
    if behavior is None:
        return _only(policies, "Choose one with `behavior=`.")
    if behavior not in policies:
        raise unknown("behavior", behavior, policies)
    return policies[behavior]


def _only(policies: Mapping[str, Policy], fix: str) -> Policy:
    if len(policies) != 1:
        raise UserError(f"There are brains for {', '.join(policies)}. {fix}")
    return next(iter(policies.values()))
