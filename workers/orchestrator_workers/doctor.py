"""The checks of `orchestrator doctor`, which change nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.client.backend import open_database
from orchestrator.code.registry import code_of
from orchestrator.core import jsontext
from orchestrator.core.errors import CodeError, StorageError, describe
from orchestrator.core.queues import DEFAULT_QUEUE
from orchestrator.core.secrets import without_password
from orchestrator.core.settings import Settings
from orchestrator.core.text import excerpt
from orchestrator.engine.run import stored_team
from orchestrator.queries import overview
from orchestrator.store import runs, schema, searches
from orchestrator.store.transaction import Transaction
from orchestrator_workers.open_approvals import OpenApproval, ToolNotFound, misfit, open_approvals
from orchestrator_workers.served_code import ServedCode, load_code


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str


def examine(code: Sequence[str]) -> Iterator[Finding]:
    settings, served = Settings.load(), load_code(code) if code else None
    database = open_database(settings)
    if settings.broker_url:
        yield _broker(settings.broker_url)
    try:
        if database.file and not database.file.exists():
            raise StorageError(f"there is no file {database}. Set ORCHESTRATOR_DATABASE_URL.")
        version = database.read(schema.version_in, patience=2)
    except StorageError as error:
        yield Finding("database", False, str(error))
        return
    yield Finding("database", True, str(database))
    try:
        schema.check(database, version)
    except StorageError as error:
        yield Finding("schema", False, str(error))
        return
    yield Finding("schema", True, schema.HEAD)
    yield from database.read(lambda tx: [*_workers(tx, settings), *_code(tx, served)])
    if served is not None:  # outside the transaction, since this runs the user's validators
        yield from _approvals(database.read(open_approvals), served)


def _broker(url: str) -> Finding:
    from orchestrator.engine.transport.broker import CeleryDispatcher, celery_app

    try:
        CeleryDispatcher(celery_app(url), [DEFAULT_QUEUE]).lengths()
    except Exception as error:
        return Finding(
            "broker", False, f"{without_password(url)} can't be reached ({describe(error)})."
        )
    return Finding("broker", True, without_password(url))


def _workers(tx: Transaction, settings: Settings) -> Iterator[Finding]:
    count = len(searches.live_workers(tx))
    if not (count or settings.broker_url):
        yield Finding(
            "workers", True, "none; with no broker, runs execute where they are waited for"
        )
        return
    yield Finding(
        "workers", count > 0, f"{count} live" if count else "none. Start `orchestrator worker`."
    )
    unserved = [queue for queue in overview.queues(tx) if queue.ready and not queue.workers]
    for queue in unserved:
        cure = f"Start `orchestrator worker --queues {queue.name}`."
        yield Finding(
            "queues", False, f"{queue.ready} steps wait on {queue.name}, unserved. {cure}"
        )
    if not unserved:
        yield Finding("queues", True, "all that have work are served")


def _code(tx: Transaction, served: ServedCode | None) -> Iterator[Finding]:
    if served is None:
        return
    needed: dict[tuple[str, str], tuple[int, str]] = {}
    for used in searches.unfinished_definitions(tx):
        team = stored_team.thaw(runs.definition(tx, used.definition))
        names = code_of(team)
        if notify := jsontext.decode(used.notify or "{}").get("function"):
            names[notify] = notify
        for name, shown in names.items():
            try:
                served.registry.resolve(name, team.name)
            except CodeError:
                count, _ = needed.get((shown, team.name), (0, ""))
                needed[shown, team.name] = count + used.runs, used.example
    for (name, team_name), (count, example) in sorted(needed.items()):
        yield Finding(
            "code",
            False,
            f"{name} is missing, and {count} unfinished runs use it, such as {example}. "
            f"Name its module in CODE, or a team {team_name!r} that has it.",
        )
    if not needed:
        yield Finding("code", True, "every unfinished run has its functions")


def _approvals(waiting: list[OpenApproval], served: ServedCode) -> Iterator[Finding]:
    misfits, unknown = defaultdict(list), set()
    for call in waiting:
        try:
            if problem := misfit(call, served.registry):
                misfits[call.team.name, call.tool].append((call, problem))
        except ToolNotFound:
            unknown.add(call.tool)
    for found in misfits.values():
        call, problem = found[0]
        yield Finding(
            "approvals",
            False,
            f"{len(found)} open approvals no longer fit {call.tool}, such as {call.request} of run "
            f"{call.run_id} ({excerpt(problem, 300)}). Approving one would pause its run. "
            "Reply to them before you deploy, or have the tool take their arguments.",
        )
    if unknown:
        names = ", ".join(sorted(unknown))
        yield Finding("approvals", True, f"not checked for tools that CODE doesn't show: {names}")
    elif not misfits:
        yield Finding("approvals", True, "every open one fits its tool")
