"""Tenants in the HTTP API."""

from urllib.parse import quote

import pytest

from orchestrator import Budget
from tests.console.test_api import refusal
from tests.tenants.teams import diarist, payment, start


def at(name, *more):
    return "/".join(["/tenants", quote(name, safe=""), *more])


def test_runs_and_requests_are_kept_apart_by_tenant(site, run_id):
    ours, theirs = f"{run_id}/é &", f"{run_id}-other"
    body = {"team": "interview", "task": "Secret", "run_id": run_id, "tenant": ours}
    assert site.api.post("/runs", json=body).status_code == 201
    site.client.get(run_id).wait(60)
    site.halted("interview", "Hello", tenant=theirs)

    [run] = site.api.get("/runs", params={"tenant": ours}).json()["runs"]
    [request] = site.api.get("/requests", params={"tenant": ours}).json()

    assert {(each["run_id"], each["tenant"]) for each in (run, request)} == {(run_id, ours)}
    assert refusal(site.api.get("/runs?tenant=")) == (422, "INVALID_USAGE")
    # A right guess at the run is answered as a wrong one is.
    guesses = [{"tenant": theirs}, {"tenant": None}, {"tenant": theirs, "team": "counting"}]
    answers = [site.api.post("/runs", json=body | guess) for guess in guesses]
    assert {refusal(answer) for answer in answers} == {(409, "RUN_CONFLICT")}
    [text] = {answer.text for answer in answers}
    assert [word for word in ("Secret", "interview", "waiting", " &") if word in text] == []


def test_limits_are_set_kept_and_removed(site, run_id):
    name = f"{run_id}/../100%2F?é"
    limits = {"max_running": 2, "budget": {"usd": 5}, "per": "Month"}
    assert site.api.patch(at(name), json=limits).json()["name"] == name

    changed = site.api.patch(at(name), json={"max_running": None})

    stored = site.client.tenant(name)
    assert (stored.max_running, stored.budget, stored.per) == (None, Budget(usd=5), "month")
    assert changed.json() == site.api.get(at(name)).json() == stored.model_dump(mode="json")
    for bad in ({"max_running": -1}, {"max_running": True}, {"budget": {}}, {"usd": 1}):
        assert site.api.patch(at(name), json=bad).status_code == 422
    assert site.client.tenant(name) == stored
    assert not site.api.patch(at(name), json={"budget": None}).json()["has_own_limits"]


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_tenants_are_listed_erased_and_made_to_forget(lone_site, trace):
    api, client = lone_site.api, lone_site.client
    for name in ("acme", "brix"):
        client.run(diarist, inputs={"note": "x"}, tenant=name)
    trace.break_("pay rent")
    start(client, payment, "rent", trace).wait()
    api.patch(at("*"), json={"max_running": 3})

    pages = [api.get(f"/tenants?limit=1{more}").json() for more in ("", "&after=acme")]
    listed = [(p["tenants"][0]["name"], p["tenants"][0]["max_running"], p["next"]) for p in pages]
    assert listed == [("acme", 3, "acme"), ("brix", 3, None)]

    foreseen = api.post(at("acme", "erase"), json={"dry_run": True}).json()
    assert api.post(at("acme", "erase?dry_run=true"), json={}).status_code == 422
    assert api.post(at("*", "erase"), json={}).status_code == 422
    assert api.post(at("acme", "erase"), json={}).json() == foreseen
    assert (foreseen["runs"], foreseen["unsettled"]["rent"][0]["tool"]) == (2, "pay")
    assert [run.result().tenant for run in client.list()] == ["brix"]

    assert api.post("/forget", json={"scope": "diary"}).json() == {"memories": 0}
    assert api.post("/forget", json={"scope": "diary", "tenant": "brix"}).json() == {"memories": 1}
