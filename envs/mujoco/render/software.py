"""A renderer that needs no OpenGL: flat polygons in perspective, painted from far to near.

Every geom is convex, so its outline is that of a cloud of points on its surface. The same cloud
gives its sunny side, and, pressed onto the ground, its shadow.
"""

import copy

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from ...batch import Array
from .scene import FOG, SKY, SUN, Floor, View, colours, dress

_GEOM = mujoco.mjtGeom
_FINE = 2  # drawing this much larger, then shrinking, smooths the edges
_TURNS = np.linspace(0, 2 * np.pi, 16, endpoint=False) + 0.1
_COMPASS = np.array([np.cos(_TURNS), np.sin(_TURNS)])  # [2, corners of an outline]
_GLOBE = np.array(  # unit vectors [points, 3]
    [
        (np.cos(rise) * x, np.cos(rise) * y, np.sin(rise))
        for rise in (-1.3, -0.7, -0.05, 0.05, 0.7, 1.3)
        for x, y in _COMPASS.T
    ]
)


class SoftwareRenderer:
    """Draws spheres, capsules, cylinders and ellipsoids, and anything else as a box."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        self._model = model = copy.copy(model)
        self._data = mujoco.MjData(model)
        self._size = (_FINE * width, _FINE * height)
        self._focal = self._size[1] / 2 / np.tan(np.radians(model.vis.global_.fovy) / 2)
        self._floor = Floor.of(model)
        self._clouds = np.array([_cloud(model, geom) for geom in range(model.ngeom)])
        shown = (model.geom_group < 3) & (colours(model)[:, 3] > 0)
        shown &= ~np.isin(model.geom_type, [int(_GEOM.mjGEOM_PLANE), int(_GEOM.mjGEOM_HFIELD)])
        moves = model.body_weldid[model.geom_bodyid] > 0
        self._static, self._moving = np.flatnonzero(shown & ~moves), np.flatnonzero(shown & moves)

    def draw(self, qpos: Array, view: View) -> Array:
        """The world, with a copy of the moving bodies at each qpos [N, nq], as uint8 [H, W, 3]."""
        parts = [self._place(self._static, self._model.qpos0, 0)]
        parts += [self._place(self._moving, pose, number) for number, pose in enumerate(qpos)]
        points, normals, rgb = (np.concatenate(column) for column in zip(*parts, strict=True))
        picture = Image.new("RGB", self._size, tuple(round(255 * part) for part in SKY))
        if self._floor:
            self._paint_floor(picture, self._floor, view)
            self._paint_shadows(picture, self._floor.shadow(points), view)

        pixels, depth = self._project(points, view)
        glare = normals @ (SUN - 0.8 * view.axes[2])
        sunny = np.take_along_axis(pixels, np.argsort(-glare)[:, : len(_GLOBE) // 3, None], axis=1)
        layers = np.stack([_outline(pixels), _outline(sunny)], axis=1)
        shades = rgb[:, None] * [[0.72], [1.0]]
        _paint(picture, layers, shades, depth, view)
        return np.array(picture.reduce(_FINE))

    def _place(self, geoms: Array, qpos: Array, number: int) -> tuple[Array, Array, Array]:
        """The geoms' clouds [G, P, 3], normals [G, P, 3] and colours [G, 3] in one copy."""
        self._data.qpos = qpos
        mujoco.mj_kinematics(self._model, self._data)
        dress(self._model, number)
        turn = self._data.geom_xmat[geoms].reshape(-1, 3, 3).mT
        points = self._clouds[geoms] @ turn + self._data.geom_xpos[geoms, None]
        return points, _GLOBE @ turn, colours(self._model)[geoms, :3]

    def _project(self, shapes: Array, view: View) -> tuple[Array, Array]:
        """Shapes [S, P, 3] as pixels [S, P, 2], and each one's depth [S]; NaN if out of sight."""
        near, far = 0.05 * view.distance, FOG[1] * view.distance
        seen = (shapes - view.eye) @ view.axes.T
        depth = seen[..., 2:]
        # A point behind the lens slides toward its shape's deepest point until it is in front.
        deepest = np.take_along_axis(seen, depth.argmax(axis=1, keepdims=True), axis=1)
        slide = (near - depth) / np.maximum(deepest[..., 2:] - depth, 1e-9)
        seen = seen + slide.clip(0, 1) * (deepest - seen)
        offsets = self._focal * seen[..., :2] / np.maximum(seen[..., 2:], near)
        pixels = offsets * (1, -1) + np.divide(self._size, 2)
        framed = ((pixels.max(axis=1) > 0) & (pixels.min(axis=1) < self._size)).all(axis=1)
        framed &= (deepest[:, 0, 2] > near) & (depth.min(axis=(1, 2)) < far)
        return pixels, np.where(framed, seen[..., 2].mean(axis=1).clip(max=far), np.nan)

    def _paint_floor(self, picture: Image.Image, floor: Floor, view: View) -> None:
        """Chequers around the view, whose side is the power of two that suits its distance."""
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
        _paint(picture, pixels[:, None], light[:, None, None] * floor.colour, depth, view)

    def _paint_shadows(self, picture: Image.Image, shadows: Array, view: View) -> None:
        pixels, depth = self._project(shadows, view)
        mask = Image.new("L", self._size)
        pen = ImageDraw.Draw(mask)
        for outline in _outline(pixels[depth < FOG[1] * view.distance]):
            pen.polygon(outline.ravel().tolist(), fill=90)
        picture.paste((0, 0, 0), mask=mask)


def _cloud(model: mujoco.MjModel, geom: int) -> Array:
    """The points [P, 3] of a geom's surface that face along `_GLOBE`, in its own frame."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    ends = np.sign(_GLOBE) * (0, 0, size[1])
    rim = _GLOBE * (1, 1, 0) / np.linalg.norm(_GLOBE[:, :2], axis=1, keepdims=True)
    shapes = {
        int(_GEOM.mjGEOM_SPHERE): size[0] * _GLOBE,
        int(_GEOM.mjGEOM_CAPSULE): size[0] * _GLOBE + ends,
        int(_GEOM.mjGEOM_CYLINDER): size[0] * rim + ends,
        int(_GEOM.mjGEOM_ELLIPSOID): size * _GLOBE,
    }
    return np.asarray(shapes.get(kind, size * np.sign(_GLOBE)))


def _outline(pixels: Array) -> Array:
    """The polygon around each cloud [S, P, 2]: its furthest point in each compass direction."""
    return np.take_along_axis(pixels, (pixels @ _COMPASS).argmax(axis=1)[..., None], axis=1)


def _paint(picture: Image.Image, layers: Array, shades: Array, depth: Array, view: View) -> None:
    """Paint each shape's polygons [S, L, corners, 2] in shades [S, L, 3], the deepest first."""
    order = np.argsort(-depth)[: np.isfinite(depth).sum()]
    fog = np.interp(depth[order] / view.distance, FOG, (0, 1))[:, None, None]
    fills = (255 * (shades[order] + fog * (SKY - shades[order]))).clip(0, 255).astype(int)
    polygons = layers[order].reshape(-1, 2 * layers.shape[2])
    pen = ImageDraw.Draw(picture)
    for polygon, fill in zip(polygons.tolist(), fills.reshape(-1, 3).tolist(), strict=True):
        pen.polygon(polygon, fill=tuple(fill))
