"""Files come in through the API, and are shown without running as a page."""

from playwright.sync_api import expect

from orchestrator import File
from tests.console.browsing import visit
from tests.console.site import path
from tests.files.samples import encoded

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQ"
    "DwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SCRIPT = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


def test_a_picture_is_drawn_and_all_else_is_a_download(site, page):
    posing = [
        File(SCRIPT + b" " * number, kind, '<b>"x.svg')
        for number, kind in enumerate(["image/svg+xml", "text/html", "image/png"])
    ]
    uploads = [{"data": PIXEL, "name": "dot"}]
    uploads += [{"data": encoded(f), "media_type": f.media_type, "name": f.name} for f in posing]
    body = {"team": "counting", "task": "Go", "files": uploads, "tenant": "with-files"}
    run = site.client.get(site.api.post("/runs", json=body).json()["run_id"])
    run.wait(60)

    visit(page, site, path(run.id))

    shown = page.locator(".message .files")
    expect(shown.locator("bdi")).to_have_text(["dot", *[posing[0].name] * 3])
    shown.scroll_into_view_if_needed()
    expect(shown.locator("img").first).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#files li")).to_have_count(4)
    assert len(site.api.get(path(run.id, "files")).json()) == 4
    for file in posing:
        got = site.api.get(path(run.id, "files", file.ref.digest))
        assert (got.content, got.headers["content-type"]) == (file.data, "application/octet-stream")
        assert got.headers["content-disposition"].startswith("attachment;")
    other = site.halted("counting", "Go")
    assert site.api.get(path(other.id, "files", posing[0].ref.digest)).status_code == 404
    site.client.erase("with-files")


def test_data_that_is_not_base64_is_refused(site):
    body = {"team": "counting", "task": "Go", "files": [{"data": "no!", "name": "a.png"}]}

    refused = site.api.post("/runs", json=body)

    assert (refused.status_code, "not base64" in refused.text) == (422, True)
