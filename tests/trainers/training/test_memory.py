"""Large experience: what it takes to save and resume, and what happens when it does not fit."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from tests.trainers.runs import assert_same
from trainers import UserError, algorithms
from trainers.checkpoint import state, storage
from trainers.experience import memory_limit

ROOT = Path(__file__).parents[3]
TASKS = """
import gymnasium, numpy as np
from gymnasium import spaces

class Wide(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, width=2000):
        self.observation_space = spaces.Box(0, 1, (width,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def look(self):
        return self.np_random.random(self.observation_space.shape, np.float32)

    def step(self, action):
        return self.look(), float(action), bool(self.np_random.random() < 0.05), False, {}

class Crowd:
    def __init__(self, kinds=1, each=1):
        self.possible_agents = [f"b{kind}x_{n}" for kind in range(kinds) for n in range(each)]

    def observation_space(self, agent): return spaces.Box(-1, 1, (4,))
    def action_space(self, agent): return spaces.Discrete(2)
    def every(self, value): return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = [*self.possible_agents], 0
        return self.every(np.zeros(4, np.float32)), self.every({})

    def step(self, actions):
        self.steps += 1
        self.agents = self.agents * (self.steps < 5)
        rewards = {agent: float(action) for agent, action in actions.items()}
        ended, seen = self.every(self.steps == 5), self.every(np.zeros(4, np.float32))
        return seen, rewards, ended, self.every(False), self.every({})
"""
QUIET = "--set hidden=2 --set video_seconds=0"
WIDE = f"-e tasks.py:Wide -a dqn -c 4 {QUIET} --set batch_size=4 --set updates_per_frame=0.02"
FILLED = f"{WIDE} --prefill-steps 200 --set buffer_size=600 --set anneal=false"
EXPERIENCE = Path("save_model/a/checkpoints/400.experience")


@pytest.fixture(autouse=True)
def tasks(troupe):
    Path("tasks.py").write_text(TASKS)


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_limit, "LIMITS", [limit := tmp_path / "limit"])
    return lambda size: limit.write_text(str(int(size)))


def files():
    return {path: path.read_bytes() for path in Path("save_model").rglob("*") if path.is_file()}


def peak(line):
    """The most bytes that a process holds for this command."""
    code = (
        "import run, sys; assert run.main(sys.argv[1:]) == 0;"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", f"import sys; sys.path[0] = {str(ROOT)!r}; {code}"]
    return 1024 * int(subprocess.check_output([*command, *line.split()]).split()[-1])


@pytest.mark.parametrize("stop", [400, 800])  # before the buffer wraps, and after
def test_a_replay_that_is_read_straight_into_its_buffer_gives_the_same_run(troupe, stop):
    line = f"{FILLED} -s 1 --set eval_episodes=0"  # the shorter run would end with one more
    troupe(f"{line} --train-frame 1000 -n alone")
    troupe(f"{line} --train-frame {stop} -n a")
    [path] = EXPERIENCE.parent.glob("*.experience")
    assert storage.LazyTensor in {
        type(leaf) for _, leaf in state.leaves(storage.read(path, lazy=True))
    }
    assert troupe("--resume -n a --train-frame 1000")[0] == 0
    assert_same("a", "alone")


@pytest.mark.parametrize("more", ["", "--set prioritized=true --set priority_correction=1"])
def test_a_replay_that_has_not_wrapped_can_be_given_another_size(troupe, more):
    line = f"{FILLED} {more} --set env_kwargs.width=2 --set buffer_size=500 --eval-frequency 400"
    troupe(f"{line} --train-frame 800 -n alone -s 1")
    troupe(f"{line} --train-frame 400 -n a -s 1 --set buffer_size=512")
    assert "as it was" in troupe("--resume --train-frame 800 --set buffer_size=300")[2]
    assert troupe("--resume --train-frame 800 --set buffer_size=500")[0] == 0
    assert_same("a", "alone")
    assert "as it was" in troupe("--resume --train-frame 900 --set buffer_size=9000")[2]
    troupe(f"{line} --train-frame 400 -n b --set buffer_size=1e5")
    assert troupe("--resume -n b --train-frame 800 --set buffer_size=500")[0] == 0


def test_seeds_that_run_at_once_share_the_memory(container, monkeypatch):
    container(2e9)
    memory_limit.require_memory([memory_limit.Footprint(10**7, 100)])
    monkeypatch.setenv(memory_limit.SEEDS_AT_ONCE, "2")
    with pytest.raises(UserError, match=r"among 2 seeds\. Set buffer_size below 8,000,000"):
        memory_limit.require_memory([memory_limit.Footprint(10**7, 100)])


@pytest.mark.parametrize("seed", range(5))
def test_lazy_reading_gives_what_was_written(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(storage, "LARGE_BYTES", 50)
    monkeypatch.setattr(storage, "_BLOCK_BYTES", 64)
    random, tensors = np.random.default_rng(seed), []
    for dtype in (torch.bool, torch.uint8, torch.int32, torch.int64, torch.float32) * 4:
        shape = random.integers(8, size=random.integers(4))
        tensor = torch.from_numpy(random.integers(3, size=shape).reshape(shape)).to(dtype)
        tensors += [tensor, *([tensor.clone().T, tensor.clone()[1:]] if tensor.ndim == 2 else [])]
    storage.write(tmp_path / "a.pt", {"all": tensors})
    lazy = storage.read(tmp_path / "a.pt", lazy=True)
    storage.write(tmp_path / "b.pt", lazy)
    for read in (state.as_arrays(lazy), storage.read(tmp_path / "b.pt")):
        assert [(tensor.dtype, tensor.tolist()) for tensor in read["all"]] == [
            (tensor.dtype, tensor.tolist()) for tensor in tensors
        ]


@pytest.mark.parametrize("suffix", [".experience", ".pt"])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "not enough free memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "not enough free memory"),
        (OSError(errno.EIO, "Input/output error"), "Input/output error"),
        (OSError(errno.EMFILE, "Too many open files"), "Too many open files"),
    ],
)
def test_a_fault_of_the_machine_is_no_damage_and_changes_nothing(
    troupe, monkeypatch, suffix, error, message
):
    troupe(f"{FILLED} --train-frame 400 -n a")
    before, load = files(), torch.load

    def failing(file, **options):
        if file.name.endswith(suffix):
            raise error
        return load(file, **options)

    monkeypatch.setattr(torch, "load", failing)
    status, _, err = troupe("--resume --train-frame 500")
    assert (status, message in err, "damaged" in err) == (2, True, False)
    assert files() == before


def test_a_resume_without_the_memory_for_its_replay_changes_nothing(troupe, monkeypatch):
    troupe(f"{FILLED} --train-frame 400 -n a")
    before, memory = files(), psutil.virtual_memory()._replace(available=2 * 10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    status, _, err = troupe("--resume --train-frame 500")
    assert (status, "takes 3 MB of memory, and 2 MB is free" in err) == (2, True)
    assert files() == before


def test_damaged_experience_and_the_users_own_copies_are_kept(troupe):
    troupe(f"{FILLED} --train-frame 400 -n a")
    content = bytearray(EXPERIENCE.read_bytes())
    EXPERIENCE.with_stem("backup").write_bytes(content)
    content[len(content) // 2] ^= 1
    EXPERIENCE.write_bytes(content)
    before = files()
    status, _, err = troupe("--resume --train-frame 700")
    assert (status, "400.experience is damaged" in err, files()) == (2, True, before)
    EXPERIENCE.unlink()
    status, _, err = troupe("--resume --train-frame 700")
    assert (status, "experience is gathered anew" in err) == (0, True)
    assert EXPERIENCE.with_stem("backup").exists()


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_experience_of_all_behaviors_must_fit_together(troupe, container, algorithm):
    container(2e9)
    rows = {"dqn": 2e7, "ppo": 7e6}[algorithm]  # which take about 0.7 GB
    line = (
        f"-e tasks.py:Crowd -a {algorithm} -c 1 {QUIET} --set buffer_size={rows} --train-time 0.01"
    )
    assert troupe(f"{line} --set env_kwargs.kinds=2")[0] == 0
    status, _, err = troupe(f"{line} --set env_kwargs.kinds=3 -n a")
    assert (status, "for each of 3 behaviors takes 2." in err) == (2, True)
    assert not Path("save_model/a").exists()


def test_a_teams_links_count_in_its_replay(troupe, container):
    container(2e9)
    line = f"-e tasks.py:Crowd -a ma_ddpg -c 1 {QUIET} --train-frame 600"
    assert troupe(f"{line} --set env_kwargs.each=3")[0] == 0
    status, _, err = troupe(f"{line} --set env_kwargs.each=300")
    assert (status, "Set buffer_size below" in err) == (2, True)


def test_a_teams_minibatch_must_fit():
    with pytest.raises(UserError, match="Lower batch_size"):
        memory_limit.require_memory([memory_limit.Footprint(10, 10, 10**15)])


def test_memory_that_runs_out_is_one_message(troupe, monkeypatch):
    monkeypatch.setattr(algorithms.find("ppo"), "update", lambda *_: torch.empty(10**15))
    status, _, err = troupe(f"-e tasks.py:Wide -c 1 {QUIET}")
    assert (status, "not enough memory" in err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [100, 1000])
def test_many_behaviors_with_a_section_each_resume_and_plot(troupe, kinds):
    sections = {f"b{kind}x": {"lr": (kind + 1) * 1e-5} for kind in range(kinds)}
    Path("many.yaml").write_text(json.dumps({"behaviors": sections}))
    line = f"-e tasks.py:Crowd -c 1 {QUIET} --set env_kwargs.kinds={kinds} --set rollout=5"
    assert troupe(f"{line} --config-file many.yaml --set epochs=1 -t {kinds} -n a")[0] == 0
    assert troupe(f"--resume -t {2 * kinds}")[0] == troupe("--plot a")[0] == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_saving_and_resuming_take_little_more_than_the_replay():
    line = f"{WIDE} --set env_kwargs.width=10000 --set updates_per_frame=0.001 --prefill-steps 8"
    empty, replay = peak(f"{line} --train-frame 100 -n small"), 15_000 * 4e4
    assert replay < peak(f"{line} --train-frame 15000 -n a") - empty < 1.3 * replay
    assert replay < peak("--resume -n a --train-frame 15100") - empty < 1.3 * replay


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("each", [20, 200])
def test_pocas_memory_does_not_grow_with_the_square_of_its_group(each):
    line = "-e tasks.py:Crowd -a poca -c 1 -t 1 --set rollout=16 --set epochs=1"
    assert peak(f"{line} --set video_seconds=0 --set env_kwargs.each={each}") < 1e9
