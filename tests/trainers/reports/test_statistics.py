"""The number of environment statistics is limited over a whole run."""

import gymnasium
import numpy as np

import envs
from tests.envs.unity.scripted import ScriptedPlayer, decides, free_port
from tests.envs.unity.test_channels import AVERAGE, records
from tests.trainers.runs import points, rows


class Chatty(gymnasium.Env):
    """Every step has keys that no other step or copy has, and after them one that all have."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        count = 10 if self.steps <= 4 else 150
        info = dict.fromkeys(self.np_random.integers(10**9, size=count).tolist(), 1.0)
        return np.zeros(1, np.float32), 0.0, False, False, {**info, "steps": self.steps}


def test_info_gives_100_columns_and_curves_over_all_copies_and_resumes(troupe):
    troupe(f"-e {__file__}:Chatty -c 2 -n a -t 2 --set rollout=4 --set video_seconds=0")
    assert troupe("--resume -t 4 -c 3")[0] == 0
    columns = {name for name in rows("a")[0] if name.startswith("info/")}
    assert len(columns) == 100
    assert {tag.removeprefix("agent/") for _, tag, _ in points("a") if "info/" in tag} == columns


def test_new_keys_do_not_crowd_out_one_that_is_reported_already():
    with envs.make(f"{__file__}:Chatty", 1) as env:
        env.reset()
        for step in range(1, 7):
            env.step({"agent": np.zeros((1, 1), np.float32)})
            assert env.statistics()["info/steps"] == step


def test_a_unity_game_gives_1000_curves_over_all_resumes(troupe):
    def game(name):
        for tick in range(100):
            yield records(*((f"{name}/{tick}-{index}", 1, AVERAGE) for index in range(100)))
            yield [decides(1)]

    for name, line in enumerate(["-u -n a -t 2 --set rollout=2", "--resume -t 6"]):
        (player := ScriptedPlayer(free_port(), game(name))).start()
        assert troupe(f"{line} -p {player.port}")[0] == 0
    tags = {tag for _, tag, _ in points("a") if tag[0].isdigit()}
    assert (len(tags), {tag[0] for tag in tags}) == (1000, {"0", "1"})
