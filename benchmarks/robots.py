"""Train legged robots and motion clips, each on one core, and print their results.

Usage:
  robots [--store-dir DIR] [--seed N] [--flags TEXT] FILE...

Options:
  --store-dir DIR  Where the runs are kept. [default: save_model/robots]
  --seed N         Those below 10 are for tuning. [default: 100]
  --flags TEXT     More flags for training, such as "--train-time 3600". [default: ]

A FILE is a robot's scene.xml, or else a clip. Stop it at any time: the same command resumes.
"""

import shlex
from pathlib import Path

from docopt import docopt

import trainers

from . import footfalls
from .rows import Attempt, Row, attempts

EPISODES = 100


def row_of(path: Path, flags: str) -> Row:
    is_robot = path.suffix == ".xml"
    task = ["-e", str(path)] if is_robot else ["-e", "mimic", "--motion", str(path)]
    name = path.parent.name if is_robot else path.stem
    return Row(f"ppo/{name}", 1, EPISODES, f"{shlex.join(task)} {flags}")


def robot_cells(run: Attempt, scene: Path, scores: dict[str, float]) -> list[str]:
    policy = run.folder / "policy.onnx"
    trainers.load(run.folder.name, store_dir=run.store).export(policy)
    gait = footfalls.measure(scene, policy, command=(0.8, 0, 0))
    error, speed = scores["velocity_error"], scores["command_speed"]
    return [
        *(f"{error:.3f} of {speed:.2f} ({error / speed:.0%})", f"{scores['fell']:.0%}"),
        *(f"{gait['error']:.2f}", f"{gait['slip']:.2f}"),
        *(f"{gait['steps']:.1f}", f"{100 * gait['lift']:.0f} cm"),
    ]


def main() -> None:
    flags = docopt(__doc__)
    for path in (Path(file).absolute() for file in flags["FILE"]):
        row = row_of(path, flags["--flags"])
        for run in attempts(row, Path(flags["--store-dir"]), int(flags["--seed"])):
            run.finish()
            scores = run.metrics() or {}
            cells = [row.task, f"{scores['frames'] / 1e6:.1f}M", f"{scores['seconds'] / 60:.1f}"]
            if "tracking" in scores:
                cells += [f"{scores['tracking']:.3f}", f"{scores['fell']:.0%}"]
            else:
                cells += robot_cells(run, path, scores)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
