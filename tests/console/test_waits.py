"""Typed answers, signals and a workflow's calls, in the browser and through the API."""

import re

import pytest
from playwright.sync_api import expect

from orchestrator import Client, WaitTimeout
from tests.console.browsing import button, follow, press, shows, updated, visit
from tests.console.site import READ_TOKEN, TOKEN, path
from tests.support import waiters
from tests.support.waiting import until

MARKUP = "<b>bold</b> & **stars**"


@pytest.mark.parametrize(("label", "output"), [("Yes", "True"), ("No", "False")])
def test_a_yes_or_no_card_has_two_buttons(site, page, label, output):
    run = site.halted("question", inputs={"kind": "bool"})
    visit(page, site, path(run.id))

    press(page, label)

    expect(page.locator(".standing")).to_contain_text(f"Answered {label.lower()} by kim")
    expect(page.locator("#output .exact")).to_have_text(output)


def test_a_typed_card_says_what_it_takes_and_keeps_what_does_not_fit(site, page):
    run = site.halted("question", inputs={"kind": "int"})
    visit(page, site, path(run.id))
    card, box = page.locator(".request"), page.get_by_label("Your answer")
    expect(card).to_contain_text("The answer is a whole number.")

    box.fill("many")
    press(card, "Answer")
    expect(card.locator(".problem")).to_contain_text("Give a whole number")
    expect(box).to_have_value("many")
    box.fill("0")
    press(card, "Answer")

    expect(card.locator(".standing q")).to_have_text("0")
    expect(page.locator("#output .exact")).to_have_text("0")


def test_a_card_outlines_its_type_and_folds_the_schema_away(site, page):
    visit(page, site, path(site.halted("question", inputs={"kind": "list"}).id))
    card = page.locator(".request")

    expect(card).to_contain_text("The answer is JSON, of the form [integer, …].")
    expect(card.locator("details .exact")).to_be_hidden()
    card.get_by_text("Its schema").click()
    expect(card.locator("details .exact")).to_be_visible()


@pytest.mark.parametrize(
    ("kind", "value", "output"),
    [
        ("bool", False, "False"),
        ("bool", "yes", "True"),
        ("maybe", None, "None"),
        ("maybe", "null", "'null'"),
        ("list", "[1]", "[1]"),
    ],
)
def test_the_api_takes_data_or_typed_text(site, kind, value, output):
    run = site.halted("question", inputs={"kind": kind})
    address = path(run.id, "requests", run.result().requests[0].id)

    for unfit in ({}, {"value": {"a": 1}}):
        assert site.api.post(address, json={"decision": "answer"} | unfit).status_code == 422
    replies = [site.api.post(address, json={"decision": "answer", "value": value}) for _ in "ab"]

    assert [reply.json()["changed"] for reply in replies] == [True, False]
    assert run.wait(60).output == output


def test_the_api_sends_a_signal_once_for_each_id(site):
    run = site.halted("payment")
    address, body = path(run.id, "signals"), {"name": "paid", "data": 0, "id": "one"}
    with site.http("/api", READ_TOKEN) as reader:
        assert reader.post(address, json=body).status_code == 403
    assert site.api.post(address, json={"name": ""}).status_code == 422

    assert [site.api.post(address, json=body).json()["changed"] for _ in "ab"] == [True, False]

    assert run.wait(60).output == [0]
    late = site.api.post(address, json={"name": "paid"})
    assert (late.status_code, late.json()["code"]) == (409, "RUN_ENDED")


def test_the_signal_form_offers_names_keeps_text_and_sends_once(site, page):
    run = site.halted("payment", inputs={"times": 2, "timeout": "7d"})
    visit(page, site, path(run.id))
    name, data = page.locator("#signal [name=name]"), page.get_by_label("Its data")
    expect(page.locator("#waits")).to_contain_text("waits for the signal paid until")
    expect(page.locator("#awaited option")).to_have_attribute("value", "paid")

    name.fill("paid")
    data.fill("{cents: 5}")
    press(page, "Send signal")
    expect(page.locator("#signal-error")).to_contain_text("can't be read as JSON")
    page.reload()
    expect(data).to_have_value("{cents: 5}")
    data.fill('{"cents": 5}')
    button(page, "Send signal").dblclick()
    expect(name).to_have_value("")
    updated(page)
    assert len(list(run.events(types="signal:received"))) == 1

    data.fill("unsent")
    run.signal("paid", False)
    shows(page, "completed")
    assert run.result().output == [{"cents": 5}, False]
    expect(data).to_be_visible()
    expect(button(page, "Send signal")).to_be_disabled()


def test_the_signal_form_without_scripts_or_rights(site):
    run = site.halted("payment", inputs={"times": 3})
    address = path(run.id, "signals")
    with site.http() as browser:
        browser.post("/login", data={"token": TOKEN})
        hidden = r'name="(csrf|offered_id)" value="([^"]+)"'
        form = dict(re.findall(hidden, browser.get(path(run.id)).text)) | {"name": "paid"}

        assert browser.post(address, data=form | {"csrf": "other"}).status_code == 403
        assert "{oops</textarea>" in browser.post(address, data=form | {"value": "{oops"}).text
        for value in ("1", "1", "2"):
            assert browser.post(address, data=form | {"value": value}).status_code == 303
    with site.http(token=READ_TOKEN) as reader:
        assert "Send signal" not in reader.get(path(run.id)).text
        assert reader.post(address, data=form).status_code == 403

    assert [event.data.data for event in run.events(types="signal:received")] == [1, 2]


def test_a_workflows_page_follows_its_calls(site, page, tmp_path):
    run = site.halted("tour", inputs={"text": MARKUP, "file": str(tmp_path / "go")})
    run.signal("stray", MARKUP)
    visit(page, site, path(run.id))

    def call(place):
        return page.locator(f'[id="call-1-{place}"]')

    expect(page.locator("#untaken")).to_contain_text(f"stray: {MARKUP}")
    expect(call("1.1")).to_contain_text("inside call 1")
    call("1").locator("summary").click()
    expect(call("1").locator(".exact").last).to_have_text(f"[{MARKUP}]")
    expect(call("2")).to_contain_text(re.compile("failed.*the printer is jammed", re.S))
    expect(call("3")).to_contain_text(re.compile("Ask writer.*Answer.*Say hello", re.S))
    expect(call("5")).to_contain_text(re.compile(r"Ask user.*waiting.*How many\?", re.S))
    expect(page.locator("#waits")).to_contain_text("is asleep until")
    assert page.locator("main b").count() == 0

    page.get_by_label("Your answer").fill("0")
    press(page, "Answer")
    expect(call("4").locator(".badge")).to_have_text("cancelled")
    expect(call("5").locator(".exact").last).to_have_text("0")
    expect(call("6").locator(".badge")).to_have_text("at work")
    expect(call("7").locator(".badge")).to_have_text("waiting")
    expect(call("8")).to_contain_text(re.compile(r"Receive paid\s+until"))
    expect(call("1")).to_have_attribute("open", "")

    shows(page, "running")
    press(page, "Approve")
    expect(call("7")).to_contain_text("shipped tea")
    (tmp_path / "go").touch()
    run.signal("paid", 5)
    shows(page, "completed")
    expect(page.locator("#journal .badge")).to_have_text(["failed", "cancelled"])


def test_a_long_journal_is_paged_and_a_long_text_is_linked(site, page, tmp_path):
    visit(page, site, path(site.halted("many", inputs={"count": 119}).id))
    places = page.locator("#journal .place")

    for link, first, last in [
        (None, 71, 120),
        ("↑ Earlier calls", 21, 70),
        ("First calls", 1, 50),
        ("↓ Later calls", 51, 100),
        ("↓ Later calls", 71, 120),
    ]:
        if link:
            follow(page, link, "link")
        updated(page)
        expect(places).to_have_text([str(number) for number in range(first, last + 1)])

    run = site.halted("tour", inputs={"text": "x" * 30_000, "file": str(tmp_path)})
    visit(page, site, path(run.id))
    whole = page.locator('[id="call-1-1.1"] a').last.get_attribute("href")
    with site.http(token=TOKEN) as reader:
        assert reader.get(whole).text == "x" * 30_000
        assert reader.get(path(run.id, "calls/1/99/result")).status_code == 404


def test_a_crews_transcript_has_its_sleeps_and_signals(site, page):
    visit(page, site, path(site.halted("till", "Sell").id))

    page.locator("#signal [name=name]").fill("paid")
    press(page, "Send signal")

    shows(page, "completed")
    for words in ("sleeps until", "woke", "waits for the signal paid", "took the signal paid"):
        expect(page.locator("#entries")).to_contain_text(words)
    expect(page.locator("#waits")).to_be_hidden()


def test_a_sleeping_run_with_no_worker_is_not_shown_as_stuck(lone_site):
    with Client() as client:
        with pytest.warns(match="no worker"):
            run = client.submit(waiters.nap)
        with pytest.raises(WaitTimeout):
            run.wait(0)
        until(lambda: [step.status for step in run.steps()] == ["sleeping"])

    with lone_site.http(token=lone_site.token) as reader:
        shown = reader.get(path(run.id)).text
        assert "It needs no process while it sleeps" in shown
        assert "Nothing is executing" not in shown
        assert "no worker" not in reader.get("/").text
