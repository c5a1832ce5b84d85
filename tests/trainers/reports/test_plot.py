from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from trainers.reports import curves, plot


def store(name, returns, config="lr: 1", behavior="agent", transform=str):
    folder = Path("save_model", name)
    folder.mkdir(parents=True)
    lines = [f"{behavior},{10 * row},{value}\n" for row, value in enumerate(returns, 1)]
    text = transform("".join(["behavior,frames,return_mean\n", *lines]))
    (folder / "progress.csv").write_bytes(text.encode())
    (folder / "config.yaml").write_text(config)


@pytest.fixture
def figures(monkeypatch):
    written, write = [], plot.write
    monkeypatch.setattr(plot, "write", lambda *args: written.append(args[0]) or write(*args))
    return written


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_band_is_the_seeds_mean_and_std_up_to_the_longest_seed():
    seeds = [curves.Series(*np.array(seed, float)) for seed in [([0, 8], [0, 8]), ([2, 4], [6, 6])]]
    steps, mean, std, complete = (column.tolist() for column in curves.band(seeds))
    assert (steps, mean, complete) == ([0, 2, 4, 8], [0, 4, 5, 8], [False, True, True, False])
    assert std == pytest.approx([0, 8**0.5, 2**0.5, 0])


def test_seeds_that_end_an_update_apart_all_count_in_the_last_point():
    seeds = [curves.Series(np.array([500, end]), np.array([0, end % 7])) for end in (1001, 1005)]
    assert curves.band(seeds).mean[-1] == (0 + 4) / 2


def store_rows(name, rows, config="lr: 1", header="frames,return_mean,eval_return_mean"):
    """`rows` is the cells after the behavior's, with a space between one row and the next."""
    lines = [f"behavior,{header}\n", *(f"agent,{row}\n" for row in rows.split())]
    store(name, [], config, transform=lambda _: "".join(lines))


def test_evaluations_are_the_main_line_with_the_training_score_faintly_behind(troupe, figures):
    store_rows("a", "10,1,4 20,2, 30,3,8", "seed: 0\neval_frequency: 20\nsample: null")
    store_rows("b", "10,1,0 20,4,1 30,5,6", "seed: 1\neval_frequency: 10\neval_episodes: 3")
    store("old", [7, 7, 7])
    troupe("--plot a b old")
    [axes] = figures[0].axes
    main, behind, old = axes.lines
    assert main.get_xydata().tolist() == [[10, 2], [20, 3.5], [30, 7]]
    assert behind.get_ydata().tolist() == [1, 3, 4]
    assert [line.get_marker() for line in axes.lines] == ["o", "None", "None"]
    assert behind.get_alpha() < 0.5 and old.get_alpha() is None
    assert legend(axes) == [
        "a, b (2 seeds)",
        "old (training score)",
        "Evaluation",
        "Training score",
    ]


def test_a_run_without_evaluations_is_labelled_with_the_training_score(troupe, figures):
    store("a", [1, 2])
    troupe("--plot a")
    assert figures[0].axes[0].get_ylabel() == "Training score (mean return)"


def test_an_offline_run_is_plotted_against_updates_in_a_panel_of_its_own(troupe, figures):
    header = "frames,updates,return_mean,eval_return_mean"
    store_rows("bc", "0,100,,5 0,200,, 0,300,,9", "algorithm: bc", header)
    store("ppo", [1, 2])
    troupe("--plot bc ppo")
    offline, online = figures[0].axes
    assert (offline.get_xlabel(), online.get_xlabel()) == ("Updates", "Frames")
    assert offline.lines[0].get_xydata().tolist() == [[100, 5], [300, 9]]


def test_runs_that_differ_only_in_their_seed_share_a_band(troupe, figures):
    store("a", ["", 1, 2], "lr: 1\nseed: 0")
    store("b", [0, 3, 6], "lr: 1\nseed: 1\ninfo: again")
    store("_c$^$", [9, 9, 9], "lr: 2\nseed: 2")
    store("d", [5], "lr: 1\nseed: 0", behavior="'=other")
    status, out, _ = troupe("--plot a _c$^$ save_model/b d out/all.PNG")
    assert (status, out) == (0, f"Plot: {Path('out/all.PNG')}\n")
    ((agent, other),) = (figure.axes for figure in figures)
    assert (legend(agent), legend(other)) == (["a, save_model/b (2 seeds)", "_c$^$"], ["d"])
    assert agent.lines[0].get_ydata()[[0, -1]].tolist() == [2, 4]
    assert other.get_title() == "=other"
    assert Image.open("out/all.PNG").format == "PNG"
    assert troupe("--plot a d")[1] == f"Plot: {Path('save_model/a-vs-d.png')}\n"


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_curve(troupe, figures):
    store("a", [1, "2e0", 3], transform=lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"))
    troupe("--plot a")
    assert figures[0].axes[0].lines[0].get_xydata()[[0, -1]].tolist() == [[10, 1], [30, 3]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--plot", "takes one or more runs"),
        ("--plot a x.png y.png", "takes one or more runs"),
        ("--plot nothing", "Unknown run"),
        ("--plot a -t 5", "Leave out --train-step"),
        ("--plot save_model/a/progress.csv", "is a file"),
        ("--plot a early", "No episode of early has ended"),
        ("--plot semicolons", "with commas between"),
        ("--plot commas", "a row at line 3 that cannot be read"),
    ],
)
def test_what_cannot_be_plotted_is_explained(troupe, line, message):
    store("a", [1])
    store("early", [""], "lr: 2")
    store("semicolons", [1], transform=lambda text: text.replace(",", ";"))
    store("commas", [1, '"2,5"', 3])
    status, _, err = troupe(line)
    assert (status, message in err, [*Path().rglob("*.png")]) == (2, True, [])


def test_each_of_many_behaviors_gets_a_panel(troupe, figures):
    lines = [f"b{index},10,{index}\n" for index in range(20)]
    store("a", [], "not: [yaml", transform=lambda header: "".join([header, *lines]))
    assert troupe("--plot a")[0] == 0
    panels = [(axes.get_title(), axes.lines[0].get_ydata()[0]) for axes in figures[0].axes]
    assert panels == [(f"b{index}", index) for index in range(20)]


def test_seeds_of_which_only_the_tables_were_copied_are_plotted(troupe, figures):
    for seed in range(2):
        store(f"g/seed-{seed}", [seed], transform=lambda text: text.replace("mean", "mean,note"))
    assert (troupe("--plot g")[0], legend(figures[0].axes[0])) == (0, ["g (2 seeds)"])
