"""Compare troupe's defaults with mlagents-learn and Unity's tuned trainer files, frame for frame.

The player logs the episodes, so both trainers are scored alike. A run whose log exists is not
repeated. troupe has a build's default budget, which its annealing follows. mlagents-learn
listens on every interface, so run this in a network namespace, as docs/speed.md shows.

Usage:
  unity_scores MLAGENTS_LEARN CONFIGS [SCENE...] [options]

Arguments:
  CONFIGS  The folder config/ppo of the ML-Agents repository.

Options:
  --seeds LIST  [default: 11,12,13]
  --only NAME   Run only troupe or mlagents-learn.
  --logs DIR    [default: save_model/unity_scores]
  --plot FILE   Draw the curves of all the logs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from docopt import docopt
from matplotlib.figure import Figure

from envs.runtime.system import Dependent

ROOT = Path(__file__).parents[1]
FRAMES = {"3DBall": 180_000, "Pyramids": 360_000, "Walker": 3_000_000}
TRAINERS, PARTS = ("troupe", "mlagents-learn"), 15
# The export of mlagents-learn fails on a recent torch.
NO_CHECKPOINTS = "default_settings: {checkpoint_interval: 1000000000}\n"


def play(trainer: list[str], scene: str, log: Path) -> None:
    """Train until the player has played the scene's frames."""
    partial = log.with_suffix(".partial")
    player = [sys.executable, "-m", "benchmarks.scenes", scene, str(FRAMES[scene]), str(partial)]
    folder = tempfile.mkdtemp(prefix=f"{log.stem}_", dir=log.parent)  # which keeps the run
    with log.with_suffix(".txt").open("w") as output:
        run = Dependent(trainer, cwd=folder, stdout=output, stderr=output)
        subprocess.run(player, cwd=ROOT, check=True)
        run.stop(wait=30)
    partial.rename(log)


def curve(log: Path, frames: int) -> np.ndarray:
    """The mean return of the episodes that ended in each of `PARTS` equal parts of the frames."""
    ends, returns = np.loadtxt(log, delimiter=",").T
    parts = (ends - 1) * PARTS // frames
    means: list[float] = []
    for part in range(PARTS):
        ended = returns[parts == part]
        means.append(ended.mean() if len(ended) else means[-1] if means else np.nan)
    return np.array(means)


def report(logs: Path, plot: str | None) -> None:
    figure = Figure((11, 3.2), layout="constrained")
    print("| Scene | Trainer | Runs | Return by thirds of the frames |\n|---|---|---|---|")
    for axes, (scene, frames) in zip(figure.subplots(1, 3), FRAMES.items(), strict=True):
        x = np.arange(1, PARTS + 1) * frames / PARTS / 1000
        for color, name in enumerate(TRAINERS):
            if not (curves := [curve(log, frames) for log in logs.glob(f"{scene}_{name}_*.csv")]):
                continue
            first, *_ = axes.plot(x, np.transpose(curves), f"C{color}")
            first.set_label(name)
            thirds = ", ".join(f"{part.mean():.4g}" for part in np.split(np.array(curves), 3, 1))
            print(f"| {scene} | {name} | {len(curves)} | {thirds} |")
        scale = "log" if scene == "Walker" else "linear"
        axes.set(title=scene, xlabel="Thousands of frames", ylabel="Training return", yscale=scale)
    figure.axes[0].legend()
    if plot:
        figure.savefig(plot, dpi=90)


def main() -> None:
    flags = docopt(__doc__)
    (logs := Path(flags["--logs"]).absolute()).mkdir(parents=True, exist_ok=True)
    for scene in flags["SCENE"] or FRAMES:
        config = logs / f"{scene}.yaml"
        config.write_text(NO_CHECKPOINTS + Path(flags["CONFIGS"], config.name).read_text())
        commands = (
            [sys.executable, str(ROOT / "run.py"), "-a", "ppo", "-u", "--train-frame", "3e6"],
            [str(Path(flags["MLAGENTS_LEARN"]).absolute()), str(config)],
        )
        for seed in flags["--seeds"].split(","):
            for name, command in zip(TRAINERS, commands, strict=True):
                log = logs / f"{scene}_{name}_{seed}.csv"
                if not log.exists() and flags["--only"] in (None, name):
                    play([*command, "--seed", seed], scene, log)
    report(logs, flags["--plot"])


if __name__ == "__main__":
    main()
