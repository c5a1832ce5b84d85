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
@pytest.mark.parametrize("path", sorted(FILES.glob("*/*.yaml")), ids=lambda it: it.stem)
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
            assert [ours[it] for it in names.split()] == given
            assert ours["updates_per_frame"] == 1 / section["hyperparameters"]["steps_per_update"]
        else:
            names = "batch_size buffer_size lr entropy clip gae_lambda epochs"
            keys = "batch_size buffer_size learning_rate beta epsilon lambd num_epoch"
            given = [section["hyperparameters"][key] for key in keys.split()]
            assert [ours[it] for it in names.split()] == given
        extras = {*section, *network, *section["reward_signals"]}
        memory, curiosity = network.get("memory"), section["reward_signals"].get("curiosity", {})
        assert (ours["rnn"], ours["curiosity"]) == (bool(memory), curiosity.get("strength", 0))
        assert not memory or 2 * ours["memory_size"] == memory["memory_size"]
        assert (ours["algorithm"], config["self_play"]) == (section["trainer_type"], kind == "poca")
        assert "self_play" not in err
        for extra in extras & {"behavioral_cloning", "gail", "rnd"}:
            assert extra in err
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
        ours[it] for it in ("reward_scale", "gail_weight", "cloning", "cloning_frames")
    ] == values
    assert "behavioral_cloning" not in err


def test_self_play_is_read_with_the_defaults_of_ml_agents(read):
    names = [f"self_play_{it}" for it in ("save", "side", "swap", "pool", "latest")]
    own = "save_steps: 1, team_change: 2, swap_steps: 3, window: 4"
    for section, values in {
        "": [20_000, 100_000, 2000, 10, 0.5],
        "save_steps: 7, initial_elo: 1200": [7, 35, 2000, 10, 0.5],
        f"{own}, play_against_latest_model_ratio: 0": [1, 2, 3, 4, 0],
    }.items():
        config, err = read(f"behaviors: {{A: {{max_steps: 9, self_play: {{{section}}}}}}}")
        assert ([config[it] for it in names], config["self_play"], err) == (values, True, "")
    assert "self_play/initial_elo" in read("default_settings: {self_play: {initial_elo: 9}}")[1]
    assert "'self_play/window'" in read("default_settings: {self_play: {windows: 9}}")[1]


def test_on_ray_a_files_self_play_is_passed_over_and_not_refused(read):
    text = "behaviors: {A: {max_steps: 9, self_play: {window: 3}}, B: {self_play: {window: 3}}}"
    config, err = read(text, "--ray local")
    assert (config["self_play"], err.count("Ignoring self_play")) == (False, 1)
    assert read(text, "--ray local -m 2")[0]["self_play"]  # where each seed has its own copies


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
    assert [config[it] for it in names.split()] == [2, 84, 1, False, ["--level", "2"], 4]
    assert [config["behaviors"]["A"][it] for it in ("algorithm", "frames")] == ["trpo", None]
    assert "cannot honour these of c.yaml: env_settings/base_port, checkpoint_settings." in err


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{hyperparameters: {lambda: 1}}", "The nearest is 'hyperparameters/lambd'"),
        ("{hyperparameters: {beta: much}}", "hyperparameters/beta of A in c.yaml must be a number"),
        ("{hyperparameters: 3}", "must have its settings indented"),
        ("{hyperparameters: {learning_rate_schedule: lin}}", "The nearest is 'linear'"),
        ("{trainer_type: mine}", "asks for mine, which troupe does not have"),
    ],
)
def test_a_mistake_is_named_in_the_files_own_words(read, section, message):
    assert message in read(f"behaviors: {{A: {section}}}")[1]


@pytest.mark.parametrize(("kind", "other"), [("ppo", "sac"), ("sac", "ppo")])
def test_one_familys_buffer_size_does_not_reach_the_other(read, kind, other):
    text = f"behaviors: {{A: {{trainer_type: {kind}, hyperparameters: {{buffer_size: 77}}}}}}"
    assert read(text)[0]["behaviors"]["A"]["buffer_size"] == 77
    assert read(text, f"-a {other}")[0]["behaviors"]["A"]["buffer_size"] is None
