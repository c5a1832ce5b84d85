"""How much sooner the Walker learns hills when it is pretrained on the plane.

Usage:
  head_start [--store-dir DIR] [RETURN...]

Options:
  --store-dir DIR  Where the runs are kept, so that they can resume. [default: save_model/results]
"""

import csv
from pathlib import Path

from docopt import docopt

from trainers.checkpoint.run_folder import RunFolder
from trainers.training.scores.summary import TRUSTED_EPISODES

from .rows import Attempt, Row

STARTS = {"pretrained": "--load walker", "from nothing": ""}
FRAMES = 2_300_000  # the preset's budget


def first_at(attempt: Attempt, score: float) -> str:
    """When the training score first reached `score`, once 100 episodes had ended."""
    with RunFolder(attempt.folder).table.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if int(row["episodes"]) >= TRUSTED_EPISODES]
    row = next((row for row in rows if float(row["return_mean"]) >= score), None)
    frames = float((row or rows[-1])["frames"])
    return f"{'' if row else 'Not in '}{frames / 1e6:.2f}M frames"


def main() -> None:
    flags = docopt(__doc__)
    scores = [float(score) for score in flags["RETURN"] or (100, 300, 500)]
    runs = []
    for name, start in STARTS.items():
        stops = f"--train-frame {FRAMES} --target-score {max(scores)} --set eval_episodes=0"
        row = Row(f"ppo/walker-curved/{name} to {max(scores):g}", flags=f"{start} {stops}")
        runs.append(Attempt(row, 100, Path(flags["--store-dir"])))
        runs[-1].finish()
    print("| Return | From `walker` | From nothing |\n|---|---|---|")
    for score in scores:
        print(f"| {score:g} | {' | '.join(first_at(run, score) for run in runs)} |")


if __name__ == "__main__":
    main()
