"""The lists of runs and of workers."""

from playwright.sync_api import expect

from orchestrator.store import upkeep
from tests.console.browsing import centre, follow, visit


def listed(page):
    return page.locator("tbody th").all_inner_texts()


def test_filters_ignore_stray_spaces_take_several_labels_and_agree_after_back(site, page, run_id):
    east, west = (
        site.halted("counting", "Go", labels={"case": run_id, "sales area": area}).id
        for area in ("far east", "west, x=1")
    )
    visit(page, site, f"/?label=case={run_id}")
    labels, team = page.get_by_label("Labels"), page.get_by_label("Team")

    team.fill(" counting ")
    page.get_by_label("Newer than").fill(" 2 h ")
    labels.fill(f" case = {run_id} ,  sales area = far east ")
    follow(page, "Filter")
    assert listed(page) == [east]

    page.go_back()
    expect(labels).to_have_value(f"case={run_id}")
    expect(team).to_have_value("")
    assert listed(page) == [west, east]

    follow(page, west, role="link")
    follow(page, "sales area=west, x=1", role="link")
    assert listed(page) == [west]
    visit(page, site, f"/?label=case={run_id}+other=1&label=third=2")
    expect(page.locator(".empty")).to_contain_text("No run matches")


def test_a_bad_filter_shows_only_its_error(site, page):
    errors = {
        "newer_than=soon": "Newer than: “soon” is no length of time",
        "stalled=ages": "Stalled for: “ages” is no length of time",
        "label=urgent": "is not a label",
        "label=a=1,a=2": "has two values",
        "label=a=": "Labels:",
        "status=done": "Status: there is no “done”",
    }
    for query, words in errors.items():
        visit(page, site, f"/?{query}")
        expect(page.locator("#mistake")).to_contain_text(words)
        expect(page.locator("#runs, .empty")).to_have_count(0)


def test_rows_hold_still_while_they_are_pointed_at(site, page, run_id):
    first = site.halted("counting", "Go", labels={"case": run_id})
    visit(page, site, f"/?label=case={run_id}")
    link = page.get_by_role("link", name=first.id)
    link.hover()
    spot = centre(link)

    second = site.halted("counting", "Go", labels={"case": run_id})

    expect(page.locator("#held")).to_be_visible()
    assert centre(link) == spot
    page.mouse.move(0, 0)
    expect(page.locator("tbody th")).to_have_text([second.id, first.id])


def test_a_worker_that_has_just_stopped_is_listed_as_stopped(site, page, run_id):
    write = site.client._backend.engine.database.write
    write(lambda tx: upkeep.announce(tx, run_id, tx.now + 600, ["spare"], 4))
    visit(page, site, "/workers")
    row = page.locator("#workers tr", has_text=run_id)
    expect(row).to_contain_text("live")

    write(lambda tx: upkeep.retire(tx, run_id))

    expect(row).to_contain_text("stopped")


def test_stalled_runs_are_found_with_what_they_wait_on(site, page, run_id):
    labels, words = {"case": run_id}, "a worker for the queue nowhere, which has none"
    site.halted("interview", "Hello", labels=labels)
    site.client.submit("counting", "Go", run_id=run_id, labels=labels, queue="nowhere")
    visit(page, site, f"/?label=case={run_id}")
    expect(page.locator("#runs")).to_contain_text("a person")

    page.get_by_label("Stalled for").fill("0.001s")
    follow(page, "Filter")

    assert listed(page) == [run_id]
    follow(page, run_id, role="link")
    expect(page.locator("#waiting-on")).to_have_text(f"Waiting on {words}.")
    found = site.api.get("/runs", params={"label": f"case={run_id}", "stalled": "0.001s"}).json()
    assert [(run["run_id"], run["waiting_on"]) for run in found["runs"]] == [(run_id, words)]
    site.client.get(run_id).cancel()
