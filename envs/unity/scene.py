"""A Unity scene, in one or more players, as an Env."""

import atexit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..batch import Array, Env, Parameter, Spec, Step
from ..errors import UserError, warn, without_warnings
from ..statistic import Statistic
from . import package
from .agents import AgentTracker
from .behavior import Behavior
from .camera import SensorCamera
from .options import UnityOptions
from .process.build import without_log_file
from .process.pool import PlayerPool
from .sensors import Decoder
from .transport.protocol import AgentInfo
from .transport.session import PlayerSession, Reports


class Scene(Env):
    """A step holds the copies that are ready. Agents of one behavior share a batch across them."""

    fps = 10.0  # Unity does not report it. By default it decides every five steps of 0.02 s.

    def __init__(self, pool: PlayerPool, max_steps: int | None) -> None:
        self.name, self.kind = (str(pool.build), "unity") if pool.build else ("unity", "editor")
        self.specs: dict[str, Spec] = {}
        self._pool, self._max_steps = pool, max_steps
        self._copies = range(len(pool.connections))
        self._behaviors: dict[str, Behavior] = {}  # under Unity's names
        self._camera: SensorCamera | None = None
        self._to_restart: set[int] = set()
        self._first_steps: Mapping[str, Step] | None = self._advance(wait_for_all=True)
        atexit.register(self.close)

    def reset(self) -> Mapping[str, Step]:
        first_steps, self._first_steps = self._first_steps, None
        if first_steps:
            return first_steps
        self._to_restart.clear()
        self._pool.broadcast()
        for behavior in self._behaviors.values():
            behavior.agents = AgentTracker()
        for connection in self._pool.connections:
            connection.player.reset()
        return self._advance(wait_for_all=True)

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        self._first_steps = None
        self._pool.broadcast()
        replies: list[dict[str, tuple[Array, Array]]] = [{} for _ in self._copies]
        for behavior in self._behaviors.values():
            if behavior.agents.waiting:
                for copy, rows in behavior.split_actions(actions[behavior.name]):
                    replies[copy][behavior.unity_name] = rows
        for connection, reply in zip(self._pool.connections, replies, strict=True):
            if connection.player.awaits_reply:
                connection.player.step(reply)
        return self._advance(wait_for_all=False)

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        known = self._pool.parameters
        if changed := {key: value for key, value in parameters.items() if known.get(key) != value}:
            self._pool.set_parameters(changed)
            self._first_steps = None  # those episodes began without them
        if restart:
            self._to_restart.update(self._copies)

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        """A build's evaluations get one more player. Its videos show the training players."""
        pool = self._pool
        if pool.build is None or copies is None:
            return None
        needs_graphics = not pool.no_graphics and (self._camera or not pool.options.show)
        channels = zip(pool.options.side_channels, pool.side_channels, strict=True)
        options = replace(
            pool.options,
            copies=1,
            seed=seed,
            port=pool.connections[-1].listener.port + 1,
            parameters=dict(pool.parameters),
            # A name means the same in any process, and a file's class may not.
            side_channels=[name if isinstance(name, str) else own for name, own in channels],
            show=False,
            monitor=False,
            graphics=True if needs_graphics else pool.options.graphics,
            player_args=without_log_file(pool.options.player_args),
        )
        return partial(_open_quietly, pool.build, options)

    def statistics(self) -> Mapping[str, float]:
        return self._pool.receiver.statistics.take()

    def recorded_statistics(self) -> Mapping[str, Statistic]:
        return self._pool.receiver.statistics.take_recorded()

    def side_channels(self) -> Sequence[Any]:
        players = (connection.player for connection in self._pool.connections)
        found = (channel for player in players for channel in player.channels.by_id.values())
        return [*{id(channel): channel for channel in found}.values()]

    def save_logs(self, folder: Path) -> None:
        self._pool.save_logs(folder)

    def render(self) -> Array:
        if self._camera is None:
            raise UserError("The Unity scene has no camera sensor to film through.")
        if self._pool.no_graphics:
            raise UserError("With graphics set to false, a camera's images are blank.")
        return self._camera.render()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._pool.close()

    def _advance(self, wait_for_all: bool) -> Mapping[str, Step]:
        """Run until there is a row or, with `wait_for_all`, until every copy waits for actions."""
        behaviors = self._behaviors.values()
        for behavior in behaviors:
            behavior.agents.next_tick()
        while True:
            for copy, reports in self._pool.receive():
                if reports is None:
                    self._truncate(copy)
                else:
                    self._process(copy, reports)
            trackers = [behavior.agents for behavior in behaviors]
            if not wait_for_all and any(agents.waiting or agents.ended for agents in trackers):
                break
            deciding = {episode.copy for agents in trackers for episode in agents.waiting}
            if len(deciding) == len(self._copies):
                break
            for copy, connection in enumerate(self._pool.connections):
                if connection.player.awaits_reply and copy not in deciding:
                    connection.player.step({})
        steps = {behavior.name: step for behavior in behaviors if (step := behavior.step())}
        if self._camera:
            self._camera.update(steps)
        return steps

    def _process(self, copy: int, reports: Reports) -> None:
        pool = self._pool
        player = pool.connections[copy].player
        for name in [name for name in reports if name not in self._behaviors]:
            self._add_behavior(name, reports[name][0], player)
        if self._camera and pool.no_graphics and pool.options.graphics is None:
            warn("The scene has a camera sensor, so the build starts again with graphics.")
            pool.turn_on_graphics()
            for restarted in self._copies:
                self._truncate(restarted)
            return
        for name, infos in reports.items():
            self._behaviors[name].agents.update(copy, infos, player.costs.get(name, ()))
        if copy in self._to_restart or self._reached_max_steps(copy):
            self._truncate(copy)
            player.reset()

    def _truncate(self, copy: int) -> None:
        self._to_restart.discard(copy)
        for behavior in self._behaviors.values():
            behavior.agents.truncate(copy)

    def _reached_max_steps(self, copy: int) -> bool:
        return self._max_steps is not None and any(
            episode.copy == copy and episode.steps >= self._max_steps
            for behavior in self._behaviors.values()
            for episode in behavior.agents.waiting
        )

    def _add_behavior(self, name: str, example: AgentInfo, player: PlayerSession) -> None:
        options = self._pool.options
        behavior = Behavior(player.behaviors[name], example, player.package_version, options)
        if not self._behaviors:
            _warn_about_version(player.package_version, options.package_version, behavior)
        for key, decoder in behavior.decoders.items():
            if decoder.may_be_camera:
                if self._pool.no_graphics and options.graphics is not None:
                    _require_no_camera(behavior.name, key, decoder)
                self._camera = self._camera or SensorCamera(behavior.name, key, decoder)
        self._behaviors[name], self.specs[behavior.name] = behavior, behavior.spec


def open_scene(build: Path | None, options: UnityOptions, is_evaluation: bool = False) -> Scene:
    pool = PlayerPool(build, options, is_evaluation)
    try:
        pool.open()
        return Scene(pool, options.max_steps)
    except BaseException:
        pool.close()
        raise


def _open_quietly(build: Path, options: UnityOptions) -> Scene:
    with without_warnings():
        return open_scene(build, options, is_evaluation=True)


def _warn_about_version(reported: str | None, wanted: str | None, behavior: Behavior) -> None:
    if reported and wanted and package.release(reported) != package.release(wanted):
        warn(f"The player has package {reported}. Exports are for package_version, {wanted}.")
    decoders = behavior.decoders.values()
    if not (reported or wanted) and any(decoder.sends_chw for decoder in decoders):
        warn(
            "The player names no package version, so its images are read as it declares them. "
            "If it has com.unity.ml-agents 3.0 to 4.0.0, give that with --set package_version."
        )


def _require_no_camera(behavior: str, key: str, decoder: Decoder) -> None:
    """Refuse a camera when graphics are off. If the sensor's name is ambiguous, only warn."""
    if decoder.is_named_camera:
        raise UserError(
            f"With graphics set to false, the camera {decoder.name} of {behavior} would be "
            "blank. Add --set graphics=true."
        )
    warn(
        f"{behavior} runs with no graphics. If its sensor {decoder.name or key} is a camera, "
        "it is blank: --set graphics=true."
    )
