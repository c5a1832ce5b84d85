"""A Unity scene, in one or more players, as an Env."""

import atexit
import logging
from collections.abc import Mapping
from pathlib import Path

from ..batch import Array, Env, Parameter, Spec, Step
from ..errors import UserError
from . import demo, package
from .agents import AgentTracker
from .behavior import Behavior
from .camera import SensorCamera
from .process.pool import PlayerPool
from .sensors import Decoder
from .transport.protocol import AgentInfo, Brain
from .transport.session import Reports

_notice = logging.getLogger("troupe").warning


class Scene(Env):
    """A step holds the copies that are ready. Agents of one behavior share a batch across them."""

    fps = 10.0  # Unity does not tell. This is its default: a decision every five steps of 0.02 s.
    read_demo = staticmethod(demo.read)  # `trainers.train` looks for it on the Env

    def __init__(self, fleet: PlayerPool, max_steps: int | None) -> None:
        self.name, self.kind = (str(fleet.build), "unity") if fleet.build else ("unity", "editor")
        self.specs: dict[str, Spec] = {}
        self._fleet, self._max_steps = fleet, max_steps
        self._copies = range(len(fleet.seats))
        self._behaviors: dict[str, Behavior] = {}  # under Unity's names
        self._camera: SensorCamera | None = None
        self._to_restart: set[int] = set()
        self._opening: Mapping[str, Step] | None = self._advance(everyone=True)
        atexit.register(self.close)

    def reset(self) -> Mapping[str, Step]:
        opening, self._opening = self._opening, None
        if opening:
            return opening
        self._to_restart.clear()
        for behavior in self._behaviors.values():
            behavior.roster = AgentTracker()
        for seat in self._fleet.seats:
            seat.player.reset()
        return self._advance(everyone=True)

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        self._opening = None
        answers: list[dict[str, tuple[Array, Array]]] = [{} for _ in self._copies]
        for behavior in self._behaviors.values():
            if behavior.roster.waiting:
                for copy, share in behavior.shares(actions[behavior.name]):
                    answers[copy][behavior.unity_name] = share
        for seat, answer in zip(self._fleet.seats, answers, strict=True):
            if seat.player.awaits_answer:
                seat.player.step(answer)
        return self._advance(everyone=False)

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        known = self._fleet.parameters
        if changed := {name: it for name, it in parameters.items() if known.get(name) != it}:
            self._fleet.set_parameters(changed)
            self._opening = None  # those episodes began without them
        if restart:
            self._to_restart.update(self._copies)

    def statistics(self) -> Mapping[str, float]:
        return self._fleet.statistics.take()

    def save_logs(self, folder: Path) -> None:
        for log in self._fleet.logs:
            log.save(folder)

    def render(self) -> Array:
        if self._camera is None:
            raise UserError("The Unity scene has no camera sensor to film through.")
        if self._fleet.blind:
            raise UserError("With graphics set to false, a camera's pictures are blank.")
        return self._camera.picture()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._fleet.close()

    def _advance(self, everyone: bool) -> Mapping[str, Step]:
        """Run until there is some row, or until `everyone` of the copies waits for actions."""
        behaviors = self._behaviors.values()
        for behavior in behaviors:
            behavior.roster.next_tick()
        while True:
            for copy, reports in self._fleet.arrivals():
                if reports is None:
                    self._cut_short(copy)
                else:
                    self._record(copy, reports)
            if not everyone and any(it.roster.waiting or it.roster.ended for it in behaviors):
                break
            deciding = {episode.copy for it in behaviors for episode in it.roster.waiting}
            if len(deciding) == len(self._copies):
                break
            for copy, seat in enumerate(self._fleet.seats):
                if seat.player.awaits_answer and copy not in deciding:
                    seat.player.step({})
        steps = {it.name: step for it in behaviors if (step := it.step())}
        if self._camera:
            self._camera.watch(steps)
        return steps

    def _record(self, copy: int, reports: Reports) -> None:
        fleet = self._fleet
        player = fleet.seats[copy].player
        for name in [name for name in reports if name not in self._behaviors]:
            self._introduce(player.brains[name], reports[name][0], player.package_version)
        if self._camera and fleet.blind and fleet.options.graphics is None:
            _notice("The scene has a camera sensor, so the build starts again with graphics.")
            fleet.turn_on_graphics()
            for each in self._copies:
                self._cut_short(each)
            return
        for name, infos in reports.items():
            self._behaviors[name].roster.record(copy, infos)
        if copy in self._to_restart or self._is_overdue(copy):
            self._cut_short(copy)
            player.reset()

    def _cut_short(self, copy: int) -> None:
        self._to_restart.discard(copy)
        for behavior in self._behaviors.values():
            behavior.roster.cut_short(copy)

    def _is_overdue(self, copy: int) -> bool:
        return self._max_steps is not None and any(
            episode.copy == copy and episode.steps >= self._max_steps
            for behavior in self._behaviors.values()
            for episode in behavior.roster.waiting
        )

    def _introduce(self, brain: Brain, example: AgentInfo, package_version: str | None) -> None:
        options = self._fleet.options
        behavior = Behavior(brain, example, package_version, options)
        if not self._behaviors:
            _note_version(package_version, options.package_version, behavior)
        cameras = {key: it for key, it in behavior.decoders.items() if it.is_camera}
        if self._fleet.blind and options.graphics is not None:
            _require_no_camera(behavior.name, cameras)
        self._behaviors[brain.brain_name], self.specs[behavior.name] = behavior, behavior.spec
        if cameras and self._camera is None:
            self._camera = SensorCamera(behavior.name, *next(iter(cameras.items())))


def _note_version(reported: str | None, wanted: str | None, behavior: Behavior) -> None:
    if reported and wanted and package.release(reported) != package.release(wanted):
        _notice(f"The player has package {reported}. Brains are for package_version, {wanted}.")
    if not (reported or wanted) and any(it.sends_chw for it in behavior.decoders.values()):
        _notice(
            "The player names no package version, so its pictures are read as it declares them. "
            "If it has com.unity.ml-agents 3.0 to 4.0.0, give that with --set package_version."
        )


def _require_no_camera(behavior: str, pictures: Mapping[str, Decoder]) -> None:
    """With graphics turned off. Where a name does not tell, the user is taken to know."""
    for key, decoder in pictures.items():
        if decoder.is_named_camera:
            raise UserError(
                f"With graphics set to false, the camera {decoder.name} of {behavior} would be "
                "blank. Add --set graphics=true."
            )
        _notice(
            f"{behavior} runs with no graphics. If its sensor {decoder.name or key} is a camera, "
            "it is blank: --set graphics=true."
        )
