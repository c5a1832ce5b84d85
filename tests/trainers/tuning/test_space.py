import dataclasses
from pathlib import Path

import pytest
import yaml

from envs import UserError
from trainers import algorithms
from trainers.config.merge import Layer, merge
from trainers.config.run_settings import RunSettings
from trainers.settings import FAMILIES
from trainers.tuning import configs, space
from trainers.tuning.folder import COMPLETE, FAILED, Trial
from trainers.tuning.space import Range


@pytest.fixture
def read(tmp_path):
    def call(text, algorithm="ppo"):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return space.read(str(tmp_path / "s.yaml"), algorithm)

    return call


@pytest.fixture
def study():
    pytest.importorskip("optuna")
    from trainers.tuning import study

    return study


def config_of(env="Acrobot-v1", kind="gymnasium", **settings):
    return merge(env, kind, [Layer(settings)])


def chosen(file=None, loads=False, env="Acrobot-v1", kind="gymnasium", **settings):
    return configs.choose_space(config_of(env, kind, **settings), file, [Layer(settings)], loads)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lr: {low: 1e-5, high: 1e-2, log: true}", {"lr": Range(1e-5, 0.01, True)}),
        (
            "\ufeffLR:\r\n  Min: 1e-5\r\n\r\n  MAX: .01\r\n  log: Yes",
            {"lr": Range(1e-5, 0.01, True)},
        ),
        ("lr: {type: loguniform, low: 0.1, high: 1}", {"lr": Range(0.1, 1.0, True)}),
        ("gae-lambda: {low: 0.8, high: 1, step: 0.05}", {"gae_lambda": Range(0.8, 1.0, step=0.05)}),
        ("epochs: {low: 2, high: 1e1}", {"epochs": Range(2, 10)}),
        ("clip: [0.3, 0.1, 2e-1, 0.1]", {"clip": [0.1, 0.2, 0.3]}),
        ("clip: {values: [0.1, 0.2]}", {"clip": [0.1, 0.2]}),
        ("hidden: [[64, 64], [256]]", {"hidden": [[64, 64], [256]]}),
        ("hidden: ['64,64', '256']", {"hidden": [[64, 64], [256]]}),
        ("anneal: [on, no]\ncell: [GRU, lstm]", {"anneal": [True, False], "cell": ["gru", "lstm"]}),
        ("kl_stop: [null, 0.02]\ncopies: [4, 8]", {"kl_stop": [None, 0.02], "copies": [4, 8]}),
        ("ppo: {lr: [1]}\nlr: [2]\nsac: {tau: [1]}", {"lr": [1.0]}),
    ],
)
def test_a_space_reads_in_the_spellings_that_people_use(read, text, expected):
    assert read(text) == expected
    assert space.parse(Layer(space.as_data(expected)), "ppo") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no setting of ppo"),
        ("lrr: [1]", "The nearest is 'lr'"),
        ("tau: [1]", "Unknown ppo setting"),
        ("lr: 1e-3", "To fix its value, use --set"),
        ("lr:", "must be a list of choices, or a range"),
        ("lr: []", "from 1 to 1,000 choices"),
        ("lr: [1]\nLR: [2]", "given twice"),
        ("lr: {low: 1}", "must be a list of choices, or a range"),
        ("lr: {low: 1, hihg: 2}", "The nearest is 'high'"),
        ("lr: {low: 1, min: 1, high: 2}", "has its low twice"),
        ("lr: {low: 1, high: 2, type: normal}", "Unknown type of lr"),
        ("lr: {low: 2, high: 1}", "Make low less than high"),
        ("lr: {low: 0, high: 1, log: true}", "low must be above 0"),
        ("lr: {low: 1, high: 2, log: true, step: 1}", "both a step and a log scale"),
        ("lr: {low: 0, high: 1, step: 0.3}", "miss 1.0"),
        ("lr: {low: 0, high: .inf}", "high of lr in .* must be a number"),
        ("gamma: {low: 0.9, high: 1.1}", "up to 1, not '1.1'"),
        ("epochs: [1, 2.5]", "whole number"),
        ("hidden: [64, 128]", "is itself a list"),
        ("hidden: {low: 1, high: 2}", "has no range"),
        ("lr: [mine.py:schedule]", "names code"),
        ("network: [mine.py:A]", "names code"),
        *((f"{name}: [1]", "All trials share") for name in ("seed", "max_steps", "env_kwargs.g")),
    ],
)
def test_a_wrong_space_is_refused_with_its_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_every_setting_of_the_built_in_spaces_belongs_to_its_section():
    for section, values in yaml.safe_load(space.BUILT_IN.read_text()).items():
        settings = FAMILIES.get(section) or algorithms.find(section).Settings
        own = {field.name for field in dataclasses.fields(settings)}
        assert values.keys() <= own - {field.name for field in dataclasses.fields(RunSettings)}
        if section not in FAMILIES:  # a user's file is refused for a setting that is fixed
            space.parse(Layer({key: one for key, one in values.items() if one}), section)


@pytest.mark.parametrize("algorithm", algorithms.CLASSES)
def test_every_draw_of_a_built_in_space_is_a_valid_config(study, algorithm):
    config, searched = config_of(algorithm=algorithm), chosen(algorithm=algorithm)
    defaults = configs.defaults(config)
    assert 3 <= len(searched) <= 7
    assert all(defaults[name] in dimension for name, dimension in searched.items())
    draws = [study.draw(searched, [], defaults, seed) for seed in range(2)]
    for name, one in searched.items():
        draws += [{name: each} for each in ([one.low, one.high] if type(one) is Range else one)]
    for drawn in draws:
        assert drawn.items() <= configs.with_settings(config, drawn).as_data().items()


def test_a_users_algorithm_gets_its_familys_space(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from troupe import trainers\n"
        "class Mine:\n    Settings = trainers.Offline\n    def update(self): pass"
    )
    assert [*space.built_in(f"{tmp_path}/mine.py:Mine")] == ["lr", "batch_size", "hidden"]


@pytest.mark.parametrize(
    ("settings", "left_out"),
    [
        ({"lr": "1e-3", "ppo": {"epochs": 2}, "sac": {"gamma": 0.9}}, {"lr", "epochs"}),
        ({"behaviors": {"agent": {"gamma": 0.9}}}, {"gamma"}),
        ({"buffer_size": 512}, {"rollout"}),
        ({"updates": 10}, {"rollout"}),
    ],
)
def test_what_the_user_fixed_is_not_searched(settings, left_out):
    assert space.built_in("ppo").keys() - chosen(**settings).keys() == left_out


def test_a_presets_values_are_searched_and_are_within_the_space():
    assert chosen(env="Swimmer-v5", kind="mujoco")["gamma"][-2:] == [0.999, 0.9999]


def test_a_space_with_auto_reads_back_as_a_resumed_search_needs():
    searched = chosen(env="Build", kind="unity")
    assert "auto" in searched["gamma"]
    assert space.parse(Layer(space.as_data(searched)), "ppo") == searched


def test_auto_is_a_choice_only_where_it_is_a_value(read):
    assert read("gamma: [Auto, 0.9]") == {"gamma": ["auto", 0.9]}
    with pytest.raises(UserError, match="must be a number"):
        read("lr: [auto, 0.9]")


def test_loaded_weights_fix_the_architecture(read, tmp_path):
    assert "hidden" in chosen(algorithm="bc").keys() - chosen(algorithm="bc", loads=True).keys()
    read("hidden: [[8], [9]]")
    with pytest.raises(UserError, match="--load fix hidden"):
        chosen(str(tmp_path / "s.yaml"), loads=True)


def test_a_space_file_beats_a_fixed_setting_and_says_so(read, tmp_path, caplog):
    read("lr: [1, 2]")
    assert chosen(str(tmp_path / "s.yaml"), lr=3) == {"lr": [1, 2]}
    assert "only the first trial has the value that you gave" in caplog.text


def test_a_value_that_no_trial_could_use_is_refused_at_once(read, tmp_path):
    read("reward_clip_end: [5]")
    with pytest.raises(UserError, match="Give reward_clip too"):
        chosen(str(tmp_path / "s.yaml"))
    assert read("reward_clip_end: [5]\nreward_clip: [null, 1]") == chosen(str(tmp_path / "s.yaml"))


def test_a_space_with_nothing_left_asks_for_a_file():
    with pytest.raises(UserError, match="name what to search with --space"):
        chosen(algorithm="bc", lr=1, batch_size=2, hidden=3)


def test_a_trials_settings_reach_every_behavior():
    config = config_of(behaviors={"a": {"lr": 1, "epochs": 2}, "b": {"algorithm": "sac"}})
    tried = configs.with_settings(config, {"lr": 0.5})
    assert [tried.behavior(name).settings.lr for name in "abc"] == [0.5] * 3
    assert (tried.behavior("a").settings.epochs, configs.with_settings(config, {})) == (2, config)


def test_draws_stay_within_every_kind_of_dimension(study, read):
    searched = read(
        "lr: {low: 1.234e-5, high: 1.239e-5, log: true}\nlog_std: {low: -2, high: 0}\n"
        "gamma: {low: 0.9, high: 0.9999, step: 0.0333}\nhidden: [[1], [2, 3]]\nclip: [0.2]\n"
        "rollout: {low: 8, high: 64, step: 8}\nepochs: {low: 1, high: 9, log: true}"
    )
    trials = []
    for number in range(25):
        drawn = study.draw(searched, trials, {}, seed=0)
        assert all(drawn[name] in dimension for name, dimension in searched.items())
        trials.append(Trial(number, drawn, COMPLETE, score=-drawn["log_std"]))
    assert {type(trial.settings["rollout"]) for trial in trials} == {int}
    assert len({trial.settings["lr"] for trial in trials}) > 10


def test_the_sampler_leaves_the_region_where_trials_fail(study):
    """Every other trial scores the same, so only the failures can teach it anything."""
    searched, trials = {"lr": Range(0.0, 1.0)}, []
    for number in range(50):
        drawn = study.draw(searched, trials, {}, seed=0)
        ending = {"state": FAILED} if drawn["lr"] > 0.3 else {"state": COMPLETE, "score": 0.0}
        trials.append(Trial(number, drawn, **ending))
    assert sum(trial.state == FAILED for trial in trials[20:]) < 12  # at random, 21 of the 30


def test_the_manuals_space_file_reads(read):
    page = (Path(__file__).parents[3] / "docs/tuning.md").read_text("utf-8")
    assert read(page.split("```yaml\n")[1].split("```")[0])["lr"] == Range(1e-5, 1e-2, True)
