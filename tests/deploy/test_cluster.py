import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import redis

from deploy.servers import listens
from orchestrator import Client
from tests.support.processes import ROOT
from tests.support.servers import find_program


@pytest.fixture
def scratch():
    """Not under `tmp_path`, which the user that PostgreSQL runs as under root can't enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def make_cluster(scratch):
    find_program("initdb", "postgresql")
    find_program("redis-server", "redis-server")
    environment = f"BIN={Path(sys.executable).parent}"
    with subprocess.Popen(
        ["make", "--silent", "--old-file=.venv/installed", "cluster", environment],
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(scratch), "MAKEFLAGS": ""},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as make:
        yield make
        with contextlib.suppress(ProcessLookupError):
            os.killpg(make.pid, signal.SIGTERM)


def test_make_cluster_serves_runs_and_leaves_nothing_after_ctrl_c(
    make_cluster, scratch, monkeypatch
):
    exported = dict(
        make_cluster.stdout.readline().strip().removeprefix("export ").split("=") for _ in range(2)
    )
    for name, url in exported.items():
        monkeypatch.setenv(name, url)

    with Client() as client:
        assert client.run("source-review", inputs={"folder": "deploy"}).status == "completed"
        assert len(client.workers()) == 2
    broker = urlsplit(exported["ORCHESTRATOR_BROKER_URL"])
    with (
        pytest.raises(redis.AuthenticationError),
        redis.Redis(broker.hostname, broker.port) as other,
    ):
        other.ping()
    assert list(scratch.iterdir())
    os.killpg(make_cluster.pid, signal.SIGINT)  # as a terminal does
    make_cluster.wait()

    assert [url for url in exported.values() if listens(urlsplit(url).port)] == []
    assert list(scratch.iterdir()) == []
