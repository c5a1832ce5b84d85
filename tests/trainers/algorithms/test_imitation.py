"""The imitation algorithms: their update rules, and tasks whose answers are known."""

import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import trainers
from envs import Step
from tests.trainers.algorithms.test_replay_learning import PACES, Masked
from tests.trainers.networks.test_recurrent import Recall
from tests.trainers.toys import IMITATION, Echo, Toy, bandit_rollout, build, spec, stir, vector
from tests.trainers.training.test_hardware import Everything, device  # noqa: F401 (a fixture)
from trainers.algorithms.sqil import MixedReplayBuffer
from trainers.batches import Episode, Inputs, OfflineBatch, join_sequences, one_hot_actions
from trainers.config.merge import Layer, merge
from trainers.demonstrations import npz, reading
from trainers.demonstrations.episodes import Demonstrations
from trainers.demonstrations.recorder import Recorder
from trainers.experience.expert import ExpertBuffer
from trainers.networks.mlp import MLP
from trainers.rewards.gail import GAILReward
from trainers.training.collector import LocalCollector, OfflineCollector
from trainers.training.trainer import Trainer

REPLAY_SETTINGS = {"hidden": [32], "lr": 1e-2, "gamma": 0.5, "batch_size": 64, "updates": 300}
REPLAY_SETTINGS |= {
    "updates_per_frame": 0.1,
    "prefill_steps": 300,
    "alpha": 0.05,
    "target_period": 20,
}
QUICK = {
    "bc": {"hidden": [32], "lr": 1e-2, "updates": 200},
    "advil": {"hidden": [32], "lr": 3e-3, "critic_lr": 1e-2, "updates": 300, "batch_size": 64},
    "gail": {"hidden": [32], "lr": 1e-2, "gail_lr": 1e-2, "gamma": 0.5, "updates": 20},
    "sqil": REPLAY_SETTINGS,
    "adril": REPLAY_SETTINGS | {"round_frames": 500},
}
QUICK["gail"] |= {"rollout": 16, "epochs": 4}


def write(path, env, expert, ticks=60):
    """`expert` gives the actions for the waiting agents' observations."""
    recorder, step = Recorder(env.specs["agent"]), env.reset()["agent"]
    for _ in range(ticks):
        recorder.add(step, step.slots[: len(step.terminated)].tolist())
        actions = np.float32(expert(step.observations["observation"][len(step.terminated) :]))
        recorder.add_actions(step, actions)
        step = env.step({"agent": actions})["agent"]
    npz.write(path, Demonstrations("", recorder.episodes(), recorder.spec, "agent"))
    return path


def expert_buffer(episodes, policy):
    return ExpertBuffer(episodes, policy.buffer_spec(), policy, 0)


def echo(continuous, branches):
    return lambda seen: np.hstack([seen[:, :1]] * continuous + [seen[:, 1:] > 0] * branches)


def learn(env, algorithm, demos, **settings):
    settings = QUICK.get(algorithm, {}) | settings
    return trainers.train(env, algorithm, demos=demos, progress=False, **settings)


def score(result, env):
    return trainers.evaluate(result.policy, env, episodes=64).return_mean


@pytest.mark.parametrize(
    ("algorithm", "continuous"), [*((name, 1) for name in IMITATION), ("sqil", 0), ("adril", 0)]
)
def test_it_matches_an_expert_whose_agents_act_on_different_ticks(algorithm, continuous, tmp_path):
    env = Masked(continuous, (2, 3), PACES)
    demos = write(tmp_path / "a.npz", env, echo(continuous, 2))
    assert score(learn(env, algorithm, demos), env) > 4.2  # ignoring the observations earns 2.5


@pytest.mark.parametrize(
    ("continuous", "given", "activation"),
    [(1, {}, "relu"), (0, {}, "normalized_relu"), (0, {"activation": None}, "relu")],
)
def test_sqils_activation_follows_its_actions_in_every_use(continuous, given, activation, tmp_path):
    env = Masked(continuous, (2, 3), PACES)
    demos, run = write(tmp_path / "a.npz", env, echo(continuous, 2)), tmp_path / "run"
    place = {"name": run.name, "store_dir": tmp_path}
    first = learn(env, "sqil", demos, updates=2, **place, **given).policy
    policies = [
        first,
        trainers.load(run),
        learn(env, "sqil", demos, updates=1, load=run).policy,
        learn(env, "sqil", demos, updates=3, resume=True, **place).policy,
    ]
    if not given:
        policies.append(
            learn(env, "sqil", demos, updates=1, load=run, activation=activation).policy
        )
    for policy in policies:
        assert {it._activation for it in policy.modules() if isinstance(it, MLP)} == {activation}


class Noise(Echo):
    def reward(self, seen, actions):
        return np.random.default_rng().normal(0, 100, len(seen))


@pytest.mark.parametrize("algorithm", IMITATION)
def test_the_environments_reward_never_reaches_the_weights(algorithm, tmp_path):
    demos = write(tmp_path / "a.npz", Echo(), echo(1, 0))
    policies = [learn(env, algorithm, demos, updates=3).policy for env in (Echo(), Noise())]
    assert torch.equal(*map(vector, policies))
    assert not torch.equal(
        vector(policies[0]), vector(learn(Echo(), algorithm, demos, updates=1).policy)
    )


def test_with_a_reward_scale_gail_is_mixed_with_the_environments(tmp_path):
    demos = write(tmp_path / "a.npz", Echo(), lambda seen: -seen[:, :1])  # the worst there is
    result = learn(Echo(paces=PACES), "gail", demos, reward_scale=1, gail_weight=0.05)
    assert score(result, Echo()) > 4


class Door(Toy):
    """Choice 1 ends the episode. Nothing is seen, and a step earns 1, up to 20."""

    def __init__(self):
        super().__init__(0, (2,), paces=(1,) * 32, length=20)

    def reward(self, seen, actions):
        self.left = np.zeros(len(self.paces), bool)
        self.left[self.waiting] = actions[:, 0] == 1
        self.ages[self.left] = 20
        return np.ones(len(seen))

    def report(self, due):
        step = super().report(due)["agent"]
        left = self.left[step.slots[: len(step.terminated)]] if self.tick else step.terminated
        seen = {"observation": 0 * step.observations["observation"]}
        return {"agent": Step(step.slots, seen, step.rewards, left)}


@pytest.mark.parametrize("algorithm", ["gail", "sqil", "adril"])
@pytest.mark.parametrize(("choice", "length"), [(0, 20), (1, 1)])
def test_it_stays_or_leaves_as_the_expert_does(algorithm, choice, length, tmp_path):
    demos = write(tmp_path / "a.npz", Door(), lambda seen: np.full((len(seen), 1), choice))
    more = {"updates": 6} if algorithm == "gail" else {"updates": 150}
    assert score(learn(Door(), algorithm, demos, gamma=0.9, **more), Door()) == length


class Untouched(Echo):
    def reset(self):
        raise AssertionError

    step = reset


@pytest.mark.parametrize("algorithm", ["bc", "advil"])
def test_it_takes_no_step_in_the_environment(algorithm, tmp_path):
    demos = write(tmp_path / "a.npz", Echo(), echo(1, 0))
    result = learn(Untouched(), algorithm, demos)
    assert (result.frames, score(result, Echo()) > 4.5) == (0, True)


def train_bc(path, **settings):
    config = merge("toy", "gymnasium", [Layer({"algorithm": "bc", **QUICK["bc"], **settings})])
    trainer = Trainer(OfflineCollector(Echo()), config, demos=[reading.read(str(path))])
    return trainer, [row["held_out_likelihood"] for rows in trainer.ticks() for row in rows]


def test_bcs_held_out_likelihood_rises(tmp_path):
    _, curve = train_bc(write(tmp_path / "a.npz", Echo(), echo(1, 0)), lr=3e-4, updates=300)
    assert curve[0] < curve[1] < curve[2]


def test_bc_stops_early_on_a_random_expert_and_keeps_its_best_weights(tmp_path):
    noise = np.random.default_rng(0).uniform
    path = write(tmp_path / "a.npz", Echo(), lambda seen: noise(-1, 1, (len(seen), 1)), ticks=6)
    settings = {"held_out": 0.5, "patience": 2, "batch_size": 32, "log_std": -0.5}
    trainer, curve = train_bc(path, updates=5000, **settings)
    assert trainer.stopped_early() and np.argmax(curve) == len(curve) - 3
    best, _ = train_bc(path, updates=100 * (len(curve) - 2), **settings)
    assert torch.equal(*(vector(run.policies()["agent"]) for run in (trainer, best)))


def test_the_normalizer_is_updated_from_the_demonstrations_once_even_if_it_is_off(
    tmp_path, monkeypatch
):
    calls = []
    monkeypatch.setattr(ExpertBuffer, "update_normalizer", lambda buffer: calls.append(buffer))
    train_bc(write(tmp_path / "a.npz", Echo(), echo(1, 0)), normalize=False, updates=200)
    assert len(calls) == 1


def test_held_out_episodes_are_whole_and_are_never_learned_from():
    policy = build("bc", spec(1, 1)).policy
    episodes = [
        Episode([np.full((9, 1), index, "f")], np.zeros((8, 1), "f"), False) for index in range(10)
    ]
    expert = expert_buffer(episodes, policy)
    held_out = expert.hold_out(0.2)
    kept, held = (
        {*buffer.sample(500).inputs.vector.flatten().tolist()} for buffer in (expert, held_out)
    )
    assert (len(kept), len(held), kept & held) == (8, 2, set())


def test_of_a_lone_episode_the_end_is_held_out():
    episode = Episode([np.arange(11, dtype="f")[:, None]], np.zeros((10, 1), "f"), False)
    expert = expert_buffer([episode], build("bc", spec(1, 1)).policy)
    held, kept = (
        buffer.sample(99).inputs.vector.unique().tolist()
        for buffer in (expert.hold_out(0.2), expert)
    )
    assert (kept, held) == ([*range(8)], [8, 9])


def test_recurrent_bc_recalls_a_cue(tmp_path):
    env = Recall()
    demos = write(
        tmp_path / "a.npz", env, lambda seen: (env.cues[env.waiting, None] > 0) * seen[:, 1:]
    )
    memory = {"rnn": True, "memory_size": 8, "sequence_length": 6, "updates": 600}
    assert score(learn(env, "bc", demos, **memory), env) > 0.9


class SteadyRecall(Recall):
    """With a continuous action, whose sign should be the cue's."""

    def __init__(self):
        super().__init__()
        self.specs = {"agent": spec(2, 1)}

    def marks(self, actions, cues):
        return actions[:, 0] * cues > 0


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        ("sqil", Recall),
        pytest.param("adril", Recall, marks=pytest.mark.slow),
        pytest.param("sqil", SteadyRecall, marks=pytest.mark.slow),
    ],
)
def test_recurrent_sqil_and_adril_recall_a_cue(algorithm, task, tmp_path):
    env = task()

    def expert(seen):
        cues = env.cues[env.waiting, None]
        return (cues > 0) * seen[:, 1:] if task is Recall else 0.7 * cues

    demos = write(tmp_path / "a.npz", env, expert)
    memory = {"rnn": True, "memory_size": 8, "sequence_length": 6, "burn_in": 5, "updates": 600}
    memory |= {} if task is Recall else {"lr": 3e-3}
    assert score(learn(env, algorithm, demos, **memory), env) > 0.9


def test_joined_sequences_give_the_outputs_of_each_half():
    sqil = build("sqil", spec(3, 0, (2,)), rnn=True, sequence_length=3, burn_in=2, batch_size=12)
    policy, random = stir(sqil.policy, 0.1), np.random.default_rng(0)

    def half():
        actions = random.integers(2, size=(5, 1)).astype("f")
        episode = Episode([random.random((6, 3), "f")], actions, True)
        return expert_buffer([episode], policy).sample_for(sqil.learner.settings)

    def outputs(batch):
        now, later = (policy.returns(x).flatten(1) for x in (batch.inputs, batch.next_inputs))
        return torch.column_stack([now, later, batch.choices, batch.weights]).view(3, -1, 6)

    halves = half(), half()
    assert_close(outputs(join_sequences(*halves)), torch.cat([*map(outputs, halves)], 1))


@pytest.mark.parametrize(
    "head",
    [{}, {"distribution": "beta"}, {"distribution": "tanh_normal", "discrete": "gumbel_softmax"}],
)
def test_the_likeliest_actions_are_the_typical_ones(head):
    shape = dataclasses.replace(spec(3, 1, (3, 2)), switches=1)
    policy = stir(build("ppo", shape, log_std=-3, **head).policy, 0.1)
    distribution = policy.distribution(Inputs(torch.ones(1, 3)), None)
    grid = torch.cartesian_prod(torch.linspace(-1, 1, 401), torch.arange(3.0), torch.arange(2.0))
    each = policy.distribution(Inputs(torch.ones(len(grid), 3)), None)
    densities = each.action_log_prob(grid).exp()
    actions = one_hot_actions(grid, shape)
    mean = (densities[:, None] * actions).sum(0) / densities.sum()
    assert_close(mean, distribution.mean_action()[0], atol=0.01, rtol=0)


def test_without_its_cloning_term_advils_critic_alone_moves_the_policy_to_the_expert():
    imitator = build("advil", spec(1, 1), hidden=(16,), gap_weight=0, lr=1e-3, critic_lr=3e-2)
    episode = Episode([np.ones((9, 1), "f")], np.full((8, 1), 0.6, "f"), False)
    expert = expert_buffer([episode], imitator.policy)
    assert abs(imitator.policy.act([1])[0]) < 0.05
    for step in range(400):
        imitator.update(OfflineBatch(expert.sample(8)), step / 400)
    assert imitator.policy.act([1])[0] == pytest.approx(0.6, abs=0.05)


def gail_rewards(ends, own_ends):
    """The rewards of rows that see 1 and -1, after training against an expert that sees 1."""
    imitator = build("gail", spec(1, 1), hidden=(16,), gail_lr=0.02, gail_actions=False, gamma=0.9)
    episode = Episode([np.ones((2, 1), "f")], np.zeros((1, 1), "f"), ends)
    expert, generator = expert_buffer([episode], imitator.policy), torch.Generator().manual_seed(0)
    transform = GAILReward(imitator.policy, imitator.settings, generator, expert)
    seen = torch.tensor([[1.0]] * 16 + [[-1.0]] * 48)
    rollout = dataclasses.replace(
        bandit_rollout(imitator.policy),
        inputs=Inputs(seen),
        rewards=torch.zeros(64),
        terminal=torch.full((64,), own_ends),
    )
    for _ in range(100):
        rewards = transform(rollout, {}).rewards
    return rewards[0].item(), rewards[-1].item()


def test_the_gail_reward_is_the_log_density_ratio_of_expert_to_learner():
    shared, own = gail_rewards(False, False)
    assert shared == pytest.approx(np.log(4), abs=0.3) and own < -2


def test_a_terminal_state_is_rewarded_for_a_whole_horizon_with_either_sign():
    assert gail_rewards(True, True)[0] == pytest.approx(10 * np.log(4), abs=3)
    assert gail_rewards(False, True)[0] < -20


def sample_batch(name, frames, ends=False, **settings):
    """A batch, in which the expert sees -1 and the learner sees the count of its decisions."""
    imitator = build(
        name, spec(1, 0, (2,)), normalize=False, prefill_steps=0, gamma=0.9, **settings
    )
    episode = Episode([np.full((2, 1), -1, "f")], np.zeros((1, 1), "f"), ends)
    policy, expert = imitator.policy, expert_buffer([episode], imitator.policy)
    replay = MixedReplayBuffer(policy.buffer_spec(), policy, imitator.learner.settings, expert)
    for frame in range(frames + 1):
        seen = {"observation": np.full((1, 1), frame, "f")}
        replay.add(Step(np.zeros(1, int), seen, np.full(1, 99, "f"), np.zeros(0, bool)))
    [batch] = replay.batches(0, 1, None)
    return batch.inputs.vector[:, 0], batch


def test_sqils_batches_are_half_the_experts_at_1_and_half_its_own_at_0():
    seen, batch = sample_batch("sqil", 35)
    assert (seen < 0).sum() == len(seen) / 2 == 128
    assert torch.equal(batch.rewards, (seen < 0).float())
    assert sample_batch("sqil", 35, ends=True)[1].rewards.unique().tolist() == pytest.approx(
        [0, 10]
    )


@pytest.mark.parametrize(("frames", "past"), [(5, 0), (15, 1), (45, 4)])
def test_adril_penalizes_past_rounds_as_much_however_many_there_are(frames, past):
    seen, batch = sample_batch("adril", frames, round_frames=10, balanced=True)
    assert_close(batch.rewards, torch.where(seen < 0, 1, -1.0 * (seen < 10 * past)))


@pytest.mark.parametrize("frames", [5, 45])
def test_adrils_past_rounds_cancel_the_experts_reward_whatever_their_size(frames):
    seen, batch = sample_batch("adril", frames, round_frames=5)
    assert (batch.rewards * batch.weights).sum() == pytest.approx(0, abs=1e-4)
    assert batch.rewards[seen < 0].unique().tolist() == [1]


def test_unbalanced_halves_are_weighted_by_their_sizes():
    seen, batch = sample_batch("adril", 3, balanced=False)
    assert_close(batch.weights, torch.where(seen < 0, 0.5, 1.5))


def test_cloning_beside_ppo_teaches_what_no_reward_does(tmp_path):
    demos, settings = write(tmp_path / "a.npz", Echo(), echo(1, 0)), {"rollout": 8, "epochs": 4}
    result = learn(Toy(), "ppo", demos, updates=20, cloning=30, **settings)
    assert score(result, Echo()) > 4.5


@pytest.mark.parametrize(
    "algorithm",
    [pytest.param(name, marks=pytest.mark.slow if name == "gail" else ()) for name in IMITATION],
)
def test_it_takes_every_kind_of_sensor_on_any_device(algorithm, device, tmp_path):  # noqa: F811
    demos = [reading.read(str(write(tmp_path / "a.npz", Everything(), echo(1, 2))))]
    settings = {"algorithm": algorithm, "device": device, "updates": 2, "batch_size": 8}
    settings |= {"hidden": [4], "on_policy": {"rollout": 4, "epochs": 1, "cloning": 1}}
    config = merge("toy", "gymnasium", [Layer(settings | {"off_policy": {"prefill_steps": 4}})])
    collector = OfflineCollector if config.is_offline else LocalCollector
    trainer = Trainer(collector(Everything()), config, demos=demos)
    list(trainer.ticks())
    assert trainer.total("updates") == 2
    assert str(trainer.learners["agent"].algorithm.policy.device) == device
