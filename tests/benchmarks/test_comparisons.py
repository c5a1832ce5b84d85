"""The rules by which troupe is said to beat a published score, or a peer's time."""

import math

import pytest

from benchmarks import headline
from benchmarks.race import __main__ as race
from benchmarks.race.target import is_reached
from trainers.config.merge import Layer, merge


@pytest.mark.parametrize(
    ("scores", "text"),
    [
        ([110, 120], "**115** (110 to 120)"),
        ([90, 140], "115 (90 to 140)"),
        ([500], "500"),
    ],
)
def test_a_score_is_bold_only_if_its_interval_is_above_every_published_one(scores, text):
    assert headline.cell(scores, {"a": 50, "b": 100}) == text


def test_the_column_for_no_preset_has_the_defaults_of_any_task():
    with_preset, plain = headline.rows_of("Hopper-v5", 1)
    assert ["presets=false" in row.flags for row in (with_preset, plain)] == [False, True]
    own = merge("Hopper-v5", "mujoco", [Layer({"presets": False})]).settings
    assert own == merge("task", "gymnasium", []).settings
    assert own != merge("Hopper-v5", "mujoco", []).settings


def test_the_target_needs_a_hundred_episodes_and_counts_only_the_last():
    assert not is_reached("Hopper-v5", [3000] * 99)
    assert is_reached("Hopper-v5", [0] * 100 + [2000] * 100)
    assert not is_reached("Hopper-v5", [9000] * 100 + [1999] * 100)


def test_a_peers_better_time_counts_and_no_run_is_repeated(monkeypatch, tmp_path):
    calls = []

    def peer(library, task, seed, store, has_ours, seconds):
        calls.append(seconds)
        reached = has_ours == (library == "sb3")
        return race.Timing(30 if reached else 20, 1, reached)

    monkeypatch.setattr(race, "troupe", lambda *_: race.Timing(10, 1, True))
    monkeypatch.setattr(race, "peer", peer)
    for _ in range(2):
        assert [run.seconds for run in race.one_seed("Hopper-v5", 0, tmp_path)] == [10, 30, 30]
    assert calls == [math.inf, 30, math.inf, math.inf]


def test_a_seed_that_misses_the_target_counts_as_the_slowest():
    seeds = [(10, 40, 20), (None, 60, None), (20, 80, None)]
    timings = [[race.Timing(each or 1, 1, bool(each)) for each in seed] for seed in seeds]
    assert race.line("Hopper-v5", timings).split(" | ")[2:] == [
        *("10 s; never; 20 s", "40 s; 60 s; 80 s", "20 s; never; never", "3.0x / undefined |")
    ]
