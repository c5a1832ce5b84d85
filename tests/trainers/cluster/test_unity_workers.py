"""Workers read their players as the trainer would."""

import numpy as np
import pytest

from tests.envs.unity import packages
from tests.envs.unity.programs import CHECKOUT
from tests.envs.unity.scripted import free_port
from tests.trainers.command.test_unity_packages import BOTH, FROZEN, stored

BUILD = f"""
import sys
sys.path.insert(0, {str(CHECKOUT)!r})
from tests.envs.unity.packages import *
from tests.envs.unity.scripted import ScriptedPlayer

def ticks():
    for tick in scene("3.0.0", [floats, table]):
        yield tick
        if len(player.commands) == 4:
            np.save(__file__ + ".npy", [player.received(it)[0][0] for it in range(4)])

port = int(sys.argv[sys.argv.index("--mlagents-port") + 1])
player = ScriptedPlayer(port, ticks(), package="3.0.0")
player.run()
"""


@pytest.mark.slow
def test_a_worker_shows_a_stored_policy_the_order_that_it_learned(troupe, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    before = stored("3.0.0")
    (tmp_path / "game.py").write_text(BUILD)
    # With a tiny std, a worker's samples are the deterministic actions.
    monkeypatch.setattr(
        "trainers.policies.policy.Policy.apply_fixed_std",
        lambda policy: policy.log_std.data.fill_(-20),
    )
    line = f"--load a -n b -e game.py -p {free_port()} --ray local -t 1 --set rollout=8 {FROZEN}"
    assert troupe(line)[0] == 0
    assert np.load("game.py.npy").tolist() == before
    assert packages.in_the_game("save_model/b/Ball.onnx", "3.0.0", BOTH) == before
