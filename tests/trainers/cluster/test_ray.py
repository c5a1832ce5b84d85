import importlib.util
import inspect
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch

import run
import trainers
from tests.envs.unity.scripted import free_port
from tests.trainers.callbacks.test_custom import STOPPER
from tests.trainers.cluster.conftest import add_node
from tests.trainers.command.test_runs import names
from tests.trainers.networks.test_privileged import Lottery
from tests.trainers.runs import assert_same, learned, rows, signal_at
from tests.trainers.toys import stir
from trainers.algorithms.dqn import DQN
from trainers.algorithms.ppo import PPO
from trainers.checkpoint import recovery, state, storage
from trainers.cluster.connection import connected
from trainers.training.learner import Learner

SMALL = "-c 3 --set rollout=16 --set epochs=2 --set video_seconds=0"
# CartPole, which notes its node. At a copy's 40th step, one process runs any fault.py.
# The trial copies of the check at the start do not.
TASK = """
import os, pathlib, time, traceback, gymnasium
HERE = pathlib.Path(__file__).parent

class Task(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.steps = 0
        (HERE / f"node-{os.environ.get('NODE')}").touch()

    def step(self, action):
        self.steps += 1
        if self.steps == 40 and all(at.name != "open_copies" for at in traceback.extract_stack()):
            for fault in HERE.glob("fault.py"):
                try:
                    code = fault.rename(HERE / f"spent-{os.getpid()}").read_text()
                except FileNotFoundError:
                    break
                exec(code)
        return super().step(action)
"""


@pytest.fixture
def line(troupe):
    Path("task.py").write_text(TASK)
    return f"-e task.py:Task {SMALL}"


def nodes_used():
    return {path.name for path in Path().glob("node-*")}


@pytest.mark.slow
def test_copies_span_both_nodes_and_survive_a_stop_and_a_lost_worker(
    troupe, cluster, line, monkeypatch
):
    ray, line = f"--ray {cluster.address}", f"{line} -r --set memory_size=4"
    status, _, err = troupe(f"{line} -t 6 -n alone {ray}")
    assert (status, "3 copies run on 2 Ray workers" in err) == (0, True)
    assert nodes_used() == {"node-head", "node-other", "node-None"}  # the last one evaluates
    assert [int(row["frames"]) for row in rows("alone")] == [48 * update for update in range(1, 7)]

    Path("fault.py").write_text("os._exit(1)")
    signal_at(monkeypatch, 60)
    status, _, err = troupe(f"{line} -t 6 -n a {ray}")
    assert (status, err.count("was lost. Another takes its place"), len(rows("a"))) == (130, 1, 4)
    assert troupe(f"--resume {ray}")[0] == 0
    assert_same("a", "alone")
    assert "since the run has moved from Ray" in troupe("--resume -t 7")[2]


@pytest.mark.slow
def test_replay_is_filled_from_the_nodes_and_resumes_exactly(troupe, cluster, monkeypatch):
    line = f"-a bootstrappeddqn -e CartPole-v1 -c 3 --prefill-steps 30 --ray {cluster.address}"
    line += " --train-frame 150 --set hidden=8 --set video_seconds=0"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 25)
    assert troupe(f"{line} -n a")[0] == 130
    assert troupe(f"--resume --ray {cluster.address}")[0] == 0
    assert_same("a", "alone")


def replayed(name):
    """All of a run's stored experience, with its priorities."""
    folder = Path("save_model", name, "checkpoints")
    stored = storage.read(folder / recovery.read(folder / "last.pt").in_flight)["in_flight"]
    return {
        key: value.numpy().tobytes() if torch.is_tensor(value) else value
        for key, value in state.leaves(stored["learners"])
    }


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["apex", "r2d2"])
def test_a_lost_actor_costs_no_stored_experience(troupe, cluster, monkeypatch, algorithm):
    Path("task.py").write_text(TASK)
    ray, line = f"--ray {cluster.address}", f"-a {algorithm} -e task.py:Task -c 4 --train-frame 480"
    line += " --prefill-steps 60 --set hidden=8 --set rollout=8 --set video_seconds=0"
    assert troupe(f"{line} -n alone {ray}")[0] == 0
    assert nodes_used() >= {"node-head", "node-other"}
    Path("fault.py").write_text("os._exit(1)")
    signal_at(monkeypatch, 70)
    status, _, err = troupe(f"{line} -n a {ray}")
    assert (status, err.count("was lost. Another takes its place")) == (130, 1)
    assert troupe(f"--resume {ray}")[0] == 0
    assert replayed("a") == replayed("alone")
    assert sum(".tape." in key or ".priorities." in key for key in replayed("a")) > 10
    assert_same("a", "alone")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "plays_on"),
    [("-a apex", True), ("-a dqn", False), ("-a dqn --set overlap=true", True)],
)
def test_actors_play_while_the_learner_learns(troupe, cluster, monkeypatch, flags, plays_on):
    from trainers.cluster.collector import RayCollector

    played, seen = threading.Event(), []
    advance, update = RayCollector.advance, DQN.update

    def waiting(self, *arguments):
        """The first update goes on only once the actors have sent more."""
        if not seen:
            played.clear()
            seen.append(played.wait(30 if plays_on else 1))
        return update(self, *arguments)

    monkeypatch.setattr(RayCollector, "advance", lambda *x: (advance(*x), played.set())[0])
    monkeypatch.setattr(DQN, "update", waiting)
    line = f"{flags} -e CartPole-v1 -c 2 --train-frame 300 --prefill-steps 20 --set rollout=50"
    assert troupe(f"{line} --set video_seconds=0 --ray {cluster.address}")[0] == 0
    assert seen == [plays_on]


@pytest.mark.slow
def test_a_critic_reads_the_privileged_values_that_workers_send(troupe, cluster):
    Path("task.py").write_text(
        f"import gymnasium, numpy as np\nfrom gymnasium import spaces\n{inspect.getsource(Lottery)}"
    )
    line = f"-e task.py:Lottery {SMALL} -t 30 --set gamma=0 --set lr=0.01 --set hidden=16"
    assert troupe(f"{line} -n a --set critic_only=privileged --ray {cluster.address}")[0] == 0
    assert float(rows("a")[-1]["explained_variance"]) > 0.8
    assert trainers.load("a").act([0.5]).shape == (1,)


@pytest.mark.slow
def test_wrappers_statistics_are_pooled_and_resume_exactly(troupe, cluster, monkeypatch):
    wrapped = 'wrappers.NormalizeObservation(make("CartPole-v1"))'
    Path("task.py").write_text(
        f"from gymnasium import make, wrappers\ndef task(): return {wrapped}"
    )
    line = f"-e task.py:task {SMALL} -t 6 --ray {cluster.address}"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 60)
    assert troupe(f"{line} -n a")[0] == 130
    assert troupe(f"--resume --ray {cluster.address}")[0] == 0
    assert_same("a", "alone")
    assert trainers.load("a").spec.wrappers.moments["obs_rms"].count > 3 * 16


def test_whole_rollouts_cross_the_network_and_teach_the_task(troupe, cluster, monkeypatch):
    from trainers.cluster.remote import Remote

    calls, send = [], Remote.send
    monkeypatch.setattr(Remote, "send", lambda *args: calls.append(args[1]) or send(*args))
    monkeypatch.setattr(Learner, "act", None)
    line = f"-e CartPole-v1 -t 12 -n a --set video_seconds=0.1 --ray {cluster.address}"
    assert troupe(line)[0] == 0
    assert calls.count("play") == 2 * (1 + 12)  # for each worker, a reset and the rollouts
    assert float(rows("a")[-1]["return_mean"]) > 100
    assert names("save_model/a/videos") == ["24576.mp4"]


@pytest.mark.slow
def test_an_environments_error_on_a_node_is_one_message(troupe, cluster, line):
    Path("fault.py").write_text("1 / 0")
    status, _, err = troupe(f"{line} -t 6 -n a --ray {cluster.address}")
    assert (status, "Traceback" in err, len(rows("a"))) == (2, False, 2)
    assert "failed in step()" in err


@pytest.mark.slow
def test_each_worker_acts_with_its_own_agents_recurrent_state(troupe, cluster, monkeypatch):
    gaps = []

    def compare(self, rollout, progress):
        means = self.policy.distribution(rollout.inputs, None).mean
        gaps.append((means - rollout.choices).abs().max())
        stir(self.policy.network, 0.1)
        return {}

    monkeypatch.setattr(PPO, "update", compare)
    line = f"-e Pendulum-v1 {SMALL} -t 4 -r --max-step 23 --set log_std=-10"
    assert troupe(f"{line} --ray {cluster.address}")[0] == 0
    assert max(gaps[1:]) < 1e-3


@pytest.mark.slow
def test_unity_builds_run_on_the_nodes_and_one_that_is_lost_starts_afresh(
    troupe, cluster, monkeypatch
):
    import ray

    from trainers.cluster.collector import RayCollector

    advance, build = (
        RayCollector.advance,
        Path(run.__file__).with_name("unity_builds") / "stand_in.py",
    )

    def lose_one(self, *arguments):
        if self._request_count == 2:
            ray.kill(self._workers[1]._actor)
        return advance(self, *arguments)

    monkeypatch.setattr(RayCollector, "advance", lose_one)
    line = f"-c 2 -t 3 -n a -p {free_port()} --set rollout=8 --ray {cluster.address} -e"
    status, out, err = troupe(line, build)
    assert (status, "worker 1 was lost" in err, "Walker.onnx" in out) == (0, True, True)
    assert [int(row["frames"]) for row in rows("a")] == [256, 512, 768]


@pytest.mark.slow
def test_seeds_spread_over_the_nodes_and_their_folders_are_copied_back(troupe, cluster, line):
    assert troupe(f"{line} -t 8 -s 1 -m 2 -n g --ray {cluster.address}")[0] == 0
    assert nodes_used() == {"node-head", "node-other"}
    troupe(f"{line} -t 8 -s 1 --seed 1 -n alone")
    assert_same("g/seed-1", "alone")
    for folder in ("", "checkpoints"):
        assert names(f"save_model/g/seed-1/{folder}") == names(f"save_model/alone/{folder}")


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "runs"), [("", ["a"]), ("-m 2", ["a/seed-0", "a/seed-1"])])
def test_a_users_callback_stops_a_run_on_ray(troupe, cluster, line, flags, runs):
    Path("mine.py").write_text(STOPPER)
    flags += f" -n a --set callbacks=mine.py:Stopper --ray {cluster.address}"
    assert troupe(f"{line} {flags}")[0] == 0
    assert [len(rows(name)) for name in runs] == [2] * len(runs)


@pytest.mark.slow
def test_a_signal_stops_seeds_on_the_nodes_and_copies_their_logs_back(
    troupe, cluster, line, monkeypatch
):
    logged = importlib.util.find_spec("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    Path("fault.py").write_text(f"os.kill({os.getpid()}, 15)")
    flags = f"-t 1e9 -m 2 -n g --ray {cluster.address} {'--use-wandb' if logged else ''}"
    assert troupe(f"{line} {flags}")[0] == 130
    begun = Path("save_model/g").glob("*/progress.csv")  # the other seed may be slow to start
    furthest = max((f"g/{path.parent.name}" for path in begun), key=lambda name: len(rows(name)))
    assert learned(furthest)["agent.state.updates"] == len(rows(furthest)) >= 2
    assert not logged or [*Path("save_model", furthest).glob("wandb/offline-run-*/*.wandb")]


@pytest.mark.slow
def test_a_lost_seed_resumes_from_its_checkpoint_and_more_seeds_than_cpus_wait(
    troupe, cluster, line
):
    Path("fault.py").write_text("pid = os.getppid(); time.sleep(3); os.kill(pid, 9); os._exit(1)")
    status, _, err = troupe(f"{line} -t 6 -s 1 -m 3 -n g --ray {cluster.address}")
    assert (status, err.count("was lost"), err.count("Resuming ppo")) == (0, 1, 1)
    troupe(f"{line} -t 6 -s 1 -m 3 -n alone")
    for seed in range(3):
        assert_same(f"g/seed-{seed}", f"alone/seed-{seed}")


@pytest.mark.slow
def test_the_run_continues_when_a_whole_node_is_lost(troupe, cluster, line, monkeypatch):
    import ray

    from trainers.cluster.collector import RayCollector

    troupe(f"{line} -t 6 -n alone --ray {cluster.address}")
    advance = RayCollector.advance

    def lose_a_node(self, *arguments):
        if self._request_count == 3:
            cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
            while all(node["Alive"] for node in ray.nodes()):
                time.sleep(0.1)
        return advance(self, *arguments)

    monkeypatch.setattr(RayCollector, "advance", lose_a_node)
    status, _, err = troupe(f"{line} -t 6 -n a --ray {cluster.address}")
    add_node(cluster, "other")
    assert (status, "was lost" in err) == (0, True)
    assert_same("a", "alone")


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
@pytest.mark.parametrize(
    ("address", "message"),
    [("nonsense", "takes local, auto or HOST:PORT"), ("127.0.0.1:{}", "No Ray cluster answers")],
)
def test_an_address_with_no_cluster_is_explained(troupe, tmp_path, address, message):
    status, _, err = troupe(f"--gym --ray {address.format(free_port())}")
    assert (status, message in err, [*tmp_path.iterdir()]) == (2, True, [])


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
def test_a_local_cluster_keeps_to_loopback_and_gives_workers_the_users_home(tmp_path, line):
    Path("fault.py").write_text(
        "import ray; (HERE / 'seen').write_text(f'{ray.util.get_node_ip_address()} {HERE.home()}')"
    )
    environ = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    command = [sys.executable, run.__file__, *f"{line} -t 3 --ray local".split()]
    subprocess.run(command, check=True, timeout=300, env=environ)
    assert Path("seen").read_text() == f"127.0.0.1 {Path.home()}"


def test_a_connection_of_the_users_own_is_left_open(monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setattr(ray, "init", pytest.fail)
    monkeypatch.setattr(ray, "shutdown", lambda: pytest.fail("It was shut down."))
    with pytest.raises(trainers.UserError, match="already connected"), connected("local"):
        pass


TWICE = """
import ray
from trainers.cluster.connection import connected

for _ in range(2):
    with connected("local"):
        assert ray.get(ray.remote(ray.util.get_node_ip_address).remote()) == "127.0.0.1"
"""


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
def test_a_process_that_has_imported_ray_starts_one_local_cluster_after_another():
    environ = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    folder = Path(run.__file__).parent
    subprocess.run([sys.executable, "-c", TWICE], check=True, timeout=300, env=environ, cwd=folder)
