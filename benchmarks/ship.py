"""Make pretrained policies with PPO, and print their README's lines.

Usage:
  ship [--store-dir DIR] NAME...

Options:
  --store-dir DIR  Where `benchmarks.results` keeps its runs. [default: save_model/results]

A NAME is a task, such as Hopper-v5, or a row of PPO in benchmarks/rows.yaml, such as
"Humanoid-v5/long run". It trains with any flags of its row.
What ships is its first seed's final policy, not a best one.
"""

import re
import shlex
from pathlib import Path

from docopt import docopt

from trainers.checkpoint import pretrained
from trainers.checkpoint.format import Checkpoint
from trainers.checkpoint.run_folder import RunFolder

from .results import number
from .rows import Row, attempts, matching


def weights_of(checkpoint: Checkpoint, info: str) -> Checkpoint:
    """The policy, and the critic that fine-tuning starts from."""
    behaviors = {}
    for name, saved in checkpoint.behaviors.items():
        algorithm = saved["state"]["algorithm"]
        critic = {part: algorithm["critic"][part] for part in ("network", "returns")}
        state = {"algorithm": {"policy": algorithm["policy"], "critic": critic}}
        behaviors[name] = {"spec": saved["spec"], "state": state}
    # A bonus is stored as a path on this machine, and no test or fine-tuning needs it.
    return Checkpoint({**checkpoint.config, "info": info, "reward_bonus": None}, behaviors, {})


def main() -> None:
    flags = docopt(__doc__)
    listed = {row.name: row for row in matching()}
    for task in flags["NAME"]:
        row = listed.get(f"ppo/{task}") or Row(f"ppo/{task}")
        attempt = attempts(row, Path(flags["--store-dir"]))[0]
        attempt.finish()
        command = shlex.join(["python", "run.py", *row.arguments(attempt.seed)])
        name, metrics = re.sub(r"-v\d+$", "", row.task.lower()), attempt.metrics() or {}
        last = Checkpoint.read(RunFolder(attempt.folder).checkpoint())
        weights_of(last, command).write(pretrained.FOLDER / f"{name}.pt")
        print(f"| `{name}` | {number(metrics['score'])} | `{command}` |")


if __name__ == "__main__":
    main()
