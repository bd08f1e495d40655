"""The checks on what a caller hands in, which are made before anything is stored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypedDict

from orchestrator.code import imports
from orchestrator.code.origin import Origin
from orchestrator.core import code, files, jsontext, values
from orchestrator.core.conversations import IfBusy
from orchestrator.core.definitions.agent import Agent, name_of_member
from orchestrator.core.definitions.budget import Budget, unknown_price
from orchestrator.core.definitions.definition import checked_name, walk
from orchestrator.core.definitions.model import Model
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import CodeError, UsageError, refuse, unknown
from orchestrator.core.events import RunStarted
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File
from orchestrator.core.memo import once_per_object
from orchestrator.core.messages import USER, Message
from orchestrator.core.queues import Priority
from orchestrator.core.settings import Settings, default_model
from orchestrator.engine.run import stored_team
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.models.prices import has_price
from orchestrator.store import registrations
from orchestrator.store.transaction import Transaction
from orchestrator.teams.crew.task import Task
from orchestrator.teams.kinds import KINDS

_frozen = once_per_object(stored_team.freeze)


class RunOptions(TypedDict, total=False):
    inputs: Mapping[str, Any] | None
    """A workflow's arguments, or values for `{placeholders}`. Functions get `ctx.inputs`."""
    files: Sequence[File | FileRef] | None
    """Images and documents, which go with the task. Functions get `ctx.files`."""
    run_id: str | None
    """The same id, task and inputs give the same run. Default: a random one."""
    state: Mapping[str, Any] | None
    """What `ctx.state` starts as."""
    budget: Budget | None
    tenant: str | None
    """The customer that it is for, whose limits and memories apply."""
    conversation: str | None
    """An id of your choice. The run follows the others that have it, and sees their messages."""
    if_busy: IfBusy | None
    """What to do if that conversation has an unfinished run. Default: `queue`."""
    labels: Mapping[str, str] | None
    priority: Priority | None
    queue: str | None
    start_at: datetime | timedelta | float | str | None
    """A time with its zone, or how long from now."""
    notify: Callable[..., Any] | str | None
    """A function, `module:function` or a Celery task's name: told when the run halts."""
    tasks: Sequence[Task] | None
    """For a crew: these, in place of its own."""
    messages: Sequence[Message | Mapping[str, Any]] | None
    """For a conversation: these come before the task."""
    sender: Agent | str | None
    """The name that the task is sent under. Default: `user`."""
    agent: Agent | str | None
    """The agent that speaks first."""
    each: Iterable[Mapping[str, Any] | str | File] | None
    """Makes a batch: a child run for each of these dicts of inputs, texts of a task, or files."""
    concurrency: int | None
    """How many of a batch's children are at work at once. Default: 10."""


def checked_request(team: Team, task: str | None, options: RunOptions) -> tuple[Team, RunStarted]:
    if module := imports.importing.get():
        raise UsageError(
            f"{module!r} starts a run when it is imported. Put that call under "
            '`if __name__ == "__main__":`.'
        )
    refuse_non_team(team)
    for name in options.keys() - RunOptions.__optional_keys__:
        raise UsageError(unknown("argument", name, sorted(RunOptions.__optional_keys__)))
    if not isinstance(task, str | None):
        raise UsageError(f"the task is a {type(task).__name__}. Give text, and data as `inputs`.")
    team = with_tasks(team, options.get("tasks"))
    given = options.get("inputs")
    with files.collecting() as found, files.reading(files.among(found)):
        typed = team.inputs_as_data(given) if isinstance(given, Mapping) else given
        inputs = checked_dict("inputs", files.packed(typed))
    attached = files.refs_of(options.get("files"))
    attached = files.refs_of([*attached, *(ref for ref in found if ref not in attached)])
    state = checked_dict("state", options.get("state"))
    start = RunStarted(
        task=task,
        files=attached,
        inputs=inputs,
        state=state,
        conversation=_conversation(team, options),
    )
    return _with_opening(team, start, options)


def _conversation(team: Team, options: RunOptions) -> str | None:
    if options.get("conversation") is None:
        if options.get("if_busy") is not None:
            raise UsageError(
                "if_busy is for a conversation. Give `conversation` too, or remove it."
            )
        return None
    if options.get("each") is not None or not KINDS[team.kind].converses:
        kind = "batch" if options.get("each") is not None else team.kind
        raise UsageError(
            f"this is a run of the kind {kind}, which can't be part of a conversation. Remove "
            "`conversation`, or start the run from a workflow."
        )
    return checked_id("the conversation", options["conversation"])


def with_tasks(team: Team, tasks: Sequence[Task] | None) -> Team:
    if tasks is None:
        return team
    if (change := KINDS[team.kind].with_tasks) is None:
        raise UsageError(f"only a crew takes `tasks`. Give a {team.kind} its `task`.")
    changed: Team = change(team, tasks)
    return changed


def registered_team(engine: Engine, tx: Transaction, name: str) -> tuple[Team, Origin]:
    for row in registrations.registered_teams(tx, checked_id("the team's name", name)):
        return engine.team(tx, row.definition), Origin.decode(row.origin)
    raise not_registered(name, [row.name for row in registrations.registered_teams(tx)])


def not_registered(name: str, known: list[str]) -> UsageError:
    cure = "A worker registers the teams that it loads; a team file is read with load_team()."
    return UsageError(f"{unknown('registered team', name, known)} {cure}", code="TEAM_NOT_FOUND")


def _with_opening(team: Team, start: RunStarted, options: RunOptions) -> tuple[Team, RunStarted]:
    messages, sender, agent = options.get("messages"), options.get("sender"), options.get("agent")
    if not team.has_transcript and (messages or sender or agent):
        raise UsageError(f"a {team.kind} has no conversation. Remove messages, sender and agent.")
    if not isinstance(messages, list | tuple | None):
        raise UsageError("messages must be a list of Message(source, content).")
    if isinstance(agent, Agent) and all(agent.name != member.name for member in team.members):
        team = team.with_agent(agent)
    opening = {
        "messages": tuple(checked_message(message) for message in messages or ()),
        "sender": checked_id("sender", name_of_member(sender or USER)),
        "agent": agent and checked_id("agent", name_of_member(agent)),
    }
    return team, start.model_copy(update=opening)


def checked_message(message: object) -> Message:
    if isinstance(message, Mapping):
        message = Message(**message)
    if not isinstance(message, Message):
        raise UsageError(f"{message!r:.80} is not a message. Give Message(source, content).")
    files.refs_of(message.files, "the message's files")
    refuse_if_too_large("the message", jsontext.encode(message.model_dump()))
    return message


def refuse_non_team(team: object) -> None:
    if not isinstance(team, Team):
        cure = "Load it with load_team()." if isinstance(team, str | Path) else "Give one."
        raise UsageError(f"{team!r:.80} is not a team, such as a Crew or a GroupChat. {cure}")


def admit(
    team: Team, start: RunStarted, settings: Settings, fixed_model: Model | str | None
) -> tuple[Team, StoredTeam]:
    """Check a team, and return it as it will run and as it will be stored.

    `fixed_model` is the default model that its run already has, if any.
    """
    team = with_default_model(team.for_run(start), fixed_model)
    check_start(team, start)
    return team, checked_frozen(team, is_embedded=not settings.broker_url)


def with_default_model(team: Team, fixed_model: Model | str | None = None) -> Team:
    if team.could_use_default_model():
        return team.with_default_model(fixed_model or default_model())
    return team


def check_start(team: Team, start: RunStarted) -> None:
    with files.reading(files.among(start.files)):
        refuse(list(team.start_problems(start)))
    for name, value in start.model_dump(exclude_defaults=True).items():
        refuse_if_too_large(f"the {name}", jsontext.encode(value))


def checked_frozen(team: Team, *, is_embedded: bool) -> StoredTeam:
    stored = _frozen(team)
    refuse_if_too_large("the team", stored.body)
    if stored.local and not is_embedded:
        listed = ", ".join(
            f"{getattr(function, '__qualname__', code.name_of(function))} (at {path})"
            for path, function in stored.local.items()
        )
        raise CodeError(
            f"workers can't import {listed}. Lambdas, closures, partials and bound methods run "
            "only with no broker: define a function at the top level of a module. Assign another "
            "framework's tool or agent to a name there.",
            code="LOCAL_CODE",
        )
    return stored


def refuse_non_budget(budget: object) -> None:
    if not isinstance(budget, Budget | None):
        raise UsageError(
            f"{budget!r:.80} is not a budget. Give Budget(usd=, tokens=, model_calls=)."
        )


def check_budget(budget: Budget | None, team: Team) -> None:
    refuse_non_budget(budget)
    if budget and budget.usd is not None:
        for _, part in walk(team):
            if isinstance(part, Model) and not has_price(part):
                failure = unknown_price(part.name)
                raise UsageError(failure.message, code=failure.code)


def refuse_if_too_large(what: str, encoded: str) -> None:
    if problem := jsontext.size_problem(encoded):
        raise UsageError(f"{what}: {problem}", code="TOO_LARGE")


def checked_id(what: str, name: object) -> str:
    try:
        if not isinstance(name, str):
            raise ValueError(f"give text, not a {type(name).__name__}.")
        return checked_name(name)
    except ValueError as error:
        raise UsageError(f"{what}: {error}") from None


def checked_data(what: str, value: Any) -> Any:
    try:
        data = values.as_data(value)
    except ValueError as error:
        raise UsageError(f"{what} can't be stored ({error}). Give JSON data.") from None
    refuse_if_too_large(what, jsontext.encode(data))
    return data


def checked_result(result: Any, what: str = "the result") -> Any:
    """Check a call's result or a typed answer. JSON is enough, as its declared type restores it."""
    try:
        values.fingerprint(result)
        is_data = values.data_problem(result) is None
        with files.refusing():
            return checked_data(what, result if is_data else values.by_its_own_types(result))
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"{what} can't be stored ({error}). Give JSON data.") from None


def checked_dict(what: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(given, Mapping | None) or not all(isinstance(k, str) for k in given or ()):
        raise UsageError(f"{what} must be a dict with text keys.")
    return {key: checked_data(f"{what}[{key!r}]", value) for key, value in (given or {}).items()}
