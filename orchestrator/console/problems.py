"""Errors as responses: problem JSON (RFC 9457) from the API, OpenAI's shape, or a page."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from orchestrator.console import addresses, mounts, phrases
from orchestrator.console.protocols.completions import errors as openai_errors
from orchestrator.console.renderer import page
from orchestrator.core import jsontext
from orchestrator.core.errors import ConflictError, OrchestratorError, StorageError

MEDIA_TYPE = "application/problem+json"
_BY_CODE = {
    **dict.fromkeys(("RUN_NOT_FOUND", "REQUEST_NOT_FOUND", "TEAM_NOT_FOUND"), 404),
    **dict.fromkeys(("NESTED_NOT_FOUND", "NOT_FOUND"), 404),
    "TOO_LARGE": 413,
    "CSRF": 403,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    details: dict[str, Any]


def is_api(request: Request) -> bool:
    return f"{mounts.inside(request)}/".startswith(("/api/", "/v1/"))


def problem(
    request: Request,
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    details: dict[str, Any] | None = None,
) -> Response:
    if f"{mounts.inside(request)}/".startswith("/v1/"):
        return openai_errors.response(status, code, detail, headers or {}, details or {})
    title = HTTPStatus(status).phrase
    body = Problem(title=title, status=status, code=code, detail=detail, details=details or {})
    if is_api(request):
        return Response(jsontext.portable(body.model_dump()), status, headers, MEDIA_TYPE)
    response = page(
        request,
        "problem.html",
        status,
        problem=body,
        words=phrases.sentence(detail),
        typed=getattr(request.state, "typed", None),
        arguments=getattr(request.state, "arguments", None),
        fork_at=getattr(request.state, "fork_at", None),
        back=None if code == "RUN_NOT_FOUND" else addresses.run_of(request),
    )
    response.headers.update(headers or {})
    return response


def status_of(error: OrchestratorError) -> int:
    if isinstance(error, StorageError):
        return 503
    return 409 if isinstance(error, ConflictError) else _BY_CODE.get(error.code, 422)


def install(app: FastAPI) -> None:
    for kind in (OrchestratorError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _respond)
    app.add_exception_handler(Exception, _respond)  # which the server also logs


def _respond(request: Request, error: Exception) -> Response:
    match error:
        case OrchestratorError():
            detail = str(error) if is_api(request) else phrases.of(error)
            return problem(request, status_of(error), error.code, detail, None, error.details)
        case RequestValidationError() if not is_api(request):
            return problem(request, 422, "INVALID_USAGE", phrases.of_fields(error.errors()))
        case RequestValidationError():
            # Without the input, which may be of any size.
            found = [
                {"field": ".".join(map(str, each["loc"])), "message": each["msg"]}
                for each in error.errors()[:20]
            ]
            detail = "; ".join(f"{each['field']}: {each['message']}" for each in found)
            return problem(request, 422, "INVALID_USAGE", detail, None, {"problems": found})
        case HTTPException(status_code=400):
            detail = "the body can't be read. Send JSON, in UTF-8."
            if isinstance(error.__cause__, RecursionError):
                detail = f"the body is nested too deep. The limit is {jsontext.MAX_DEPTH} levels."
            return problem(request, 422, "INVALID_USAGE", detail)
        case HTTPException(status_code=404, detail="Not Found") if not is_api(request):
            return problem(request, 404, "NOT_FOUND", "The console has no page at this address.")
        case HTTPException(status_code=405) if not is_api(request):
            detail = "This address can't be used in that way. Use the console's links and buttons."
            return problem(request, 405, "METHOD_NOT_ALLOWED", detail, error.headers)
        case HTTPException(status_code=status):
            code = "TOO_LARGE" if status == 413 else HTTPStatus(status).name
            return problem(request, status, code, error.detail, error.headers)
    return problem(request, 500, "INTERNAL_ERROR", "this is a bug. The server's log has its trace.")
