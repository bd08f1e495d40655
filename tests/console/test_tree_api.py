"""Batches and children over HTTP."""

import json

import pytest

from tests.console.site import READ_TOKEN, path


@pytest.fixture(scope="module")
def batch(site):
    each = [{"name": name, "does": "fail" if name in "bd" else "nothing"} for name in "abcde"]
    body = {"team": "row", "each": each, "concurrency": 2, "labels": {"test": "tree-api"}}
    created, again = (site.api.post("/runs", json=body | {"run_id": "a/batch"}) for _ in range(2))
    assert (created.status_code, again.status_code) == (201, 200)
    run = site.client.get("a/batch")
    run.wait(60)
    return run


def test_a_submitted_batch_has_its_concurrency_and_counts(site, batch):
    result = site.api.get(path(batch.id)).json()

    assert batch.team.concurrency == 2
    assert result["error"]["code"] == "CHILD_FAILED"
    assert result["children"] == {"completed": 3, "failed": 2}


def test_children_come_in_pages_and_by_status(site, batch):
    def get(**query):
        found = site.api.get(path(batch.id, "children"), params=query).json()
        return [(run["item"], run["status"]) for run in found["runs"]], found["next"]

    first, after = get(limit=3)

    assert first == [(0, "completed"), (1, "failed"), (2, "completed")]
    assert get(limit=3, after=after) == ([(3, "failed"), (4, "completed")], None)
    assert get(status="failed", limit=2) == ([(1, "failed"), (3, "failed")], None)


def test_lists_have_only_roots_unless_asked(site, batch):
    def ids(**query):
        return {run["run_id"] for run in site.api.get("/runs", params=query).json()["runs"]}

    children = [child.id for child in batch.children()]

    assert ids(label="test=tree-api") == {batch.id}
    assert ids(label="test=tree-api", children=True) == {batch.id, *children}
    assert ids(parent=batch.id, status="failed") == {children[1], children[3]}


def test_a_reader_can_export_the_table(site, batch):
    with site.http("/api", READ_TOKEN) as http:
        table = http.get(path(batch.id, "export"), params={"format": "jsonl"})

    rows = [json.loads(line) for line in table.text.splitlines()]
    assert [row["output"] for row in rows] == ["A", None, "C", None, "E"]
    assert table.headers["content-disposition"].endswith("''a%2Fbatch.jsonl")


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        ({"each": [{"name": "a"}, {}]}, "MISSING_INPUT", "each.1"),
        ({"each": [{"name": "a"}, 7]}, "INVALID_USAGE", "item 1 is a int"),
        ({"each": {"name": "a"}}, "INVALID_USAGE", "each: Input should be a valid list"),
        ({"each": [], "concurrency": 0}, "INVALID_USAGE", "concurrency"),
        ({"each": [], "concurrency": True}, "INVALID_USAGE", "concurrency"),
        ({"inputs": {"name": "a"}, "concurrency": 2}, "INVALID_USAGE", "Give `each` too"),
    ],
)
def test_a_bad_batch_is_refused_and_nothing_is_stored(site, body, code, said):
    refused = site.api.post("/runs", json={"team": "row", "run_id": "bad batch"} | body)

    assert (refused.status_code, refused.json()["code"]) == (422, code)
    assert said in refused.json()["detail"]
    assert site.api.get(path("bad batch")).status_code == 404


def test_mistakes_about_children_are_named(site, batch):
    child, children = batch.children()[0], path(batch.id, "children")
    mistakes = [
        ("/runs", {"parent": "nobody"}, 404, "nobody"),
        (path("nobody", "children"), {}, 404, "nobody"),
        (children, {"status": "broken"}, 422, "status"),
        (children, {"after": batch.id}, 422, "is no child of"),
        (path(child.id, "export"), {"format": "csv"}, 422, "has no children"),
        (path(batch.id, "export"), {"format": "xlsx"}, 422, "'csv' or 'jsonl'"),
    ]

    for address, query, status, said in mistakes:
        refused = site.api.get(address, params=query)
        assert (refused.status_code, said in refused.json()["detail"]) == (status, True), address


def test_a_childs_request_is_listed_once_and_answered_through_the_root(site, empty_inbox):
    run = site.halted("row", each=[{"name": "a", "does": "count"}])
    [asked] = site.api.get("/requests").json()
    reply = {"decision": "answer", "value": "7"}

    replies = [
        site.api.post(path(run_id, "requests", asked["id"]), json=reply).json()["changed"]
        for run_id in (run.id, asked["run_id"])
    ]

    assert (replies, run.wait(60).output) == ([True, False], [7])


def test_resuming_a_child_that_its_parent_has_passed_is_a_conflict(site):
    run = site.halted("lenient", inputs={"rows": [{"name": "a", "does": "fail"}]})

    refused = site.api.post(path(run.children()[0].id, "resume"))

    assert (refused.status_code, refused.json()["code"]) == (409, "RUN_IS_A_CHILD")
