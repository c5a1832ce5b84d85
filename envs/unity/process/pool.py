"""The players of one scene: launching them, receiving their ticks and restarting failed ones."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from ...batch import Parameter
from ...errors import UserError, warn
from ...runtime import system
from .. import channels, user_channels
from ..options import UnityOptions
from ..transport import protocol
from ..transport.listener import BusyPortError, Listener, PendingCall
from ..transport.session import PlayerSession, PlayerState, Reports
from .build import BuildProcess, without_log_file
from .connection import POLL_INTERVAL, QUIT_TIMEOUT, Connection, StoppedError
from .display import VirtualDisplay
from .logs import PlayerLog
from .restarts import Restarts

EDITOR_PORT = 5004
FIRST_BUILD_PORT = 5005


class PlayerPool:
    def __init__(self, build: Path | None, options: UnityOptions, is_evaluation: bool) -> None:
        """A `build` of None stands for the editor."""
        self.build, self.options = build, options
        self.no_graphics = build is not None and not (options.show or options.graphics)
        self.connections: list[Connection] = []
        self.receiver = channels.Receiver()
        self.side_channels = user_channels.resolve(options.side_channels)
        self._is_evaluation = is_evaluation
        self.parameters = dict(options.parameters)
        self._inbox: SimpleQueue[PendingCall] = SimpleQueue()
        self._resources = ExitStack()
        self._logs: list[PlayerLog] = []
        self._log_folder: Path | None = None
        self._display: str | None = None
        self._package_versions: set[str | None] = set()
        self._restarts = Restarts(options)
        self._has_started = self._closed = False
        self._next_poll = 0.0

    def open(self) -> None:
        """Open the ports and start the copies. Call `close` even if this fails."""
        if self.build and self.options.show and not system.has_display():
            raise UserError("-g needs a display, and there is none. Leave it out on a server.")
        if self.build and self.options.monitor and not system.has_display():
            warn("The first copy is to open a window, and there is no display. It may not start.")
        if self.build and not self.no_graphics:
            self._find_display()
        port = self.options.port
        if port is None:
            port = FIRST_BUILD_PORT if self.build else EDITOR_PORT
        for copy in range(self.options.copies):
            listener = self._listen(port)
            self._resources.callback(listener.close)
            self.connections.append(self._launch(copy, listener))
            port = listener.port + 1
        if not self.build:
            warn(f"Waiting for Play in the Unity editor on port {port - 1}")

    def receive(self) -> Iterator[tuple[int, Reports | None]]:
        """Yield the ticks that are ready, at most one per copy, after a short wait for the first.

        None in place of a tick means that the copy was restarted.
        """
        if self._closed:
            raise UserError("This Unity scene has been closed. Connect again to go on.")
        if time.monotonic() >= self._next_poll:
            yield from ((copy, None) for copy in self._poll())
        with suppress(Empty):
            first = self._inbox.get(timeout=POLL_INTERVAL)
            for call in [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]:
                yield from self._deliver(call)

    def set_parameters(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters |= parameters
        for connection in self.connections:
            connection.player.outbox += channels.parameters(parameters, connection.player.seed)

    def broadcast(self) -> None:
        """What a shared channel has queued outside any player's call is for all that train."""
        for source in () if self._is_evaluation else self.side_channels:
            if isinstance(source, user_channels.SharedChannel):
                data = user_channels.take_queued(source.channel)
                for connection in self.connections:
                    connection.player.outbox += data

    def save_logs(self, folder: Path) -> None:
        """From now on, new lines are also saved there at every poll, and on closing."""
        self._log_folder = folder
        for log in self._logs:
            log.save(folder)

    def turn_on_graphics(self) -> None:
        """Restart every copy with graphics."""
        self.no_graphics = False
        self._find_display()
        for copy in range(len(self.connections)):
            self._restart(copy)

    def close(self) -> None:
        self._closed = True
        with self._resources, ExitStack() as processes:
            processes.callback(self._save_last_lines)  # once every build has quit
            for connection in self.connections:
                if connection.process:
                    connected = connection.player.state is not PlayerState.DISCONNECTED
                    processes.callback(connection.process.stop, QUIT_TIMEOUT if connected else 0.0)
                connection.player.close()
            while not self._inbox.empty():
                self._inbox.get().reply(protocol.close_message())
            for connection in self.connections:
                connection.listener.stop()

    def _save_last_lines(self) -> None:
        for log in self._logs:
            log.has_ended = True
        if self._log_folder and self._log_folder.is_dir():
            try:
                self.save_logs(self._log_folder)
            except OSError as error:
                warn(f"Cannot write a player's log in {self._log_folder}: {error.strerror}.")

    def _listen(self, port: int) -> Listener:
        """A build is told its port, so it can skip busy ones. The editor tries only one."""
        while True:
            try:
                return Listener(self.options.host, port, self._inbox)
            except BusyPortError:
                if not self.build:
                    raise
                if port == self.options.port:
                    warn(f"Port {port} is in use, so the build gets the next free one.")
                port += 1

    def _has_window(self, copy: int) -> bool:
        return self.options.show or (self.options.monitor and copy == 0)

    def _find_display(self) -> None:
        if not system.has_display():
            display = VirtualDisplay()
            self._resources.callback(display.close)
            self._display = display.name
            warn(f"The build draws on the virtual display {display.name}.")

    def _launch(self, copy: int, listener: Listener) -> Connection:
        options = self.options
        # A restarted build gets a new seed, so that it does not repeat its episodes.
        seed = options.seed + copy + options.copies * self._restarts.total
        about = user_channels.Player(copy, seed, self._is_evaluation)
        own_channels = user_channels.PlayerChannels(self.side_channels, about)
        player = PlayerSession(seed, options, self.receiver, own_channels)
        player.outbox = channels.engine(options) + channels.parameters(self.parameters, seed)
        listener.assign(player)
        process = None
        if self.build:
            self._logs.append(log := PlayerLog(copy, "evaluation-" * self._is_evaluation))
            self._resources.callback(log.discard)
            arguments = ["--mlagents-port", str(listener.port)]
            if not self._has_window(copy):
                arguments += ["-batchmode", "-nographics"] if self.no_graphics else ["-batchmode"]
            arguments += ["--mlagents-scene-name", options.scene] if options.scene else []
            own = options.player_args  # a second launch would overwrite their -logFile
            arguments += own if len(self._logs) == 1 else without_log_file(own)
            process = BuildProcess(self.build, arguments, log, self._display)
        return Connection(listener, player, process, options.timeout)

    def _deliver(self, call: PendingCall) -> Iterator[tuple[int, Reports]]:
        for copy, connection in enumerate(self.connections):
            if (player := connection.player) is call.session:
                before, reports = player.state, player.handle(call)
                playing = player.state is PlayerState.PLAYING
                if (playing and reports) or player.state is not before:
                    connection.silent_polls = 0
                if player.state is PlayerState.CLOSED:
                    self._next_poll = 0.0
                if reports is not None:
                    self._require_one_package(player)
                    self._has_started |= playing
                    yield copy, reports
                return
        call.refuse()  # its process has been replaced

    def _require_one_package(self, player: PlayerSession) -> None:
        """A restarted build may have been rebuilt with a package that has another image layout."""
        self._package_versions.add(player.package_version)
        if len(self._package_versions) > 1:
            raise UserError(
                f"The Unity build now has com.unity.ml-agents {player.package_version}, which is "
                "not what it began with. Go on with --resume, which takes the new version."
            )

    def _poll(self) -> Iterator[int]:
        """Restart each build that has failed, and yield its index."""
        self._next_poll = time.monotonic() + POLL_INTERVAL
        if self._log_folder:
            with suppress(OSError):  # the caller's next `save_logs` reports it
                self.save_logs(self._log_folder)
        for copy, connection in enumerate(self.connections):
            has_closed = connection.player.state is PlayerState.CLOSED
            if self._has_window(copy) and connection.process and has_closed:
                raise StoppedError(f"The window of {connection.process.name} was closed.")
            if not (problem := connection.poll()):
                continue
            if self._may_need_graphics(connection):
                warn(f"{problem} A camera sensor can cause that, so it starts again with graphics.")
                try:
                    self.turn_on_graphics()
                except UserError as error:
                    raise connection.error(str(error)) from None
                yield from range(len(self.connections))
                return
            if not (self.build and self._has_started):
                raise connection.error(problem)
            if refusal := self._restarts.refusal(copy, time.monotonic()):
                raise connection.error(f"{problem} {refusal}")
            self._restarts.add(copy, time.monotonic())
            count = self._restarts.count(copy)
            warn(f"{problem} Restart {count} of at most {self.options.restarts}.")
            self._restart(copy)
            yield copy

    def _may_need_graphics(self, connection: Connection) -> bool:
        """With -nographics, a camera can crash a build before it has reported its sensors."""
        process, may_turn_on = connection.process, self.options.graphics is None
        if not (process and process.exit_reason() and self.no_graphics and may_turn_on):
            return False
        at_first_report = connection.player.state is PlayerState.STARTING and not self._has_started
        return at_first_report or process.log.mentions("GraphicsDeviceType is Null")

    def _restart(self, copy: int) -> None:
        old = self.connections[copy]
        assert old.process
        old.process.stop(wait=0.0)
        old.process.log.has_ended = True
        old.player.close()
        self.connections[copy] = self._launch(copy, old.listener)
