"""The text in which commands show runs, events and requests."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from orchestrator.cli.terminal import one_line

if TYPE_CHECKING:
    from orchestrator.core.definitions.budget import UnsettledCall
    from orchestrator.core.definitions.model import Usage
    from orchestrator.core.events import Event
    from orchestrator.core.operations import OpenRequest, RunSummary
    from orchestrator.core.requests import Request
    from orchestrator.core.result import Result, Status
    from orchestrator.queries.activity import Activity, OpenStep
    from orchestrator.queries.tenants import PlaceWait
    from orchestrator.queries.waits import OpenWait, Untaken


def command(verb: str, run_id: str, *more: str) -> str:
    """Return a command that can be pasted, whatever the id holds."""
    is_like_an_option = run_id.startswith("-") or (verb == "signal" and more[0].startswith("-"))
    dashes = ["--"] if is_like_an_option else []
    return shlex.join(["orchestrator", verb, *dashes, run_id, *more])


def tenant_command(name: str, options: str) -> str:
    if name.startswith("-"):
        return f"orchestrator tenant {options} -- {shlex.quote(name)}"
    return f"orchestrator tenant {shlex.quote(name)} {options}"


def event_line(event: Event, *, width: int | None = None) -> str:
    text = event.data.describe()
    text = one_line(text, width) if width else _indented(text).lstrip()
    return f"{event.time.astimezone():%H:%M:%S} {event.type:<17} {text}".rstrip()


def usage_line(usage: Usage) -> str:
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}"
    calls = f"{usage.model_calls} model call{'' if usage.model_calls == 1 else 's'}"
    return f"{calls}, {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"


def counts_line(counts: Mapping[Status, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


def cost_cell(usage: Usage | None) -> str:
    return "" if usage is None or usage.cost_usd is None else f"${usage.cost_usd:.4f}"


def unsettled_line(call: UnsettledCall) -> str:
    return f"{call.tool} {one_line(call.arguments, 200)} may have taken effect (key {call.key})"


def next_step(result: Result) -> str | None:
    if result.error and result.error.code == "BUDGET_EXCEEDED":
        return command("resume", result.run_id, "--budget", "LIMIT=AMOUNT")
    if result.error and result.error.code == "TENANT_BUDGET_EXCEEDED" and result.tenant:
        return tenant_command(result.tenant, "--budget LIMIT=AMOUNT")
    if result.error and result.error.code == "CHILD_FAILED" and "failed" not in result.children:
        return None  # they were cancelled, which is final
    if result.status in ("failed", "paused"):
        return command("resume", result.run_id)
    return command("wait", result.run_id) if result.status in ("pending", "running") else None


def request_text(run_id: str, request: Request, child: str = "") -> str:
    if request.kind == "in_doubt":
        options = ("--result TEXT", "--retry", "--fail")
        replies = [f"{command('resolve', run_id, request.id)} {option}" for option in options]
    else:
        replies = [
            command(verb, run_id, request.id, *["TEXT"] * (verb == "answer"))
            for verb in request.decisions
        ]
    asker = f" of the child {child}" if child else ""
    lines = [
        f"request {request.id} ({request.kind}){asker}, since {timestamp(request.opened_at)}:",
        _indented(request.prompt),
        *([f"The answer is {expected(request)}."] if request.is_typed else []),
        f"To reply, by {timestamp(request.deadline)}:" if request.deadline else "To reply:",
    ]
    return "\n".join([*lines, *map(_indented, replies)])


def expected(request: Request) -> str:
    from orchestrator.queries.outlines import outline

    return request.expected_in_brief or f"JSON, of the form {outline(request.result_schema or {})}"


def wait_text(run_id: str, wait: OpenWait) -> str:
    until = f" until {timestamp(wait.until)}" if wait.until else ""
    first = f" (the first of {wait.count:,})" if wait.count > 1 else ""
    if wait.signal is None:
        return f"{wait.who} is asleep{until}{first}."
    send = f"{command('signal', run_id, wait.signal)} [JSON]"
    return f"{wait.who} waits for the signal {wait.signal}{until}{first}. To send it:\n  {send}"


def place_text(wait: PlaceWait) -> str:
    lines = [
        f"It waits for a place: the tenant {wait.tenant!r} has max_running={wait.max_running}."
    ]
    if wait.max_running:
        holders = f"orchestrator list --status running --tenant={shlex.quote(wait.tenant)}"
        lines.append(f"It starts in its turn, as others end or wait. To see them:\n  {holders}")
    lines.append(f"To let more in:\n  {tenant_command(wait.tenant, '--max-running N')}")
    return "\n".join(lines)


def untaken_text(inbox: Untaken) -> str:
    lines = [_indented(one_line(event.data.describe(), 200)) for event in inbox.oldest]
    more = [f"  and {inbox.count - len(lines):,} more"] if inbox.count > len(lines) else []
    return "\n".join(["Signals that nothing has taken:", *lines, *more])


def details(
    result: Result, activity: Activity, setback: Event | None, inbox: Untaken, requests: list[str]
) -> str:
    from orchestrator.core.jsontext import as_text

    is_unfinished = result.status != "completed" or bool(activity.steps)
    facts = [
        ("run", result.run_id),
        ("team", result.team),
        ("tenant", result.tenant),
        ("conversation", result.conversation),
        ("labels", " ".join(f"{key}={value}" for key, value in result.labels.items())),
        ("fork of", result.forked_from),
        ("parent", result.parent_run_id),
        ("status", result.status),
        ("waiting on", result.waiting_on),
        ("since", timestamp(result.updated_at)),
        ("started", timestamp(result.created_at)),
        ("progress", result.summary),
        ("children", counts_line(result.children)),
        *(("step", _step_line(step)) for step in activity.steps),
        ("starts", activity.start_at and timestamp(activity.start_at)),
        ("last error", setback and is_unfinished and event_line(setback, width=300)),
        ("usage", usage_line(result.usage)),
        (
            "failed calls",
            result.failed_calls and f"{result.failed_calls:,}: {command('calls', result.run_id)}",
        ),
        ("lost", result.lost_calls and f"{len(result.lost_calls)} model calls were cut off"),
        *(("unsettled", unsettled_line(call)) for call in result.unsettled),
        ("error", result.error and str(result.error)),
        ("next", next_step(result)),
    ]
    sections = [table((label, str(text)) for label, text in facts if text)]
    if result.tasks:
        rows = [
            (
                name,
                t.status,
                " -> ".join(t.delegation_chain) or t.agent or "",
                str(t.attempts),
                ", ".join(r.decision for r in t.reviews),
            )
            for name, t in result.tasks.items()
        ]
        sections.append(table([("TASK", "STATUS", "AGENT", "ATTEMPTS", "REVIEWS"), *rows]))
    sections += [f"{message.source}:\n{_indented(message.words)}" for message in result.messages]
    if result.output is not None and not result.messages:
        sections.append(f"output:\n{_indented(as_text(result.output))}")
    sections += requests
    sections += [place_text(activity.place_wait)] if activity.place_wait else []
    sections += [wait_text(result.run_id, wait) for wait in activity.waits]
    sections += [untaken_text(inbox)] if inbox.count else []
    return "\n\n".join(sections)


def _step_line(step: OpenStep) -> str:
    status = "" if step.status == "asking" else f"{step.status}, "  # a signal isn't asked for
    return f"{step.who}: {status}{step.detail}"


def run_table(runs: Sequence[RunSummary]) -> str:
    has_children = any(run.parent_run_id for run in runs)
    has_tenants = any(run.tenant for run in runs)
    has_waits = any(run.waiting_on for run in runs)
    rows = [
        (
            run.run_id,
            run.team,
            *[run.tenant or ""] * has_tenants,
            run.status,
            timestamp(run.created_at),
            cost_cell(run.usage),
            *[run.parent_run_id or ""] * has_children,
            run.error.code if run.error else "",
            *[one_line(run.waiting_on or "", 120)] * has_waits,
        )
        for run in runs
    ]
    first = ("ID", "TEAM", *["TENANT"] * has_tenants, "STATUS", "STARTED", "COST")
    last = (*["PARENT"] * has_children, "ERROR", *["WAITING ON"] * has_waits)
    return table([(*first, *last), *rows])


def request_table(requests: Sequence[OpenRequest], given: Mapping[str, str]) -> str:
    """`given` has the inputs of the runs that are children, which tell their requests apart."""
    has_tenants = any(each.tenant for each in requests)
    rows = [
        (
            *(each.run_id, each.id, each.kind, timestamp(each.opened_at)),
            *[each.tenant or ""] * has_tenants,
            *[one_line(given.get(each.run_id, ""), 40)] * bool(given),
            one_line(each.prompt, 100),
        )
        for each in requests
    ]
    optional = (*["TENANT"] * has_tenants, *["INPUTS"] * bool(given))
    return table([("RUN", "REQUEST", "KIND", "SINCE", *optional, "PROMPT"), *rows])


def table(rows: Iterable[Sequence[str]]) -> str:
    """Align columns, never cutting or wrapping them, so that ids can be copied and grepped."""
    from rich.cells import cell_len

    rows = list(rows)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        padded = (
            cell + " " * (w - cell_len(cell)) for cell, w in zip(row[:-1], widths, strict=False)
        )
        return "  ".join([*padded, row[-1]]).rstrip()

    return "\n".join(map(line, rows))


def timestamp(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def _indented(text: str) -> str:
    """Indent a message, so that none of its lines can pass for a line of ours."""
    return "  " + text.rstrip().replace("\n", "\n  ")
