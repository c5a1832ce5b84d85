from pathlib import Path

import pytest
import yaml

from trainers import UserError, algorithms, presets
from trainers.config import yaml_file
from trainers.config.merge import Layer, merge
from trainers.config.values import choices_of
from trainers.setting_fields import fields

CLEAN = "lr: 0.0002\nframes: 5000000\nhidden: [32, 16]\nnormalize: false\n"
BOMB = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9))


@pytest.fixture
def read(tmp_path):
    def call(content, *stronger):
        path = tmp_path / "c.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return merge("Hopper-v5", "mujoco", [Layer(yaml_file.read(path), "c.yaml"), *stronger])

    return call


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n"),
        "LR: 2E-4\nFrames: 5e6  # a note\nhidden:\n- 32\n- 16\nnormalize: No",
        "---\nlr: '.0002'\nframes: 5_000_000\nhidden: 32, 16\nnormalize: OFF\n",
        "trpo: &a {hidden: [32, 16], lr: 1}\nppo: {<<: *a, lr: 2e-4}\nframes: 5e6\nnormalize: no",
        "lr: 1\nPPO:\n  lr: 2e-4\n  frames: 5e6\n  hidden_units: [32, 16]\n  normalize: 0\n"
        "trpo: {max_kl: 0.5}\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    config = read(content)
    assert config == read(CLEAN)
    assert (config.settings.lr, config.run.frames) == (2e-4, 5_000_000)
    assert (config.settings.hidden, config.settings.normalize) == ((32, 16), False)


@pytest.mark.parametrize("content", ["", "\n# nothing\n", "ppo:\n"])
def test_an_empty_file_changes_nothing(read, content):
    assert read(content) == merge("Hopper-v5", "mujoco", [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lr: 1\nlr: 2\n", "line 2: 'lr' is given twice"),
        ("clip: 1\nepsilon: 2\n", "clip in c.yaml is given twice"),
        ("ppo:\n\tlr: 1\n", "line 2: it has a tab"),
        ("gama: 0.9", "'gama'. The nearest is 'gamma'"),
        ("pop: {lr: 1}", "'pop'. The nearest is 'ppo'"),
        ("gamma: 1.5", "gamma in c.yaml must be a number from 0 up to 1, not '1.5'"),
        ("gamma: 0,9", "must be a number"),
        ("lr: .nan", "must be a number"),
        ("lr:", "must be a number"),
        ("epochs: 2.5", "must be a whole number"),
        ("frames: 1e999999999", "must be a whole number"),
        ("hidden: [64, 0]", "must be a list"),
        ("lr=3e-4", "with a space after the colon"),
        ("version: 99", "Upgrade troupe"),
        ("lr: !!python/object/apply:os.getpid []", "must be a number"),
        pytest.param(BOMB, "over 200,000 values", id="bomb"),
        ("a: &a [*a]", "with its aliases written out"),
        ("behaviors: {A: {seed: 1}}", "seed in behaviors/A in c.yaml is a setting of the whole"),
        ("behaviors: {A: {max_kl: 1}}", "Unknown ppo setting in behaviors/A in c.yaml: 'max_kl'"),
        ("ppo: {env: CartPole-v1}", "env in c.yaml cannot stand under ppo"),
        ("trpo: {gama: 3}", "Unknown trpo setting in c.yaml: 'gama'"),
        ("clip: 1e39", "must be a number above 0 up to"),
        ("behaviors: [A]", "must have its settings indented"),
        pytest.param("lr: " + "[" * 5000, "nests more than 12", id="deep"),
        ("lr: " + "[" * 12 + "]" * 12, "or 12 levels"),
        ("algorithm: dpg\ntau: 0.5", "dpg does not take tau in c.yaml"),
        ("algorithm: poca\nvalue_clip: 1", "poca does not take value_clip in c.yaml"),
        ("n_step: 3", "n_step in c.yaml is for algorithms that learn from replay"),
        ("callbacks: [a.py]", "Name your own class as file.py:Class"),
        ("reward_bonus: [a.py:A]", "reward_bonus in c.yaml must be text"),
        pytest.param("#" * 4_000_001, "over 4,000,000 bytes", id="large"),
        (b"info: caf\xe9", "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(UserError) as error:
        read(content)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("a.py:A", ["a.py:A"]),
        ("my own.py:A", ["my own.py:A"]),
        ("[a.py:A, b.py:B]", ["a.py:A", "b.py:B"]),
        ("['a.py:A', 'b.py:B',]", ["a.py:A", "b.py:B"]),
        ("a.py:A,b.py:B", ["a.py:A", "b.py:B"]),
        *[(empty, []) for empty in ("", "none", "None", "[]")],
    ],
)
def test_callbacks_get_absolute_paths_and_replace_weaker_ones(read, given, names):
    expected = tuple(str(Path.cwd().resolve() / name) for name in names)
    assert read(f"callbacks: {given}").run.callbacks == expected
    assert read("callbacks: c.py:C", Layer({"callbacks": given}, "--set")).run.callbacks == expected


def test_a_reward_bonus_gets_an_absolute_path_and_can_be_cleared(read):
    text = "reward-bonus: a.py:A"
    assert read(text).settings.reward_bonus == f"{Path('a.py').resolve()}:A"
    for empty in ("", "none"):
        assert read(text, Layer({"reward_bonus": empty}, "--set")).settings.reward_bonus is None


@pytest.mark.parametrize(("version", "episodes"), [(4, 100), (5, 3)])
def test_up_to_format_4_a_lesson_averages_100_episodes(version, episodes):
    lessons = [{"value": 1, "completion_criteria": {"min_lesson_length": 3}}, {"value": 2}]
    file = {"Version": version, "environment_parameters": {"mass": {"curriculum": lessons}}}
    assert merge("unity", "editor", [Layer(file)]).goals()[0].episodes == episodes


def test_flags_beat_the_file_which_beats_the_preset(read):
    assert read("").settings.lr == 6e-4
    assert read("lr: 1e-3").settings.lr == 1e-3
    assert read("ppo: {lr: 1e-3}", Layer({"lr": "2e-3"})).settings.lr == 2e-3


def test_any_stop_replaces_an_inherited_budget_but_not_the_users_other_stops(read):
    stored = Layer({"frames": 10, "seconds": 5}, inherited=True)
    run = merge("Hopper-v5", "mujoco", [stored, Layer({"target_score": -200})]).run
    assert (run.frames, run.seconds, run.target_score) == (None, None, -200)
    run = read("target_score: 475", Layer({"seconds": 600})).run
    assert (run.frames, run.seconds, run.target_score) == (None, 600, 475)


def test_a_behaviors_section_beats_its_file_and_yields_to_flags(read):
    text = "clip: 0.1\ngamma: 0.5\nbehaviors:\n  A: {algorithm: TRPO, frames: 9}\n  B: {gamma: 0.7}"
    config = read(text)
    behaviors = [config.behavior(name) for name in ("A?team=2", "B", "C")]
    assert [(own.algorithm, own.settings.gamma, own.frames) for own in behaviors] == [
        ("trpo", 0.5, 9),
        ("ppo", 0.7, None),
        ("ppo", 0.5, None),
    ]
    assert (config.run.frames, behaviors[1].settings.clip) == (None, 0.1)
    assert read(config.as_yaml()) == config
    behavior = read(text, Layer({"gamma": 0.9, "algorithm": "ppo", "frames": 1})).behavior("A")
    assert (behavior.algorithm, behavior.settings.gamma, behavior.frames) == ("ppo", 0.9, None)


def test_a_stronger_rollout_beats_a_weaker_buffer_size(read):
    assert read("buffer_size: 99", Layer({"rollout": 4})).settings.buffer_size is None


def test_with_the_editor_a_run_has_no_budget():
    assert merge("unity", "editor", []).run.frames is None
    assert merge("/builds/Roller", "unity", []).run.frames == 3_000_000


@pytest.mark.parametrize("algorithm", algorithms.CLASSES)
def test_a_written_config_reads_back_with_every_setting_changed(read, algorithm):
    changed = {"algorithm": algorithm, "info": 'null: "é" #\n😀\x07', "scene": "null"}
    changed["callbacks"] = (f"{Path('a, b.py').resolve()}:A",)
    for field in fields(algorithms.find(algorithm).Settings).values():
        others = {
            bool: not field.default,
            int: 3,
            tuple: (3,),
            str: (*choices_of(field), 0)[-2:][0],
        }
        changed[field.name] = others.get(type(field.default), 1e-5)
    own = f"{Path('own.py').resolve()}:Own"
    special = {"buffer_size": 7, "encoder": own, "network": own, "reward_bonus": own}
    special |= {"betas": (0.5, 0.25), "activation": "swish", "visual_encoder": "resnet"}
    special |= {"popart": False}  # which your own network cannot have
    special |= {"rnn": True}  # which darqn cannot do without
    for signal in ("curiosity", "rnd", "gail"):
        special |= {f"{signal}_normalize": True, f"{signal}_visual_encoder": "match3"}
    special |= dict.fromkeys(["gail_demos", "cloning_demos"], ())
    special |= dict.fromkeys(["time_horizon", "cloning_batch_size", "cloning_epochs"], 3)
    special |= {"cloning_samples": 3, "critic_hidden": (3,), "critic_only": ("a, b", "c.0")}
    special |= {"gumbel_temperature": 2, "support": (-1, 2), "alpha": 2, "entropic_index": 2}
    changed |= {name: value for name, value in special.items() if name in changed}
    config = merge("Hopper-v5", "mujoco", [Layer(changed)])
    assert all(
        getattr(config.settings, name) == changed[name] for name in fields(type(config.settings))
    )
    assert config.run.callbacks == changed["callbacks"]
    assert read(config.as_yaml()) == config


@pytest.mark.parametrize("algorithm", algorithms.CLASSES)
@pytest.mark.parametrize("path", sorted(Path(presets.__file__).parent.glob("*.yaml")))
def test_presets_are_valid_for_every_algorithm(algorithm, path):
    for pattern, preset in yaml.safe_load(path.read_text()).items():
        name = pattern.replace("*", "v0")
        assert preset in presets.matching(path.stem, name)
        assert merge(name, path.stem, [Layer({"algorithm": algorithm})]).run.algorithm == algorithm


def test_an_algorithms_section_beats_its_familys_which_beats_the_top():
    file = {"lr": 1, "gamma": 0.1, "batch_size": 1, "sac": {"lr": 3}}
    file |= {"off_policy": {"lr": 2, "gamma": 0.2}, "on_policy": {"gae_lambda": 0, "lr": 4}}
    sac, ppo = (
        merge("toy", "gymnasium", [Layer({"algorithm": name, **file})]).settings
        for name in ("sac", "ppo")
    )
    assert (sac.lr, sac.gamma, sac.batch_size) == (3, 0.2, 1)
    assert (ppo.lr, ppo.gamma, ppo.gae_lambda) == (4, 0.1, 0)


def test_a_stronger_rollout_leaves_the_replay_capacity_alone():
    layers = [Layer({"algorithm": "dqn", "buffer_size": 99}), Layer({"rollout": 2})]
    assert merge("toy", "gymnasium", layers).settings.buffer_size == 99


def test_the_config_of_a_hundred_behaviors_reads_back(read):
    sections = {f"kind{kind}": {"lr": kind + 1, "hidden": [2] * 100} for kind in range(100)}
    config = merge("Hopper-v5", "mujoco", [Layer({"behaviors": sections})])
    assert read(config.as_yaml()) == config
