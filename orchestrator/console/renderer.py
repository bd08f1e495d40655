"""Templates, and the words in which they show values."""

import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from orchestrator.console import (
    addresses,
    cards,
    child_lists,
    filters,
    markup,
    mounts,
    phrases,
    texts,
)
from orchestrator.core import jsontext
from orchestrator.core.text import safe
from orchestrator.queries.outlines import outline


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    shared = {"visitor": request.state.visitor, "here": addresses.of(request)}
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


def compile_templates() -> None:
    """Compile every template now, so that no page's first visitor waits for it."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if abs(seconds) < 5:
        return "just now"
    return f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"


def _clock(moment: datetime) -> str:
    is_today = moment.date() == datetime.now(UTC).date()
    return moment.strftime("%H:%M:%S UTC" if is_today else "%Y-%m-%d %H:%M UTC")


def _cost(usd: float | None) -> str:
    if usd is None:
        return "\N{EN DASH}"
    return "$0" if not usd else "< $0.0001" if usd < 0.0001 else f"${usd:,.4f}"


def _shown(value: Any) -> Any:
    """Clean all that a template prints, since stored text may hold NUL and lone surrogates."""
    return value if isinstance(value, Markup) else safe("" if value is None else str(value))


def _never_folded(address: Callable[[str], str]) -> Callable[..., str]:
    """Jinja filters a constant as it compiles, but an address depends on the request's mount."""
    return jinja2.pass_context(lambda _, name: address(name))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("orchestrator.console"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "formatted": markup.formatted,
    "exact": markup.exact,
    "as_data": markup.as_data,
    "pretty": markup.pretty,
    "outline": outline,
    "texts": texts.of,
    "call_texts": texts.of_call,
    "card": cards.of,
    "editable": cards.editable,
    "outcome": cards.outcome,
    "request_path": addresses.request_path,
    "as_text": jsontext.as_text,
    "run_path": _never_folded(addresses.run_path),
    "run_api_path": addresses.run_api_path,
    "tenant_path": _never_folded(addresses.tenant_path),
    "digest": jsontext.digest,
    "sentence": phrases.sentence,
    "duration": duration,
    "relative": _relative,
    "clock": _clock,
    "cost": _cost,
    "number": "{:,}".format,
    "argument": lambda text: "-- " * text.startswith("-") + shlex.quote(text),
}
_TEMPLATES.globals |= {
    "amount": phrases.amount,
    "base": mounts.at,
    "children_at": child_lists.address,
    "conversation_at": addresses.conversation_path,
    "given": texts.given,
    "label_filter": filters.label,
    "tenant_filter": filters.tenant,
    "LIMITS": phrases.LIMITS,
    "LONGEST_SHOWN": texts.LONGEST_SHOWN,
    "LONGEST_OUTPUT": texts.LONGEST_OUTPUT,
}
