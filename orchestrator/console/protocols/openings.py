"""What both protocols read from a request: its tenant, its team, and its messages as ours."""

from collections.abc import Sequence
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import Depends, Request

from orchestrator.client.backend import Backend
from orchestrator.console.uploads import decoded
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.files import File
from orchestrator.core.messages import USER, Message, Role
from orchestrator.engine.run import admission
from orchestrator.engine.run.placement import checked_tenant

TENANT_HEADER = "Orchestrator-Tenant"
ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant"}
ROLES |= {"system": "system", "developer": "system"}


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
    team: Team, role: Role, name: str | None, text: str, attached: Sequence[str | File] = ()
) -> list[Message]:
    """A client's message as ours. Its text comes last, so that it can be a run's task.

    What is `attached` is a file, or the URL of an image.
    """
    images = [each for each in attached if isinstance(each, str)]
    files = tuple(each.ref for each in attached if isinstance(each, File))
    source = {"user": USER, "system": "system"}.get(role) or _assistant(team, name)
    shown = [Message(source, url, role=role, content_type="image") for url in images]
    what = "[an image]" if all(ref.is_picture for ref in files) else "[a file]"
    words = text if text.strip() else what * bool(attached)
    return [*shown, Message(source, words, role=role, files=files)] if words else []


def image_at(url: str) -> str | File:
    """Nothing is ever fetched: a URL is left to the model's provider."""
    return decoded(url) if url.startswith("data:") else url


def _assistant(team: Team, name: str | None) -> str:
    """A model takes a message for its own only if that has its agent's name."""
    members = [agent.name for agent in team.members] if team.has_transcript else []
    return name if name in members and name else next(iter(members), team.name)
