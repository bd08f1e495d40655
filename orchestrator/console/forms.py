"""The forms: signing in, starting a run, steering one, and replying to a request."""

from functools import partial
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from orchestrator.client.ids import generated_id
from orchestrator.client.operator import OperatorClient
from orchestrator.client.start import StartOptions
from orchestrator.console import access, bodies, cards, filters, phrases
from orchestrator.console.addresses import (
    ShownRun,
    TheClient,
    TheRun,
    is_in_place,
    local,
    request_path,
    run_path,
)
from orchestrator.console.mounts import at
from orchestrator.console.problems import status_of
from orchestrator.console.renderer import page
from orchestrator.core import jsontext
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.definitions.inputs import Entered
from orchestrator.core.errors import ConflictError, OrchestratorError, UsageError
from orchestrator.core.waits import read_signal_data
from orchestrator.engine.run import forks
from orchestrator.engine.run.admission import RunOptions, checked_id
from orchestrator.queries import run_page, tree_requests

Fields = dict[str, str]
BodyT = TypeVar("BodyT", bound=bodies.Body)


async def _fields(request: Request) -> Fields:
    try:
        pairs = parse_qsl((await request.body()).decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise UsageError("the form holds bytes that aren't text. Send it as UTF-8.") from None
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


async def _checked_fields(request: Request) -> Fields:
    fields, csrf = await _fields(request), request.state.visitor.csrf
    typed = (fields.get(name) for name in ("content", "value", "task"))
    request.state.typed = next(filter(None, typed), None)  # for an error's page
    request.state.arguments = fields.get("arguments")
    if csrf is not None and not access.same(fields.get("csrf", ""), csrf):
        message = "this form is from another session. Reload its page, and send it again."
        raise UsageError(message, code="CSRF")
    return fields


Form = Annotated[Fields, Depends(_checked_fields)]

router = APIRouter(include_in_schema=False)


def go(request: Request, address: str) -> Response:
    """Redirect. A page's own script is only told the address, and decides whether to leave."""
    if is_in_place(request):
        return Response(status_code=204, headers={"Location": local(address)})
    return RedirectResponse(local(address), 303)


def filled(form: Fields, *names: str) -> Fields:
    return {name: form[name] for name in names if form.get(name, "").strip()}


def read(kind: type[BodyT], fields: object) -> BodyT:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _budget(form: Fields) -> Budget | None:
    limits = filled(form, *bodies.Limits.model_fields)
    return read(bodies.Limits, limits).budget() if limits else None


@router.get("/login")
def sign_in_form(request: Request, next: str = "") -> Response:
    return page(request, "login.html", next=next or at("/"), name="", error=None)


@router.post("/login")
def sign_in(request: Request, form: Annotated[Fields, Depends(_fields)]) -> Response:
    name, wanted = form.get("name", "").strip(), form.get("next", "")
    again = partial(page, request, "login.html", next=wanted, name=name)
    try:
        by = checked_id("your name", name or "console")
    except UsageError as error:
        return again(422, error=phrases.of(error))
    if (cookie := request.app.state.tokens.sign_in(form.get("token", "").strip(), by)) is None:
        return again(401, error="That is not this server's token.")
    response = go(request, wanted)
    response.set_cookie(
        access.cookie_name(),
        cookie,
        path=at() or "/",
        max_age=access.SESSION_SECONDS,
        httponly=True,
        samesite="lax",  # so that a link to a run, in a chat or a mail, opens it
        secure=request.url.scheme == "https",
    )
    return response


@router.post("/logout")
def sign_out(request: Request, _: Form) -> Response:
    response = go(request, at("/login"))
    response.delete_cookie(access.cookie_name(), path=at() or "/")
    return response


@router.get("/new")
def submit_form(request: Request, client: TheClient, team: str = "") -> Response:
    return _submit_page(request, client, {"team": team})


@router.post("/new")
def submit(request: Request, client: TheClient, form: Form) -> Response:
    task, run_id = filled(form, "task").get("task"), form.get("run_id", "").strip()
    try:
        options = RunOptions(
            inputs=_inputs(form),
            run_id=checked_id("Run id", run_id) if run_id else None,
            budget=_budget(form),
            tenant=filters.tenant_in(form.get("tenant", "")),
        )
        how = StartOptions(id_is_generated=run_id == form.get("offered_id"))
        run = client.start(form.get("team", ""), task, options, how)
    except RequestValidationError as error:
        return _submit_page(request, client, form, UsageError(phrases.of_fields(error.errors())))
    except OrchestratorError as error:
        return _submit_page(request, client, form, error)
    return go(request, run_path(run.id))


def _inputs(form: Fields) -> Fields:
    """What was typed for the inputs. An optional one that was left empty takes its default."""
    fields = ((*key.partition(".")[::2], text) for key, text in form.items())
    return {
        name: Entered(text)
        for group, name, text in fields
        if group == "input" or (group == "optional" and text)
    }


def _submit_page(
    request: Request, client: OperatorClient, form: Fields, error: OrchestratorError | None = None
) -> Response:
    registered = client.teams()
    teams = {name: bodies.TeamInfo.of(team) for name, team in registered.items()}
    chosen = form.get("team") or next(iter(teams), "")
    offered = generated_id()  # it is in the form, so that sending that twice makes one run
    return page(
        request,
        "new.html",
        status_of(error) if error else 200,
        teams=teams.values(),
        team=teams.get(chosen),
        definition=registered.get(chosen),
        form={"run_id": offered, "offered_id": offered} | form,
        error=error and phrases.of(error),
        workers=client.workers(),
    )


@router.post("/runs/{run_id}/pause")
def pause(request: Request, _: Form, run: ShownRun) -> Response:
    run.pause()
    return go(request, run_path(run.id))


@router.post("/runs/{run_id}/resume")
def resume(request: Request, client: TheClient, form: Form, run: ShownRun) -> Response:
    budget = _budget(form)
    if spent := client.backend.read(run.id, partial(run_page.spent_limits, change=budget)):
        used = " and ".join(phrases.amount(name, amount) for name, amount in spent.items())
        raise UsageError(f"the run has used {used}. Give a limit above that to resume it.")
    run.resume(budget=budget)
    return go(request, run_path(run.id))


@router.post("/runs/{run_id}/cancel")
def cancel(request: Request, _: Form, run: ShownRun) -> Response:
    run.cancel()
    return go(request, run_path(run.id))


@router.post("/runs/{run_id}/fork")
def fork(request: Request, client: TheClient, form: Form, run: ShownRun) -> Response:
    wanted = read(bodies.Forking, filled(form, "at", "repeat_effects"))
    request.state.fork_at = wanted.at  # for the form with which an error offers to go ahead
    if forks.would_be_idle(client.backend.engine, run.id, wanted.at):
        raise UsageError(
            "a fork from here would do nothing, since the run had no work left at that point. "
            "Use “Fork here” on an earlier message."
        )
    return go(request, run_path(run.fork(**dict(wanted)).id))


@router.post("/runs/{run_id}/messages")
def send_message(request: Request, form: Form, run: ShownRun) -> Response:
    if not filled(form, "content"):
        raise UsageError("the message is empty. Write something.")
    run.send(form["content"])
    return go(request, f"{run_path(run.id)}#end")


@router.post("/runs/{run_id}/signals")
def send_signal(request: Request, form: Form, run: ShownRun) -> Response:
    name, text = form.get("name", "").strip(), form.get("value", "").strip()
    if not name:
        raise UsageError("the signal has no name. Write the one that the run waits for.")
    # The same form, sent twice, is one signal. With other words in it, it is another.
    key = jsontext.digest([form.get("offered_id") or generated_id(), name, text])
    run.signal(name, read_signal_data(text) if text else None, key)
    return go(request, run_path(run.id))


@router.post("/runs/{run_id}/requests/{request_id}")
def reply(
    request: Request, client: TheClient, form: Form, run: TheRun, request_id: str
) -> Response:
    """Reply to a request, and show its card, which says what has become of it."""
    find = partial(tree_requests.find, client.backend.engine, request_id=request_id)
    asked = client.backend.read(run.id, find)
    if form.get("key", asked.key) != asked.key:
        message = "the run that asked this is gone, and another has its id. Nothing was sent."
        raise ConflictError(message, code="REQUEST_CLOSED")
    by, is_first = request.state.visitor.name, False
    text, arguments = form.get("value", ""), form.get("arguments", "")
    if asked.is_open:
        given = cards.reply(asked, form.get("decision", ""), text, by, arguments)
        try:
            is_first = given.give(run, request_id)
        except ConflictError as error:
            if error.code != "REQUEST_CLOSED":
                raise
        asked = client.backend.read(run.id, find)
    if asked.is_open:
        message = "its deadline has passed, so its default stands. Your reply changed nothing."
        raise ConflictError(message, code="REQUEST_CLOSED")
    if is_first and not is_in_place(request):
        return go(request, request_path(asked))
    unsent = {} if is_first else {"typed": text, "edits": cards.edits_in(asked, arguments)}
    status = 200 if is_first else 409
    return page(request, "request.html", status, asked=asked, is_late=not is_first, **unsent)
