"""troupe trains policies for Unity, MuJoCo and Gymnasium agents by reinforcement learning.

Examples (once installed, `troupe` stands for `python run.py`):
  python run.py                                    train 16 ragdolls to walk
  python run.py -i --load walker --video walk.mp4  test the pretrained policy, and record a video
  python run.py -a ppo -u                          train in the Unity editor: press Play
  python run.py trainer.yaml --run-id roller       the same words as after mlagents-learn
  python run.py -a trpo -e Hopper-v5 -n hopper     train a Gymnasium task, in a named run
  python run.py -e scene.xml                       teach a legged robot to follow commands
  python run.py --resume -n hopper --train-frame 2e6
  python run.py -i --load hopper --iter 20 --video hopper.mp4
  python run.py -e walker-curved --load plane      fine-tune the run named plane on hills
  python run.py --load roller --export Roller.onnx
  python run.py -a bc --demos Player.demo          imitate your own play, without running Unity
  python run.py -e Ant-v5 -m 5 -n ant              train five seeds, then: --plot ant
  python run.py -e Acrobot-v1 --tune 20 -n acro    search for settings, and write acro/best.yaml

Usage:
  troupe [options] [--set KEY=VALUE]... [--demos FILE]... [RUN...]

Algorithm and environment:
  -a, --algorithm NAME    ppo (the default), sac, dqn, another from --list, or file.py:Class.
  -r, --rnn               Use a recurrent policy.
  --prefill-steps N       Frames to collect in the replay buffer before learning starts.
  --prefill-choose        Collect those with the policy instead of with random actions.
  --demos FILE            A .npz, a Unity .demo, a pickle or a Minari dataset. Can be repeated.
  -e, --env ENV           walker (the default), walker-curved, a Gymnasium id, file.py:Class,
                          module:function, a Unity build, a legged robot's MJCF file or its name in
                          Menagerie, or mimic.
  --motion FILE           The motion clip that mimic tracks.
  --gym                   Use a Gymnasium task: --gym-env, else -e, else CartPole.
  --gym-env ID            The id of the Gymnasium task.
  -c, --copys N           Parallel copies of the environment (also --copies).
  --max-step N            Truncate episodes after N steps.
  -g, --graphic           Render the environment in a window (also --render).
  --render-episode N      Start rendering at episode N.

Unity:
  -u, --unity             Wait for Play in the Unity editor.
  -p, --port N            The port: by default 5004 for the editor, and from 5005 up for builds.
  --host ADDRESS          The address to listen on; 127.0.0.1 by default.
  --unity-env NAME        The scene's name, passed to the player.
  --player-args TEXT      Extra command-line arguments for a build, in quotes.
  --time-scale X          Game seconds per real second: by default 20, or 1 in a test with -g.
  --sampler FILE          Randomize a Unity scene's or a MujocoTask's parameters, or follow a
                          curriculum.
  --curriculum FILE       Follow a curriculum in the old format of ML-Agents.

As mlagents-learn (give its trainer file first; runs go to results/ID, and without a build it
waits for the editor; see docs/reference/trainer-files.md):
    runs:    --run-id ID, --results-dir DIR, --initialize-from ID, --force (keeps the old run)
    builds:  --num-envs N, --num-areas N, --base-port N, --timeout-wait S, --env-args ...,
             and --max-lifetime-restarts, --restarts-rate-limit-n, --restarts-rate-limit-period-s
    engine:  --no-graphics, --no-graphics-monitor, --width N, --height N, --quality-level N,
             and --target-frame-rate N, --capture-frame-rate N, --torch-device D

Settings (flags override the file, which overrides the environment's preset):
  --set KEY=VALUE         Change one setting. Can be repeated.
  --config-file FILE      Read settings from a YAML file, or an ML-Agents trainer file.
  --print-config          Print every setting with its help text, and exit.
  --seed N                Seed the weights, the exploration and the environment.
  --gym-env-seed N        A separate seed for a Gymnasium, MuJoCo or Walker environment.
  --unity-env-seed N      A separate seed for a Unity scene.

Training stops at the first of these limits (any of them replaces the preset's budget):
  --train-frame N         Frames, which are decisions summed over all agents. 1e6 is a valid N.
  -t, --train-step N      Updates.
  --train-episode N       Episodes.
  --train-time SECONDS    Time spent training.
  --target-score X        The score, which is the mean return of an evaluation.

Evaluation (in training, and with -i):
  --eval-frequency N      Frames between evaluations. By default, they take under 5% of the time.
  --sample                Sample each action from the policy. This is the default for Unity.
  --deterministic         Take the likeliest action. This is the default elsewhere.

Runs:
  --train                 Train. This is the default.
  -n, --name NAME         The run's name. By default: algorithm, environment and time.
  --store-dir DIR         Where runs go; save_model by default (also --checkpoint_dir).
  --resume                Continue run NAME, or else the newest. Limits are totals for the run.
  --load RUN              Start from the weights of a run name, run folder, checkpoint file or
                          pretrained name, such as walker or hopper (also --load_model).
                          A test also takes a Unity brain, as an .onnx file.
  -s, --save-frequency N  Updates between checkpoints. By default, one every 3 minutes.
  --video-frequency N     Updates between videos. By default, one every 10 minutes.
  --info TEXT             A note to keep with the run.

Servers and experiments:
  --device D              auto (the default), cpu, cuda or cuda:N.
  --cuda                  The same as giving cuda as the device.
  -m, --models N          Train N seeds in parallel, counting up from the seed.
  --tune N                Search for better settings in N trials, and write NAME/best.yaml.
  --space FILE            The settings to search, and their ranges. By default, the algorithm's own.
  --ray ADDRESS           Run the copies, the seeds or the trials on Ray: local, auto or HOST:PORT.
  --use-wandb             Also log to Weights & Biases.
  --plot                  Plot the learning curve of each RUN. End with NAME.png to name the file.
  --compare               Give the mean, IQM and intervals of each RUN, as a table and a plot.

Testing and exporting (the policy of --load, or else of run NAME):
  -i, --inference         Test the policy, or each seed of a group.
  --iter N                Episodes to test; 16 by default.
  --video FILE            Record a video of the policy, as an MP4.
  --record FILE           Save the episodes of a test as demonstrations, in a .npz.
  --export FILE           Export the policy as an ONNX model.

Output:
  --json                  End with one line of JSON on standard output.
  --debug                 Keep an error's traceback, and say which of your losses are compiled.
  --list                  List the algorithms and the spaces that they support, and exit.
  --version               Print the version, and exit.
  -h, --help              Print this, and exit.
"""

import logging
import sys
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    import trainers
    from trainers.command import dispatch
else:
    from . import trainers
    from .trainers.command import dispatch


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 0 on success, 2 for a problem the user can fix, and 130 after Ctrl-C."""
    logging.basicConfig(format="%(message)s")
    arguments = sys.argv[1:] if arguments is None else arguments
    debug = False
    given, sys.argv = sys.argv, sys.argv[:1]  # users' code may parse flags of its own
    try:
        flags = dispatch.read(__doc__, arguments)
        debug = flags.debug
        logging.getLogger("troupe.compile").setLevel(logging.INFO if debug else logging.NOTSET)
        dispatch.run(__doc__, flags)
    except trainers.UserError as error:
        return _fail(str(error), error, debug)
    except (MemoryError, RuntimeError) as error:
        if not trainers.errors.is_out_of_memory(error):
            raise
        advice = "Free some, or lower copies, buffer_size, batch_size or hidden."
        return _fail(f"There is not enough memory. {advice}", error, debug)
    except KeyboardInterrupt:
        return 130
    finally:
        sys.argv = given
    return 0


def _fail(message: str, error: BaseException, debug: bool) -> int:
    """An error from another process has lost its cause, and has that traceback in its notes."""
    if debug and (notes := getattr(error, "__notes__", None)) and not error.__cause__:
        print(*notes, sep="\n", file=sys.stderr)
    elif debug:
        traceback.print_exception(error.__cause__ or error)
    print(f"Error: {message}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
