"""A `once` tool is never started twice unless a person says so."""

import pytest

from orchestrator import ToolError, tool
from tests.support import functions
from tests.support.provider import call
from tests.support.teams import crew_of, model_crew, paying_crew

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@pytest.mark.parametrize(
    ("finding", "status", "output", "payments"),
    [
        ({"result": "found paid"}, "completed", "found paid", 1),
        ({"retry": True}, "completed", "paid 500", 2),
        ({"fail": True}, "failed", None, 1),
    ],
)
def test_an_exception_leaves_it_in_doubt_until_it_is_resolved(
    anywhere, trace, finding, status, output, payments
):
    trace.break_("pay")
    run = anywhere.submit(paying_crew, inputs=trace.inputs)
    waiting = run.wait()
    trace.mend("pay")

    run.resolve(waiting.requests[0].id, **finding)

    assert (waiting.status, waiting.requests[0].kind) == ("waiting", "in_doubt")
    assert '{"cents": 500}' in waiting.requests[0].prompt
    assert (run.wait().status, run.result().output) == (status, output)
    assert (len(trace.notes()), len({note["key"] for note in trace.notes()})) == (payments, 1)


def test_a_kill_inside_it_leaves_one_effect_and_a_request(shell, trace):
    trace.hold("pay")
    command = ("run", "tests.support.teams:paying_crew", "-i", f"trace={trace.folder}", "--id", "r")
    first = shell.start(*command)
    trace.reached("pay")
    first.kill()

    printed = shell.run(*command, code=3).stderr.splitlines()[-3].split()

    assert printed[-2:] == ["--result", "TEXT"]
    assert (shell.run(*printed[1:]).stdout, len(trace.notes())) == ("TEXT\n", 1)


def test_a_timeout_inside_it_is_doubt_too(client, trace):
    trace.hold("pay")

    result = client.run(paying_crew.replace(step_timeout=1), inputs=trace.inputs)

    trace.release("pay")
    assert (result.requests[0].kind, len(trace.notes())) == ("in_doubt", 1)


def test_tool_error_declares_that_nothing_happened(client):
    @tool(once=True)
    def pay(ctx):
        if ctx.attempt == 1:
            raise ToolError("declined")
        return "paid"

    assert client.run(crew_of(lambda ctx: ctx.call(pay))).output == "paid"


def test_a_models_bad_arguments_are_no_doubt(client, provider, trace):
    provider.script(call("pay", cents="lots"), call("pay", cents=1), "Done")

    assert client.run(model_crew(functions.pay), inputs=trace.inputs).status == "completed"
