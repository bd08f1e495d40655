"""Using the console in a browser, as a person does."""

from playwright.sync_api import expect

from tests.support.waiting import until

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
WIDE, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 760}

# A page waits a second between its updates, and a test needn't. This also counts them.
_HASTE = """
const later = setTimeout;
window.updates = 0;
window.setTimeout = (wake, ms) => {
  if (ms !== 1000) return later(wake, ms);
  window.updates += 1;
  return later(wake, 120);
};
"""


def open_tab(browser, **options):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
    context.add_init_script(_HASTE)
    return context.new_page()


def visit(page, site, address, name="kim"):
    page.goto(site.url + address)
    if "/login" in page.url:
        sign_in(page, site, name)


def sign_in(page, site, name="kim"):
    page.get_by_label("Token").fill(site.token)
    page.get_by_label("Your name").fill(name)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def press(place, name):
    button(place, name).first.click()


def follow(place, name, role="button"):
    """Press something that leads to another page."""
    with getattr(place, "page", place).expect_navigation():
        place.get_by_role(role, name=name, exact=True).first.click()


def shows(page, status):
    expect(page.locator("#status")).to_have_text(status)


def updated(page):
    """Return once the page has shown all that was stored before this call."""
    wanted = page.evaluate("updates") + 2
    until(lambda: page.evaluate("updates") >= wanted, "the page to update")


def centre(element):
    box = element.bounding_box()
    return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)


def copied(page, copy_button):
    """What a Copy button puts on the clipboard, when it is pressed by keyboard."""
    copy_button.press("Enter")
    expect(copy_button).to_have_attribute("data-copied", "Copied")
    return page.evaluate("navigator.clipboard.readText()")
