import psycopg
import pytest
import yaml

from orchestrator import Client
from tests.cli.parsing import parse
from tests.support.processes import ROOT
from tests.support.teams import traced_crew


@pytest.fixture(scope="module")
def manifests(program):
    built = program("kubectl", "kustomize", ROOT / "deploy/kubernetes")
    assert (built.returncode, built.stderr) == (0, "")
    return {(m["kind"], m["metadata"]["name"]): m for m in yaml.safe_load_all(built.stdout)}


def pod_of(manifests, name):
    return manifests["Deployment", name]["spec"]["template"]["spec"]


@pytest.mark.parametrize("name", ["orchestrator-worker", "orchestrator-console"])
def test_pods_are_probed_where_they_listen(manifests, name):
    pod = pod_of(manifests, name)
    [main] = pod["containers"]
    [port] = main["ports"]

    assert pod["securityContext"]["runAsNonRoot"]
    assert {"ORCHESTRATOR_DATABASE_URL", "ORCHESTRATOR_BROKER_URL"} < {
        variable["name"] for variable in main["env"]
    }
    assert str(port["containerPort"]) in [word.split(":")[-1] for word in main["args"]]
    for probe in (main[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")):
        assert (probe.get("httpGet") or probe["tcpSocket"])["port"] == port["name"]


def test_no_new_pod_that_an_old_worker_waits_for_waits_for_a_migration(manifests):
    worker, console = (pod_of(manifests, f"orchestrator-{name}") for name in ("worker", "console"))
    [migrate], [main] = console["initContainers"], worker["containers"]

    assert "initContainers" not in worker
    assert "--migrate" in main["args"]
    parse(" ".join(main["command"] + main["args"]))
    assert migrate["command"] == ["orchestrator", "migrate", "--wait"]
    assert migrate["image"] == main["image"]
    assert migrate["securityContext"] == main["securityContext"]


def test_a_worker_has_time_to_stop(manifests):
    pod = pod_of(manifests, "orchestrator-worker")
    env = {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}

    assert pod["terminationGracePeriodSeconds"] > int(env["ORCHESTRATOR_GRACE_SECONDS"])


def test_keda_aims_at_one_step_for_each_slot_and_keeps_a_worker(manifests):
    scaled = manifests["ScaledObject", "orchestrator-worker"]["spec"]
    [trigger] = scaled["triggers"]
    args = pod_of(manifests, scaled["scaleTargetRef"]["name"])["containers"][0]["args"]

    assert trigger["metadata"]["targetQueryValue"] == args[args.index("--concurrency") + 1]
    assert ("TriggerAuthentication", trigger["authenticationRef"]["name"]) in manifests
    assert scaled["minReplicaCount"] > 0


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_kedas_query_counts_the_work_of_its_queue(manifests, postgres_url, trace, background):
    [trigger] = manifests["ScaledObject", "orchestrator-worker"]["spec"]["triggers"]

    def demand():
        with psycopg.connect(postgres_url) as connection:
            return connection.execute(trigger["metadata"]["query"]).fetchone()[0]

    with Client() as client:
        client.submit(traced_crew, inputs=trace.inputs, queue="gpu")
        client.submit(traced_crew, inputs=trace.inputs, start_at="1d")
        assert demand() == 0

        run = client.submit(traced_crew, inputs=trace.inputs)
        assert demand() == 1

        trace.hold("a")
        waiting = background(run.wait)
        trace.reached("a")
        assert demand() == 1

        run.fork()  # its copy of the running step is ready
        assert demand() == 2

        trace.release("a")
        waiting.result()
        assert demand() == 1
