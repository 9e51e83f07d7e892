"""One cluster for all of these tests, which `./dev test-cluster` runs."""

import os
import tempfile
from pathlib import Path

import pytest
from cluster_image import make_images
from cluster_node import Cluster, eventually


@pytest.fixture(scope="session")
def running_cluster(binary):
    if not os.environ.get("LOCKSTEP_TEST_CLUSTER"):
        pytest.skip("needs a cluster: run ./dev test-cluster")
    with tempfile.TemporaryDirectory(prefix="ls-cluster-") as folder:
        make_images(Path(folder), binary)
        cluster = Cluster(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def cluster(running_cluster, env):
    """Lockstep's kubectl gets the rights of the shipped service account, and no more."""
    env["KUBECONFIG"] = str(running_cluster.user)
    yield running_cluster
    running_cluster.kubectl("delete", "jobs,pods,resourcequotas", "--all", "--now")
    eventually(lambda: not running_cluster.items("pods"), "the pods to go")
