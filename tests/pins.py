"""Check that a refactoring changes no result, bit for bit. Run it as `python -m tests.pins`.

`record` trains every algorithm for three updates, and resumes every stored run in tests/formats.
Record once before the change and once after it, on the same machine, and then `compare` the two.
The records are not committed, because the last bits depend on the processor.

Usage:
  pins record FOLDER [PATTERN]
  pins compare BEFORE AFTER
"""

import contextlib
import csv
import fnmatch
import io
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from docopt import docopt

import run
from tests import test_formats as stored
from tests.envs.unity import packages
from tests.envs.unity.scripted import ScriptedPlayer, actions, free_port
from tests.trainers.command.test_unity_packages import PACKAGES, RUNS
from tests.trainers.runs import TIMED
from tests.trainers.toys import REPLAY
from trainers import algorithms
from trainers.checkpoint import state
from trainers.checkpoint.format import Checkpoint
from trainers.setting_fields import fields

COMMON = "-c 4 -t 3 --max-step 12 --set video_seconds=0"
MEMORY = "-r --set memory_size=4 --set sequence_length=3"
# Each is tried on every algorithm that takes its settings.
VARIANTS = {
    "plain": "",
    "gru": MEMORY,
    "lstm-priorities": f"{MEMORY} --set cell=lstm --set prioritized=true --set n_step=2",
    "curiosity": "--set curiosity=0.1",
    "parts": "--set normalize_rewards=true --set normalize_at=after --set distribution=beta",
    "soft": "--set distribution=tanh_normal --set spread=state --set discrete=gumbel_softmax",
    "noisy": "--set noisy=true --set dueling=true",
    "imitation": "--set gail_weight=0.1 --set cloning=1",
}

TASKS = {"continuous": "Pendulum-v1", "discrete": "CartPole-v1"}


def new_runs():
    """Each run's name and command line, and None for the player that it does not need."""
    for name in algorithms.CLASSES:
        algorithm = algorithms.find(name)
        known = fields(algorithm.Settings)
        sizes = {"hidden": "[8,8]", "batch_size": 16, "prefill_steps": 40, "epochs": 2}
        sizes["rollout"] = 2 if "prefill_steps" in known else 16
        line = " ".join(f"--set {key}={value}" for key, value in sizes.items() if key in known)
        for kind in algorithm.actions:
            for variant, flags in VARIANTS.items():
                task = f"-e {TASKS[kind]}"
                if name in stored.IMITATION or variant == "imitation":
                    task += f" --demos ../{kind}.npz"
                yield f"{name}-{kind}-{variant}", f"-a {name} {task} {COMMON} {line} {flags}", None
    # Past the point at which a step is compiled in place, and on the batched MuJoCo path.
    yield "ppo-long", "-e Hopper-v5 -t 5 --set video_seconds=0", None
    yield "walker", "-t 3 --set rollout=16 --set video_seconds=0", None
    for name, task in (("sac", "Pendulum-v1"), ("td3", "Pendulum-v1"), ("dqn", "CartPole-v1")):
        yield f"{name}-long", f"-a {name} -e {task} -t 700 --set video_seconds=0", None
    for name in ("ppo", "trpo", "sac", "td3", "curl"):
        line = f"-u -a {name} -t 3 --set rollout=4 --set batch_size=4 --set video_seconds=0"
        line += " --set augment=0.1" * (name == "ppo")
        line += " --set prefill_steps=8" * (name in REPLAY)
        yield f"{name}-pictures", line, lambda port: ScriptedPlayer(port, stored.curl_scene())


def resumed_runs():
    """Each stored run, with a command line that gives every behavior at least one more update."""
    scenes = {"scene": stored.scene, "curl": stored.curl_scene, "teams": stored.team_scene}
    scenes |= {"duel": stored.duel_scene, "replay": stored.replay_scene}
    scenes |= {"privileged": stored.privileged_scene, "continuous": stored.continuous_scene}
    for config in sorted(stored.FORMATS.glob("*/*/config.yaml")):
        folder, player = config.parent, None
        behaviors = len(yaml.safe_load(config.read_text()).get("behaviors", [0]))
        if not (table := next(folder.glob("**/progress.csv"), None)):  # a search
            continue
        with table.open() as file:
            updates = {row["behavior"]: int(row["updates"]) for row in csv.DictReader(file)}
        line = f"--resume -n a -t {sum(updates.values()) + behaviors}"
        if folder.name in ("teams", "duel", "privileged"):
            line = "--resume -n a --train-frame 200"
        if folder.parent.name == "unity":
            package = PACKAGES.get(folder.name, folder.name)

            def player(port, package=package, sensors=RUNS[folder.name]):
                ticks = packages.scene(package, sensors, packages.SHAPES)
                return ScriptedPlayer(port, ticks, package=package)

        elif folder.name in scenes:

            def player(port, name=folder.name):
                brain = actions(branches=[2]) if name == "replay" else None
                return ScriptedPlayer(port, scenes[name](), brain)

        yield f"stored-{folder.parent.name}-{folder.name}", line, player, folder


def record(root, pattern):
    torch.set_num_threads(1)
    root.mkdir(parents=True, exist_ok=True)
    for kind, task in TASKS.items():
        with contextlib.chdir(root):
            if not Path(f"{kind}.npz").exists():
                run.main(f"-e {task} {COMMON} -n {kind} --set rollout=16 --store-dir .".split())
                run.main(f"-i --load {kind} --iter 8 --record {kind}.npz".split())
    cases = [*((*case, None) for case in new_runs()), *resumed_runs()]
    for name, line, player, start in cases:
        if not fnmatch.fnmatch(name, pattern):
            continue
        shutil.rmtree(folder := root / name, ignore_errors=True)
        folder.mkdir(parents=True)
        with contextlib.chdir(folder):
            flags = line.split()
            if start:
                shutil.copytree(start, "save_model/a")
                shutil.copy(stored.FORMATS / "demonstrations/v1.npz", "a.npz")
            else:
                flags += ["-n", "a"]
            if player:
                player(port := free_port()).start()
                flags += ["-p", str(port)]
            with contextlib.redirect_stdout(io.StringIO()):
                status = run.main(flags)
        if status:  # the algorithm does not take that variant or task
            shutil.rmtree(folder)


def results(folder):
    """Every stored tensor and number, and every row of progress.csv, apart from the clock."""
    found = {}
    for path in sorted(folder.glob("**/checkpoints/last.pt")):
        checkpoint = Checkpoint.read(path, experience=True)
        parts = [checkpoint.behaviors, checkpoint.run | {"seconds": None}, checkpoint.in_flight]
        for name, value in state.leaves(parts, path.parents[1].name):
            found[name] = np.asarray(value.numpy()).tobytes() if hasattr(value, "numpy") else value
        with (path.parents[1] / "progress.csv").open() as file:
            found[f"{path.parents[1].name}/progress.csv"] = [
                row | dict.fromkeys(TIMED) for row in csv.DictReader(file)
            ]
    return found


def compare(before, after):
    """Print what differs. Returns how many runs do."""
    names = sorted({path.name for root in (before, after) for path in root.glob("*/")})
    failures = 0
    for name in names:
        old, new = results(before / name), results(after / name)
        keys = sorted(key for key in {*old, *new} if old.get(key, ...) != new.get(key, ...))
        if keys:
            failures += 1
            print(f"{name}: {len(keys)} of {len(old)} values differ, such as {keys[:3]}")
    print(f"{len(names) - failures} of {len(names)} runs are identical.")
    return failures


if __name__ == "__main__":
    given = docopt(__doc__)
    if given["record"]:
        record(Path(given["FOLDER"]).absolute(), given["PATTERN"] or "*")
    else:
        sys.exit(bool(compare(Path(given["BEFORE"]), Path(given["AFTER"]))))
