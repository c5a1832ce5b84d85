"""`train`, which plans and runs what the command would."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import algorithms
from ..callbacks.base import Callback
from ..callbacks.custom import UserCallback, load_callback, user_callback
from ..checkpoint import provenance
from ..checkpoint.format import Checkpoint
from ..contract import UserError, torch_defaults, warn
from ..fit import Result, fit
from ..plan import planning
from ..plan.opening import opened_folder, opened_trainer
from ..plan.request import Request
from ..signals import Terminated
from . import arguments
from .arguments import Policies, StrPath
from .messages import with_keywords

AnyCallback = Callback | type[Callback] | str


@with_keywords()
@torch_defaults()
def train(
    env: Any = None,
    algorithm: str | type | None = None,
    *,
    name: str | None = None,
    store_dir: StrPath = "save_model",
    resume: bool = False,
    load: Policies | StrPath | None = None,
    callbacks: AnyCallback | Sequence[AnyCallback] | None = None,
    progress: bool = True,
    config_file: StrPath | None = None,
    sampler: StrPath | None = None,
    ray: str | None = None,
    **settings: Any,
) -> Result:
    """Train a policy. `settings` are those of a config file, such as `frames`, `lr` and `copies`.

    With a `name`, the run writes its folder in `store_dir`. Without one it writes nothing.
    After Ctrl-C, this returns what was learned so far, with `interrupted` set.
    """
    resume, progress = arguments.flag("resume", resume), arguments.flag("progress", progress)
    sources = load, config_file, settings.get("demos")  # each of which may name an environment
    _require_env(env, is_optional=resume or any(source is not None for source in sources))
    if "deterministic" in settings:
        raise UserError(
            "train takes no `deterministic`. To choose how it evaluates, give `sample`."
        )
    if algorithm is not None:
        settings["algorithm"] = algorithm
    own = []
    if callbacks is not None:  # they replace any that a stored run names
        given = [*callbacks] if isinstance(callbacks, list | tuple) else [callbacks]
        settings["callbacks"] = [item for item in given if isinstance(item, str)]
        own = [user_callback(item) for item in given if not isinstance(item, str)]
    is_stored = isinstance(load, str | os.PathLike | None)
    loaded = None if is_stored else arguments.policies("load", load)
    request = Request(
        name=arguments.optional_text("name", name),
        store_dir=arguments.text("store_dir", store_dir),
        resume=resume,
        has_folder=name is not None or resume,
        load=arguments.run("load", load, store_dir) if is_stored and load is not None else None,
        config_file=arguments.optional_text("config_file", config_file),
        sampler=arguments.optional_text("sampler", sampler),
        ray=None if ray is None else arguments.text("ray", ray, '"local", "auto" or "HOST:PORT"'),
        **arguments.request_fields(env, settings, loaded),
    )
    if resume and load is not None:
        raise UserError("resume continues a run, and load starts a new one. Keep one.")
    start = provenance.checkpoint_of(loaded) if loaded else None
    return _keeping_result(request, start, own, progress)


def _require_env(env: object, is_optional: bool) -> None:
    if env is None and not is_optional:
        raise UserError('train needs an environment, as in train("CartPole-v1").')
    if isinstance(env, str) and algorithms.is_known(env):
        raise UserError(f'The environment comes first, as in train("CartPole-v1", "{env}").')


def _keeping_result(
    request: Request, start: Checkpoint | None, callbacks: list[UserCallback], progress: bool
) -> Result:
    """Once there is a policy, no way of ending loses it."""
    results: list[Result] = []
    try:
        _run(request, start, callbacks, progress, results)
    except BaseException as error:
        if not results:
            raise
        result = replace(results[0], interrupted=True)
        if isinstance(error, KeyboardInterrupt) and not isinstance(error, Terminated):
            saved = f", and saved in {result.checkpoint}" if result.checkpoint else ""
            warn("Interrupted at %s frames. The policy is returned%s.", f"{result.frames:,}", saved)
            return result
        ending = SystemExit(128 + error.number) if isinstance(error, Terminated) else error
        vars(ending)["result"] = result
        if not request.has_folder and result.history:
            ending.add_note("The policy so far is in this error's `result.policy`.")
        if ending is error:
            raise
        raise ending from None
    return results[0]


def _run(
    request: Request,
    start: Checkpoint | None,
    callbacks: list[UserCallback],
    progress: bool,
    results: list[Result],
) -> None:
    with planning.claimed(request) as request, contextlib.ExitStack() as stack:
        plan = planning.make(request, start)
        if plan.is_group:
            raise UserError(
                "One call trains one seed. Call it for each, or use the command's -m. "
                'To resume one seed of a group, give a name such as "run/seed-0".'
            )
        if plan.config.run.wandb and not request.has_folder:
            raise UserError("wandb needs a run folder. Give the run a name.")
        callbacks = [*map(load_callback, plan.config.run.callbacks), *callbacks]
        trainer = stack.enter_context(opened_trainer(plan))
        folder = stack.enter_context(opened_folder(plan, trainer)) if request.has_folder else None

        def keep(result: Result) -> None:
            results.append(result)
            for known in filter(None, map(provenance.of, result.policies.values())):
                known.env = request.env_object

        fit(trainer, folder, progress, callbacks=callbacks, keep=keep)
