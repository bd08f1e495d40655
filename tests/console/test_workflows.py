from playwright.sync_api import expect

from tests.console.browsing import follow, shows, visit


def test_the_form_shows_typed_inputs_and_submits_them(site, page):
    visit(page, site, "/new?team=typed")
    expect(page.locator("#new")).to_contain_text("The customer's code.")
    expect(page.get_by_label("day (date, optional)")).to_have_attribute("placeholder", "2030-01-01")
    expect(page.get_by_label("Task")).to_have_count(0)
    page.get_by_label("code (str)").fill("007")
    page.get_by_label("limit (int, optional)").fill("many")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".problem")).to_contain_text("must be of the type int")

    page.get_by_label("limit (int, optional)").fill("7")
    follow(page, "Submit")

    shows(page, "completed")
    expect(page.locator("#output")).to_contain_text(
        '"code": "\'007\'", "limit": "7", "rush": "False"'
    )
    visit(page, site, "/?team=typed")
    expect(page.locator("main")).to_contain_text("completed")


def test_the_api_describes_checks_and_restores_inputs(site):
    [team] = (team for team in site.api.get("/teams").json() if team["name"] == "typed")
    assert team["input_types"]["rush"] == {
        "type": "bool",
        "required": False,
        "json_schema": {"type": "boolean", "default": False},
    }

    refused = site.api.post("/runs", json={"team": "typed", "inputs": {"code": 7}})
    taken = site.api.post("/runs", json={"team": "typed", "inputs": {"code": "7", "fee": "1.10"}})

    assert (refused.status_code, refused.json()["code"]) == (422, "INVALID_INPUT")
    assert site.client.get(taken.json()["run_id"]).wait(60).output["fee"] == "Decimal('1.10')"
