"""Tenants in a browser."""

import pytest
from playwright.sync_api import expect

from orchestrator import Budget
from tests.console.browsing import PHONE, button, centre, follow, press, shows, updated, visit
from tests.console.site import path
from tests.tenants.teams import payment, start

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def limits(site, name):
    found = site.client.tenant(name)
    return found.max_running, found.budget, found.per


def test_a_held_run_leads_to_the_limit_that_lets_it_go_on(site, page, run_id):
    site.client.set_tenant(run_id, max_running=0, budget=Budget(model_calls=1), per="month")
    visit(page, site, "/new?team=dry")
    page.get_by_label("Task").fill("Go")
    page.get_by_label("Tenant").fill(run_id)
    follow(page, "Submit")
    address = page.url
    expect(page.locator("#no-place")).to_contain_text("may have 0 runs at once")

    follow(page, "See the tenant's limits", "link")
    page.get_by_label("Runs at once").fill("")
    follow(page, "Save")
    expect(page.locator(".saved")).to_be_visible()
    expect(page.locator(".spent")).to_have_text("1 of 1 model call a month")

    page.goto(address)
    expect(page.locator("#error")).to_contain_text("Raise its tenant's budget")
    expect(page.locator("#limit, #no-place")).to_have_count(0)
    follow(page, "See the tenant's limits", "link")
    page.get_by_label("Model calls").fill("10")
    follow(page, "Save")
    page.goto(address)

    shows(page, "completed")
    assert limits(site, run_id) == (None, Budget(model_calls=10), "month")


@pytest.mark.parametrize("reloads", [False, True])
def test_a_stale_form_undoes_nobodys_change(site, page, run_id, reloads):
    site.client.set_tenant(run_id, max_running=5, budget=Budget(usd=20), per="month")
    visit(page, site, f"/tenants/{run_id}")
    page.get_by_label("US dollars").fill("30")
    page.get_by_label("Period").select_option("all time")
    site.client.set_tenant(run_id, max_running=1)
    expect(page.locator("#in-force")).to_contain_text("1 run at once")
    if reloads:
        page.reload()

    press(page, "Save")

    expect(page.locator("#limits-error")).to_contain_text("now: 1 run at once; $20.00 a month")
    assert limits(site, run_id) == (1, Budget(usd=20), "month")
    with page.expect_navigation():
        button(page, "Save the boxes that I changed").press("Enter")
    assert limits(site, run_id) == (1, Budget(usd=30), None)


def test_a_double_click_on_save_overrides_nothing(site, page, run_id):
    visit(page, site, f"/tenants/{run_id}")
    page.get_by_label("Runs at once").fill("5")
    site.client.set_tenant(run_id, max_running=1)
    button(page, "Save").press("Enter")
    x, y = centre(button(page, "Save the boxes that I changed"))
    # Both clicks in one go, so that no delay parts them. The first stands for that on Save.
    clicks = """([x, y]) => ["h1", "[name=over]"].map((target) => document.querySelector(target)
      .dispatchEvent(new MouseEvent("click",
        {bubbles: true, cancelable: true, detail: 1, clientX: x, clientY: y})))"""

    assert page.evaluate(clicks, [x, y]) == [True, False]
    assert limits(site, run_id) == (1, None, None)


def test_a_refused_form_keeps_its_text_until_it_is_discarded(site, page, run_id):
    visit(page, site, f"/tenants/{run_id}")
    page.get_by_label("Period").select_option("day")
    for typed, words in (("2000000", "from 0 to 1,000,000"), ("3", "Fill in an amount")):
        page.get_by_label("Runs at once").fill(typed)
        press(page, "Save")
        expect(page.locator("#limits-error")).to_contain_text(words)
    updated(page)
    page.reload()

    expect(page.get_by_label("Runs at once")).to_have_value("3")
    expect(page.get_by_label("Period")).to_have_value("day")
    follow(page, "Discard my changes")
    expect(page.get_by_label("Runs at once")).to_have_value("")
    assert limits(site, run_id) == (None, None, None)


@pytest.mark.parametrize("name", ["..", ' "a/b" ', f"<img src=x onerror=a()>?#%2Fé{'w' * 150}"])
def test_any_name_stays_text_and_finds_only_its_own(site, page, name):
    site.halted("interview", "Hello", tenant='"a/b"')
    run = site.halted("interview", "Hello", tenant=name)
    page.set_viewport_size(PHONE)
    visit(page, site, path(run.id))

    def check():
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    for link, rows in (("runs", "#runs tbody tr"), ("requests", ".request")):
        check()
        with page.expect_navigation():
            page.locator("a.tenant").click()
        assert page.locator("h1").text_content() == name
        check()
        follow(page, link, "link")
        follow(page, "Filter")  # the box holds what finds the same again
        expect(page.locator(rows)).to_have_count(1)
        expect(page.locator(rows)).to_contain_text(run.id)
    check()
    visit(page, site, "/tenants")
    check()


def test_the_inbox_of_one_tenant_recalls_no_card_of_another(site, page, run_id):
    for name in ("a", "b"):
        site.halted("interview", "Hello", tenant=run_id + name)
    visit(page, site, f"/inbox?tenant={run_id}a")
    page.locator(".request textarea").fill("Not yet sent")

    page.get_by_label("Tenant", exact=True).fill(f" {run_id}b ")
    follow(page, "Filter")
    updated(page)

    expect(page.locator(".request .tenant")).to_have_text([f"{run_id}b"])
    visit(page, site, "/inbox?tenant=*")
    expect(page.locator("#mistake")).to_contain_text("Name one")
    expect(page.locator(".request, #nothing")).to_have_count(0)


def test_default_limits_pages_and_erasure(lone_site, page, trace):
    client = lone_site.client
    visit(page, lone_site, "/tenants")
    follow(page, "the default limits (*)", "link")
    page.get_by_label("Runs at once").fill("5")
    page.get_by_label("US dollars").fill("2.5")
    follow(page, "Save")
    assert limits(lone_site, "anyone") == (5, Budget(usd=2.5), None)

    for number in range(50):
        client.set_tenant(f"a{number:02}", max_running=1)
    trace.break_("pay rent")
    start(client, payment, "rent", trace, "zed").wait()
    follow(page, "Tenants", "link")
    expect(page.locator("#tenants tbody tr")).to_have_count(50)
    follow(page, "Next →", "link")
    cells = ["zed", "$0 of $2.50 in all", "0 of 5", "0", "0", "default"]
    expect(page.locator("#tenants tbody :is(th, td)")).to_have_text(cells)

    page.get_by_label("Tenant").fill("zed")
    follow(page, "Open")
    page.get_by_label("US dollars").fill("9")
    follow(page, "Save")
    assert limits(lone_site, "zed") == (5, Budget(usd=9), None)
    follow(page, "Use the default limits")
    assert not client.tenant("zed").has_own_limits

    follow(page, "Erase this tenant…", "link")
    for typed, words, left in (("zee", "nothing was erased", 1), ("zed", "has removed 1 run", 0)):
        expect(page.locator("#unsettled")).to_contain_text('pay {"name"')
        page.get_by_label("type its name").fill(typed)
        follow(page, "Erase for good")
        expect(page.locator("main")).to_contain_text(words)
        assert len(client.list()) == left
