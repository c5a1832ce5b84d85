"""Finding a run, and resuming one that has finished."""

import contextlib
from pathlib import Path

import torch

from tests.trainers.command.test_runs import POLE
from tests.trainers.runs import contents


def test_a_pretrained_policy_is_never_loaded_in_place_of_a_run_with_its_name(troupe):
    troupe(f"{POLE} -t 1 -n cartpole")
    for name in ("last", "64"):
        Path(f"save_model/cartpole/checkpoints/{name}.pt").unlink()
    status, _, err = troupe("-i --load cartpole")
    assert (status, "last.pt is missing. Give --load a file beside it" in err) == (2, True)


def test_a_last_checkpoint_that_memory_cannot_hold_is_not_replaced(troupe, monkeypatch):
    troupe(f"{POLE} -t 2 -s 1 -n a")
    folder, load = Path("save_model/a/checkpoints"), torch.load
    before, reads = contents(folder), []

    def load_once(*arguments, **options):
        if reads:
            raise MemoryError
        reads.append(load(*arguments, **options))
        return reads[0]

    monkeypatch.setattr(torch, "load", load_once)
    stamp = (folder / "last.pt").stat().st_mtime_ns
    with contextlib.suppress(MemoryError):
        troupe("--resume -n a")
    assert (contents(folder), (folder / "last.pt").stat().st_mtime_ns) == (before, stamp)
