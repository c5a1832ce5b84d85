from pathlib import Path

import pytest

from tests.trainers.command.test_tune import POLE, needs_optuna
from tests.trainers.tuning.scripted import in_process, trials


@needs_optuna
@pytest.mark.slow
def test_a_search_on_ray_has_a_trial_for_each_cpu_and_the_local_result(
    troupe, cluster, monkeypatch
):
    line = f"{POLE} --train-frame 640 --tune 3 -m 1"
    status, _, err = troupe(f"{line} -n s --ray {cluster.address}")
    assert (status, "2 at a time" in err) == (0, True)
    assert Path("save_model/s/trial-2/progress.csv").exists()
    assert not [*Path("save_model/s").glob("trial-*/checkpoints")]
    in_process(monkeypatch)
    troupe(f"{line} -n local")
    assert trials("s") == trials("local")
