import pytest

from tests.trainers import torchscript


@pytest.fixture(autouse=True)
def without_torchscript():
    """Every export in this folder has to work without it. `undo` brings it back."""
    with pytest.MonkeyPatch.context() as patch:
        torchscript.remove(patch)
        yield patch
