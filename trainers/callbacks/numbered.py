"""A run's numbered checkpoints: when one is due, and which are kept."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..checkpoint.format import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..contract import UserError
from ..training.trainer import Trainer

Steps = Mapping[str, int]  # by behavior: its own frames, or in an offline run its updates


class NumberedCheckpoints:
    """One holds every behavior, and stays for as long as any behavior keeps it."""

    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        self._folder, self._trainer = folder, trainer
        self._last = own_steps(trainer)
        self._known: dict[Path, Steps] = {}

    def intervals(self) -> dict[str, int]:
        """By behavior, for those that have one."""
        config = self._trainer.config
        names = () if config.is_offline else self._trainer.learners
        return {name: n for name in names if (n := config.output(name, "checkpoint_interval"))}

    def is_due(self) -> bool:
        now, intervals = own_steps(self._trainer), self.intervals()
        return any(now[name] // n > self._last.get(name, 0) // n for name, n in intervals.items())

    def add(self, path: Path) -> None:
        """Note the checkpoint that was just written. Remove older ones, with their models."""
        self._last = self._known[path] = own_steps(self._trainer)
        config = self._trainer.config
        counts = {name: config.output(name, "keep_checkpoints") for name in self._last}
        if not any(counts.values()):
            return
        paths = [other for other in self._folder.numbered() if int(other.stem) <= int(path.stem)]
        steps = {other: self._steps_of(other) for other in paths}
        staying = {path, *kept(steps, self.intervals(), counts)}
        in_use = {pair for other in staying for pair in steps[other].items()}
        for old in (other for other in paths if other not in staying):
            for behavior, step in steps[old].items() - in_use:
                with contextlib.suppress(UserError):  # its folder is a link
                    remove([self._folder.numbered_model(behavior, step)])
            remove([old])

    def _steps_of(self, path: Path) -> Steps:
        if len(self._last) == 1:
            return dict.fromkeys(self._last, int(path.stem))
        if path not in self._known:
            try:
                saved = Checkpoint.read(path).behaviors
            except UserError:
                saved = {}
            unit = self._trainer.unit
            self._known[path] = {name: own["state"][unit] for name, own in saved.items()}
        return self._known[path]


def kept(
    steps: Mapping[Path, Steps], intervals: Mapping[str, int], counts: Mapping[str, int | None]
) -> set[Path]:
    """Of checkpoints from oldest to newest, the last `counts` of each behavior's own.

    Its own are the first in each of its intervals, and those that no interval asked for.
    """
    firsts: dict[str, dict[int, Path]] = {name: {} for name in counts}
    for path, own in steps.items():
        for name, interval in intervals.items():
            if index := own.get(name, 0) // interval:
                firsts[name].setdefault(index, path)
    others = steps.keys() - {path for own in firsts.values() for path in own.values()}
    found = set()
    for name, count in counts.items():
        owned = others.union(firsts[name].values())
        found.update([path for path in steps if path in owned][-(count or 0) :])
    return found


def own_steps(trainer: Trainer) -> Steps:
    return {name: getattr(learner, trainer.unit) for name, learner in trainer.learners.items()}


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # Windows cannot remove a file that is being read
            path.unlink()
