"""A text is shown with no value changed, and can be had just as it is stored."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from orchestrator.console.markup import exact, formatted
from tests.console.browsing import button, copied, visit
from tests.console.site import path, said

AS_TYPED = [
    "5*3*2 and 2**3**4 and 5 * 3 * 2",
    "__init__.py, _private_ and snake_case_name",
    "3. three\n7. seven\n12) twelve",
    r"C:\new\*.txt, \\server\share and a\_b",
    "if x:\n    if y:\n\treturn  1",
    "- 5\n+ 5\n* 5\n> 5",
    "# of items\nTotal\n---\n===",
    "rm *foo* **/*.py src/**/x/** f(**a, **b)",
    "&lt; &#x202e; &amp; <b>~~5~~</b>",
    '[note]: http://a.b "said"\n[a](http://a.b/c_(d) "title") ![b](http://a.b/c.png)',
    "| a |\n|---|\n| b | spare |",
    "| a \\| b |\n|---|---|",
    "```\nnever closed",
    "it`s and that`s",
]


def test_what_markdown_would_change_is_shown_as_it_was_typed(site, page):
    run = site.halted("counting", "Go", messages=said(AS_TYPED))
    visit(page, site, path(run.id))

    assert page.locator(".message .text p").all_inner_texts()[: len(AS_TYPED)] == AS_TYPED


def test_what_changes_no_value_is_formatted():
    shown = formatted(
        "**Total:** `5*3` at https://a.b/c_d.\n\n|x|y|\n|-:|-|\n|1|__2__|\n\n```py\n  a *b*\n```"
    )

    for part in (
        "<strong>Total:</strong> <code>5*3</code>",
        '<a href="https://a.b/c_d" rel="nofollow noopener noreferrer">https://a.b/c_d</a>.',
        '<td class="right">1</td><td class="left">__2__</td>',
        "py</small><pre><code>  a *b*</code></pre>",
    ):
        assert part in shown


@given(
    st.lists(st.sampled_from([*"a1_*`|-:#<&\\ \n", "**", "```\n", "|-|\n", "http://a"])).map(
        "".join
    )
)
def test_formatting_takes_out_nothing_but_its_own_marks(text):
    def content(of):
        return re.sub(r"[*`|:\s-]", "", of)

    assert content(html.unescape(re.sub("<[^>]*>", "", formatted(text)))) == content(text)


def test_no_text_swells_a_page():
    wide = "|a" * 2000 + "\n" + "|-" * 2000 + "\n" + "|b\n" * 30

    assert len(formatted(wide)) < 2 * len(wide)


@pytest.mark.parametrize(
    "hidden", ["\u200b", "\u202e", "\xa0", "\r", "\0", "\u3164", "\ud800"], ids=ord
)
def test_a_character_that_cannot_be_seen_is_marked(hidden):
    assert f'data-code="{ord(hidden)}"' in exact(f"a{hidden}b")
    assert hidden not in exact(hidden)


def test_each_text_has_a_raw_view_and_copy_by_keyboard(site, page):
    text, long = "\n**bold** `code` \\u200b \u200b\t<&>  ", "word " * 5000 + "THE END"
    run = site.halted("interview", long, messages=said([text]))
    visit(page, site, path(run.id))
    short, cut = page.locator(".message").nth(0), page.locator(".message").nth(1)
    expect(short.locator(".exact")).to_be_hidden()

    button(short, "Raw").press("Enter")

    expect(short.locator(".text")).to_be_hidden()
    assert short.locator(".exact").inner_text() == text.replace("\u200b", "\\u200b")
    expect(short.locator(".escape")).to_have_count(1)
    assert copied(page, button(short, "Copy the text")) == text
    expect(cut).to_contain_text("first 20,000 of 25,007 characters")
    assert copied(page, button(cut, "Copy the text")) == long
    page.locator(".call summary").press("Enter")
    assert copied(page, button(page.locator(".call"), "Copy the result")) == text


def test_copy_works_where_the_page_is_no_secure_context(site, page):
    run = site.halted("counting", "a\u200bb")
    visit(page, site, path(run.id))
    page.evaluate("""() => {
      window.clipboard = navigator.clipboard;
      Object.defineProperty(navigator, "clipboard", { value: undefined });
    }""")

    button(page, "Copy the text").first.press("Enter")

    expect(page.locator("[data-copied]")).to_have_attribute("data-copied", "Copied")
    assert page.evaluate("clipboard.readText()") == "a\u200bb"
