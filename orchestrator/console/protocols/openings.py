"""What both protocols read from a request: its tenant, its team, and its messages as ours."""

from collections.abc import Sequence
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import Depends, Request

from orchestrator.client.backend import Backend
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.messages import USER, Message, Role
from orchestrator.engine.run import admission
from orchestrator.engine.run.placement import checked_tenant

TENANT_HEADER = "Orchestrator-Tenant"


async def _tenant(request: Request) -> str | None:
    """A header, since your own server can set one while it passes on a browser's body."""
    if len(given := request.headers.getlist(TENANT_HEADER)) > 1:
        raise UsageError(f"the header {TENANT_HEADER} is there twice. Send one.")
    try:
        return (
            checked_tenant(unquote_to_bytes(given[0].encode("latin-1")).decode()) if given else None
        )
    except UnicodeDecodeError:
        raise UsageError(f"{TENANT_HEADER} isn't text. Percent-encode it as UTF-8.") from None


TheTenant = Annotated[str | None, Depends(_tenant)]


def registered(backend: Backend, name: str) -> Team:
    return backend.query(lambda tx: admission.registered_team(backend.engine, tx, name)[0])


def said(
    team: Team, role: Role, name: str | None, text: str, images: Sequence[str] = ()
) -> list[Message]:
    """A client's message as ours. Its text comes last, so that it can be a run's task."""
    source = {"user": USER, "system": "system"}.get(role) or _assistant(team, name)
    shown = [Message(source, url, role=role, content_type="image") for url in images]
    words = text if text.strip() else "[an image]" * bool(images)
    return [*shown, Message(source, words, role=role)] if words else []


def _assistant(team: Team, name: str | None) -> str:
    """A model takes a message for its own only if that has its agent's name."""
    members = [agent.name for agent in team.members] if team.has_transcript else []
    return name if name in members and name else next(iter(members), team.name)
