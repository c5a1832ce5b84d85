"""Running a task's own `render()`, with its calls to OpenGL sent to a `SceneCamera`.

Gymnasium and dm_control open OpenGL in the task's process, which fails or aborts on a server. The
task still composes its scene, so whatever it moves, adds or chooses first is in the image.
"""

import copy
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import mujoco
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer, OffScreenViewer

from ...batch import Array
from .camera import SceneCamera
from .framing import Framing, tracking_cameras
from .portable import PortableScene

_SPARE_GEOMS = 1000  # room for decorations, beyond the model's geoms and sites
_LOCK = threading.RLock()  # methods are replaced on their classes, which all threads share


class Redirection:
    """Draws for one task. Nothing starts until the task asks for an image."""

    def __init__(self) -> None:
        self._camera = SceneCamera()
        self._viewers: WeakKeyDictionary[MujocoRenderer, _Viewer] = WeakKeyDictionary()
        self._framing = Framing()
        self.image: Array | None = None  # the last one drawn while `active`

    @contextmanager
    def active(self) -> Iterator[None]:
        self.image = None
        with _LOCK, ExitStack() as stack:
            stack.enter_context(_replacing(MujocoRenderer, self._draw_gymnasium))
            if engine := sys.modules.get("dm_control.mujoco.engine"):
                stack.enter_context(_replacing(engine.Physics, self._draw_dm_control))
            yield

    def close(self) -> None:
        self._camera.close()
        for renderer, viewer in self._viewers.items():
            if renderer.viewer is viewer:
                renderer.viewer = None
        self._viewers.clear()

    def _draw_gymnasium(self, renderer: Any, render_mode: str | None) -> Array | None:
        if render_mode in renderer._viewers.keys() - {"human"}:  # it has opened OpenGL itself
            return None
        viewer = self._viewers.get(renderer)
        if not viewer or viewer.model is not renderer.model:
            viewer = self._viewers[renderer] = _Viewer(renderer)
        if not renderer._viewers:
            renderer.viewer = viewer
        model, data, camera = viewer.model, renderer.data, copy.copy(viewer.cam)
        _choose(camera, renderer.camera_id)
        if renderer.camera_id == -1 and viewer.cam != viewer.default_camera:
            self._framing.follow(model, data, camera)
        elif renderer.camera_id == -1:  # Gymnasium's default is often too near to show a goal
            self._framing.fit(model, data, camera)
            _choose(camera, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track"))
        scene = _compose(model, data, viewer.vopt, camera)
        viewer.add_markers(scene)
        return self._draw(model, scene, renderer.width or 480, renderer.height or 480)

    def _draw_dm_control(
        self,
        physics: Any,
        height: int = 240,
        width: int = 320,
        camera_id: int | str | None = None,
        overlays: object = (),
        depth: bool = False,
        segmentation: bool = False,
        scene_option: mujoco.MjvOption | None = None,
        render_flag_overrides: Mapping[Any, bool] | None = None,
        scene_callback: Callable[[Any, mujoco.MjvScene], None] | None = None,
    ) -> Array | None:
        """The arguments are those of `Physics.render`."""
        if depth or segmentation:
            return None
        model, data, camera = physics.model.ptr, physics.data.ptr, mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, camera)
        if camera_id is None:  # dm_control's default is the free camera, which a walker leaves
            camera_id = next(iter(tracking_cameras(model)), -1)
        _choose(camera, -1 if camera_id == -1 else model.camera(camera_id).id)
        options = scene_option or sys.modules["dm_control.mujoco.wrapper"].MjvOption()
        scene = _compose(model, data, options, camera)
        for flag, value in (render_flag_overrides or {}).items():
            name = f"mjRND_{flag.upper()}" if isinstance(flag, str) else flag.name
            scene.flags[getattr(mujoco.mjtRndFlag, name)] = value
        if scene_callback:
            scene_callback(physics, scene)
        return self._draw(model, scene, width, height)

    def _draw(
        self, model: mujoco.MjModel, scene: mujoco.MjvScene, width: int, height: int
    ) -> Array:
        self.image = self._camera.render(model, PortableScene.of(scene, width, height))
        return self.image


class _Viewer(OffScreenViewer):
    """Gymnasium's viewer without OpenGL. A task may move its `cam`, or call `add_marker`."""

    def __init__(self, renderer: Any) -> None:
        self.model, self.data = renderer.model, renderer.data
        self._markers, self._overlays = [], {}
        self.cam, self.vopt = mujoco.MjvCamera(), mujoco.MjvOption()
        for flag, value in renderer._vopt.items():
            self.vopt.flags[flag] = value
        self._init_camera()  # type: ignore[no-untyped-call]
        self.default_camera = copy.copy(self.cam)
        for key, value in (renderer.default_cam_config or {}).items():
            setattr(self.cam, key, value)

    def add_markers(self, scene: mujoco.MjvScene) -> None:
        self.scn, markers, self._markers, self._overlays = scene, self._markers, [], {}
        for marker in markers[-(_SPARE_GEOMS // 2) :]:  # steps that were not filmed add some too
            self._add_marker_to_scene(marker)

    def free(self) -> None:
        """There is no OpenGL context to free."""


def _choose(camera: mujoco.MjvCamera, camera_id: int) -> None:
    """Select one of the model's cameras, or the free one by -1."""
    kinds = mujoco.mjtCamera
    camera.type = kinds.mjCAMERA_FREE if camera_id == -1 else kinds.mjCAMERA_FIXED
    camera.fixedcamid = camera_id


def _compose(
    model: mujoco.MjModel, data: mujoco.MjData, options: mujoco.MjvOption, camera: mujoco.MjvCamera
) -> mujoco.MjvScene:
    scene = mujoco.MjvScene(model, model.ngeom + model.nsite + _SPARE_GEOMS)
    mujoco.mjv_updateScene(model, data, options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
    return scene


@contextmanager
def _replacing(owner: Any, draw: Callable[..., Array | None]) -> Iterator[None]:
    """Have this thread's calls of `owner.render` go to `draw`, unless that returns None."""
    original, thread = owner.render, threading.get_ident()

    def render(*arguments: Any, **options: Any) -> Any:
        image = draw(*arguments, **options) if threading.get_ident() == thread else None
        return original(*arguments, **options) if image is None else image

    owner.render = render
    try:
        yield
    finally:
        owner.render = original
