"""What the queues, the metrics and KEDA make of tenants' backlogs."""

import psycopg
import yaml
from celery import Celery
from prometheus_client.parser import text_string_to_metric_families

from orchestrator import Budget
from orchestrator.engine.run.depths import LEAST_CAPACITY
from tests.support.processes import ROOT
from tests.support.servers import free_port
from tests.support.waiting import until
from tests.tenants.teams import job, start
from tests.workers.test_day_two import collector, fetch  # noqa: F401

CODE = "tests.tenants.teams"
BACKLOG = 5 * LEAST_CAPACITY


def kedas_demand(postgres_url):
    scaled, _ = yaml.safe_load_all((ROOT / "deploy/kubernetes/scaling.yaml").read_text())
    [trigger] = scaled["spec"]["triggers"]
    with psycopg.connect(postgres_url) as connection:
        return connection.execute(trigger["metadata"]["query"]).fetchone()[0]


def gauges(port):
    families = text_string_to_metric_families(fetch(port, "/metrics"))
    samples = [sample for family in families for sample in family.samples]
    assert {label for sample in samples for label in sample.labels} == {"queue"}
    values = {sample.name.removeprefix("orchestrator_"): sample.value for sample in samples}
    return [values[name] for name in ("ready_steps", "runs_waiting_for_a_place", "capped_runs")]


def test_a_backlog_is_demand_until_it_only_waits_for_places(cluster, postgres_url, shell, trace):
    cluster.set_tenant("acme", max_running=1)
    cluster.set_tenant("brix", budget=Budget(model_calls=1))
    trace.hold("a")
    for _ in range(BACKLOG):
        cluster.submit(job, inputs={"name": "a", **trace.inputs}, tenant="acme")
    assert (cluster.queues()[0].ready, kedas_demand(postgres_url)) == (BACKLOG, BACKLOG)

    shell.workers(1, CODE, "--concurrency", 2, "--monitor", port := free_port())
    trace.reached("a")
    assert cluster.submit("writer", inputs={"name": "b"}, tenant="brix").wait(60).status == "paused"
    until(lambda: gauges(port) == [0, BACKLOG - 1, 1], "the others to wait at the gate")
    assert (cluster.queues()[0].ready, kedas_demand(postgres_url)) == (0, 1)

    trace.hold("c")
    start(cluster, job, "c", trace, "cato")
    trace.reached("c")
    for _ in range(BACKLOG):  # both slots are taken, and the queue has room for only a few
        cluster.submit("whose", tenant="cato")
    until(lambda: gauges(port)[0] == kedas_demand(postgres_url) - 2 == BACKLOG, "the backlog")


def test_a_celery_submit_has_its_tenant_and_so_has_its_trace(
    cluster,
    redis,
    shell,
    collector,  # noqa: F811
):
    env, spans = collector
    shell.workers(1, CODE, env=env)
    beat = Celery(broker=redis.url, set_as_current=False)

    beat.send_task("orchestrator.submit", ["whose"], {"tenant": "acme"}, queue="orchestrator")

    [run] = until(lambda: cluster.list(tenant="acme"), "the run")
    assert run.wait(60).output == "acme"
    attributes = until(lambda: spans, "a span")[0].attributes
    assert {a.key: a.value.string_value for a in attributes}["orchestrator.tenant"] == "acme"
