"""The reads behind a parent's page, on both databases. Their limits are lowered to be quick."""

import json
import re
from functools import partial
from html import unescape

import pytest
import sqlalchemy as sa
from starlette.testclient import TestClient

from orchestrator import Agent, Crew, Price, Task, workflow
from orchestrator.client.operator import OperatorClient
from orchestrator.console.access import Tokens
from orchestrator.console.server import application
from orchestrator.queries import child_pages, run_page, tree_usage
from orchestrator.queries.child_pages import Selection
from orchestrator.testing import ScriptedModel
from tests.console.site import TOKEN, path
from tests.console.trees import regions, row

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@pytest.fixture
def client(database_url):
    with OperatorClient() as client:
        yield client


@pytest.fixture
def http(client, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", TOKEN)
    app = application(client, Tokens.load())
    with TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"}) as http:
        yield http


@workflow
def three_calls(ctx) -> None:
    for names in ("aBc", "D", "eFgh"):
        each = [{"name": name, "does": "fail" if name.isupper() else ""} for name in names]
        ctx.map(row, each, allow_failures=True)


def test_pages_cross_calls_and_statuses_in_both_directions(client, monkeypatch):
    monkeypatch.setattr(child_pages, "ROWS", 2)
    run_id = client.run(three_calls).run_id

    def read(**wanted):
        return client.backend.read(run_id, partial(child_pages.page, wanted=Selection(**wanted)))

    def names(page):
        return "".join(row.item.inputs["name"] for row in page.rows)

    pages = [read()]
    while pages[-1].later:
        pages.append(read(after=pages[-1].later))

    assert [*map(names, pages)] == ["BD", "Fa", "ce", "gh"]
    assert [names(read(before=page.earlier)) for page in pages[1:]] == ["BD", "Fa", "ce"]
    assert read(before=pages[1].earlier).earlier is None
    assert names(read(status="completed", call=(1, "3"))) == "eg"


def test_a_page_makes_the_same_queries_at_any_width(client, http):
    def statements(width):
        run = client.submit(row, each=[{"name": "a"}] * width)
        run.cancel()
        made = []

        def record(connection, cursor, statement, *_):
            made.append((statement, max(cursor.rowcount, 0)))  # SQLite gives no count of rows

        http.get(path(run.id))  # so that its team is in the cache
        sa.event.listen(sa.Engine, "after_cursor_execute", record)
        try:
            assert f"<b>{width:,}</b> cancelled" in http.get(path(run.id)).text
        finally:
            sa.event.remove(sa.Engine, "after_cursor_execute", record)
        return made

    assert statements(30) == statements(1000) != []


def test_a_wide_tree_has_an_estimated_cost_and_the_start_of_its_output(client, http, monkeypatch):
    # Each reply counts as two tokens.
    model = ScriptedModel("Done", "Done", "Done", price=Price(0, 125_000))
    crew = Crew("spender", agents=[Agent("ann", model=model)], tasks=[Task("say", "Say {n}")])
    address = path(client.run(crew, each=[{"n": n} for n in range(3)]).run_id)
    assert "<dd>$0.7500</dd>" in http.get(address).text
    monkeypatch.setattr(tree_usage, "MOST_ADDED_UP", 2)
    monkeypatch.setattr(run_page, "_ITEMS_IN_AN_OUTPUT", 2)

    page, listing = (unescape(http.get(each).text) for each in (address, "/"))

    assert "≈\xa0$0.7500" in page
    assert "≈\xa0$0.7500" in listing
    usage = http.get(re.search(r'href="([^"]+)">Add it up now', page)[1]).text
    total = re.search(r"Total</th>(.*)</tr>", usage)[1]
    assert re.findall(r">([^<]+)</td>", total)[::3] == ["3", "$0.7500"]
    whole, start = re.search(r'data-whole="([^"]+)">([^<]+)', page).groups()
    assert (start, json.loads(http.get(whole).text)) == ('["Done", "Done" …', ["Done"] * 3)


def test_a_request_is_closed_before_its_child_has_heard_of_the_cancel(client, http):
    run = client.submit(regions, inputs={"groups": [[{"name": "a", "does": "ask"}]]})
    [asked] = run.wait(60).requests
    assert "What about a?" in http.get(path(run.children()[0].id)).text

    run.cancel()  # nothing executes the tree now, so its orders stay unread

    assert "What about a?" not in http.get("/inbox").text
    for run_id in (run.id, asked.run_id):
        address = path(run_id, "requests", asked.id)
        late = http.post(address, data={"decision": "answer", "value": "yes"})
        assert late.status_code == 409
        assert "<strong>Withdrawn</strong>: the run was cancelled" in late.text
