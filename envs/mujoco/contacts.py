"""Listing a small model's possible contacts once, so that no physics step has to search for them.

MuJoCo's broad phase sorts all bodies along their principal axis in every step. For one robot on a
floor, that takes longer than testing each pair of geoms that could ever touch.
"""

import itertools

import mujoco
import numpy as np

_MAX_PAIRS = 20  # with many more, little is gained


def compile_with_pairs(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Compile a model that steps exactly as `spec` would. Its geoms must have equal priorities.

    The pairs and their parameters are those that MuJoCo derives from the geoms by itself.
    """
    model = spec.compile()
    geoms = itertools.combinations(range(model.ngeom), 2)
    pairs = [[*pair] for pair in geoms if _may_touch(model, *pair)]
    if len(pairs) > _MAX_PAIRS:
        return model
    for geom in spec.geoms:
        geom.name = geom.name or f"geom {geom.id}"
        geom.contype = geom.conaffinity = 0
    names = {geom.id: geom.name for geom in spec.geoms}
    for pair in pairs:
        sliding, torsional, rolling = model.geom_friction[pair].max(0)
        spec.add_pair(
            geomname1=names[pair[0]],
            geomname2=names[pair[1]],
            condim=model.geom_condim[pair].max(),
            friction=(sliding, sliding, torsional, rolling, rolling),
            solref=model.geom_solref[pair].mean(0),
            solimp=model.geom_solimp[pair].mean(0),
            margin=model.geom_margin[pair].sum(),
            gap=model.geom_gap[pair].sum(),
        )
    return spec.compile()


def _may_touch(model: mujoco.MjModel, *pair: int) -> bool:
    """Geoms collide if their masks agree, unless their bodies are welded, or parent and child."""
    first, second = bodies = model.body_weldid[model.geom_bodyid[[*pair]]]
    parents = model.body_weldid[model.body_parentid[bodies]]
    if first == second or (first and second and (first == parents[1] or second == parents[0])):
        return False
    return bool(np.any(model.geom_contype[[*pair]] & model.geom_conaffinity[[*pair[::-1]]]))
