import json
import re

import gymnasium
import numpy as np
import pytest

import run
from benchmarks import pixels, racing, results, rows
from tests.trainers.command.test_runs import column
from trainers.command import flags, plan

PAGE = (rows.ROOT / "docs/results/algorithms.md").read_text("utf-8")


@pytest.mark.parametrize("row", rows.matching(), ids=lambda row: row.name)
def test_the_page_has_every_row_with_the_budget_that_it_trains_for(row, monkeypatch, tmp_path):
    if any(word.startswith("mpe2.") for word in row.arguments(100)):
        pytest.importorskip("mpe2")
    monkeypatch.chdir(rows.ROOT)
    given = flags.parse(run.__doc__, [*row.arguments(100), "--store-dir", str(tmp_path)])
    frames = plan.make(given).config.run.frames
    start = f"| {', '.join(row.name.split('/')[1:])} | `{row.algorithm}` | {frames / 1e6:.2g}M |"
    assert PAGE.count(start) == 1


def test_a_row_shows_each_seed_beside_the_published_scores(tmp_path):
    seeds = rows.attempts(rows.Row("ppo/A-v0", seeds=2, published=(30, 4.5)), tmp_path)
    for attempt, score in zip(seeds, (10, 30), strict=True):
        attempt.folder.mkdir()
        metrics = {"score": score, "frames": 1_001_472, "seconds": 3 * score}
        (attempt.folder / "score.json").write_text(json.dumps(metrics))
    assert re.split(r" ?\| ?", results.line(seeds))[1:-1] == [
        *("A-v0", "`ppo`", "1M", "**20 ± 14**", "10; 30"),
        *("30 / 4.5", "1.0"),
    ]


@pytest.mark.parametrize(("angle", "tip"), [(0, (3, 11)), (np.pi / 2, (11, 3)), (np.pi, (20, 11))])
def test_the_pendulums_picture_shows_where_its_rod_points(angle, tip):
    picture = pixels.Pendulum().observation(np.array([np.cos(angle), np.sin(angle), 0]))[:, :, 0]
    assert (picture[tip], picture[::-1, ::-1][tip]) == (255, 0)


def test_a_row_leaves_out_its_skipped_seeds(tmp_path):
    seeds = rows.attempts(rows.Row("ppo/A-v0", seeds=2, skipped_seeds=1), tmp_path)
    assert [attempt.seed for attempt in seeds] == [1001, 1002]


def test_the_racing_reward_follows_speed_and_ends_off_the_road_in_an_otherwise_equal_task():
    pytest.importorskip("Box2D")
    with racing.on_road() as shaped, gymnasium.make("CarRacing-v3") as plain:
        assert (shaped.reset(seed=0)[0] == plain.reset(seed=0)[0]).all()
        rewards, terminated, straight_on = [], False, np.float32([0, 1, 0])
        while not terminated:
            image, reward, terminated, *_ = shaped.step(straight_on)
            expected, _, has_ended, *_ = plain.step(straight_on)
            assert (image == expected).all()
            assert not has_ended
            rewards.append(reward)
        assert not any(wheel.tiles for wheel in plain.unwrapped.car.wheels)
    assert rewards[0] < 0.1 < rewards[20] < rewards[40] < max(rewards) <= 1
    assert rewards[-1] == 0


def test_an_unknown_row_is_refused():
    with pytest.raises(SystemExit, match="No row matches 'ppo/hoper'"):
        rows.matching(["trpo/*", "ppo/hoper"])


@pytest.mark.slow
def test_a_row_resumes_from_its_checkpoint_and_is_not_run_twice(troupe, tmp_path):
    row = rows.Row("ppo/InvertedPendulum-v5", episodes=2, flags="-t 3 -s 1 --set rollout=8")
    whole, cut = (rows.Attempt(row, 0, tmp_path / store) for store in ("whole", "save_model"))
    whole.finish()
    troupe(" ".join(row.arguments(0)), "-n", cut.folder.name, "--set", "video_seconds=0")
    (cut.folder / "checkpoints/128.pt").replace(cut.folder / "checkpoints/last.pt")
    cut.finish()
    assert cut.metrics()["score"] == whole.metrics()["score"]
    assert column(cut.folder.name, "updates") == ["1", "2", "3"]
    (cut.folder / "checkpoints/last.pt").unlink()
    cut.finish()
    assert not (cut.folder / "checkpoints/last.pt").exists()
