"""Requests of the rarer kinds, and what a card shows of them."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import button, centre, press, updated, visit
from tests.console.site import path

pytestmark = pytest.mark.usefixtures("empty_inbox")


def test_a_choice_is_never_made_for_the_reader_and_outlasts_a_reload(site, page):
    run = site.halted("chaired", "Go")
    visit(page, site, "/inbox")
    choice = page.get_by_label("Your choice")
    expect(choice).to_have_value("")

    choice.select_option("bob")
    page.reload()
    expect(choice).to_have_value("bob")
    press(page, "Answer")

    expect(page.locator(".standing")).to_contain_text("Answered by kim")
    expect(choice).to_be_disabled()
    assert run.wait(60).agent == "bob"


def test_a_nested_crews_review_names_its_place_and_has_its_own_buttons(site, page):
    run = site.halted("outsourced", inputs={"text": "Dear all"})
    visit(page, site, "/inbox")

    expect(page.locator(".prompt")).to_have_text("Review the result of mail/letter.")
    expect(button(page, "Reject and fail the task")).to_be_visible()
    press(page, "Approve")

    expect(page.locator(".standing")).to_contain_text("Approved by kim")
    assert run.wait(60).output == "Dear all"


def test_the_click_that_closes_a_dialog_presses_nothing_behind_it(site, page):
    run = site.halted("confirmed", inputs={"text": "Dear all"})
    visit(page, site, path(run.id))
    spot = centre(button(page, "Approve"))
    press(page, "Cancel…")

    page.mouse.click(*spot)

    expect(button(page, "Cancel the run")).to_be_hidden()
    updated(page)
    assert run.status == "waiting"


def test_an_error_comes_into_view_without_moving_the_buttons(site, page):
    site.halted("reviewed", inputs={"text": "Dear all"})
    visit(page, site, "/inbox")
    spot = centre(button(page, "Send back"))
    page.set_viewport_size({"width": 1280, "height": spot[1] + 20})

    page.mouse.click(*spot)

    expect(page.locator(".problem")).to_be_in_viewport(ratio=1)
    assert centre(button(page, "Send back")) == spot
