"""A request as an interrupt, and an entry of `resume` as its reply."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError

from orchestrator.agents.structured import reasons
from orchestrator.client.run import Run
from orchestrator.console.protocols.agui.bodies import ResumeEntry
from orchestrator.core.errors import UsageError
from orchestrator.core.requests import Request

BY = "agui"


class _Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    reason: str | None = None
    edited_args: dict[str, Any] | None = Field(default=None, alias="editedArgs")


class _Finding(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: str
    result: Any = None


def interrupt_of(root_id: str, request: Request, call_id: str | None) -> dict[str, Any]:
    """Ids such as `r5` recur in each run of a thread, so an interrupt's also names the run."""
    reason, schema = _reason_and_schema(request)
    found = {
        "id": f"{root_id}/{request.id}",
        "reason": reason,
        "message": request.prompt,
        "toolCallId": call_id,
        "responseSchema": schema,
        "expiresAt": request.deadline and request.deadline.isoformat(),
        "metadata": {"agent": request.agent, "task": request.task},
    }
    return {name: value for name, value in found.items() if value is not None}


def _reason_and_schema(request: Request) -> tuple[str, dict[str, Any]]:
    verdict = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if request.kind == "approval" and request.tool:
        return "tool_call", _object(verdict, "editedArgs", request.arguments_schema)
    if request.kind == "in_doubt":
        decision = {"decision": {"enum": [*request.decisions]}}
        return "orchestrator:in_doubt", _object(decision, "result", request.result_schema or {})
    if request.is_typed:
        reason = "confirmation" if request.is_yes_or_no else "input_required"
        return reason, request.result_schema or {}
    if "approve" in request.decisions:
        return "confirmation", _object(verdict)
    choices = {"enum": [*request.choices]} if request.choices else {}
    return "input_required", {"type": "string", **choices}


def _object(
    properties: dict[str, Any], name: str = "", inner: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Its first property is required. References are relative to the root, so `$defs` go there."""
    schema = {"type": "object", "properties": properties, "required": [*properties][:1]}
    if inner is None:
        return schema
    defined = {key: inner[key] for key in ("$defs", "definitions") if key in inner}
    own = {key: value for key, value in inner.items() if key not in defined}
    return schema | defined | {"properties": properties | {name: own}}


def reply_for(run: Run, request: Request, entry: ResumeEntry) -> Callable[[], object]:
    """Check an entry, and return the function that gives its reply."""
    try:
        return _reply(run, request, entry)
    except ValidationError as error:
        raise UsageError(
            f"the payload for {entry.interrupt_id} does not fit its schema: {reasons(error)}"
        ) from None


def _reply(run: Run, request: Request, entry: ResumeEntry) -> Callable[[], object]:
    payload = entry.payload
    if entry.status == "cancelled":
        # An agent can go on without a call. Without an answer, there is no way on.
        return partial(run.reject, request.id, by=BY) if request.kind == "approval" else run.cancel
    if request.kind == "in_doubt":
        finding = _Finding.model_validate(payload)
        if finding.decision not in request.decisions:
            raise UsageError(f"the decision is one of: {', '.join(request.decisions)}.")
        if finding.decision != "result":
            retry = finding.decision == "retry"
            return partial(run.resolve, request.id, retry=retry, fail=not retry, by=BY)
        if "result" not in finding.model_fields_set:
            raise UsageError("give the call's result as `result`.")
        return partial(
            run.resolve, request.id, result=request.checked_result(finding.result), by=BY
        )
    is_verdict = "approve" in request.decisions and isinstance(payload, dict)
    if request.kind == "input" and not is_verdict:
        return partial(run.answer, request.id, request.checked_answer(payload), by=BY)
    verdict = _Verdict.model_validate(payload)
    reason, edited = verdict.reason or "", verdict.edited_args
    if not verdict.approved:
        return partial(run.reject, request.id, reason, by=BY)
    arguments = None if edited is None else request.checked_arguments(edited)
    return partial(run.approve, request.id, arguments=arguments, note=reason, by=BY)
