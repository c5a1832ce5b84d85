"""An environment has its own global generators and settings, and leaves its caller's alone."""

import os
import random
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import envs
import trainers
from envs import UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.runtime import isolation
from envs.runtime.isolation import CopyState, Isolated
from tests.envs.gymnasium import intrusive_toys
from tests.trainers.runs import assert_same, learned, signal_at
from trainers.training import collector

TOYS = intrusive_toys.__file__
SMALL = "--set rollout=8 --set epochs=1 --set hidden=8 --set video_seconds=0"


@pytest.fixture(autouse=True)
def new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(isolation, "_changes", {})
    Path("assets").mkdir()
    Path("assets/map").touch()


def play(env, ticks, copies=2):
    steps = [env.step({"agent": np.zeros((copies, 1), np.float32)}) for _ in range(ticks)]
    return [step["agent"].observations["observation"][:, 0].tolist() for step in steps]


def episodes(env, copies=2):
    with env:
        env.reset()
        return play(env, 14, copies)


def draw():
    uniform = random.random(), np.random.random(), torch.rand(()).item()
    return [*uniform, random.gauss(), torch.randn(()).item()]


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def test_each_copy_continues_its_own_streams_however_the_calls_interleave():
    expected = []
    for seed in range(3):
        seed_all(seed)
        expected.append([draw() for _ in range(40)])
    states, drawn = [CopyState(0) for _ in expected], [[] for _ in expected]
    for seed, state in enumerate(states):
        with Isolated(state):
            seed_all(seed)
    for first, nested, last in np.random.default_rng(0).integers(3, size=(13, 3)):
        with Isolated(states[first]):
            with Isolated(states[nested]):
                drawn[nested].append(draw())
            drawn[first].append(draw())
            states[last].activate()
            drawn[last].append(draw())
        draw()
    assert drawn == [own[: len(got)] for own, got in zip(expected, drawn, strict=True)]


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
def test_the_callers_generators_go_on_as_if_nothing_had_drawn(bits):
    def around(call):
        seed_all(1)
        np.random.set_bit_generator(bits(1))
        before = [*draw(), np.random.normal()]  # which leaves spare normal numbers
        call()
        return [*before, *draw(), np.random.normal()]

    original = np.random.get_bit_generator()
    results = around(lambda: None), around(lambda: episodes(envs.make(f"{TOYS}:TorchDice", 2)))
    np.random.set_bit_generator(original)
    assert results[0] == results[1]


def test_the_seed_decides_the_draws_and_no_two_generators_agree():
    first, again, other = (episodes(envs.make(f"{TOYS}:TorchDice", 2, seed)) for seed in (1, 1, 2))
    assert first == again
    numbers = [number for row in first + other for number in row]
    assert len({*numbers}) == len(numbers)
    with Isolated(CopyState(0)):
        assert len({round(number, 3) for number in draw()[:3]}) == 3


@pytest.mark.parametrize("toy", ["Dice", pytest.param("TorchDice", marks=pytest.mark.slow)])
def test_a_worker_draws_and_rewinds_as_this_process_does(toy):
    factory = EnvFactory(f"{TOYS}:{toy}")
    with VectorEnv(factory, 2, processes=1) as one, VectorEnv(factory, 2, processes=2) as two:
        one.reset()
        play(one, 13)
        assert two.rewind(one.snapshot())
        assert play(one, 14) == play(two, 14)
    assert episodes(VectorEnv(factory, 2, processes=2)) == episodes(VectorEnv(factory, 2, 0, 1))


@pytest.mark.parametrize("ticks", [0, 1, 5, 6, 7, 16])
def test_a_rewind_restores_the_global_generators_and_rendering_takes_no_draws(ticks):
    with envs.make(f"{TOYS}:TorchDice", 2) as one, envs.make(f"{TOYS}:TorchDice", 2) as two:
        one.reset()
        play(one, ticks)
        one.render()
        assert two.rewind(one.snapshot())
        assert play(one, 14) == play(two, 14)


def test_a_snapshot_holds_only_the_generators_that_were_used():
    for toy, expected in ("Walk", set()), ("Dice", {"numpy", "python"}):
        with envs.make(f"{TOYS}:{toy}", 1) as env:
            env.reset()
            play(env, 7, copies=1)
            assert {*env.snapshot()[0].get("globals", ())} == expected


def test_a_vector_environment_gets_seeded_generators_too():
    def make():
        return gymnasium.vector.SyncVectorEnv([intrusive_toys.Dice] * 2)

    first, again, other = (envs.make(make, seed=seed) for seed in (1, 1, 2))
    with first, again, other:
        seen = [env.reset()["agent"].observations["observation"] for env in (first, again, other)]
    assert seen[0].tolist() == seen[1].tolist() != seen[2].tolist()


def test_a_run_on_the_global_generators_repeats_and_resumes_exactly(troupe, monkeypatch):
    line = f"-e {TOYS}:TorchDice -c 2 {SMALL} -t 4"
    assert troupe(f"{line} -n alone")[0] == troupe(f"{line} -n other --seed 1")[0] == 0
    signal_at(monkeypatch, 12, 22)
    monkeypatch.setattr(collector, "PATIENCE", 0)
    assert troupe(f"{line} -n a")[0] == troupe("--resume -n a")[0] == 130
    status, _, err = troupe("--resume -n a")
    assert (status, "afresh" in err) == (0, False)
    assert_same("a", "alone")
    assert learned("other") != learned("alone")


def process():
    settings = (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        np.geterr(),
    )
    return Path.cwd(), dict(os.environ), sys.argv, settings


def test_an_environment_keeps_its_settings_and_the_trainer_its_own(troupe, monkeypatch):
    monkeypatch.setenv("TOY_GONE", "soon")
    before = process()
    assert troupe(f"-e {TOYS}:Meddler -c 2 {SMALL} -t 2 -n a")[0] == 0
    assert process() == before
    assert learned("a")
    assert [*Path("assets").iterdir()] == [Path("assets/map")]


def test_the_callers_later_change_reaches_the_environment(monkeypatch):
    with envs.make(f"{TOYS}:Meddler", 1) as env:
        env.reset()
        assert play(env, 1, copies=1) == [[1]]
        monkeypatch.setenv("TOY_LEVEL", "7")
        assert play(env, 1, copies=1) == [[7]]


def test_what_an_import_changes_is_kept_for_the_environment_alone(troupe, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py", "-e", "assets/task.py:Task"])
    Path("assets/task.py").write_text(
        "import argparse, os, torch\n"
        "from tests.envs.gymnasium.intrusive_toys import Walk\n"
        "argparse.ArgumentParser().parse_args()\n"
        "os.chdir(os.path.dirname(__file__))\n"
        "torch.set_default_dtype(torch.float64)\n"
        "class Task(Walk):\n"
        "    def see(self):\n"
        "        assert os.path.exists('map') and torch.zeros(1).dtype == torch.float64\n"
        "        return 0\n"
    )
    before = process()
    assert troupe(f"-e assets/task.py:Task -c 2 {SMALL} -t 1 -n a")[0] == 0
    assert process() == before
    assert learned("a")


def test_a_scripts_torch_defaults_reach_its_environment_but_not_the_trainer():
    dtypes = set()

    class Task(intrusive_toys.Walk):
        def see(self):
            dtypes.add(torch.get_default_dtype())
            return 0

    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            policy = trainers.train(Task(), frames=16, rollout=8, progress=False).policy
            trainers.evaluate(policy, Task(), 1)
        assert dtypes == {torch.float64} == {torch.get_default_dtype()}
    finally:
        torch.set_default_dtype(torch.float32)
    assert {weights.dtype for weights in policy.parameters()} == {torch.float32}


def test_an_environment_may_wait_for_one_on_another_thread():
    def enter():
        with Isolated(CopyState(1)):
            entered.append(True)

    entered = []
    with Isolated(CopyState(0)):
        (thread := threading.Thread(target=enter, daemon=True)).start()
        thread.join(60)
    assert entered


def test_an_environment_does_not_see_the_commands_flags(troupe, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py", "-c", "2"])
    line = f"-e {TOYS}:OwnFlags -c 2 {SMALL} -t 1"
    assert troupe(line)[0] == 0
    status, _, err = troupe(f"{line} --set env_kwargs.required=true")
    assert (status, "It gets no command line" in err) == (2, True)


def line_of(text):
    lines = enumerate(Path(TOYS).read_text().splitlines(), 1)
    return next(number for number, line in lines if text in line)


@pytest.mark.parametrize(
    ("toy", "parts"),
    [
        ("Quits", [f"called sys.exit(), at {TOYS}, line {line_of('sys.exit()')}."]),
        ("Buggy", [f"line {line_of('divide(1 -')}, in step", f"line {line_of('1 /')}, in divide"]),
    ],
)
def test_an_exit_or_an_error_names_the_users_lines_from_any_process(toy, parts):
    with VectorEnv(EnvFactory(f"{TOYS}:{toy}"), 2, processes=2) as env:
        for actions in [[1], [0]], [[0], [1]]:
            env.reset()
            with pytest.raises(UserError) as raised:
                env.step({"agent": np.float32(actions)})
            assert all(part in str(raised.value) for part in parts)
            assert "single_agent.py" not in str(raised.value)
    assert "single_agent.py" in raised.value.__notes__[0]  # the traceback that --debug prints


def test_an_error_in_a_users_callback_lists_its_frames(troupe):
    Path("mine.py").write_text(
        "from troupe import trainers\n"
        "def divide():\n"
        "    return 1 / 0\n"
        "class Mine(trainers.Callback):\n"
        "    def on_start(self, run):\n"
        "        divide()\n"
    )
    status, _, err = troupe(f"-e CartPole-v1 -c 1 {SMALL} -t 1 --set callbacks=mine.py:Mine")
    assert (status, "line 6, in on_start" in err, "line 3, in divide" in err) == (2, True, True)
