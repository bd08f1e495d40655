"""What a model, a tool or a user wrote, as HTML that can do nothing and changes no value.

`exact` shows every character. `formatted` draws only tables, fenced code, code spans and bold
words. The rest of Markdown stays as it was typed, since `5*3*2`, `__init__`, `> 5`, `- 5` and a
list's numbers all mean something else once they are rendered.
"""

import functools
import json
import re
import unicodedata
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from orchestrator.core.text import safe

_BLOCKS = MarkdownIt("zero").enable(["fence", "table"]).disable("inline")
_UNUSUAL = re.compile(r"[^\n\t -~]")
# Python counts these fillers and selectors as printable, and they draw nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0"
    r"\U000e0100-\U000e01ef]"
)
_WORD = re.compile(r"[^\W\d_]+")
_LATIN = re.compile(r"[A-Za-z]")
# Greek, Cyrillic, Armenian, Cherokee, and the full-width and mathematical forms of Latin.
_LIKE_LATIN = re.compile(r"[\u0370-\u058f\u13a0-\u13ff\uff21-\uff5a\U0001d400-\U0001d7cb]")
_INLINE = re.compile(
    r"(?<![\w`\\])`(?P<code>[^`]{1,1000})`(?![\w`])"
    r"|(?<![^\s\"'])\*\*(?=[^\W_]|[$€£`])(?P<bold>[^*]{1,1000})(?<![\s\\/])\*\*"
    r"(?=[.,:;!?)\"']*(?:\s|$))"
    r"|\b(?P<link>https?://[^\s<>\"'`()\[\]*|\\]*[^\s<>\"'`()\[\]*|\\.,:;!?])"
)
_HEADING = re.compile(r"(#{1,6} )(.+)")
_LINK = Markup('<a href="{0}" rel="nofollow noopener noreferrer">{0}</a>')


def exact(text: str) -> Markup:
    """Show each invisible character as a marked escape, from which Copy gets it back.

    A letter of another alphabet inside a Latin word is marked too, since it may pass for Latin.
    """
    html = str(escape(text))
    if _LIKE_LATIN.search(html):
        html = _WORD.sub(_with_lookalikes_marked, html)
    return Markup(_UNUSUAL.sub(_marked, html))


def _with_lookalikes_marked(word: re.Match[str]) -> str:
    def marked(letter: re.Match[str]) -> str:
        name = unicodedata.name(letter[0], "").capitalize()
        return f'<span class="alien" title="{name}" data-code="{ord(letter[0])}">{letter[0]}</span>'

    return _LIKE_LATIN.sub(marked, word[0]) if _LATIN.search(word[0]) else word[0]


def _marked(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable() and not _BLANK.match(character):
        return character
    name = character.encode("unicode_escape").decode()
    return f'<span class="escape" data-code="{ord(character)}">{name}</span>'


def as_data(value: object) -> str:
    """Return the value as JSON, in which the text "5" and the number 5 differ."""
    return json.dumps(value, indent=2, ensure_ascii=False)


def pretty(value: object) -> str:
    return value if isinstance(value, str) else as_data(value)


@functools.lru_cache(maxsize=1000)
def formatted(text: str) -> Markup:
    return Markup("").join(_blocks(safe(text)))


def _blocks(text: str) -> Iterator[Markup]:
    """The parser only finds the blocks. What they hold is taken from the text's own lines."""
    lines, done = text.split("\n"), 0
    for token in _BLOCKS.parse(text):
        if token.map is None or token.type not in ("fence", "table_open"):
            continue
        start, end = token.map
        block = _fence(lines[start:end]) if token.type == "fence" else _table(lines[start:end])
        if block:
            yield from _prose(lines[done:start])
            yield block
            done = end
    yield from _prose(lines[done:])


def _prose(lines: list[str]) -> Iterator[Markup]:
    if text := "\n".join(lines).strip("\n"):
        yield Markup("<p>{}</p>").format(Markup("\n").join(map(_line, text.split("\n"))))


def _line(line: str) -> Markup:
    if heading := _HEADING.fullmatch(line):
        form = Markup('<span class="muted">{}</span><strong>{}</strong>')
        return form.format(heading[1], _inline(heading[2]))
    return _inline(line)


def _inline(text: str) -> Markup:
    parts, done = [], 0
    for found in _INLINE.finditer(text):
        parts.append(escape(text[done : found.start()]))
        if found["code"]:
            parts.append(Markup("<code>{}</code>").format(found["code"]))
        elif found["bold"]:
            parts.append(Markup("<strong>{}</strong>").format(_inline(found["bold"])))
        else:
            parts.append(_LINK.format(found["link"]))
        done = found.end()
    return Markup("").join([*parts, text[done:]])


def _fence(lines: list[str]) -> Markup | None:
    opening, closing = lines[0].strip(), lines[-1].strip()
    if len(lines) < 3 or not closing.startswith("```") or closing.strip("`"):
        return None
    label = opening.lstrip("`").strip()
    caption = Markup('<small class="muted">{}</small>').format(label) if label else ""
    return Markup("{}<pre><code>{}</code></pre>").format(caption, "\n".join(lines[1:-1]))


def _table(lines: list[str]) -> Markup | None:
    """Return a table, or None unless each row plainly has just the header's cells."""
    rows = [line.strip().removeprefix("|").removesuffix("|").split("|") for line in lines]
    if any(len(row) != len(rows[0]) for row in rows) or any("\\|" in line for line in lines):
        return None
    head, rule, *body = [[cell.strip() for cell in row] for row in rows]
    sides = [
        "center" if cell[0] == cell[-1] == ":" else "right" if cell[-1] == ":" else "left"
        for cell in rule
    ]

    def row(tag: str, cells: list[str]) -> Markup:
        form = Markup('<{0} class="{1}">{2}</{0}>')
        shown = (form.format(tag, *each) for each in zip(sides, map(_inline, cells), strict=True))
        return Markup("<tr>{}</tr>").format(Markup("").join(shown))

    form = Markup("<table><thead>{}</thead><tbody>{}</tbody></table>")
    return form.format(row("th", head), Markup("").join(row("td", cells) for cells in body))
