"""Command lines that were written for mlagents-learn."""

import itertools
import math
import random
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
import yaml

import run
import trainers
from envs.unity.options import UnityOptions
from envs.unity.process import pool
from envs.unity.process.restarts import Restarts
from tests.envs.unity.programs import echo, launches, shell_script
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port, parameters_in
from tests.trainers.runs import contents
from trainers.checkpoint import recovery, state
from trainers.checkpoint.mlagents.status import read as read_status
from trainers.checkpoint.run_folder import RunFolder
from trainers.command import dispatch, mlagents_flags, plan
from trainers.command.train import explain_resuming
from trainers.plan import sources

TINY = "max_steps: 8, hyperparameters: {buffer_size: 4, batch_size: 4}"
TINY += ", network_settings: {hidden_units: 2}"
GAUSSIAN = "action_model._continuous_distribution"
FROZEN = "--set lr=1e-20"  # too small to change a weight
# Each flag of mlagents-learn 1.1.0, its key in a trainer file, and what both must do to a run.
FLAGS = {
    "--env Game": ("env_settings: {env_path: Game}", {"env": "Game.x86_64"}),
    "--run-id b": ("checkpoint_settings: {run_id: b}", {"name": "b"}),
    "--results-dir out": ("checkpoint_settings: {results_dir: out}", {"store_dir": "out"}),
    "--resume": ("checkpoint_settings: {resume: true}", {"resume": True}),
    "--load": ("checkpoint_settings: {load_model: true}", {"resume": True}),
    "--force": ("checkpoint_settings: {force: true}", {"force": True}),
    "--inference": ("checkpoint_settings: {inference: true}", {"inference": True}),
    "--initialize-from old": ("checkpoint_settings: {initialize_from: old}", {"from": "old"}),
    "--train": ("checkpoint_settings: {train_model: true}", {}),
    "--deterministic": (None, {"sample": False, "greedy": True}),
    "--debug": ("debug: true", {"debug": True}),
    "--seed 7": ("env_settings: {seed: 7}", {"seed": 7}),
    "--base-port 6000": ("env_settings: {base_port: 6000}", {"port": 6000}),
    "--num-envs 3": ("env_settings: {num_envs: 3}", {"copies": 3}),
    "--num-areas 4": ("env_settings: {num_areas: 4}", {"areas": 4}),
    "--timeout-wait 9": ("env_settings: {timeout_wait: 9}", {"timeout": 9}),
    "--env-args -a --debug 2": (
        "env_settings: {env_args: [-a, --debug, 2]}",
        {"player_args": ["-a", "--debug", "2"]},
    ),
    "--max-lifetime-restarts 2": ("env_settings: {max_lifetime_restarts: 2}", {"restarts": 2}),
    "--restarts-rate-limit-n -1": (
        "env_settings: {restarts_rate_limit_n: -1}",
        {"restart_rate": None},
    ),
    "--restarts-rate-limit-period-s 5": (
        "env_settings: {restarts_rate_limit_period_s: 5}",
        {"restart_period": 5},
    ),
    "--width 640": ("engine_settings: {width: 640}", {"width": 640}),
    "--height 480": ("engine_settings: {height: 480}", {"height": 480}),
    "--quality-level 0": ("engine_settings: {quality_level: 0}", {"quality": 0}),
    "--time-scale 200": ("engine_settings: {time_scale: 200}", {"time_scale": 200}),
    "--target-frame-rate 30": (
        "engine_settings: {target_frame_rate: 30}",
        {"target_frame_rate": 30},
    ),
    "--capture-frame-rate 0": (
        "engine_settings: {capture_frame_rate: 0}",
        {"capture_frame_rate": 0},
    ),
    "--no-graphics": ("engine_settings: {no_graphics: true}", {"graphics": False}),
    "--no-graphics-monitor": ("engine_settings: {no_graphics_monitor: true}", {"monitor": True}),
    "--torch-device cpu": ("torch_settings: {device: cpu}", {"device": "cpu"}),
    "--torch": (None, {}),
    "--tensorflow": (None, {}),
}


@pytest.fixture
def meaning(troupe, monkeypatch):
    """What a line would do in a build, as one flat mapping. Nothing is started or loaded."""
    monkeypatch.setattr(sources, "has_display", lambda: False)
    monkeypatch.setattr(sources.secrets, "randbelow", lambda limit: 1234)
    for name in ("Game", "Other"):
        shell_script(Path(f"{name}.x86_64"), "")

    def call(line, text=None):
        data = {"env_settings": {"env_path": "./Other"}, "default_settings": {"max_steps": 9}}
        for key, value in yaml.safe_load(text or "{}").items():
            data[key] = data.get(key, {}) | value if isinstance(value, dict) else value
        Path("c.yaml").write_text(yaml.safe_dump(data))
        flags = dispatch.read(run.__doc__, line.split())
        names = ("name", "store_dir", "resume", "force", "inference", "debug")
        job = {name: getattr(flags, name) for name in names} | {"from": flags.initialize_from}
        fresh = {"resume": False, "inference": False, "initialize_from": None, "print_config": True}
        planned = plan.make(type(flags)(**vars(flags) | fresh))
        config = planned.config.as_data()
        return (
            config | job | {"env": Path(config["env"]).name, "port": planned.environment()["port"]}
        )

    return call


def changes(before, after):
    return {key: after[key] for key in after.keys() - {"behaviors"} if before[key] != after[key]}


def test_each_flag_and_its_key_change_only_what_they_name(meaning):
    assert sorted(line.split()[0] for line in FLAGS) == sorted(mlagents_flags.FLAGS)
    plain = meaning("c.yaml")
    assert (plain["store_dir"], plain["name"], plain["seed"]) == ("results", "ppo", 1234)
    for line, (text, expected) in FLAGS.items():
        assert changes(plain, meaning(f"c.yaml {line}")) == expected, line
        assert not text or changes(plain, meaning("c.yaml", text)) == expected, text


def test_flags_mean_the_same_in_any_order_and_spelling(meaning):
    lines = [line for line in FLAGS if line.split()[0] not in ("--env-args", "--load")]
    expected, chance = meaning(f"c.yaml {' '.join(lines)}"), random.Random(0)
    for _ in range(10):
        words = [line.replace(" ", chance.choice(" =")) for line in lines]
        assert meaning(" ".join(chance.sample([*words, "c.yaml"], len(words) + 1))) == expected


@pytest.mark.parametrize(
    ("line", "text", "expected"),
    [
        ("--run-id b --run-id c --num-env=2", None, {"name": "c", "copies": 2}),
        ("--run-id sweep/1", None, {"name": "1", "store_dir": str(Path("results/sweep"))}),
        ("--run-id b/", None, {"name": "b"}),
        ("--env-args=-a --seed -1", None, {"player_args": ["-a"]}),
        ("--player-args --width=8", None, {"player_args": ["--width=8"]}),
        ("--num-areas 2", "env_settings: {num_areas: 5}", {"areas": 2}),
        ("--run-id b", "checkpoint_settings: {run_id: c}", {"name": "b"}),
        (
            "--store-dir save_model",
            "checkpoint_settings: {results_dir: x}",
            {"store_dir": "save_model"},
        ),
        ("--resume", "checkpoint_settings: {initialize_from: a}", {"resume": True}),
        ("--initialize-from a", "checkpoint_settings: {resume: true}", {"from": "a"}),
        ("--resume --initialize-from a", None, {"resume": True}),
        ("--resume --inference --train", None, {"inference": True}),
        ("", "default_settings: {threaded: false, framework: tensorflow}", {"overlap": False}),
        ("", "default_settings: {threaded: true}", {"overlap": True}),
    ],
)
def test_flags_and_keys_combine_as_in_mlagents_learn(meaning, line, text, expected):
    assert changes(meaning("c.yaml"), meaning(f"c.yaml {line}", text)) == expected


def test_the_editor_has_no_use_for_a_base_port_or_arguments(meaning):
    ours = meaning("--base-port 6000 --env-args -a")
    assert (ours["env"], ours["port"], ours["player_args"]) == ("unity", None, [])


def test_without_a_file_it_has_the_defaults_of_ml_agents(meaning):
    ours = meaning("--run-id a")["behaviors"]["*"]
    assert (ours["frames"], ours["buffer_size"], ours["hidden"]) == (500_000, 10240, [128, 128])
    assert "behaviors" not in meaning("--run-id a -a ppo")


def test_its_flags_do_not_change_where_a_line_of_troupes_trains(meaning):
    ours = meaning("-e CartPole-v1 -n a --force --num-envs 2")
    assert (ours["store_dir"], ours["copies"], ours["force"]) == ("save_model", 2, True)


def test_a_window_opens_only_for_someone_who_asks_to_watch(meaning, monkeypatch):
    monkeypatch.setattr(sources, "has_display", lambda: True)
    lines = ("", "--width 640", "--width 640 --no-graphics")
    assert [meaning(f"c.yaml {line}")["monitor"] for line in lines] == [False, True, False]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.yaml", "Cannot read gone.yaml"),
        ("c.yaml d.yaml", "only one trainer file"),
        ("c.yaml --env Walker", "There is no Unity build at"),
        ("c.yaml --run-id", "--run-id needs a value"),
        ("c.yaml --force=no", "--force takes no value"),
        ("c.yaml --run_id a", "The nearest is '--run-id'"),
        ("c.yaml --num-envs 0", "--num-envs must be a whole number from 1"),
        ("c.yaml --base-port 70000", "--base-port must be a whole number"),
        ("c.yaml --run-id a -n b", "are the same"),
        ("c.yaml --run-id a --resume", "Unknown run or checkpoint 'a'"),
        ("c.yaml --run-id .. --force", "cannot name a run folder"),
        ("c.yaml --load a --initialize-from b", "do not go together"),
        ("-a bc --demos a.demo b.demo", "'b.demo' follows no flag"),
        ("Game.x86_64", "An environment goes after -e"),
    ],
)
def test_a_wrong_line_is_refused_before_anything_is_written(troupe, line, message):
    for name in ("c.yaml", "b.demo", "Game.x86_64"):
        Path(name).write_text("default_settings: {}")
    status, _, err = troupe(line)
    assert (status, message in err, Path("results").exists()) == (2, True, False), err


@pytest.mark.parametrize("flag", ["--resume --run-id", "--curriculum", "--env"])
def test_a_name_that_is_too_long_for_the_disk_is_refused(troupe, flag):
    Path("c.yaml").write_text("default_settings: {}")
    Path("results").mkdir()
    assert troupe(f"c.yaml {flag} {'x' * 300}")[0] == 2


@pytest.fixture
def learn(troupe, monkeypatch):
    """Runs a line in an editor that has those behaviors, whose episodes take one step."""

    def call(line, text=f"default_settings: {{{TINY}}}", behaviors="A", ticks=200, team=0):
        ids = {f"{name}?team={team}": id for id, name in enumerate(behaviors)}
        first = {name: [decides(id)] for name, id in ids.items()}
        later = (
            {name: [ends(id, reward=1), decides(id, tick % 3)] for name, id in ids.items()}
            for tick in range(ticks)
        )
        monkeypatch.setattr(pool, "EDITOR_PORT", port := free_port())
        call.player = ScriptedPlayer(port, itertools.chain([first], later))
        call.player.start()
        Path("c.yaml").write_text(text)
        try:
            return troupe(f"c.yaml --set video_seconds=0 {line}")
        finally:
            call.player.channel.close()

    return call


def stored(name, behavior="A"):
    checkpoint = recovery.read(Path("results", name, "checkpoints/last.pt"))
    return checkpoint.behaviors[behavior]["state"]


def weights(name, behavior="A"):
    leaves = state.leaves(stored(name, behavior)["algorithm"]["policy"])
    return [value.round(decimals=8).tolist() for key, value in leaves if key.endswith("weight")]


def test_a_run_is_trained_resumed_watched_and_replaced(learn):
    assert learn("--run-id a")[0] == 0
    assert Path("results/a/A.onnx").is_file()
    assert "exists already" in learn("--run-id a")[2]
    assert learn("--run-id a --resume", f"default_settings: {{{TINY.replace('8', '12')}}}")[0] == 0
    assert stored("a")["frames"] == 12

    before = contents("results")
    status, out, _ = learn("--run-id a --resume --inference --force", ticks=40)
    assert (status, "40 episodes" in out, contents("results")) == (0, True, before), out

    assert learn("--run-id a --force")[0] == 0
    assert stored("a")["frames"] == 8
    assert [*contents("results/a-old-1").values()] == [*before.values()]


def test_a_model_is_under_its_behaviors_name_whatever_its_team(learn):
    assert learn("--run-id a", team=1)[0] == 0
    assert Path("results/a/A.onnx").read_bytes() == Path("results/a/A-team1.onnx").read_bytes()


def test_force_leaves_a_run_in_place_if_it_is_in_use_or_the_new_one_fails(learn, monkeypatch):
    learn("--run-id a")
    with RunFolder(Path("results/a")).locked():
        assert "Another trainer" in learn("--run-id a --force")[2]

    def fail(*arguments, **options):
        raise trainers.UserError("It failed.")

    monkeypatch.setattr("trainers.command.train.fit", fail)
    assert learn("--run-id a --force")[0] == 2
    assert ([path.name for path in Path("results").iterdir()], stored("a")["frames"]) == (["a"], 8)


def test_force_leaves_a_folder_in_place_while_a_run_inside_it_is_in_use(troupe):
    line = "-e CartPole-v1 -c 1 -t 1 --set rollout=4 --set video_seconds=0 --set eval_episodes=0"
    assert troupe(f"{line} --run-id sweep/lr/1")[0] == 0
    Path("results/sweep/other").mkdir()
    Path("results/sweep/other/.lock").write_text("another program's")
    with RunFolder(Path("results/sweep/lr/1")).locked():
        status, _, err = troupe(f"{line} --run-id sweep --force")
    assert (status, f"is writing to {Path('results/sweep/lr/1')}" in err) == (2, True)
    assert [path.name for path in Path("results").iterdir()] == ["sweep"]
    assert troupe(f"{line} --run-id sweep --force")[0] == 0
    assert Path("results/sweep-old-1/other/.lock").read_text() == "another program's"


@pytest.mark.parametrize("escape", [r"\0", r"\ud800"])
@pytest.mark.parametrize(
    "key",
    [
        *(f"checkpoint_settings/{key}" for key in ("run_id", "results_dir", "initialize_from")),
        *("env_settings/env_path", "default_settings/init_path"),
    ],
)
def test_a_path_with_a_character_that_none_can_have_is_refused(troupe, key, escape):
    section, name = key.split("/")
    Path("c.yaml").write_text(
        f'behaviors: {{A: {{max_steps: 8}}}}\n{section}: {{{name}: "a{escape}"}}'
    )
    status, _, err = troupe("c.yaml")
    assert (status, name in err, "has the character" in err) == (2, True, True), err


def test_each_behavior_starts_from_its_own_init_path_or_else_from_initialize_from(learn):
    for name in "ab":
        learn(f"--run-id {name} --seed {ord(name)}", behaviors="AB")
    assert weights("a") != weights("b")
    text = f"default_settings: {{{TINY}}}\nbehaviors: {{A: {{init_path: %s}}}}"

    assert learn(f"--run-id c {FROZEN}", text % "results/a/A/checkpoint.pt", "AB")[0] == 0
    assert weights("c") == weights("a")
    assert weights("c", "B") not in (weights("a"), weights("a", "B"))

    line = f"--run-id d --initialize-from b {FROZEN}"
    assert learn(line, text % "results/a/checkpoints/last.pt", "AB")[0] == 0
    assert (weights("d"), weights("d", "B")) == (weights("a"), weights("b", "B"))

    assert learn(f"--run-id e --initialize-from b {FROZEN}", text % "A-8.pt", "AB")[0] == 0
    assert weights("e") == weights("b")


def test_an_init_path_in_a_troupe_run_means_the_behavior_and_the_step_that_it_names(learn):
    saving = f"default_settings: {{{TINY}, checkpoint_interval: 4, threaded: false}}"
    learn("--run-id a --seed 1", saving, "AB")
    early = recovery.read(Path("results/a/checkpoints/8.pt")).behaviors["A"]["state"]
    assert (early["frames"], Path("results/a/A/A-8.onnx").is_file()) == (4, True)

    text = f"default_settings: {{{TINY}}}\nbehaviors:\n  A: {{init_path: results/a/%s}}\n"
    text += "  B: {init_path: results/a/A/A-8.pt}"
    assert learn(f"--run-id b {FROZEN}", text % "B/checkpoint.pt", "AB")[0] == 0
    assert (weights("b"), weights("b", "B")) == (weights("a", "B"), weights("a"))
    assert "no checkpoint" in learn("--run-id c", text % "A/A-16.pt", "AB")[2]
    assert "policies only for A, B" in learn("--run-id c", text % "C/checkpoint.pt", "AB")[2]


def test_an_init_path_of_the_defaults_serves_every_behavior_that_keeps_it(learn):
    learn("--run-id a")
    text = f"default_settings: {{{TINY}, init_path: results/a}}\n"
    assert learn(f"--run-id b {FROZEN}", text + "behaviors: {C: {init_path: null}}", "BC")[0] == 0
    assert weights("b", "B") == weights("a") != weights("b", "C")


THEIRS = "hyperparameters: {buffer_size: 4, batch_size: 4}"
THEIRS += ", network_settings: {hidden_units: 1, num_layers: 1}"


def write_theirs(path, gain=3.0):
    """A checkpoint of mlagents-learn at 5,000 steps. Its mean is `gain` times swish(input)."""
    layers = {"network_body._body_endoder.seq_layers.0": 1.0, f"{GAUSSIAN}.mu": gain}
    actor = OrderedDict({f"{GAUSSIAN}.log_sigma": torch.zeros(1, 1)})
    for name, weight in layers.items():
        actor |= {f"{name}.weight": torch.tensor([[weight]]), f"{name}.bias": torch.zeros(1)}
    actor._metadata = {"network_body.observation_encoder.processors.0": {}}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    steps = {"_GlobalSteps__global_step": torch.tensor([5000])}
    torch.save({"Policy": actor, "global_step": steps}, path)


def test_a_run_of_mlagents_learn_goes_on_from_its_step_lesson_and_rating(learn):
    write_theirs("results/a/A/checkpoint.pt")
    Path("results/a/A.onnx").write_text("shipped")
    Path("results/a/run_logs").mkdir()
    saved = '{"A": {"elo": 1500}, "size": {"lesson_num": 1}, "metadata": {}}'
    Path("results/a/run_logs/training_status.json").write_text(saved)
    before = contents("results")
    text = f"behaviors: {{A: {{{THEIRS}, max_steps: %d, self_play: {{}}}}}}\n"
    text += "curriculum: {A: {thresholds: [9], parameters: {size: [1, 2]}}}"

    assert "exists already" in learn("--run-id a", text % 5008)[2]
    assert "has met its budget" in learn("--run-id a --resume", text % 5000)[2]
    assert learn("--run-id a --resume --inference --deterministic", text % 5000, ticks=3)[0] == 0
    swish_of_1 = 1 / (1 + math.exp(-1))
    assert learn.player.received(2, "A?team=0") == [[pytest.approx(swish_of_1)]]
    assert (parameters_in(learn.player.opening), contents("results")) == ({"size": 2}, before)

    assert learn("--run-id a --resume", text % 5008)[0] == 0
    assert parameters_in(learn.player.opening) == {"size": 2}
    ours = recovery.read(Path("results/a/checkpoints/last.pt"))
    assert (stored("a")["frames"], ours.run["lessons"]["places"]["size"]["lesson"]) == (5008, 1)
    assert ours.run["opponent_pool"]["pools"]["A"]["elo"] == 1500
    assert Path("results/a/A.onnx").read_bytes() != b"shipped"
    assert sorted(contents("results/a-old-1").values()) == sorted(before.values())


def test_a_run_that_mlagents_learn_has_trained_in_since_is_not_taken_for_troupes(learn):
    learn("--run-id a")
    write_theirs("results/a/A/checkpoint.pt")
    assert learn("--run-id a --resume --print-config")[0] == 0  # the user may have put it there
    Path("results/a/run_logs").mkdir()
    before = contents("results")
    for line in ("--run-id a --resume", "--run-id a -i", "--run-id b --initialize-from a"):
        status, _, err = learn(line, ticks=3)
        assert (status, "Both troupe and mlagents-learn" in err) == (2, True), line
    assert contents("results") == before


def test_a_behaviors_folder_is_not_resumed_as_a_run(learn):
    write_theirs("results/a/A/checkpoint.pt")
    before, text = contents("results"), f"default_settings: {{{THEIRS}, max_steps: 5004}}"
    assert (learn("--run-id a/A --resume", text)[0], contents("results")) == (2, before)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("", "--resume added."),
        ("--load old", "--resume in place of --load RUN."),
        ("--env-args -a", "--resume added before --env-args."),
    ],
)
def test_the_advice_on_resuming_can_be_followed(caplog, line, advice):
    explain_resuming(RunFolder(Path("a")), dispatch.read(run.__doc__, f"--run-id a {line}".split()))
    assert advice in caplog.text


@pytest.mark.parametrize("behavior", ["Ball ", "Ball.", "Aux", "logs"])
def test_every_system_can_write_in_a_behaviors_folder(tmp_path, behavior):
    assert RunFolder(tmp_path).of_behavior(behavior).name == f"{behavior}-behavior"


def test_checkpoints_of_mlagents_learn_serve_as_init_paths(learn):
    write_theirs("results/a/A/checkpoint.pt", gain=3)
    write_theirs("old/Other/Other-7.pt", gain=-3)
    text = f"default_settings: {{{THEIRS}, max_steps: 4, init_path: old/Other/Other-7.pt}}\n"
    text += "behaviors: {A: {init_path: checkpoint.pt}}"
    assert learn("--run-id b --initialize-from a --deterministic", text, "AB")[0] == 0
    [[a]], [[b]] = (learn.player.received(2, f"{name}?team=0") for name in "AB")
    assert (a, b) == pytest.approx((1 / (1 + math.exp(-1)), -1 / (1 + math.exp(-1))))
    assert stored("b")["frames"] == 4


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"A": 1}', '{"A": {"elo": NaN}}', "[" * 10**5], ids=len
)
def test_a_damaged_training_status_costs_only_its_lessons_and_ratings(tmp_path, caplog, text):
    (tmp_path / "run_logs").mkdir()
    (tmp_path / "run_logs/training_status.json").write_text(text)
    assert (read_status(tmp_path), "is damaged" in caplog.text) == ({}, True)


@pytest.mark.parametrize("key", ["resume", "inference"])
def test_the_library_does_not_train_from_scratch_on_a_file_that_asks_otherwise(tmp_path, key):
    (file := tmp_path / "c.yaml").write_text(f"checkpoint_settings: {{{key}: true}}")
    with pytest.raises(trainers.UserError, match=f"checkpoint_settings/{key}"):
        trainers.train("CartPole-v1", config_file=file)


def test_builds_get_their_ports_seeds_arguments_and_one_window(troupe, tmp_path):
    build, port = echo(tmp_path), free_port()
    Path("c.yaml").write_text(f"default_settings: {{{TINY}}}")
    line = f"c.yaml --env=echo --run-id=a --num-envs=2 --base-port={port} --seed=5"
    line += " --no-graphics-monitor --set eval_episodes=0 --env-args --level 2 --force"
    assert troupe(line)[0] == 0
    first, second = sorted(launches(build), key=lambda launch: launch["seed"])
    assert (first["seed"], second["seed"], first["port"]) == (5, 6, port)
    assert first["arguments"][2:5] == ["--level", "2", "--force"]
    assert second["arguments"][2:7] == ["-batchmode", "-nographics", "--level", "2", "--force"]
    assert Path("results/a/Ball.onnx").is_file()


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"restarts": 2}, [True, True, False, False, False]),
        ({"restarts": 2, "restarts_per_copy": True}, [True, True, True, False, True]),
        ({"restart_rate": 1, "restart_period": 60}, [True, True, False, True, True]),
    ],
)
def test_restarts_are_limited_for_the_run_for_each_copy_or_in_time(options, allowed):
    restarts, answers = Restarts(UnityOptions(**options)), []
    for copy, now in ((0, 0), (1, 1), (0, 59), (0, 61), (1, 62)):
        answers.append(restarts.refusal(copy, now) is None)
        if answers[-1]:
            restarts.add(copy, now)
    assert answers == allowed
