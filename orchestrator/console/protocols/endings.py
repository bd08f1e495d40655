"""Why a halted run has no answer."""

from orchestrator.client.client import explain, failure_of
from orchestrator.core.events import Failure
from orchestrator.core.result import Result

_BY_AN_OPERATOR = Failure(code="RUN_PAUSED", message="an operator paused it, and can resume it.")


def failure_in(result: Result) -> Failure | None:
    """None if the run has completed, or waits."""
    if result.status not in ("failed", "cancelled", "paused"):
        return None
    failure = failure_of(result) or _BY_AN_OPERATOR
    return Failure(code=failure.code, message=explain(result, failure))
