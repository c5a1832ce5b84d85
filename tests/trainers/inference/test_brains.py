"""-i --load Brain.onnx. Expected actions are worked out by hand, or come from a checkpoint."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import trainers
from tests.envs.unity import packages
from tests.envs.unity.packages import buffer, floats, grey_png, one_tag_png, table
from tests.envs.unity.scripted import actions, decides, ends, png, vector
from tests.trainers.inference.models import (
    answers,
    in_editor,
    linear,
    model,
    node,
    one_step_episodes,
)

QUICK = "-a vpg --set rollout=8 --set hidden=4 --set lr=0.05 --set video_seconds=0"


def test_a_brain_is_scored_in_the_editor_and_its_recording_can_be_cloned(troupe):
    onnx.save(linear(), "Brain.ONNX")
    line = "-i --load Brain.ONNX --iter 40 --record b.npz --json"
    player, out, _ = in_editor(troupe, line, one_step_episodes())
    assert answers(player)[:40] == [[[0.25]]] * 40
    assert json.loads(out.splitlines()[-1])["return_mean"] == 1
    assert troupe("-a bc --demos b.npz -n clone -t 30 --set hidden=8 --set lr=0.01")[0] == 0
    assert trainers.load("clone").act({"obs_0": [0.5]}) == pytest.approx([0.25], abs=0.05)


def test_an_export_acts_as_its_checkpoint_on_every_package(troupe):
    sensors = [floats, buffer, table, one_tag_png, grey_png]
    shapes = packages.SHAPES | {floats: (8, 9, 6)}

    def play(line, package):
        scene = packages.scene(package, sensors, shapes)
        player, _, err = in_editor(troupe, f"-u {line}", scene, package=package)
        return np.ravel(answers(player)[:4]), err

    play(f"{QUICK} -n a -t 1", "4.0.1")
    assert troupe("-n a --export old.onnx --set package_version=2.0.1")[0] == 0
    expected, _ = play("-i --deterministic -n a --iter 4", "4.0.1")
    assert np.ptp(expected) > 1e-3
    for package, brain in itertools.product(["2.0.1", "3.0.0", "4.0.1"], ["a/Ball", "old"]):
        played, err = play(f"-i --deterministic --load {brain}.onnx --iter 4", package)
        assert played == pytest.approx(expected, abs=1e-4)
        is_for_other_package = (brain == "old") != (package == "2.0.1")
        assert err.count("would get it scrambled") == 2 * is_for_other_package


@pytest.mark.parametrize("task", ["cartpole", "Pendulum-v1"])
def test_a_gymnasium_policy_exported_for_unity_scores_the_same(task, tmp_path):
    if task == "cartpole":
        policy, task = trainers.load(task), "CartPole-v1"
    else:  # whose actions run from -2 to 2
        policy = trainers.train(task, "vpg", frames=32, rollout=16, copies=1, lr=0.1).policy
    brain = policy.export(tmp_path / "Brain.onnx", package_version="4.0.1")
    options = {"seed": 1, "max_steps": 60, "copies": 2}
    scores = [trainers.evaluate(each, task, 2, **options) for each in (policy, brain)]
    assert scores[1].return_mean == pytest.approx(scores[0].return_mean, rel=1e-4)


def test_each_agent_has_its_own_memory_which_ends_with_its_episode(troupe):
    nodes = [
        node("Unsqueeze", ["obs_0"], ["seen"], axes=[1]),
        node("Add", ["recurrent_in", "seen"], ["recurrent_out"]),
        node("Squeeze", ["recurrent_out"], ["continuous_actions"], axes=[1]),
    ]
    constants = {"version_number": [3], "continuous_action_output_shape": [1]}
    outputs = {"continuous_actions": False, "recurrent_out": False}
    onnx.save(model({"obs_0": [1], "recurrent_in": [1, 1]}, nodes, constants, outputs), "b.onnx")
    first, second = decides(1, 0.125), decides(2, 0.25)
    ticks = [[first, second], [second], [ends(1), second, first], [ends(2), first]]
    player, *_ = in_editor(troupe, "-i --load b.onnx --iter 3", ticks)
    assert answers(player) == [[[0.125], [0.25]], [[0.5]], [[0.75], [0.125]], [[0.25]]]

    brain = trainers.load("b.onnx")
    assert [brain.act([0.25]).item() for _ in range(2)] == [0.25, 0.5]
    brain.reset()
    assert brain.act([0.25]).item() == 0.25


def sampler():
    """N(0, 0.1) and a choice with the odds 1:3, with no deterministic outputs and a fixed seed."""
    nodes = [
        node("RandomNormalLike", ["obs_0"], ["noise"], seed=1.0),
        node("Mul", ["noise", "std"], ["continuous_actions"]),
        node("Mul", ["action_masks", "odds"], ["weights"]),
        node("Log", ["weights"], ["logits"]),
        node("Multinomial", ["logits"], ["discrete_actions"], dtype=7),
    ]
    constants = {"version_number": [3], "std": [0.1], "odds": [1, 3]}
    constants |= {"continuous_action_output_shape": [1], "discrete_action_output_shape": [[2]]}
    outputs = {"continuous_actions": False, "discrete_actions": True}
    return model({"obs_0": [1], "action_masks": [2]}, nodes, constants, outputs)


def test_a_test_samples_by_its_seed_unless_it_is_deterministic(troupe):
    onnx.save(sampler(), "Ball.onnx")

    def play(flags, **fields):
        line, scene = f"-i --load Ball.onnx --iter 20 {flags}", one_step_episodes(**fields)
        return answers(in_editor(troupe, line, scene, brain=actions(1, [2]))[0])[:20]

    assert play("--seed 1") == play("--seed 1 --sample") != play("--seed 2")
    assert play("--deterministic") == [[[0, 1]]] * 20
    Path("t.yaml").write_text("behaviors: {Ball: {network_settings: {deterministic: true}}}")
    assert play("t.yaml") == [[[0, 1]]] * 20
    assert {tick[0][1] for tick in play("", action_mask=[False, True])} == {0}


def test_samples_follow_the_brains_distribution_and_the_seed_of_act(tmp_path):
    onnx.save(sampler(), tmp_path / "b.onnx")
    brain, draws = trainers.load(tmp_path / "b.onnx"), []
    for seed in (1, None, 1):
        brain.reset(seed=seed)
        draws.append(brain.act(np.zeros((4000, 1)), deterministic=False))
    assert (draws[0] == draws[2]).all() and not (draws[0] == draws[1]).all()
    assert draws[0].mean(0) == pytest.approx([0, 0.75], abs=0.02)
    assert draws[0][:, 0].std() == pytest.approx(0.1, rel=0.05)
    assert brain.act([0.0], masks=[True, False]).tolist() == [0, 0]


@pytest.mark.parametrize("output", ["discrete_actions", "action"])
def test_a_brain_of_version_2_gets_joined_vectors_and_gives_log_probabilities(troupe, output):
    nodes = [
        node("Flatten", ["visual_observation_0"], ["pixels"]),
        node("Concat", ["vector_observation", "pixels"], [output], axis=1),
    ]
    constants = {"version_number": [2], "is_continuous_control": [0]}
    constants |= {"action_output_shape": [9], "discrete_action_output_shape": [9]}
    inputs = {"vector_observation": [3], "visual_observation_0": [3, 1, 2], "action_masks": [9]}
    onnx.save(model(inputs, nodes, constants, {output: False}), "b.onnx")
    # The right pixel's green is the fourth number in [C, H, W], and the fifth in [H, W, C].
    picture = png([[[0, 0, 0], [0, 255, 0]]], shape=[3, 1, 2], dimension_properties=[1, 2, 2])

    def play(flags):
        scene = one_step_episodes(vector(0.0, np.log(3)), picture, vector(-99.0))
        line = f"-i --load b.onnx --iter 100 {flags}"
        return np.array(answers(in_editor(troupe, line, scene, brain=actions(0, [3, 6]))[0]))

    assert (play("--deterministic") == [1, 3]).all()
    assert play("")[:, 0, 0].mean() == pytest.approx(0.75, abs=0.13)
    with pytest.raises(trainers.UserError, match="only in a scene"):
        trainers.load("b.onnx").act(
            {"vector_observation": [0, 0, 0], "visual_observation_0": [[[0] * 3] * 2]}
        )


def two_behaviors(second_sensor):
    for one, other in zip(one_step_episodes(), one_step_episodes(second_sensor), strict=True):
        yield {"Striker?team=0": one, "Striker?team=1": one, "Goalie?team=1": other}


def test_a_folder_has_a_brain_for_each_behavior_or_team(troupe):
    Path("brains").mkdir()
    for name, factor in {"Striker": 1, "Striker-team1": 2, "Goalie": -1}.items():
        onnx.save(linear(factor), f"brains/{name}.onnx")
    for name in ("Goalie.onnx.meta", "._Goalie.onnx"):
        Path("brains", name).write_text("left by Unity or macOS")
    player, out, _ = in_editor(troupe, "-i --load brains --iter 2", two_behaviors(vector(0.5)))
    names = "Striker?team=0", "Striker?team=1", "Goalie?team=1"
    assert [answers(player, name)[0] for name in names] == [[[0.5]], [[1.0]], [[-0.5]]]
    assert len(out.splitlines()) == 3
    assert trainers.load("brains", "Goalie").act([0.5]).item() == -0.5


def test_a_runs_folder_for_a_behavior_stands_for_its_latest_brain(troupe):
    Path("run/Ball").mkdir(parents=True)
    for step in (9, 10):
        onnx.save(linear(1 / step), f"run/Ball/Ball-{step}.onnx")
    assert trainers.load("run/Ball").act([1.0]).item() == pytest.approx(0.1)


def test_a_brain_that_does_not_fit_a_behavior_is_refused(troupe):
    onnx.save(linear(), "b.onnx")
    *_, err = in_editor(troupe, "-i --load b.onnx", two_behaviors(vector(1, 2)), status=2)
    assert "not fit 'Goalie?team=1': its observations are obs_0 [2], not obs_0 [1]." in err
    assert "a folder with a <Behavior Name>.onnx for each" in err
    scene, other = one_step_episodes(), actions(0, [2, 3])
    *_, err = in_editor(troupe, "-i --load b.onnx", scene, status=2, brain=other)
    assert "continuous actions are 0, not 1; its discrete branches are [2, 3], not []" in err


def test_nan_never_reaches_the_game(troupe):
    onnx.save(linear(np.nan), "b.onnx")
    player, _, err = in_editor(troupe, "-i --load b.onnx", one_step_episodes(), status=2)
    assert "output of b.onnx is NaN" in err and not answers(player)
