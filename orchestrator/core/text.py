"""Users' and models' text: making it safe and short enough to show, and finding words in it."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# Control characters but tab and newline, direction overrides, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_GAP = " [... {:,} characters left out ...] "
UNSPACED = (
    r"\u0e01-\u0eff\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Tibetan, Burmese, Khmer
    r"\u3005\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff\uac00-\ud7a3"  # kana, and Korean
    r"\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
"""The scripts that put no spaces between words, as ranges for a character class."""
_SPACED = rf"[^\W{UNSPACED}]"


def safe(text: str) -> str:
    """Make text safe for a terminal, by escaping the characters that could control it."""
    text = text.replace("\r\n", "\n")
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 can't encode."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def excerpt(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]} [... {len(text) - limit:,} more characters]"


def abridged(text: str, limit: int) -> str:
    """The start and the end of a text, where its point usually is, with the gap marked."""
    if len(text) <= limit:
        return text
    kept = max(limit - len(_GAP.format(len(text))), limit // 2)
    tail = kept // 3
    return f"{text[: kept - tail]}{_GAP.format(len(text) - kept)}{text[len(text) - tail :]}"


def as_choice(value: Any, choices: Iterable[str]) -> Any:
    """The choice that `value` spells in any letter case, or else `value` as it is."""
    wanted = value.strip().lower() if isinstance(value, str) else None
    return next((choice for choice in choices if choice == wanted), value)


def mentions(text: str, phrase: str, *, ignore_case: bool, whole_word: bool) -> bool:
    return bool(re.search(_pattern(phrase, whole_word), text, re.I if ignore_case else 0))


def folded_name(name: str) -> str:
    """A name without its case, spacing, quotes and markup, for comparing."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def named_in(text: str, names: Iterable[str]) -> list[str]:
    """The names that a text holds, despite case, markup and spacing. The longest match counts."""
    names = sorted(names, key=len, reverse=True)
    exact = [name for name in names if name == text.strip()]
    if same := exact or [n for n in names if folded_name(n) == (folded_name(text) or None)]:
        return same
    rest, found = _spaced(text), []
    for name in names:
        rest, count = re.subn(_pattern(_spaced(name) or name, True), " ", rest)
        found += [name] if count else []
    return found


def _spaced(text: str) -> str:
    return " ".join(re.findall(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+", text.casefold()))


def _pattern(phrase: str, whole_word: bool) -> str:
    if not whole_word:
        return re.escape(phrase)
    # An underscore joins two words, but around one it is Markdown.
    words = r"\s+".join(map(re.escape, phrase.split()))
    # Where no spaces are written, a word may begin or end at any character.
    start, end = (bool(re.match(f"[{UNSPACED}]", edge)) for edge in (phrase[:1], phrase[-1:]))
    before, after = "" if start else f"(?<!{_SPACED})", "" if end else f"(?!{_SPACED})"
    return f"{before}_*{words}_*{after}"


def as_tool_name(text: str) -> str:
    """The nearest name that providers take."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64] or "unnamed"
