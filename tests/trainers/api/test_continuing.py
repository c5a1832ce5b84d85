"""Resuming and fine-tuning, and the files that a policy writes."""

import copy
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import trainers
from tests.trainers import toys
from tests.trainers.algorithms.test_teams import Pair
from tests.trainers.api.small import StopAt, same, train
from tests.trainers.runs import learned
from tests.trainers.toys import Echo, stir, vector
from trainers import UserError
from trainers.checkpoint.format import Checkpoint

POLE = {"env": "CartPole-v1", "copies": 2}


def test_a_resume_takes_all_from_the_run_and_continues_exactly():
    train(**POLE, algorithm="a2c", frames=96, lr=0.01, name="whole")
    train(**POLE, algorithm="a2c", frames=96, lr=0.01, name="cut", callbacks=StopAt(2))
    result = train(name="cut", resume=True)
    assert learned("cut") == learned("whole")
    assert [row["frames"] for row in result.history] == [16, 32, 48, 64, 80, 96]
    assert train("CartPole-v1", name="cut", resume=True, frames=128).frames == 128


@pytest.mark.parametrize(
    "given", [lambda: lambda: toys.Sign(), toys.Sign], ids=["maker", "instance"]
)
def test_an_object_that_is_given_again_resumes_exactly(given):
    train(given(), updates=3, name="whole")
    train(given(), updates=3, name="cut", callbacks=StopAt(1))
    train(given(), name="cut", resume=True)
    assert learned("cut") == learned("whole")


def test_a_finished_run_returns_its_policy():
    first = train(**POLE, updates=1, name="a")
    assert same(train(name="a", resume=True).policy, first.policy)


def test_an_environment_that_cannot_be_remade_must_be_given_again():
    train(lambda: toys.Sign(), updates=1, copies=1, name="a")
    with pytest.raises(UserError, match="was made in Python"):
        train(name="a", resume=True, updates=2)


def test_every_form_of_load_starts_from_the_same_state():
    first = train(**POLE, updates=2, normalize_rewards=True, name="a")
    before, saved = vector(first.policy), first.policy.save("a.pt")
    forms = ["a", "save_model/a", first.checkpoint, saved, first, first.policy, first.policies]
    forms += [copy.deepcopy(first.policy), trainers.load("a")]
    for number, form in enumerate(forms):
        train(**POLE, load=form, updates=1, rollout=8, normalize_rewards=True, name=f"{number}")
        assert learned(f"{number}") == learned("0"), form
    assert torch.equal(vector(first.policy), before)


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_a_policy_is_loaded_and_saved_with_its_present_weights(algorithm):
    policy = stir(train(Echo(), algorithm, updates=1).policy)
    for each in policy, pickle.loads(pickle.dumps(policy)):
        assert same(trainers.load(each.save("a.pt")), policy)
        assert same(train(Echo(), load=each, updates=1, lr=0).policy, policy)


def test_a_pickled_policy_leaves_its_critic_behind():
    policy = train(Echo(), updates=1, hidden=[128, 128]).policy
    assert len(pickle.dumps(policy.provenance)) < 5000 < 4 * len(vector(policy))


def test_a_callback_saves_the_policy_of_the_moment():
    copies = []

    class Keep(trainers.Callback):
        def on_update(self, run, metrics):
            copies.append(copy.deepcopy(run.policies["agent"]))
            run.policies["agent"].save(f"kept/{run.updates}.pt")

    result = train(Echo(), updates=2, callbacks=Keep)
    assert same(trainers.load("kept/1.pt"), trainers.load(copies[0].save("copy.pt")))
    assert not same(trainers.load("kept/1.pt"), result.policy)
    assert same(trainers.load("kept/2.pt"), result.policy)


def test_the_command_tests_and_exports_a_saved_policy(troupe, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    policy = stir(train(**POLE, updates=1).policy)
    assert policy.save("~/new/a.pt") == tmp_path / "home/new/a.pt"
    assert troupe("-i --iter 1 --load ~/new/a.pt")[0] == 0
    assert troupe("--load ~/new/a.pt --export command.onnx")[0] == 0
    model = policy.export(Path("new/a.onnx"))
    assert model.read_bytes() == Path("command.onnx").read_bytes()
    assert onnxruntime.InferenceSession(model).get_inputs()


def test_saving_a_policy_from_elsewhere_does_not_make_it_trusted():
    result = train(f"{toys.__file__}:Sign", copies=1, updates=1)
    shutil.copy(result.policy.save("theirs/a.pt"), "gift.pt")
    gift = trainers.load("gift.pt")
    for form in gift, gift.save("mine.pt"):
        with pytest.raises(UserError, match="written elsewhere"):
            train(load=form, updates=1)
        with pytest.raises(UserError, match="written elsewhere"):
            trainers.evaluate(form)
    assert trainers.evaluate(gift, toys.Sign, 1).length_mean == 5


def test_a_run_in_store_dir_comes_before_a_pretrained_one():
    own = train(**POLE, updates=1, name="cartpole", store_dir=Path("store")).policy
    assert same(trainers.load("cartpole", store_dir="store"), own)
    assert trainers.evaluate("cartpole", store_dir="store").return_mean < 400
    assert train(load="cartpole", updates=1, rollout=4, lr=0).policy.act([0, 0, 0.1, 0.1]) == 1


@pytest.mark.slow
def test_one_member_of_a_team_can_be_saved_and_trained_on():
    small = {"updates": 1, "prefill_steps": 16, "batch_size": 8}
    policies = trainers.train(Pair(), "ma_ddpg", hidden=[4], progress=False, **small).policies
    name, policy = next(iter(policies.items()))
    assert [*Checkpoint.read(policy.save("one.pt")).behaviors] == [name]
    for form in "one.pt", policies:
        assert same(train(Pair(), load=form, lr=0, **small).policies[name], policy)


def test_act_samples_the_policys_distribution_from_its_own_generator():
    policy, rows = train(Echo(), updates=1, lr=0, log_std=-2).policy, np.zeros((4000, 2))
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    policy.reset(seed=1)
    actions = policy.act(rows, deterministic=False)
    assert actions.std() == pytest.approx(np.exp(-2), rel=0.05)
    assert actions.mean() == pytest.approx(policy.act(rows[0])[0], abs=0.01)
    assert (policy.act(rows, deterministic=False) != actions).all()
    policy.reset(seed=1)
    assert (policy.act(rows, deterministic=False) == actions).all()
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (np.random.get_state()[1] == before[1]).all()


def test_sampling_obeys_masks_and_never_explores():
    rows = np.zeros((200, 2))
    policy = train(Echo(0, (3,)), updates=1).policy
    assert {*policy.act(rows, [[1, 0, 1]] * 200, deterministic=False).flat} == {0, 2}
    greedy = train(Echo(0, (3,)), "dqn", updates=1).policy
    assert (greedy.act(rows, deterministic=False) == greedy.act(rows)).all()
