import random
import re
import sys
import tempfile
from pathlib import Path

import pytest

from envs import unity
from envs.errors import UserError
from envs.unity.process.logs import PlayerLog
from tests.envs.unity.programs import echo, shell_script
from tests.envs.unity.scripted import free_port, idle

builds = pytest.mark.skipif(sys.platform == "win32", reason="builds were never run there")


def test_however_a_players_two_streams_are_cut_every_line_arrives_once_and_unbroken(tmp_path):
    log, dice = PlayerLog(0), random.Random(0)
    lines = {path: [f"{path.name} {n}" for n in range(50)] for path in (log.engine, log.console)}
    unwritten = {path: "\n".join(own) for path, own in lines.items()}
    while any(unwritten.values()):
        path, size = dice.choice([*lines]), dice.randint(1, 30)
        with path.open("a") as file:
            file.write(unwritten[path][:size])
        unwritten[path] = unwritten[path][size:]
        log.save(tmp_path)
    log.has_ended = True
    log.save(tmp_path)
    log.discard()
    saved = (tmp_path / "player-0.log").read_text().splitlines()
    assert sorted(saved, key=lambda line: line[0] == "c") == [
        *lines[log.engine],
        *lines[log.console],
    ]


@builds
def test_a_log_grows_unasked_and_has_the_words_of_a_restart_and_of_quitting(tmp_path):
    script = "def after(): print('Bye', end='')\ndef before(tick):\n"
    script += "    if tick == 2 and player.greeting.seed == 0: os.write(2, b'Lost'); os._exit(1)"
    mine, log = tmp_path / "mine.log", tmp_path / "player-0.log"
    options = {"port": free_port(), "player_args": ["-logFile", str(mine)]}
    build = echo(tmp_path, script)
    with unity.connect(build, **options) as env:
        env.save_logs(tmp_path)
        steps = env.reset()
        while not (log.exists() and "Loaded" in log.read_text()):
            steps = idle(env, steps)
    assert (mine.read_text(), log.read_text()) == (
        "Loaded the scene\n",
        "Lost\nLoaded the scene\nBye\n",
    )


@builds
def test_a_build_that_fails_at_its_start_leaves_its_whole_log(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(UserError) as failure:
        unity.connect(shell_script(tmp_path / "game.x86_64", "seq 40; exit 1"), port=free_port())
    kept = re.search(r"Its whole log is in (.+), and ends:\n  26\n", str(failure.value))[1]
    assert Path(kept).read_text().split() == [str(n) for n in range(1, 41)]
