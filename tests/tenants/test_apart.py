"""What tenants never share, and erasure."""

import logging
from pathlib import Path

import pytest
import sqlalchemy as sa

from orchestrator import Budget, ConflictError, Task, workflow
from orchestrator.engine.run import erasure
from orchestrator.engine.run.coordinator import coordinate
from orchestrator.store import notices, removal, tables
from tests.children.teams import asker
from tests.tenants.teams import diarist, job, payment, start, waiter, whose, writer

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

SECRET = "zebra-crossing"


def note(client, tenant, text="weather"):
    return client.run(diarist, inputs={"note": text}, tenant=tenant).output


def tables_with(client, text):
    def search(tx):
        found = {
            table.name: tx.execute(sa.select(table)).all()
            for table in tables.metadata.sorted_tables
        }
        return {name.removeprefix("orchestrator_") for name in found if text in repr(found[name])}

    return client._backend.query(search)


def test_memories_are_each_tenants_own_and_can_be_forgotten(database_url, client):
    assert [note(client, name) for name in ("acme", "brix", None, "acme")] == [
        *["weather after 0"] * 3,
        "weather after 1",
    ]

    assert (client.forget("diary", tenant="acme"), client.forget("diary")) == (2, 1)

    assert [note(client, name)[-1] for name in ("acme", "brix", None)] == ["0", "1", "0"]


def test_inputs_that_spell_one_scope_share_no_memories(client):
    def recalled(scope, **inputs):
        team = diarist.replace(memory=scope)
        return int(client.run(team, inputs={"note": str(next(notes)), **inputs}).output[-1])

    notes = iter(range(9))
    recalled("x-y-z")  # it has no parts, like a memory from an earlier release

    assert recalled("{a}-{b}", a="x-y", b="z") == 1
    assert recalled("{a}-{b}", a="x", b="y-z") == 1
    assert recalled("{c}-{d}", c="x", d="y-z") == 2
    assert client.forget("x-y-z") == 4


def test_output_files_are_each_tenants_own(client):
    task = diarist.tasks[0].replace(output_file="report.md")
    team = diarist.replace(tasks=[task], output_dir="out", memory=None)
    tenants = [None, "acme", "ACME", "..", "../acme", "{note}", "\u00e9" * 200]

    for number, tenant in enumerate(tenants):
        client.run(team, inputs={"note": str(number)}, tenant=tenant)

    files = {file.read_text()[0]: file for file in Path("out").rglob("report.md")}
    assert (files["0"], files["1"]) == (Path("out/report.md"), Path("out/acme/report.md"))
    assert len({str(file).lower() for file in files.values()}) == len(tenants)
    assert {files[number].parent.parent for number in "123456"} == {Path("out")}


@pytest.mark.parametrize(("first", "second"), [("acme", "brix"), ("acme", None), (None, "acme")])
def test_another_tenants_run_id_is_a_conflict_that_tells_nothing(client, first, second):
    client.run(whose, run_id="order-1", tenant=first, budget=Budget(usd=1))

    for team, inputs in ((whose, {}), (writer, {"name": "a"})):
        with pytest.raises(ConflictError, match="taken, and not by this tenant") as raised:
            client.run(team, inputs=inputs, run_id="order-1", tenant=second)
        assert "whose" not in str(raised.value) and "acme" not in str(raised.value)
    assert client.run(whose, run_id="order-1", tenant=first).output == first


def test_runs_and_requests_are_filtered_by_tenant(database_url, client):
    for name in ("acme", "brix", None):
        client.run(asker, inputs={"name": "a"}, run_id=str(name), tenant=name)

    assert [run.id for run in client.list(tenant="brix")] == ["brix"]
    [request] = client.requests(tenant="brix", limit=1)
    assert (request.run_id, request.tenant) == ("brix", "brix")


def fill(client, trace):
    """Store acme's secret in every way that a run can."""
    note(client, "acme", SECRET)
    client.run(asker, each=[{"name": SECRET}] * 3, tenant="acme", labels={"about": SECRET})
    own_tasks = [Task("draft", f"Draft {SECRET}", agent="ann")]
    client.run(writer, tasks=own_tasks, tenant="acme", budget=Budget(usd=1), run_id="own")
    client.get("own").fork()
    with pytest.raises(ConflictError):
        client.run(writer, tasks=[own_tasks[0].replace(name="d")], tenant="acme", run_id="own")
    start(client, waiter, SECRET, trace).signal("other", SECRET, id=SECRET)
    trace.break_(f"pay {SECRET}!")
    assert start(client, payment, f"{SECRET}!", trace).wait().requests[0].kind == "in_doubt"


def test_erasure_leaves_no_text_and_names_unsettled_calls(database_url, client, trace, caplog):
    fill(client, trace)
    kept = note(client, "brix")
    client.set_tenant("acme", budget=Budget(usd=5))
    assert len(tables_with(client, SECRET)) >= 9
    foreseen, before = client.erase("acme", dry_run=True), client.tenant("acme")

    with caplog.at_level(logging.WARNING):
        erased = client.erase("acme")

    assert (erased, erased.runs, erased.memories) == (foreseen, 9, 1)
    [[call]] = erased.unsettled.values()
    assert call.tool == "pay" and call.key in caplog.text
    assert tables_with(client, SECRET) == set()
    if file := client._backend.database.file:
        assert not [
            f
            for f in file.parent.glob(f"{file.name}*")
            if f.is_file() and SECRET.encode() in f.read_bytes()
        ]
    after = client.tenant("acme")
    assert (after.usage, after.budget, after.usage.model_calls) == (before.usage, before.budget, 1)
    assert ([run.result().output for run in client.list()], note(client, "brix")[-1]) == (
        [kept],
        "1",
    )


def test_erasure_goes_on_after_a_crash_at_any_batch(client, trace, monkeypatch):
    fill(client, trace)
    monkeypatch.setattr(erasure, "_RUNS_AT_ONCE", 2)
    monkeypatch.setattr(erasure, "_ROWS_AT_ONCE", 2)
    delete_runs, sizes = removal.delete_runs, []

    def delete_one_batch_and_crash(tx, run_ids):
        sizes.append(len(run_ids))
        if len(sizes) % 2 == 0:
            raise KeyboardInterrupt
        delete_runs(tx, run_ids)

    monkeypatch.setattr(removal, "delete_runs", delete_one_batch_and_crash)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            client.erase("acme")
        assert {run.result().status for run in client.list()} <= {"completed", "cancelled"}
    client.erase("acme")

    assert (max(sizes), tables_with(client, SECRET)) == (2, set())


def test_a_parent_that_hears_of_a_child_amid_an_erasure_passes_over_it(client, monkeypatch):
    child = workflow(lambda ctx: ctx.receive("go"), name="child")
    run = client.submit(workflow(lambda ctx: ctx.run(child), name="parent"), tenant="acme")
    run.wait()
    [below], delete, heard = run.children(), erasure._delete, []
    engine = client._backend.engine

    def hear_then_delete(*args):
        engine.change(below.id, lambda locked: notices.report(locked.tx, locked.row))
        coordinate(engine, run.id)
        heard.append(run.id)
        return delete(*args)

    monkeypatch.setattr(erasure, "_delete", hear_then_delete)
    client.erase("acme")

    assert (heard, client.list()) == ([run.id], [])


def test_erasure_stops_work_in_flight_which_then_stores_nothing(client, trace, background):
    trace.hold(SECRET)
    waiting = background(start(client, job, SECRET, trace).wait)
    trace.reached(SECRET)

    assert client.erase("acme").runs == 1

    trace.release(SECRET)
    waiting.exception(60)
    assert tables_with(client, SECRET) == set()
