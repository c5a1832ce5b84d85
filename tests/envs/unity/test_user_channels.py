import re
import struct
import sys
import uuid
from pathlib import Path

import pytest

from envs import unity
from envs.errors import UserError
from envs.unity.transport import compat
from tests.envs.unity.programs import CHECKOUT, echo
from tests.envs.unity.scripted import (
    STATISTICS,
    decides,
    free_port,
    history,
    idle,
    playing,
    records,
    side_messages,
)

PAGE = (CHECKOUT / "docs/reference/side-channels.md").read_text("utf-8")
CHAT = re.search(r"```python\n(# chat\.py.*?)```", PAGE, re.DOTALL)[1]
ID = uuid.UUID(re.search(r'UUID\("(.+?)"', CHAT)[1])
RawBytes = compat.load("side_channel.raw_bytes_channel").RawBytesChannel
# A build that says its seed at tick 1, and notes what it hears under that seed.
TALKS = f"""
def before(tick):
    last = (player.commands or [player.opening])[-1]
    with open(f"{{__file__}}.{{player.greeting.seed}}", "ab") as notes:
        notes.writelines(it + b"\\n" for it in side_messages(last.side_channel, uuid.{ID!r}))
    if tick == 1:
        text = str(player.greeting.seed).encode()
        player.side_channel = {ID.bytes_le!r} + struct.pack("<ii", 4 + len(text), len(text)) + text
    if tick == 4 and player.greeting.seed == 7:
        os._exit(1)
"""


def heard_by(build, seed):
    return [re.sub(rb"^.\0\0\0", b"", line).decode() for line in heard_bytes(build, seed)]


def heard_bytes(build, seed):
    return Path(f"{build}.{seed}").read_bytes().split(b"\n")[:-1]


def says(*texts):
    def tick(player):
        for text in texts:
            lengths = struct.pack("<ii", 4 + len(text), len(text))
            player.side_channel += ID.bytes_le + lengths + text.encode()

    return tick


def heard(player):
    commands = [player.opening, *player.commands]
    return [[body[4:].decode() for body in side_messages(it.side_channel, ID)] for it in commands]


def chat(folder, more="", name="Chat"):
    (folder / "chat.py").write_text(CHAT + more)
    return f"{folder / 'chat.py'}:{name}"


def test_a_channel_sends_at_the_start_in_answer_and_when_it_is_told_to(tmp_path, caplog):
    ticks = [[decides(1)], says("a", "b"), [decides(1)], [decides(1)], [decides(1)]]
    with playing(ticks, side_channels=[chat(tmp_path)]) as (env, player):
        steps = idle(env, idle(env, env.reset()))
        [channel] = env.side_channels()
        channel.send("later")
        idle(env, steps)
    assert heard(player) == [["you are copy 0"], [], ["got a", "got b"], ["later"]]
    assert "Ignoring" not in caplog.text


def test_on_step_precedes_every_reply(tmp_path):
    more = "\n    count = 0\n    def on_step(self, player):\n"
    more += "        self.count += 1\n        self.send(str(self.count))\n"
    with playing([[decides(1)]] * 3, side_channels=[chat(tmp_path, more)]) as (env, player):
        idle(env, env.reset())
        env.reset()
    assert heard(player) == [["you are copy 0", "1"], ["2"], ["3"]]


def test_a_users_channel_may_read_the_statistics_too():
    ticks, raw = [records(("a", 2, 0)), [decides(1)]], RawBytes(STATISTICS)
    with playing(ticks, side_channels=[raw]) as (env, _):
        assert env.statistics() == {"a": 2}
    assert raw.get_and_clear_received_messages() == [struct.pack("<isfi", 1, b"a", 2, 0)]


@pytest.mark.skipif(sys.platform == "win32", reason="builds were never run there")
def test_each_launch_of_each_player_has_an_instance_of_its_own(tmp_path):
    build = echo(tmp_path, TALKS)
    options = {"copies": 2, "seed": 6, "side_channels": [chat(tmp_path)]}
    with unity.connect(build, port=free_port(), **options) as env:
        steps, first = env.reset(), env.side_channels()
        while not all(Path(f"{build}.{n}").exists() and heard_by(build, n)[1:] for n in (6, 9)):
            steps = idle(env, steps)
        assert [new is old for new, old in zip(env.side_channels(), first, strict=True)] == [1, 0]
    assert heard_by(build, 6) == ["you are copy 0", "got 6"]
    assert heard_by(build, 7) == ["you are copy 1", "got 7"]
    assert heard_by(build, 9) == ["you are copy 1", "got 9"]


@pytest.mark.skipif(sys.platform == "win32", reason="builds were never run there")
def test_an_instance_greets_every_player_and_an_evaluation_takes_none_of_its_messages(tmp_path):
    build, raw = echo(tmp_path, TALKS), RawBytes(ID)
    raw.send_raw_data(b"hello")
    with unity.connect(build, port=free_port(), side_channels=[raw]) as env:
        steps = env.reset()
        raw.send_raw_data(b"harder")
        with env.make_eval_env(5, copies=1) as other:
            idle(other, idle(other, other.reset()))
        idle(env, idle(env, steps))
    assert (heard_bytes(build, 0), heard_bytes(build, 5)) == ([b"hello", b"harder"], [b"hello"])
    assert [body[4:] for body in raw.get_and_clear_received_messages()] == [b"5", b"0"]


SUBCLASS = "\nclass Bad(Chat):\n    def %s:\n        %s\n"
LINE = len(CHAT.splitlines()) + 4


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            SUBCLASS % ("__init__(self)", "1 / 0"),
            f"Bad failed to start, at .*py, line {LINE}. Zero",
        ),
        (SUBCLASS % ("__init__(self)", "pass"), r"Bad has no UUID.*super\(\).__init__"),
        (SUBCLASS % ("__init__(self, path)", "pass"), "Bad failed to start. TypeError: .*'path'"),
        (SUBCLASS % ("on_step(self, _)", "exit(3)"), rf"in on_step\(\), at .*line {LINE}. SystemE"),
        (SUBCLASS % ("on_start(self, _)", "self.send('\\xe9')"), r"on_start\(\).*UnicodeEncode"),
        (
            SUBCLASS % ("on_message_received(self, msg)", "struct.unpack('i', b'')\nimport struct"),
            rf"in on_message_received\(\), at .*line {LINE}. error: unpack",
        ),
        ("\nimport absent_module", "chat.py:Bad failed on import.*pip install absent_module"),
        ("\nclass Bad: pass", "subclasses of mlagents_envs.side_channel.SideChannel.*Bad is none"),
        ("\nclass bad(Chat): pass", "has no side channel Bad. Did you mean bad"),
    ],
)
def test_a_fault_in_a_channel_is_explained(tmp_path, more, message):
    name = chat(tmp_path, more, "Bad")
    with pytest.raises(UserError, match=message):
        if "on_step" in more or "received" in more:
            history([says("a"), [decides(1)]], count=1, side_channels=[name])
        else:  # before anybody has to press Play
            unity.connect(None, port=free_port(), side_channels=[name])


def test_two_channels_cannot_share_an_id(tmp_path):
    with pytest.raises(UserError, match=f"Chat and RawBytesChannel have the same id, {ID}"):
        unity.connect(None, port=free_port(), side_channels=[chat(tmp_path), RawBytes(ID)])
