"""The gRPC server that one Unity player connects to."""

import errno
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any

import grpc

from ...errors import UserError
from . import protocol
from .protocol import Message

# No child process uses gRPC, which would otherwise print a warning whenever ffmpeg starts.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


class BusyPortError(UserError):
    """Another program listens on the port."""


class PendingCall:
    """One message from a player, which blocks until it gets a reply."""

    def __init__(self, request: bytes, session: object) -> None:
        self.request, self.session = request, session
        self.replies: SimpleQueue[bytes | None] = SimpleQueue()

    def reply(self, message: Message) -> None:
        self.replies.put(message.SerializeToString())

    def refuse(self) -> None:
        self.replies.put(None)


class Listener:
    """Puts each call into `inbox`, which other listeners may share."""

    def __init__(self, host: str, port: int, inbox: SimpleQueue[PendingCall]) -> None:
        self.port = port
        self._session: object = None
        self._inbox = inbox
        address = _free_address(host, port)
        self._threads = _DaemonThreads(2)  # one for the player, one to turn others away
        handler = grpc.method_handlers_generic_handler(
            protocol.SERVICE, {protocol.METHOD: grpc.unary_unary_rpc_method_handler(self._handle)}
        )
        # By default gRPC shares a busy port, and a player then reaches either trainer.
        options = (*protocol.NO_SIZE_LIMIT, ("grpc.so_reuseport", 0))
        self._server = grpc.server(self._threads, handlers=[handler], options=options)
        try:
            self._server.add_insecure_port(address)
        except RuntimeError:
            self._threads.shutdown()
            raise _busy(port) from None

    def assign(self, session: object) -> None:
        """Route later calls to `session`. The server starts with the first assignment."""
        first, self._session = self._session is None, session
        if first:
            self._server.start()

    def stop(self) -> None:
        """Accept no more calls. A player that finds no trainer quits by itself."""
        self._server.stop(grace=1.0)

    def close(self) -> None:
        """Stop, and wait until the port is free."""
        self._server.stop(grace=1.0).wait()
        self._threads.shutdown()

    def _handle(self, request: bytes, context: grpc.ServicerContext) -> bytes | None:
        call, reply = PendingCall(request, self._session), None
        if context.add_callback(call.refuse):  # which runs if the player hangs up
            self._inbox.put(call)
            reply = call.replies.get()
        if reply is None:
            context.abort(grpc.StatusCode.UNAVAILABLE, "This trainer has another player.")
        return reply


class _DaemonThreads(Executor):
    """The standard pool is joined at exit, which would wait forever on an unanswered call."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._work, name="unity-listener", daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, partial(function, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            future, function = job
            future.set_result(function())


def _free_address(host: str, port: int) -> str:
    """Format the address for gRPC, after trying it with a plain socket, which says why it fails."""
    if not 0 < port < 2**16:
        raise UserError(f"There is no port {port}. Give -p a number from 1 to 65535.")
    ipv6 = ":" in host
    try:
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            ip = probe.getsockname()[0]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise _busy(port) from None
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Give --host an address of this machine, and -p a port above 1023."
        ) from None
    return f"[{ip}]:{port}" if ipv6 else f"{ip}:{port}"


def _busy(port: int) -> BusyPortError:
    return BusyPortError(
        f"Port {port} is in use, perhaps by another trainer. Stop it, or pick another port with -p."
    )
