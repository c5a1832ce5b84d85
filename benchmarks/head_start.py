"""How much sooner the hills are learned from the plane's Walker than from nothing.

Usage:
  head_start [--store-dir DIR] [RETURN...]

Options:
  --store-dir DIR  Where `benchmarks.results` keeps its runs. [default: save_model/results]
"""

import csv
from pathlib import Path

from docopt import docopt

from trainers.session.folder import RunFolder
from trainers.session.learner import WINDOW

from .rows import Attempt, attempts, matching


def first_at(attempt: Attempt, score: float) -> str:
    """When the mean of the last 100 episodes first came to `score`."""
    with RunFolder(attempt.folder).table.open(encoding="utf-8") as file:
        rows = [it for it in csv.DictReader(file) if int(it["episodes"]) >= WINDOW]
    row = next((it for it in rows if float(it["return_mean"]) >= score), None)
    frames, seconds = (float((row or rows[-1])[it]) for it in ("frames", "seconds"))
    return f"{'' if row else 'Not in '}{frames / 1e6:.2f}M frames, {seconds / 60:.1f} minutes"


def main() -> None:
    flags = docopt(__doc__)
    rows = matching(["ppo/walker-curved*"])
    runs = [attempts(row, Path(flags["--store-dir"]))[0] for row in rows]
    for run in runs:
        run.finish()
    print("| Return | From `walker` | From nothing |\n|---|---|---|")
    for score in flags["RETURN"] or ("100", "500", "800"):
        print(f"| {score} | {' | '.join(first_at(run, float(score)) for run in runs)} |")


if __name__ == "__main__":
    main()
