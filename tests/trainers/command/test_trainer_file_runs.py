"""Whole command lines with ML-Agents' trainer files."""

import importlib.util
import itertools
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import run
from tests.envs.unity.programs import echo
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port
from tests.envs.unity.test_demo import LATE, demo
from tests.trainers.command.test_runs import column, config
from tests.trainers.config.test_trainer_file import FILES, with_unitys_files
from tests.trainers.crews import spec
from tests.trainers.runs import learned
from trainers.config.merge import Layer, merge
from trainers.config.schema import Config
from trainers.training import learners
from trainers.training.learners import Learners

with_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="ray is not installed")
TINY = "max_steps: 8, hyperparameters: {buffer_size: 4, batch_size: 4}"
TINY += ", network_settings: {hidden_units: 2}"
POLE = "-e CartPole-v1 -c 1 --set video_seconds=0 --config-file c.yaml"


@pytest.fixture
def editor(troupe):
    """Runs a file in a scene of those behaviors, whose episodes take one step."""

    def call(text, *behaviors, line="-n a", **rewards):
        first = {name: [decides(id)] for id, name in enumerate(behaviors)}
        later = (
            {name: [ends(id) | rewards, decides(id, tick % 3)] for id, name in enumerate(behaviors)}
            for tick in range(200)
        )
        (player := ScriptedPlayer(free_port(), itertools.chain([first], later))).start()
        Path("c.yaml").write_text(text)
        return troupe(f"-u -p {player.port} --config-file c.yaml --set video_seconds=0 {line}")

    return call


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
def test_an_unlisted_extrinsic_reward_does_not_affect_the_policy(editor, kind):
    text = (
        f"behaviors: {{A: {{trainer_type: {kind}, {TINY}, reward_signals: {{curiosity: {{}}}}}}}}"
    )
    for name, reward in (("a", 0), ("b", 5)):
        editor(text, "A?team=0", line=f"-n {name}", reward=reward, group_id=1, group_reward=reward)
    a, b = (
        {key: value for key, value in learned(one).items() if ".algorithm." in key} for one in "ab"
    )
    assert a == b != {}
    assert float(column("b", "return_mean")[-1]) == 10


def test_an_absent_behaviors_self_play_does_not_stop_other_behaviors_learning(editor):
    text = f"behaviors: {{Goalie: {{{TINY}}}, Striker: {{{TINY}}}, Duelist: {{self_play: {{}}}}}}"
    assert editor(text, "Goalie?team=0", "Striker?team=1")[0] == 0
    assert column("a", "behavior") == ["Goalie", "Striker?team=1"] * 2


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("reward_signals: {}", "no reward signal"),
        ("trainer_type: dqn, behavioral_cloning: {demo_path: a.demo}", "cannot add"),
    ],
)
def test_a_section_that_cannot_be_honoured_is_refused_only_if_its_behavior_appears(
    editor, section, cause
):
    text = f"behaviors: {{A: {{{TINY}}}, B: {{{section}}}}}"
    assert editor(text, "A?team=0")[0] == 0
    for line in ("-n b", "--resume -n a --train-frame 20"):
        status, _, err = editor(text, "A?team=0", "B?team=0", line=line)
        assert (status, cause in err) == (2, True)
    assert config("a")["behaviors"]["B"]["refusal"] in err
    fixed = f"behaviors: {{A: {{{TINY}}}, B: {{{TINY}}}}}"
    assert editor(fixed, "A?team=0", "B?team=0", line="--resume -n a --train-frame 20")[0] == 0


def test_a_lessons_own_window_holds_in_a_trainer_file(troupe):
    goal = "{behavior: A, min_lesson_length: 3, window: 100}"
    lessons = f"[{{value: 1, completion_criteria: {goal}}}, {{value: 2}}]"
    Path("c.yaml").write_text(
        f"default_settings: {{}}\nenvironment_parameters: {{size: {{curriculum: {lessons}}}}}"
    )
    assert "window: 100" in troupe("-u --config-file c.yaml --print-config")[1]


def test_self_play_cannot_change_for_a_behavior_on_a_resume(editor):
    text = f"default_settings: {{{TINY}}}\nbehaviors: {{A: {{self_play: %s}}}}"
    editor(text % "{}", "A?team=0", "A?team=1", "B?team=1")
    assert {*column("a", "behavior")} == {"A", "B?team=1"}
    status, _, err = editor(text % "null", "A?team=0", line="--resume")
    assert (status, "began with self_play" in err) == (2, True)


@with_ray
def test_self_play_is_refused_on_ray_before_anything_starts(troupe):
    Path("c.yaml").write_text("behaviors: {agent: {self_play: {}}}")
    status, _, err = troupe(f"{POLE} --ray local")
    assert (status, "--set self_play=false" in err) == (2, True)


@with_ray
@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("Absent", 0), ("agent", 2)])
def test_on_ray_only_the_self_play_of_a_behavior_that_appears_is_refused(tmp_path, name, status):
    text = f"default_settings: {{{TINY}}}\nbehaviors: {{{name}: {{self_play: {{}}}}}}"
    (tmp_path / "c.yaml").write_text(text)
    # Ray reads its address and its token once in a process.
    command = [sys.executable, run.__file__, *f"{POLE} --ray local".split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "--set self_play=false" in done.stderr) == (status, bool(status))


@with_unitys_files
@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(FILES.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_each_of_unitys_own_files_trains(editor, path):
    Path("a.demo").write_bytes(demo(LATE, "Other"))
    names = [*yaml.safe_load(path.read_text())["behaviors"]]
    line = "-n a -t 2 --set hidden=2 --set buffer_size=8 --set batch_size=4"
    line += " --demos a.demo" if path.parent.name == "imitation" else ""
    status, _, err = editor(path.read_text(), *(f"{name}?team=0" for name in names), line=line)
    assert (status, {*column("a", "behavior")}) == (0, {*names}), err


@with_unitys_files
@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "-a sac --set prefill_steps=4 --set sequence_length=2"])
@pytest.mark.parametrize(
    "path",
    [*sorted(FILES.glob("imitation/*.yaml")), *sorted(FILES.glob("ppo/Pyramids*.yaml"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_each_signal_of_unitys_own_files_learns(editor, path, flags):
    [(name, section)] = yaml.safe_load(path.read_text())["behaviors"].items()
    parts = section["reward_signals"] | {"cloning": section.get("behavioral_cloning")}
    parts = {part: keys for part, keys in parts.items() if keys and part != "extrinsic"}
    for file in [Path(keys["demo_path"]) for keys in parts.values() if "demo_path" in keys]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(demo(LATE, name))
    line = f"-n a -t 3 --set hidden=2 --set buffer_size=8 --set batch_size=4 {flags}"
    status, _, err = editor(path.read_text(), f"{name}?team=0", line=line)
    assert (status, "reward_signals" in err, "cloning" in err) == (0, False, False), err
    assert all(column("a", f"{part}_loss")[-1] for part in parts)


def test_default_settings_cover_a_scene_that_lacks_the_named_behavior(editor):
    text = f"default_settings: {{{TINY}}}\nbehaviors: {{Boss: {{max_steps: 1000}}}}"
    assert editor(text, "Ball?team=0")[0] == 0
    assert column("a", "frames") == ["4", "8"]


def test_default_settings_reach_the_behaviors_of_a_loaded_run(editor):
    editor(f"behaviors: {{A: {{{TINY}}}, B: {{{TINY}}}}}", "A?team=0", "B?team=0")
    text = f"default_settings: {{{TINY.replace('8', '12')}}}"
    assert editor(text, "A?team=0", "B?team=0", line="--load a -n b")[0] == 0
    assert column("b", "frames") == ["4", "4", "8", "8", "12", "12"]


def test_a_behavior_with_no_section_and_no_defaults_is_refused(editor):
    status, _, err = editor(f"behaviors: {{A: {{{TINY}}}}}", "A?team=0", "B?team=1")
    assert (status, "no settings for B. Name it" in err) == (2, True)
    assert not Path("save_model/a").exists()


@pytest.mark.parametrize("path", ["demo_path: gone.demo", "demo_path: Empty", ""])
@pytest.mark.parametrize("section", ["reward_signals: {gail: {%s}}", "behavioral_cloning: {%s}"])
def test_training_needs_the_demo_path_to_hold_demonstrations(troupe, section, path):
    Path("Empty").mkdir()
    Path("c.yaml").write_text(f"default_settings: {{{section % path}}}")
    status, _, err = troupe(POLE)
    assert (status, "demo_path of default_settings" in err, "--demos" in err) == (2, True, True)
    assert not Path("save_model").exists()


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "my home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    return folder


def test_demonstrations_are_found_at_home_and_only_training_needs_them(troupe, home):
    troupe("--load cartpole --iter 1 --max-step 5 --record", file := home / "my cart.npz")
    signals = "reward_signals: {gail: {demo_path: ~/my cart.npz}}"
    Path("c.yaml").write_text(f"behaviors: {{agent: {{{TINY}, {signals}}}}}")
    assert troupe(f"{POLE} -n a")[0] == 0
    assert (config("a")["demos"], all(column("a", "gail_loss"))) == ([str(file)], True)
    file.unlink()
    assert troupe(f"{POLE} -n a -i --iter 1")[0] == 0
    Path("c.yaml").write_text(f"behaviors: {{agent: {{{TINY.replace('8', '12')}}}}}")
    assert troupe(f"{POLE} -n a --resume")[0] == 0
    assert [bool(loss) for loss in column("a", "gail_loss")] == [True, True, False]


def test_env_path_is_a_build_and_may_be_at_home(troupe, home):
    build = Path(echo(home))
    Path("c.yaml").write_text(f"env_settings: {{env_path: ~/{build.name}}}")
    assert yaml.safe_load(troupe("--config-file c.yaml --print-config")[1])["env"] == str(build)
    Path("c.yaml").write_text("env_settings: {env_path: Walker}")
    assert troupe("--config-file c.yaml --print-config")[0] == 2


def test_each_behavior_learns_from_its_own_demo_path(editor, monkeypatch):
    sources, episodes_for = {}, learners.episodes_for

    def record_sources(behavior, spec, files, others):
        sources[behavior] = [Path(file.source).name for file in files]
        return episodes_for(behavior, spec, files, others)

    monkeypatch.setattr(learners, "episodes_for", record_sources)
    for name in "ab":
        Path(f"{name}.demo").write_bytes(demo(LATE, "A"))
    text = f"default_settings: {{{TINY}}}\nbehaviors:\n"
    text += "".join(
        f"  {name}: {{behavioral_cloning: {{demo_path: {name.lower()}.demo}}}}\n" for name in "AB"
    )
    assert editor(text, "A?team=0", "B?team=0")[0] == 0
    assert sources == {"A": ["a.demo"], "B": ["b.demo"]}


def test_a_flag_for_unitys_player_is_refused_elsewhere(troupe):
    status, _, err = troupe("-e CartPole-v1 --time-scale 2 --print-config")
    assert (status, "time_scale is for Unity players" in err) == (2, True)


def test_config_lookups_grow_linearly_with_the_number_of_behaviors(monkeypatch):
    def lookups(count):
        calls, names = itertools.count(), [f"b{index}x" for index in range(count)]
        with monkeypatch.context() as patch:
            for kind, name in ((Config, "behavior"), (Layer, "section"), (Learners, "absent")):
                real = getattr(kind, name)
                patch.setattr(kind, name, lambda *args, real=real: (next(calls), real(*args))[1])
            layer = Layer({"behaviors": {name: {"hidden": []} for name in names}})
            env = SimpleNamespace(specs=dict.fromkeys(names, spec(1)), kind="gymnasium")
            Learners(env, merge("toy", "gymnasium", [layer]), None, False)
        return next(calls)

    assert lookups(20) <= 2 * lookups(10)
