"""Errors in the shape that OpenAI's clients read."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from orchestrator.core import jsontext

_THEIR_CODES = {
    "TEAM_NOT_FOUND": "model_not_found",
    "UNAUTHORIZED": "invalid_api_key",
    "UNSUPPORTED": "unsupported_parameter",
}
_TYPES = {401: "authentication_error", 403: "permission_error", 424: "run_error"}


def body(status: int, code: str, message: str, details: Mapping[str, Any]) -> dict[str, Any]:
    places = (each["field"].removeprefix("body.") for each in details.get("problems", ()))
    fields = (place for place in places if place[:1].isalpha())  # broken JSON has only an offset
    error = {
        "message": message,
        "type": _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error"),
        "param": "model" if code == "TEAM_NOT_FOUND" else details.get("param", next(fields, None)),
        "code": _THEIR_CODES.get(code, code),
    }
    return {"error": error | {key: details[key] for key in ("run_id",) if key in details}}


def response(
    status: int, code: str, message: str, headers: Mapping[str, str], details: Mapping[str, Any]
) -> Response:
    status = 400 if status == 422 else status
    # Only an outage is worth another try, and that try joins the run if there is one.
    retry = {"X-Should-Retry": "true" if status == 503 else "false"}
    text = jsontext.portable(body(status, code, message, details))
    return Response(text, status, {**headers, **retry}, "application/json")
