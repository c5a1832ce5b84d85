"""The trainer files and curricula of ML-Agents up to Release 3."""

from pathlib import Path

import pytest
import yaml

from tests.trainers.config.test_trainer_file import FILES, read, with_unitys_files  # noqa: F401

# ruff: noqa: F811

GOAL = "measure: reward, thresholds: [0.5, 0.8]"
LESSONS = """{curriculum: [
  {value: 1, completion_criteria:
    {behavior: A, threshold: 0.5, min_lesson_length: 1, signal_smoothing: false}},
  {value: 2, completion_criteria:
    {behavior: A, threshold: 0.8, min_lesson_length: 1, signal_smoothing: false}},
  {value: 3}]}"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "default: {trainer: ppo, batch_size: 64, max_steps: 2.0e3, beta: 1.0e-2}\n"
            "A: {normalize: true, hidden_units: 8, num_layers: 3, num_epoch: 5}",
            "trainer_type: ppo, max_steps: 2000,"
            " hyperparameters: {batch_size: 64, beta: 0.01, num_epoch: 5},"
            " network_settings: {normalize: true, hidden_units: 8, num_layers: 3}",
        ),
        (
            "default: {trainer: ppo, use_recurrent: false, memory_size: 16}\nA:",
            "trainer_type: ppo",
        ),
        (
            "default: {trainer: ppo, memory_size: 16, sequence_length: 4}\nA: {use_recurrent: yes}",
            "network_settings: {memory: {memory_size: 16, sequence_length: 4}}",
        ),
        (
            "default: {trainer: ppo, beta: 1}\nA: {trainer: sac, tau: 0.1, train_interval: 4}",
            "trainer_type: sac, hyperparameters: {tau: 0.1, steps_per_update: 4}",
        ),
        (  # a section's signals replace the default's, and are not added to them
            "default: {reward_signals: {extrinsic: {}}}\nA: {reward_signals: {curiosity: {}}}",
            "reward_signals: {curiosity: {}}",
        ),
        (
            "A: {trainer: ppo, gamma: 0.9, use_curiosity: true, curiosity_strength: 0.2}",
            "reward_signals: {extrinsic: {gamma: 0.9}, curiosity: {gamma: 0.9, strength: 0.2}}",
        ),
        (
            "A: {trainer: ppo, self_play: {play_against_current_self_ratio: 0.1}}",
            "self_play: {play_against_latest_model_ratio: 0.1}",
        ),
    ],
)
def test_an_old_section_means_what_its_current_spelling_does(read, old, new):
    ours, theirs = (read(text)[0] for text in (old, f"behaviors: {{A: {{{new}}}}}"))
    assert ours["behaviors"]["A"] == theirs["behaviors"]["A"]


def test_the_old_default_covers_any_other_behavior(read):
    config, err = read("default: {trainer: ppo, max_steps: 7}\nA: {max_steps: 9}")
    assert ([config["behaviors"][name]["frames"] for name in "*A"], err) == ([7, 9], "")


def test_a_parameter_called_trainer_does_not_make_a_file_an_old_one(read):
    config, _ = read("lr: 0.5\nenvironment_parameters: {trainer: 1}")
    assert (config["lr"], config["environment_parameters"]) == (0.5, {"trainer": 1})


def test_a_key_that_troupe_has_too_does_not_make_its_own_file_a_trainer_file(read):
    assert read("behaviors: {A: {time_horizon: 5, lr: 0.5}}")[0]["behaviors"]["A"]["frames"] is None
    assert read("behaviors: {A: {time_horizon: 5}}")[0]["behaviors"]["A"]["frames"] == 500_000


def test_an_old_curriculum_is_the_same_wherever_it_is_kept(read):
    behaviors = "behaviors: {A: {max_steps: 9}}\n"
    expected = read(f"{behaviors}environment_parameters: {{size: {LESSONS}}}")
    section = f"{{A: {{{GOAL}, parameters: {{size: [1, 2, 3]}}}}}}"
    assert read(f"{behaviors}curriculum: {section}") == expected
    Path("lessons.yaml").write_text(section)
    Path("lessons").mkdir()
    Path("lessons/A.json").write_text(
        '{\r\n\t"thresholds": [0.5, 0.8],\r\n\t"parameters": {"size": [1, 2, 3]}\r\n}'
    )
    for lesson in expected[0]["environment_parameters"]["size"]["curriculum"][:2]:
        lesson["completion_criteria"]["window"] = None  # which stands for min_lesson_length
    for path in ("lessons.yaml", "lessons", "lessons/A.json"):
        assert read(behaviors, f"--curriculum {path}") == expected


def test_lessons_are_read_as_upgrade_config_writes_them(read):
    lessons = yaml.safe_load(LESSONS)["curriculum"]
    named = [{f"Lesson{index}": lesson} for index, lesson in enumerate(lessons)]
    plain, upgraded = (
        read(yaml.safe_dump({"environment_parameters": {"size": {"curriculum": entries}}}))
        for entries in (lessons, named)
    )
    assert plain == upgraded != (None, plain[1])


def test_parameter_randomization_is_read(read):
    config, _ = read(
        "behaviors: {A: }\nparameter_randomization:\n  resampling-interval: 5\n"
        "  mass: {sampler-type: uniform, min_value: 1, max_value: 2}"
    )
    numbers = config["environment_parameters"]["mass"]["sampler_parameters"]
    assert (config["resampling_interval"], numbers) == (5, {"min_value": 1, "max_value": 2})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("default: {trainer: ppo, batchsize: 1}", "key of default in c.yaml: 'batchsize'"),
        ("default: {trainer: ppo}\nA: 3", "A in c.yaml must have its settings indented"),
        ("A: {trainer: sac, num_update: 0}", "num_update of A in c.yaml must be a number"),
        (f"curriculum: {{A: {{{GOAL}, parameters: {{size: [1]}}}}}}", "must list 3 values"),
        ("curriculum: {A: {measure: reward}}", "Give a list of thresholds"),
        ("curriculum: [1]", "must have its settings indented"),
    ],
)
def test_a_mistake_in_an_old_file_is_named(read, text, message):
    config, err = read(text)
    assert (config, message in err) == (None, True), err


@with_unitys_files
def test_nothing_in_unitys_own_files_is_passed_over(read):
    files = [*sorted(FILES.glob("*/*.yaml")), FILES.parent / "results/ball/configuration.yaml"]
    notices = {path.relative_to(FILES.parent): read(path.read_text())[1] for path in files}
    passed_over = "".join(f"{path}:\n{text}" for path, text in notices.items() if text)
    assert not passed_over, passed_over
