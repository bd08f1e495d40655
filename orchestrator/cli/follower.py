"""The command line's wait for a run, and the exit code for how it ended."""

import signal
from typing import NoReturn

import typer

from orchestrator.cli import child_views, questions, terminal, views
from orchestrator.cli.options import EXIT_CODES, client, is_embedded
from orchestrator.cli.progress import showing_progress
from orchestrator.client.client import explain, failure_of
from orchestrator.client.run import Run
from orchestrator.core.errors import WaitTimeout
from orchestrator.core.jsontext import as_text
from orchestrator.core.result import Result
from orchestrator.core.tenants import CAPPED
from orchestrator.queries.activity import activity_of, is_unserved
from orchestrator.queries.waits import untaken

_TIMED_OUT = 4


def follow(run: Run, *, as_json: bool, timeout: float | None = None) -> NoReturn:
    embedded = is_embedded()
    carry_on = views.command("resume" if embedded else "wait", run.id)
    received = [signal.SIGINT]

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(signal.Signals(number))
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        terminal.note(f"run {run.id}")
        if not embedded and client().backend.read(run.id, is_unserved):
            terminal.note("warning: no worker is running. Start one with `orchestrator worker`.")
        may_ask = timeout is None and not as_json and questions.can_ask()
        while True:
            with terminal.results_only(), showing_progress(run):
                result = run.wait(timeout)
            is_asking = may_ask and result.status == "waiting" and result.requests
            if not (is_asking and questions.ask(run, result.requests[0])):
                break
    except KeyboardInterrupt:
        state = "The run is stored" if embedded else "The run goes on at the workers"
        terminal.note(f"\nInterrupted. {state}. To carry on:\n  {carry_on}")
        raise typer.Exit(128 + received[-1]) from None
    except WaitTimeout:
        if as_json:
            terminal.put_json(run.result())
        activity = client().backend.read(run.id, activity_of)
        was_at_work = embedded and not (activity.is_asleep or activity.place_wait)
        cut = " It was executing here, so any call in flight is cut off." if was_at_work else ""
        terminal.note(f"The run has not ended after {timeout:g} s.{cut} To carry on:\n  {carry_on}")
        raise typer.Exit(_TIMED_OUT) from None
    _report(result, as_json=as_json)
    raise typer.Exit(EXIT_CODES[result.status])


def report_trouble(result: Result) -> None:
    """Say why a run has not completed, and what to do about it."""
    if failure := failure_of(result):
        terminal.note(f"error: {explain(result, failure)}")
    for call in result.unsettled:
        terminal.note(f"warning: {views.unsettled_line(call)}")
    for text in child_views.request_texts(result):
        terminal.note(f"\n{text}")
    if result.children and result.status in ("failed", "paused", "waiting"):
        for text in child_views.trouble_texts(result):
            terminal.note(text)
    is_batch = bool(result.children) and child_views.is_batch(result.run_id)
    if is_batch:
        terminal.note(f"For a table of the rows:\n  {child_views.export_command(result.run_id)}")
    if result.status == "waiting":
        _report_waits(result.run_id)
    if command := views.next_step(result):
        terminal.note(f"To carry on:\n  {command}")
    if result.error and result.error.code == CAPPED and is_embedded():
        terminal.note(f"Then a worker carries it on, or:\n  {views.command('wait', result.run_id)}")
    if result.status == "failed" and not is_batch:
        amend = views.command("amend", result.run_id, "TEAM")
        terminal.note(f"A run keeps its team. If you edit that, first:\n  {amend}")


def _report_waits(run_id: str) -> None:
    waits = client().backend.read(run_id, activity_of).waits
    for wait in waits:
        terminal.note(f"\n{views.wait_text(run_id, wait)}")
    if is_embedded() and any(wait.until for wait in waits):
        carry_on = views.command("wait", run_id)
        terminal.note(f"Once that time has passed, a worker carries it on, or:\n  {carry_on}")
    if (inbox := client().backend.read(run_id, untaken)).count:
        terminal.note(f"\n{views.untaken_text(inbox)}")


def _report(result: Result, *, as_json: bool) -> None:
    if not failure_of(result):
        used = result.usage.model_calls or result.usage.output_tokens
        usage = f" ({views.usage_line(result.usage)})" if used else ""
        terminal.note(f"{result.status}: {result.summary}{usage}")
    if result.children and result.status != "completed":
        spent = f" ({views.usage_line(result.usage)})" if failure_of(result) else ""
        terminal.note(f"children: {views.counts_line(result.children)}{spent}")
    report_trouble(result)
    if as_json:
        terminal.put_json(result)
    elif result.status == "completed" and result.output is not None:
        terminal.put(as_text(result.output))
