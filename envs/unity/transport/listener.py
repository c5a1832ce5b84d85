"""The gRPC server that one Unity player connects to."""

import errno
import socket
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from ...errors import UserError
from .http2 import GrpcConnection

_GRACE = 1.0  # seconds for a player to read its last reply, and hang up


class BusyPortError(UserError):
    """Another program listens on the port."""


class PendingCall(NamedTuple):
    """One message from a player, which blocks until it gets a reply."""

    request: bytes
    session: object
    connection: GrpcConnection
    stream: int

    def reply(self, message: bytes) -> None:
        self.connection.reply(self.stream, message)

    def refuse(self) -> None:
        self.connection.refuse(self.stream)


class Listener:
    """Puts each call into `inbox`, which other listeners may share."""

    def __init__(self, host: str, port: int, inbox: SimpleQueue[PendingCall]) -> None:
        self.port = port
        self._session: object = None
        self._inbox, self._socket = inbox, _listening(host, port)
        self._stopped = threading.Event()
        self._readers: dict[GrpcConnection, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, name="unity-listener", daemon=True)

    def assign(self, session: object) -> None:
        """Route later calls to `session`. The server starts with the first assignment."""
        first, self._session = self._session is None, session
        if first:
            self._acceptor.start()

    def stop(self) -> None:
        """Accept no more calls. A player that finds no trainer quits by itself."""
        self._stopped.set()
        with suppress(OSError):  # on Linux, closing alone would not end a wait in `accept`
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        if self._acceptor.is_alive():
            self._acceptor.join(_GRACE)
        for connection in self._readers.copy():
            connection.shut_down(socket.SHUT_WR)

    def close(self) -> None:
        """Stop, and wait until the port is free."""
        self.stop()
        for connection, reader in self._readers.copy().items():
            reader.join(_GRACE)
            connection.shut_down(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self._stopped.is_set():
            try:
                connection = GrpcConnection(self._socket.accept()[0])
            except OSError:  # it has been stopped, or the process has run out of sockets
                self._stopped.wait(0.1)
                continue
            reader = threading.Thread(
                target=self._read, args=(connection,), name="unity-reader", daemon=True
            )
            self._readers[connection] = reader
            reader.start()

    def _read(self, connection: GrpcConnection) -> None:
        connection.serve(partial(self._deliver, connection))
        del self._readers[connection]

    def _deliver(self, connection: GrpcConnection, stream: int, request: bytes) -> None:
        self._inbox.put(PendingCall(request, self._session, connection, stream))


def _listening(host: str, port: int) -> socket.socket:
    if not 0 < port < 2**16:
        raise UserError(f"There is no port {port}. Give -p a number from 1 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    both = host == "::" and socket.has_dualstack_ipv6()
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise _busy(port) from None
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Give --host an address of this machine, and -p a port above 1023."
        ) from None


def _busy(port: int) -> BusyPortError:
    return BusyPortError(
        f"Port {port} is in use, perhaps by another trainer. Stop it, or pick another port with -p."
    )
