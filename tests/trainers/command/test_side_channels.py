"""Users' side channels, from the command and from the library."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import trainers
from tests.envs.unity.programs import CHECKOUT, echo, launches
from tests.envs.unity.scripted import ScriptedPlayer, free_port
from tests.envs.unity.test_user_channels import ID, TALKS, RawBytes, chat, heard, heard_by
from tests.trainers.callbacks.test_summaries import read
from tests.trainers.command.test_scenes import QUICK, editor, episodes, state  # noqa: F401

SMALL = {"rollout": 4, "epochs": 1, "hidden": 4, "updates": 2, "progress": False}


@contextlib.contextmanager
def played():
    player = ScriptedPlayer(free_port(), episodes())
    player.start()
    yield player
    player.join(60)


def test_a_run_keeps_its_channels_and_one_from_elsewhere_runs_none(editor, troupe):  # noqa: F811
    name = chat(Path())
    for line in (f"{QUICK} -t 1 -n a --set side_channels={name}", "--resume -t 2", "-i -n a"):
        assert heard(editor(line, episodes())[-1])[0] == ["you are copy 0"], line
    shutil.copytree("save_model/a", "gift")
    for line in ("-i --load gift", "--load gift", "--resume -n gift -t 3"):
        status, _, err = troupe(f"-u {line} --set timeout=1")
        assert (status, "--set side_channels=chat.py:Chat" in err) == (2, True), line
    for value, first in ((name, ["you are copy 0"]), ("", [])):
        *_, player = editor(f"-i --load gift --set side_channels={value}", episodes())
        assert heard(player)[0] == first


def test_the_library_takes_classes_and_instances_and_a_callback_sends_through_them(troupe):
    class Own(RawBytes):
        def __init__(self):
            super().__init__(ID)
            self.send_raw_data(b"....hi")

    class Reports(trainers.Callback):
        def on_start(self, run):
            for channel in run.side_channels:
                channel.send_raw_data(b"....go")

    for name, given in (("class", Own), ("instance", Own())):
        with played() as player:
            options = {"port": player.port, "side_channels": [given], "callbacks": Reports()}
            result = trainers.train("unity", name=name, **options, **SMALL)
        assert [texts for texts in heard(player) if texts] == [["hi"], ["go"]]
        with played() as player:
            trainers.evaluate(result.policy, episodes=1, port=player.port)
        assert heard(player)[0] == (["hi"] if name == "class" else [])
    with pytest.raises(trainers.UserError, match="side_channels is for Unity players"):
        trainers.train("CartPole-v1", side_channels=Own())
    with pytest.raises(trainers.UserError, match="Give classes, not instances"):
        trainers.train("stand_in", side_channels=Own(), ray="local")


def test_a_script_can_import_mlagents_envs_after_troupe():
    code = "import envs; from mlagents_envs.environment import UnityEnvironment"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)


@pytest.mark.slow
def test_ray_workers_and_the_evaluation_have_channels_whole_logs_and_summaries(troupe, tmp_path):
    pytest.importorskip("ray")
    coins = "    if tick == 2: records(*[('Coins', 3, 2)] * 2)(player)\n"
    build = echo(tmp_path, TALKS + coins + "def after(): print('Bye')")
    line = f"{QUICK} -t 1 -n a -e {build} -p {free_port()} --max-step 3 --ray local"
    line += " --set summary_freq=4"
    status, _, err = troupe(f"{line} --set side_channels={chat(tmp_path)}")
    assert status == 0, err
    seeds = [launch["seed"] for launch in launches(build)]
    assert len(seeds) == 2
    for seed in seeds:
        assert heard_by(build, seed) == ["you are copy 0", f"got {seed}"]
    logs = {path.name: path.read_text() for path in Path("save_model/a").glob("*.log")}
    names = "worker-0-player-0.log", "evaluation-player-0.log"
    assert logs == dict.fromkeys(names, "Loaded the scene\nBye\n")
    summaries = read("a/Ball")[0]
    assert (summaries["Environment/Episode Length"], summaries["Coins"]) == ([(4, 2)], [(4, 6)])


def test_an_error_in_a_channel_names_its_line_and_what_was_learned_is_saved(editor):  # noqa: F811
    more = "\n    def on_step(self, player):\n        self.n = getattr(self, 'n', 0) + 1\n"
    name = chat(Path(), more + "        1 / (12 - self.n)\n")
    status, _, err, _ = editor(f"{QUICK} -n a --set side_channels={name}", episodes())
    line = len(Path("chat.py").read_text().splitlines())
    assert (status, "Traceback" in err, state("a")["updates"]) == (2, False, 2)
    assert f"chat.py, line {line}. ZeroDivisionError" in err
