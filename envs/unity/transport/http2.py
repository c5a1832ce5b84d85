"""The server's side of unary gRPC calls on one HTTP/2 connection (RFC 9113).

grpcio's server passes each call between threads a dozen times, and the game waits for all of that.
Here one thread reads the calls, and whichever has a reply writes it. The protocol has a single
method, so the headers of a request are never decoded.
"""

import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8  # types of frame
END_STREAM = ACK = 1  # flags
END_HEADERS, PADDED = 4, 8
INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE = 4, 5  # settings
_CONNECTION = 0  # in place of a stream
_DEFAULT_WINDOW, _MAX_WINDOW = 2**16 - 1, 2**31 - 1
_REFILL_AFTER = 2**30  # bytes received
_FRAME_SIZE = 2**14  # which every peer accepts
_FRAME_HEADER = struct.Struct(">IBI")  # the length and the type, the flags, and the stream
_MESSAGE_HEADER = struct.Struct(">BI")  # whether it is compressed, and its length


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return _FRAME_HEADER.pack(len(payload) << 8 | kind, flags, stream) + payload


def _field(name: bytes, value: bytes) -> bytes:
    """A literal header field without indexing (RFC 7541, section 6.2.2), of under 127 bytes."""
    return bytes([0, len(name), *name, len(value), *value])


# A dynamic table of size 0, which suits any peer's limit, and then `:status: 200` by its index.
_RESPONSE = b"\x20\x88" + _field(b"content-type", b"application/grpc")
_OK = _field(b"grpc-status", b"0")
_UNAVAILABLE = _field(b"grpc-status", b"14")
_UNAVAILABLE += _field(b"grpc-message", b"This trainer has another player.")


class GrpcConnection:
    """Once the peer has gone, whatever is sent to it is dropped."""

    def __init__(self, peer: socket.socket) -> None:
        self._socket = peer
        self._requests: dict[int, list[bytes]] = {}  # by stream, until each is complete
        self._received = 0  # bytes, since the peer's window was last refilled
        self._writing = threading.Lock()
        # Flow control. A stream's window is the peer's initial one, plus its credit.
        self._windows = threading.Condition()
        self._initial_window = self._connection_window = _DEFAULT_WINDOW
        self._credits: dict[int, int] = {}  # of the streams that are owed a reply

    def serve(self, on_call: Callable[[int, bytes], None]) -> None:
        """Pass on each call's stream and message, until the peer hangs up or breaks the format."""
        file = self._socket.makefile("rb", 2**16)
        with suppress(OSError, struct.error, IndexError), file:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if file.read(len(PREFACE)) == PREFACE:
                self._greet()
                while True:
                    first, flags, stream = _FRAME_HEADER.unpack(file.read(_FRAME_HEADER.size))
                    kind, stream, payload = first & 255, stream & _MAX_WINDOW, file.read(first >> 8)
                    if kind in (HEADERS, DATA):
                        self._read_request(kind, flags, stream, payload, on_call)
                    else:
                        self._read_control(kind, flags, stream, payload)
        with self._windows:
            self._credits.clear()
            self._windows.notify_all()
        self.shut_down(socket.SHUT_RDWR)  # which ends any write that is blocked
        with self._writing:
            self._socket.close()

    def reply(self, stream: int, message: bytes) -> None:
        """This never blocks: a reply that may not fit the socket or a window gets a thread."""
        data = _MESSAGE_HEADER.pack(0, len(message)) + message
        with self._windows:
            fits = len(data) <= self._room(stream)
        if fits:
            self._send(stream, data)
        else:
            threading.Thread(target=self._send, args=(stream, data), daemon=True).start()

    def refuse(self, stream: int) -> None:
        with self._windows:
            is_open = self._credits.pop(stream, None) is not None
        if is_open:
            self._write(frame(HEADERS, END_HEADERS | END_STREAM, stream, _RESPONSE + _UNAVAILABLE))

    def shut_down(self, how: int) -> None:
        with suppress(OSError):
            self._socket.shutdown(how)

    def _greet(self) -> None:
        """Let the peer send as much as the protocol allows, without waiting."""
        limits = struct.pack(">HIHI", INITIAL_WINDOW_SIZE, _MAX_WINDOW, MAX_FRAME_SIZE, 2**24 - 1)
        self._write(frame(SETTINGS, 0, _CONNECTION, limits))
        self._refill(_MAX_WINDOW - _DEFAULT_WINDOW)

    def _refill(self, count: int) -> None:
        self._write(frame(WINDOW_UPDATE, 0, _CONNECTION, struct.pack(">I", count)))

    def _read_request(
        self, kind: int, flags: int, stream: int, data: bytes, on_call: Callable[[int, bytes], None]
    ) -> None:
        if kind == DATA:
            self._received += len(data)
            if self._received > _REFILL_AFTER:
                self._refill(self._received)
                self._received = 0
            if stream in self._requests:
                self._requests[stream].append(
                    data[1 : -data[0] or None] if flags & PADDED else data
                )
        elif stream not in self._requests:
            self._requests[stream] = []
            with self._windows:
                self._credits[stream] = 0
        if flags & END_STREAM and stream in self._requests:
            body, size = b"".join(self._requests.pop(stream)), _MESSAGE_HEADER.size
            if len(body) >= size and _MESSAGE_HEADER.unpack_from(body) == (0, len(body) - size):
                on_call(stream, body[size:])
            else:
                self.refuse(stream)

    def _read_control(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        with self._windows:
            if kind == SETTINGS:
                settings = dict(struct.iter_unpack(">HI", payload))
                self._initial_window = settings.get(INITIAL_WINDOW_SIZE, self._initial_window)
            elif kind == WINDOW_UPDATE:
                count = struct.unpack(">I", payload)[0] & _MAX_WINDOW
                if stream == _CONNECTION:
                    self._connection_window += count
                elif stream in self._credits:
                    self._credits[stream] += count
            elif kind == RST_STREAM:
                self._requests.pop(stream, None)
                self._credits.pop(stream, None)
            self._windows.notify_all()
        if kind in (SETTINGS, PING) and not flags & ACK:
            self._write(frame(kind, ACK, _CONNECTION, payload if kind == PING else b""))

    def _room(self, stream: int) -> int:
        """How much data the stream's next frame may hold."""
        window = self._initial_window + self._credits.get(stream, 0)
        return min(window, self._connection_window, _FRAME_SIZE)

    def _send(self, stream: int, data: bytes) -> None:
        frames, sent = frame(HEADERS, END_HEADERS, stream, _RESPONSE), 0
        while True:
            if frames and self._room(stream) <= 0:  # a peer may await the headers to open a window
                self._write(frames)
                frames = b""
            with self._windows:
                self._windows.wait_for(
                    lambda: stream not in self._credits or self._room(stream) > 0
                )
                if stream not in self._credits:  # the call was cancelled
                    return
                part = data[sent : sent + self._room(stream)]
                sent += len(part)
                self._connection_window -= len(part)
                self._credits[stream] -= len(part)
                if sent == len(data):
                    del self._credits[stream]
            frames += frame(DATA, 0, stream, part)
            if sent == len(data):
                self._write(frames + frame(HEADERS, END_HEADERS | END_STREAM, stream, _OK))
                return
            self._write(frames)
            frames = b""

    def _write(self, frames: bytes) -> None:
        with self._writing, suppress(OSError):
            self._socket.sendall(frames)
