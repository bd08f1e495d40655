"""The pages and forms of tenants: their list, one's limits, and its erasure."""

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import Json

from orchestrator.client.limit_changes import figures_of
from orchestrator.client.operator import OperatorClient
from orchestrator.client.tenants import name_or_every
from orchestrator.console import bodies, filters, phrases
from orchestrator.console.addresses import TheClient, TheTenant, tenant_path
from orchestrator.console.forms import Fields, Form, filled, go, read
from orchestrator.console.renderer import page
from orchestrator.core.errors import ConflictError, UsageError
from orchestrator.core.tenants import EVERY_TENANT, Period

router = APIRouter(include_in_schema=False)

_ROWS = 50


class _Figures(bodies.Limits):
    max_running: bodies.Places | None = None
    per: Period | None = None


class _Shown(bodies.Body):
    """The limits that the sender had seen."""

    was: Json[_Figures]
    """What the form was filled with."""
    over: Json[_Figures] | None = None
    """What a conflict then showed them."""


@router.get("/tenants")
def tenants(
    request: Request, client: TheClient, after: str | None = None, name: str = ""
) -> Response:
    """With `name`, go to that tenant, which needn't have a run or a limit yet."""
    error = None
    try:
        if wanted := filters.tenant_in(name):
            return RedirectResponse(tenant_path(name_or_every(wanted)), 303)
    except UsageError as mistake:
        error = phrases.of(mistake)
    found = client.tenants(limit=_ROWS + 1, after=after)
    return page(
        request,
        "tenants.html",
        422 if error else 200,
        error=error,
        name=name,
        tenants=found[:_ROWS],
        default=client.tenant(EVERY_TENANT),
        after=after,
        following=found[_ROWS:] and urlencode({"after": found[_ROWS - 1].name}),
    )


@router.get("/tenants/{tenant}")
def one_tenant(
    request: Request, client: TheClient, name: TheTenant, saved: bool = False
) -> Response:
    return _tenant_page(request, client, name, saved=saved)


@router.post("/tenants/{tenant}/limits")
def set_limits(
    request: Request, client: TheClient, form: Form, name: TheTenant, remove: bool = False
) -> Response:
    """Only the boxes that the sender has changed are saved, and only over limits they have seen."""
    shown = read(_Shown, filled(form, "was", "over"))
    was, changes = dict(shown.was), dict.fromkeys(_Figures.model_fields)
    try:
        if not remove:
            typed = read(_Figures, filled(form, *_Figures.model_fields))
            changes = {key: value for key, value in typed if value != was[key]}
            _refuse_a_lone_period(changes, typed)
        if changes:
            client.change_limits(name, changes, expected=dict(shown.over or shown.was))
    except RequestValidationError as error:
        return _tenant_page(request, client, name, 422, form, phrases.of_fields(error.errors()))
    except UsageError as error:
        return _tenant_page(request, client, name, 422, form, phrases.of(error))
    except ConflictError:
        return _tenant_page(request, client, name, 409, form)
    return go(request, tenant_path(name) + "?saved=true" * bool(changes))


def _refuse_a_lone_period(changes: dict[str, Any], typed: _Figures) -> None:
    if changes.get("per") and all(getattr(typed, name) is None for name in phrases.LIMITS):
        raise UsageError("Period: it is that of a budget. Fill in an amount, or choose “all time”.")


def _tenant_page(
    request: Request,
    client: OperatorClient,
    name: str,
    status: int = 200,
    typed: Fields | None = None,
    error: str | None = None,
    *,
    saved: bool = False,
) -> Response:
    tenant = client.tenant(name)
    figures = figures_of(tenant)
    now = _Figures.model_construct(**figures).model_dump_json()
    texts = {key: str(it).removesuffix(".0") for key, it in figures.items() if it is not None}
    return page(
        request,
        "tenant.html",
        status,
        tenant=tenant,
        default=client.tenant(EVERY_TENANT),
        form=typed or texts | {"was": now},
        now=now,
        error=error,
        is_conflict=status == 409,
        saved=saved,
    )


@router.get("/tenants/{tenant}/erase")
def erasure_form(request: Request, client: TheClient, name: TheTenant) -> Response:
    return _erasure_page(request, client, name)


@router.post("/tenants/{tenant}/erase")
def erase(request: Request, client: TheClient, form: Form, name: TheTenant) -> Response:
    if (typed := form.get("name", "")).strip() != name.strip():
        error = "That is not this tenant's name, so nothing was erased."
        return _erasure_page(request, client, name, typed, error)
    return page(request, "erasure.html", name=name, erased=client.erase(name), is_done=True)


def _erasure_page(
    request: Request, client: OperatorClient, name: str, typed: str = "", error: str | None = None
) -> Response:
    shown = {"erased": client.erase(name, dry_run=True), "typed": typed, "error": error}
    return page(request, "erasure.html", 422 if error else 200, name=name, is_done=False, **shown)
