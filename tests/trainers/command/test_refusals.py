import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch

from trainers import algorithms

TINY = "-e CartPole-v1 -c 2 -t 1 --set rollout=8 --set video_seconds=0"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--algoritm ppo", "Unknown flag '--algoritm'. The nearest is '--algorithm'"),
        ("--res", "The nearest is '--resume'"),
        ("-resume", "The nearest is '--resume'"),
        ("-uz", "Unknown flag '-z'"),
        ("Hopper-v5", "An environment goes after -e"),
        ("-a", "-a needs a value"),
        ("-n --json", "-n needs a value"),
        ("--json=1", "takes no value"),
        ("-c 2 --copies 3", "given twice"),
        ("-a trpi", "Unknown algorithm 'trpi'. The nearest is 'trpo'"),
        ("-e Hoper-v5", "Did you mean 'Hopper-v5'"),
        ("-e walkr", "Did you mean 'walker'"),
        ("-u --set gama=0.9", "The nearest is 'gamma'"),
        ("-a trpo --set clip=0.1", "Unknown trpo setting"),
        ("--set lr", "KEY=VALUE"),
        ("--set lr=fast", "must be a number"),
        ("-c 0", "--copys must be a whole number from 1"),
        ("--train-frame lots", "--train-frame must be a whole number"),
        ("-u -p 70000", "--port must be a whole number from 1 up to 65535"),
        ("--config-file missing.yaml", "Cannot read missing.yaml"),
        ("--load nothing", "Unknown run or checkpoint 'nothing'"),
        ("--resume", "holds no run to resume"),
        ("-i", "Name a run or a checkpoint with --load"),
        ("--resume --load a", "do not go together"),
        ("--export a.onnx", "There is nothing to export"),
        ("--load a --video a.mp4 -t 5", "--video and --train-step do not go together"),
        ("--load a --export a.onnx -a trpo", "Leave out --algorithm"),
        ("--iter 5", "Add -i"),
        ("--device gpu", "must be auto, cpu, cuda or cuda:N, not 'gpu'"),
        ("--device CUDA:99", "cuda:99"),
        ("--cuda --device cpu", "do not go together"),
        ("-m 0", "--models must be a whole number from 1"),
        ("-m 2 --seed 2147483647", "Seeds end at"),
        ("-u -m 2", "-m needs a Unity build"),
        ("-i --load a --ray local", "do not go together"),
        ("-g --ray local", "do not go together"),
        ("-n ../outside", "cannot name a run folder"),
    ],
)
def test_bad_input_gets_one_message_and_makes_no_folder(troupe, tmp_path, line, message):
    status, out, err = troupe(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not any(tmp_path.iterdir())


def test_an_algorithm_that_does_not_fit_the_actions_names_those_that_do(
    troupe, tmp_path, monkeypatch
):
    monkeypatch.setattr(algorithms.find("npg"), "actions", ("continuous",))
    status, _, err = troupe(f"-a npg {TINY}")
    assert status == 2
    assert "npg cannot learn the discrete actions of 'agent'. Choose ppo, vpg, a2c" in err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TINY} -n pole", "exists already. Continue it with --resume"),
        ("-i --load pol", "The nearest is 'pole'"),
        ("-i --load save_model/pole/checkpoints/lats.pt", "last.pt'"),
        ("-i --load pole -a trpo", "has algorithm ppo, not trpo"),
        ("-i --load pole --video out.gif", "--video takes a file name that ends in .mp4"),
        ("--load pole --export out.nn", "--export takes a file name that ends in .onnx"),
        ("--resume -e Acrobot-v1", "has env CartPole-v1, not Acrobot-v1"),
        ("--resume -a vpg", "has algorithm ppo, not vpg"),
        ("--load pole --set hidden=8", "has hidden [64, 64], not [8]"),
        ("--load pole -e Acrobot-v1", "the sensor 'observation' is [6], not [4]; the list"),
        ("-i --load pole -e Pendulum-v1", "number of continuous actions is 1, not 0"),
    ],
)
def test_a_refusal_leaves_existing_runs_untouched(troupe, tmp_path, line, message):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    troupe(f"{TINY} -n pole")
    before = contents()
    status, _, err = troupe(line)
    assert status == 2
    assert message in err
    assert contents() == before


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04cut", pickle.dumps(Trap(), 2)])
def test_a_file_that_is_no_checkpoint_is_named_and_never_run(troupe, content):
    Path("odd.pt").write_bytes(content)
    status, _, err = troupe("-i --load odd.pt")
    assert status == 2
    assert "odd.pt is damaged, or is not a troupe checkpoint" in err
    assert not Path("sprung").exists()


def test_a_checkpoint_of_a_later_format_asks_for_an_upgrade(troupe):
    torch.save({"version": 99}, "new.pt")
    assert "has format 99, and this troupe reads up to" in troupe("-i --load new.pt")[2]


def test_a_checkpoint_from_elsewhere_cannot_choose_code_to_run(troupe):
    toy = Path(__file__).parents[1] / "toys.py"
    troupe("-t 1 -c 1 -n own --store-dir runs --set rollout=8 -e", f"{toy}:Sign")
    assert troupe("-i --load runs/own")[0] == 0
    shutil.copy("runs/own/checkpoints/last.pt", "gift.pt")
    status, _, err = troupe("-i --load gift.pt")
    assert status == 2
    assert "If you trust that program, name it with -e" in err
    assert troupe("-i --load gift.pt -e", f"{toy}:Sign")[0] == 0
