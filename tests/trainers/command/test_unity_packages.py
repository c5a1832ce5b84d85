"""An exported policy acts in the game as it does under troupe, on each version of Unity's package.

The runs in formats/unity are of format 4, whose release read floats as they were declared and
averaged every one-channel PNG. Beside each is what that release answered in a test.
"""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import trainers
from tests.envs.unity import packages
from tests.envs.unity.packages import buffer, floats, grey_png, in_the_game, one_tag_png, table
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port
from tests.envs.unity.test_demo import demo
from trainers.experience.tape import Tape
from trainers.policies.policy import Policy
from trainers.training import learners

STORED = Path(__file__).parents[2] / "formats" / "unity"
QUICK = "-a vpg --set rollout=8 --set hidden=4 --set lr=0.05 --set video_seconds=0"
FROZEN = "--set lr=1e-12 --set normalize=false"  # so that learning changes no action
BOTH, PNGS = [floats, table], [one_tag_png, grey_png]
RUNS = {"2.0.1": BOTH, "3.0.0": BOTH, "4.0.1": BOTH, "table": [table], "pngs": PNGS}
PACKAGES = {"table": "2.0.1", "pngs": "3.0.0"}
ASKS, ASKS_OF_DEMOS = "--set learned_on=VERSION", "--set recorded_on=VERSION"


@pytest.fixture
def editor(troupe):
    """Runs a command line against a package. Gives the first actions, and the messages."""

    def call(line, package, sensors, status=0, shapes=packages.SHAPES):
        ticks = packages.scene(package, sensors, shapes)
        (player := ScriptedPlayer(free_port(), ticks, package=package)).start()
        result, _, err = troupe(f"-u -p {player.port} {line}")
        player.join(60)
        assert result == status, err
        return [player.received(tick)[0][0] for tick in range(0 if status else 4)], err

    return call


def stored(name):
    """Puts the run in the store as `a`, and gives what it answered."""
    shutil.copytree(STORED / name, "save_model/a")
    return pytest.approx(json.loads((STORED / name / "tested.json").read_text()), abs=1e-5)


def test_a_policy_moves_between_packages_and_is_exported_for_the_last(editor):
    sensors, shapes = [floats, buffer, table, *PNGS], packages.SHAPES | {floats: (8, 9, 6)}
    commands = {
        "3.0.0": f"{QUICK} -n a -t 1",
        "2.0.1": "--resume -n a -t 2",
        "4.0.1": f"{QUICK} --load a -n b -t 1",
    }
    for (package, command), run in zip(commands.items(), "aab", strict=True):
        editor(command, package, sensors, shapes=shapes)
        played = in_the_game(f"save_model/{run}/Ball.onnx", package, sensors, shapes)
        assert np.ptp(played) > 1e-3
        for other in commands:
            tested, _ = editor(
                f"-i --deterministic -n {run} --iter 4", other, sensors, shapes=shapes
            )
            assert tested == pytest.approx(played, abs=1e-4)


def test_an_export_can_be_for_another_package(editor, troupe):
    editor(f"{QUICK} -n a -t 1", "4.0.1", BOTH)
    assert troupe("-n a --export old.onnx --set package_version=2.0.1")[0] == 0
    trained = in_the_game("save_model/a/Ball.onnx", "4.0.1", BOTH)
    assert in_the_game("old.onnx", "2.0.1", BOTH) == pytest.approx(trained, abs=1e-6)
    status, _, err = troupe("-n a --export b.onnx --set package_version=4")
    assert (status, "must be a version" in err, Path("b.onnx").exists()) == (2, True, False)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_policy_tests_as_it_did_and_its_player_makes_the_export_right(editor, name):
    before, package = stored(name), PACKAGES.get(name, name)
    assert (
        editor("-i --deterministic -n a --iter 4 --export a.onnx", package, RUNS[name])[0] == before
    )
    assert in_the_game("a.onnx", package, RUNS[name]) == before


@pytest.mark.parametrize(
    ("name", "line"),
    [("3.0.0", "--resume -n a -t 3"), ("3.0.0", "--load a -n b -t 1"), ("pngs", "--resume -t 3")],
)
def test_a_stored_policy_learns_on_from_what_it_always_saw(editor, troupe, monkeypatch, name, line):
    before, sensors, run = stored(name), RUNS[name], "b" if "--load" in line else "a"
    stored_steps, append = [], Tape.append
    monkeypatch.setattr(
        Tape, "append", lambda *given: (stored_steps.append(given[1]), append(*given))[1]
    )
    editor(f"{line} --set rollout=8 {FROZEN}", "3.0.0", sensors)
    [values, _] = packages.sights(sensors)[0]
    as_read = np.moveaxis(values.reshape(2, 3, 4), 0, -1) if sensors is BOTH else 85 * values
    np.testing.assert_array_equal(stored_steps[0].observations["obs_0"], [as_read])
    assert in_the_game(f"save_model/{run}/Ball.onnx", "3.0.0", sensors) == before
    # From here on it knows, wherever it plays.
    assert editor(f"-i --deterministic -n {run} --iter 4", "4.0.1", sensors)[0] == before
    assert troupe(f"-n {run} --export a.onnx --set package_version=2.0.1")[0] == 0
    assert in_the_game("a.onnx", "2.0.1", sensors) == before
    policy, scale = trainers.load(f"save_model/{run}"), 255 if sensors is PNGS else 1
    seen = [tuple(scale * values for values in sight) for sight in packages.sights(sensors)]
    assert [policy.act({"obs_0": a, "obs_1": b}).item() for a, b in seen] == before


def test_in_self_play_a_stored_policy_and_its_opponent_both_see_what_it_always_saw(
    troupe, monkeypatch
):
    before = stored("3.0.0")
    # With a tiny std, its samples are the deterministic actions.
    monkeypatch.setattr(Policy, "apply_fixed_std", lambda policy: policy.log_std.data.fill_(-20))
    teams = "Ball?team=0", "Ball?team=1"
    ticks = (dict.fromkeys(teams, tick) for tick in packages.scene("3.0.0", BOTH))
    (player := ScriptedPlayer(free_port(), ticks, package="3.0.0")).start()
    line = f"--load a -t 1 --set self_play=true --set rollout=8 {FROZEN} -p {player.port}"
    assert troupe(line)[0] == 0
    for team in teams:
        assert [player.received(tick, team)[0][0] for tick in range(4)] == before


@pytest.mark.parametrize("name", ["3.0.0", "4.0.1", "table"])
def test_an_export_that_depends_on_an_unknown_version_asks_for_it(troupe, name):
    before, package = stored(name), PACKAGES.get(name, name)
    status, _, err = troupe("-n a --export a.onnx")
    assert (status, ASKS in err, Path("a.onnx").exists()) == (2, True, False)
    assert troupe(f"-n a --export a.onnx --set learned_on={package}")[0] == 0
    assert in_the_game("a.onnx", package, RUNS[name]) == before


def test_a_stored_policy_whose_pictures_tell_of_barracuda_needs_no_version(troupe):
    before = stored("2.0.1")
    assert troupe("-n a --export a.onnx") == (0, "Brain: a.onnx\n", "")
    assert in_the_game("a.onnx", "2.0.1", BOTH) == before


def test_a_stored_png_that_may_be_a_grid_is_not_exported_on_a_guess(troupe):
    before = stored("pngs")
    status, _, err = troupe("-n a --export a.onnx")
    assert (status, "--set one_tag_grids=obs_0" in err) == (2, True)
    assert troupe("-n a --export a.onnx --set one_tag_grids=yes")[0] == 2
    assert troupe("-n a --export a.onnx --set one_tag_grids=obs_0")[0] == 0
    assert in_the_game("a.onnx", "3.0.0", PNGS) == before


def test_a_stored_png_that_its_player_leaves_in_doubt_is_asked_about(editor):
    before, radar = stored("pngs"), functools.partial(one_tag_png, name="Radar")
    packages_sights, shapes = packages.sights, packages.SHAPES | {radar: (3, 3, 1)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packages, "sights", lambda *_, **__: packages_sights(PNGS))
        line, sensors = "-i --deterministic -n a --iter 4", [radar, grey_png]
        assert "one_tag_grids=obs_0" in editor(line, "3.0.0", sensors, 2, shapes)[1]
        assert editor(f"{line} --set one_tag_grids=obs_0", "3.0.0", sensors, 0, shapes)[0] == before


@pytest.mark.parametrize("target", ["2.0.1", "4.0.1"])
def test_the_package_to_export_for_is_not_taken_for_the_one_learned_on(troupe, editor, target):
    before, line = stored("3.0.0"), f"-n a --export a.onnx --set package_version={target}"
    assert ASKS in troupe(line)[2]
    assert troupe(f"{line} --set learned_on=3.0.0")[0] == 0
    assert in_the_game("a.onnx", target, BOTH) == before
    Path("a.onnx").unlink()
    editor(f"{line} -i --deterministic --iter 4", "3.0.0", BOTH)
    assert in_the_game("a.onnx", target, BOTH) == before
    editor(f"--resume -t 3 {FROZEN} --set package_version={target}", "3.0.0", BOTH)
    assert in_the_game("save_model/a/Ball.onnx", target, BOTH) == before


def test_a_wrong_guess_at_the_package_can_be_put_right_later(troupe, editor):
    before = stored("3.0.0")
    assert "--set learned_on" in editor(f"--resume -t 3 {FROZEN}", "4.0.1", BOTH)[1]
    assert in_the_game("save_model/a/Ball.onnx", "4.0.1", BOTH) != before
    assert troupe("-n a --export a.onnx --set learned_on=3.0.0")[0] == 0
    assert in_the_game("a.onnx", "4.0.1", BOTH) == before


def test_a_stored_policy_can_be_told_that_it_learned_on_another_package(editor):
    before = stored("3.0.0")
    assert ASKS in editor("-i --deterministic -n a --iter 4", "2.0.1", BOTH, status=2)[1]
    for package in ("2.0.1", "4.0.1"):
        assert (
            editor("-i --deterministic -n a --iter 4 --set learned_on=3.0.0", package, BOTH)[0]
            == before
        )


def test_a_program_is_not_given_actions_from_pictures_in_an_unknown_order():
    with pytest.raises(trainers.UserError, match="does not say which"):
        trainers.load(STORED / "3.0.0").act({"obs_0": np.ones((3, 4, 2)), "obs_1": np.ones((3, 2))})


def test_a_program_is_warned_once_that_a_stored_png_may_be_a_grid(caplog):
    policy, blank = trainers.load(STORED / "pngs"), np.zeros((3, 3, 1))
    for _ in range(2):
        policy.act({"obs_0": blank, "obs_1": blank})
    assert caplog.text.count("Assuming that obs_0 is not a grid") == 1


@pytest.fixture
def demonstrated(monkeypatch):
    """The first sensor of the first episode that each learner is given."""
    pictures, learner = [], learners.Learner

    def recording(behavior, spec, config, episodes, *rest, **more):
        pictures.append(episodes[0].observations[0][0])
        return learner(behavior, spec, config, episodes, *rest, **more)

    monkeypatch.setattr(learners, "Learner", recording)
    return pictures


def record(package, sensors):
    """Writes a.demo, and gives its first picture."""
    sights = packages.sights(sensors)
    seen = [{"observations": packages.sent(package, sensors, sight)} for sight in sights]
    reports = [*(decides(1, **fields) for fields in seen[:-1]), {**ends(1), **seen[-1]}]
    Path("a.demo").write_bytes(demo(list(zip(reports, [0, 0.5, -0.5, 1], strict=True))))
    return sights[0][0]


CLONE = "-a bc -t 1 --set hidden=4 --set batch_size=4"
BESIDE = "--demos a.demo --set cloning=1 --set video_seconds=0 --set rollout=8"


@pytest.mark.parametrize("package", ["3.0.0", "4.0.1"])
def test_cloning_with_no_player_asks_which_package_recorded_the_pictures(
    troupe, demonstrated, package
):
    picture = record(package, BOTH)
    status, _, err = troupe(f"{CLONE} --demos a.demo")
    assert (status, ASKS_OF_DEMOS in err, Path("save_model").exists()) == (2, True, False)
    assert troupe(f"{CLONE} --demos a.demo -n a --set recorded_on={package}")[0] == 0
    np.testing.assert_array_equal(demonstrated, [picture])
    for line in ("--resume -n a -t 2 --demos a.demo", "--load a -t 1 --set demos=a.demo"):
        assert ASKS_OF_DEMOS in troupe(line)[2]  # a file that is named anew may be another


def test_a_clone_of_a_recording_from_barracuda_is_right_there(troupe, editor):
    record("2.0.1", BOTH)
    assert troupe(f"{CLONE} --demos a.demo -n a")[0] == 0
    tested, _ = editor("-i --deterministic -n a --iter 4", "2.0.1", BOTH)
    assert in_the_game("save_model/a/Ball.onnx", "2.0.1", BOTH) == pytest.approx(tested, abs=1e-6)


@pytest.mark.slow
def test_a_recording_is_of_the_players_package_until_that_is_in_doubt(editor, demonstrated):
    picture = record("3.0.0", BOTH)
    editor(f"{QUICK} {BESIDE} -n a -t 1", "3.0.0", BOTH)
    editor("--resume -t 2", "4.0.1", BOTH)
    assert ASKS_OF_DEMOS in editor("--resume -t 3", "4.0.1", BOTH, status=2)[1]
    editor("--resume -t 3 --set recorded_on=3.0.0", "4.0.1", BOTH)
    np.testing.assert_array_equal(demonstrated, [picture] * 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3.0.0", "pngs"])
@pytest.mark.parametrize("line", ["--resume -t 3", "--load a -t 1"])
def test_a_recording_reaches_a_stored_policy_as_the_game_does(editor, demonstrated, name, line):
    stored(name)
    picture = record("3.0.0", RUNS[name])
    editor(f"{line} {BESIDE}", "3.0.0", RUNS[name])
    as_read = np.moveaxis(picture.reshape(2, 3, 4), 0, -1) if name == "3.0.0" else 85 * picture
    np.testing.assert_array_equal(demonstrated, [as_read])


@pytest.mark.parametrize(("name", "scale"), [("3.0.0", 1), ("pngs", 255)])
def test_a_stored_npz_teaches_a_new_policy_the_true_pictures(troupe, demonstrated, name, scale):
    line = f"{CLONE} --set recorded_on=3.0.0 --demos"
    assert troupe(line, STORED / name / "recorded.npz")[0] == 0
    np.testing.assert_array_equal(demonstrated, [scale * packages.sights(RUNS[name])[0][0]])


def test_a_new_npz_has_true_pictures_and_its_version_whatever_policy_played(
    editor, troupe, demonstrated
):
    stored("3.0.0")
    editor("-i --deterministic -n a --iter 4 --record a.npz", "3.0.0", BOTH)
    assert troupe(f"{CLONE} --demos a.npz")[0] == 0
    np.testing.assert_array_equal(demonstrated, [packages.sights(BOTH)[0][0]])
