"""OpenTelemetry's own settings decide which runs are traced, and whether spans are exported."""

from collections import Counter

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestrator import Agent, Crew, StepError
from orchestrator.engine.step import telemetry
from orchestrator.testing import IsolatedClient
from tests.agents.mcp_teams import crew, stdio


@pytest.fixture
def traced(monkeypatch):
    """Runs a team under a provider that is made from the variables, and gives its spans."""

    def traced(team, runs=1):
        provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        monkeypatch.setattr("mcp.shared._otel._tracer", provider.get_tracer("mcp"))
        with IsolatedClient() as client:
            for _ in range(runs):
                client.run(team, "Go")
        return exporter.get_finished_spans()

    return traced


def address() -> str:
    return "postgresql://shop:hunter2@db"


TEAM = Crew("c", agents=[Agent("ann", policy=lambda ctx: ctx.call(address))])


@pytest.mark.parametrize(
    ("sampler", "ratio", "runs", "traces"),
    [
        ("parentbased_traceidratio", "0", 1, [0]),
        ("parentbased_traceidratio", "0.5", 20, range(1, 20)),
        ("parentbased_always_off", "", 1, [0]),
        ("parentbased_always_on", "", 1, [1]),
    ],
)
def test_the_sampler_decides_for_whole_runs(monkeypatch, traced, sampler, ratio, runs, traces):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", ratio)

    spans = traced(TEAM, runs)

    sizes = Counter(span.context.trace_id for span in spans)
    assert len(sizes) in traces and set(sizes.values()) <= {2}


@pytest.mark.parametrize(
    ("exporter", "exports"),
    [("none", False), ("console", False), ("", True), ("zipkin,otlp", True)],
)
def test_spans_are_exported_only_by_the_exporter_named(monkeypatch, exporter, exports):
    providers = []
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    monkeypatch.setattr(trace, "set_tracer_provider", providers.append)

    telemetry._configure.__wrapped__()

    assert len(providers) == exports
    for provider in providers:
        provider.shutdown()


@pytest.mark.slow
def test_passwords_are_masked_in_spans(monkeypatch, traced):
    def policy(ctx):
        with pytest.raises(StepError):
            ctx.call("reply", error={"code": 1, "message": ctx.call(address)})
        return "Done"

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")

    spans = {span.name: span.to_json() for span in traced(crew(stdio(), policy))}

    assert "shop:***@db" in spans["execute_tool address"]
    assert "shop:***@db" in spans["MCP send tools/call reply"]
    assert "hunter2" not in str(spans)
