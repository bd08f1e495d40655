"""Requests of the rarer kinds, and what a card shows of them."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import button, press, visit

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
