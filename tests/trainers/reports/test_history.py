"""The history keeps every row, and a user's edits to the files written from it are kept too."""

import contextlib
import csv
import random
import shutil
from pathlib import Path

import openpyxl
import pytest
import yaml

from tests.trainers.command.test_runs import POLE, column, names
from tests.trainers.runs import before_updates, contents
from trainers import UserError, files
from trainers.checkpoint.run_folder import RunFolder
from trainers.files import DeferredErrors
from trainers.reports import history, plot, progress_csv
from trainers.reports.history import History
from trainers.reports.metrics_log import MetricsLog

FORMATS = Path(__file__).parents[2] / "formats"
RUN = Path("save_model/a")
CSV, XLSX, HISTORY = RUN / "progress.csv", RUN / "progress.xlsx", RUN / "history.dat"
SHORT = f"{POLE} -n a --max-step 4"  # so that every return is 4
EDITS = {
    "decimals": lambda data: data.replace(b",1,", b",1.0,").replace(b",2,", b",2.0,"),
    "semicolons": lambda data: data.replace(b",", b";").replace(b".", b","),
    "note": lambda data: data.replace(b"\r\n", b",note\r\n", 1),
    "bom": lambda data: b"\xef\xbb\xbf" + data.replace(b"\r\n", b"\n"),
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "sorted": lambda data: b"".join([(lines := data.splitlines(True))[0], *lines[:0:-1]]),
}


def edit(path, change):
    path.write_bytes(edited := change(path.read_bytes()))
    return edited


def add_sheet(path):
    book = openpyxl.load_workbook(path)
    book.create_sheet("mine")["A1"] = "keep me"
    book.save(path)
    return path.read_bytes()


def updates_in(workbook):
    return [row[2] for row in openpyxl.load_workbook(workbook)["progress"].values][1:]


def row(update, behavior="agent", **more):
    return {"behavior": behavior, "frames": 8 * update, "updates": update, **more}


def table_in(folder):
    with (folder / "progress.csv").open(newline="", encoding="utf-8") as file:
        return [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]


@pytest.fixture
def log(tmp_path):
    """Log rows as a run would that resumes from `start` updates, and then stops."""

    def call(start, rows, killed=False):
        with contextlib.closing(MetricsLog(tmp_path, {"agent": start})) as metrics_log:
            for metrics in rows:
                metrics_log.add(metrics)
                metrics_log.sync(metrics["updates"])
            if not killed:
                metrics_log.finish(failures := DeferredErrors())
                failures.check()

    return call


@pytest.mark.parametrize("change", EDITS.values(), ids=EDITS)
def test_an_edited_csv_is_kept_and_no_row_is_lost(troupe, change):
    troupe(f"{SHORT} -t 2")
    edited = edit(CSV, change)
    assert [values.tolist() for values in plot.curves_in(RUN)["agent"]] == [[64, 128], [4, 4]]
    status, _, err = troupe("--resume -t 3")
    assert (status, err.count("kept as progress-edited.csv")) == (0, 1)
    assert (column("a", "updates"), updates_in(XLSX)) == (["1", "2", "3"], [1, 2, 3])
    assert (RUN / "progress-edited.csv").read_bytes() == edited


def test_edits_that_are_saved_during_a_run_survive_it(troupe, monkeypatch):
    troupe(f"{SHORT} -t 1")
    saved = []

    def save_as_excel_does():
        (RUN / "~tmp").write_bytes(content := EDITS["semicolons"](CSV.read_bytes()) + b"note")
        CSV.unlink()
        (RUN / "~tmp").rename(CSV)
        saved.extend([content, add_sheet(XLSX)])

    def keep_the_size():
        saved.append(edit(CSV, lambda data: data.replace(b"agent", b"AGENT")))

    before_updates(monkeypatch, {3: save_as_excel_does, 5: keep_the_size})
    assert troupe("--resume -t 5")[0] == 0
    assert ((RUN / "progress-edited.csv").read_bytes(), XLSX.read_bytes()) == (*saved[:2],)
    assert (RUN / "progress-edited-2.csv").read_bytes().startswith(saved[2])
    assert column("a", "behavior") == ["agent"] * 5
    assert len(updates_in(RUN / "progress-new.xlsx")) == 5


def test_an_edited_workbook_stays_and_the_fresh_one_goes_beside_it(troupe):
    troupe(f"{SHORT} -t 1")
    edited = add_sheet(XLSX)
    for line in ("--resume -t 2", "--resume -t 3", "--resume"):
        status, _, err = troupe(line)
        assert (status, err.count("is progress-new.xlsx")) == (0, 1)
    assert (XLSX.read_bytes(), updates_in(RUN / "progress-new.xlsx")) == (edited, [1, 2, 3])
    assert len([*RUN.glob("progress*")]) == 3


@pytest.fixture
def locked(monkeypatch):
    """Names of files that behave as on Windows while Excel has them open."""
    locked = set()

    def guard(method, touches):
        original = getattr(Path, method)

        def guarded(self, *arguments, **options):
            if locked & {path.name for path in touches(self, *arguments)}:
                raise PermissionError(13, "Permission denied")
            return original(self, *arguments, **options)

        monkeypatch.setattr(Path, method, guarded)

    guard("open", lambda path, mode="r", *_: [] if mode in ("r", "rb") else [path])
    guard("replace", lambda *paths: paths)
    guard("rename", lambda *paths: paths)
    monkeypatch.setattr(files, "_RETRY_DELAYS", ())
    return locked


def test_files_that_excel_locks_neither_end_a_run_nor_lose_its_rows(troupe, monkeypatch, locked):
    troupe(f"{SHORT} -t 1")
    locked |= {CSV.name, XLSX.name}
    status, out, err = troupe("--resume -t 3")
    assert (status, "Checkpoint" in out, "progress.csv could not be" in err) == (2, True, True)
    assert (updates_in(XLSX), updates_in(RUN / "progress-new.xlsx")) == ([1], [1, 2, 3])
    before_updates(monkeypatch, {5: locked.clear})
    assert troupe("--resume -t 5")[0] == 0
    assert (column("a", "updates"), updates_in(XLSX)) == ([*"12345"], [1, 2, 3, 4, 5])
    assert not [*RUN.glob("*edited*")]


@pytest.mark.parametrize("seed", range(5))
def test_any_series_of_kills_and_resumes_gives_the_rows_of_an_unbroken_run(tmp_path, seed):
    rng, expected, saved = random.Random(seed), [], 0

    def counts(rows):
        return {row["behavior"]: row["updates"] for row in rows}

    for _ in range(12):
        del expected[saved:]
        with contextlib.closing(MetricsLog(tmp_path, counts(expected))) as metrics_log:
            for _ in range(rng.randrange(8)):
                behavior, metric = rng.choice("ab"), {f"x,{rng.randrange(20)}": rng.randrange(9)}
                expected.append(row(counts(expected).get(behavior, 0) + 1, behavior, **metric))
                metrics_log.add(expected[-1])
                if rng.random() < 0.4:
                    metrics_log.sync(sum(counts(expected).values()))
                    saved = len(expected)
            left = {path: path.read_bytes() for path in tmp_path.iterdir()}
        for path, content in left.items():
            path.write_bytes(content)
        edit(
            tmp_path / "history.dat",
            lambda data: data + b'0badf00d ["row",{"beh'[: rng.randrange(22)],
        )
        edit(tmp_path / "progress.csv", lambda data: data[: len(data) - rng.randrange(5)])
    MetricsLog(tmp_path, counts(expected[:saved])).close()
    assert table_in(tmp_path) == [
        {key: str(value) for key, value in row.items()} for row in expected[:saved]
    ]
    assert names(tmp_path) == ["history.dat", "progress.csv"]


def test_no_bit_flip_or_truncation_silently_drops_a_row(tmp_path, log):
    log(0, map(row, (1, 2, 3)), killed=True)
    path, rng, refused = tmp_path / "history.dat", random.Random(0), 0
    content, right = path.read_bytes(), table_in(tmp_path)
    for trial in range(300):
        damaged, place = bytearray(content), rng.randrange(len(content))
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged if trial % 2 else content[:place])
        try:
            (stored := History(path)).require({"agent": 3})
            assert [*stored.rows()] == right
        except UserError:
            refused += 1
    assert refused > 200


def test_a_damaged_history_is_refused_untouched_and_its_remedy_works(troupe):
    troupe(f"{SHORT} -t 2")
    edit(HISTORY, lambda data: data.replace(b'"64"', b'"65"'))
    (RUN / ".lock").touch()
    before = contents(RUN)
    for line in ("--resume -t 3", "--plot a"):
        status, _, err = troupe(line)
        assert (status, "is damaged at line" in err, "move it away" in err) == (2, True, True)
    assert contents(RUN) == before
    HISTORY.unlink()
    assert troupe("--resume -t 3")[0] == 0
    assert (column("a", "frames"), updates_in(XLSX)) == (["64", "128", "192"], [1, 2, 3])


def test_going_back_to_an_earlier_checkpoint_destroys_nothing(tmp_path, log):
    log(0, [row(update, kl=0.125 * update) for update in (1, 2, 3)])
    before = (tmp_path / "history.dat").read_bytes()
    log(1, [row(2, kl=7)])
    assert [row["kl"] for row in table_in(tmp_path)] == ["0.125", "7"]
    assert (tmp_path / "history.dat").read_bytes().startswith(before)


def test_new_columns_do_not_each_rewrite_the_table(tmp_path, log, monkeypatch):
    rewrites = []
    monkeypatch.setattr(
        progress_csv,
        "atomic_writer",
        lambda path: rewrites.append(path) or files.atomic_writer(path),
    )
    log(0, [row(update, **{f"key{update}": update}) for update in range(1, 101)])
    assert len(rewrites) < 10
    assert [row[f"key{row['updates']}"] for row in table_in(tmp_path)] == [*map(str, range(1, 101))]


def test_a_name_that_looks_like_a_formula_stays_text_in_the_header(tmp_path, log):
    log(0, [row(1, **{"=cmd()": 1})])
    assert "'=cmd()" in table_in(tmp_path)[0]


@pytest.mark.parametrize("version", range(1, history.VERSION + 1))
def test_a_stored_history_is_read_whole(version):
    stored = History(FORMATS / f"history/v{version}.dat")
    assert [[*row.values()] for row in stored.rows()] == [
        ["=é", "8", "1", "0.25", "1"],
        ["=é", "16", "2", "-3"],
    ]
    assert (stored.columns[-1], stored.statistics) == ("info/1", {"info/1", "info/2"})


def test_a_history_from_a_later_release_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(history, "VERSION", 99)
        History.create(tmp_path / "history.dat", [])
    with pytest.raises(UserError, match=r"format 99.* Upgrade troupe"):
        MetricsLog(tmp_path, {})


@pytest.fixture
def old_run(troupe):
    shutil.copytree(FORMATS / "v1/pendulum", RUN)
    shutil.copy(FORMATS / "workbook/v4.xlsx", XLSX)


@pytest.mark.parametrize("tail", [b"", b"agent,12,3,0,0.2,,,1,1,1,1,1\r\nagent,16"])
def test_an_old_runs_unedited_files_are_migrated_without_copies(troupe, old_run, tail):
    before = CSV.read_bytes().splitlines()
    edit(CSV, lambda data: data + tail)
    assert troupe("--resume -t 4")[0] == 0
    assert all(map(bytes.startswith, CSV.read_bytes().splitlines(), before))
    assert column("a", "updates") == [*"1234"]
    if not tail:
        assert (updates_in(XLSX), len([*RUN.glob("progress*")])) == ([1, 2, 3, 4], 2)


def test_a_note_on_a_row_that_an_old_runs_resume_discards_is_kept(troupe, old_run):
    table = edit(CSV, lambda data: data + b"agent,12,3,0,0.2,,,1,1,1,1,diverges here\r\n")
    config = (RUN / "config.yaml").read_bytes()
    assert "config.yaml" not in troupe("--resume -t 3")[2]
    assert (RUN / "progress-edited.csv").read_bytes() == table
    assert (RUN / "config-1.yaml").read_bytes() == config


@pytest.mark.parametrize("name", ["decimals", "note", "bom"])
def test_an_old_runs_edited_files_are_kept_and_its_rows_too(troupe, old_run, name):
    table, workbook = edit(CSV, EDITS[name]), add_sheet(XLSX)
    assert troupe("--resume -t 3")[0] == 0
    assert (column("a", "updates"), column("a", "entropy")[0]) == ([*"123"], "0.71863919")
    assert ((RUN / "progress-edited.csv").read_bytes(), XLSX.read_bytes()) == (table, workbook)


@pytest.mark.parametrize("name", ["semicolons", "utf-16", "sorted"])
def test_an_old_run_whose_table_cannot_be_read_is_left_as_it_is(troupe, old_run, name):
    edit(CSV, EDITS[name])
    before = contents(RUN)
    status, _, err = troupe("--resume -t 3")
    assert (status, "with commas between" in err, "Or move it away" in err) == (2, True, True)
    assert {**contents(RUN), RUN / ".lock": b""} == {**before, RUN / ".lock": b""}
    CSV.rename("mine.csv")
    assert (troupe("--resume -t 3")[0], column("a", "updates")) == (0, ["3"])


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data + b"# my comment\nnotes: lr was too high",
        lambda data: b"\xef\xbb\xbf# my comment\r\n" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n  ").replace(b"  starts:", b"starts: # my comment"),
    ],
    ids=["key", "windows", "indented"],
)
def test_notes_in_about_yaml_stay_and_it_still_lists_every_start(troupe, change):
    troupe(f"{SHORT} -t 1")
    edit(about := RUN / "about.yaml", change)
    troupe("--resume -t 2")
    assert [start["frames"] for start in yaml.safe_load(about.read_bytes())["starts"]] == [0, 64]
    assert b"# my comment" in about.read_bytes()


def test_an_about_yaml_that_is_no_longer_yaml_is_kept(troupe):
    troupe(f"{SHORT} -t 1")
    edited = edit(RUN / "about.yaml", lambda data: data + b"Note: to self: lower lr")
    assert troupe("--resume -t 2")[0] == 0
    assert (RUN / "about-edited.yaml").read_bytes() == edited


def test_a_config_is_kept_only_if_it_has_comments_that_would_be_lost(tmp_path):
    folder = RunFolder(tmp_path)
    folder.config.write_bytes(b'info: "try #1"\r\nlr: 2  # Rate\r\n')
    folder.write_config("lr: 3  # Rate\n")
    edited = edit(folder.config, lambda data: data + b"# 3 was too high\n")
    folder.write_config("lr: 4  # Rate\n")
    assert [*map(Path.read_bytes, sorted(tmp_path.iterdir()))] == [edited, b"lr: 4  # Rate\n"]


@pytest.mark.parametrize("seed", range(10))
def test_an_evaluation_joins_each_behaviors_latest_row_in_the_csv_at_once(tmp_path, seed):
    dice, wanted, updates = random.Random(seed), [], dict.fromkeys("abc", 0)
    log, killed = MetricsLog(tmp_path, updates), []
    for step in range(40):
        behavior = dice.choice("aabc")
        updates[behavior] += 1
        log.add(added := row(updates[behavior], behavior))
        wanted.append({name: str(value) for name, value in added.items()})
        if dice.random() < 0.3:
            evaluated = dice.sample("abc", dice.randint(1, 3))
            log.amend({name: {"eval_return_mean": step} for name in evaluated})
            for latest in {each["behavior"]: each for each in wanted}.values():
                if latest["behavior"] in evaluated:
                    latest["eval_return_mean"] = str(step)
        assert table_in(tmp_path) == wanted
        if dice.random() < 0.2:
            log.sync(sum(updates.values()))
            killed.append(log)
            log = MetricsLog(tmp_path, updates)
    assert [*History(tmp_path / "history.dat").rows()] == wanted
    assert names(tmp_path) == ["history.dat", "progress.csv"]
    for each in (*killed, log):
        each.close()
