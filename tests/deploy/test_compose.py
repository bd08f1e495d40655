"""The Compose file, with local processes in place of containers."""

import json
import os
import re
import secrets
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from deploy.servers import listens
from orchestrator import Client
from tests.support.processes import ROOT
from tests.support.servers import Postgres, find_program, free_port
from tests.support.waiting import until

SECRETS = {
    name: secrets.token_hex(24)
    for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "ORCHESTRATOR_API_TOKEN")
}
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()


@pytest.fixture(scope="module")
def config(program):
    arguments = ["--file", ROOT / "deploy/compose.yaml", "--env-file", os.devnull]
    return lambda env: program("docker-compose", *arguments, "config", "--format=json", env=env)


@pytest.fixture(scope="module")
def services(config):
    rendered = config(SECRETS)
    assert (rendered.returncode, rendered.stderr) == (0, "")
    return json.loads(rendered.stdout)["services"]


class Container:
    """A service on loopback. Only its hosts and ports are changed."""

    def __init__(self, service, ports):
        text = re.sub(r"(?<=@)(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", json.dumps(service))
        for inside, here in ports.items():
            text = re.sub(rf'(?<=[:"]){inside}\b', str(here), text)
        self.service = json.loads(text)
        self.env = {k: v for k, v in self.service["environment"].items() if v is not None}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def start(self, shell, *more):
        self.process = shell.spawn(*self.service["command"], *more, env=self.env)
        return self.process

    def is_healthy(self):
        _, *command = self.service["healthcheck"]["test"]
        return not subprocess.run(command, env=self.env, capture_output=True).returncode

    def until_healthy(self, port):
        until(lambda: self.process.code is not None or listens(port), "its port")
        until(lambda: self.process.code is not None or self.is_healthy(), "its health check")
        assert self.process.code is None, self.process.stderr


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(config, name):
    refused = config(SECRETS | {name: ""})

    assert refused.returncode != 0
    assert name in refused.stderr


def test_workers_can_be_scaled_and_have_time_to_stop(services):
    worker = services["worker"]

    assert not {"ports", "container_name"} & worker.keys()
    grace = int(worker["environment"]["ORCHESTRATOR_GRACE_SECONDS"])
    assert int(worker["stop_grace_period"].removesuffix("s")) > grace


def test_new_workers_do_not_wait_for_the_migration_that_waits_for_old_ones(services):
    assert "--wait" in services["migrate"]["command"]
    assert "migrate" in services["console"]["depends_on"]
    assert "migrate" not in services["worker"]["depends_on"]
    assert "--migrate" in services["worker"]["command"]


def test_only_the_console_is_published_and_only_on_loopback(services):
    published = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", ())]

    assert published == [("console", "127.0.0.1")]


def test_the_image_is_not_root_and_copies_only_what_its_context_has():
    sources = {
        source
        for line in re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.M)
        for source in line.split()
    }

    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert [source for source in sources if not (ROOT / source).exists()] == []
    assert int(re.findall(r"^USER (.*)", DOCKERFILE, re.M)[-1]) > 0


def test_the_image_asks_for_extras_that_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [extras] = re.findall(r"^ARG EXTRAS=(.*)", DOCKERFILE, re.M)

    assert set(extras.split(",")) <= project["optional-dependencies"].keys()


def test_its_commands_and_variables_finish_a_run(services, shell, monkeypatch, request):
    find_program("redis-server", "redis-server")
    wanted = services["postgres"]["environment"]
    postgres = Postgres(wanted["POSTGRES_USER"], wanted["POSTGRES_PASSWORD"])
    request.addfinalizer(postgres.remove)
    postgres.execute(f"CREATE DATABASE {wanted['POSTGRES_DB']}")
    ports = {5432: postgres.port, 6379: free_port(), 8000: free_port(), 9100: free_port()}
    database, redis, migrate, worker, console = (
        Container(services[name], ports)
        for name in ("postgres", "redis", "migrate", "worker", "console")
    )
    database.env["PATH"] += f"{os.pathsep}{find_program('initdb', 'postgresql').parent}"
    assert database.is_healthy()
    assert not redis.is_healthy()
    redis.start(shell, "--bind", "127.0.0.1")
    redis.until_healthy(ports[6379])
    migrate.start(shell).finish()

    [code] = services["worker"]["volumes"]
    assert f"WORKDIR {code['target']}\n" in DOCKERFILE
    monkeypatch.chdir(code["source"])
    worker.start(shell)
    console.start(shell)
    worker.until_healthy(ports[9100])

    urls = {
        name: console.env[f"ORCHESTRATOR_{name.upper()}"] for name in ("database_url", "broker_url")
    }
    with Client(**urls) as client:
        result = client.run("source-review", inputs={"folder": "."})
    assert "functions in 1 files" in result.output
    console.until_healthy(ports[8000])
