"""A trainer file's `reward_signals` and `behavioral_cloning`."""

from pathlib import Path

import pytest

from tests.trainers.config.test_trainer_file import read  # noqa: F401


@pytest.fixture
def values(read):  # noqa: F811
    def call(section, names, flags=""):
        config, err = read(f"behaviors: {{A: {{{section}}}}}", flags)
        assert err == ""
        return [config["behaviors"]["A"][name] for name in names.split()]

    return call


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
@pytest.mark.parametrize(
    ("signals", "gammas"),
    [
        ("extrinsic: {gamma: 0.9}, curiosity: {gamma: 0.8}, gail: {}", [0.9, 0.8, None, 0.99]),
        ("extrinsic: {}, rnd: {}, gail: {}", [0.99, None, 0.99, None]),
        ("gail: {gamma: 0.7}, curiosity: {strength: 0, gamma: 0.1}", [0.7, None, None, None]),
    ],
)
def test_a_signal_has_a_head_if_its_discount_or_its_ending_differs(values, kind, signals, gammas):
    section = f"trainer_type: {kind}, reward_signals: {{{signals}}}"
    assert values(section, "gamma curiosity_gamma rnd_gamma gail_gamma") == gammas


def test_an_algorithm_with_one_head_names_the_discount_that_it_cannot_honour(read):  # noqa: F811
    text = "default_settings: {reward_signals: {extrinsic: {}, rnd: {gamma: 0.8}}}"
    assert "reward_signals/rnd/gamma" in read(text, "-a dqn")[1]


@pytest.mark.parametrize("signal", ["curiosity", "rnd", "gail"])
@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ("", [[128, 128], False]),
        ("encoding_size: 9", [[9, 9], False]),
        ("encoding_size: 9, network_settings: {num_layers: 1, normalize: true}", [[128], True]),
        ("network_settings: {hidden_units: 5, memory: {memory_size: 8}}", [[5, 5], False]),
    ],
)
def test_a_signal_has_its_own_network(values, signal, keys, wanted):
    section = f"network_settings: {{hidden_units: 3}}, reward_signals: {{{signal}: {{{keys}}}}}"
    assert values(section, f"{signal}_hidden {signal}_normalize") == wanted


def test_a_signal_has_its_own_encoders(values):
    signals = "rnd: {network_settings: {vis_encode_type: resnet, goal_conditioning_type: none}}"
    names = "rnd_visual_encoder rnd_goal_conditioning gail_visual_encoder gail_goal_conditioning"
    wanted = ["resnet", "none", "simple", "hyper"]
    assert values(f"reward_signals: {{{signals}, gail: {{}}}}", names) == wanted


def test_the_extrinsic_signals_network_has_no_effect_as_in_ml_agents(read):  # noqa: F811
    text = "default_settings: {reward_signals: {extrinsic: {network_settings: {%s}}}}"
    assert read(text % "hidden_units: 3, vis_encode_type: resnet") == read(text % "")
    assert "hidden_units" in read(text % "hidden_unit: 3")[1]


@pytest.mark.parametrize(
    ("kind", "keys", "wanted"),
    [
        ("ppo", "samples_per_update: 0", [3, None, None]),
        ("ppo", "num_epoch: 5, samples_per_update: 6, batch_size: 7", [5, 6, 7]),
        ("sac", "samples_per_update: 0", [None, None, None]),
        ("sac", "samples_per_update: 6", [3, 6, None]),
    ],
)
def test_clonings_passes_are_read(values, kind, keys, wanted):
    section = f"trainer_type: {kind}, behavioral_cloning: {{{keys}}}"
    assert values(section, "cloning_epochs cloning_samples cloning_batch_size") == wanted


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ("steps_per_update: 4", [0.25, True]),
        ("reward_signal_steps_per_update: 10, save_replay_buffer: false", [0.1, False]),
    ],
)
def test_sacs_reward_models_have_their_own_pace(values, keys, wanted):
    section = f"trainer_type: sac, hyperparameters: {{{keys}}}"
    assert values(section, "reward_updates_per_frame save_replay") == wanted


def test_each_has_its_own_demo_path_unless_a_flag_replaces_both(values):
    section = "reward_signals: {gail: {demo_path: a.demo, use_vail: true}}"
    section += ", behavioral_cloning: {demo_path: b.demo}"
    a, b = (str(Path(name).absolute()) for name in ("a.demo", "b.demo"))
    assert values(section, "demos gail_demos cloning_demos gail_vail") == [[a, b], [a], [b], True]
    assert values(section, "gail_demos cloning_demos", "--demos c.demo") == [[], []]


@pytest.mark.parametrize("algorithm", ["bc", "sqil"])
def test_an_imitation_algorithm_takes_only_the_demonstrations(values, algorithm):
    section = "trainer_type: sac, reward_signals: {extrinsic: {}, gail: {demo_path: a.demo}}"
    assert values(section, "demos", f"-a {algorithm}") == [[str(Path("a.demo").absolute())]]
