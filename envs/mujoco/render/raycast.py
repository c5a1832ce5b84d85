"""Drawing a task's scene without OpenGL, by casting a ray through each pixel.

A task's goal may lie on a table or inside a hand, so each pixel needs its own depth. Each geom is
made of convex solids, and a ray is inside such a solid for one interval of its length.
"""

import itertools
from collections.abc import Iterator

import mujoco
import numpy as np

from ...batch import Array
from .portable import Fields, PortableScene
from .scene import SUN

_GEOM = mujoco.mjtGeom
_CORNERS = np.array([*itertools.product((-1, 1), repeat=3)], np.float32)
# A mesh is drawn as the polytope around it that has a pair of faces along each of these.
_FACES = np.array([*itertools.product((-1, 0, 1), repeat=3)][:13], np.float32)
_AXES = np.eye(3, dtype=np.float32)
_Hits = tuple[Array, Array, Array]  # where rays enter [R] and leave [R], and the normal [R, 3]


class RayCaster:
    """Draws no shadows or reflections. Only a plane shows its texture's pattern."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._colors = [self._texels(index).mean((0, 1)) / 255 for index in range(model.ntex)]
        skies = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
        self._sky = self._colors[skies[0]] if skies.size else np.zeros(3)
        meshes = zip(model.mesh_vertadr, model.mesh_vertnum, strict=True)
        reaches = (model.mesh_vert[first : first + count] @ _FACES.T for first, count in meshes)
        self._slabs = [(reach.min(0), reach.max(0)) for reach in reaches]

    def draw(self, scene: PortableScene) -> Array:
        """Return uint8 [H, W, 3]."""
        lens = _Lens(scene)
        image = np.full((scene.height, scene.width, 3), self._sky, np.float32)
        depth = np.full(image.shape[:2], lens.far, np.float32)
        # What is transparent is blended over the rest, from far to near.
        geoms = sorted(scene.geoms, key=lambda it: (it["rgba"][3] < 1, -lens.axes[2] @ it["pos"]))
        with np.errstate(all="ignore"):  # a ray that misses gives NaN
            for geom in geoms:
                if window := lens.window(_corners(geom)):
                    self._draw_geom(geom, lens, window, image[window], depth[window])
        return (255 * image).clip(0, 255).astype(np.uint8)

    def _draw_geom(
        self, geom: Fields, lens: "_Lens", window: tuple[slice, slice], image: Array, depth: Array
    ) -> None:
        rotation, alpha = geom["mat"], geom["rgba"][3]
        starts, rays = lens.rays(window)
        starts, rays = (starts - geom["pos"]) @ rotation, rays @ rotation
        light = ((SUN - lens.axes[2]) / 2 @ rotation).astype(np.float32)
        for enter, leave, normals in self._solids(geom, starts, rays):
            hit = (enter <= leave) & (enter > lens.near) & (enter < depth.ravel())
            color = geom["rgba"][:3]
            if geom["texid"] >= 0:
                color = color * self._texture(geom, (starts + enter[:, None] * rays)[hit])
            normals = np.broadcast_to(normals, (len(hit), 3))[hit]
            facing = normals @ light / np.sqrt(_dot(normals, normals))
            color = color * (0.5 + 0.6 * facing.clip(min=0))[:, None]
            pixels = hit.reshape(depth.shape)
            image[pixels] = color if alpha == 1 else alpha * color + (1 - alpha) * image[pixels]
            if alpha == 1:
                depth[pixels] = enter[hit]

    def _solids(self, geom: Fields, starts: Array, rays: Array) -> Iterator[_Hits]:
        """Intersect rays [R, 3], in the geom's own frame, with each of its solids."""
        kind, size = geom["type"], geom["size"]
        if kind in (_GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_HFIELD):
            enter = -starts[:, 2] / rays[:, 2]
            offsets = np.abs(starts[:, :2] + enter[:, None] * rays[:, :2])
            (width, length), (x, y) = np.where(size[:2] > 0, size[:2], np.inf), offsets.T
            is_seen = (x <= width) & (y <= length) & (rays[:, 2] < 0)
            yield enter, np.where(is_seen, enter, np.nan), _AXES[2]
        elif kind in (_GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_ELLIPSOID):
            yield _quadric(starts, rays, 1 / size)
        elif kind in (_GEOM.mjGEOM_CYLINDER, _GEOM.mjGEOM_CAPSULE):
            enter, leave, normals = _quadric(starts, rays, (1 - _AXES[2]) / size[0])
            first, last, cap = _slabs(starts, rays, _AXES[2:], -size[2:], size[2:])
            normals = np.where((first > enter)[:, None], cap, normals)
            yield np.maximum(enter, first), np.minimum(leave, last), normals
            for end in (-size[2], size[2]) if kind == _GEOM.mjGEOM_CAPSULE else ():
                yield _quadric(starts - end * _AXES[2], rays, 1 / size[0])
        elif kind == _GEOM.mjGEOM_BOX:
            yield _slabs(starts, rays, _AXES, -size, size)
        elif kind in (_GEOM.mjGEOM_MESH, _GEOM.mjGEOM_SDF):  # its hull has the odd `dataid`
            yield _slabs(starts, rays, _FACES, *self._slabs[geom["dataid"] // 2])

    def _texture(self, geom: Fields, points: Array) -> Array:
        if geom["type"] != _GEOM.mjGEOM_PLANE:
            return np.asarray(self._colors[geom["texid"]])
        texels, size = self._texels(geom["texid"]), geom["size"][:2]
        repeats = geom["texrepeat"] / np.where((size > 0) & (not geom["texuniform"]), size, 1)
        place = points[:, :2] * repeats * (0.5, -0.5) - 0.5
        columns, rows = np.floor(place * texels.shape[1::-1]).astype(int).T
        return np.asarray(texels[rows % len(texels), columns % texels.shape[1]] / np.float32(255))

    def _texels(self, texture: int) -> Array:
        data = self._model.tex(texture).data
        return np.broadcast_to(data[..., : 3 if data.shape[2] > 2 else 1], (*data.shape[:2], 3))


class _Lens:
    """The scene's camera. A ray advances one metre in depth for each unit of its length."""

    def __init__(self, scene: PortableScene) -> None:
        left, right = scene.eyes
        eye = {name: (left[name] + right[name]) / 2 for name in left}
        self.near, self.far = eye["frustum_near"], eye["frustum_far"]
        self.axes = np.array([np.cross(eye["forward"], eye["up"]), eye["up"], eye["forward"]])
        self._position, self._is_flat = eye["pos"], bool(eye["orthographic"])
        top, bottom = eye["frustum_top"], eye["frustum_bottom"]
        half = eye["frustum_width"] or (top - bottom) / 2 * scene.width / scene.height
        unit = 1 if self._is_flat else self.near
        self._corner = np.array([eye["frustum_center"] - half, top]) / unit
        self._pixel = np.array([2 * half / scene.width, (bottom - top) / scene.height]) / unit
        self._size = scene.width, scene.height

    def window(self, points: Array) -> tuple[slice, slice] | None:
        """Return the rows and columns that a convex shape's corners [P, 3] may cover."""
        local = (points - self._position) @ self.axes.T
        if not np.isfinite(local).all() or (local[:, 2] < self.near).all():
            return None
        if (local[:, 2] < self.near).any():
            return slice(0, self._size[1]), slice(0, self._size[0])
        pixels = (
            local[:, :2] / (1 if self._is_flat else local[:, 2:]) - self._corner
        ) / self._pixel
        bounds = np.array([pixels.min(0), pixels.max(0) + 1]).clip(0, self._size).astype(int)
        columns, rows = bounds.T
        return (slice(*rows), slice(*columns)) if (bounds[0] < bounds[1]).all() else None

    def rays(self, window: tuple[slice, slice]) -> tuple[Array, Array]:
        """Return the starts and directions of a window's rays, each [R, 3] or one for all."""
        rows, columns = (np.arange(part.start, part.stop) + 0.5 for part in window)
        across = np.outer(self._corner[0] + self._pixel[0] * columns, self.axes[0])
        down = np.outer(self._corner[1] + self._pixel[1] * rows, self.axes[1])
        spread = (down.astype(np.float32)[:, None] + across.astype(np.float32)).reshape(-1, 3)
        if self._is_flat:
            return self._position + spread, np.broadcast_to(self.axes[2], spread.shape)
        return self._position[None], self.axes[2] + spread


def _corners(geom: Fields) -> Array:
    """Return the corners [8, 3] of a box around the geom."""
    kind, size = geom["type"], geom["size"].copy()
    if kind in (_GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_HFIELD):
        size = np.where(size > 0, size, 1e6) * (1, 1, 0)
    elif kind == _GEOM.mjGEOM_CAPSULE:
        size[2] += size[0]
    elif kind in (_GEOM.mjGEOM_MESH, _GEOM.mjGEOM_SDF):
        size[:] = max(geom["modelrbound"], *size)
    return np.asarray(geom["pos"] + _CORNERS * size @ geom["mat"].T)


def _quadric(starts: Array, rays: Array, scale: Array) -> _Hits:
    """Intersect rays with the solid |scale * x| <= 1."""
    starts, rays = starts * scale, rays * scale
    speed = _dot(rays, rays)
    middle = -_dot(starts, rays) / speed
    nearest = starts + middle[:, None] * rays
    half = np.sqrt((1 - _dot(nearest, nearest)) / speed)
    return middle - half, middle + half, (nearest - half[:, None] * rays) * scale


def _slabs(starts: Array, rays: Array, faces: Array, low: Array, high: Array) -> _Hits:
    """Intersect rays with the solid low <= faces @ x <= high, for faces [F, 3]."""
    heights, speeds = faces @ starts.T, faces @ rays.T
    one, other = (low[:, None] - heights) / speeds, (high[:, None] - heights) / speeds
    entries = np.minimum(one, other)
    normals = faces[entries.argmax(0)]
    normals *= -np.sign(_dot(normals, rays))[:, None]
    return entries.max(0), np.maximum(one, other).min(0), normals


def _dot(one: Array, other: Array) -> Array:
    return np.asarray(np.einsum("...i,...i", one, other))
