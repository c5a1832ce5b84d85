"""Settings that shape a task or a policy, from the command line to a checkpoint and back."""

import json
import re
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import yaml
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import trainers
from tests.trainers import toys
from tests.trainers.command.test_runs import POLE, column, config
from tests.trainers.runs import curve
from tests.trainers.toys import SKILLS
from trainers import algorithms

DOCS = Path(__file__).parents[3] / "docs"


def test_list_prints_the_table_of_the_docs(troupe):
    page = (DOCS / "algorithms.md").read_text("utf-8")
    header, _, *rows = re.search(r"(\| Name \|.*?)\n\n", page, re.DOTALL)[1].splitlines()
    table = [[cell.strip(" `") for cell in row.strip("|").split("|")] for row in (header, *rows)]
    assert [re.split(" {2,}", line) for line in troupe("--list")[1].splitlines()] == table
    assert [row[0] for row in table[1:]] == [*algorithms.CLASSES]


@pytest.mark.parametrize("algorithm", algorithms.CLASSES)
def test_a_printed_config_explains_every_setting_and_reads_back(troupe, algorithm):
    kwargs = "env_kwargs={a: 3e-4, b: '3e-4', c: [1, -.inf, TRUE, null], d: {e: hello}, f: 1_000}"
    memory = algorithm not in ("td7", *SKILLS)
    line = f"-a {algorithm} --set cell=LSTM --set critic_only=a,b --set env_kwargs.G=(no,2)"
    line += " -r" if memory else ""
    printed = troupe(f"{line} --print-config --set", kwargs)[1]
    Path("c.yaml").write_text(printed)
    assert troupe("--config-file c.yaml --print-config")[1] == printed
    assert all(re.search(r"  # \w+", row) for row in printed.splitlines())
    stored = yaml.safe_load(printed)
    assert ("rnn" in stored and stored["rnn"], stored["cell"], stored["critic_only"]) == (
        memory,
        "lstm",
        ["a", "b"],
    )
    assert stored["env_kwargs"] == {
        **{"a": 3e-4, "b": "3e-4", "c": [1, -np.inf, True, None], "d": {"e": "hello"}},
        **{"f": 1000, "G": [False, 2]},
    }


def test_a_robots_own_model_and_weights_are_kept_in_the_checkpoint(troupe, monkeypatch):
    shutil.copy(files("gymnasium") / "envs/mujoco/assets/hopper.xml", "mine.xml")
    Path("c.yaml").write_text("env_kwargs:\n  xml_file: mine.xml\n  healthy_reward: 1e3\n")
    line = "-e Hopper-v5 -c 1 -t 1 -n a --max-step 2 --set rollout=8 --set video_seconds=0"
    more = "--set env_kwargs.forward_reward_weight=0 --set frame_stack=2"
    assert "plain Gymnasium" in troupe(f"{line} --config-file c.yaml {more}")[2]
    assert (config("a")["lr"], curve("a", "info/reward_survive")) == (6e-4, {8: 1000})
    assert column("a", "info/reward_forward") == ["0"]
    assert "mine.xml" in troupe("-i --load a -e gymnasium:Hopper-v5 --print-config")[1]
    assert "Leaving out the env_kwargs" in troupe("--load a -e Walker2d-v5 --print-config")[2]
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    out = troupe("-i --load ../save_model/a/checkpoints/best.pt --json")[1]
    assert json.loads(out.splitlines()[-1])["return_mean"] == pytest.approx(2000, abs=0.1)


class Panel(toys.Sign):
    """Every control should follow the number's sign."""

    action_space = Dict(
        arm=Tuple([MultiBinary(2), Box(0, 4, (1, 2))]),
        dials=MultiDiscrete([2, 3], start=[5, -1]),
        gear=Discrete(2, start=7),
    )

    def step(self, action):
        assert self.action_space.contains(action)
        (switches, levers), up = action["arm"], self.number > 0
        ups = [*switches, *(levers[0] > 2), *(action["dials"] > [5, -1]), action["gear"] == 8]
        return self.look(), np.mean(np.equal(ups, up)), True, False, {}


@pytest.mark.slow
def test_a_nested_mix_of_actions_is_learned_and_returned_in_the_structure_of_its_space(troupe):
    quick = "-c 8 -t 25 --set rollout=32 --set lr=1e-2 --set gamma=0 --set video_seconds=0"
    assert troupe(f"{quick} -n a -e {__file__}:Panel")[0] == 0
    policy = trainers.load("a")
    up, down = policy.act([0.8]), policy.act([-0.8])
    assert all(
        Panel.action_space.contains({**act, "arm": (act["arm"][0].astype("b"), act["arm"][1])})
        for act in (up, down)
    )
    assert [act["arm"][0].tolist() for act in (up, down)] == [[1, 1], [0, 0]]
    assert (up["arm"][1] > 2).all() and (down["arm"][1] < 2).all()
    assert (up["dials"][0], up["gear"], down["dials"].tolist(), down["gear"]) == (6, 8, [5, -1], 7)
    assert policy.act([[0.8], [-0.8]])["gear"].tolist() == [8, 7]


def test_a_policys_architecture_is_inherited_from_its_checkpoint(troupe):
    network = "-r --set memory_size=4 --set discrete=gumbel-softmax --set normalize_at=after"
    assert troupe(f"{POLE} -t 1 -n a {network} --set curiosity=0.1")[0] == 0
    assert troupe("-i --load a --iter 2")[0] == troupe(f"{POLE} -t 1 --load a -a trpo -n b")[0] == 0
    assert (config("b")["rnn"], config("b")["curiosity"]) == (True, 0)
    assert troupe("--resume -n b -t 2 --set curiosity=0.1")[0] == 0
    assert "has cell gru, not lstm" in troupe("--resume -n a --set cell=lstm")[2]


@pytest.mark.parametrize(("network", "log_std"), [("distribution=beta", -2), ("spread=fixed", -3)])
def test_on_load_a_beta_keeps_its_initial_std_and_a_fixed_std_may_change(troupe, network, log_std):
    line = "-e Pendulum-v1 -c 2 -t 1 --set rollout=8 --set video_seconds=0 --set lr=0"
    troupe(f"{line} -n a --set {network} --set log_std=-2")
    troupe(f"{line} -n b --load a --set log_std=-3")
    normal_entropy = log_std + 0.5 * np.log(2 * np.pi * np.e) - np.log(2) * ("beta" in network)
    assert float(column("b", "entropy")[0]) == pytest.approx(normal_entropy, abs=0.02)


def test_a_trainer_files_memory_is_refused_for_a_policy_that_is_not_recurrent(troupe):
    Path("t.yaml").write_text(
        "default_settings: {network_settings: {hidden_units: 64, memory: {}}}"
    )
    troupe(f"{POLE} -t 1 -n a")
    status, _, err = troupe("--resume -t 2 --config-file t.yaml --set rollout=4")
    assert (status, "--set rnn=false" in err) == (2, True)
    assert troupe("--resume -t 2 --config-file t.yaml --set rollout=4 --set rnn=false")[0] == 0
    assert troupe("-i -n a --iter 1 --config-file t.yaml")[0] == 0
    stored = yaml.safe_load(troupe("--config-file t.yaml --print-config")[1])["behaviors"]["*"]
    assert [stored[name] for name in ("rnn", "cell", "memory_size")] == [True, "lstm", 64]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("distribution=gamma", "must be one of normal, tanh_normal, beta, not 'gamma'"),
        ("betas=0.9", "a list of two numbers from 0"),
        ("env_kwargs={a=1}", "must be a mapping"),
        ("env_kwargs.a.b=1", "Give it whole, as env_kwargs.a={b: ...}"),
        ("env_kwargs=3", "must be a mapping"),
        ("env_kwargs={a:", "line 1"),
    ],
)
def test_a_bad_value_is_refused_with_the_values_that_are_valid(troupe, setting, message):
    status, _, err = troupe(f"--set {setting}")
    assert (status, message in err) == (2, True)
