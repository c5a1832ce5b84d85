"""The calls that programs make: `train`, `evaluate` and `load`."""

from __future__ import annotations

import contextlib
import os
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError, unknown
from ..networks.policy import Policy
from ..settings import fields
from .archive import Archive
from .checkpoint import Checkpoint
from .episodes import Scores
from .evaluation import play_episodes
from .folder import RunFolder, Store
from .layers import Layer, merge
from .progress import Progress
from .run_settings import Player
from .signals import interruptible
from .threads import threads_for
from .training import Training

if TYPE_CHECKING:
    from envs.batch import Env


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
    made = {"env", "copies", "env_seed", "max_steps", "scene", *fields(Player)}
    if taken := settings.keys() & made:
        raise UserError(f"The environment is made already. Give {taken.pop()} to `envs.make`.")
    layers = [Layer(env.options), Layer({"algorithm": algorithm, **settings})]
    training = Training(env, merge(env.name, env.kind, layers))
    folder = None if name is None else Store(Path(store_dir)).create(name, algorithm, env.name)
    return conduct(training, folder, progress)


def conduct(training: Training, folder: RunFolder | None, progress: bool = True) -> Result:
    """Run the training to its end. However that comes, what was learned is saved."""
    video = None
    if not training.finished():
        claim = folder.claimed() if folder else contextlib.nullcontext()
        with claim, interruptible(), threads_for(training.policies().values()):
            video = _run(training, folder, progress)

    returns = [total for it in training.learners.values() for total in it.returns]
    lengths = [length for it in training.learners.values() for length in it.lengths]
    return Result(
        policies=training.policies(),
        frames=int(training.total("frames")),
        episodes=int(training.total("episodes")),
        seconds=training.total("seconds"),
        return_mean=statistics.fmean(returns) if returns else None,
        return_std=statistics.pstdev(returns) if returns else None,
        length_mean=statistics.fmean(lengths) if lengths else None,
        checkpoint=folder.checkpoint() if folder else None,
        video=video,
    )


def _run(training: Training, folder: RunFolder | None, progress: bool) -> Path | None:
    """Returns the last video."""
    with contextlib.ExitStack() as stack:
        archive = folder and stack.enter_context(contextlib.closing(Archive(folder, training)))
        bar = stack.enter_context(contextlib.closing(Progress(training))) if progress else None
        for rows in training.ticks():
            if archive:
                archive.tick(rows)
            if bar:
                bar.show(updated=bool(rows))
    if archive:
        archive.film()
    return archive.video if archive else None


def evaluate(policy: Policy | Mapping[str, Policy], env: Env, episodes: int = 10) -> Scores:
    """Score fresh episodes, played with the likeliest actions. Several behaviors are pooled."""
    if not isinstance(episodes, int) or episodes < 1:
        raise UserError(f"episodes must be a whole number from 1, not {episodes!r}.")
    policies = policy if isinstance(policy, Mapping) else {"": policy}
    with threads_for(policies.values()):
        played = play_episodes(policies, env, episodes)
    return Scores.of([episode for each in played.values() for episode in each])


def load(run: str | os.PathLike[str], behavior: str | None = None) -> Policy:
    """The policy in a run folder, a checkpoint file, or a run of that name in `save_model`."""
    policies = Checkpoint.read(Store(Path("save_model")).checkpoint(run)).policies()
    if behavior is None:
        return _only(policies, "Choose one with `behavior=`.")
    if behavior not in policies:
        raise unknown("behavior", behavior, policies)
    return policies[behavior]


def _only(policies: Mapping[str, Policy], fix: str) -> Policy:
    if len(policies) != 1:
        raise UserError(f"There are brains for {', '.join(policies)}. {fix}")
    return next(iter(policies.values()))
