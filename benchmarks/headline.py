"""PPO on five MuJoCo tasks at 1M frames, with presets and without, beside published scores.

Usage:
  headline [--store-dir DIR] [--seed N] [--seeds N] [--plot FILE] [TASK...]

Options:
  --store-dir DIR  Where the runs are kept. [default: save_model/results]
  --seed N         The first seed. Those below 10 are for tuning. [default: 1000]
  --seeds N        For each cell. [default: 10]
  --plot FILE      Also draw the learning curves to a PNG.

Stop it at any time: the same command resumes from the runs' checkpoints.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from docopt import docopt

from trainers.reports.bootstrap import estimate, mean

from .comparison import choose
from .results import draw, number
from .rows import Row, attempts, finish_all

PUBLISHED = {
    "Hopper-v5": {"Tianshou": 2609, "RL Zoo": 2410},
    "HalfCheetah-v5": {"Tianshou": 5784, "RL Zoo": 5819},
    "Walker2d-v5": {"Tianshou": 3589, "RL Zoo": 3479},
    "Ant-v5": {"Tianshou": 3258, "RL Zoo": 1327},
    "Humanoid-v5": {"Tianshou": 787},
}
FRAMES = 1_000_000


def rows_of(task: str, seeds: int) -> list[Row]:
    """With its preset, and then without."""
    budget = f"--train-frame {FRAMES}"
    plain = Row(f"ppo/{task}/no preset", seeds, flags=f"{budget} --set presets=false")
    return [Row(f"ppo/{task}/preset", seeds, flags=budget), plain]


def cell(scores: Sequence[float], published: Mapping[str, float]) -> str:
    """The mean with its 95% interval, in bold if all of that is above every published score."""
    value, interval = estimate(mean, scores)
    low, high = interval or (-float("inf"), float("inf"))
    text = f"**{number(value)}**" if low > max(published.values()) else number(value)
    return f"{text} ({number(low)} to {number(high)})" if interval else text


def main() -> None:
    flags = docopt(__doc__)
    store, first, seeds = Path(flags["--store-dir"]), int(flags["--seed"]), int(flags["--seeds"])
    runs = {
        task: [attempts(row, store, first) for row in rows_of(task, seeds)]
        for task in choose(PUBLISHED, flags["TASK"])
    }
    every_row = [row for rows in runs.values() for row in rows]
    finish_all([run for row in every_row for run in row])
    print(f"| Task | No preset | With its preset | Tianshou | RL Zoo |\n{'|---' * 5}|")
    for task, rows in runs.items():
        published = PUBLISHED[task]
        ours = [cell([run.score for run in row], published) for row in reversed(rows)]
        theirs = [*map(number, published.values()), ""]
        print(f"| {' | '.join([task, *ours, *theirs[:2]])} |")
    print(f"\n| Run | Each seed | Minutes |\n{'|---' * 3}|")
    for row in every_row:
        minutes = sum((run.metrics() or {})["seconds"] for run in row) / len(row) / 60
        name, scores = row[0].row.name.split("/")[1:], (number(run.score) for run in row)
        print(f"| {', '.join(name)} | {'; '.join(scores)} | {minutes:.1f} |")
    if flags["--plot"]:
        draw(every_row, Path(flags["--plot"]))


if __name__ == "__main__":
    main()
