"""Replying in a browser: what is clicked is what is approved, and nothing typed is lost."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest
from playwright.sync_api import expect

from tests.console.browsing import (
    PHONE,
    WIDE,
    button,
    centre,
    follow,
    open_tab,
    press,
    shows,
    sign_in,
    updated,
    visit,
)
from tests.console.site import TOKEN, path
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("empty_inbox")


class Refunds:
    """Runs that each wait for approval to pay an order back, and what has been paid."""

    def __init__(self, site, ledger):
        self._site, self._ledger, self.runs = site, ledger, []
        ledger.touch()

    def ask(self, *orders, **options):
        inputs = {"orders": orders, "ledger": str(self._ledger)}
        self.runs.append(self._site.halted("refunds", "Refund", inputs=inputs, **options))
        return self.runs[-1]

    def paid(self):
        for run in self.runs:
            run.wait(60)
        return sorted(self._ledger.read_text().split())


@pytest.fixture
def refunds(site, tmp_path):
    return Refunds(site, tmp_path / "ledger")


@pytest.fixture
def three(refunds):
    return [refunds.ask(order) for order in ("first", "second", "third")]


def card(page, run):
    return page.locator(".request", has_text=run.id)


def says(place, words):
    expect(place.locator(".standing")).to_contain_text(words)


def request_of(run):
    return run.wait(60).requests[0].id


def replies(run):
    return [event.data for event in run.events(types="request:answered")]


def queued_for_locks(site):
    with psycopg.connect(site.database_url) as database:
        query = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"
        return database.execute(query, [database.info.dbname]).rowcount


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
def test_the_card_that_is_pointed_at_is_the_one_that_is_paid(site, page, refunds, three, size):
    page.set_viewport_size(size)
    visit(page, site, "/inbox")
    button(card(page, three[1]), "Approve").hover()
    spot = centre(button(card(page, three[1]), "Approve"))
    scrolled = page.evaluate("scrollY")

    three[0].approve(request_of(three[0]), note="A note of many lines. " * 30, by="sam")
    fourth = refunds.ask("fourth")
    says(card(page, three[0]), "Approved by sam")
    expect(page.locator(".request").last).to_contain_text(fourth.id)
    assert (centre(button(card(page, three[1]), "Approve")), page.evaluate("scrollY")) == (
        spot,
        scrolled,
    )
    page.mouse.click(*spot)

    says(card(page, three[1]), "Approved by kim")
    expect(button(card(page, three[0]), "Approve")).to_be_disabled()
    assert refunds.paid() == ["first", "second"]


def test_a_reply_is_confirmed_in_place_and_a_second_click_pays_nothing(site, page, refunds, three):
    visit(page, site, "/inbox")
    page.evaluate("window.isTheSamePage = true")
    spots = [centre(button(card(page, run), "Approve")) for run in three]

    page.mouse.dblclick(*spots[0])
    says(card(page, three[0]), re.compile("^Approved by kim"))
    updated(page)
    page.mouse.click(*spots[0])
    updated(page)

    assert [centre(button(card(page, run), "Approve")) for run in three] == spots
    assert page.evaluate("window.isTheSamePage")
    assert refunds.paid() == ["first"]


def test_a_runs_next_request_and_its_output_leave_the_clicked_card_where_it_is(site, page, refunds):
    run = refunds.ask("first", "second")
    visit(page, site, path(run.id))
    first, second = page.locator(".request").nth(0), page.locator(".request").nth(1)
    spot = centre(button(first, "Approve"))

    page.mouse.click(*spot)
    expect(second).to_contain_text('"second"')
    page.mouse.click(*spot)
    updated(page)
    assert (centre(button(first, "Approve")), refunds.paid()) == (spot, ["first"])

    button(second, "Approve").hover()
    spot = centre(button(second, "Approve"))
    page.mouse.click(*spot)
    expect(page.locator("#output")).to_contain_text("refunded first, refunded second")
    assert centre(button(second, "Approve")) == spot


def test_the_second_click_of_a_pair_that_opened_a_page_approves_nothing(site, browser, refunds):
    run, tab = refunds.ask("first"), open_tab(browser)
    tab.add_init_script("Date.now = () => 0")
    visit(tab, site, path(run.id))
    spot = centre(button(tab, "Approve"))
    visit(tab, site, "/workers")
    tab.mouse.click(*spot)
    visit(tab, site, path(run.id))

    tab.mouse.click(*spot)
    updated(tab)
    assert refunds.paid() == []

    tab.evaluate("Date.now = () => 2000")
    tab.mouse.click(*spot)
    says(tab, "Approved by kim")
    tab.context.close()


def test_a_notice_that_comes_and_goes_above_a_card_does_not_move_it(site, page, refunds):
    run = refunds.ask("first")
    notice = '<p id="no-worker" class="notice">No worker is live.</p><div id="slack"'

    def with_notice(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text().replace('<div id="slack"', notice))

    visit(page, site, "/workers")
    page.route("**/inbox", with_notice)
    visit(page, site, "/inbox")
    spot = centre(button(card(page, run), "Approve"))

    page.unroute_all(behavior="wait")
    expect(page.locator("#no-worker")).to_have_count(0)
    assert centre(button(card(page, run), "Approve")) == spot
    page.route("**/inbox", with_notice)
    expect(page.locator("#no-worker")).to_have_count(1)
    assert centre(button(card(page, run), "Approve")) == spot


def test_whoever_is_typing_is_told_who_answered_and_keeps_the_text(site, page, three):
    visit(page, site, "/inbox")
    mine = card(page, three[0])
    mine.get_by_role("textbox").fill("Half a reason")

    three[0].reject(request_of(three[0]), "It is a duplicate", by="sam")

    for _ in ("now", "after a reload"):
        says(mine, re.compile("Rejected by sam at .*It is a duplicate"))
        expect(mine.get_by_role("textbox")).to_have_value("Half a reason")
        expect(button(mine, "Approve")).to_be_disabled()
        page.reload()
    press(mine, "Discard it")
    page.reload()
    updated(page)
    expect(page.locator(".request")).to_have_count(2)


def test_a_deadline_that_passes_is_told_and_keeps_the_text(site, page):
    run = site.halted("hurried", "Well?")
    visit(page, site, "/inbox")
    says(page, re.compile("Due in .*Pass"))
    page.get_by_label("Your answer").fill("Half an answer")

    def change(statement):
        with psycopg.connect(site.database_url) as database:
            database.execute(statement, [run.id])

    change("UPDATE orchestrator_requests SET deadline = 1 WHERE run_id = %s")
    says(page, "Its deadline has passed")  # and no worker has applied its default yet
    press(page, "Answer")
    expect(page.locator(".request .problem")).to_contain_text("Your reply changed nothing")
    change("UPDATE orchestrator_runs SET due_at = 1 WHERE id = %s")
    run.wait(60)

    says(page, re.compile("deadline passed. Answered by default.*Pass"))
    expect(page.get_by_label("Your answer")).to_have_value("Half an answer")


def test_a_request_of_a_deleted_run_never_stands_for_its_namesakes(site, page, refunds, run_id):
    old = refunds.ask("small", run_id=run_id)
    visit(page, site, "/inbox")
    page.route("**/inbox", lambda route: route.abort())  # so the page misses what follows
    old.cancel()
    old.delete()
    refunds.ask("large", run_id=run_id)

    press(page, "Approve")
    expect(page.locator(".request .problem")).to_contain_text("Nothing was sent")
    page.unroute_all()

    says(page.locator(".request", has_text='"small"'), "Its run has been deleted")
    expect(page.locator(".request:not(.closed)")).to_contain_text('"large"')
    assert refunds.paid() == []


def test_of_two_people_who_reply_at_the_same_moment_the_second_is_told(
    site, page, browser, refunds, three
):
    other = open_tab(browser)
    for tab, name in ((page, "kim"), (other, "sam")):
        visit(tab, site, "/inbox", name)
        expect(tab.locator("#visitor")).to_contain_text(f"Signed in as {name}")
        tab.route("**/inbox", lambda route: route.abort())  # neither hears of the other first

    for run, choice in ((three[0], "Approve"), (three[1], "Reject")):
        # Both replies have found the request open, and queue for its run's lock.
        with psycopg.connect(site.database_url) as database:
            database.execute("SELECT 1 FROM orchestrator_runs WHERE id = %s FOR UPDATE", [run.id])
            press(card(page, run), "Approve")
            press(card(other, run), choice)
            until(lambda: page.title() and other.title() and queued_for_locks(site) >= 2)
        [reply] = until(partial(replies, run))
        winner, loser = (page, other) if reply.by == "kim" else (other, page)
        says(card(winner, run), re.compile(f"^(Approved|Rejected) by {reply.by}"))
        says(card(loser, run), re.compile(f"changed nothing. Already .* by {reply.by}"))

    other.context.close()
    second = ["second"] * (replies(three[1])[0].decision == "approve")
    assert refunds.paid() == ["first", *second]


def test_of_many_replies_at_once_one_is_confirmed_and_one_is_paid(site, refunds):
    run, start = refunds.ask("first"), threading.Barrier(6)
    address, http = path(run.id, "requests", request_of(run)), site.http(token=TOKEN)

    def approve(_):
        start.wait()
        return http.post(address, data={"decision": "approve"}).status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(approve, range(6)))

    assert (statuses, refunds.paid()) == ([303, *[409] * 5], ["first"])


def test_text_outlasts_another_reply_a_reload_and_a_new_sign_in(site, page, refunds, three):
    visit(page, site, "/inbox")
    box = card(page, three[2]).get_by_role("textbox")
    box.fill("\n  Not sent yet")

    press(card(page, three[0]), "Approve")
    says(card(page, three[0]), "Approved by kim")
    expect(box).to_have_value("\n  Not sent yet")
    page.reload()
    expect(box).to_have_value("\n  Not sent yet")

    page.context.clear_cookies()
    press(card(page, three[2]), "Approve")
    expect(card(page, three[2]).locator(".problem")).to_contain_text("nothing was sent")
    expect(page.locator("#stale")).to_contain_text("signed out")
    follow(card(page, three[2]), "Sign in again", role="link")
    sign_in(page, site)
    expect(box).to_have_value("\n  Not sent yet")
    assert refunds.paid() == ["first"]


def test_a_chat_message_outlasts_pause_a_reload_and_the_runs_end(site, page):
    run = site.halted("talk", "Hello")
    visit(page, site, path(run.id))
    box = page.locator("#send textarea")
    box.fill("Not sent yet")

    spot = centre(button(page, "Pause"))
    page.mouse.click(*spot)
    shows(page, "paused")
    page.mouse.click(*spot)  # the second click of a slow pair finds no Resume there
    says(page, "This run is paused")
    expect(box).to_have_value("Not sent yet")
    page.reload()
    expect(box).to_have_value("Not sent yet")
    assert run.status == "paused"

    run.cancel()
    shows(page, "cancelled")
    expect(box).to_be_visible()
    expect(box).to_have_value("Not sent yet")


def test_a_note_is_recorded_with_whichever_button_is_pressed(site, page, refunds):
    pressed = {
        "Approve": refunds.ask("first"),
        "Mark as failed": site.halted("bills", "Pay"),
        "Call again": site.halted("bills", "Pay"),
    }
    visit(page, site, "/inbox")

    for name, run in pressed.items():
        mine = card(page, run).first
        mine.get_by_role("textbox").fill(f"I rang the bank. {name}.")
        press(mine, name)
        says(mine, f"I rang the bank. {name}.")
        assert (replies(run)[0].note, replies(run)[0].by) == (f"I rang the bank. {name}.", "kim")


def test_a_call_in_doubt_is_settled_with_data_of_its_tools_type(site, page):
    run = site.halted("shop", "Pay")
    visit(page, site, "/inbox")
    box = page.get_by_role("textbox")

    for misfit in ("R-77", "[77]"):
        box.fill(misfit)
        press(page, "It happened")
        expect(page.locator(".request .problem")).to_be_visible()
        expect(box).to_have_value(misfit)
        press(page, "Dismiss")
    box.fill('{"receipt": "R-77"}')
    press(page, "It happened")

    says(page, "Settled with a result by kim")
    assert (run.wait(60).output, replies(run)[0].value) == ("R-77", {"receipt": "R-77"})


def test_each_button_on_a_draft_does_what_it_says(site, page):
    confirmed, revised, failed = (
        site.halted(team, inputs={"text": "Dear all"})
        for team in ("confirmed", "reviewed", "reviewed")
    )
    visit(page, site, "/inbox")
    expect(card(page, confirmed).locator("[name=decision]")).to_have_text(["Approve", "Send back"])

    # On its own, "ok" would be read as approval.
    for run, name in (
        (confirmed, "Send back"),
        (revised, "Send back"),
        (failed, "Reject and fail the task"),
    ):
        card(page, run).first.get_by_role("textbox").fill("ok")
        press(card(page, run).first, name)
        says(card(page, run).first, "by kim")

    for run in (confirmed, revised):
        expect(card(page, run).last).to_contain_text(re.compile("Revised for: .*ok"))
    assert failed.wait(60).status == "failed"
    press(card(page, revised).last, "Send back and fail the task")
    expect(card(page, revised).last.locator(".problem")).to_contain_text("Write your feedback")
    card(page, revised).last.get_by_role("textbox").fill("Still no")
    press(card(page, revised).last, "Send back and fail the task")
    says(card(page, revised).last, "Still no")
    assert revised.wait(60).status == "failed"


def test_a_long_draft_is_read_whole_and_exactly_before_it_is_approved(site, page):
    text = "\n  5*3*2 __init__.py C:\\new\\*\n3. a\n7. **b**\n" + "word " * 5000 + "THE END"
    run = site.halted("confirmed", inputs={"text": text})
    visit(page, site, "/inbox")

    assert page.locator(".request .exact").inner_text() == text
    press(page, "Approve")
    says(page, "Approved by kim")
    assert run.wait(60).output == text


def test_a_paused_runs_request_says_so_and_its_reply_waits(site, page, refunds):
    run = refunds.ask("first")
    visit(page, site, "/inbox")
    page.get_by_role("textbox").evaluate("box => { box.style.height = '99px' }")  # as if dragged
    spot = centre(button(page, "Approve"))

    run.pause()
    says(page, "This run is paused")
    page.mouse.click(*spot)
    says(page, "Approved by kim")

    assert refunds.paid() == []
    run.resume()
    assert refunds.paid() == ["first"]


def test_an_argument_that_json_would_escape_is_also_shown_as_it_is(site, page, refunds):
    order = 'C:\\new\\*\n  "two"  lines'
    refunds.ask(order)
    visit(page, site, "/inbox")

    assert page.locator(".request .prose").inner_text() == order


def test_without_a_script_a_reply_leads_to_its_closed_card(site, browser, refunds):
    refunds.ask("first")
    plain = open_tab(browser, java_script_enabled=False)
    visit(plain, site, "/inbox")

    follow(plain, "Approve")

    says(plain, "Approved by kim")
    plain.context.close()
    assert refunds.paid() == ["first"]


def test_the_api_approves_with_other_arguments(site, refunds):
    run = refunds.ask("first")
    [request] = run.result().requests

    def reply(decision="approve", **changes):
        body = {"decision": decision, "arguments": request.arguments | changes}
        return site.api.post(path(run.id, "requests", request.id), json=body)

    assert [reply(order=5).status_code, reply("reject").status_code] == [422, 422]
    assert [reply(order="other").json()["changed"] for _ in range(2)] == [True, False]
    assert (reply(order="third").status_code, refunds.paid()) == (409, ["other"])


def test_changed_arguments_are_kept_and_only_their_own_button_approves_them(site, page, refunds):
    run, late = refunds.ask("fir\u200bst"), refunds.ask("second")
    visit(page, site, "/inbox")
    mine, box = card(page, run), card(page, run).get_by_label("All the arguments")
    mine.get_by_text("Change the arguments").click()
    shown = box.input_value()
    changed = shown.replace("fir\\u200bst", "other")

    box.fill(changed)
    press(mine, "Approve")
    expect(mine.locator(".error")).to_contain_text("without your changes")
    press(mine, "Undo the changes")
    expect(box).to_have_value(shown)
    box.fill(changed.replace('"other"', "5"))
    page.reload()
    press(mine, "Approve with changes")
    expect(mine.locator(".error")).to_contain_text("5 is not of type 'string'")
    box.fill(changed)
    press(mine, "Approve with changes")
    says(mine, "Approved with changes by kim")
    says(mine, '"order": "other"')

    card(page, late).get_by_text("Change the arguments").click()
    card(page, late).get_by_label("All the arguments").fill(changed)
    press(card(page, late), "Reject")
    says(card(page, late), "Rejected")
    page.reload()
    expect(card(page, late).get_by_label("All the arguments")).to_have_value(changed)
    assert (mine.count(), refunds.paid()) == (0, ["other"])
