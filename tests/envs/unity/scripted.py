"""Players that send the messages that a test scripts. They share no code with the stand-in."""

import io
import socket
import struct
import threading
import uuid
from contextlib import contextmanager, suppress

import grpc
import numpy as np
from PIL import Image

from envs import unity
from envs.unity.transport.protocol import UnityMessage

STEP, RESET = 0, 1
EXCHANGE = "/communicator_objects.UnityToExternalProto/Exchange"
ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def vector(*values, shape=None, **fields):
    return {"shape": shape or [len(values)], "float_data": {"data": values}, **fields}


def png(*images, shape, **fields):
    data = io.BytesIO()
    for image in images:
        Image.fromarray(np.asarray(image, np.uint8)).save(data, "PNG")
    return {"shape": shape, "compression_type": 1, "compressed_data": data.getvalue(), **fields}


def decides(agent, seen=0.0, reward=0.0, **fields):
    return {"id": agent, "reward": reward, "observations": [vector(seen)], **fields}


def ends(agent, seen=0.0, reward=0.0, cut=False):
    return decides(agent, seen, reward, done=True, max_step_reached=cut)


def actions(continuous=0, branches=()):
    sizes = {"num_continuous_actions": continuous, "discrete_branch_sizes": branches}
    return {"action_spec": {**sizes, "num_discrete_actions": len(branches)}}


class ScriptedPlayer(threading.Thread):
    """Sends one message per tick, then stops as the editor does.

    A tick is a list of reports of the behavior `Ball`, a mapping from behaviors to such lists,
    or a function of the player, to call in place of sending anything.
    """

    def __init__(self, port, ticks, brain=None, version="1.5.0", package="4.0.1"):
        super().__init__(daemon=True)
        self.port, self.ticks, self.version = port, ticks, version
        self.package = package
        self.brain = brain or actions(continuous=1)
        self.greeting = self.opening = None
        self.commands = []  # the answer to each tick
        self.dismissed = False
        self.side_channel = b""  # goes out with the next tick
        self.hang_up = threading.Event()
        options = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)

    def run(self):
        with self.channel, suppress(grpc.RpcError, EOFError):
            versions = {"communication_version": self.version, "package_version": self.package}
            hello = {"rl_initialization_output": versions}
            self.greeting = self.exchange(hello).rl_initialization_input
            self.opening = self.exchange(None).rl_input
            known = set()
            for tick in self.ticks:
                if callable(tick):
                    tick(self)
                    continue
                reports = tick if isinstance(tick, dict) else {"Ball?team=0": tick}
                new = [name for name, infos in reports.items() if infos and name not in known]
                known.update(new)
                brains = [{**self.brain, "brain_name": name} for name in new]
                output = {
                    "rl_output": {
                        "agentInfos": {n: {"value": v} for n, v in reports.items()},
                        "side_channel": self.side_channel,
                    },
                    "rl_initialization_output": {"brain_parameters": brains} if new else None,
                }
                self.side_channel = b""
                self.commands.append(self.exchange(output).rl_input)
            self.exchange(None, status=400)

    def exchange(self, output, status=200):
        request = UnityMessage(header={"status": status}, unity_output=output).SerializeToString()
        call = self.channel.unary_unary(EXCHANGE)
        answer = UnityMessage.FromString(
            call(request, wait_for_ready=not self.greeting, timeout=60)
        )
        if answer.header.status != 200:
            self.dismissed = True
            raise EOFError
        return answer.unity_input

    def received(self, tick, behavior="Ball?team=0"):
        """The continuous actions that answered a tick."""
        return [a.continuous_actions[:] for a in self.commands[tick].agent_actions[behavior].value]


def records(*statistics):
    """A tick that gives each (name, value, aggregation) to the StatsRecorder."""

    def tick(player):
        for name, value, rule in statistics:
            body = struct.pack(f"<i{len(name)}sfi", len(name), name.encode(), value, rule)
            player.side_channel += STATISTICS.bytes_le + struct.pack("<i", len(body)) + body

    return tick


def side_messages(data, channel):
    while data:
        (length,) = struct.unpack_from("<i", data, 16)
        if data[:16] == channel.bytes_le:
            yield data[20 : 20 + length]
        data = data[20 + length :]


def parameters_in(command):
    """A number for each float, and (sampler's type, seed, its numbers...) for each sampler."""
    found = {}
    for body in side_messages(command.side_channel, PARAMETERS):
        (length,) = struct.unpack_from("<i", body)
        name, kind, rest = body[4 : 4 + length].decode(), body[4 + length], body[8 + length :]
        if kind == 0:
            (found[name],) = struct.unpack("<f", rest)
        else:
            seed, sampler = struct.unpack_from("<ii", rest)
            numbers = np.frombuffer(rest[12 if sampler == 2 else 8 :], "<f4").tolist()
            found[name] = (("uniform", "gaussian", "multirange")[sampler], seed, *numbers)
    return found


def falls_silent(player):
    player.hang_up.wait()
    raise EOFError


def crashes(player):
    raise EOFError


@contextmanager
def playing(ticks, *, brain=None, version="1.5.0", package="4.0.1", timeout=30, **options):
    """An Env, and the scripted editor that it is connected to."""
    player = ScriptedPlayer(free_port(), ticks, brain, version, package)
    player.start()
    try:
        with unity.connect(None, port=player.port, timeout=timeout, **options) as env:
            yield env, player
    finally:
        player.hang_up.set()
        player.join(30)


def idle(env, steps):
    """Answer every waiting row with zeros."""
    zeros = {}
    for name, step in steps.items():
        spec, waiting = env.specs[name], len(step.slots) - len(step.terminated)
        if waiting:
            zeros[name] = np.zeros((waiting, len(spec.low) + len(spec.branches)), np.float32)
    return env.step(zeros)


def history(ticks, count=None, **options):
    """The steps that a script's ticks turn into."""
    with playing(ticks, **options) as (env, _):
        steps = [env.reset()]
        while len(steps) < (count or len(ticks)):
            steps.append(idle(env, steps[-1]))
    return steps
