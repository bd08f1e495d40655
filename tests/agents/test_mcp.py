import sys
from pathlib import Path

import pytest

from orchestrator import MCPServer, RunError
from orchestrator.testing import Crashed, IsolatedClient, ScriptedModel, call
from tests.agents.mcp_teams import crew
from tests.support.processes import CODE
from tests.support.scripted import results_shown
from tests.support.servers import free_port

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def stdio(**options):
    return MCPServer(command=[*SERVER, str(Path.cwd())], **options)  # one process for each test


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_servers_tools_are_offered_checked_and_journalled(shell, transport):
    server, port = stdio(), free_port()
    if transport == "http":
        shell.spawn(*SERVER, port).until_it_says("Uvicorn running")
        server = MCPServer(url=f"http://127.0.0.1:{port}/mcp")
    model = ScriptedModel([call("add", a=1), call("add", a=1, b=2)], "Three")

    with IsolatedClient() as client:
        client.crash("before", "model", nth=2)
        run = client.submit(crew(server, model=model), "Add")
        with pytest.raises(Crashed):
            run.wait()
        assert run.wait().output == "Three"

    assert [(t.name, t.description) for t in model.requests[0].tools][:2] == [
        ("add", "Add two numbers."),
        ("env_get", ""),
    ]
    assert results_shown(model) == ["Error: bad arguments for add: 'b' is a required property", "3"]
    assert Path("calls").read_text() == "add\n"


@pytest.mark.slow
def test_guards_variables_and_a_server_that_dies(monkeypatch):
    monkeypatch.setenv("GIVEN", "yes")
    monkeypatch.setenv("WITHHELD", "yes")

    def policy(ctx):
        return [
            ctx.call("die"),
            *(ctx.call("env_get", name=n) for n in ("GIVEN", "WITHHELD")),
            ctx.call("add", a=1, b=1),
        ]

    with IsolatedClient() as client:
        run = client.submit(
            crew(stdio(env="GIVEN", once="die", approval=["add"]), policy=policy), "Go"
        )
        run.resolve(run.wait().requests[0].id, result="gone")
        run.approve(run.wait().requests[0].id)

        assert run.wait().output == ["gone", "yes", "unset", "2"]


@pytest.mark.parametrize(
    ("server", "message"),
    [
        (lambda: MCPServer(command="no-such-program x"), "no-such-program x failed"),
        (lambda: stdio(once="ad"), "mean 'add'"),
    ],
)
@pytest.mark.slow
def test_a_server_that_cannot_be_used_says_why(server, message):
    with IsolatedClient() as client, pytest.raises(RunError, match=message):
        client.run(crew(server(), model="echo"), "Go")


def test_a_worker_starts_no_command_that_it_was_not_given(cluster, shell):
    shell.workers(1, CODE)

    with pytest.raises(RunError, match="in no team that it loaded"):
        cluster.run(crew(MCPServer(command="touch started"), model="echo"), "Go")

    assert not Path("started").exists()
