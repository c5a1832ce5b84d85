"""Compare troupe's defaults with mlagents-learn and Unity's tuned trainer files, frame for frame.

The player logs the episodes, so both trainers are scored alike. A run whose log exists is not
repeated. mlagents-learn listens on every interface, so run this in a network namespace, as
docs/speed.md shows.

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

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from docopt import docopt

from envs.runtime.system import Dependent

ROOT = Path(__file__).parents[1]
FRAMES = {"3DBall": 300_000, "Pyramids": 500_000, "Walker": 3_000_000}
NO_CHECKPOINTS = (
    "default_settings: {checkpoint_interval: 1000000000}\n"  # its export needs old torch
)


def play(trainer: list[str], scene: str, log: Path) -> None:
    """Train until the player has played the scene's frames."""
    partial = log.with_suffix(".partial")
    player = [sys.executable, "-m", "benchmarks.scenes", scene, str(FRAMES[scene]), str(partial)]
    with tempfile.TemporaryDirectory() as scratch, log.with_suffix(".txt").open("w") as output:
        run = Dependent(trainer, cwd=scratch, stdout=output, stderr=output)
        subprocess.run(player, cwd=ROOT, check=True)
        run.stop(wait=0)
    partial.rename(log)


def main() -> None:
    flags = docopt(__doc__)
    (logs := Path(flags["--logs"]).absolute()).mkdir(parents=True, exist_ok=True)
    for scene in flags["SCENE"] or FRAMES:
        config = logs / f"{scene}.yaml"
        config.write_text(NO_CHECKPOINTS + Path(flags["CONFIGS"], config.name).read_text())
        trainers = {
            "troupe": [sys.executable, str(ROOT / "run.py"), "-a", "ppo", "-u"],
            "mlagents-learn": [os.path.abspath(flags["MLAGENTS_LEARN"]), str(config)],
        }
        for seed in flags["--seeds"].split(","):
            for name, command in trainers.items():
                log = logs / f"{scene}_{name}_{seed}.csv"
                if not log.exists() and flags["--only"] in (None, name):
                    play([*command, "--seed", seed], scene, log)


if __name__ == "__main__":
    main()
