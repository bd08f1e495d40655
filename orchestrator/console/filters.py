"""The filters of the list of runs, as a person types them."""

import re
from collections.abc import Iterator

from starlette.datastructures import QueryParams

from orchestrator.client.filters import Filters
from orchestrator.console.addresses import labels_from
from orchestrator.core.definitions.definition import checked_name, seconds
from orchestrator.core.errors import UsageError
from orchestrator.core.result import STATUSES
from orchestrator.engine.run.placement import MAX_LABELS

_NAMES = (
    *("status", "team", "tenant", "label", "error_code"),
    *("newer_than", "stalled", "children", "parent"),
)
_LONGEST = 5000
_QUOTED = re.compile(r'"([^"=]*=[^"]*)"')
_BEFORE_A_KEY = re.compile(r",(?=[^,=]+=)|\s(?=[^\s,=]+=)")


def typed(query: QueryParams) -> dict[str, str]:
    """Return the text of each box that isn't blank."""
    given = {name: filter(None, map(str.strip, query.getlist(name))) for name in _NAMES}
    return {name: text for name, texts in given.items() if (text := ", ".join(texts))}


def read(given: dict[str, str]) -> Filters:
    if any(len(text) > _LONGEST for text in given.values()):
        raise UsageError(f"a filter is over {_LONGEST:,} characters long. Shorten it.")
    if "status" in given and given["status"].lower() not in STATUSES:
        raise UsageError(f"Status: there is no “{given['status']}”. Choose one from the list.")
    if given.get("children", "shown") != "shown":
        raise UsageError("Child runs: choose “hidden” or “shown” from the list.")
    labels = labels_from(list(_pairs(given.get("label", ""))))
    if len(labels) > MAX_LABELS:
        raise UsageError(f"Labels: no run has more than {MAX_LABELS}. Give fewer.")
    names = [("Team", given.get("team")), ("Error", given.get("error_code"))]
    for box, name in [*names, *(("Labels", part) for pair in labels.items() for part in pair)]:
        try:
            checked_name("any" if name is None else name)
        except ValueError as error:
            raise UsageError(f"{box}: {error}") from None
    return Filters(
        status=given.get("status", "").lower() or None,
        team=given.get("team"),
        tenant=tenant_in(given.get("tenant", "")),
        labels=labels,
        error_code=given.get("error_code"),
        newer_than=_age("Newer than", given.get("newer_than")),
        stalled=_age("Stalled for", given.get("stalled")),
        children="children" in given,
        parent=given.get("parent"),
    )


def label(key: str, value: str) -> str:
    """Return what to type to find just this label."""
    pair = f"{key}={value}"
    return pair if list(_pairs(pair)) == [pair] else f'"{pair}"'


def tenant_in(text: str) -> str | None:
    """Read a box that names a tenant. A name in double quotes is taken as it stands."""
    text = text.strip()
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text or None


def tenant(name: str) -> str:
    """Return what to type to find just this tenant."""
    return name if tenant_in(name) == name else f'"{name}"'


def _pairs(text: str) -> Iterator[str]:
    """Split labels at commas or spaces. One in double quotes is taken as it stands."""
    for at, part in enumerate(_QUOTED.split(text)):
        if at % 2:
            yield part
            continue
        pair = ""
        for piece in _BEFORE_A_KEY.split("=".join(side.strip() for side in part.split("="))):
            pair = f"{pair} {piece}".strip(" ,")  # a key may be several words
            if "=" in pair:
                yield pair
                pair = ""
        yield from filter(None, [pair])


def _age(box: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return seconds(re.sub(r"(?<=\d)\s+(?=[a-z])", "", text))
    except ValueError:
        message = f"{box}: “{text:.80}” is no length of time. Write 90s, 15m, 2h or 3d."
        raise UsageError(message) from None
