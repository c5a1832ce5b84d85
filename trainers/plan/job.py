"""Which run a request is about, and what it starts from, once its trainer file has had its say."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ..checkpoint.store import Store
from ..config import yaml_file
from ..config.mlagents import old_formats, run_sections, trainer_file
from ..config.mlagents.keys import KeyReader
from ..contract import UserError, warn
from .request import Request

R = TypeVar("R", bound=Request)
RESULTS, RUN_ID = "results", "ppo"  # the defaults of `mlagents-learn`


def settled(request: R, typed: Collection[str] | None = None) -> R:
    """Read the config file, and fill in the fields that a trainer file gives.

    `typed` are the flags that were given, which override it. The library has none: only its
    arguments say which run it is, and whether to resume or test it.
    """
    if request.config_data is not None:
        return request
    source = request.config_file or ""
    data = yaml_file.read(Path(source)) if source else {}
    if not trainer_file.is_trainer_file(data, is_likely=request.has_trainer_file):
        request = replace(request, config_data=data, has_trainer_file=False)
        return _with_job(request, run_sections.JobKeys(), {}, typed or ())
    data = old_formats.upgraded(data, source)
    request = replace(request, config_data=data, has_trainer_file=True)
    job = run_sections.job(KeyReader(data, source).take)
    if typed is None:
        job = _for_library(request, job)
    return _with_job(request, job, trainer_file.init_paths(data, source), typed or ())


def _with_job(
    request: R,
    job: run_sections.JobKeys,
    init_paths: Mapping[str, str | None],
    typed: Collection[str],
) -> R:
    store, name = request.store_dir, request.name or job.run_id
    if "--store-dir" not in typed:
        store = job.results_dir or (RESULTS if request.is_mlagents else store)
    name = name or (RUN_ID if request.is_mlagents else None)
    inference = request.inference or (job.inference and "--train" not in typed)
    tests = inference or request.tests
    resume = request.resume or (job.resume and not (request.load or request.initialize_from))
    earlier = request.initialize_from or job.initialize_from
    if resume and earlier:
        warn(f"The run is resumed, so it is not initialized from {earlier}.")
    is_trained = tests and name and not request.initialize_from and _exists(store, name)
    if resume or request.load or is_trained:
        earlier, init_paths = None, {}
    if earlier:
        folders = [Path(each, earlier) for each in (store, RESULTS) if _exists(each, earlier)]
        earlier = str(folders[0].absolute()) if folders else earlier
    if name and (request.is_mlagents or not request.name) and Path(name).name not in (name, ""):
        store, name = str(Path(store, name).parent), Path(name).name  # as in --run-id sweep/1
    changes: dict[str, Any] = {
        **{"store_dir": store, "name": name, "initialize_from": earlier, "init_paths": init_paths},
        **{"inference": inference, "resume": resume and not tests},
        **{"force": request.force or job.force, "debug": request.debug or job.debug},
        "base_port": request.base_port or job.base_port,
    }
    if changes["resume"] and name and (theirs := Store(Path(store)).mlagents_run(name)):
        # Its folder is never written to. A new run takes the name, and goes on from there.
        changes |= {"resume": False, "load": str(theirs), "force": True, "takes_over": True}
    return replace(request, **changes)


def _for_library(request: Request, job: run_sections.JobKeys) -> run_sections.JobKeys:
    """Do not train from scratch when the file asks to resume or test a policy."""
    for key, is_unmet, fix in (
        ("inference", job.inference, "Call evaluate"),
        ("resume", job.resume and not (request.resume or request.load), "Give --resume"),
    ):
        if is_unmet and request.trains:
            raise UserError(
                f"Only the command acts on checkpoint_settings/{key} of {request.config_file}. "
                f"{fix}, or remove the key."
            )
    if job.run_id and not request.name and request.trains:
        warn(f"Only the command takes a run's name from {request.config_file}. Give -n.")
    return run_sections.JobKeys(initialize_from=job.initialize_from, base_port=job.base_port)


def _exists(store: str, name: str) -> bool:
    return os.path.exists(Path(store, name))  # noqa: PTH110 (must not raise)
