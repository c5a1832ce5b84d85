"""The workbook, about.yaml, and Weights & Biases."""

import importlib.util
import json
import struct
from pathlib import Path

import openpyxl
import pytest
import torch
import yaml

from tests.trainers.command.test_runs import POLE, column
from trainers.files import DeferredErrors
from trainers.reports import workbook
from trainers.reports.metrics_log import MetricsLog


def sheets(path):
    return [[*sheet.values] for sheet in openpyxl.load_workbook(path)]


def test_the_workbook_has_the_tables_numbers_after_a_resume_too(troupe):
    troupe(f"{POLE} -t 1 -n a")
    troupe("--resume -t 3")
    ((header, *rows),) = sheets("save_model/a/progress.xlsx")
    cells = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert (cells["behavior"], cells["frames"]) == (("agent",) * 3, (64, 128, 192))
    assert cells["entropy"] == tuple(map(float, column("a", "entropy")))


def test_names_stay_text_and_a_long_table_continues_in_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 2)
    metrics_log, names = MetricsLog(tmp_path, {}), ["=1+1", "007", "http://localhost"]
    for name in names:
        metrics_log.add({"behavior": name, "frames": 2**40})
    metrics_log.finish(DeferredErrors())
    metrics_log.close()
    first, second = sheets(tmp_path / "progress.xlsx")
    assert [row[:3] for row in first[1:] + second[1:]] == [(name, 2**40, None) for name in names]
    assert openpyxl.load_workbook(tmp_path / "progress.xlsx").active["A2"].data_type == "s"


def test_each_start_is_noted_with_its_command_note_and_versions(troupe):
    troupe(f"{POLE} -t 1 -n a --info", note := "lr: ½\n- it's # new")
    troupe("--resume -t 2")
    about = yaml.safe_load(Path("save_model/a/about.yaml").read_bytes())
    first, second = about["starts"]
    assert (about["version"], first["info"], second["info"]) == (1, note, note)
    assert second["command"].endswith(" --resume -t 2")
    assert (first["frames"], second["frames"]) == (0, 64)
    assert first["packages"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]


def wandb_records(path):
    """A 7-byte header, and then records of a checksum, a length and a type, in one short block."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, records = path.read_bytes()[7:], []
    while data:
        _, length, _ = struct.unpack("<IHB", data[:7])
        records.append(Record.FromString(data[7 : 7 + length]))
        data = data[7 + length :]
    return records


@pytest.mark.skipif(not importlib.util.find_spec("wandb"), reason="needs the wandb extra")
def test_wandb_gets_the_curves_and_settings_in_one_run_over_a_resume(troupe, monkeypatch, tmp_path):
    settings = {"MODE": "offline", "ERROR_REPORTING": "false"}
    settings |= dict.fromkeys(["CACHE_DIR", "CONFIG_DIR", "DATA_DIR"], str(tmp_path))
    for name, value in settings.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    assert troupe(f"{POLE} -t 2 -n a --use-wandb --info hi")[0] == 0
    assert troupe("--resume -t 3 --set video_seconds=0.1")[0] == 0
    importlib.import_module("wandb").teardown()
    files = sorted(Path("save_model/a/wandb").glob("offline-run-*/*.wandb"))
    records = [record for file in files for record in wandb_records(file)]
    runs = [record.run for record in records if record.run.run_id]
    (run,) = {(start.run_id, start.display_name, start.notes) for start in runs}
    history = [
        {"".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}
        for record in records
        if (items := record.history.item)
    ]
    assert run[1:] == ("a", "hi")
    assert [row["_step"] for row in history] == [64, 128, 192]
    entropies = [float(cell) for cell in column("a", "entropy")]
    assert [row["agent/entropy"] for row in history] == pytest.approx(entropies)
    [video] = Path("save_model/a/wandb").glob("offline-run-*/files/media/videos/*.mp4")
    assert video.read_bytes() == Path("save_model/a/videos/192.mp4").read_bytes()
    assert "Step 192" in str(history[-1])
    config = [item for record in records for item in record.config.update]
    assert ("rollout", "32") in {(item.key, item.value_json) for item in config}


@pytest.mark.parametrize("flag", ["--use-wandb", "--ray local"])
def test_a_missing_extra_gets_its_install_command(troupe, monkeypatch, tmp_path, flag):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name not in flag and find(name))
    status, _, err = troupe(f"{POLE} {flag}")
    assert (status, "Run: pip install" in err, [*tmp_path.iterdir()]) == (2, True, [])
