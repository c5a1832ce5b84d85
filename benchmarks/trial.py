"""One timing, in a process of its own. Takes a Trial as JSON, and prints its metrics as JSON."""

import csv
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .workload import BATCH_SIZE, CG_STEPS, COPIES, EPOCHS, LR, ROLLOUT, WARM_UP, Trial


def troupe(trial: Trial) -> dict[str, float]:
    """The default path, with its run folder, CSV and TensorBoard log."""
    import envs
    from trainers.checkpoint.run_folder import RunFolder
    from trainers.config.merge import Layer, merge
    from trainers.fit import fit
    from trainers.training.collector import LocalCollector
    from trainers.training.trainer import Trainer

    settings = {
        "algorithm": trial.algorithm,
        "updates": WARM_UP + trial.updates,
        "rollout": ROLLOUT,
        "batch_size": BATCH_SIZE,
        "epochs": EPOCHS,
        "hidden": trial.hidden,
        "device": trial.device,
        "lr": LR,
        "anneal": False,
        "log_std": 0,  # as the peers start, so that the physics does the same work
        "video_seconds": 0,
        "eval_episodes": 0,
        "trpo": {"cg_steps": CG_STEPS},
    }
    with envs.make(trial.env, COPIES) as env, tempfile.TemporaryDirectory() as folder:
        config = merge(env.name, env.kind, [Layer(settings)], preset=False)
        trainer = Trainer(collector := LocalCollector(env), config)
        fit(trainer, RunFolder(Path(folder)), progress=False)
        with Path(folder, "progress.csv").open() as file:
            clock = [float(row["seconds"]) for row in csv.DictReader(file)]
    spent = {**collector.timings, "learning": trainer.learning_seconds}
    shares = {part: seconds / sum(spent.values()) for part, seconds in spent.items()}
    return {"rate": trial.rate(clock[-1] - clock[WARM_UP - 1]), **shares}


def physics(trial: Trial) -> dict[str, float]:
    """`mujoco.batch` alone, from the states that random actions visit."""
    from envs.mujoco.batched import BatchedTask

    with BatchedTask(trial.env, COPIES) as env:
        random, visited = np.random.default_rng(0), []
        env.reset()
        for _ in range(trial.updates * ROLLOUT):
            actions = random.standard_normal(env.batch.ctrl.shape, np.float32).clip(-1, 1)
            env.batch.ctrl[:] = actions
            visited.append(env.batch.state.copy())
            env.step({"agent": actions})
        start = time.perf_counter()
        for state in visited:
            env.batch.state[:] = state
            env.batch.step(None, env.frame_skip)
        return {"rate": trial.rate(time.perf_counter() - start)}


def peak_megabytes() -> float:
    if sys.platform == "win32":
        sys.exit("This benchmark measures memory in a way that Windows lacks. Run it on Linux.")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB


def main() -> None:
    trial = Trial(**json.loads(sys.argv[1]))
    if trial.trainer in ("sb3", "sbx"):
        from .peers import measure

        metrics = measure(trial)
    else:
        metrics = troupe(trial) if trial.trainer == "troupe" else physics(trial)
    print(json.dumps({**metrics, "megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main()
