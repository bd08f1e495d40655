"""Finding, checking, cleaning up and watching."""

import json
import signal
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator import Client, ConflictError, Task
from orchestrator.testing import IsolatedClient
from tests.support import functions
from tests.support.processes import CODE
from tests.support.provider import call
from tests.support.servers import free_port
from tests.support.teams import brittle_crew, chat_of, crew_of, model_crew, traced_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)
ASKING = ECHO.replace(tasks=[Task("t", "<b>x</b>", human_input=True)])


def ids(runs):
    return " ".join(run.id for run in runs)


def test_runs_are_found_by_filters_and_pages(database_url, client, trace):
    trace.break_("a")
    client.run(ECHO, run_id="ab1", labels={"env": "prod", "by": "kim"})
    client.submit(brittle_crew, run_id="ab2", inputs=trace.inputs, labels={"env": "prod"}).wait()
    client.submit(chat_of(functions.echo), "Go", run_id="Ac%")

    assert ids(client.list(labels={"env": "prod"})) == "ab2 ab1"
    assert ids(client.list(labels={"env": "prod", "by": "kim"})) == "ab1"
    assert ids(client.list(error_code="crew_task_execution_failed", team="crew")) == "ab2"
    assert ids(client.list(status=["pending", "completed"], newer_than="1h")) == "Ac% ab1"
    assert (ids(client.list(older_than="1h")), ids(client.list(limit=1, after="Ac%"))) == (
        "",
        "ab2",
    )


def test_prune_and_delete_never_take_an_unfinished_run(monkeypatch):
    monkeypatch.setattr("orchestrator.engine.run.retention._PRUNED_AT_ONCE", 2)
    with IsolatedClient() as client:
        for n in range(3):
            client.run(ECHO, run_id=f"old{n}")
        client.run(ASKING, run_id="waits")
        client.submit(crew_of(lambda: None), run_id="failed").wait()
        client.advance("31d")
        client.run(ECHO, run_id="new")

        assert (client.prune("30d", dry_run=True), client.prune("30d")) == (3, 3)
        assert ids(client.list()) == "new failed waits"
        assert client.prune("30d", failed=True) == 1
        with pytest.raises(ConflictError, match="Cancel it first"):
            client.get("waits").delete()
        assert client.run(ECHO, run_id="old0", inputs={"other": 1}).status == "completed"


def test_the_commands_of_day_two(shell):
    client = Client()
    for n in "12":
        client.run(ASKING, run_id=f"ask{n}", labels={"n": n})
    client.run(ECHO, run_id="done")

    assert [row["run_id"] for row in shell.run("requests", "--json").json] == ["ask1", "ask2"]
    assert "--after=ask2" in shell.run("list", "--status", "waiting", "--limit", "1").stderr
    assert "filters such as" in shell.run("cancel", code=2).stderr
    assert shell.run("pause", "--team", "crew").stdout == "ask1\nask2\n"
    assert shell.run("cancel", "--label", "n=2").stdout == "ask2\n"
    assert "ask1: waiting" in shell.run("resume", "--status", "paused", code=3).stderr
    assert (
        shell.run("fork", "done", "--at", "1", "--id", "again", "--model", "echo").stdout
        == "again\n"
    )
    assert shell.run("export", "done").json["events"][0]["type"] == "run:started"
    assert (
        "## job (ann)\n\n> Your task: Do job"
        in shell.run("export", "done", "--format", "markdown").stdout
    )
    shell.run("delete", "done")
    assert shell.run("prune", "--older-than", "0").stdout == "Deleted 1 runs.\n"
    assert ids(client.list()) == "again ask1"


def test_doctor_gates_a_deploy(postgres_url, shell, redis, trace, request):
    def failing(*code, exit_code=1):
        findings = shell.run("doctor", *code, "--json", code=exit_code).json
        return {finding["check"]: finding["detail"] for finding in findings if not finding["ok"]}

    assert list(failing()) == ["schema"]
    cluster = request.getfixturevalue("cluster")  # which makes the tables
    cluster.submit(traced_crew, inputs=trace.inputs, run_id="later", start_at="1h")
    shell.workers(1, CODE)
    assert failing(CODE, exit_code=0) == {}
    redis.stop()

    found = failing("tests.support.waiting")

    assert list(found) == ["broker", "code"]
    assert "functions:work is missing, and 1 unfinished runs use it, such as later" in found["code"]


def fetch(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code


def test_a_worker_shows_itself_in_metrics_probes_logs_and_commands(cluster, shell, provider, trace):
    port = free_port()
    [worker] = shell.workers(1, CODE, "--monitor", port, "--log-format", "json")
    provider.script("Done")
    cluster.run(model_crew())
    cluster.run(crew_of(functions.fail_at_first))
    cluster.submit(ECHO, queue="idle")
    trace.hold("a")
    cluster.submit(traced_crew, inputs=trace.inputs, run_id="held")
    trace.reached("a")

    families = text_string_to_metric_families(fetch(port, "/metrics"))
    values = {
        (s.name.removeprefix("orchestrator_"), *s.labels.values()): s.value
        for f in families
        for s in f.samples
    }
    assert [
        values[key]
        for key in (("ready_steps", "idle"), ("running_steps", "default"), ("retries_total",))
    ] == [1, 1, 1]
    assert values["input_tokens_total",] == 100
    assert min(values["cost_usd_total",], values["oldest_ready_step_seconds", "idle"]) > 0
    assert values["oldest_stalled_run_seconds",] > 0
    waits = {run.queue: run.waiting_on for run in cluster.summaries(stalled=0.001)}
    assert waits["idle"] == "a worker for the queue idle, which has none"
    [listed] = shell.run("workers", "--json").json["workers"]
    assert f"running, on {listed['id']} for" in shell.run("show", "held").stdout
    assert fetch(port, "/readyz") == "ok\n"

    worker.signal(signal.SIGTERM)
    worker.until_it_says("is stopping")
    assert (fetch(port, "/healthz"), fetch(port, "/readyz")) == ("ok\n", 503)
    trace.release("a")
    records = [json.loads(line) for line in worker.finish().stderr.splitlines() if line[:1] == "{"]
    last_step = [record for record in records if " took " in record["message"]][-1]
    assert {"run": "held", "step": 1, "attempt": 1}.items() <= last_step.items()


@pytest.fixture
def collector(monkeypatch):
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            spans.extend(
                s for r in sent.resource_spans for scope in r.scope_spans for s in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield (
            {
                "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "OTEL_BSP_SCHEDULE_DELAY": "50",
            },
            spans,
        )
        server.shutdown()


def test_one_trace_spans_workers_and_holds_text_only_if_asked(
    cluster, shell, provider, trace, collector
):
    env, spans = collector
    shell.workers(1, CODE, env=env)
    shell.workers(
        1,
        CODE,
        "--queues",
        "open",
        env=env | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"},
    )
    provider.script(call("act", name="hush"), "hush", "shout")
    tasks = [Task("a", "x"), Task("b", "x", queue="open")]

    cluster.run(model_crew(functions.act), tasks=tasks, inputs=trace.inputs)

    until(lambda: len(spans) == 6)
    assert len({span.trace_id for span in spans}) == 1
    assert {span.name for span in spans} == {
        "invoke_agent ann",
        "chat gpt-4.1-mini",
        "execute_tool act",
    }
    assert [part in str(spans) for part in ("gen_ai.usage.input_tokens", "shout", "hush")] == [
        True,
        True,
        False,
    ]


def test_a_tree_is_one_trace(cluster, shell, trace, collector):
    env, spans = collector
    shell.workers(1, "tests.children.teams", env=env)

    cluster.run("job", each=[{"name": "a"}, {"name": "b"}], inputs=trace.inputs)

    until(lambda: sum(span.name == "execute_tool do" for span in spans) == 2 and len(spans) > 4)
    assert len({span.trace_id for span in spans}) == 1


def test_a_dry_run_counts_only_what_would_change(client, shell):
    done = client.run(crew_of(functions.echo)).run_id

    assert "0 would be changed" in shell.run("cancel", done, "--dry-run").stderr
    assert shell.run("resume", "--status", "completed", "--dry-run", "--json").stdout == "[]\n"
