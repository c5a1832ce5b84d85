"""The gRPC server, against grpcio's client and against frames written by hand from RFC 9113."""

import socket
import struct
from contextlib import closing
from queue import SimpleQueue

import grpc
import numpy as np
import pytest

from envs.unity.transport import http2
from envs.unity.transport.listener import Listener
from envs.unity.transport.protocol import NO_SIZE_LIMIT
from tests.envs.unity.scripted import EXCHANGE, decides, free_port, idle, playing

PREFACE = bytes.fromhex("505249202a20485454502f322e300d0a0d0a534d0d0a0d0a")  # section 3.4
DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8


@pytest.fixture
def server():
    inbox = SimpleQueue()
    with closing(Listener("127.0.0.1", free_port(), inbox)) as listener:
        listener.assign("player")
        yield listener.port, lambda: inbox.get(timeout=30)


def channel(port, *options):
    options = [*NO_SIZE_LIMIT, ("grpc.enable_http_proxy", 0), *options]
    return grpc.insecure_channel(f"127.0.0.1:{port}", options)


class Peer:
    def __init__(self, port, window=65535):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.file = self.socket.makefile("rb")
        self.socket.sendall(PREFACE)
        self.send(SETTINGS, 0, 0, struct.pack(">HI", 4, window))

    def send(self, kind, flags, stream, payload=b""):
        header = len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4)
        self.socket.sendall(header + payload)

    def call(self, stream, message):
        self.send(HEADERS, 4, stream, b"\x83")
        self.send(DATA, 1, stream, b"\0" + len(message).to_bytes(4) + message)

    def until(self, kind):
        """The frames up to the next of that kind, as (type, flags, stream, payload)."""
        frames = []
        while not frames or frames[-1][0] != kind:
            header = self.file.read(9)
            payload = self.file.read(int.from_bytes(header[:3]))
            frames.append((header[3], header[4], int.from_bytes(header[5:]), payload))
        return frames

    def data_so_far(self):
        self.send(PING, 0, 0, b"12345678")
        *frames, answer = self.until(PING)
        assert answer == (PING, 1, 0, b"12345678")
        return b"".join(payload for kind, _, _, payload in frames if kind == DATA)

    def close(self):
        self.file.close()
        self.socket.close()


@pytest.mark.parametrize("options", [[], [("grpc.http2.bdp_probe", 0)]], ids=["wide", "narrow"])
def test_messages_of_any_size_cross_both_ways(server, options):
    port, next_call = server
    with channel(port, *options) as line:
        for size in (0, 1, 2**14 - 5, 2**14 - 4, 70_000, 20_000_000, 3):
            message = np.random.default_rng(size).bytes(size)
            answer = line.unary_unary(EXCHANGE).future(message, timeout=60)
            call = next_call()
            call.reply(call.request[::-1])
            assert answer.result() == message[::-1]


def test_a_refused_call_says_why(server):
    port, next_call = server
    with channel(port) as line:
        answer = line.unary_unary(EXCHANGE).future(b"a", timeout=60)
        next_call().refuse()
        assert answer.code() == grpc.StatusCode.UNAVAILABLE
        assert "another player" in answer.details()


def test_a_reply_waits_for_the_peers_window_and_the_trainer_does_not(server):
    port, next_call = server
    with closing(Peer(port, window=8)) as peer:
        peer.call(1, b"hi")
        next_call().reply(b"0123456789")
        assert peer.until(DATA)[-1] == (DATA, 0, 1, b"\0\0\0\0\x0a012")
        assert peer.data_so_far() == b""
        peer.send(WINDOW_UPDATE, 0, 1, (3).to_bytes(4))
        assert peer.until(DATA)[-1][3] == b"345"
        peer.send(SETTINGS, 0, 0, struct.pack(">HI", 4, 100))  # which widens open streams too
        assert peer.until(DATA)[-1][3] == b"6789"
        assert peer.until(HEADERS)[-1][:3] == (HEADERS, 5, 1)


def test_replies_share_the_connections_window(server):
    port, next_call = server
    with closing(Peer(port, window=10**6)) as peer:
        peer.call(1, b"")
        next_call().reply(bytes(70_000))
        assert sum(len(peer.until(DATA)[-1][3]) for _ in range(4)) == 65535
        assert peer.data_so_far() == b""
        peer.send(WINDOW_UPDATE, 0, 0, (10**6).to_bytes(4))
        assert len(peer.until(DATA)[-1][3]) == 70_005 - 65535


def test_a_long_run_never_uses_up_the_players_window(server, monkeypatch):
    monkeypatch.setattr(http2, "_REFILL_AFTER", 150)
    port, next_call = server
    with closing(Peer(port)) as peer:
        peer.until(WINDOW_UPDATE)
        for stream in (1, 3):
            peer.call(stream, bytes(95))
            next_call()
        assert peer.until(WINDOW_UPDATE)[-1] == (WINDOW_UPDATE, 0, 0, (200).to_bytes(4))


def test_a_message_may_be_split_and_padded(server):
    port, next_call = server
    with closing(Peer(port)) as peer:
        peer.send(HEADERS, 0, 1, b"\x83")
        peer.send(9, 4, 1, b"\x86")  # a continuation
        peer.send(DATA, 8, 1, b"\x02" + b"\0\0\0" + b"\0\0")
        peer.send(DATA, 8, 1, b"\0" + b"\0\x03ab")
        peer.send(0xFF, 0, 0, b"an unknown type")
        peer.send(DATA, 0, 1, b"c")
        peer.send(DATA, 1, 1)
        assert next_call().request == b"abc"


def test_a_cancelled_call_gets_no_reply(server):
    port, next_call = server
    with closing(Peer(port)) as peer:
        peer.call(1, b"first")
        peer.send(RST_STREAM, 0, 1, (8).to_bytes(4))
        peer.call(3, b"second")
        for call in (next_call(), next_call()):
            call.reply(call.request)
        assert peer.data_so_far() == b"\0\0\0\0\x06second"


def test_other_programs_on_the_port_do_not_disturb_a_game():
    with playing([[decides(1, tick)] for tick in range(3)]) as (env, player):
        steps = env.reset()
        with socket.create_connection(("127.0.0.1", player.port), timeout=30) as browser:
            browser.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert browser.recv(100) == b""
        with closing(Peer(player.port)) as peer:
            peer.call(1, b"")
            peer.call(3, b"\xff\xff")
            peer.data_so_far()
            steps = idle(env, idle(env, steps))
            assert [peer.until(HEADERS)[-1][1:3] for _ in range(2)] == [(5, 1), (5, 3)]
    assert steps["Ball"].observations["obs_0"].tolist() == [[2]]
