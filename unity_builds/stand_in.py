"""A stand-in for a Unity player: troupe's own MuJoCo Walker, served over the ML-Agents protocol.

It is not Unity, and a policy trained on it does not carry over to Unity's Walker scene.
Run it while `python run.py -u` waits, and it plays the editor's part; Ctrl-C is the Stop button.
Or start it as a build, with `python run.py -e stand_in`.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

ROOT = Path(__file__).resolve().parents[1]

if TYPE_CHECKING or (ROOT / "envs" / "unity" / "serving.py").is_file():
    sys.path.insert(0, str(ROOT))  # ahead of any `envs` of the user's
    import envs
    from envs.errors import UserError
    from envs.unity.serving import serve
else:  # a copy of this file, away from the package
    from troupe import envs
    from troupe.envs.errors import UserError
    from troupe.envs.unity.serving import serve


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "--mlagents-port",
        type=positive_int,
        default=5004,
        metavar="N",
        help="the trainer's port (5004)",
    )
    add(
        "--unity-env",
        "--mlagents-scene-name",
        choices=["walker", "walker-curved"],
        default="walker",
        help="a plane (the default) or hills",
    )
    add("--agents", type=positive_int, default=16, metavar="N", help="walkers in the scene (16)")
    add(
        "--turns",
        type=positive_int,
        default=1,
        metavar="N",
        help="report them on N different ticks (1)",
    )
    add("--wait", type=float, default=30, metavar="SECONDS", help="for a trainer to listen (30)")
    add("-batchmode", "-nographics", action="store_true", help="accepted: there is never a window")
    add("-logFile", metavar="PATH", help="accepted: messages go to standard error")
    arguments, unknown = parser.parse_known_args()
    if unknown:  # Unity has hundreds of arguments, and ignores what it does not know
        print("Ignoring", *unknown, file=sys.stderr)
    return arguments


def main() -> int:
    arguments = parse_arguments()
    scene, port = arguments.unity_env, arguments.mlagents_port

    def make(seed: int) -> envs.Env:
        print(f"Stand-in player (not Unity): serving {scene} on port {port}", file=sys.stderr)
        return envs.make(scene, copies=arguments.agents, seed=seed % 2**32)

    try:
        serve(make, port, turns=arguments.turns, wait=arguments.wait)
    except UserError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
