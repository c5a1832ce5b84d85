import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from envs.runtime import user_code
from trainers import plugins

CHECKOUT = Path(__file__).parents[3]
SHAPES = """
from shape_sizes import Size
from troupe.envs.window import Window

class Box:
    class Lid:
        pass

    def __init__(self):
        self.size, self.lid = Size(), Box.Lid()

    def describe(self):
        return self.size.WIDTH, type(self.lid).__qualname__, Window.__module__
"""


@pytest.fixture
def shapes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "shape_sizes.py").write_text("class Size: WIDTH = 7")
    (tmp_path / "shapes.py").write_text(SHAPES)
    yield user_code.load_file(tmp_path / "shapes.py")
    del sys.modules["shape_sizes"]


def in_a_new_process(load, content):
    code = f"import io, pickle, sys; data = sys.stdin.buffer.read(); print(*{load}.describe())"
    output = subprocess.check_output([sys.executable, "-c", code], input=content, cwd=CHECKOUT)
    return output.decode().split()


def test_a_users_object_unpickles_in_a_process_that_has_not_loaded_its_file(shapes):
    described = in_a_new_process("pickle.loads(data)", user_code.dumps(shapes.Box()))
    assert described == ["7", "Box.Lid", "envs.window"]


@pytest.mark.slow
def test_torch_can_save_a_users_object_for_another_process(shapes):
    torch.save(shapes.Box(), content := io.BytesIO(), pickle_module=user_code)
    load = "__import__('torch').load(io.BytesIO(data), weights_only=False)"
    assert in_a_new_process(load, content.getvalue()) == ["7", "Box.Lid", "envs.window"]


def test_a_class_keeps_its_identity_through_pickling_and_as_a_plugin(shapes):
    assert pickle.loads(user_code.dumps(shapes.Box)) is shapes.Box
    assert plugins.load(f"{shapes.__file__}:Box") is shapes.Box
    assert plugins.is_users(shapes.Box)
    assert not plugins.is_users(shapes.Window)


def test_a_pickle_needs_only_the_files_whose_classes_it_holds(shapes):
    assert b"shapes.py" not in user_code.dumps([Path, 1])


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ({"callbacks": ["plain", "a.py:A", "b.py:B"]}, {"callbacks": "a.py:A"}),
        ({"ppo": {" Callbacks": [("a.py:A",)]}}, {"callbacks": "a.py:A"}),
        ({"reward_bonus": "a.py:A"}, {"reward_bonus": "a.py:A"}),
        ({"callbacks": ["plain", 3], "info": ["a.py:A"]}, {}),
    ],
)
def test_code_that_a_setting_names_is_found_even_in_a_list(values, found):
    assert plugins.named_in(values) == found
