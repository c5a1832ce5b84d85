"""GAIL on transitions (s, s'), and what cannot learn from demonstrations without actions."""

import dataclasses
import math

import gymnasium
import numpy as np
import pytest
import torch

import trainers
from tests.trainers.algorithms.test_imitation import Door, echo, expert_buffer, learn, score, write
from tests.trainers.rewards.test_beside_replay import GAIL, POLE, REPLAY, SAC
from tests.trainers.runs import assert_same, signal_at
from tests.trainers.toys import Echo, bandit_rollout, build, spec
from tests.trainers.training.test_hardware import Everything
from trainers.batches import Episode, Inputs
from trainers.rewards.gail import GAILReward
from trainers.training import collector

slow = pytest.mark.slow
VAIL = {"gail_vail": True, "updates": 50, "lr": 1e-3, "gail_lr": 3e-3, "gamma": 0}


def without_actions(path):
    with np.load(path) as entries:
        kept = {name: values for name, values in entries.items() if name != "actions"}
    np.savez(other := path.with_stem("seen"), **kept)
    return other


class Ring(gymnasium.Env):
    """Five places in a ring. Each action leads to a neighbor, and no step earns anything.

    Whichever way an expert goes round, it visits all places equally. So no state tells the way.
    """

    observation_space = gymnasium.spaces.Box(0, 1, (5,))
    action_space = gymnasium.spaces.Discrete(2)
    PLACES = np.eye(5, dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.integers(5), 0
        return self.PLACES[self.place], {}

    def step(self, action):
        forward = action == self.place % 2
        self.place, self.age = (self.place + (1 if forward else -1)) % 5, self.age + 1
        return self.PLACES[self.place], 0.0, False, self.age == 10, {}


@pytest.mark.parametrize(
    ("algorithm", "way", "settings"),
    [
        ("gail", 1, {}),
        ("gail", -1, {}),
        pytest.param("gail", 1, VAIL, marks=slow),
        pytest.param(
            "gail", 1, {"overlap": True, "rnn": True, "memory_size": 4, "updates": 30}, marks=slow
        ),
        pytest.param("sac", 1, REPLAY | GAIL, marks=slow),
        pytest.param(
            "sac", -1, REPLAY | GAIL | {"overlap": True, "n_step": 2, "alpha": 0.2}, marks=slow
        ),
    ],
)
def test_it_goes_round_the_way_that_only_transitions_show(algorithm, way, settings, tmp_path):
    np.savez(demos := tmp_path / "a.npz", observations=Ring.PLACES[way * np.arange(11) % 5])
    settings = {"updates": 12, "lr": 3e-3, "batch_size": 32, "normalize": False} | settings
    policy = learn(Ring, algorithm, demos, copies=8, workers=1, eval_episodes=0, **settings).policy
    forward = np.arange(5) % 2
    assert policy.act(Ring.PLACES).tolist() == (forward if way == 1 else 1 - forward).tolist()


@slow
@pytest.mark.parametrize(("choice", "length"), [(0, 20), (1, 1)])
def test_it_stays_or_leaves_as_the_expert_does(choice, length, tmp_path):
    demos = write(tmp_path / "a.npz", Door(), lambda seen: np.full((len(seen), 1), choice))
    result = learn(Door(), "gail", without_actions(demos), gamma=0.9, updates=6)
    assert score(result, Door()) == length


def terminal_rewards(final, **settings):
    """For ending in 2 and in -2, from 1, against an expert that goes from 1 to `final`."""
    imitator = build("gail", spec(1, 1), hidden=(16,), gail_lr=0.02, gamma=0.9, **settings)
    episode = Episode([np.float32([[1], [final]])], np.zeros((1, 0), "f"), True)
    expert, generator = expert_buffer([episode], imitator.policy), torch.Generator().manual_seed(0)
    transform = GAILReward(imitator.policy, imitator.settings, generator, expert)
    rollout = dataclasses.replace(
        bandit_rollout(imitator.policy),
        inputs=Inputs(torch.ones(64, 1)),
        last_inputs=Inputs(torch.tensor([[2.0]] * 16 + [[-2.0]] * 48)),
        rewards=torch.zeros(64),
    )
    for _ in range(60):
        rewards = transform(rollout, {}).rewards
    return rewards[0].item(), rewards[-1].item()


def test_the_terminal_state_that_is_reached_counts_for_a_whole_horizon():
    same, other = terminal_rewards(final=2)
    assert same == pytest.approx(10 * np.log(4), abs=3) and other < -20


def test_ending_costs_nothing_if_the_file_lacks_the_experts_terminal_state():
    assert terminal_rewards(final=1) == pytest.approx((0, 0), abs=1)


def test_without_gail_actions_the_next_observation_is_not_read_either():
    same, other = terminal_rewards(final=2, gail_actions=False)
    assert same == pytest.approx(other, abs=1e-4)


@pytest.fixture
def files(tmp_path):
    path = write(tmp_path / "whole.npz", Echo(), echo(1, 0), ticks=6)
    return path, without_actions(path)


@pytest.mark.parametrize("algorithm", ["bc", "advil", "sqil", "adril", "ppo", "sac", "gail"])
def test_what_needs_actions_names_the_file_and_the_fix(algorithm, files):
    clones = algorithm in ("ppo", "sac", "gail")
    who, fix = ("cloning", "cloning_demos") if clones else (algorithm, "-a gail|algorithm")
    with pytest.raises(trainers.UserError, match=rf"seen\.npz has no actions, and {who} .*({fix})"):
        learn(Echo(), algorithm, files, updates=1, **{"cloning": 1} if clones else {})


def test_with_mixed_files_cloning_has_its_own_and_gail_reads_no_action(files, caplog):
    def weights(*demos):
        more = {"cloning": 1, "cloning_demos": files[:1], "gail_demos": demos}
        return learn(Echo(), "gail", files, updates=2, **more).policy.state_dict()

    torch.testing.assert_close(weights(*files), weights(files[1], files[1]), rtol=0, atol=0)
    assert caplog.text.count("seen.npz lacks actions") == 1


@slow
@pytest.mark.parametrize("algorithm", ["ppo", "poca", "sac"])
def test_it_takes_every_kind_of_sensor(algorithm, tmp_path):
    with np.load(without_actions(write(tmp_path / "a.npz", Everything(), echo(1, 2)))) as file:
        entries = dict(file)
    for name in entries.keys() & {f"observations_{number}" for number in range(9)}:
        entries[name][-1] = entries[name][-2]  # so that terminal states are left out
    np.savez(tmp_path / "a.npz", **entries)
    more = {"prefill_steps": 4} if algorithm == "sac" else {"rollout": 8, "epochs": 1}
    more |= {"gail_weight": 1, "updates": 2, "batch_size": 8, "hidden": [4]}
    assert np.isfinite(
        learn(Everything(), algorithm, tmp_path / "a.npz", **more).history[-1]["gail_loss"]
    )


@pytest.fixture
def cart(troupe, tmp_path):
    troupe("--load cartpole --iter 2 --max-step 10 --record cart.npz")
    without_actions(tmp_path / "cart.npz")
    return f"{POLE} --set gail_weight=1"


@slow
@pytest.mark.parametrize("line", ["-a gail --set rollout=8 --set overlap=true", SAC])
def test_a_resumed_run_equals_an_uninterrupted_one(troupe, cart, monkeypatch, line):
    line += f" {cart} --demos seen.npz --train-frame 100"
    assert troupe(f"{line} -n alone")[0] == 0
    signal_at(monkeypatch, 19)
    monkeypatch.setattr(collector, "PATIENCE", math.inf)
    assert [troupe(f"{line} -n a")[0], troupe("--resume -n a")[0]] == [130, 0]
    assert_same("a", "alone")


def test_a_run_can_change_to_files_of_the_other_kind(troupe, cart):
    assert troupe(f"{cart} -n a --set rollout=4 --demos cart.npz -t 1")[0] == 0
    for line in (
        "--resume -n a --demos seen.npz -t 2",
        f"{cart} --load a -n b --demos cart.npz -t 1",
    ):
        status, _, err = troupe(line)
        assert (status, "discriminator of agent has other inputs" in err) == (0, True), err
