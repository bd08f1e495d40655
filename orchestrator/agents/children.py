"""`ctx.run` and `ctx.map`: the call that starts child runs, as the journal knows it."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from orchestrator.agents.call_site import CallSite
from orchestrator.core import jsontext, values
from orchestrator.core.children import FanOut, Item, checked_concurrency, items_in
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError, unknown
from orchestrator.core.files import refs_of
from orchestrator.core.step import PlannedCall

_ASKED_FOR = ("state", "messages", "sender")
_OPTIONS = ("inputs", "files", *_ASKED_FOR, "labels", "tasks")
_OF_THE_TREE = ("budget", "tenant", "priority", "queue", "notify", "run_id", "start_at")


def run_child(
    site: CallSite, team: Team | str, task: str | None, options: Mapping[str, Any]
) -> Any:
    for name in options:
        if name in _OF_THE_TREE:
            raise UsageError(f"ctx.run: a child has no {name} of its own. Give that to its root.")
        if name not in _OPTIONS:
            raise UsageError(f"ctx.run: {unknown('argument', name, _OPTIONS)}")
    given = {name: value for name, value in options.items() if value is not None}
    item = Item(task, given.pop("inputs", {}), refs_of(given.pop("files", None)))
    asked = {name: given[name] for name in _ASKED_FOR if name in given}
    request = _shown("ctx.run", item.as_asked() | asked)
    own = given | copy.deepcopy(asked)
    return _call(site, request, FanOut(team=team, items=[item], options=own, gives="one"))


def map_children(
    site: CallSite, team: Team | str, given: object, concurrency: object, allows_failures: bool
) -> Any:
    """Run a child for each item. In a coroutine, this gives a future."""
    items = items_in("ctx.map", given)
    digest = jsontext.digest(_shown("ctx.map", [item.as_asked() for item in items]))
    fan_out = FanOut(
        team=team,
        items=items,
        concurrency=checked_concurrency(concurrency),
        allows_failures=bool(allows_failures),
    )
    return _call(site, {"items": len(items), "digest": digest}, fan_out)


def _call(site: CallSite, request: Any, fan_out: FanOut) -> Any:
    team = fan_out.team
    if not isinstance(team, Team | str):
        raise UsageError(
            f"{team!r:.80} is not a team. Give a crew, a chat, a workflow or a registered name; "
            "ctx.ask takes an agent, and ctx.call a function."
        )
    plan = PlannedCall.by_user("children", team if isinstance(team, str) else team.name, request)
    # They are stored a moment later, and a coroutine may change its own meanwhile.
    return site.journal.children(plan, replace(fan_out, items=copy.deepcopy(fan_out.items)))


def _shown(what: str, asked: Any) -> Any:
    try:
        return values.shown(asked)
    except ValueError as error:
        raise UsageError(f"{what}: give the inputs as JSON data ({error}).") from error
