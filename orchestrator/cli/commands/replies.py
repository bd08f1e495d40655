"""Commands that reply to a run's requests: answer, approve, reject and resolve."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import completions
from orchestrator.cli.commands.controls import carry_on
from orchestrator.cli.help_layout import examples
from orchestrator.cli.negative_numbers import TakesNegativeNumbers
from orchestrator.cli.options import AsJson, RunId, client, find

if TYPE_CHECKING:
    from orchestrator.client.run import Run
    from orchestrator.core.requests import Question

app = typer.Typer()

RequestId = Annotated[
    str,
    typer.Argument(
        metavar="REQUEST", help="As `show` lists it.", autocompletion=completions.request_ids
    ),
]
Note = Annotated[str, typer.Option(metavar="TEXT", help="For the record. No agent sees it.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who replies. Default: your login.")]


@app.command(cls=TakesNegativeNumbers, epilog=examples('answer brief-1 r1 "Make it shorter"'))
def answer(
    run_id: RunId,
    request: RequestId,
    text: Annotated[
        str,
        typer.Argument(
            metavar="TEXT", help="The answer: text, or JSON of the type that is asked for."
        ),
    ],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Answer a request for input. For a result, this is feedback that sends it back."""

    def give(run: "Run") -> bool:
        question = _question(run, request)
        return run.answer(request, question.read_answer(text) if question else text, by=by)

    carry_on(find(run_id), give, as_json=as_json)


@app.command(
    epilog=examples("approve brief-1 r1", """approve bill-1 r1 --arguments '{"cents": 250}'""")
)
def approve(
    run_id: RunId,
    request: RequestId,
    arguments: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="Make the call with these in place of all of its own."),
    ] = None,
    note: Note = "",
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Say yes to a request."""
    from orchestrator.core.requests import read_arguments

    given = None if arguments is None else read_arguments(arguments)

    def give(run: "Run") -> bool:
        return run.approve(request, arguments=given, note=note, by=by)

    carry_on(find(run_id), give, as_json=as_json)


@app.command(epilog=examples('reject brief-1 r1 --reason "Too expensive"'))
def reject(
    run_id: RunId,
    request: RequestId,
    reason: Annotated[str, typer.Option(help="What the agents are told.")] = "",
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Say no to a request."""
    carry_on(find(run_id), lambda run: run.reject(request, reason, by=by), as_json=as_json)


@app.command(
    epilog=examples(
        'resolve brief-1 r1 --result "Paid, receipt 1042"', "resolve brief-1 r1 --retry"
    )
)
def resolve(
    run_id: RunId,
    request: RequestId,
    result: Annotated[
        str | None,
        typer.Option(help="It took effect, and gave this: JSON, unless the tool returns text."),
    ] = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Make it again, with the same key.")
    ] = False,
    fail: Annotated[bool, typer.Option("--fail", help="Tell the agent that it failed.")] = False,
    note: Note = "",
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Settle a tool call whose outcome is in doubt."""

    def settle(run: "Run") -> bool:
        found: Any = ... if result is None else result
        if result is not None and (question := _question(run, request)):
            found = question.read_result(result)
        return run.resolve(request, result=found, retry=retry, fail=fail, note=note, by=by)

    carry_on(find(run_id), settle, as_json=as_json)


def _question(run: "Run", request_id: str) -> "Question | None":
    from orchestrator.queries.inbox import question_of

    return client().backend.read(run.id, partial(question_of, request_id=request_id))
