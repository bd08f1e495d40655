"""Requests as the console shows them: what was asked, and what has become of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from orchestrator.core import jsontext
from orchestrator.core.events import NestedStarted
from orchestrator.core.log import Log
from orchestrator.core.requests import Question, Request, RequestAnswered, RequestOpened
from orchestrator.core.transcript import MessageReceived
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.tree_controls import asking_run
from orchestrator.store import requests, runs, windows
from orchestrator.store.tables import RequestRow, RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import nested_flows, views
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import ROOT, Scopes

Purpose = Literal["approval", "in_doubt", "question", "review", "confirmation"]


@dataclass(frozen=True)
class RequestView:
    """One request, open or closed."""

    run_id: str
    team: str
    tenant: str | None
    run_status: str
    request: Request
    """The request's prompt is only the question, without the subject."""
    purpose: Purpose
    subject: str | None
    """The draft or the message that the question is about."""
    follows_subject: bool
    """Whether the subject is a message of the run's own chat, which its transcript shows."""
    key: str
    """The key differs for another request under the same ids, as when a run's id is reused."""
    is_open: bool
    is_overdue: bool
    default: str | None
    when_exhausted: str | None
    """In the last round of a review, this is what becomes of a draft that is sent back."""
    answer: RequestAnswered | None
    answered_at: datetime | None


def question_of(tx: Transaction, run: RunRow, request_id: str) -> Question | None:
    """Return what a request asks. A closed one counts, so that a repeated reply reads the same."""
    if not (isinstance(request_id, str) and request_id.replace("-", "").isalnum()):
        return None
    for row in windows.requests_named(tx, asking_run(tx, run, request_id), request_id):
        opened = runs.event(tx, row.run_id, row.opened).data
        assert isinstance(opened, RequestOpened)
        return opened.question
    return None


def view_of(engine: Engine, tx: Transaction, run: RunRow, row: RequestRow) -> RequestView:
    opening = runs.event(tx, run.id, row.opened)
    opened = opening.data
    assert isinstance(opened, RequestOpened)
    about = runs.event(tx, run.id, opened.about).data if opened.about else None
    closing = runs.event(tx, run.id, row.answered) if row.answered else None
    nesting = _nesting(tx, run, row.scope)
    request = requests.request_of(row, opening, [team.name for team in nesting])
    kind = nesting[-1].kind if nesting else engine.team(tx, run.definition).kind
    question = opened.question
    purpose = KINDS[kind].purpose_of(question, about) if question.kind == "input" else question.kind
    is_open, when_exhausted = row.status == "open", None
    if is_open and purpose == "review":
        scope = Scopes.decode(run.flow_state).open[row.scope]
        _, team, state = nested_flows.flow_of(engine.team(tx, run.definition), scope)
        when_exhausted = KINDS[team.kind].when_exhausted(team, state, question)
    return RequestView(
        run_id=run.id,
        team=run.team,
        tenant=run.tenant or None,
        run_status=run.status,
        request=request,
        purpose=purpose,
        subject=about.text() if about else None,
        follows_subject=row.scope == ROOT and isinstance(about, MessageReceived),
        key=jsontext.digest([run.id, run.nonce, row.id]),
        is_open=is_open,
        is_overdue=row.deadline is not None and row.deadline <= tx.now,
        default=opened.default,
        when_exhausted=when_exhausted,
        answer=closing.data if closing and isinstance(closing.data, RequestAnswered) else None,
        answered_at=closing.time if closing else None,
    )


def _nesting(tx: Transaction, run: RunRow, scope: int) -> Sequence[NestedStarted]:
    if scope == ROOT:
        return ()
    openings = windows.of_types(tx, run.id, [NestedStarted.type], upto=run.last_event)
    return views.way_down(Log(openings), scope)
