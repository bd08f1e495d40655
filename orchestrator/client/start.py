"""The start of a run: a caller's arguments are checked, and the run is stored."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.client.backend import Backend
from orchestrator.client.ids import generated_id
from orchestrator.client.run import Run
from orchestrator.code.origin import Origin
from orchestrator.core.children import DEFAULT_CONCURRENCY, Item, checked_concurrency, items_in
from orchestrator.core.definitions.model import ECHO, Model, as_model
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import DefinitionChanged, NoWorkers, RunNotFound, UsageError
from orchestrator.core.events import RunStarted
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import refs_of
from orchestrator.core.messages import Message
from orchestrator.core.settings import default_model
from orchestrator.engine.run import admission, controls, item_admission, submissions
from orchestrator.engine.run.admission import RunOptions, checked_id
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.placement import placement_of
from orchestrator.queries.activity import is_unserved
from orchestrator.store.transaction import Transaction
from orchestrator.teamfiles import loader
from orchestrator.teams.batch.definition import Batch

_SECONDS_TO_BEGIN_WAITING = 3


@dataclass(frozen=True)
class StartOptions:
    to_wait: bool = False
    executes_at_once: bool = False
    """With `to_wait` and no broker, the run need not wait for its caller to begin waiting."""
    connection: Any = None
    source: str | None = None
    """The file or `module:name` from which the team can be loaded again."""
    model: str | None = None
    """This replaces the models of a team that is given by name."""
    history: Sequence[Message] = ()
    """Messages that its agents are shown, and that no conversation keeps."""
    id_is_generated: bool = False
    """The given `run_id` was generated beforehand, as the console's form does."""


def start(
    backend: Backend,
    client: object,
    team: Team | str,
    task: str | None,
    options: RunOptions,
    how: StartOptions,
) -> Run:
    """Store the run, or find the one with its id."""
    settings, embedded = backend.settings, backend.settings.broker_url is None
    outer_tx = None if how.connection is None else backend.join(how.connection)
    origin = None
    if isinstance(team, str):
        team, origin = _registered(backend, outer_tx, team)
        team = team.with_model(how.model) if how.model else team
    each = options.get("each")
    if each is None and options.get("concurrency") is not None:
        raise UsageError("concurrency is for a batch. Give `each` too, or remove it.")
    shared = options if each is None else options | {"inputs": None}
    team, started = admission.checked_request(team, task, shared)
    given_id = options.get("run_id")
    run_id = generated_id() if given_id is None else checked_id("run_id", given_id)
    needs_default = given_id is not None and team.could_use_default_model()
    fixed_model, items = _model_of(backend, run_id) if needs_default else None, None
    files_of_items: list[FileRef] = []
    if each is not None:
        team = admission.with_default_model(team, fixed_model)
        team, started, items, files_of_items = _as_batch(team, task, options)
    team, stored = admission.admit(team, started, settings, fixed_model)
    admission.check_budget(options.get("budget"), team)
    placement, functions = placement_of(options, settings)
    functions |= stored.functions
    more = {"history": tuple(how.history), "tasks_given": options.get("tasks") is not None}
    submission = submissions.Submission(
        run_id,
        team,
        stored,
        started.model_copy(update=more),
        placement,
        (origin or _origin_of(how.source).with_functions(functions)).encode(),
        reserve_for=_SECONDS_TO_BEGIN_WAITING if how.to_wait and embedded and not origin else 0,
        id_is_generated=given_id is None or how.id_is_generated,
        items=items,
        files_of_items=files_of_items,
    )

    run = Run(backend, client, run_id, functions)
    may_begin = how.executes_at_once and submission.reserve_for > 0
    if may_begin and run._execution.begin_new(submission):  # noqa: SLF001
        submitted = submissions.Submitted(run_id, is_new=True)
    elif outer_tx is None:
        submitted = submissions.submit(backend.engine, submission)
    else:
        submitted = submissions.submit_within(backend.engine, outer_tx, submission)
    run_id = submitted.run_id
    if not submitted.has_that_definition:
        message = (
            f"run {run_id!r} was started from a different definition of {team.name!r}, and "
            "keeps that one. Use a new id to run the changed team, or `amend` this run with it."
        )
        warnings.warn(DefinitionChanged(message), stacklevel=4)
    if stored.local or placement.is_local:
        backend.local_functions[run_id] = {**backend.local_functions.get(run_id, {}), **functions}
    if how.to_wait and not submitted.is_new:
        backend.engine.change(run_id, controls.recover)
    needs_a_worker = embedded and backend.expects_workers and not how.to_wait
    if needs_a_worker and outer_tx is None and backend.read(run_id, is_unserved):
        message = (
            "no worker serves this database, so nothing happens until one starts "
            "(`orchestrator worker`) or you wait for the run (`orchestrator wait`)."
        )
        warnings.warn(NoWorkers(message), stacklevel=4)
    return run if run.id == run_id else Run(backend, client, run_id, functions)


def _as_batch(
    team: Team, task: str | None, options: RunOptions
) -> tuple[Team, RunStarted, list[str], list[FileRef]]:
    """Return a batch's own team and first event, and its children's first events and files."""
    if options.get("agent") is not None:
        raise UsageError(
            "a batch takes no `agent`. List first in the team the one that is to start."
        )
    given, inputs = options.get("concurrency"), options.get("inputs") or {}
    batch = Batch.of(team, checked_concurrency(DEFAULT_CONCURRENCY if given is None else given))
    if not isinstance(inputs, Mapping):
        raise UsageError("inputs must be a dict with text keys.")
    common = {name: options.get(name) for name in ("state", "messages", "sender")}
    items = items_in("each", options["each"])
    shared = Item(task, inputs, refs_of(options.get("files")))
    starts, files = item_admission.checked_starts("each", team, items, common, shared)
    each = {"items": len(starts), "digest": item_admission.digest_of(starts)}
    return batch, RunStarted(each=each), starts, files


def _origin_of(source: str | None) -> Origin:
    if not source or loader.holds_a_team(source):
        return Origin(source=source)
    return Origin(source=source).with_modules([source.rpartition(":")[0]])


def _registered(backend: Backend, outer_tx: Transaction | None, name: str) -> tuple[Team, Origin]:
    def find(engine: Engine, tx: Transaction) -> tuple[Team, Origin]:
        team, origin = admission.registered_team(engine, tx, name)
        return team, replace(origin, registered=True)

    checked_id("the team's name", name)
    if outer_tx is not None:
        return find(backend.engine, outer_tx)
    if not backend.has_database:
        raise admission.not_registered(name, [])
    return backend.query(lambda tx: find(backend.engine, tx))


def _model_of(backend: Backend, run_id: str) -> Model | str | None:
    """Return the default model that was fixed into a run, if there is such a run.

    It returns None if only one of that model and today's default is `echo`, since a dry run would
    otherwise pass for a real one.
    """
    fixed, today = None, default_model()
    with contextlib.suppress(RunNotFound):
        if backend.has_database:
            fixed = backend.read(
                run_id, lambda tx, row: backend.engine.team(tx, row.definition).model
            )
    return fixed if _is_echo(fixed) == _is_echo(today) else None


def _is_echo(model: Model | str | None) -> bool:
    return model is not None and as_model(model).name == ECHO
