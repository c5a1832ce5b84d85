"""Rules that every built-in algorithm follows."""

import pytest

from envs import Sensor, Spec
from tests.trainers.toys import FROM_IMAGES, build
from trainers import algorithms
from trainers.checkpoint.device import held_by
from trainers.optim.adam import Adam
from trainers.optim.compile.step import CompiledStep
from trainers.setting_fields import Setting, fields

WITHOUT_ADAM = ["qs", "acktr"]


def spec_for(name, actions):
    sensor = Sensor((8, 8, 1), "uint8") if name in FROM_IMAGES else Sensor((3,))
    if actions == "discrete":
        return Spec({"observation": sensor}, branches=(2,))
    return Spec({"observation": sensor}, (-1.0,), (1.0,))


@pytest.mark.parametrize("name", algorithms.CLASSES)
def test_every_optimizer_uses_the_compiled_step(name):
    """A loss that lacks `@compilable` learns as well, so only its speed would show it."""
    for actions in algorithms.find(name).actions:
        parts = held_by(build(name, spec_for(name, actions)))
        optimizers = [(key, part) for _, key, part in parts if isinstance(part, Adam)]
        assert bool(optimizers) == (name not in WITHOUT_ADAM)
        assert [key for key, adam in optimizers if not isinstance(adam._step, CompiledStep)] == []


@pytest.mark.parametrize("name", algorithms.CLASSES)
def test_every_setting_has_a_help_text(name):
    """A setting that is declared without `setting` has neither a help text nor a range."""
    settings = fields(algorithms.find(name).Settings).values()
    assert [each.name for each in settings if each.help == Setting.help] == []
