from importlib.resources import files

import mujoco
import numpy as np
import pytest

from envs.mujoco.contacts import compile_with_pairs
from envs.mujoco.walker import course


def contacts_while_flailing(model):
    """With no episodes, so that the body also lies on the floor and folds onto itself."""
    data, random, touching = mujoco.MjData(model), np.random.default_rng(0), set()
    for _ in range(100):
        data.ctrl = random.choice([-1, 1], model.nu)
        for _ in range(40):
            mujoco.mj_step(model, data)
            touching |= {*map(tuple, data.contact.geom.tolist())}
    return touching, data.qpos.tolist()


@pytest.mark.parametrize("xml", ["ant.xml", "hopper.xml", "walker2d_v5.xml"])
def test_listed_pairs_give_exactly_the_motion_that_mujocos_own_search_does(xml):
    path = str(files("gymnasium") / "envs/mujoco/assets" / xml)
    model = compile_with_pairs(mujoco.MjSpec.from_file(path))
    expected = contacts_while_flailing(mujoco.MjModel.from_xml_path(path))
    assert model.npair and len(expected[0]) >= 4
    assert contacts_while_flailing(model) == expected


@pytest.mark.parametrize("hills", [False, True])
def test_the_walker_moves_exactly_as_it_would_without_listed_pairs(hills, monkeypatch):
    listed = course.Course(hills).model
    monkeypatch.setattr(course, "compile_with_pairs", mujoco.MjSpec.compile)
    assert listed.npair == 16
    assert contacts_while_flailing(listed) == contacts_while_flailing(course.Course(hills).model)
