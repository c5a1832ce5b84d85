"""TorchScript is deprecated, so training must work the same once torch has dropped it."""

from pathlib import Path

import pytest

from tests.trainers import torchscript
from tests.trainers.optim.test_compiled_steps import cases, trained

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(("name", "more"), cases("ppo", "trpo", "dqn"))
def test_training_never_asks_for_torchscript(name, more, monkeypatch):
    asked = torchscript.remove(monkeypatch)
    trained(name, more)
    assert asked == []


def test_no_source_file_names_it():
    sources = [*ROOT.glob("trainers/**/*.py"), *ROOT.glob("envs/**/*.py")]
    assert len(sources) > 100
    texts = {path: path.read_text(encoding="utf-8") for path in sources}
    names = "torch.jit", "from torch import jit", "torch._C._jit"
    assert [path for path, text in texts.items() if any(name in text for name in names)] == []
