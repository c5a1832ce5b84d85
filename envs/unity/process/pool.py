"""The players of one scene: starting them, hearing whichever is ready, and replacing the dead."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from ...batch import Parameter
from ...errors import UserError
from ...runtime import system
from .. import channels
from ..options import UnityOptions
from ..transport import protocol
from ..transport.listener import BusyPortError, Listener, PendingCall
from ..transport.session import PlayerSession, PlayerState, Reports
from .build import BuildProcess
from .connection import POLL_SECONDS, SECONDS_TO_QUIT, Connection, StoppedError
from .display import VirtualDisplay
from .logs import Log

EDITOR_PORT = 5004
FIRST_BUILD_PORT = 5005

_notice = logging.getLogger("troupe").warning


class PlayerPool:
    def __init__(self, build: Path | None, options: UnityOptions) -> None:
        """Open the ports, and start the copies of `build`. None stands for the editor."""
        self.build, self.options = build, options
        self.blind = build is not None and not (options.show or options.graphics)
        self.seats: list[Connection] = []
        self.statistics = channels.Statistics()
        self.logs: list[Log] = []
        self.parameters = dict(options.parameters)
        self._inbox: SimpleQueue[PendingCall] = SimpleQueue()
        self._resources = ExitStack()
        self._display: str | None = None
        self._package_versions: set[str | None] = set()
        self._restarts = 0
        self._has_played = self._closed = False
        self._next_poll = 0.0
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def arrivals(self) -> Iterator[tuple[int, Reports | None]]:
        """The ticks that are ready, at most one for each copy, after a short wait for the first.

        None in place of a tick says that the copy had to be started again.
        """
        if self._closed:
            raise UserError("This Unity scene has been closed. Connect again to go on.")
        if time.monotonic() >= self._next_poll:
            yield from ((copy, None) for copy in self._poll())
        with suppress(Empty):
            first = self._inbox.get(timeout=POLL_SECONDS)
            for call in [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]:
                yield from self._deliver(call)

    def set_parameters(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters |= parameters
        for seat in self.seats:
            seat.player.outbox += channels.parameters(parameters, seat.player.seed)

    def turn_on_graphics(self) -> None:
        """Start every copy again, now able to draw."""
        self.blind = False
        self._find_display()
        for copy in range(len(self.seats)):
            self._replace(copy)

    def close(self) -> None:
        self._closed = True
        with self._resources, ExitStack() as processes:
            for seat in self.seats:
                if seat.process:
                    connected = seat.player.stage is not PlayerState.ABSENT
                    processes.callback(seat.process.stop, SECONDS_TO_QUIT if connected else 0.0)
                seat.player.dismiss()
            while not self._inbox.empty():
                self._inbox.get().answer(protocol.farewell())
            for seat in self.seats:
                seat.listener.stop()

    def _open(self) -> None:
        if self.build and self.options.show and not system.has_display():
            raise UserError("-g needs a display, and there is none. Leave it out on a server.")
        if self.build and not self.blind:
            self._find_display()
        port = self.options.port
        if port is None:
            port = FIRST_BUILD_PORT if self.build else EDITOR_PORT
        for _ in range(self.options.copies):
            listener = self._listen(port)
            self._resources.callback(listener.close)
            self.seats.append(self._seat(len(self.seats), listener))
            port = listener.port + 1
        if not self.build:
            _notice(f"Waiting for Play in the Unity editor on port {port - 1}")

    def _listen(self, port: int) -> Listener:
        """The editor dials one port only. A build is told which, so it can skip the busy ones."""
        while True:
            try:
                return Listener(self.options.host, port, self._inbox)
            except BusyPortError:
                if not self.build:
                    raise
                if port == self.options.port:
                    _notice(f"Port {port} is in use, so the build gets the next free one.")
                port += 1

    def _find_display(self) -> None:
        if not system.has_display():
            display = VirtualDisplay()
            self._resources.callback(display.close)
            self._display = display.name
            _notice(f"The build draws on the virtual display {display.name}.")

    def _seat(self, copy: int, listener: Listener) -> Connection:
        options = self.options
        # A build that starts again must not replay the episodes that it has shown already.
        seed = options.seed + copy + options.copies * self._restarts
        player = PlayerSession(seed, options, self.statistics)
        player.outbox = channels.engine(options) + channels.parameters(self.parameters, seed)
        listener.hand_to(player)
        process = None
        if self.build:
            self.logs.append(log := Log(copy))
            self._resources.callback(log.discard)
            process = BuildProcess(self.build, self._arguments(listener.port), log, self._display)
        return Connection(listener, player, process, options.timeout)

    def _arguments(self, port: int) -> list[str]:
        options = self.options
        arguments = ["--mlagents-port", str(port)]
        arguments += [] if options.show else ["-batchmode"]
        arguments += ["-nographics"] if self.blind else []
        arguments += ["--mlagents-scene-name", options.scene] if options.scene else []
        return [*arguments, *options.player_args]

    def _deliver(self, call: PendingCall) -> Iterator[tuple[int, Reports]]:
        for copy, seat in enumerate(self.seats):
            if seat.player is call.addressee:
                before = seat.player.stage
                reports = seat.player.take(call)
                playing = seat.player.stage is PlayerState.PLAYING
                if (playing and reports) or seat.player.stage is not before:
                    seat.quiet_polls = 0
                if seat.player.stage is PlayerState.LEFT:
                    self._next_poll = 0.0
                if reports is not None:
                    self._require_one_package(seat.player)
                    self._has_played |= playing
                    yield copy, reports
                return
        call.refuse()  # its process has been replaced

    def _require_one_package(self, player: PlayerSession) -> None:
        """A build that starts again may have been rebuilt, and then lay its pictures out anew."""
        self._package_versions.add(player.package_version)
        if len(self._package_versions) > 1:
            raise UserError(
                f"The Unity build now has com.unity.ml-agents {player.package_version}, which is "
                "not what it began with. Go on with --resume, which takes the new version."
            )

    def _poll(self) -> Iterator[int]:
        """Replace each build that has failed, and yield its number."""
        self._next_poll = time.monotonic() + POLL_SECONDS
        for copy, seat in enumerate(self.seats):
            if self.options.show and seat.process and seat.player.stage is PlayerState.LEFT:
                raise StoppedError(f"The window of {seat.process.name} was closed.")
            if not (problem := seat.poll()):
                continue
            if self._may_need_graphics(seat):
                self._retry_with_graphics(seat, problem)
                yield from range(len(self.seats))
                return
            if not (self.build and self._has_played):
                raise seat.error(problem)
            if self._restarts >= self.options.restarts:
                raise seat.error(f"{problem} All {self._restarts} restarts are used up.")
            self._restarts += 1
            _notice(f"{problem} Restart {self._restarts} of at most {self.options.restarts}.")
            self._replace(copy)
            yield copy

    def _may_need_graphics(self, seat: Connection) -> bool:
        """With -nographics, a camera can crash a build before it has told of its sensors."""
        process = seat.process
        if not (process and process.fate() and self.blind and self.options.graphics is None):
            return False
        at_first_report = seat.player.stage is PlayerState.STARTING and not self._has_played
        return at_first_report or process.log.mentions("GraphicsDeviceType is Null")

    def _retry_with_graphics(self, seat: Connection, problem: str) -> None:
        _notice(f"{problem} A camera sensor can cause that, so it starts again with graphics.")
        try:
            self.turn_on_graphics()
        except UserError as error:
            raise seat.error(str(error)) from None

    def _replace(self, copy: int) -> None:
        old = self.seats[copy]
        assert old.process
        old.process.stop(wait=0.0)
        old.player.dismiss()
        self.seats[copy] = self._seat(copy, old.listener)
