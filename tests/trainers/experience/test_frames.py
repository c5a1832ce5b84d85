"""Replay that stores each frame once serves just what replay of whole stacks does."""

from collections import deque
from itertools import islice
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import envs
from envs import Sensor, Spec, Step, UserError
from tests.trainers import runs
from trainers.batches import Inputs
from trainers.checkpoint import state, storage
from trainers.experience import memory_limit, ring
from trainers.experience.buffer import BufferSpec
from trainers.experience.replay import ReplayBuffer
from trainers.experience.ring import frames
from trainers.settings import ValueBased

# A sensor, its frames' shape, how many it stacks, and how.
STACKS = {
    "gray, first": (Sensor((4, 16, 16), "uint8", axes="CHW"), (16, 16), 4, np.stack),
    "gray, last": (Sensor((16, 20, 3), "uint8", frames=3), (16, 20), 3, np.dstack),
    "color, last": (Sensor((16, 16, 6), "uint8"), (16, 16, 3), 2, np.dstack),
    "color, own axis": (Sensor((3, 16, 16, 3), "uint8", axes="HWC"), (16, 16, 3), 3, np.stack),
    "color, first": (Sensor((2, 3, 16, 16), "uint8", axes="CHW"), (3, 16, 16), 2, np.stack),
    "floats": (Sensor((2, 16, 16), form="grid", axes="CHW"), (16, 16), 2, np.stack),
}
ATARI = Sensor((4, 84, 84), "uint8", axes="CHW"), (84, 84), 4, np.stack


def steps(stack, seed, ending=0.15, paces=(1, 0.6, 0.3, 0.02), odd=0.1):
    """Agents report on random ticks. With chance `odd`, a frame repeats or a stack is unrelated."""
    (sensor, shape, depth, join), random, history = stack, np.random.default_rng(seed), {}

    def frame():
        return random.integers(256, size=shape, dtype=np.uint8).astype(sensor.dtype)

    def observe(agent):
        if agent not in history:
            first = frame()
            history[agent] = deque([first * (agent % 2)] * depth + [first], depth)
        elif random.random() < odd:
            history[agent].extend(frame() for _ in range(depth))
        else:
            history[agent].append(history[agent][-1] if random.random() < odd else frame())
        return join([*history[agent]])

    while True:
        due = np.flatnonzero(random.random(len(paces)) < paces).tolist()
        ended = [agent for agent in due if agent in history and random.random() < ending]
        seen = [observe(agent) for agent in ended]
        for agent in ended:
            del history[agent]
        waiting = [agent for agent in due if agent not in ended or random.random() < 0.5]
        seen += [observe(agent) for agent in waiting]
        rewards = random.random(len(seen), np.float32)
        terminated = random.random(len(ended)) < 0.5
        yield Step(np.array(ended + waiting), {"image": np.array(seen)}, rewards, terminated)


class Raw:
    """In place of a policy, it passes observations on as they are."""

    device = torch.device("cpu")

    def inputs(self, observations):
        return Inputs(torch.zeros(len(observations["image"]), 0), (observations["image"],))


def replay_of(sensor, **settings):
    settings = ValueBased(**{"prefill_steps": 0, "batch_size": 16, "normalize": False} | settings)
    return ReplayBuffer(BufferSpec(Spec({"image": sensor}, branches=(2,)), 1), Raw(), settings)


def whole_replay_of(monkeypatch, sensor, **settings):
    with monkeypatch.context() as patch:
        patch.setattr(ring, "stack_depth", lambda _: 1)
        return replay_of(sensor, **settings)


def resumed(replay, fresh, path):
    storage.write(path, state.capture(replay, copied=False))
    state.restore(fresh, storage.read(path, lazy=True))
    fresh.restored()
    return fresh


def contents(value):
    leaves = state.leaves(value)
    return {
        name: leaf.numpy().tobytes() if torch.is_tensor(leaf) else leaf for name, leaf in leaves
    }


def served(replay):
    replay.new_frames = 10**6
    [batch] = replay.batches(0, 1, None)
    replay.feedback({"error": batch.rewards})
    return contents(batch)


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2, 3))])
@pytest.mark.parametrize("stack", STACKS)
def test_batches_equal_those_of_whole_stacks_through_wraps_and_resumes(
    stack, seed, monkeypatch, tmp_path
):
    monkeypatch.setattr(frames, "_BLOCK_BYTES", 5000)
    sensor = STACKS[stack][0]
    settings = {"buffer_size": 17 + 20 * seed, "n_step": 1 + 2 * seed, "prioritized": seed > 0}
    whole = whole_replay_of(monkeypatch, sensor, **settings)
    shared, unbroken = replay_of(sensor, **settings), replay_of(sensor, **settings)
    assert isinstance(whole.tape.observations[0], np.ndarray)
    assert isinstance(shared.tape.observations[0], frames.FrameStore)
    for tick, step in zip(range(100), steps(STACKS[stack], seed), strict=False):
        if tick % 31 in (0, 4):
            for _ in range(2):  # the second is saved before any write
                shared = resumed(shared, replay_of(sensor, **settings), tmp_path / "replay")
        for replay in (whole, shared, unbroken):
            replay.add(step)
            if tick == 50:
                replay.abandon(slice(None))
        rows = np.arange(whole.tape.size)
        assert (shared.tape.observations[0].take(rows) == whole.tape.observations[0][rows]).all()
        if tick % 5 == 4 and whole.tape.decisions:
            assert served(shared) == served(whole) == served(unbroken)
    assert contents(state.capture(shared)) == contents(state.capture(unbroken))


@pytest.mark.parametrize("stack", STACKS)
def test_a_row_takes_one_frame_however_often_the_buffer_wraps(stack):
    sensor, shape, depth, _ = STACKS[stack]
    replay = replay_of(sensor, buffer_size=200)
    for _, step in zip(range(400), steps(STACKS[stack], 0, 0.05, (1, 1), odd=0), strict=False):
        replay.add(step)
    frame_bytes = np.zeros(shape, sensor.dtype).nbytes
    assert 1 < state.size_of(state.capture(replay)) / 200 / frame_bytes < 1.25 < depth


def test_a_million_rows_of_atari_take_under_8_gb_in_memory_and_in_a_file(tmp_path, monkeypatch):
    rows, settings = 2400, {"prioritized": True, "n_step": 3}
    replay = replay_of(ATARI[0], buffer_size=rows, **settings)
    for _, step in zip(range(700), steps(ATARI, 0, 0.01, (1,) * 4, odd=0), strict=False):
        replay.add(step)
    again = resumed(replay, replay_of(ATARI[0], buffer_size=rows, **settings), tmp_path / "replay")
    held = sum(block.nbytes for block in again.tape.observations[0].blocks)
    for size in (held, (tmp_path / "replay").stat().st_size, rows * replay.footprint().row_bytes):
        assert 84 * 84 < size / rows < 7300
    monkeypatch.setattr(memory_limit, "_limit", lambda: (10e9, "machine"))  # 80% of it is 8 GB
    assert replay_of(ATARI[0], buffer_size=10**6, **settings).footprint().rows == 10**6


def test_channels_that_only_look_like_a_stack_are_refused_long_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(memory_limit, "_limit", lambda: (10e9, "machine"))
    replay = replay_of(ATARI[0], buffer_size=10**6)
    with pytest.raises(UserError, match=r"takes 28\.2 GB.*buffer_size below 28\d,\d\d\d"):
        [*map(replay.add, islice(steps(ATARI, 0, 0, (1,), odd=1), 1000))]


def test_a_replay_that_was_stored_as_whole_stacks_goes_on(monkeypatch, tmp_path):
    sensor, source = STACKS["gray, last"][0], steps(STACKS["gray, last"], 0)
    whole = whole_replay_of(monkeypatch, sensor, buffer_size=60)
    [*map(whole.add, islice(source, 20))]
    again = resumed(whole, replay_of(sensor, buffer_size=60), tmp_path / "replay")
    for step in islice(source, 40):
        whole.add(step)
        again.add(step)
    assert served(again) == served(whole)
    assert again.footprint() == whole.footprint()


class Static(gymnasium.Env):
    """A screen of noise, for episodes of random length."""

    observation_space = gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        screen = self.np_random.integers(256, size=(16, 16, 3), dtype=np.uint8)
        return screen, float(action), self.np_random.random() < 0.1, False, {}


@pytest.mark.parametrize(
    ("options", "depth"), [({}, 1), ({"grayscale": True, "frame_stack": 3}, 3)]
)
def test_three_gray_frames_are_told_from_one_in_color(options, depth):
    with envs.make(Static, 1, **options) as env:
        [sensor] = env.specs["agent"].observations.values()
    assert (sensor.shape, frames.stack_depth(sensor)) == ((16, 16, 3), depth)


@pytest.mark.parametrize(
    "flags", ["--set prioritized=true --set n_step=3", pytest.param("-r", marks=pytest.mark.slow)]
)
def test_a_run_that_stops_and_resumes_learns_what_whole_stacks_teach(troupe, monkeypatch, flags):
    line = f"-a dqn -e {Path(__file__)}:Static -c 2 --train-frame 160 {flags}"
    settings = "frame_stack=2 buffer_size=50 prefill_steps=20 batch_size=8 hidden=[4]"
    settings += " eval_episodes=0 video_seconds=0"
    line += "".join(f" --set {setting}" for setting in settings.split())
    runs.signal_at(monkeypatch, 45)
    troupe(f"{line} -n shared")
    assert troupe("--resume -n shared")[0] == 0
    monkeypatch.setattr(ring, "stack_depth", lambda _: 1)
    assert troupe(f"{line} -n whole")[0] == 0
    assert runs.learned("shared") == runs.learned("whole")
