"""Train and test the rows of docs/results/algorithms.md, one run on each core, and print them.

Usage:
  results [--store-dir DIR] [--seed N] [--plot FILE] [ROW...]

Options:
  --store-dir DIR  Where the runs are kept. [default: save_model/results]
  --seed N         The first seed. Those below 10 are for tuning. [default: 1000]
  --plot FILE      Also draw the rows' learning curves to a PNG, with a panel for each task.

A ROW is a name in benchmarks/rows.yaml, such as trpo/Hopper-v5, or a pattern such as "trpo/*". By
default, all are run. Stop it at any time: the same command resumes from the runs' checkpoints. To
run a row afresh, delete its folders.
"""

import statistics
from pathlib import Path

from docopt import docopt

from trainers.reports import plot

from .rows import Attempt, attempts, matching, one_on_each_core

HEADER = "| Task | Trainer | Frames | Score | Each seed | Published | Minutes |"


def number(value: float) -> str:
    if abs(value) >= 10 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.{1 if abs(value) >= 1 else 2}f}"


def line(seeds: list[Attempt]) -> str:
    row, metrics = seeds[0].row, [attempt.metrics() or {} for attempt in seeds]
    scores = [result["score"] for result in metrics]
    score = number(statistics.fmean(scores))
    if len(scores) > 1:
        score += f" ± {number(statistics.stdev(scores))}"
    cells = (
        ", ".join(row.name.split("/")[1:]),
        f"`{row.algorithm}`",
        f"{metrics[0]['frames'] / 1e6:.2g}M",
        f"**{score}**",
        "; ".join(map(number, scores)) if len(scores) > 1 else "",
        " / ".join(map(number, row.published)),
        f"{statistics.fmean(result['seconds'] for result in metrics) / 60:.1f}",
    )
    return f"| {' | '.join(cells)} |"


def draw(rows: list[list[Attempt]], path: Path) -> None:
    groups: dict[str, list[dict[str, plot.Curve]]] = {}
    for seeds in rows:
        algorithm, task, *note = seeds[0].row.name.split("/")
        for attempt in seeds:
            [curve] = plot.curves_in(attempt.folder).values()
            groups.setdefault(", ".join([algorithm, *note]), []).append({task: curve})
    plot.write(plot.draw(groups, columns=2), path)


def main() -> None:
    flags = docopt(__doc__)
    store, first = Path(flags["--store-dir"]), int(flags["--seed"])
    rows = [attempts(row, store, first) for row in matching(flags["ROW"])]
    print(f"{HEADER}\n{'|---' * (HEADER.count('|') - 1)}|")
    with one_on_each_core() as pool:
        jobs = [[pool.submit(attempt.finish) for attempt in seeds] for seeds in rows]
        for seeds, running in zip(rows, jobs, strict=True):
            for job in running:
                job.result()
            print(line(seeds), flush=True)
    if flags["--plot"]:
        draw(rows, Path(flags["--plot"]))


if __name__ == "__main__":
    main()
