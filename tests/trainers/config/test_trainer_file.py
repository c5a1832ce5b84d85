from pathlib import Path

import pytest
import yaml

FILES = Path(__file__).resolve().parents[4] / "shared" / "data" / "ml-agents" / "config"
with_unitys_files = pytest.mark.skipif(not FILES.is_dir(), reason="Unity's files are not here")


@pytest.fixture
def read(troupe):
    def call(text, flags=""):
        Path("c.yaml").write_text(text)
        status, out, err = troupe(f"-u --print-config --config-file c.yaml {flags}")
        assert status == (0 if out else 2)
        return yaml.safe_load(out), err

    return call


@with_unitys_files
@pytest.mark.parametrize("path", sorted(FILES.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_unitys_own_files_are_read_as_they_are(read, path):
    theirs = yaml.safe_load(path.read_text())
    config, err = read(path.read_text())
    kind = path.parent.name
    assert config["behaviors"].keys() == theirs["behaviors"].keys()
    assert (
        config.get("environment_parameters", {}).keys()
        == theirs.get("environment_parameters", {}).keys()
    )
    for name, section in theirs["behaviors"].items():
        ours, network = config["behaviors"][name], section["network_settings"]
        assert ours["hidden"] == [network["hidden_units"]] * network["num_layers"]
        assert (ours["frames"], ours["normalize"]) == (
            float(section["max_steps"]),
            network["normalize"],
        )
        if kind == "sac":
            names = "batch_size buffer_size lr prefill_steps tau alpha"
            keys = "batch_size buffer_size learning_rate buffer_init_steps tau init_entcoef"
            given = [section["hyperparameters"][key] for key in keys.split()]
            assert [ours[key] for key in names.split()] == given
            assert ours["updates_per_frame"] == 1 / section["hyperparameters"]["steps_per_update"]
        else:
            names = "batch_size buffer_size lr entropy clip gae_lambda epochs"
            keys = "batch_size buffer_size learning_rate beta epsilon lambd num_epoch"
            given = [section["hyperparameters"][key] for key in keys.split()]
            assert [ours[key] for key in names.split()] == given
        extras = {*section, *network, *section["reward_signals"]}
        memory, curiosity = network.get("memory"), section["reward_signals"].get("curiosity", {})
        assert (ours["rnn"], ours["curiosity"]) == (bool(memory), curiosity.get("strength", 0))
        assert not memory or 2 * ours["memory_size"] == memory["memory_size"]
        assert (ours["algorithm"], ours["self_play"]) == (section["trainer_type"], kind == "poca")
        assert ours.get("self_play_swap") == section.get("self_play", {}).get("swap_steps")
        assert [bool(ours.get(key)) for key in ("reward_scale", "gail_weight", "cloning")] == [
            key in extras for key in ("extrinsic", "gail", "behavioral_cloning")
        ]
        assert bool(ours["rnd"]) == ("rnd" in extras)
        assert not any(key in err for key in ("reward_signal", "cloning", "replay", "self_play"))
    assert read(yaml.safe_dump(config)) == (config, "")


@with_unitys_files
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Crawler", [0, 1, 0.5, 50_000]),
        ("Pyramids", [1, 0.01, 0.5, 150_000]),
        ("Hallway", [1, 0.01, 0, 0]),
    ],
)
def test_with_demonstrations_unitys_imitation_files_are_honoured(read, name, values):
    config, err = read((FILES / f"imitation/{name}.yaml").read_text(), "--demos a.demo")
    ours = config["behaviors"][name]
    assert [
        ours[key] for key in ("reward_scale", "gail_weight", "cloning", "cloning_frames")
    ] == values
    assert "behavioral_cloning" not in err


def test_self_play_is_read_with_the_defaults_of_ml_agents(read):
    names = [f"self_play_{suffix}" for suffix in ("save", "side", "swap", "pool", "latest", "elo")]
    own = "save_steps: 1, team_change: 2, swap_steps: 3, window: 4"
    for section, values in {
        "": [20_000, 100_000, 2000, 10, 0.5, 1200],
        "save_steps: 7, initial_elo: 9": [7, 35, 2000, 10, 0.5, 9],
        f"{own}, play_against_latest_model_ratio: 0": [1, 2, 3, 4, 0, 1200],
    }.items():
        config, err = read(f"behaviors: {{A: {{self_play: {{{section}}}}}, B: }}")
        a, b = config["behaviors"].values()
        assert ([a[name] for name in names], err) == (values, "")
        assert (a["self_play"], b["self_play"]) == (True, False)
    assert "'self_play/window'" in read("default_settings: {self_play: {windows: 9}}")[1]


def test_flags_set_self_play_for_every_behavior(read):
    text = "behaviors: {A: {self_play: {window: 3, swap_steps: 4}}, B: }"
    a, b = read(text, "--set self_play=true --set self_play_pool=5")[0]["behaviors"].values()
    assert [(own["self_play_pool"], own["self_play_swap"]) for own in (a, b)] == [(5, 4), (5, 2000)]


def test_one_team_of_a_behavior_with_self_play_cannot_have_a_section(read):
    assert "Call it A." in read("self_play: true\nbehaviors: {'A?team=1': {lr: 1}}")[1]
    assert "Call it A." in read("behaviors: {'A?team=1': {self_play: true}}")[1]


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
@pytest.mark.parametrize(
    ("defaults", "signals", "values"),
    [
        ("null", "null", [1, 0, 0.99]),
        ("null", "{extrinsic: }", [1, 0, 0.99]),
        ("null", "{extrinsic: {strength: 0.5, gamma: 0.9}}", [0.5, 0, 0.9]),
        ("null", "{curiosity: {strength: 0.2, gamma: 0.8}}", [0, 0.2, 0.8]),
        ("null", "{extrinsic: {strength: 0}, curiosity: {gamma: 0.8}}", [0, 1, 0.8]),
        # ML-Agents fills in default_settings first, and merges a behavior's signals into those.
        ("{}", "{curiosity: {}}", [1, 1, 0.99]),
        ("{reward_signals: {curiosity: {strength: 0.2}}}", "null", [0, 0.2, 0.99]),
        ("{reward_signals: {curiosity: {strength: 0.2}}}", "{extrinsic: {}}", [1, 0.2, 0.99]),
        ("{reward_signals: {extrinsic: {gamma: 0.9}}}", "{extrinsic: {strength: 2}}", [2, 0, 0.9]),
    ],
)
def test_only_the_listed_reward_signals_count(read, kind, defaults, signals, values):
    config, err = read(
        f"default_settings: {defaults}\n"
        f"behaviors: {{A: {{trainer_type: {kind}, reward_signals: {signals}}}}}"
    )
    ours = config["behaviors"]["A"]
    assert ([ours[key] for key in ("reward_scale", "curiosity", "gamma")], err) == (values, "")


def test_null_turns_off_what_default_settings_turn_on(read):
    config, _ = read(
        "default_settings: {self_play: {window: 2}, network_settings: {memory: {memory_size: 8}}}\n"
        "behaviors: {A: {self_play: null, network_settings: {memory: null}}, B: {self_play: {}}}"
    )
    a, b, _ = config["behaviors"].values()
    assert (a["self_play"], a["rnn"], b["self_play_pool"], b["rnn"]) == (False, False, 2, True)


def test_the_algorithm_gail_keeps_its_own_reward_beside_a_file_without_it(read):
    ours = read("behaviors: {A: {max_steps: 9}}", "-a gail")[0]["behaviors"]["A"]
    assert (ours["reward_scale"], ours["gail_weight"]) == (0, 1)


def test_a_lesson_averages_as_many_episodes_as_its_behaviors_longest_needs(read):
    def lesson(behavior, length):
        criteria = f"{{behavior: {behavior}, min_lesson_length: {length}}}"
        return f"{{curriculum: [{{value: 1, completion_criteria: {criteria}}}, {{value: 2}}]}}"

    config, _ = read(
        "default_settings: {}\nenvironment_parameters: "
        f"{{a: {lesson('A', 5)}, b: {lesson('A', 300)}, c: {lesson('B', 0)}}}"
    )
    firsts = [own["curriculum"][0] for own in config["environment_parameters"].values()]
    assert [first["completion_criteria"]["window"] for first in firsts] == [300, 300, 1]


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("behaviors: {A: {init_path: old/A.pt}}", "no checkpoint at"),
        ("checkpoint_settings: {initialize_from: old}", "Unknown run or checkpoint 'old'"),
        ("checkpoint_settings: {resume: true}", "no run to resume"),
        ("checkpoint_settings: {load_model: True}", "no run to resume"),
        ("checkpoint_settings: {inference: true}", "nothing to test"),
        ("behaviors: {A: {reward_signals: {}}}", "List one"),
        ("default_settings: {trainer_type: dqn, behavioral_cloning: {}}", "Add -a ppo"),
        ("behaviors: {trainer_type: ppo, hyperparameters: {beta: 1}}", "name is missing"),
        ("behaviors: {hyperparameters: {beta: 1}}", "name is missing"),
        ("behaviors: {lr: 1}", "name is missing"),
    ],
)
def test_what_would_train_something_else_is_refused_with_the_fix(read, text, fix):
    config, err = read(text)
    assert (config, fix in err) == (None, True), err


def test_the_algorithm_flag_decides_whether_gail_can_be_added(read):
    text = "default_settings: {trainer_type: %s, reward_signals: {gail: {demo_path: a.demo}}}"
    assert "cannot add the reward_signals/gail" in read(text % "ppo", "-a hiro")[1]
    assert read(text % "sac", "-a ppo")[0]["behaviors"]["*"]["gail_weight"] == 1


@pytest.mark.parametrize("family", ["OnPolicy", "OffPolicy"])
def test_gail_is_added_to_a_users_algorithm(read, family):
    Path("own.py").write_text(
        f"from troupe.trainers.settings import {family}\n"
        f"class Own:\n    Settings, update = {family}, print"
    )
    text = "default_settings: {reward_signals: {gail: {demo_path: a.demo}}}"
    assert read(text, "-a own.py:Own")[0]["behaviors"]["*"]["gail_weight"] == 1


def test_load_replaces_the_checkpoints_that_a_file_names(troupe):
    Path("c.yaml").write_text(
        "checkpoint_settings: {initialize_from: old}\n"
        "default_settings: {init_path: old.pt, network_settings: {hidden_units: 64}}"
    )
    assert troupe("--config-file c.yaml --print-config --load cartpole")[0] == 0


@with_unitys_files
def test_the_configuration_that_ml_agents_writes_is_read(read):
    config, _ = read((FILES.parent / "results/ball/configuration.yaml").read_text())
    ours = config["behaviors"]["3DBall"]
    assert (ours["frames"], ours["reward_scale"], ours["self_play"]) == (120_000, 1, False)


def test_what_a_file_leaves_out_takes_its_own_defaults_and_then_those_of_ml_agents(read):
    config, err = read(
        "default_settings: {network_settings: {hidden_units: 8}, max_steps: 1.0e4}\n"
        "behaviors:\n  A:\n"
        "  B: {network_settings: {num_layers: 0, memory: null}, framework: pytorch}"
    )
    a, b, others = config["behaviors"].values()
    assert (others["hidden"], a["hidden"], b["hidden"]) == ([8, 8], [8, 8], [8])
    assert (config["frames"], a["frames"], a["buffer_size"], a["adapt_kl"]) == (
        None,
        1e4,
        10240,
        None,
    )
    assert err == ""


def test_engine_and_env_settings_carry_over_and_flags_beat_them(read):
    config, err = read(
        "engine_settings: {time_scale: 5, width: 84, quality_level: 1, no_graphics: true}\n"
        "env_settings: {env_args: [--level, 2], seed: -1, num_areas: 4, base_port: 6000}\n"
        "checkpoint_settings: {run_id: x}\nbehaviors: {A: {max_steps: 9}}",
        "--time-scale 2 -a trpo --train-frame 3",
    )
    names = "time_scale width quality graphics player_args areas"
    assert [config[name] for name in names.split()] == [2, 84, 1, False, ["--level", "2"], 4]
    assert [config["behaviors"]["A"][name] for name in ("algorithm", "frames")] == ["trpo", None]
    assert err == ""


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{hyperparameters: {lambda: 1}}", "The nearest is 'hyperparameters/lambd'"),
        ("{hyperparameters: {beta: much}}", "hyperparameters/beta of A in c.yaml must be a number"),
        ("{trainer_type: ppo, beta: 1}", "'beta'. It belongs at hyperparameters/beta."),
        ("{hyperparameters: 3}", "must have its settings indented"),
        ("{hyperparameters: {learning_rate_schedule: lin}}", "Choose from linear, constant"),
        ("{trainer_type: mine}", "asks for mine, which troupe does not have"),
    ],
)
def test_a_mistake_is_named_in_the_files_own_words(read, section, message):
    assert message in read(f"behaviors: {{A: {section}}}")[1]


@pytest.mark.parametrize(("kind", "other"), [("ppo", "sac"), ("sac", "ppo")])
def test_buffer_size_applies_only_to_the_family_of_its_trainer(read, kind, other):
    text = f"behaviors: {{A: {{trainer_type: {kind}, hyperparameters: {{buffer_size: 77}}}}}}"
    assert read(text)[0]["behaviors"]["A"]["buffer_size"] == 77
    assert read(text, f"-a {other}")[0]["behaviors"]["A"]["buffer_size"] is None


def test_a_sac_section_learns_from_the_games_rewards_as_they_are(read):
    ours = read("behaviors: {A: {trainer_type: sac}}")[0]["behaviors"]["A"]
    assert (ours["normalize_rewards"], ours["reward_clip"]) == (False, None)
