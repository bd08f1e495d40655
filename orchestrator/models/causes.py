"""Translating the provider library's errors into ours."""

import json
import re

from pydantic_ai import exceptions as lib

from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import StepError, describe
from orchestrator.core.exchange import Garbled, Overflow, Unavailable
from orchestrator.core.secrets import without_password
from orchestrator.models import failures
from orchestrator.models.providers import Endpoint

_TEMPORARY = (
    lib.ModelConnectionError,
    lib.ModelEmptyResponseError,
    lib.ModelRateLimitError,
    lib.ModelRequestTimeout,
    lib.ModelServerError,
    lib.ModelUnavailableError,
    TimeoutError,
    ConnectionError,
)


def failed(model: Model, endpoint: Endpoint, said: str) -> str:
    where = f" at {without_password(endpoint.url)}" if endpoint.url else ""
    return f"{model.name}{where} failed ({endpoint.redact(said)[:1000]})."


def translated(error: Exception, model: Model, endpoint: Endpoint) -> BaseException:
    status, said = _status_and_words(error)
    what, retry_after = failed(model, endpoint, said), _retry_after(error)

    if isinstance(error, lib.ModelContextWindowExceededError):
        return Overflow(what)
    if isinstance(error, lib.ModelQuotaExceededError):
        status = 402
    elif isinstance(error, lib.ModelAuthenticationError) and status != 403:
        status = 401
    if status and status >= 400:
        ours = failures.of_status(status, what, retry_after, said=said, key_cure=endpoint.key_cure)
        if isinstance(ours, Unavailable) and _was_accepted(error):
            ours.was_sent = True
        return ours
    if isinstance(error, _TEMPORARY) or _broke_off(error):
        return Unavailable(what, retry_after, was_sent=not _is_unsent(error))
    message = f"{what} Check its base URL and settings."
    is_answered = isinstance(error, lib.ModelAPIError) and not isinstance(error, lib.UserError)
    return Garbled(message) if is_answered else StepError(message, code=Garbled.code)


def _status_and_words(error: Exception) -> tuple[int | None, str]:
    if isinstance(error, lib.ModelHTTPError):
        return error.status_code, f"HTTP {error.status_code}: {error.body}"
    body = getattr(error, "body", None)
    if not (isinstance(body, dict) and (inner := body.get("error"))):
        return None, describe(error)
    # A gateway that has sent its 200 already can only put the status into the body.
    code = str(inner.get("code") if isinstance(inner, dict) else None)
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 500, f"HTTP 200: {inner}"


def _was_accepted(error: Exception) -> bool:
    """Whether the provider had accepted the request before it failed."""
    return getattr(error, "in_stream", False) or not isinstance(error, lib.ModelHTTPError)


def _broke_off(error: Exception) -> bool:
    """Whether the reply stops inside its JSON, or reports an error of no known kind."""
    if not isinstance(error, lib.ModelAPIError) or isinstance(error, lib.ModelRequestRejectedError):
        return False
    if isinstance(cause := error.__cause__, json.JSONDecodeError):
        return cause.doc.lstrip()[:1] in ("{", "")
    return bool(error.in_stream or error.provider_error_code or error.provider_error_type)


def _is_unsent(error: BaseException | None) -> bool:
    """Whether the request was never sent. It goes by name: each SDK has its own HTTP library."""
    unsent = ("ConnectError", "ConnectTimeout", "PoolTimeout")
    while error is not None and type(error).__name__ not in unsent:
        error = error.__cause__
    return error is not None


def _retry_after(error: Exception) -> float | None:
    """The seconds to wait. Some servers give a fraction, which the library doesn't accept."""
    header = (getattr(error, "headers", None) or {}).get("retry-after", "")
    is_fraction = re.fullmatch(r"\d{1,6}\.\d+", header)
    return getattr(error, "retry_after", None) or (float(header) if is_fraction else None)
