"""Runs, tenants and conversations in URLs. A name is one path segment, whatever it holds."""

import re
from typing import Annotated
from urllib.parse import quote, unquote, unquote_to_bytes, urlencode

from fastapi import Depends, HTTPException, Path, Request

from orchestrator.client.conversation import Conversation
from orchestrator.client.operator import OperatorClient
from orchestrator.client.run import Run
from orchestrator.console.mounts import at
from orchestrator.core.errors import UsageError
from orchestrator.queries.inbox import RequestView
from orchestrator.store import runs

# Browsers resolve these as folders however they are escaped, so a tab, which no id has, follows.
_DOTS = {".": ".\t", "..": "..\t"}


def run_path(run_id: str) -> str:
    return at(f"/runs/{_segment(run_id)}")


def run_api_path(run_id: str) -> str:
    return at(f"/api/runs/{_segment(run_id)}")


def tenant_path(name: str) -> str:
    return at(f"/tenants/{_segment(name)}")


def conversation_path(conversation: str, tenant: str | None, **query: object) -> str:
    given = urlencode(({"tenant": tenant} if tenant else {}) | query)
    return at(f"/conversations/{_segment(conversation)}") + (given and f"?{given}")


def _segment(name: str) -> str:
    return quote(_DOTS.get(name, name), safe="")


def _name_in(segment: str) -> str:
    name = unquote(segment)
    return name[:-1] if name in _DOTS.values() else name


def request_path(asked: RequestView) -> str:
    return f"{run_path(asked.run_id)}/requests/{asked.request.id}"


def run_of(request: Request) -> str | None:
    """Return the path of the run that an address belongs to."""
    found = re.match(r"/runs/[^/?]+", of(request).removeprefix(at()))
    return at(found[0]) if found else None


def page_of_form(request: Request) -> str:
    """Return the page that a form was on: that of its run or its tenant, or else the first."""
    found = re.match(r"/(runs|tenants)/[^/?]+", of(request).removeprefix(at()))
    return at(found[0] if found else "/")


def is_text(request: Request) -> bool:
    """Whether the address is UTF-8, once its escapes are read."""
    try:
        for part in ("raw_path", "query_string"):
            unquote_to_bytes(request.scope[part]).decode()
    except UnicodeDecodeError:
        return False
    return True


def is_in_place(request: Request) -> bool:
    """Whether a page's script sent this, and will show the answer in that page."""
    return "console-in-place" in request.headers


def of(request: Request) -> str:
    """Return the path and query, as they were sent."""
    parts = (request.scope["raw_path"], request.scope["query_string"])
    return b"?".join(filter(None, parts)).decode(errors="replace")


def local(address: str) -> str:
    """Return where to go after a form, which must not be another site."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else at("/")


def labels_from(pairs: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"{pair!r:.80} is not a label. Write it as KEY=VALUE.")
        if labels.setdefault(key, value) != value:
            raise UsageError(
                f"the label {key!r:.80} has two values, and no run has both. Give one."
            )
    return labels


async def _client(request: Request) -> OperatorClient:
    client: OperatorClient = request.app.state.client
    return client


TheClient = Annotated[OperatorClient, Depends(_client)]


Segment = Annotated[str, Path(description="Percent-encoded, `/` included.")]


async def _tenant(tenant: Segment) -> str:
    return _name_in(tenant)


TheTenant = Annotated[str, Depends(_tenant)]


def _conversation(
    client: TheClient, conversation: Segment, tenant: str | None = None
) -> Conversation:
    return client.conversation(_name_in(conversation), tenant=tenant)


TheConversation = Annotated[Conversation, Depends(_conversation)]


async def _team_name(team: Segment) -> str:
    return _name_in(team)


TheTeamName = Annotated[str, Depends(_team_name)]


def _run(client: TheClient, run_id: Segment) -> Run:
    return client.get(_name_in(run_id))


TheRun = Annotated[Run, Depends(_run)]


def _shown_run(client: TheClient, run: TheRun, born: str | None = None) -> Run:
    """Refuse a run that is not the one which the page showed, since an id can be used again."""
    if born is not None and born != runs.moment(client.backend.row(run.id).created_at).isoformat():
        message = "This page's run has been deleted, and another has its id. Nothing was done."
        raise HTTPException(404, message)
    return run


ShownRun = Annotated[Run, Depends(_shown_run)]
