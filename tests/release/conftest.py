"""A real Ray cluster of two nodes on this machine."""

import os
import site
import subprocess
import sys
from pathlib import Path

import pytest

# Ray's nodes are 127.0.0.1, and it reports to nobody: without an address, not even that it has
# been told not to. It reads these as it is imported.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="",
)

HERE = Path(__file__).parent
# A worker that reserves two leaves one for reading, and no room for a second worker on its node.
NODE_CPUS = 3


@pytest.fixture(scope="module")
def bytecode(tmp_path_factory):
    """A node gives up on an agent that is slow to start, as one is that must compile all of Ray."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv(
            "PYTHONPYCACHEPREFIX", sys.pycache_prefix or str(tmp_path_factory.mktemp("pyc"))
        )
        subprocess.run([sys.executable, "-c", "import ray.dashboard.agent"], check=True)
        yield


@pytest.fixture(scope="module")
def cluster(bytecode, tmp_path_factory):
    import ray
    from ray.cluster_utils import Cluster

    home = tmp_path_factory.mktemp("home")
    # Ray asks the clouds' metadata servers where it runs, unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONUSERBASE", site.getuserbase())
        patch.setenv("HOME", str(home))
        patch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
        patch.setenv("TRIVET_NUM_THREADS", "7")  # The workers must not heed it.
        cluster = Cluster()
        try:
            for gpus in (0, 1):
                cluster.add_node(num_cpus=NODE_CPUS, num_gpus=gpus, include_dashboard=False)
            ray.init(cluster.address, runtime_env={"worker_process_setup_hook": "ray_spy.install"})
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
            # Else the first worker might finish a job alone.
            ray.data.DataContext.get_current().wait_for_min_actors_s = 300
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
