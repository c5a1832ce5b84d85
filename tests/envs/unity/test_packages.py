"""Each version of Unity's package is read as it writes."""

import numpy as np
import pytest

from envs import unity
from envs.batch import Env, Sensor, Spec, Step
from envs.errors import UserError
from tests.envs.unity import packages
from tests.envs.unity.packages import BARRACUDA, MISORDERED, ORDERED, floats, grey_png, one_tag_png
from tests.envs.unity.programs import echo
from tests.envs.unity.scripted import decides, free_port, history, idle, playing, png
from tests.envs.unity.test_stand_in import served
from trainers.unity import sends_hwc

RANDOM = np.random.default_rng(0)
PICTURES = [RANDOM.random(RANDOM.integers(1, 7, 3), np.float32) for _ in range(20)]
CELLS = RANDOM.integers(2, size=(5, 5, 4))


def decoded(*observations, **options):
    [steps] = history([[decides(1, observations=observations)]], **options)
    return [batch[0] for batch in steps["Ball"].observations.values()]


@pytest.mark.parametrize("package", [*BARRACUDA, *MISORDERED, *ORDERED])
def test_an_uncompressed_image_arrives_as_the_sensor_saw_it(package):
    seen = decoded(*(floats(package, image) for image in PICTURES), package=package)
    for ours, image in zip(seen, PICTURES, strict=True):
        np.testing.assert_array_equal(ours, image, strict=True)


@pytest.mark.parametrize(("reported", "given"), [("3.0.0", "4.0.1"), ("", "3.0.0")])
def test_the_setting_counts_only_where_the_player_does_not_say(reported, given):
    [seen] = decoded(floats("3.0.0", CELLS), package=reported, package_version=given)
    np.testing.assert_array_equal(seen, CELLS)


@pytest.mark.parametrize("package", ["2.0.1", "4.0.1"])
@pytest.mark.parametrize("name", ["GridSensor-OneHot", "CameraRig-OneHot", "Occupancy"])
def test_a_png_grid_with_one_tag_has_its_full_values_stacked_or_not(package, name):
    stacks = [CELLS[..., :frames] for frames in (1, 2, 3)]
    seen = decoded(*(one_tag_png(package, stack, name) for stack in stacks), package=package)
    assert [image.tolist() for image in seen] == [(255 * image).tolist() for image in stacks]


def test_a_grey_camera_is_the_mean_of_its_colors_even_where_all_is_red():
    cells = CELLS[..., :1]
    renamed = [grey_png("4.0.1", cells * 0.4, name) for name in ("Eyes", "GridSensorView")]
    *colorful, red = decoded(*renamed, one_tag_png("4.0.1", cells, "CameraSensor"))
    assert [image.tolist() for image in colorful] == [(102 * cells).tolist()] * 2
    assert red.tolist() == (85 * cells).tolist()


def test_a_camera_with_a_name_of_its_own_that_sees_only_red_is_no_grid():
    wide, square = CELLS[:3, :, :1], CELLS[..., :1]
    [seen] = decoded(one_tag_png("4.0.1", wide, "Eye"))
    assert seen.tolist() == (85 * wide).tolist()
    red, colorful = one_tag_png("4.0.1", square, "Eye"), grey_png("4.0.1", 0.4 * square, "Eye")
    assert decoded(red, one_tag_grids="none")[0].tolist() == (85 * square).tolist()
    ticks = history([[decides(1, observations=[frame])] for frame in (colorful, red)])
    assert ticks[-1]["Ball"].observations["obs_0"].tolist() == [(85 * square).tolist()]


@pytest.mark.parametrize("version", [*MISORDERED, *ORDERED])
def test_stored_policies_and_live_images_go_by_the_same_release(version):
    assert sends_hwc(version) == (version in MISORDERED)


def test_a_stack_of_grids_with_four_tags_is_read_from_an_episodes_first_step():
    """A frame takes two PNGs, of which the second keeps the first's green and blue."""
    frame = [255 * CELLS[..., :3], 255 * CELLS[..., [3, 1, 2]]]
    stack = packages.declared("4.0.1", np.dstack([CELLS, CELLS]))
    stack["compressed_channel_mapping"] = [0, 1, 2, 3, -1, -1, 4, 5, 6, 7, -1, -1]
    first, later = decoded(png(0 * frame[0], *frame, **stack), png(*frame, *frame, **stack))
    np.testing.assert_array_equal(first, 255 * np.dstack([0 * CELLS, CELLS]))
    np.testing.assert_array_equal(later, 255 * np.dstack([CELLS, CELLS]))


@pytest.mark.parametrize("package", ["1.0.8", "1.9.1-preview"])
def test_a_package_that_cannot_load_the_exported_model_is_refused_at_the_handshake(package):
    with pytest.raises(UserError, match=f"{package}, which cannot load .* Upgrade it to 2.0.1"):
        history([], package=package)


def test_such_a_package_trains_for_the_version_that_is_named():
    tick = [decides(1, observations=[floats("2.0.1", CELLS)])]
    with playing([tick], package="1.0.8", package_version="4.0.1") as (env, _):
        np.testing.assert_array_equal(env.reset()["Ball"].observations["obs_0"], [CELLS])
        assert env.specs["Ball"].package_version == "4.0.1"


@pytest.mark.parametrize("version", ["4", "4.0", "release_23", "1.0.8", "", 4.0])
def test_a_setting_that_is_not_a_usable_version_is_refused(version):
    with pytest.raises(UserError, match="package_version must be a version"):
        unity.connect(None, port=free_port(), timeout=1, package_version=version)


REBUILT = """
def before(tick):
    if tick == 1 and player.greeting.seed == 0:
        open(__file__ + ".died", "w").close()
        os._exit(1)

def sensors():
    return [vector(*range(4), shape=[2, 1, 2], dimension_properties=[1, 2, 2], name="GridSensor")]

package = {!r} if os.path.exists(__file__ + ".died") else "3.0.0"
ScriptedPlayer = __import__("functools").partial(ScriptedPlayer, package=package)
"""


def after_a_restart(folder, package):
    with unity.connect(echo(folder, REBUILT.format(package)), port=free_port()) as env:
        steps = env.reset()
        while steps["Ball"].observations["obs_0"][-1] != 1:  # the second launch's seed
            steps = idle(env, steps)
    return steps["Ball"].observations["obs_1"][-1].tolist()


@pytest.mark.slow
def test_a_build_that_starts_again_is_read_as_before(tmp_path):
    assert after_a_restart(tmp_path, "3.0.0") == [[[0, 1], [2, 3]]]


@pytest.mark.slow
def test_a_build_that_comes_back_with_another_package_stops_the_run(tmp_path):
    with pytest.raises(UserError, match=r"now has com.unity.ml-agents 4\.0\.1.* --resume"):
        after_a_restart(tmp_path, "4.0.1")


class Board(Env):
    def __init__(self, seed):
        self.specs = {"Board": Spec({"cells": Sensor(CELLS.shape, form="grid")}, branches=(2,))}

    def reset(self):
        seen = {"cells": CELLS[None].astype("f")}
        return {"Board": Step(np.arange(1), seen, np.zeros(1, "f"), np.zeros(0, bool))}


def test_the_stand_in_lays_a_grid_out_as_the_package_that_it_names():
    with served(Board) as env:
        assert env.specs["Board"].package_version == "4.0.1"
        np.testing.assert_array_equal(env.reset()["Board"].observations["obs_0"], [CELLS])


def test_the_editor_is_not_waited_for_with_arguments_that_it_cannot_get():
    with pytest.raises(UserError, match="editor cannot be given player_args"):
        unity.connect(None, port=free_port(), timeout=1, player_args=["--level", "2"])


def test_a_camera_is_not_trained_on_with_graphics_turned_off(tmp_path):
    script = "def sensors(): return [png([[[0, 0, 0]]], shape=[1, 1, 3], name='CameraSensor')]"
    with pytest.raises(UserError, match="CameraSensor of Ball would be blank"):
        unity.connect(echo(tmp_path, script), port=free_port(), graphics=False)
