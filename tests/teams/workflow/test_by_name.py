"""A workflow from the command line, from a team file, and by its name on real workers."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from orchestrator import CodeError, DefinitionError, Workflow, load_team
from tests.support.workflows import make_quote

FLOWS = """
from datetime import date
from orchestrator import tool, workflow

@tool(approval=True)
def book(day: date) -> int:
    "Book it."
    return day.year

@workflow
def trip(ctx, code: str, day: date, {more}):
    return [code, ctx.call(book, day), {result}]
"""


def write_flows(more="nights: int = 2", result="nights"):
    Path("flows.py").write_text(FLOWS.format(more=more, result=result))


@pytest.mark.parametrize("source", ["flows.py", "flows.py:trip", "flows:trip"])
def test_the_command_line_runs_it_and_another_process_goes_on(shell, client, source):
    write_flows()
    inputs = ("-i", "code=007", "-i", "day=2031-01-01", "-i", "nights=5")
    shell.run("run", source, "--id", "r", *inputs, code=3)
    assert "book" in shell.run("show", "r").stdout

    approved = shell.run("approve", "r", client.requests()[0].id)

    assert approved.stdout == '["007", 2031, 5]\n'
    assert '["007", 2031, 5]' in shell.run("export", "r", "--format", "markdown").stdout
    assert "trip" in shell.run("list").stdout


def test_check_lists_the_inputs_and_a_wrong_one_is_refused(shell):
    write_flows()

    assert shell.run("check", "flows.py").stdout == (
        "The workflow trip is valid.\n  inputs: code (str), day (date), nights (int, optional)\n"
    )
    refused = shell.run("run", "flows.py", "-i", "code=1", "-i", "day=soon", code=2)
    assert "'day' must be of the type date" in refused.stderr


def test_a_run_submitted_by_name_goes_on_across_deploys(cluster, shell):
    def deploy(more, result):
        for worker in workers:
            worker.kill()
        shutil.rmtree("__pycache__", ignore_errors=True)  # it knows a file's time only in seconds
        write_flows(more, result)
        workers[:] = shell.workers(1, "flows.py")

    workers = []
    deploy("nights: int = 2, gone: int = 0", "nights")
    with pytest.raises(DefinitionError, match="'day' must be of the type date"):
        cluster.submit("trip", inputs={"code": "a", "day": "soon"})
    run = cluster.submit("trip", inputs={"code": "a", "day": date(2031, 1, 1), "gone": 1})
    [request] = run.wait(60).requests
    assert "every unfinished run has its functions" in shell.run("doctor", "flows.py").stdout

    deploy("pets: int, nights: int = 9", "nights, pets")
    run.approve(request.id)
    assert run.wait(60).error.code == "INVALID_INPUT"

    deploy("pets: int = 0, nights: int = 9", "nights, pets")
    run.resume()
    assert run.wait(60).output == ["a", 2031, 2, 0]


def test_a_local_one_is_refused_for_workers(cluster):
    with pytest.raises(CodeError, match="workers can't import"):
        cluster.submit(Workflow("local", lambda: 1))


def test_a_team_file_names_a_plain_function_and_lists_agents(client):
    Path("steps.py").write_text(
        "def tell(ctx, n: int):\n    return ctx.ask('parrot', str(n + 1))\n"
    )
    Path("team.yaml").write_text(
        "kind: workflow\nname: told\nfunction: steps:tell\ntimeout: 5m\n"
        "agents:\n  parrot: {policy: 'tests.support.functions:echo'}\n"
    )

    assert client.run(load_team("team.yaml"), inputs={"n": 1}).output == "2"


def test_a_team_file_that_names_a_workflow_keeps_its_options(client, trace):
    Path("team.yaml").write_text(
        "kind: workflow\nname: again\nmax_retries: 0\n"
        "function: tests.support.workflows:make_quote\n"
    )

    team = load_team("team.yaml")

    assert (team.name, team.max_retries, team.deps) == ("again", 0, make_quote.deps)
    assert client.run(team, inputs=trace.inputs).output["item"] == "tea"
