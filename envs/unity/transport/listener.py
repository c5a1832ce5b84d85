"""The gRPC server that one Unity player dials."""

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

# No child of ours uses gRPC, which would otherwise print a complaint whenever ffmpeg starts.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


class BusyPortError(UserError):
    """Another program listens on the port."""


class PendingCall:
    """One message from a player, which stands still until it has an answer."""

    def __init__(self, request: bytes, addressee: object) -> None:
        self.request, self.addressee = request, addressee
        self.answers: SimpleQueue[bytes | None] = SimpleQueue()

    def answer(self, message: Message) -> None:
        self.answers.put(message.SerializeToString())

    def refuse(self) -> None:
        self.answers.put(None)


class Listener:
    """Puts each call into `inbox`, which other listeners may share."""

    def __init__(self, host: str, port: int, inbox: SimpleQueue[PendingCall]) -> None:
        self.port = port
        self._addressee: object = None
        self._inbox = inbox
        address = _free_address(host, port)
        self._threads = _DaemonThreads(2)  # one for the player, one to turn others away
        handler = grpc.method_handlers_generic_handler(
            protocol.SERVICE, {protocol.METHOD: grpc.unary_unary_rpc_method_handler(self._hold)}
        )
        # By default gRPC shares a busy port, and a player then reaches either trainer.
        options = (*protocol.NO_SIZE_CAP, ("grpc.so_reuseport", 0))
        self._server = grpc.server(self._threads, handlers=[handler], options=options)
        try:
            self._server.add_insecure_port(address)
        except RuntimeError:
            self._threads.shutdown()
            raise _busy(port) from None

    def hand_to(self, addressee: object) -> None:
        """Mark the calls that come from now on. None comes before the first time."""
        first, self._addressee = self._addressee is None, addressee
        if first:
            self._server.start()

    def stop(self) -> None:
        """Take no more calls. A player that finds nobody quits by itself."""
        self._server.stop(grace=1.0)

    def close(self) -> None:
        """Wait until the port is free."""
        self._server.stop(grace=1.0).wait()
        self._threads.shutdown()

    def _hold(self, request: bytes, context: grpc.ServicerContext) -> bytes | None:
        call, answer = PendingCall(request, self._addressee), None
        if context.add_callback(call.refuse):  # which runs if the player hangs up
            self._inbox.put(call)
            answer = call.answers.get()
        if answer is None:
            context.abort(grpc.StatusCode.UNAVAILABLE, "This trainer has another player.")
        return answer


class _DaemonThreads(Executor):
    """Python joins the standard pool at exit, and would wait for ever on an unanswered call."""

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
    """The address as gRPC spells it. A plain socket tries it first, as gRPC gives no reason."""
    if not 0 < port < 2**16:
        raise UserError(f"There is no port {port}. Give -p a number from 1 to 65535.")
    ipv6 = ":" in host
    try:
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        with socket.create_server((host, port), family=family) as trial:
            number = trial.getsockname()[0]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise _busy(port) from None
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Give --host an address of this machine, and -p a port above 1023."
        ) from None
    return f"[{number}]:{port}" if ipv6 else f"{number}:{port}"


def _busy(port: int) -> BusyPortError:
    return BusyPortError(
        f"Port {port} is in use, perhaps by another trainer. Stop it, or pick another port with -p."
    )
