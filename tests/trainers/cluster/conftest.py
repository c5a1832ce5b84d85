"""A real Ray cluster on loopback: a head and one more node, with a CPU each."""

import importlib.util
import sys

import pytest

from trainers.cluster.connection import loopback_variables


def add_node(cluster, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE", name)
        cluster.add_node(num_cpus=1, include_dashboard=False)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not importlib.util.find_spec("ray") or sys.platform != "linux":
        pytest.skip("needs the ray extra, and Linux for several nodes")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in loopback_variables(tmp_path_factory.mktemp("home")).items():
            patch.setenv(name, value)
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        from ray.cluster_utils import Cluster

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # if it was loaded
        cluster = Cluster()
        try:
            add_node(cluster, "head")
            add_node(cluster, "other")
            yield cluster
        finally:
            cluster.shutdown()
