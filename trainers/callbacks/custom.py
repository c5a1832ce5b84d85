"""Users' own callbacks, given as instances or named in the setting `callbacks`."""

from .. import plugins
from ..contract import UserError
from ..reports import Row
from ..training.scores.summary import Scores
from .base import BuiltinCallback, Callback, TrainingRun


class UserCallback(BuiltinCallback):
    """Calls a user's callback. If it has a `name`, an error in it becomes a one-line message."""

    def __init__(self, callback: Callback, name: str | None = None) -> None:
        self._callback, self._name = callback, name
        self.watches_scores = type(callback).on_evaluation is not Callback.on_evaluation

    def on_start(self, run: TrainingRun) -> None:
        with plugins.explaining("in on_start()", self._name):
            self._callback.on_start(run)

    def on_update(self, run: TrainingRun, metrics: Row) -> None:
        with plugins.explaining("in on_update()", self._name):
            self._callback.on_update(run, metrics)

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        if run.trainer.config.run.eval_episodes:
            with plugins.explaining("in on_evaluation()", self._name):
                self._callback.on_evaluation(run, scores)

    def on_end(self, run: TrainingRun) -> None:
        with plugins.explaining("in on_end()", self._name):
            self._callback.on_end(run)


def find_callback(name: str) -> type[Callback]:
    found = plugins.load(name)
    if not (isinstance(found, type) and issubclass(found, Callback)):
        raise UserError(f"{name} is not a callback. Make it a subclass of trainers.Callback.")
    return found


def load_callback(name: str) -> UserCallback:
    name = plugins.canonical(name)
    with plugins.explaining("to start", name):
        return UserCallback(find_callback(name)(), name)
