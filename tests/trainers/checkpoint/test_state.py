"""Stored state fits the code exactly, or is refused."""

import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

from tests.test_formats import FORMATS
from tests.trainers.demonstrations.test_files import recorded
from tests.trainers.runs import learned
from tests.trainers.toys import FROM_IMAGES, Echo, build, spec
from trainers import UserError, algorithms
from trainers.checkpoint import state
from trainers.config.merge import Layer, merge
from trainers.setting_fields import fields
from trainers.state_keys import declared_keys, state_keys
from trainers.training.collector import LocalCollector, OfflineCollector
from trainers.training.trainer import Trainer

LAST = Path("save_model/a/checkpoints/last.pt")
POLE = "-e CartPole-v1 -c 1 -t 1 -n a --set rollout=8 --set hidden=4 --set video_seconds=0"
COUNTING = """
from troupe.trainers import OnPolicy, Policy

class Counting:
    Settings = OnPolicy

    def __init__(self, layout, settings, generator):
        self.policy, self.updates = Policy(layout, settings, generator), 0

    def update(self, rollout, progress):
        self.updates += 1
        self.rewards = getattr(self, "rewards", 0) + rollout.rewards.sum().item()
"""


def trained(name, settings):
    algorithm = algorithms.find(name)
    env = Echo(int("continuous" in algorithm.actions), (2,) * ("discrete" in algorithm.actions))
    config = merge("toy", "gymnasium", [Layer({"algorithm": name, **settings})])
    demos = [recorded(env, build("ppo", env.specs["agent"]).policy, 2)[0]]
    collector = (OfflineCollector if config.is_offline else LocalCollector)(env)
    trainer = Trainer(collector, config, demos=demos if config.settings.imitates else [])
    list(trainer.ticks())
    return trainer


def files():
    return {path: path.read_bytes() for path in Path("save_model").rglob("*") if path.is_file()}


def dictionaries(captured, path=()):
    """Each one that stands for an object or a module, with the keys that lead to it."""
    if isinstance(captured, dict) and not captured.keys() & {state.ARRAY, "bit_generator"}:
        yield path, captured
        for key, value in captured.items():
            yield from dictionaries(value, (*path, key))


@pytest.mark.parametrize("algorithm", ["ppo", "trpo", "vmpo", "sac", "td3", "poca", "ppoc"])
def test_any_key_that_is_missing_or_unknown_is_refused(algorithm):
    built = build(algorithm, spec(), hidden=(2,))
    captured = state.capture(built)
    state.restore(built, captured)
    for _, part in [*dictionaries(captured)]:
        for key in [*part]:
            value = part.pop(key)
            with pytest.raises(UserError, match="does not fit the code"):
                state.restore(built, captured)
            part[key] = value
        part["extra"] = torch.zeros(1)
        with pytest.raises(UserError, match="extra"):
            state.restore(built, captured)
        del part["extra"]


EVERY_PART = {"curiosity": 0.1, "gail_weight": 0.1, "cloning": 1, "normalize_rewards": True}
EVERY_PART |= {"prioritized": True, "updates": 2, "rollout": 2, "prefill_steps": 8, "hidden": [2]}


@pytest.mark.parametrize("name", [name for name in algorithms.CLASSES if name not in FROM_IMAGES])
def test_every_attribute_that_can_change_is_declared(name):
    known = fields(algorithms.find(name).Settings).keys() | {"updates"}
    if "prioritized" in known and name != "sac":  # they share its imitation, which is slow to build
        known -= {"gail_weight", "cloning"}
    settings = EVERY_PART | {"rnd": 0.1 * (name == "sac")}
    trainer = trained(name, {key: value for key, value in settings.items() if key in known})
    pending = [
        part for learner in trainer.learners.values() for part in (learner, learner.in_flight)
    ]
    checked = set()
    while pending:
        part = pending.pop()
        if isinstance(part, dict | list | tuple):
            pending += part.values() if isinstance(part, dict) else part
        elif state.is_stateful(part) and not isinstance(part, nn.Module):
            declared = [*declared_keys(type(part)).values()]
            assert sorted(state.public_attributes(part)) == sorted(declared), type(part)
            pending += [getattr(part, attribute) for attribute in declared]
            checked.add(type(part))
    assert {algorithms.find(name), algorithms.find(name).Buffer} <= checked


@pytest.mark.parametrize("line", ["--resume -t 9", "--load a -t 1 --set rollout=4"])
def test_a_renamed_critic_never_gives_a_fresh_one(troupe, monkeypatch, line):
    shutil.copytree(FORMATS / "v1/pendulum", "save_model/a")
    ppo = algorithms.find("ppo")
    start = ppo.__init__

    def renamed(self, *arguments):
        start(self, *arguments)
        self.value = vars(self).pop("critic")

    monkeypatch.setattr(ppo, "__init__", renamed)
    monkeypatch.setattr(algorithms.base.OnPolicyAlgorithm, "STATE", state_keys("policy", "value"))
    troupe("--resume --print-config")
    before = files()
    status, _, err = troupe(line)
    assert (status, "it lacks 'value'" in err) == (2, True)
    assert {path: content for path, content in files().items() if path.name != ".lock"} == before


def test_an_attribute_can_be_renamed_without_changing_its_stored_key(monkeypatch):
    old, new = (build("ppo", spec(), hidden=(2,)).optimizer for _ in range(2))
    old.steps = 7
    captured = state.capture(old)
    new.count = vars(new).pop("steps")
    monkeypatch.setattr(type(new), "STATE", {**new.STATE, **state_keys(steps="count")})
    assert state.capture(state.restore(new, captured))["steps"] == new.count == 7


def test_a_module_in_a_dictionary_or_a_list_cannot_go_missing():
    net = nn.Linear(1, 1)
    with pytest.raises(UserError, match="lacks 'second'"):
        state.restore({"second": net}, state.capture({"first": net}))
    with pytest.raises(UserError, match="has 1 items, and not 2"):
        state.restore([net, net], state.capture([net]))


def test_a_users_class_may_gain_an_attribute_as_it_learns_but_not_rename_one(troupe):
    Path("counting.py").write_text(COUNTING)
    troupe(f"{POLE} -a counting.py:Counting")
    assert troupe("--resume -t 2")[0] == 0
    assert learned("a")["agent.state.algorithm.rewards"] == 16
    Path("moved").mkdir()
    Path("moved/counting.py").write_text(COUNTING.replace("self.updates", "self.count"))
    status, _, err = troupe("--resume -t 3 -a moved/counting.py:Counting")
    assert (status, "it lacks 'count'" in err) == (2, True)
    Path("new").mkdir()
    spare = "self.spare = Policy(layout, settings, generator); self.policy,"
    Path("new/counting.py").write_text(COUNTING.replace("self.policy,", spare))
    status, _, err = troupe(f"{POLE.replace('-n a', '--load a')} -a new/counting.py:Counting")
    assert (status, "has no 'spare' for agent, so that starts afresh" in err) == (0, True)


def test_an_optional_part_under_an_unknown_name_is_refused(troupe):
    troupe(f"{POLE} --set curiosity=0.1")
    data = torch.load(LAST)
    rewards = data["behaviors"]["agent"]["state"]["reward_transforms"]
    rewards["surprise"] = rewards.pop("curiosity")
    torch.save(data, LAST)
    status, _, err = troupe("--resume -t 2")
    assert (status, "has the unknown 'surprise'" in err) == (2, True)


@pytest.mark.parametrize(
    "path", ["run.evaluation", "run.demos", "in_flight.learners", "in_flight.learners.agent"]
)
def test_a_renamed_key_of_the_loops_own_state_is_refused(troupe, path):
    troupe(POLE)
    part = data = torch.load(LAST)
    *parents, key = path.split(".")
    for parent in parents:
        part = part[parent]
    part["other"] = part.pop(key)
    torch.save(data, LAST)
    status, _, err = troupe("--resume -t 2")
    assert (status, "has the unknown 'other'" in err) == (2, True)
