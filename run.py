"""troupe trains one shared brain on Unity, MuJoCo and Gymnasium agents.

Examples (once installed, `troupe` stands for `python run.py`):
  python run.py                                    teach 16 ragdolls to walk
  python run.py -i --load walker --video walk.mp4  test and film the pretrained ragdolls
  python run.py -a ppo -u                          train in the Unity editor: press Play
  python run.py -a trpo -e Hopper-v5 -n hopper     train a Gymnasium task, in a named run
  python run.py --resume -n hopper --train-frame 2e6
  python run.py -i --load hopper --iter 20 --video hopper.mp4
  python run.py -e walker-curved --load plane      fine-tune the run named plane on hills
  python run.py --load roller --export Roller.onnx
  python run.py -a bc --demos Player.demo          clone your own play, with no Unity running
  python run.py -e Ant-v5 -m 5 -n ant              train five seeds, then: --plot ant

Usage:
  troupe [options] [--set KEY=VALUE]... [--demos FILE]... [RUN...]

What learns, and where:
  -a, --algorithm NAME    ppo (the default), sac, dqn, another from --list, or file.py:Class.
  -r, --rnn               Give the policy a memory.
  --prefill-steps N       Decisions that fill the replay before learning begins.
  --prefill-choose        Make those with the policy, and not at random.
  --demos FILE            Demonstrations: a .npz, a Unity .demo or a pickle. Give it once for each.
  -e, --env ENV           walker (the default), walker-curved, a Gymnasium id, file.py:Class,
                          module:function, or a Unity build.
  --gym                   Use a Gymnasium task: --gym-env, else -e, else CartPole.
  --gym-env ID            The Gymnasium task.
  -c, --copys N           Copies of the environment (also --copies).
  --max-step N            Cut episodes short at N steps.
  -g, --graphic           Show the environment (also --render).
  --render-episode N      Start showing it at episode N.

Unity:
  -u, --unity             Wait for Play in the Unity editor.
  -p, --port N            5004 for the editor; builds count up from 5005.
  --host ADDRESS          Listen there in place of 127.0.0.1.
  --unity-env NAME        The scene's name, passed to the player.
  --player-args TEXT      More arguments for a build, in quotes.
  --time-scale X          Game seconds in a real second: 20, or 1 in a test with -g.
  --sampler FILE          Randomize environment parameters, or follow a curriculum.

Settings (flags beat the file, which beats the environment's preset):
  --set KEY=VALUE         Change one setting. Give it once for each.
  --config-file FILE      Read settings from a YAML file, or an ML-Agents trainer file.
  --print-config          Print every setting with its meaning, and exit.
  --seed N                Seed everything.
  --gym-env-seed N        Seed a Gymnasium, MuJoCo or Walker environment apart.
  --unity-env-seed N      Seed a Unity scene apart.

Stopping, at the first of these (any of them replaces the preset's budget):
  --train-frame N         Decisions, over all agents. 1e6 is a valid count.
  -t, --train-step N      Updates.
  --train-episode N       Episodes.
  --train-time SECONDS    Time spent training.
  --target-score X        Mean return of the last 100 episodes.

Runs:
  --train                 Train. This is the default.
  -n, --name NAME         The run's name. By default: algorithm, environment and time.
  --store-dir DIR         Where runs go; save_model by default (also --checkpoint_dir).
  --resume                Continue run NAME, or else the newest. Stop flags are totals.
  --load RUN              Start from the weights of a run name, run folder, checkpoint file or
                          pretrained name, such as walker or hopper (also --load_model).
  -s, --save-frequency N  Updates between checkpoints. By default, 3 minutes.
  --video-frequency N     Updates between videos. By default, 10 minutes.
  --info TEXT             A note to keep with the run.

Servers and experiments:
  --device D              auto (the default), cpu, cuda or cuda:N.
  --cuda                  The same as giving cuda as the device.
  -m, --models N          Train N seeds side by side, counting up from the seed.
  --ray ADDRESS           Run the copies, or else the seeds, on Ray: local, auto or HOST:PORT.
  --use-wandb             Also log to Weights & Biases.
  --plot                  Draw the curves of each RUN that follows. A last NAME.png says where.

Testing and shipping:
  -i, --inference         Test --load, or else run NAME, with its likeliest actions.
  --iter N                Episodes to test; 16 by default.
  --video FILE            Film --load, or else run NAME, into an MP4.
  --record FILE           Save the episodes of a test as demonstrations, in a .npz.
  --export FILE           Write --load, or else run NAME, as an ONNX brain for Unity.

Output:
  --json                  End with one line of JSON on standard output.
  --list                  List the algorithms and the spaces that they take, and exit.
  --version               Print the version, and exit.
  -h, --help              Print this, and exit.
"""

import logging
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    import envs
    import trainers
    from trainers.command import flags, lookups
    from trainers.files import print_result
else:
    from . import envs, trainers
    from .trainers.command import flags, lookups
    from .trainers.files import print_result


def run(arguments: Sequence[str]) -> None:
    given = flags.parse(__doc__, arguments)
    if answer := lookups.answer(__doc__, given):
        print_result(answer)
        return

    # These load torch, which takes seconds.
    if TYPE_CHECKING or not __package__:
        from trainers.command import plan, seeds, test, train
    else:
        from .trainers.command import plan, seeds, test, train

    if given.export:
        test.export(given)
        if not given.tests:
            return
    with plan.claimed(given) as given:
        planned = plan.make(given, envs.locate, envs.read_demo)
        if given.print_config:
            print_result(planned.config.as_yaml().rstrip("\n"))
            return
        job = test.test if given.tests else seeds.train if planned.is_group else train.train
        with train.quiet_stdout() as say:
            job(planned, envs.make, say)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 0 on success, 2 for a problem the user can fix, and 130 after Ctrl-C."""
    logging.basicConfig(format="%(message)s")
    try:
        run(sys.argv[1:] if arguments is None else arguments)
    except envs.UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not trainers.errors.is_out_of_memory(error):
            raise
        advice = "Free some, or lower copies, buffer_size, batch_size or hidden."
        print(f"Error: There is not enough memory. {advice}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
