"""Off-policy frames a second, beside Stable-Baselines3 on the same work. Use a quiet machine.

Usage:
  off_policy [--repeats N] [ALGORITHM...]
  off_policy --trial TRAINER ROW THREADS

Options:
  --repeats N  Timings of each. The median counts. [default: 5]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from docopt import docopt

from envs.runtime.system import cores

from .rows import ROOT


class Workload(NamedTuple):
    algorithm: str
    env: str
    copies: int
    hidden: tuple[int, ...]
    batch_size: int
    rollout: int
    updates_per_frame: float
    warm_up: int  # frames after the prefill, in which troupe compiles its steps; neither is timed
    frames: int  # that are timed


PREFILL = 320
WORKLOADS = [
    Workload("sac", "Hopper-v5", 4, (256, 256), 256, 1, 1.0, 64, 800),
    Workload("td3", "Hopper-v5", 4, (256, 256), 256, 1, 1.0, 64, 1200),
    Workload("dqn", "CartPole-v1", 16, (128, 128), 128, 4, 0.25, 1600, 16000),  # the default copies
    Workload("dqn", "CartPole-v1", 4, (128, 128), 128, 4, 0.25, 1600, 16000),
]


def troupe(work: Workload, _threads: int) -> float:
    """The default path, with its own choice of threads, and its run folder."""
    import envs
    from trainers.callbacks.base import BuiltinCallback
    from trainers.checkpoint.run_folder import RunFolder
    from trainers.config.merge import Layer, merge
    from trainers.fit import fit
    from trainers.training.collector import LocalCollector
    from trainers.training.trainer import Trainer

    clock: dict[int, float] = {}  # by frames

    class Stopwatch(BuiltinCallback):
        def on_tick(self, run: Any, rows: Any) -> None:
            clock[run.frames] = time.perf_counter()

    first = PREFILL + work.warm_up
    settings = {**work._asdict(), "frames": first + work.frames}
    del settings["warm_up"]
    settings |= {"prefill_steps": PREFILL, "epsilon_frames": 0, "video_seconds": 0}
    settings |= {"eval_episodes": 0}
    with envs.make(work.env, work.copies) as env, tempfile.TemporaryDirectory() as folder:
        config = merge(env.name, env.kind, [Layer(settings)], preset=False)
        trainer = Trainer(LocalCollector(env), config)
        fit(trainer, RunFolder(Path(folder)), progress=False, callbacks=[Stopwatch()])
    return work.frames / (clock[first + work.frames] - clock[first])


def peer(work: Workload, threads: int) -> float:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    model: Any = getattr(stable_baselines3, work.algorithm.upper())(
        "MlpPolicy",
        make_vec_env(work.env, work.copies, seed=0),
        learning_starts=PREFILL,
        batch_size=work.batch_size,
        train_freq=work.rollout,
        gradient_steps=round(work.updates_per_frame * work.rollout * work.copies),
        policy_kwargs={"net_arch": [*work.hidden]},
        device="cpu",
        seed=0,
    )
    model.learn(PREFILL + work.warm_up)
    start = time.perf_counter()
    model.learn(work.frames, reset_num_timesteps=False)
    return work.frames / (time.perf_counter() - start)


def timed(trainer: str, row: int, threads: int) -> float:
    command = [sys.executable, "-m", __spec__.name, "--trial", trainer, str(row), str(threads)]
    return float(subprocess.check_output(command, cwd=ROOT, text=True).split()[-1])


def main() -> None:
    flags = docopt(__doc__)
    if flags["--trial"]:
        trial = troupe if flags["TRAINER"] == "troupe" else peer
        print(trial(WORKLOADS[int(flags["ROW"])], int(flags["THREADS"])))
        return
    print("| Frames a second | troupe | Stable-Baselines3 | troupe is |\n" + "|---" * 4 + "|")
    for row, work in enumerate(WORKLOADS):
        if flags["ALGORITHM"] and work.algorithm not in flags["ALGORITHM"]:
            continue
        entries = [("troupe", 0), *(("peer", count) for count in sorted({1, cores()}))]
        rounds = [
            [timed(trainer, row, threads) for trainer, threads in entries]
            for _ in range(int(flags["--repeats"]))
        ]
        ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        cells = f"{ours:,.0f} | {max(theirs):,.0f} | {ours / max(theirs):.1f}x"
        print(f"| `{work.algorithm}`, {work.env}, {work.copies} copies | {cells} |", flush=True)


if __name__ == "__main__":
    main()
