"""What logs and traces say of a step. Traces are off unless OpenTelemetry is configured."""

import contextlib
import functools
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from orchestrator.core import jsontext
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.secrets import redacted
from orchestrator.core.step import Outcome
from orchestrator.core.text import encodable, excerpt
from orchestrator.engine.run.children import tree_nonce
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.step.entries import CallIntent
from orchestrator.store.calls import arguments_text

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

logger = logging.getLogger(__name__)

current_step: ContextVar[dict[str, Any] | None] = ContextVar("current_step", default=None)
"""The `run`, `step` and `attempt` that this thread is working on, for log records."""

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_LONGEST_TEXT = 10_000


@contextlib.contextmanager
def working_on(claim: Claim) -> Iterator[None]:
    work, began = claim.work, time.monotonic()
    fields = {"run": claim.run_id, "step": claim.row.number, "attempt": claim.row.attempt}
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": work.agent,
        "gen_ai.conversation.id": claim.run_id,
        **{f"orchestrator.{key}": value for key, value in fields.items()},
        **({"orchestrator.parent_run": parent} if (parent := claim.run_row.parent_id) else {}),
        **({"orchestrator.tenant": tenant} if (tenant := claim.run_row.tenant) else {}),
        "orchestrator.work": work.type,
        "orchestrator.task": work.task or "",
        "orchestrator.worker": claim.host.id,
    }
    token = current_step.set(fields)
    try:
        with _span(f"invoke_agent {work.agent}", attributes, nonce=tree_nonce(claim.nonce)):
            yield
    finally:
        logger.info("%s by %s took %.3f s", work.type, work.agent, time.monotonic() - began)
        current_step.reset(token)


def failed(code: str) -> None:
    """Mark the current span as failed. It gets only a code, since a message may quote a user."""
    if _tracer():
        from opentelemetry import trace

        trace.get_current_span().set_attribute("error.type", code)
        trace.get_current_span().set_status(trace.StatusCode.ERROR)


@contextlib.contextmanager
def calling(entry: CallIntent) -> Iterator[Callable[[Outcome], Outcome]]:
    """Open a span for a call, and yield a function that puts the call's outcome on it."""
    if entry.kind not in ("model", "tool") or not _tracer():
        yield lambda outcome: outcome
        return
    provider, _, model = entry.name.partition(":")
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": entry.name}
    if entry.kind == "model":
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider}
        attributes["gen_ai.request.model"] = model or provider
    name = f"chat {model or provider}" if entry.kind == "model" else f"execute_tool {entry.name}"
    with _span(name, attributes) as span:

        def report(outcome: Outcome) -> Outcome:
            span.set_attributes(_of_outcome(entry, outcome))
            return outcome

        try:
            yield report
        except BaseException as error:
            failed(error.code if isinstance(error, OrchestratorError) else type(error).__name__)
            raise


def _of_outcome(entry: CallIntent, outcome: Outcome) -> dict[str, Any]:
    texts: dict[str, Any]
    tokens = {}
    if entry.kind == "model":
        said = outcome.value.get("text", "") if isinstance(outcome.value, dict) else ""
        message = {"role": "assistant", "parts": [{"type": "text", "content": said}]}
        texts = {"gen_ai.output.messages": [message]}
        tokens["gen_ai.usage.input_tokens"] = outcome.usage.input_tokens
        tokens["gen_ai.usage.output_tokens"] = outcome.usage.output_tokens
    else:
        texts = {"gen_ai.tool.call.arguments": arguments_text(entry.request)}
        texts["gen_ai.tool.call.result"] = outcome.value
    if os.environ.get(_CAPTURE, "").lower() != "true":
        return tokens
    return tokens | {
        k: encodable(excerpt(redacted(jsontext.as_text(v)), _LONGEST_TEXT))
        for k, v in texts.items()
    }


@contextlib.contextmanager
def _span(name: str, attributes: dict[str, Any], nonce: str | None = None) -> Iterator[Any]:
    if (tracer := _tracer()) is None:
        yield None
        return
    from opentelemetry import trace

    context = None
    if nonce is not None:  # every worker derives the same trace, so none has to pass it on
        trace_id = int(jsontext.digest([nonce, "trace"]), 16)
        flags = trace.TraceFlags.SAMPLED if _is_sampled(trace_id) else trace.TraceFlags.DEFAULT
        run = trace.SpanContext(trace_id, trace_id >> 64, True, trace.TraceFlags(flags))
        context = trace.set_span_in_context(trace.NonRecordingSpan(run))
    with tracer.start_as_current_span(
        name, context, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        yield span


def _is_sampled(trace_id: int) -> bool:
    """What the sampler would decide for the run's root span, which no process really makes.

    Parent-based samplers follow that decision. One by ratio makes the same on every worker.
    """
    from opentelemetry import context, trace

    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    if sampler is None:  # not the SDK's provider, so it decides for itself
        return True
    return bool(sampler.should_sample(context.Context(), trace_id, "run").decision.is_sampled())


def flush() -> None:
    """Send the spans that are waiting, for a process that won't run its exit handlers."""
    if _tracer():
        from opentelemetry import trace

        getattr(trace.get_tracer_provider(), "force_flush", lambda: None)()


def _tracer() -> "Tracer | None":
    _configure()
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    is_unset = isinstance(provider, trace.ProxyTracerProvider)
    return None if is_unset else provider.get_tracer("orchestrator")


@functools.cache
def _configure() -> None:
    """Export by OTLP if the standard variables name an endpoint and no other exporter.

    A tracer provider that the program has set is left alone.
    """
    if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT") for part in ("", "TRACES_")):
        return
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    if not any(name.strip().startswith("otlp") for name in exporters.split(",")):
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        logger.warning("an OTLP endpoint is set, but traces need the extra `otel`. Install it.")
        return
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        service = os.environ.get("OTEL_SERVICE_NAME", "orchestrator")
        provider = TracerProvider(resource=Resource.create({"service.name": service}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
