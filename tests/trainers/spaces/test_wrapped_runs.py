"""Runs behind NormalizeObservation and NormalizeReward."""

import json

import numpy as np
import onnxruntime
import pytest
from gymnasium import wrappers

import envs
import trainers
from envs import UserError
from tests.envs.spaces.habits import Gauge, normalized, single_file_ppo
from tests.trainers.api.small import StopAt, same, train
from trainers.training.playing import record_video

LEARNS = {"frames": 1024, "copies": 4, "rollout": 16, "lr": 0.01, "hidden": [8], "epochs": 4}
RAW = np.float32([[900, 5], [1100, 5], [880, 4], [1120, 6]])


def run_model(path, observations):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: observations})


@pytest.fixture(scope="module")
def learned():
    return train(normalized, **LEARNS, eval_episodes=8)


def test_evaluations_tests_act_and_exports_all_use_the_statistics_of_training(learned, troupe):
    assert learned.return_mean == 4
    learned.policy.save("gauge.pt")
    status, out, _ = troupe("-i --load gauge.pt --iter 8 --json --export gauge.onnx")
    assert (status, json.loads(out.splitlines()[-1])["return_mean"]) == (0, 4)
    assert run_model("gauge.onnx", RAW)[0].tolist() == [0, 1, 0, 1]
    assert trainers.load("gauge.pt").act(RAW).tolist() == [0, 1, 0, 1]


def test_a_model_for_unity_standardizes_too(learned):
    session = onnxruntime.InferenceSession(learned.policy.export("a.onnx", package_version="4.0.1"))
    inputs = {"obs_0": RAW, "action_masks": np.ones((4, 2), np.float32)}
    [actions] = session.run(["deterministic_discrete_actions"], inputs)
    assert actions.ravel().tolist() == [0, 1, 0, 1]


def test_act_takes_a_normalized_observation_if_it_is_told(learned, caplog):
    assert learned.policy.act([[-1, 0], [1, 0]], normalized=True).tolist() == [0, 1]
    assert not caplog.messages
    learned.policy.act([1, 0])
    assert "add normalized=True" in caplog.text


def test_a_policy_plays_without_its_wrapper_but_does_not_train_on_without_it(learned):
    assert trainers.evaluate(learned.policy, Gauge).return_mean == 4
    with pytest.raises(UserError, match="learned behind a wrapper with running statistics"):
        train(Gauge, load=learned.policy, frames=8)


def test_a_users_instance_is_frozen_in_tests_and_videos_and_then_left_as_it_was(learned, tmp_path):
    instance, seen = normalized(), []
    own, render = instance.obs_rms, instance.render
    instance.render = lambda: seen.append(instance.obs_rms.mean[0]) or render()
    assert trainers.evaluate(learned.policy, instance).return_mean == 4
    with envs.make(instance) as env:
        record_video({"agent": learned.policy}, env, tmp_path / "a.mp4", seconds=0.2)
    assert seen[-1] == seen[0] == pytest.approx(1000, rel=0.03)
    assert (instance.obs_rms, own.count) == (own, 1e-4)
    instance.reset()
    assert own.count > 1


def test_copies_share_their_statistics():
    made = []

    def make():
        offset = 100 * len(made)  # so that they would never agree by themselves
        shifted = wrappers.TransformObservation(Gauge(), lambda x: x + offset, None)
        made.append(wrappers.NormalizeObservation(shifted))
        return made[-1]

    train(make, frames=512, copies=2, rollout=16)
    means = [env.obs_rms.mean[1] for env in made if env.obs_rms.count > 100]
    assert means[1] == pytest.approx(means[0], abs=20)


def test_fine_tuning_continues_from_the_stored_statistics(learned):
    tuned = train(normalized, load=learned.policy, frames=16, copies=2, rollout=8).policy
    before, after = (each.spec.wrappers.moments["obs_rms"] for each in (learned.policy, tuned))
    assert after.count - before.count == pytest.approx(8 + 2 + 1)  # steps, and three resets


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_resume_is_exact(algorithm, caplog):
    settings = {"frames": 200, "copies": 2, "eval_episodes": 2, "eval_frequency": 50}
    whole = train(single_file_ppo, algorithm, **settings)
    train(single_file_ppo, algorithm, name="a", callbacks=StopAt(2), **settings)
    resumed = train(name="a", resume=True, eval_episodes=2)
    assert "afresh" not in caplog.text
    assert same(resumed.policy, whole.policy)
    assert resumed.policy.spec.wrappers == whole.policy.spec.wrappers
    assert resumed.return_mean == whole.return_mean


def test_evaluations_behind_normalize_reward_are_in_the_tasks_units():
    def make():
        return wrappers.NormalizeReward(wrappers.TransformReward(Gauge(), lambda _: 100.0))

    result = train(make, frames=64, copies=2, eval_episodes=2)
    assert result.policy.spec.wrappers.moments["return_rms"].variance[0] > 1000
    assert result.return_mean == pytest.approx(400)


def test_a_resume_with_other_copies_keeps_the_statistics():
    before = train(normalized, name="a", frames=160, copies=2).policy.spec.wrappers
    after = train(name="a", resume=True, frames=161, copies=3).policy.spec.wrappers
    assert after.moments["obs_rms"].count > before.moments["obs_rms"].count


def test_an_export_clips_and_stacks_as_the_wrappers_do():
    def make():
        return wrappers.FrameStackObservation(single_file_ppo(), 2)

    policy = train(make, frames=64, copies=2, normalize=False).policy
    moments = policy.spec.wrappers.moments["obs_rms"]
    raw = np.random.default_rng(0).normal([1000, 5], [300, 3], (200, 2, 2)).astype(np.float32)
    seen = ((raw - moments.mean) / np.sqrt(moments.variance)).clip(-1.5, 1.5)
    expected = policy.act(seen, normalized=True).tolist()
    assert policy.act(raw).tolist() == run_model(policy.export("a.onnx"), raw)[0].tolist()
    assert (policy.act(raw).tolist(), {*expected}) == (expected, {0, 1})


def test_wrappers_that_a_model_cannot_hold_are_frozen_in_tests_and_named_in_its_metadata(caplog):
    def make():
        return wrappers.TransformObservation(normalized(), np.tanh, None)

    policy = train(make, **LEARNS).policy
    assert trainers.evaluate(policy, make).return_mean == 4
    session = onnxruntime.InferenceSession(policy.export("a.onnx"))
    statistics = json.loads(session.get_modelmeta().custom_metadata_map["wrapper_statistics"])
    assert statistics["obs_rms"]["mean"] == pytest.approx([1000, 5], rel=0.05)
    assert "leaves out the wrappers" in caplog.text
    with pytest.raises(UserError, match="Give it the same wrappers"):
        trainers.evaluate(policy, Gauge)


def test_a_clone_takes_the_statistics_of_its_demonstrations(learned, troupe):
    learned.policy.save("gauge.pt")
    assert troupe("--load gauge.pt --record gauge.npz --iter 16")[0] == 0
    clone = trainers.train(normalized, "bc", demos="gauge.npz", updates=60, lr=0.01, progress=False)
    assert (clone.return_mean, clone.policy.act(RAW).tolist()) == (4, [0, 1, 0, 1])
    bare = trainers.train(Gauge, "bc", demos="gauge.npz", updates=60, lr=0.01, progress=False)
    assert bare.return_mean == 4
