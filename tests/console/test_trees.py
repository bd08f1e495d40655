"""Parents, children and batches in the browser."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from orchestrator import Budget
from tests.console.browsing import (
    PHONE,
    WIDE,
    button,
    copied,
    follow,
    press,
    shows,
    updated,
    visit,
)
from tests.console.site import path

pytestmark = pytest.mark.usefixtures("empty_inbox")


def items(width, **special):
    """`special` has the numbers of the items that do something, by what they do."""
    does = {number: what for what, numbers in special.items() for number in numbers}
    return [{"name": f"n{n}", "does": does.get(n, "nothing")} for n in range(width)]


def counts(page):
    texts = (text.split() for text in page.locator("#counts a").all_inner_texts())
    return {status: count for count, status in texts if count != "0"}


def listed(page):
    names = page.locator("#child-rows th").all_inner_texts()
    return [int(re.search(r"[Ii]tem (\d+)", name)[1]) for name in names]


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).click()
    return download.value.path().read_text()


def test_a_batch_counts_its_items_pages_through_them_and_resumes_the_failed(site, page, tmp_path):
    mended = tmp_path / "mended"
    run = site.halted("row", each=items(28, fail=[3, 27]), inputs={"file": str(mended)})
    visit(page, site, path(run.id))
    first_page = [3, 27, 0, 1, 2, *range(4, 24)]

    assert counts(page) == {"all": "28", "failed": "2", "completed": "26"}
    expect(page.locator("#facts")).to_contain_text("28, of which 2 failed")
    assert listed(page) == first_page
    expect(page.locator("#child-rows tr").first).to_contain_text("no figures for n3")
    expect(page.locator("#error")).to_contain_text("Resume then tries only the failed ones")
    follow(page, "Next →", "link")
    assert listed(page) == [24, 25, 26]
    expect(page.get_by_role("link", name="Next →")).to_have_count(0)
    follow(page, "← Previous", "link")
    assert listed(page) == first_page
    follow(page, "2 failed", "link")
    assert listed(page) == [3, 27]
    table = list(csv.DictReader(downloaded(page, "CSV").splitlines()))
    assert [row["name"] for row in table if row["status"] == "failed"] == ["n3", "n27"]
    assert len(table) == len(downloaded(page, "JSON Lines").splitlines()) == 28

    mended.touch()
    press(page, "Resume")

    shows(page, "completed")
    expect(page.locator("#child-rows .outcome")).to_have_text(["N3", "N27"])
    outputs = [f"N{n}" for n in range(28)]
    assert json.loads(copied(page, button(page, "Copy the output"))) == outputs
    assert json.loads(downloaded(page, "Download")) == outputs


@pytest.mark.parametrize("window", [WIDE, PHONE], ids=["wide", "phone"])
def test_rows_keep_their_places_until_the_reader_sorts_them(site, page, window):
    run = site.halted("row", each=items(3, wait=[0, 1, 2]))
    page.set_viewport_size(window)
    visit(page, site, path(run.id) + "#children")
    links = page.locator("#children a:not(#sort)")
    links.nth(-1).hover()
    spots = [link.bounding_box() for link in links.all()]

    for child, does in zip(run.children(), ["nothing", "nothing", "fail"], strict=True):
        child.signal("go", does)

    shows(page, "failed")
    expect(page.locator("#child-rows .badge")).to_have_text(["completed", "completed", "failed"])
    for link, spot in zip(links.all(), spots, strict=True):
        assert link.bounding_box() == pytest.approx(spot, abs=0.5)  # pages scroll by whole pixels
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    follow(page, "Sort again", "link")
    assert listed(page) == [2, 0, 1]
    expect(page.locator("#sort")).to_have_count(0)


def test_calls_lead_to_their_children_and_children_lead_back(site, page):
    run = site.halted("regions", inputs={"groups": [items(1), items(2)]})
    middle = run.children()[1]
    first, _, last = middle.children()
    visit(page, site, path(run.id))

    follow(page, "Item 1", "link")
    expect(page.locator("h1")).to_have_text(middle.id)
    expect(page.locator("#child-rows a")).to_have_text(
        ["Call 1, item 0", "Call 2, item 0", "Call 2, item 1"]
    )
    follow(page.locator("#journal .call").first, "Children", "link")
    expect(page.locator("h1")).to_have_text(first.id)
    follow(page.locator("#lineage"), "survey", "link")
    follow(page.locator("#journal .call").last, "Children", "link")
    assert counts(page) == {"all": "2", "completed": "2"}
    follow(page, "Item 1", "link")
    expect(page.locator("h1")).to_have_text(last.id)
    expect(page.locator("#lineage")).to_have_text(f"Part of {run.id}, item 1 › survey, item 1")  # noqa: RUF001
    follow(page.locator("#lineage"), run.id, "link")
    expect(page.locator("h1")).to_have_text(run.id)


def test_a_chat_shows_its_sub_agents_request_and_leads_to_it(site, page):
    run = site.halted("lead", "Go")
    visit(page, site, path(run.id))

    page.get_by_label("Your answer").fill("They dance")
    press(page, "Answer")

    expect(page.locator("#output")).to_contain_text("They dance")
    follow(page, "Open it", "link")
    expect(page.locator("h1")).to_have_text(run.children()[0].id)


def test_a_crews_items_are_named_by_their_task_and_confirmed_on_its_page(site, page):
    run = site.halted("buying")
    visit(page, site, path(run.id))
    expect(page.locator("#child-rows a")).to_have_text(
        ["order, item 0", "order, item 1", "check, item 0", "check, item 1"]
    )
    expect(page.locator(".graph .arrow")).to_have_count(2)

    for name in ("Acme", "Brix"):
        card = page.locator(".request", has=page.locator(".given", has_text=f"item: {name}"))
        button(card, "Approve").press("Enter")

    shows(page, "completed")
    assert run.result().output == ["Order from Acme", "Order from Brix"]
    follow(page, "List them", "link")
    expect(page.locator("#child-rows .outcome")).to_have_text(["Check Acme", "Check Brix"])


def test_the_list_has_only_roots_unless_children_are_asked_for(site, page):
    run = site.halted("row", each=items(2), labels={"test": "roots"})
    visit(page, site, "/?label=test=roots")
    expect(page.locator("#runs tbody th")).to_have_text([run.id])
    expect(page.locator("#runs tbody")).to_contain_text("2 of 2 items")

    page.get_by_label("Child runs").select_option("shown")
    follow(page, "Filter")

    expect(page.locator("#runs tbody tr")).to_have_count(3)
    expect(page.locator("#runs .parent")).to_have_text([f"child of {run.id}"] * 2)
    visit(page, site, f"/?parent={run.id}")
    found = page.locator("#runs tbody th > a").all_inner_texts()
    assert sorted(found) == sorted(child.id for child in run.children())


def test_the_inbox_has_a_childs_request_once_and_says_whose_it_is(site, page):
    run = site.halted("regions", inputs={"groups": [[], items(2, count=[1])]})
    visit(page, site, "/inbox")

    expect(page.locator(".request")).to_have_count(1)
    expect(page.locator(".lineage")).to_contain_text(f"Part of {run.id}, item 1 › survey, item 1")  # noqa: RUF001
    expect(page.locator(".given")).to_contain_text("name: n1")
    page.get_by_label("Your answer").fill("7")
    press(page, "Answer")

    expect(page.locator(".standing")).to_contain_text("Answered by kim")
    assert run.wait(60).output == [["FIRST"], ["FIRST", "N0", 7]]


def test_each_run_above_a_child_shows_its_request_and_takes_the_reply(site, page):
    run = site.halted("regions", inputs={"groups": [items(1, ask=[0]), items(2, ask=[1])]})
    asked = {request.prompt: request for request in run.result().requests}
    visit(page, site, path(run.id))
    expect(page.locator(".request")).to_have_count(2)

    visit(page, site, path(run.children()[0].id))
    expect(page.locator(".prompt")).to_have_text(["What about n0?"])
    page.get_by_label("Your answer").fill("yes")
    press(page, "Answer")
    expect(page.locator(".standing")).to_contain_text("Answered by kim")
    other = asked["What about n1?"].id
    with site.http(token=site.token) as http:
        reply = {"decision": "answer", "value": "no"}
        assert (
            http.post(path(run.children()[0].id, "requests", other), data=reply).status_code == 404
        )
        assert http.post(path(run.id, "requests", other), data=reply).status_code == 303

    assert run.wait(60).output == [["FIRST", "yes"], ["FIRST", "N0", "no"]]


def test_a_parent_shows_a_few_requests_and_the_inbox_the_rest_of_them(site, page):
    site.halted("row", inputs={"name": "another", "does": "ask"})
    run = site.halted("row", each=items(7, ask=range(7)))
    visit(page, site, path(run.id))
    expect(page.locator(".request")).to_have_count(5)

    follow(page, "More of its children wait for a reply. Show them all", "link")

    prompts = sorted(page.locator(".prompt").all_inner_texts())
    assert prompts == [f"What about n{n}?" for n in range(7)]


def test_a_cancelled_trees_request_closes_in_place_and_keeps_its_text(site, page):
    run = site.halted("row", each=items(2, ask=[1]))
    visit(page, site, path(run.id))
    page.get_by_label("Your answer").fill("half a thought")

    run.cancel()

    expect(page.locator(".standing")).to_have_text("Withdrawn: the run was cancelled.")
    expect(button(page, "Answer")).to_be_disabled()
    page.reload()
    expect(page.get_by_label("Your answer")).to_have_value("half a thought")
    assert counts(page) == {"all": "2", "cancelled": "1", "completed": "1"}


def test_a_child_that_cant_be_resumed_says_why(site, page):
    passed = site.halted("lenient", inputs={"rows": items(1, fail=[0])})
    paused = site.halted("row", each=items(1, wait=[0]))
    paused.pause()
    cancelled = site.halted("row", each=items(2, fail=[0], wait=[1]))
    cancelled.cancel()
    reasons = {passed: "has gone on without it", paused: "is paused", cancelled: "was cancelled"}

    for run, reason in reasons.items():
        visit(page, site, path(run.children()[0].id))

        expect(button(page, "Resume")).to_be_disabled()
        expect(page.locator("#refusal")).to_contain_text(reason)
        expect(page.locator("#refusal")).to_contain_text(run.id)
        expect(page.locator("main")).not_to_contain_text("What to do")


def test_resuming_a_failed_child_resumes_its_batch(site, page, tmp_path):
    run = site.halted("row", each=items(2, fail=[1]), inputs={"file": str(tmp_path / "mended")})
    visit(page, site, path(run.children()[1].id))
    (tmp_path / "mended").touch()

    press(page, "Resume")

    shows(page, "completed")
    assert run.wait(60).output == ["N0", "N1"]


def test_a_batch_whose_budget_is_spent_asks_for_a_limit(site, page):
    each = [{"name": name} for name in "abc"]
    run = site.halted("echoing", each=each, budget=Budget(model_calls=1), concurrency=1)
    visit(page, site, path(run.id))
    assert counts(page) == {"all": "3", "paused": "1", "completed": "1", "pending": "1"}
    expect(page.locator("#child-rows tr").first).to_contain_text("BUDGET_EXCEEDED")

    page.get_by_label("Model calls").fill("3")
    press(page, "Resume with this limit")

    shows(page, "completed")
    expect(page.locator("#usage .total td").first).to_have_text("3")


def test_an_items_text_stays_text(site, page):
    name = "<img src=x onerror=alert(1)> **5*3*2**\u202e"
    run = site.halted("row", each=[{"name": name, "does": does} for does in ("fail", "ask")])
    visit(page, site, path(run.id))
    updated(page)

    shown = name.replace("\u202e", "\\u202e")
    expect(page.locator(":is(td, div).given")).to_contain_text([shown] * 3)
    expect(page.locator(".outcome").first).to_contain_text(shown)
    expect(page.locator("main img")).to_have_count(0)


def test_what_tells_items_apart_comes_before_what_they_share(site, page):
    run = site.halted("row", each=[{"name": "a"}, {"name": "b"}], inputs={"does": "x" * 500})

    visit(page, site, path(run.id))

    expect(page.locator("td.given")).to_have_text([re.compile("^name: a"), re.compile("^name: b")])


def test_a_fork_marks_the_results_that_it_copied_and_outlasts_their_runs(site, page, tmp_path):
    run = site.halted("row", each=items(2, fail=[1]), inputs={"file": str(tmp_path / "mended")})
    (tmp_path / "mended").touch()
    fork = run.fork()
    assert fork.wait(60).output == ["N0", "N1"]
    run.delete()

    visit(page, site, path(fork.id))

    expect(page.locator("#child-rows .state")).to_have_text(["completed copied", "completed"])
    expect(page.locator("#child-rows a")).to_have_text(["Item 1"])


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("?status=broken", 422),
        ("?after=failed-%00-1", 422),
        ("?held=x", 422),
        ("?call=1-9", 404),
        ("?after=completed-abc-1", 404),
        ("?held=failed-abc-1", 200),
        ("/children?call=1-9", 404),
        ("/export?format=xlsx", 422),
    ],
)
def test_a_mistyped_address_is_refused(site, query, status):
    run = site.halted("row", each=items(1), run_id="mistyped")

    with site.http(token=site.token) as http:
        assert http.get(path(run.id) + query).status_code == status
