"""The checks on a run's tenant, labels, queue, priority, start time and notification."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, cast, get_args

from orchestrator.core import code
from orchestrator.core.conversations import IfBusy
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.errors import CodeError, UsageError, unknown
from orchestrator.core.queues import DEFAULT_QUEUE, PRIORITIES, checked_queue
from orchestrator.core.settings import Settings
from orchestrator.core.signatures import signature_problem
from orchestrator.core.tenants import EVERY_TENANT
from orchestrator.core.text import as_choice
from orchestrator.engine.run.admission import RunOptions, checked_id
from orchestrator.engine.run.submissions import Placement

MAX_LABELS = 50
_LONGEST_DELAY = 100 * 366 * 86_400
LOCAL_NOTIFY = f"{code.LOCAL_PREFIX}notify"

Span = float | timedelta | str


def placement_of(
    options: RunOptions, settings: Settings
) -> tuple[Placement, dict[str, Callable[..., Any]]]:
    """Return the checked placement, and the function that `notify` names by its stored name."""
    priority = "medium" if options.get("priority") is None else options["priority"]
    if (priority := as_choice(priority, PRIORITIES)) not in PRIORITIES:
        raise UsageError(unknown("priority", str(priority), PRIORITIES))
    if_busy = "queue" if options.get("if_busy") is None else options["if_busy"]
    if (if_busy := as_choice(if_busy, get_args(IfBusy))) not in get_args(IfBusy):
        raise UsageError(unknown("if_busy", str(if_busy), get_args(IfBusy)))
    start = _start_of(options.get("start_at"))
    notify, functions = _notify(options.get("notify"), settings)
    placement = Placement(
        labels=checked_labels(options.get("labels")),
        tenant="" if options.get("tenant") is None else checked_tenant(options["tenant"]),
        queue=queue_named(options.get("queue") or DEFAULT_QUEUE),
        rank=PRIORITIES.index(priority),
        start_at=start.timestamp() if isinstance(start, datetime) else None,
        start_in=None if isinstance(start, datetime) else start,
        if_busy=cast(IfBusy, if_busy),
        notify=notify,
        budget=options.get("budget"),
        is_local=LOCAL_NOTIFY in functions,
    )
    return placement, functions


def span(what: str, duration: Span) -> float:
    try:
        return seconds(duration)
    except ValueError as error:
        raise UsageError(f"{what}: {error}") from None


def queue_named(name: str) -> str:
    try:
        return checked_queue(name)
    except ValueError as error:
        raise UsageError(str(error)) from None


def queues_in(given: Sequence[str] | str) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    return list(dict.fromkeys(queue_named(name.strip()) for name in names or [""]))


def checked_tenant(given: object) -> str:
    if given == EVERY_TENANT:
        raise UsageError("`*` stands for every tenant only where limits are set. Name one.")
    return checked_id("the tenant", given)


def checked_labels(given: object) -> dict[str, str]:
    labels = given or {}
    if not isinstance(labels, Mapping) or len(labels) > MAX_LABELS:
        raise UsageError(f"labels must be a dict of at most {MAX_LABELS} texts.")
    if any("=" in str(key) for key in labels):
        raise UsageError("a label's key can't hold '=', since filters are KEY=VALUE. Rename it.")
    return {checked_id("a label", k): checked_id(f"the label {k}", v) for k, v in labels.items()}


def _start_of(given: datetime | Span | None) -> datetime | float | None:
    if isinstance(given, str) and "-" in given[1:]:
        try:
            given = datetime.fromisoformat(given)
        except ValueError:
            raise UsageError(
                f"start_at: {given!r:.80} is no time. Write 2030-01-31T09:00Z, or 2h."
            ) from None
    if isinstance(given, datetime) and given.tzinfo is None:
        raise UsageError(
            "start_at has no time zone, and workers may be in another. Add one, as Z or UTC."
        )
    if isinstance(given, datetime) and not 1 < given.year < 9999:
        raise UsageError("start_at is at the edge of the calendar. Give a nearer time.")
    if isinstance(given, datetime | None):
        return given
    if (delay := span("start_at", given)) > _LONGEST_DELAY:
        raise UsageError("start_at is over a hundred years away. Give an earlier one.")
    return delay


def _notify(given: object, settings: Settings) -> tuple[dict[str, str] | None, dict[str, Any]]:
    if given is None:
        return None, {}
    is_task = hasattr(given, "apply_async")
    if is_task or isinstance(given, str):
        name = checked_id("notify", getattr(given, "name", given))
        if ":" in name and not is_task:
            if not all(name.split(":", 1)):
                raise UsageError(f"notify: {name!r} names no function. Write module:function.")
            return {"function": name}, {}
        if settings.broker_url is None:
            raise UsageError(
                f"notify: the Celery task {name!r} needs a broker. Set one, or give a function."
            )
        return {"task": name}, {}
    if not callable(given) or (problem := signature_problem(given, "notification")):
        reason = problem if callable(given) else "give a function, or the name of a Celery task."
        raise UsageError(f"notify: {reason}")
    name = code.reference_to(given) or LOCAL_NOTIFY
    if name == LOCAL_NOTIFY and settings.broker_url:
        message = (
            "notify: workers can't import a lambda or closure. Define it at a module's top level."
        )
        raise CodeError(message, code="LOCAL_CODE")
    return {"function": name}, {name: given}
