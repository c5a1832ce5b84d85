"""Training from the command line, and the messages that it prints."""

import contextlib
import math
import shlex
from collections.abc import Iterator

from ..callbacks.custom import load_callback
from ..checkpoint.mlagents import scene
from ..checkpoint.run_folder import RunFolder
from ..contract import warn, without_team
from ..export import target_version
from ..files import write_atomic
from ..fit import fit
from ..plan.opening import opened_folder, opened_trainer, worth_keeping
from ..training.trainer import Trainer
from . import report
from .flags import Flags
from .plan import Plan
from .report import Output


def train(plan: Plan, output: Output) -> None:
    if _is_finished_takeover(plan):
        warn("%s has met its budget. To continue, raise max_steps.", plan.flags.load)
        return
    callbacks = [*map(load_callback, plan.config.run.callbacks)]
    with opened_run(plan) as (trainer, folder):
        try:
            result = fit(trainer, folder, True, plan.flags.command, callbacks, history=False)
        except BaseException as error:
            if worth_keeping(plan, trainer, folder, error) and trainer.has_started:
                _report_files(plan, folder, trainer, output)
                explain_resuming(folder, plan.flags)
            raise
    if trainer.stopped_early():
        warn("Stopped early, since the held-out episodes stopped improving in likelihood.")
    _report_files(plan, folder, trainer, output)
    if result.video:
        output(f"Video: {result.video}")
    report.training(result, output, plan.flags.json)


@contextlib.contextmanager
def opened_run(plan: Plan) -> Iterator[tuple[Trainer, RunFolder]]:
    """Start the environment, and yield the trainer and its locked folder."""
    with opened_trainer(plan) as trainer, opened_folder(plan, trainer) as folder:
        if not trainer.finished():
            _announce(plan, trainer, folder)
        yield trainer, folder


def explain_resuming(folder: RunFolder, flags: Flags) -> None:
    if flags.is_mlagents:
        place = "in place of --load RUN" if "--load" in flags.typed else "added"
        order = " before --env-args" if "--env-args" in flags.command else ""
        warn(f"Continue with the same command, and --resume {place}{order}.")
        return
    store = folder.path.parent.as_posix()
    store_flag = ["--store-dir", store] if store != Flags.store_dir else []
    warn("Continue with --resume %s", shlex.join(["-n", folder.path.name, *store_flag]))


def _is_finished_takeover(plan: Plan) -> bool:
    """Whether a run of `mlagents-learn` has no steps left, so that its folder can stay put."""
    if not (plan.flags.takes_over and plan.start):
        return False
    steps = {name: scene.first_frame(saved) for name, saved in plan.start.behaviors.items()}
    left = [(plan.config.behavior(name).frames or math.inf) - steps[name] for name in steps]
    return max(left) <= 0 or sum(steps.values()) >= (plan.config.run.frames or math.inf)


def _announce(plan: Plan, trainer: Trainer, folder: RunFolder) -> None:
    verb = "Resuming" if plan.flags.resume or plan.flags.takes_over else "Training"
    names = dict.fromkeys(plan.config.behavior(name).algorithm for name in trainer.learners)
    warn("%s %s on %s, in %s", verb, " and ".join(names), plan.config.run.env, folder.path)
    for behavior, learner in trainer.learners.items():
        warn("%s: %s", behavior, learner.policy.spec)
        for name, sensor in learner.policy.spec.observations.items():
            hidden = (
                "" if name in learner.policy.own_spec.observations else ", but not by the policy"
            )
            warn("  %s: %s%s", name, sensor.reading(), hidden)
    if wrappers := trainer.collector.env.wrapper_state():
        warn("The policy keeps its wrappers' statistics: %s.", ", ".join(wrappers.moments))
        if wrappers.scales_rewards:
            warn("A wrapper scales the returns of training. Those of evaluations are not scaled.")
    warn("Learning on %s.", trainer.hardware)


def _report_files(plan: Plan, folder: RunFolder, trainer: Trainer, output: Output) -> None:
    output(f"Checkpoint: {folder.checkpoint()}")
    if trainer.saved_at != trainer.step():
        saved = f"{trainer.saved_at:,} of {trainer.step():,} {trainer.unit}"
        warn("That holds %s. The rest could not be saved.", saved)
    for behavior, learner in trainer.learners.items():
        if target_version.needs_player(learner.policy.spec):
            warn("%s is not exported, since its sensor layout is unknown. Use --export.", behavior)
        elif (path := folder.exported_model(behavior)).exists():
            output(f"Brain: {path}")
            if plan.flags.is_mlagents:
                _copy_without_team(folder, behavior, trainer)


def _copy_without_team(folder: RunFolder, behavior: str, trainer: Trainer) -> None:
    """Scripts for `mlagents-learn` look for a model under a behavior's name, whatever its team."""
    name = without_team(behavior)
    if name not in trainer.learners:
        model = folder.exported_model(behavior).read_bytes()
        write_atomic(folder.exported_model(name), model)
