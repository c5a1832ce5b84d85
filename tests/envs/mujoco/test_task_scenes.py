import os
import subprocess
import sys
import threading

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

import envs
from envs.mujoco.render import redirect
from envs.mujoco.render.camera import SceneCamera
from envs.mujoco.render.portable import PortableScene
from envs.mujoco.render.raycast import RayCaster
from tests.envs.mujoco.stage import HEIGHT, WIDTH, XML, Stage

RED, GREEN, BLUE = range(3)
TRACK = '<camera name="{}" mode="trackcom" pos="0 -4 -1" xyaxes="1 0 0 0 0 1" fovy="90"/>'


@pytest.fixture(scope="module")
def cameras():
    """One camera of each kind for all the tests, since a worker takes a while to start."""
    made = {"opengl": SceneCamera()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")
        made["software"] = SceneCamera()
    model = mujoco.MjModel.from_xml_string(XML.format(more=""))
    made["opengl"].render(model, scene_of(model))
    yield made
    SceneCamera.close(made["opengl"])


@pytest.fixture(params=["opengl", "software"])
def camera(request, cameras, monkeypatch):
    camera = cameras[request.param]
    if request.param == "opengl" and camera._worker is None:
        pytest.skip("no OpenGL works here")
    monkeypatch.setattr(camera, "close", lambda: None)
    monkeypatch.setattr(redirect, "SceneCamera", lambda: camera)
    return camera


def scene_of(model):
    """The scene from the model's first camera."""
    data, camera, scene = mujoco.MjData(model), mujoco.MjvCamera(), mujoco.MjvScene(model, 99)
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
    mujoco.mj_forward(model, data)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, 7, scene)
    return PortableScene.of(scene, WIDTH, HEIGHT)


def where(image, channel):
    return image[..., channel] > 20 + 2.0 * np.delete(image, channel, axis=-1).max(axis=-1)


def place(image, channel):
    """The x and z of the red, green or blue object, in metres if the camera is `front`."""
    rows, columns = np.nonzero(where(image, channel))
    assert len(rows)
    x, z = columns.mean() + 0.5 - WIDTH / 2, HEIGHT / 2 - rows.mean() - 0.5
    return pytest.approx((x / 10, z / 10), abs=0.1)


def frames(task, *actions):
    """The image after the reset, and after each action."""
    with envs.make(task) as env:
        env.reset()
        images = [env.render()]
        for action in actions:
            env.step({"agent": np.array([[action]], np.float32)})
            images.append(env.render())
    return images


def test_mocap_bodies_and_sites_are_where_the_task_put_them(camera):
    _, image = frames(Stage(camera_name="front"), -1)
    assert image.shape == (HEIGHT, WIDTH, 3)
    assert [place(image, color) for color in (RED, GREEN, BLUE)] == [(2, 0), (0, 2), (-1, 0)]


@pytest.mark.parametrize("choice", [{"camera_name": "back"}, {"camera_id": 1}])
def test_the_tasks_own_camera_is_used(camera, choice):
    assert place(*frames(Stage(**choice)), RED) == (-2, 0)


def test_the_tasks_free_camera_stays_where_it_was_configured(camera):
    config = {"lookat": np.array([1.0, 0, 1]), "elevation": 0, "distance": 4 / np.tan(np.pi / 8)}
    for image in frames(Stage(default_camera_config=config), -1):
        assert place(image, RED) == (1, -1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"more": TRACK.format("track")},
        {"more": TRACK.format("side"), "default_camera_config": {"distance": 9}},
        {"default_camera_config": {"distance": 9, "trackbodyid": 1}},
    ],
)
def test_a_runner_stays_in_the_image(camera, options):
    task = Stage(**options)
    with envs.make(task) as env:
        env.reset()
        env.render()
        task.move_ball(-12)
        assert where(env.render(), BLUE).any()


def test_with_no_camera_chosen_everything_is_in_the_image_and_a_goal_keeps_still(camera):
    before, after = frames(Stage(), 0.2)
    assert all(where(before, color).any() for color in (RED, GREEN, BLUE))
    np.testing.assert_array_equal(where(before, RED), where(after, RED))


def test_a_camera_named_track_is_used_if_the_task_chooses_none(camera):
    assert place(frames(Stage(TRACK.format("track")), -1)[1], BLUE) == (0, 1)


class Decorated(Stage):
    def render(self):
        self.model.site("flag").pos[0] = -3
        self.model.geom("ball").rgba[3] = 0
        mujoco.mj_forward(self.model, self.data)
        if viewer := self.mujoco_renderer.viewer:
            blue = np.array([0, 0, 1.0, 1])
            viewer.add_marker(pos=np.array([1.0, 0, -1]), size=np.full(3, 0.3), rgba=blue)
        image = super().render()
        image[0] = 7
        return image


def test_what_the_tasks_render_does_before_and_after_drawing_is_in_the_image(camera):
    task = Decorated(camera_name="front")
    _, image = frames(task, 0)
    assert (place(image, GREEN), place(image, BLUE)) == ((-3, 2), (1, -1))
    assert (image[0] == 7).all()
    assert (task.render_mode, task.mujoco_renderer.viewer) == (None, None)


class Outer(gymnasium.Env):
    def __init__(self):
        self.inner = Stage(camera_name="front")
        self.observation_space = self.inner.observation_space
        self.action_space, self.reset = self.inner.action_space, self.inner.reset

    def render(self):
        self.inner.render()


def test_a_mujoco_task_inside_another_is_drawn_even_if_its_image_is_not_returned(camera):
    assert place(*frames(Outer()), RED) == (2, 0)


def test_a_repainted_texture_and_a_new_model_are_drawn(camera):
    flat = '<texture name="t" type="cube" builtin="flat" rgb1="1 0 0" rgb2="1 0 0" width="2"/>'
    assets = f'<asset>{flat}<material name="m" texture="t"/></asset><worldbody>'
    xml = XML.format(more='<geom type="box" size="1 1 1" material="m"/>')
    model = mujoco.MjModel.from_xml_string(xml.replace("<worldbody>", assets))
    plain = mujoco.MjModel.from_xml_string(XML.format(more=""))
    middle = HEIGHT // 2, WIDTH // 2
    assert camera.render(model, scene_of(model))[middle].argmax() == RED
    model.tex("t").data[..., :3] = 0, 255, 0
    assert camera.render(model, scene_of(model))[middle].argmax() == GREEN
    assert camera.render(plain, scene_of(plain))[middle].argmax() == BLUE


def test_an_image_may_be_larger_than_any_before(camera):
    task = Stage(camera_name="front")
    with envs.make(task) as env:
        env.reset()
        env.render()
        task.mujoco_renderer.width = 1600
        assert np.nonzero(where(env.render(), RED))[1].mean() == pytest.approx(820, abs=2)


def test_other_threads_and_later_calls_get_gymnasiums_own_renderer(monkeypatch):
    monkeypatch.setattr(MujocoRenderer, "render", own := lambda *_: "own")
    task, seen = Stage(), []
    with redirect.Redirection().active():
        thread = threading.Thread(target=lambda: seen.append(task.render()))
        thread.start()
        thread.join()
    assert (seen, MujocoRenderer.render) == (["own"], own)


def test_without_render_fps_a_video_runs_in_real_time():
    with envs.make(Stage()) as env:
        assert env.fps == pytest.approx(1 / (25 * 0.002))


OWN_IMAGE = """
import gymnasium, numpy, sys
env = gymnasium.make("InvertedDoublePendulum-v5", render_mode="rgb_array", width=96, height=64)
env.reset(seed=0)
numpy.save(sys.argv[1], env.render())
"""


@pytest.mark.parametrize("camera", ["opengl"], indirect=True)
def test_with_opengl_every_pixel_is_gymnasiums(camera, tmp_path):
    backend = camera._backends[0].replace("enable", "glfw")
    command = [sys.executable, "-c", OWN_IMAGE, tmp_path / "own.npy"]
    subprocess.run(command, env={**os.environ, "MUJOCO_GL": backend}, check=True, cwd=tmp_path)
    task = gymnasium.make("InvertedDoublePendulum-v5", width=96, height=64)
    with envs.make(task) as env:
        task.reset(seed=0)
        np.testing.assert_array_equal(env.render(), np.load(tmp_path / "own.npy"))


@pytest.mark.parametrize("seed", range(4))
def test_in_software_each_pixel_shows_the_geom_that_mujocos_own_ray_hits(seed):
    random, geoms = np.random.default_rng(seed), ""
    for index, kind in enumerate(["sphere", "capsule", "cylinder", "ellipsoid", "box", "mesh"] * 2):
        pos, quat, size = random.uniform(-2, 2, 3), random.normal(size=4), random.uniform(0.3, 1, 3)
        values = {"pos": pos, "quat": quat, "size": size, "rgba": [*np.eye(3)[index % 3], 1]}
        text = " ".join(f'{key}="{" ".join(map(str, it))}"' for key, it in values.items())
        geoms += f'<geom type="{kind}" {text} {"mesh=" + repr("brick") if kind == "mesh" else ""}/>'
    corners = " ".join(f"{x} {y} {z}" for x in (0, 1) for y in (0, 0.7) for z in (0, 1.5))
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><asset><mesh name="brick" vertex="{corners}"/></asset><worldbody>{geoms}'
        '<camera pos="0 -4 0" xyaxes="1 0 0 0 0 1" fovy="90"/></worldbody></mujoco>'
    )
    image = RayCaster(model).draw(scene_of(model))
    data, hit = mujoco.MjData(model), np.zeros(1, np.int32)
    mujoco.mj_forward(model, data)
    expected = np.zeros(image.shape, bool)
    for row, column in np.ndindex(HEIGHT, WIDTH):
        ray = np.array([column + 0.5 - WIDTH / 2, HEIGHT / 2, HEIGHT / 2 - row - 0.5])
        mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, 1, -1, hit)
        expected[row, column, hit[0] % 3] = hit[0] >= 0
    assert expected.sum() > 1000
    assert ((image > 0) != expected).any(-1).sum() <= 3
