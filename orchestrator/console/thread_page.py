"""The page that shows a conversation as a thread."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from orchestrator.console.addresses import TheClient, TheConversation, conversation_path
from orchestrator.console.renderer import page
from orchestrator.queries.conversations import thread_of

router = APIRouter(include_in_schema=False)

_RUNS, _MOST_RUNS = 20, 60
"""A page opens with so many runs, and grows to so many as it is watched."""

Ordinal = Annotated[int | None, Query(ge=1, lt=2**30)]


@router.get("/conversations/{conversation}")
def conversation_page(
    request: Request,
    client: TheClient,
    conversation: TheConversation,
    first: Ordinal = None,
    grows: bool = False,
) -> Response:
    """It shows the runs from the ordinal `first` on, or else the last ones."""
    look = partial(thread_of, client.backend.engine, tenant=conversation.tenant, id=conversation.id)
    thread = client.backend.query(partial(look, first=first, most=_MOST_RUNS if grows else _RUNS))
    if thread is None:
        raise HTTPException(404, "There is no such conversation. Each tenant has ids of its own.")
    address = partial(conversation_path, conversation.id, conversation.tenant)
    has_later = thread.end <= thread.last_ordinal
    return page(
        request,
        "conversation.html",
        conversation=conversation,
        thread=thread,
        earlier=thread.first > 1 and address(first=max(thread.first - _RUNS, 1)),
        later=has_later and address(first=thread.end),
        update=(grows or not has_later) and address(first=thread.first, grows=True),
    )
