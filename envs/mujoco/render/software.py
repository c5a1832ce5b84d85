"""A renderer that needs no OpenGL: flat polygons in perspective, painted from far to near.

Every geom is convex, so its outline is that of a cloud of points on its surface. The same cloud
gives its lit side and, projected onto the ground, its shadow.
"""

import copy

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from ...batch import Array
from .scene import FOG, SKY, SUN, Floor, View, color_copy, colors

_GEOM = mujoco.mjtGeom
_SUPERSAMPLE = 2  # drawing larger and then shrinking smooths the edges
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False) + 0.1
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])  # [2, corners of an outline]
_SPHERE = np.array(  # unit vectors [points, 3]
    [
        (np.cos(rise) * x, np.cos(rise) * y, np.sin(rise))
        for rise in (-1.3, -0.7, -0.05, 0.05, 0.7, 1.3)
        for x, y in _DIRECTIONS.T
    ]
)


class SoftwareRenderer:
    """Draws spheres, capsules, cylinders and ellipsoids, and anything else as a box."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        self._model = model = copy.copy(model)
        self._data = mujoco.MjData(model)
        self._size = (_SUPERSAMPLE * width, _SUPERSAMPLE * height)
        self._focal = self._size[1] / 2 / np.tan(np.radians(model.vis.global_.fovy) / 2)
        self._floor = Floor.of(model)
        self._clouds = np.array([_cloud(model, geom) for geom in range(model.ngeom)])
        visible = (model.geom_group < 3) & (colors(model)[:, 3] > 0)
        visible &= ~np.isin(model.geom_type, [int(_GEOM.mjGEOM_PLANE), int(_GEOM.mjGEOM_HFIELD)])
        moves = model.body_weldid[model.geom_bodyid] > 0
        self._static = np.flatnonzero(visible & ~moves)
        self._moving = np.flatnonzero(visible & moves)

    def draw(self, qpos: Array, view: View) -> Array:
        """Draw the world with the moving bodies at each qpos [N, nq], as uint8 [H, W, 3]."""
        parts = [self._place(self._static, self._model.qpos0, 0)]
        parts += [self._place(self._moving, pose, index) for index, pose in enumerate(qpos)]
        points, normals, rgb = (np.concatenate(column) for column in zip(*parts, strict=True))
        image = Image.new("RGB", self._size, tuple(round(255 * part) for part in SKY))
        if self._floor:
            self._paint_floor(image, self._floor, view)
            self._paint_shadows(image, self._floor.shadow(points), view)

        pixels, depth = self._project(points, view)
        glare = normals @ (SUN - 0.8 * view.axes[2])
        lit = np.take_along_axis(pixels, np.argsort(-glare)[:, : len(_SPHERE) // 3, None], axis=1)
        layers = np.stack([_outline(pixels), _outline(lit)], axis=1)
        shades = rgb[:, None] * [[0.72], [1.0]]
        _paint(image, layers, shades, depth, view)
        return np.array(image.reduce(_SUPERSAMPLE))

    def _place(self, geoms: Array, qpos: Array, index: int) -> tuple[Array, Array, Array]:
        """Return one copy's point clouds [G, P, 3], normals [G, P, 3] and colors [G, 3]."""
        self._data.qpos = qpos
        mujoco.mj_kinematics(self._model, self._data)
        color_copy(self._model, index)
        rotation = self._data.geom_xmat[geoms].reshape(-1, 3, 3).mT
        points = self._clouds[geoms] @ rotation + self._data.geom_xpos[geoms, None]
        return points, _SPHERE @ rotation, colors(self._model)[geoms, :3]

    def _project(self, shapes: Array, view: View) -> tuple[Array, Array]:
        """Project shapes [S, P, 3] to pixels [S, P, 2] and depths [S], NaN if out of sight."""
        near, far = 0.05 * view.distance, FOG[1] * view.distance
        local = (shapes - view.eye) @ view.axes.T
        depth = local[..., 2:]
        # A point behind the lens slides toward its shape's deepest point until it is in front.
        deepest = np.take_along_axis(local, depth.argmax(axis=1, keepdims=True), axis=1)
        slide = (near - depth) / np.maximum(deepest[..., 2:] - depth, 1e-9)
        local = local + slide.clip(0, 1) * (deepest - local)
        offsets = self._focal * local[..., :2] / np.maximum(local[..., 2:], near)
        pixels = offsets * (1, -1) + np.divide(self._size, 2)
        in_frame = ((pixels.max(axis=1) > 0) & (pixels.min(axis=1) < self._size)).all(axis=1)
        in_frame &= (deepest[:, 0, 2] > near) & (depth.min(axis=(1, 2)) < far)
        return pixels, np.where(in_frame, local[..., 2].mean(axis=1).clip(max=far), np.nan)

    def _paint_floor(self, image: Image.Image, floor: Floor, view: View) -> None:
        """Paint a checkerboard around the view. A square's side is a power of two that suits it."""
        side = 2.0 ** np.round(np.log2(view.distance / 8))
        reach = int(FOG[1] * view.distance / side)
        cells = np.mgrid[-reach:reach, -reach:reach].reshape(2, -1).T
        cells += np.round(np.divide(view.lookat[:2], side)).astype(int)
        cells = cells[(side * cells - view.eye[:2]) @ view.axes[2, :2] > -view.distance]
        corners = np.zeros((len(cells), 4, 3))
        corners[..., :2] = side * (cells[:, None] + [(0, 0), (1, 0), (1, 1), (0, 1)])
        corners[..., 2] = floor.height(corners)
        slope = (corners[:, [1, 3], 2] - corners[:, :1, 2]) / side
        light = 0.95 - 0.1 * (cells.sum(axis=1) % 2) - slope @ SUN[:2]
        pixels, depth = self._project(corners, view)
        _paint(image, pixels[:, None], light[:, None, None] * floor.color, depth, view)

    def _paint_shadows(self, image: Image.Image, shadows: Array, view: View) -> None:
        pixels, depth = self._project(shadows, view)
        mask = Image.new("L", self._size)
        pen = ImageDraw.Draw(mask)
        for outline in _outline(pixels[depth < FOG[1] * view.distance]):
            pen.polygon(outline.ravel().tolist(), fill=90)
        image.paste((0, 0, 0), mask=mask)


def _cloud(model: mujoco.MjModel, geom: int) -> Array:
    """Return the points [P, 3] of a geom's surface that face along `_SPHERE`, in its own frame."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    ends = np.sign(_SPHERE) * (0, 0, size[1])
    rim = _SPHERE * (1, 1, 0) / np.linalg.norm(_SPHERE[:, :2], axis=1, keepdims=True)
    shapes = {
        int(_GEOM.mjGEOM_SPHERE): size[0] * _SPHERE,
        int(_GEOM.mjGEOM_CAPSULE): size[0] * _SPHERE + ends,
        int(_GEOM.mjGEOM_CYLINDER): size[0] * rim + ends,
        int(_GEOM.mjGEOM_ELLIPSOID): size * _SPHERE,
    }
    return np.asarray(shapes.get(kind, size * np.sign(_SPHERE)))


def _outline(pixels: Array) -> Array:
    """Return the polygon around each cloud [S, P, 2]: its furthest point in each direction."""
    return np.take_along_axis(pixels, (pixels @ _DIRECTIONS).argmax(axis=1)[..., None], axis=1)


def _paint(image: Image.Image, layers: Array, shades: Array, depth: Array, view: View) -> None:
    """Paint each shape's polygons [S, L, corners, 2] in shades [S, L, 3], the deepest first."""
    order = np.argsort(-depth)[: np.isfinite(depth).sum()]
    fog = np.interp(depth[order] / view.distance, FOG, (0, 1))[:, None, None]
    fills = (255 * (shades[order] + fog * (SKY - shades[order]))).clip(0, 255).astype(int)
    polygons = layers[order].reshape(-1, 2 * layers.shape[2])
    pen = ImageDraw.Draw(image)
    for polygon, fill in zip(polygons.tolist(), fills.reshape(-1, 3).tolist(), strict=True):
        pen.polygon(polygon, fill=tuple(fill))
