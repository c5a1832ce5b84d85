"""One timing of one trainer: a new run, from the same seed each time."""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from .workload import CG_STEPS, LR, MEMORY_SIZE, PREFILL, Trial, Workload


def settings(work: Workload) -> dict[str, Any]:
    names = "algorithm", "rollout", "batch_size", "hidden", "device", "precision"
    shared = {name: getattr(work, name) for name in names}
    shared |= {"video_seconds": 0, "eval_episodes": 0}
    if work.updates_per_frame:
        return shared | {
            "frames": work.untimed_frames + work.frames,
            "updates_per_frame": work.updates_per_frame,
            "prefill_steps": PREFILL,
            "epsilon_frames": 0,
            **{"activation": "relu", "n_step": 1},  # as the peers have
        }
    if work.lstm:  # sb3-contrib backpropagates through a whole rollout
        shared |= {"rnn": True, "cell": "lstm"}
        shared |= {"memory_size": MEMORY_SIZE, "sequence_length": work.rollout}
    return shared | {
        "updates": work.warm_up + work.updates,
        "epochs": work.epochs,
        "lr": LR,
        "anneal": False,
        "log_std": 0,  # as the peers start, so that the physics does the same work
        "trpo": {"cg_steps": CG_STEPS},
    }


def troupe(work: Workload) -> dict[str, float]:
    """The default path, with its own choice of threads, its run folder, CSV and TensorBoard log."""
    import envs
    from trainers.callbacks.base import BuiltinCallback
    from trainers.checkpoint.run_folder import RunFolder
    from trainers.config.merge import Layer, merge
    from trainers.fit import fit
    from trainers.training.collector import LocalCollector
    from trainers.training.trainer import Trainer

    readings: list[dict[str, float]] = []  # the first after the warm-up, and the latest

    class Stopwatch(BuiltinCallback):
        def on_tick(self, run: Any, rows: Any) -> None:
            if (rows or work.updates_per_frame) and (frames := run.frames) >= work.untimed_frames:
                spent = {**collector.timings, "learning": trainer.scheduler.seconds}
                readings[1:] = [{"frames": frames, "seconds": time.perf_counter(), **spent}]

    with envs.make(work.env, work.copies) as env, tempfile.TemporaryDirectory() as folder:
        config = merge(env.name, env.kind, [Layer(settings(work))], preset=False)
        trainer = Trainer(collector := LocalCollector(env), config)
        start = time.perf_counter()
        fit(trainer, RunFolder(Path(folder)), progress=False, callbacks=[Stopwatch()])
    first, last = readings
    spent = {name: last[name] - first[name] for name in first}
    frames, seconds = spent.pop("frames"), spent.pop("seconds")
    assert frames == work.frames, f"{frames} frames were timed, and not {work.frames}"
    shares = {part: spent[part] / sum(spent.values()) for part in spent}
    return {"seconds": seconds, "warm_up": first["seconds"] - start, **shares}


def physics(work: Workload) -> dict[str, float]:
    """`mujoco.batch` alone, from the states that random actions visit."""
    from envs.mujoco.builtin.tasks import TASKS
    from envs.mujoco.tasks.env import Recipe, TaskEnv

    with TaskEnv(Recipe(work.env, TASKS[work.env]), work.copies) as env:
        random, visited = np.random.default_rng(0), []
        env.reset()
        for _ in range(work.updates * work.rollout):
            actions = random.standard_normal(env.sim.ctrl.shape, np.float32).clip(-1, 1)
            env.sim.ctrl[:] = actions
            visited.append(env.sim.state.copy())
            env.step({"agent": actions})
        start = time.perf_counter()
        for state in visited:
            env.sim.state[:] = state
            env.sim.step(None, env.task.frame_skip)
        return {"seconds": time.perf_counter() - start}


def peak_megabytes() -> float:
    if sys.platform == "win32":
        sys.exit("This benchmark measures memory in a way that Windows lacks. Run it on Linux.")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB


def measure(trial: Trial) -> dict[str, float]:
    if trial.trainer in ("sb3", "sbx"):
        from .peers import seconds

        metrics = {"seconds": seconds(trial)}
    else:
        metrics = troupe(trial.work) if trial.trainer == "troupe" else physics(trial.work)
    return metrics | {"rate": trial.work.frames / metrics["seconds"], "megabytes": peak_megabytes()}
