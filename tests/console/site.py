"""A real `orchestrator serve`, and the ways in to it."""

import os
import re
from urllib.parse import quote

import httpx

from orchestrator import Client, Message
from tests.support.processes import ROOT
from tests.support.waiting import until

TOKEN, READ_TOKEN = "the-full-token", "the-read-token"
TEAMS = "tests.console.teams"


def environment(**settings):
    """Shared fixtures start before the developer's settings are cleared."""
    cleared = {name: "" for name in os.environ if name.startswith(("ORCHESTRATOR_", "OTEL_"))}
    ours = {f"ORCHESTRATOR_{name.upper()}": value for name, value in settings.items()}
    return cleared | ours | {"PYTHONPATH": str(ROOT)}


def path(run_id, *more):
    return "/".join(["/runs", quote(run_id, safe=""), *more])


def said(texts):
    return [Message("user", text) for text in texts]


class Site:
    def __init__(self, process, database_url, broker_url=""):
        def address():
            assert process.code is None, process.stderr
            return re.search(r"Console: (\S+)\n", process.stdout)

        self.process, self.database_url = process, database_url
        self.url = until(address, "the console")[1]
        self.token = next(iter(re.findall(r"Token: (\S+)", process.stdout)), TOKEN)
        self.client = Client(database_url=database_url, broker_url=broker_url)
        self.api = self.http("/api", self.token)

    def http(self, prefix="", token=None):
        return httpx.Client(
            base_url=self.url + prefix,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            timeout=60,
            trust_env=False,
            verify=False,  # there is no TLS, and loading the certificates takes a while
        )

    def halted(self, team, task=None, **options):
        run = self.client.submit(team, task, **options)
        run.wait(60)
        return run

    def close(self):
        self.api.close()
        self.client.close()
