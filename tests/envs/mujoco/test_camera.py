import os
import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest

from envs.mujoco.render import camera as camera_module
from envs.mujoco.render.camera import Camera, backends
from envs.mujoco.render.scene import View
from envs.runtime.worker import Worker

WIDTH, HEIGHT = 160, 120
RADIUS = 0.5
# A field of view of 90 degrees makes the focal length half the picture's height.
WORLD = """
<mujoco>
  <visual><global fovy="90"/></visual>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0 0 0" rgb2="0 1 0"
             width="32" height="32"/>
    <material name="tiles" texture="tiles" texrepeat="10 10"/>
    <material name="costume" rgba="1 0 0 1"/>
    <hfield name="ramp" nrow="2" ncol="2" size="10 10 4 1" elevation="0 1 0 1"/>
  </asset>
  <worldbody>
    <geom material="tiles" {floor}/>
    <geom type="box" size="0.3 0.3 0.3" pos="0 0 5" rgba="0 0 1 1"/>
    <body>
      <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
      <geom size="0.5" material="costume"/>
    </body>
  </worldbody>
</mujoco>
"""
PLANE = WORLD.format(floor='type="plane" size="10 10 1"')  # its squares are 1 m wide
RAMP = WORLD.format(floor='type="hfield" hfield="ramp"')  # its height is 2 + x / 5
LEVEL = View(lookat=(0, 0, 3), distance=4, azimuth=90, elevation=0)
NO_BODIES = np.empty((0, 2))


def make_camera(renderer, xml):
    with pytest.MonkeyPatch.context() as patch:
        if renderer == "software":
            patch.setenv("MUJOCO_GL", "disable")
        camera = Camera(mujoco.MjModel.from_xml_string(xml), WIDTH, HEIGHT)
    camera.render(NO_BODIES, LEVEL)
    if renderer == "opengl" and camera._worker is None:
        pytest.skip("no OpenGL works here")
    yield camera
    camera.close()


@pytest.fixture(scope="module", params=["opengl", "software"])
def renderer(request):
    return request.param


@pytest.fixture(scope="module")
def camera(renderer):
    yield from make_camera(renderer, PLANE)


@pytest.fixture(scope="module")
def ramp_camera(renderer):
    yield from make_camera(renderer, RAMP)


def where(image, channel):
    """The pixels that are plainly red (0), green (1) or blue (2)."""
    return image[..., channel] > 1.6 * np.delete(image, channel, axis=-1).max(axis=-1)


def from_above(x, y=0.0, z=0.0):
    return View(lookat=(x, y, z), distance=8, azimuth=90, elevation=-89)


def test_a_ball_appears_where_a_pinhole_camera_puts_it(camera):
    image = camera.render(np.array([[1.0, 4.0]]), LEVEL)
    assert (image.shape, image.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    rows, columns = np.nonzero(where(image, 0))
    pixels_per_metre = HEIGHT / 2 / LEVEL.distance
    assert columns.mean() + 0.5 == pytest.approx(WIDTH / 2 + pixels_per_metre, abs=1)
    assert rows.mean() + 0.5 == pytest.approx(HEIGHT / 2 - pixels_per_metre, abs=1)
    assert len(rows) == pytest.approx(np.pi * (RADIUS * pixels_per_metre) ** 2, rel=0.25)


def test_each_copy_has_its_own_color(camera):
    image = camera.render(np.array([[-2.0, 3.0], [0.0, 3.0], [2.0, 3.0]]), LEVEL)
    empty = camera.render(NO_BODIES, LEVEL)
    row, columns = HEIGHT // 2 - 2, [WIDTH // 2 - 30, WIDTH // 2, WIDTH // 2 + 30]
    seen = np.array([*image[row, columns], empty[row, WIDTH // 2]], float)
    gaps = np.linalg.norm(seen[:, None] - seen, axis=-1)
    assert gaps[np.triu_indices(4, 1)].min() > 50


def test_the_nearer_copy_hides_the_further(camera):
    along_x = View(lookat=(0, 0, 3), distance=4, azimuth=0, elevation=0)
    in_front = camera.render(np.array([[0.0, 3.0], [2.0, 3.0]]), along_x)
    behind = camera.render(np.array([[2.0, 3.0], [0.0, 3.0]]), along_x)
    assert where(in_front, 0)[HEIGHT // 2, WIDTH // 2]
    assert not where(behind, 0).any()


def test_the_world_is_drawn_and_earlier_images_leave_no_trace_in_it(camera):
    before = camera.render(NO_BODIES, LEVEL)
    camera.render(np.array([[300.0, 1.0]]), from_above(300))
    assert where(before, 2)[HEIGHT // 2 - 30, WIDTH // 2]
    np.testing.assert_array_equal(camera.render(NO_BODIES, LEVEL), before)


def test_the_checkerboard_continues_far_past_the_edge_of_the_floor(camera):
    centers = np.array(
        [
            camera.render(NO_BODIES, from_above(x + 0.5, 0.5))[HEIGHT // 2, WIDTH // 2]
            for x in range(300, 305)
        ]
    )
    assert where(centers, 1).all()
    changes = np.diff(centers[:, 1].astype(int))
    assert (changes[1:] * changes[:-1] < -100).all()


def shadow_of(camera, x, z, view):
    """The rows and columns of the floor that a ball darkens."""
    lit, shaded = camera.render(NO_BODIES, view), camera.render(np.array([[x, z]]), view)
    return np.nonzero(where(shaded, 1) & (shaded[..., 1] < 0.85 * lit[..., 1]))


def test_a_shadow_leaves_a_body_as_it_rises(camera):
    _, low = shadow_of(camera, 3, 1, from_above(3))
    _, high = shadow_of(camera, 3, 3, from_above(3))
    assert WIDTH / 2 < low.mean() < high.mean()


def test_a_shadow_lies_on_the_hill_and_not_under_it(ramp_camera):
    view = View(lookat=(5, 0, 3), distance=4, azimuth=90, elevation=-30)
    rows, columns = shadow_of(ramp_camera, 5, 4, view)
    assert len(rows) > 30
    assert np.hypot(rows.mean() - HEIGHT / 2, columns.mean() - WIDTH / 2) < 12


@pytest.mark.filterwarnings("error")
def test_a_copy_whose_physics_blew_up_does_not_spoil_the_image(ramp_camera):
    image = ramp_camera.render(np.array([[1.0, 4.0], [np.nan, np.nan], [1e12, 3.0]]), LEVEL)
    assert where(image, 0)[HEIGHT // 2 - 15, WIDTH // 2 + 15]


def test_a_closed_camera_can_close_again_and_render_again(camera):
    before = camera.render(NO_BODIES, LEVEL)
    camera.close()
    camera.close()
    np.testing.assert_array_equal(camera.render(NO_BODIES, LEVEL), before)


def test_a_single_pose_is_refused_with_the_shape_that_is_wanted(camera):
    with pytest.raises(ValueError, match=r"\[N, 2\]"):
        camera.render(np.zeros(2), LEVEL)


def test_software_rendering_leaves_the_callers_model_as_it_was(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    model = mujoco.MjModel.from_xml_string(PLANE)
    Camera(model, WIDTH, HEIGHT).render(np.zeros((2, 2)), LEVEL)
    assert model.mat("costume").rgba.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("chosen", "display", "order"),
    [
        ("", False, ["egl", "osmesa"]),
        ("", True, ["enable", "egl", "osmesa"]),
        ("OSMesa", True, ["osmesa", "enable", "egl"]),
        ("disable", True, []),
    ],
)
def test_the_users_backend_is_tried_first_and_software_last(monkeypatch, chosen, display, order):
    monkeypatch.setenv("MUJOCO_GL", chosen)
    monkeypatch.setattr(camera_module, "has_display", lambda: display)
    assert backends() == order


def test_no_process_starts_before_the_first_image(monkeypatch):
    started = []
    monkeypatch.setattr(Worker, "__init__", lambda *arguments, **_: started.append(arguments))
    Camera(mujoco.MjModel.from_xml_string(PLANE)).close()
    assert not started


TWO_VIDEOS = f"""
import mujoco, numpy
from envs.mujoco.render.camera import Camera
from envs.mujoco.render.scene import View
for _ in range(2):
    camera = Camera(mujoco.MjModel.from_xml_string({PLANE!r}), 32, 24)
    print(camera.render(numpy.zeros((1, 2)), View((0, 0, 0), 4, 90, -20)).std() > 0)
    camera.close()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have OpenGL")
def test_drivers_that_crash_cost_one_line_of_advice_and_no_image(tmp_path):
    crash = "import os; os.write(2, b'libEGL: no device'); os._exit(134)"
    (tmp_path / "OpenGL.py").write_text(crash)
    unset = dict.fromkeys(["DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"], "")
    result = subprocess.run(
        [sys.executable, "-c", TWO_VIDEOS],
        cwd=Path(__file__).parents[3],
        env={**os.environ, **unset, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == ["True", "True"]
    (advice,) = result.stderr.splitlines()
    assert "apt install libosmesa6" in advice
